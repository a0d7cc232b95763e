# SHIM
# ruff: noqa
from exrec_jax.data.preparing.preparation import Addition
from exrec_jax.data.preparing.preparation import read_reviews
from exrec_jax.data.preparing.preparation import read_addition

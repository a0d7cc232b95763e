# SHIM
# ruff: noqa
from exrec_jax.data.preparing.ratings import settle_scale
from exrec_jax.data.preparing.ratings import settle_given_scale
from exrec_jax.data.preparing.ratings import infer_scale

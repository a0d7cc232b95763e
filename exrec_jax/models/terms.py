# SHIM
# ruff: noqa
from exrec_jax.models.network import mean_terms, weighted

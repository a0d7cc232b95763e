# SHIM
# ruff: noqa
from exrec_jax.nn.backend import fastest_dtype

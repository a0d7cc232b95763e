# SHIM
# ruff: noqa
from exrec_jax.nn.layers import unroll

# SHIM
# ruff: noqa
from exrec_jax.nn.transformer import Memory

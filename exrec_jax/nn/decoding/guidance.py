# SHIM
# ruff: noqa
from exrec_jax.nn.search import guided

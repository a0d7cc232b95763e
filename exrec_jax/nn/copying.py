# SHIM
# ruff: noqa
from exrec_jax.nn.output import Pointer, Sources

# SHIM
# ruff: noqa
from exrec_jax.nn import search

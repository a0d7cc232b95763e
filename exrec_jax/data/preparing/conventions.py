# SHIM
# ruff: noqa
from exrec_jax.data.readers.sources import Conventions

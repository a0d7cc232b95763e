# SHIM
# ruff: noqa
from exrec_jax.nn.packing import Dropout, dropout_seed

# SHIM
# ruff: noqa
from exrec_jax.nn.layers import padded, square_for, tiled_dense, tiled_product, unpadded

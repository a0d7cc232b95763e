# SHIM
# ruff: noqa
from exrec_jax.training.loop import train_weights

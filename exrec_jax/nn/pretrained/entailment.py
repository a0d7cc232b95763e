# SHIM
# ruff: noqa
from exrec_jax.nn.pretrained.encoders import CHECKER, Entailer, load_entailer

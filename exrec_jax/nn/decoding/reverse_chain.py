# SHIM
# ruff: noqa
from exrec_jax.nn.diffusion import reverse_chain

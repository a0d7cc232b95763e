# SHIM
# ruff: noqa
from exrec_jax.nn.diffusion import Schedule, add_noise, gammas

# SHIM
# ruff: noqa
from exrec_jax.evaluation.metrics.inputs import Background

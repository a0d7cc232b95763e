# SHIM
# ruff: noqa
from exrec_jax.evaluation.metrics.bootstrap import mean_of_known

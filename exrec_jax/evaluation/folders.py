# SHIM
# ruff: noqa
from exrec_jax.evaluation.results import new_folder, read_scores, whole_scores

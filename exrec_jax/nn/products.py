# SHIM
# ruff: noqa
from exrec_jax.nn.layers import Dense, against_rows, apply_each, matmul, project, sum_over_rows

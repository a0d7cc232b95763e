# SHIM
# ruff: noqa
from exrec_jax.data.preparing.selection import Settings
from exrec_jax.data.preparing.selection import Selection
from exrec_jax.data.preparing.selection import select_core
from exrec_jax.data.preparing.selection import check_core
from exrec_jax.data.preparing.selection import select_all

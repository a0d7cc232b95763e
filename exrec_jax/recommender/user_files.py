# SHIM
# ruff: noqa
from exrec_jax.data.readers.request_files import read_users

# SHIM
# ruff: noqa
from exrec_jax.data.readers.typed_tables import Frame
from exrec_jax.data.readers.typed_tables import read_frame

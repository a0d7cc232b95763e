# SHIM
# ruff: noqa
from exrec_jax.data.preparing.catalog import Catalog as Catalogue

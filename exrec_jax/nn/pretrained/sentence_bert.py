# SHIM
# ruff: noqa
from exrec_jax.nn.pretrained.encoders import MINILM, SentenceBert, cached_embedder, load_embedder

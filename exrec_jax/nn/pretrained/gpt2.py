# SHIM
# ruff: noqa
from exrec_jax.nn.pretrained.families import PretrainedShape
from exrec_jax.nn.pretrained.families import load_gpt2_params as load_params
from exrec_jax.nn.pretrained.families import load_gpt2_shape as load_shape
from exrec_jax.nn.pretrained.families import load_gpt2_tokenizer as load_tokenizer

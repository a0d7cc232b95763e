# SHIM
# ruff: noqa
from exrec_jax.nn.language_models import CausalLM as GPT2
from exrec_jax.nn.language_models import Prefix, gpt2_architecture

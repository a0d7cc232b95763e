"""The disentangled CVAE (Wang et al., 2023), with a GPT-2 decoder."""

from exrec_jax.models.cvae.model import CvaeConfig

CONFIG = CvaeConfig

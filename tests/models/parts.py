"""What the trainer assembles for a config, on the tiny corpus."""

import jax
import numpy as np

from exrec_jax.config.loading import load_config
from exrec_jax.jobs.contract import one_batch
from exrec_jax.training.trainer import Trainer
from tests import tiny


class Parts(Trainer):
    def __init__(self, settings, changes=None):
        super().__init__(load_config(settings, changes), tiny.corpus())

    batch = one_batch.validation_batch
    conditions = property(lambda self: self.validation[0])
    targets = property(lambda self: self.validation[1])

    def random_weights(self):
        """Made on the host, which spares compiling the initialisers."""
        random = np.random.default_rng(0)
        return jax.tree.map(lambda leaf: random.normal(0, 0.2, leaf.shape).astype(leaf.dtype), self.network.shapes)

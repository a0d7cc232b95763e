"""The papers' rule for lowering the learning rate and for stopping. It runs on the host, once an epoch."""

import dataclasses

from exrec_jax.config.schema import TrainConfig


@dataclasses.dataclass(frozen=True)
class Plateau:
    failures: int = 0
    reference: float | None = None

    def after(self, loss: float, train: TrainConfig) -> "Plateau":
        """Counts a failure unless `loss` is below the best one, or the previous one, by the threshold's share."""
        if self.reference is None:
            return Plateau(self.failures, loss)
        failed = loss >= self.reference * (1 - train.plateau_threshold)
        return Plateau(self.failures + failed, min(loss, self.reference) if train.plateau_reference == "best" else loss)

    def scale(self, train: TrainConfig) -> float:
        return train.plateau_factor**self.failures

    def exhausted(self, train: TrainConfig) -> bool:
        return self.failures >= train.plateau_limit

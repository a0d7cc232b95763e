"""exrec_jax's side of a comparison: the real feed, step and generator on a synthetic corpus."""

import json
import logging
import pathlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from benchmarks.comparison import sides
from exrec_jax.config import loading
from exrec_jax.data.batching.batches import Budget, Condition, Target, in_order
from exrec_jax.data.corpus import synthetic
from exrec_jax.jobs.benchmark import flops
from exrec_jax.jobs.benchmark.hardware import peak_host_bytes
from exrec_jax.jobs.benchmark.speed import describe_devices
from exrec_jax.jobs.benchmark.workload import Workload, batches_in_a_round, peak_device_bytes
from exrec_jax.models.network import Weights, mean_terms
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.diffusion import gammas

CHECKED_ROWS = 16


def arrays_of(condition: Condition, target: Target | None = None) -> dict[str, Any]:
    given = {name: getattr(condition, name) for name in ("user", "item", "history")}
    return given | ({} if target is None else target._asdict())


class JaxSide:
    """With `rehearse`, a CPU takes an accelerator's choices, and more than one batch in a round."""

    def __init__(
        self, config: str, settings: list[str], shape: dict[str, int], tf32: bool = False, rehearse: bool = False
    ) -> None:
        logging.basicConfig()
        logging.getLogger("exrec_jax").setLevel(logging.INFO)
        jax.config.update("jax_default_matmul_precision", None if tf32 else "highest")
        sharding.start_jax()
        if rehearse:
            backend.CPU = backend.Backend()
        self._batches = 2 if rehearse else batches_in_a_round()
        chosen = loading.load_config(config, loading.parse_settings(settings))
        self._work = Workload(chosen, synthetic.make_corpus(synthetic.Shape(**shape)), self._batches)

    def describe(self) -> dict[str, Any]:
        return {
            "devices": describe_devices(),
            "device_count": jax.device_count(),
            "dtype": self._work.network.module.dtype,
            "backend": jax.default_backend(),
            "batches_in_a_round": self._batches,
            "batch_size": self._work.config.train.batch_size,
            "users": self._work.assets.dimensions.users - 1,
            "items": self._work.assets.dimensions.items - 1,
            "tokens": flops.real_tokens(*self._work.first_batch()),
        }

    def losses(self, steps: int) -> list[dict[str, float]]:
        """Trains, and returns each step's loss terms and the norm of its gradient."""
        outcomes = [self._work.step() for _ in range(steps)]
        return [{**mean_terms([terms]), "gradient_norm": float(norm)} for terms, norm in outcomes]

    def train(self, steps: int) -> float:
        return self._work.train(steps)

    def decode(self) -> tuple[float, list[str]]:
        seconds, texts = self._work.decode()
        return seconds * self._work.config.eval.batch_size / len(texts), texts

    def useful_flops(self) -> float:
        return self._work.useful_flops()

    def matrix_multiply_rate(self, repeats: int) -> float:
        return flops.matrix_multiply_rate(self._work.mesh, self._work.network.module.dtype, repeats)

    def memory(self) -> dict[str, Any]:
        return {"host": peak_host_bytes(), "device": peak_device_bytes()}

    def export(self, path: str) -> dict[str, float]:
        """Writes the present weights and the batches for the baseline. Returns our loss terms on the checked rows."""
        work, folder = self._work, pathlib.Path(path)
        weights = work.state.weights
        (folder / "settings.json").write_text(json.dumps(self._settings()))
        arrays = {path: x for part in weights for path, x in traverse_util.flatten_dict(part, sep=".").items()}
        np.savez(folder / "weights.npz", **arrays)
        batches = [arrays_of(*batch) for batch in work.feed.on_host(0, 0, 10 * self._batches)]
        np.savez(folder / "training.npz", **jax.tree.map(lambda *parts: np.concatenate(parts), *batches))
        rows = in_order(len(work.requests), work.config.eval.batch_size)
        np.savez(folder / "decoding.npz", **arrays_of(work.requests.take(rows, Budget())))
        return self._export_check(folder / "check.npz")

    def _export_check(self, path: pathlib.Path) -> dict[str, float]:
        """A CPU skips the padding, as in training. Dropout is off, and both sides get the same noise."""
        work, key = self._work, jax.random.key(0)
        condition, target = jax.tree.map(lambda x: x[0, :CHECKED_ROWS], work.first_batch())
        budget = Budget(1, int((target.words >= 0).sum()), int((condition.history >= 0).sum()))
        budget = budget if backend.current().packs_tokens else Budget()

        def terms(weights: Weights, condition: Condition, target: Target) -> Any:
            call, condition = work.network.bind(weights, condition)
            found = call("loss", condition, target, key, False)
            return {name: found[name] for name in work.stage.weights}

        arrays, model = arrays_of(condition, target), work.config.model
        if model.reads_history:
            # The draws of `Diffusion.corrupt`.
            (rows, length), (time_key, clean_key, noise_key) = target.words.shape, jax.random.split(key, 3)
            t = jax.random.randint(time_key, (rows,), 1, model.time_steps + 1)
            arrays["t"] = jnp.where(jax.random.bernoulli(clean_key, model.clean_share, t.shape), 0, t)
            arrays["noise"] = jax.random.normal(noise_key, (rows, length - 1, model.width))
        elif model.name == "cvae":
            arrays["noise"] = jax.random.normal(jax.random.fold_in(key, 1), (CHECKED_ROWS, sum(model.latent_widths)))
        np.savez(path, **{name: np.asarray(x)[None] for name, x in arrays.items()})
        return mean_terms([backend.jit(terms)(work.state.weights, condition._replace(budget=budget), target)])

    def _settings(self) -> dict[str, Any]:
        work = self._work
        model, dimensions, tokenizer = work.config.model, work.assets.dimensions, work.assets.tokenizer
        of_facts = ("users", "items", "vocabulary", "bos", "eos", "max_tokens", "lowest_rating", "mean_rating")
        of_model = ("layers", "width", "heads", "feed_forward", "dropout", "encoder_layers", "clean_share")
        of_model += ("plain_widths", "latent_widths", "free_nats", "epsilon")
        settings = {
            **{name: getattr(dimensions, name) for name in of_facts},
            **{name: getattr(model, name) for name in of_model if hasattr(model, name)},
            "never_generated": tokenizer.never_generated,
            "star": (dimensions.highest_rating - dimensions.lowest_rating) / 4,
            "loss_weights": work.stage.weights,
        }
        if model.reads_history:
            settings["gammas"] = gammas(model.schedule, model.time_steps).tolist()
        of_training = ("optimizer", "learning_rate", "weight_decay", "clip_norm")
        return {
            "name": model.name,
            "model": settings,
            "train": {name: getattr(work.config.train, name) for name in of_training},
            "words": [tokenizer.decode([token]) for token in range(tokenizer.size)],
            "device": "cpu" if jax.default_backend() == "cpu" else "cuda",
        }


if __name__ == "__main__":
    sides.serve(JaxSide)

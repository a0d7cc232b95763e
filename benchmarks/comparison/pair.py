"""One model in one precision, in exrec_jax and in the PyTorch baseline, each in a process of its own."""

import dataclasses
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from benchmarks.comparison.sides import Side, SideError
from exrec_jax.data.corpus.synthetic import Shape

MODELS = {"peter": "PETER", "diffusion": "Diffusion-EXR", "cvae": "CVAE"}
TINY_SHAPE = Shape(users=50, items=40, rows=1000, words=200)


def tiny_settings(model: str) -> list[str]:
    sizes = ["model.width=16", "model.heads=2", "model.layers=1", "model.feed_forward=32"]
    blocks = ["model.plain_widths=[8]", "model.latent_widths=[6,4]"] if model == "cvae" else []
    return [*sizes, *blocks, "train.batch_size=16", "eval.batch_size=16"]


def jax_side(
    model: str,
    dtype: str,
    shape: Shape,
    variables: Mapping[str, str] | None = None,
    settings: Sequence[str] = (),
    **options: Any,
) -> Side:
    settings = [f"train.dtype={dtype}", *(tiny_settings(model) if shape == TINY_SHAPE else []), *settings]
    chosen = {"config": f"tripadvisor_{model}", "settings": settings, "shape": dataclasses.asdict(shape)}
    return Side(sys.executable, "jax_side", variables, **chosen, **options)


def largest_difference(found: Sequence[Mapping[str, float]], expected: Sequence[Mapping[str, float]]) -> float:
    """Compares named values, each as a share of the expected one or, where that is less, of 1."""
    pairs = [(one[name], other[name]) for one, other in zip(found, expected, strict=True) for name in other]
    shares = [abs(a - b) / max(abs(b), 1) for a, b in pairs]
    return max(shares) if all(map(math.isfinite, shares)) else math.inf


class Comparison:
    """The baseline is timed only once `load_baseline` has worked, and until it fails. `ours` is timed regardless."""

    def __init__(self, model: str, ours: Side, theirs: Side) -> None:
        self.model, self.ours, self.theirs = model, ours, theirs
        self._has_baseline = False

    def load_baseline(self) -> dict[str, Any]:
        """Gives it our weights and batches. Call it after a step, so that the check covers what starts at zero."""
        with tempfile.TemporaryDirectory() as folder:
            expected = self.ours("export", folder)
            found = self.theirs("load", folder)
        self._has_baseline = True
        difference, terms = largest_difference([found], [expected]), {"exrec_jax": expected, "pytorch": found}
        return {"baseline": self.theirs("describe"), "difference": difference, "terms": terms}

    def first_decoding(self) -> dict[str, Any]:
        """Compiles both sides. Call it before training, while the two sides have the same weights."""
        began, texts = time.monotonic(), self.ours("decode")[1]
        result = {"seconds": round(time.monotonic() - began, 1), "texts": len(texts)}
        if self._has_baseline:
            result["same_texts"] = sum(a == b for a, b in zip(texts, self.theirs("decode", True)[1], strict=True))
        return result

    def warm_up_baseline(self) -> dict[str, Any]:
        """Its first step compiles and makes the optimiser's state, and on a GPU the next two record its graphs."""
        began, had_baseline, self._has_baseline = time.monotonic(), self._has_baseline, False
        if had_baseline:
            self.theirs("train", min(self.ours("describe")["batches_in_a_round"], 3))
        self._has_baseline = had_baseline
        return {"seconds": round(time.monotonic() - began, 1)}

    def time_training(self, rounds: int, until: float = math.inf) -> dict[str, Any]:
        steps = self.ours("describe")["batches_in_a_round"]
        calls = {"exrec_jax": lambda: self.ours("train", steps), "pytorch": lambda: self.theirs("train", steps)}
        return self._in_turns(calls, rounds, until)

    def time_decoding(self, rounds: int, until: float = math.inf) -> dict[str, Any]:
        calls = {
            "exrec_jax": lambda: self.ours("decode")[0],
            "pytorch": lambda: self.theirs("decode", True)[0],
            "pytorch_without_cache": lambda: self.theirs("decode", False)[0],
        }
        return self._in_turns(calls, rounds, until)

    def memory(self) -> dict[str, Any]:
        return {"exrec_jax": self.ours("memory")} | ({"pytorch": self.theirs("memory")} if self._has_baseline else {})

    def _in_turns(self, calls: dict[str, Callable[[], float]], rounds: int, until: float) -> dict[str, Any]:
        """Returns each call's seconds for a batch, and their ratio to ours. No further round begins after `until`."""
        seconds: dict[str, list[float]] = {}
        result: dict[str, Any] = {}
        for _ in range(rounds):
            seconds.setdefault("exrec_jax", []).append(calls["exrec_jax"]())
            try:
                for name in list(calls)[1:] * self._has_baseline:
                    taken = calls[name]()
                    seconds.setdefault(name, []).append(taken)
            except SideError as error:
                self._has_baseline, result["error"] = False, str(error)
            if time.monotonic() > until:
                break
        medians = {name: statistics.median(taken) for name, taken in seconds.items()}
        ratios = {name: median / medians["exrec_jax"] for name, median in medians.items() if name != "exrec_jax"}
        return {"seconds": medians, "ratio": ratios, "rounds": seconds, **result}

"""The pretrained models behind some metrics. They come from outside, since this package has no JAX."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

Embed = Callable[[Sequence[str]], np.ndarray]  # A unit vector for each text.
Entail = Callable[[Sequence[str], Sequence[str]], np.ndarray]  # A probability for each premise and hypothesis.

# The judges are fixed, so that any two tables compare, and are other models than those that choose and check answers.
ENTAILMENT_JUDGE = "cross-encoder/nli-deberta-v3-small"
FIT_JUDGE = "sentence-transformers/all-mpnet-base-v2"


@dataclasses.dataclass(frozen=True)
class Judges:
    """Each raises `InputError`, with the cure, if its model cannot be had."""

    embed_for_relevance: Embed
    embed_for_search: Embed  # Finds an item's nearest and most central sentences.
    embed_for_fit: Embed
    entail: Entail


def once_for_each_pair(entail: Entail) -> Entail:
    known: dict[tuple[str, str], float] = {}

    def remembering(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        pairs = list(zip(premises, hypotheses, strict=True))
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in known]:
            known.update(zip(new, entail(*zip(*new, strict=True)), strict=True))
        return np.array([known[pair] for pair in pairs])

    return remembering

"""Which features a text names, and the metrics that follow from that."""

import collections
from collections.abc import Iterable, Sequence, Set

import numpy as np

from exrec_jax.evaluation.metrics.row_stats import RowStats, mean_of


class FeatureSet:
    """The features of a corpus. A feature is a word, or several that must stand together."""

    def __init__(self, features: Iterable[str]) -> None:
        self.names = frozenset(" ".join(feature.split()) for feature in features) - {""}
        self._lengths: dict[str, set[int]] = collections.defaultdict(set)
        for first, *rest in map(str.split, self.names):
            if rest:
                self._lengths[first].add(1 + len(rest))

    @property
    def phrase_openers(self) -> list[str]:
        """The first words of the features that have several."""
        return list(self._lengths)

    def __len__(self) -> int:
        return len(self.names)

    def named_in(self, text: str) -> frozenset[str]:
        words = text.split()
        if self._lengths:
            words += [
                " ".join(words[start : start + length])
                for start, word in enumerate(words)
                for length in self._lengths.get(word, ())
            ]
        return self.names.intersection(words)


def holds(text: str, feature: str) -> bool:
    """Whether `feature` stands in `text` as whole words."""
    return f" {' '.join(feature.split())} " in f" {' '.join(text.split())} "


def matching_ratio(outputs: Sequence[str], features: Sequence[str]) -> RowStats:
    """`fmr`, over the rows that have a feature."""
    return mean_of(np.array(list(map(holds, outputs, features))), counted=np.array(list(map(bool, features))))


def coverage_ratio(named: Sequence[Set[str]], features: FeatureSet) -> float:
    """`fcr`."""
    return len(set().union(*named)) / len(features)


def diversity(named: Sequence[Set[str]]) -> float:
    """`div`: a feature that c outputs name is shared by c(c - 1) ordered pairs, so no pair need be visited."""
    counts = collections.Counter(feature for features in named for feature in features)
    return sum(count * (count - 1) for count in counts.values()) / max(len(named) * (len(named) - 1), 1)


def is_supported(named: Set[str], item_features: Set[str]) -> bool:
    """Whether a text that names `named` counts towards `support`."""
    return bool(named) and named <= item_features

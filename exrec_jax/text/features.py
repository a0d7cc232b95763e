"""Which features a text names."""

import collections
from collections.abc import Iterable


class FeatureSet:
    """The features of a corpus. A feature is a word, or several that must stand together."""

    def __init__(self, features: Iterable[str]) -> None:
        self.names = frozenset(" ".join(feature.split()) for feature in features) - {""}
        self._lengths: dict[str, set[int]] = collections.defaultdict(set)
        for first, *rest in map(str.split, self.names):
            if rest:
                self._lengths[first].add(1 + len(rest))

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

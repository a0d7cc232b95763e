"""The metrics that are slow or need a resource, and so are computed only when named."""

from collections.abc import Sequence

import numpy as np

from exrec_jax.evaluation.metrics.grammar import grammar
from exrec_jax.evaluation.metrics.judges import Embed
from exrec_jax.evaluation.metrics.meteor import meteor
from exrec_jax.evaluation.metrics.names import EXTRAS
from exrec_jax.system.errors import InputError, Unavailable, did_you_mean
from exrec_jax.text import sentiment

_ROWS_EMBEDDED_AT_ONCE = 8192


def check_extras(names: Sequence[str]) -> None:
    for name in names:
        if name not in EXTRAS:
            raise InputError(f"Unknown metric {name!r}: choose from {', '.join(EXTRAS)}.{did_you_mean(name, EXTRAS)}")


def score_extra(name: str, references: Sequence[str], outputs: Sequence[str], embed: Embed | None) -> tuple[float, str]:
    """Returns the score and the name of the variant, or raises `Unavailable`."""
    if name == "meteor":
        return meteor(references, outputs)
    if name == "grammar":
        return grammar(outputs)
    if name == "relevance":
        return _relevance(references, outputs, embed), "mean cosine of Sentence-BERT embeddings"
    judge = {"polarity": sentiment.polarity, "subjectivity": sentiment.subjectivity}[name]
    differences = np.subtract(list(map(judge, references)), list(map(judge, outputs)))
    return 1 - float(np.mean(differences**2)), f"1 - mean squared difference of TextBlob's {name}"


def _relevance(references: Sequence[str], outputs: Sequence[str], embed: Embed | None) -> float:
    if embed is None:
        raise Unavailable("needs Sentence-BERT: run `exrec score --extra relevance` on the predictions")
    total = 0.0
    for start in range(0, len(references), _ROWS_EMBEDDED_AT_ONCE):
        sides = [side[start : start + _ROWS_EMBEDDED_AT_ONCE] for side in (references, outputs)]
        places = {text: place for place, text in enumerate(dict.fromkeys([*sides[0], *sides[1]]))}
        try:
            vectors = np.asarray(embed(list(places)), float)
        except InputError as error:
            raise Unavailable(str(error)) from error
        wanted, written = (vectors[[places[text] for text in side]] for side in sides)
        total += float(np.sum((wanted * written)[[bool(text.strip()) for text in sides[1]]]))
    return total / len(references)

"""The metrics' names, the order in which they are shown, and their digits."""

from collections.abc import Iterable

PROTOCOLS = ("peter", "standard")
JUDGED = ("entailed", "fit")
# A run's ranker does not depend on its model, so tables of models show these only when asked.
RANKING = ("ndcg10", "recall10", "coverage")
EXTRAS = (*JUDGED, "meteor", "relevance", "polarity", "subjectivity", "grammar")
_OUT_OF_100 = ("bleu1", "bleu4", *(f"rouge{kind}_{part}" for kind in "12l" for part in "prf"), "lift", "meteor")
_DIGITS = {
    **dict.fromkeys(_OUT_OF_100, 2),
    **dict.fromkeys(("answered", *JUDGED), 3),
    **dict.fromkeys(("usr", "fmr", "fcr", "div", "support", "coherence", "copied", "repetition"), 3),
    **dict.fromkeys(("relevance", "polarity", "subjectivity", "grammar", "rmse", "mae"), 3),
    "text_ppl": 1,
    "word_ppl": 1,
    **dict.fromkeys(RANKING, 3),
}
METRICS = tuple(_DIGITS)
# What tables show unless asked otherwise. The optional metrics are here because whoever has them asked for them.
MAIN_METRICS = (
    *("bleu1", "bleu4", "rouge1_f", "rouge2_f", "lift", "meteor", "usr", "fmr", "support", "coherence"),
    *("answered", *JUDGED),
    *("relevance", "polarity", "subjectivity", "grammar", "rmse", "text_ppl"),
)
LOWER_IS_BETTER = frozenset(("div", "repetition", "grammar", "rmse", "mae", "text_ppl", "word_ppl"))
# Quoting is the purpose of one system and the fault of another.
NEITHER_IS_BETTER = frozenset(("copied",))


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: METRICS.index(name) if name in METRICS else len(METRICS))


def format_value(name: str, value: float | None, *, extra_digits: int = 0, signed: bool = False) -> str:
    """Returns the empty string for a metric that has no value."""
    return "" if value is None else f"{value:{'+' if signed else ''}z.{_DIGITS.get(name, 3) + extra_digits}f}"

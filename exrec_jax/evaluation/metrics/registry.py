"""Every metric and every floor, each in one entry: how it is computed, what it means, and how tables show it.

To add a metric, write a function of `(predictions, context)` in this package, and enter it in `METRICS`.
"""

import dataclasses
from collections.abc import Iterable
from typing import Literal

PROTOCOLS = {
    "peter": "BLEU and ROUGE by the rules of PETER's scorer, as in this field's papers",
    "standard": "BLEU and ROUGE by sacreBLEU and rouge-score, as in other text generation",
}


@dataclasses.dataclass(frozen=True)
class Metric:
    """How one metric is computed and shown.

    Attributes:
        function: `module:function` in this package, named so that `--help` need not import it; a leading dot means
            the package above. Several metrics may share one that returns a dict. None where a run supplies the score.
        meaning: One line for a reader who has only the report.
        title: Its heading in a paper, where that is more than its capitalised name.
        kind: An `extra` is computed only when named, and so is one that is `judged` on a sample by a pretrained model.
        better: None where neither side is: quoting is the purpose of one system and the fault of another.
        main: Whether tables show it unless asked otherwise. They show every extra that was computed.
        resampled: Whether its function returns `RowStats` and needs no corpus, so that `compare` can bootstrap it.
    """

    function: str | None
    meaning: str
    title: str = ""
    kind: Literal["default", "extra", "judged", "perplexity", "ranking"] = "default"
    digits: int = 3
    better: Literal["higher", "lower"] | None = "higher"
    main: bool = False
    resampled: bool = False


def _overlap(meaning: str, title: str, main: bool = True) -> Metric:
    return Metric("overlap:overlap", meaning, title, digits=2, main=main, resampled=True)


METRICS = {
    "bleu1": _overlap("BLEU on single words: the overlap with what the reviewers wrote, out of 100.", "BLEU-1"),
    "bleu4": _overlap("BLEU on runs of up to four words, out of 100.", "BLEU-4"),
    **{
        f"rouge{kind}_{part[0]}".lower(): _overlap(
            f"ROUGE-{kind} {part}: overlap with the reference in {unit}, out of 100.",
            f"R{kind}-{part[0].upper()}",
            main=part == "F-score" and kind != "L",
        )
        for kind, unit in {"1": "words", "2": "word pairs", "L": "the longest common subsequence"}.items()
        for part in ("precision", "recall", "F-score")
    },
    "lift": _overlap(
        "rouge1_f against a row's own reference, minus that against other rows'. One sentence for all scores 0.", "Lift"
    ),
    "meteor": Metric(
        "extras:meteor", "Overlap that also counts stems and synonyms, out of 100.", "METEOR", "extra", digits=2
    ),
    "bertscore": Metric(
        ".bertscore:bertscore",
        "How near each word is in meaning to one of the reference's, and the reverse. Even unrelated text scores high.",
        "BERTScore",
        "extra",
        digits=4,
    ),
    "answered": Metric("content:answered", "The share of rows that were not declined.", main=True, resampled=True),
    "entailed": Metric(
        "meaning:judge_entailed",
        "The share of answers that a pretrained judge infers from the item's training reviews.",
        kind="judged",
    ),
    "fit": Metric(
        "meaning:judge_fit",
        "How often an answer is nearer in meaning to its own held-out review than to another. Chance is 0.5.",
        kind="judged",
    ),
    "usr": Metric("content:usr", "Unique sentence ratio: distinct explanations divided by rows.", "USR", main=True),
    "distinct1": Metric("content:distinct", "Distinct words divided by all the words written.", "Distinct-1"),
    "distinct2": Metric("content:distinct", "Distinct word pairs divided by all the pairs written.", "Distinct-2"),
    "fmr": Metric(
        "content:fmr",
        "Feature matching ratio: the share of explanations that name the feature that the reviewer named.",
        "FMR",
        main=True,
        resampled=True,
    ),
    "fcr": Metric(
        "content:features", "Feature coverage ratio: the share of the corpus's features that are ever named.", "FCR"
    ),
    "div": Metric("content:features", "The mean number of features two explanations share.", "DIV", better="lower"),
    "support": Metric(
        "content:features",
        "The share of explanations that name a feature, and only features in the item's training sentences.",
        main=True,
    ),
    "coherence": Metric(
        "content:coherence",
        "How often the sentiment agrees with the model's own rating, averaged over high and low ratings.",
        main=True,
    ),
    "copied": Metric("content:copied", "The share of explanations that equal a training sentence.", better=None),
    "repetition": Metric("content:repetition", "The share of explanations that repeat a word pair.", better="lower"),
    "relevance": Metric("extras:relevance", "The mean Sentence-BERT cosine with the reference.", kind="extra"),
    "polarity": Metric(
        "extras:polarity", "1 minus the mean squared difference in sentiment from the reference.", kind="extra"
    ),
    "subjectivity": Metric(
        "extras:subjectivity", "1 minus the mean squared difference in subjectivity from the reference.", kind="extra"
    ),
    "grammar": Metric(
        "extras:grammar", "Errors that LanguageTool finds in an explanation, on average.", kind="extra", better="lower"
    ),
    "rmse": Metric(
        "content:rmse", "The ratings' root mean squared error.", "RMSE", better="lower", main=True, resampled=True
    ),
    "mae": Metric("content:mae", "The ratings' mean absolute error.", "MAE", better="lower", resampled=True),
    "text_ppl": Metric(
        None,
        "The model's perplexity on the references, per token. It compares only at one vocabulary.",
        "PPL",
        "perplexity",
        digits=1,
        better="lower",
        main=True,
    ),
    "word_ppl": Metric(
        None, "A byte-pair model's perplexity per word.", "Word PPL", "perplexity", digits=1, better="lower"
    ),
    "ndcg10": Metric(None, "NDCG of ten recommendations, where a liked held-out item gains 1.", "NDCG@10", "ranking"),
    "recall10": Metric(None, "The share of a user's liked held-out items in their first ten.", "Recall@10", "ranking"),
    "coverage": Metric(None, "The share of items that are among someone's first ten recommendations.", kind="ranking"),
}


def of_kind(*kinds: str) -> list[str]:
    return [name for kind in kinds for name, metric in METRICS.items() if metric.kind == kind]


def better_side(name: str) -> Literal["higher", "lower"] | None:
    """Returns None also for a column that is no metric."""
    return METRICS[name].better if name in METRICS else None


def resampled() -> list[str]:
    return [name for name, metric in METRICS.items() if metric.resampled]


JUDGED = of_kind("judged")
# Each row keeps its own value of these, so that `compare` can resample them without their models.
KEPT_BY_ROW = [*JUDGED, "bertscore"]
EXTRAS = of_kind("judged", "extra")
# A run's ranker does not depend on its model, so these have a table of their own.
RANKING = of_kind("ranking")
MAIN_METRICS = [name for name, metric in METRICS.items() if metric.main or name in EXTRAS]


@dataclasses.dataclass(frozen=True)
class Floor:
    """An answer that needs no training. Not every evaluation has an `optional` one."""

    title: str
    meaning: str
    optional: bool = False


FLOORS = {
    "constant": Floor("Constant sentence", "For everyone, the training sentence that overlaps most with the others."),
    "random": Floor("Random item sentence", "One of the item's training sentences, drawn at random."),
    "consensus": Floor(
        "Consensus sentence",
        "The item's training sentence that overlaps most with the corpus's, the item's and the user's.",
    ),
    "central": Floor("Central item sentence", "The item's training sentence nearest in meaning to the rest.", True),
    "biases": Floor("Rating from biases", "The mean rating plus a user's and an item's bias."),
    "unigram": Floor("Unigram model", "Word frequencies alone."),
    "popularity": Floor("Most liked items", "The same most liked items for every user.", True),
    "ease": Floor("Plain EASE", "A linear item-to-item recommender.", True),
}
FLOOR_TITLES = [floor.title for floor in FLOORS.values()]
RANKING_FLOORS = ("popularity", "ease")


def in_order(names: Iterable[str]) -> list[str]:
    """Sorts names as `METRICS` does. Any others come last."""
    return sorted(names, key=lambda name: list(METRICS).index(name) if name in METRICS else len(METRICS))


def format_value(name: str, value: float | None, *, extra_digits: int = 0, signed: bool = False) -> str:
    """Returns the empty string for a metric that has no value."""
    digits = METRICS[name].digits if name in METRICS else Metric.digits
    return "" if value is None else f"{value:{'+' if signed else ''}z.{digits + extra_digits}f}"

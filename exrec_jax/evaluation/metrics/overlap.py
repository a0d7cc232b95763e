"""BLEU, ROUGE and lift, under each protocol.

Sentences become sparse matrices of n-gram counts, on which overlap is one array operation for all rows.
"""

import collections
import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import regex
from sacrebleu.metrics import BLEU
from scipy import sparse

from exrec_jax.evaluation.metrics.bootstrap import RowStats, mean_of
from exrec_jax.evaluation.metrics.inputs import Context, Predictions, split_words
from exrec_jax.system.errors import Unavailable

LIFT_NEIGHBOURS = 100
_UNSPACED_BUT_HAN = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED = rf"\p{{Han}}{_UNSPACED_BUT_HAN}"
_WORD = regex.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])[\p{{L}}\p{{M}}\p{{N}}])+")
Tokens = Sequence[str]
_Counts = tuple[sparse.csr_array, sparse.csr_array]


class AnyScriptTokenizer:
    """rouge-score's tokenizer, widened from `[a-z0-9]` to all scripts. Those without spaces split into characters."""

    def tokenize(self, text: str) -> list[str]:
        return _WORD.findall(text.lower())


def overlap(predictions: Predictions, context: Context) -> dict[str, RowStats | Unavailable]:
    """Returns every BLEU and ROUGE score, and lift."""
    stats = _peter(predictions) if context.protocol == "peter" else _standard(predictions)
    return {"lift": Unavailable("needs two rows or more"), **stats}


def standard_signature(references: Sequence[str]) -> str:
    """sacreBLEU's own record of the settings behind the standard protocol's BLEU."""
    return BLEU(tokenize=bleu_tokenizer(references), references=[["."]]).get_signature().format()


def bleu_tokenizer(references: Sequence[str]) -> str:
    """sacreBLEU's tokenizer for the references' script. The outputs have no say, so that all systems get the same.

    `zh` leaves kana and Thai in one piece, and `ja-mecab` needs a dictionary, so those scripts get `char`.
    """
    text = " ".join(references)
    unspaced = 0 if text.isascii() else len(regex.findall(f"[{_UNSPACED}]", text))
    if not unspaced or unspaced < len(_WORD.findall(text)) / 10:
        return "13a"
    return "char" if len(regex.findall(f"[{_UNSPACED_BUT_HAN}]", text)) > unspaced / 10 else "zh"


def _peter(predictions: Predictions) -> dict[str, RowStats]:
    wanted, written = split_words(predictions.references), predictions.words
    counts = _count_ngrams(wanted, written, 4)
    stats = _bleu(counts, smoothing="none")
    sets = [(reference.sign(), output.sign()) for reference, output in counts[:2]]
    for order, (reference, output) in enumerate(sets, 1):
        common = _shared(reference, output)
        precision, recall = _ratio(common, output.sum(axis=1)), _ratio(common, reference.sum(axis=1))
        stats |= _rouge(f"rouge{order}", precision, recall, _ratio(2 * precision * recall, precision + recall))
    common = np.array(list(map(_longest_common_subsequence, wanted, written)))
    precision, recall = _ratio(common, counts[0][1].sum(axis=1)), _ratio(common, counts[0][0].sum(axis=1))
    weighted = _ratio(precision * recall * (precision**2 + recall**2), precision**3 + recall**3)
    return stats | _rouge("rougel", precision, recall, weighted) | _lift(*sets[0])


def _standard(predictions: Predictions) -> dict[str, RowStats]:
    from rouge_score import rouge_scorer

    references, outputs = predictions.references, predictions.explanations
    bleu, tokenizer = BLEU(tokenize=bleu_tokenizer(references)), AnyScriptTokenizer()
    wanted, written = ([bleu.tokenizer(text.rstrip()).split() for text in side] for side in (references, outputs))
    stats = _bleu(_count_ngrams(wanted, written, 4), smoothing=bleu.smooth_method)
    kinds = ("rouge1", "rouge2", "rougeL")
    rows = list(map(rouge_scorer.RougeScorer(kinds, tokenizer=tokenizer).score, references, outputs))
    for kind in kinds:
        stats |= _rouge(kind.lower(), *np.array([row[kind] for row in rows], float).T)
    wanted, written = (list(map(tokenizer.tokenize, side)) for side in (references, outputs))
    return stats | _lift(*_count_ngrams(wanted, written, 1)[0])


def _bleu(counts: Sequence[_Counts], smoothing: str) -> dict[str, RowStats]:
    """Counts n-grams here, for all rows at once, and leaves the formula to sacreBLEU."""
    correct = [_shared(reference, output) for reference, output in counts]
    total = [output.sum(axis=1) for _, output in counts]
    terms = np.column_stack([counts[0][0].sum(axis=1), *correct, *total]).astype(float)

    def finish(sums: np.ndarray, order: int) -> float:
        reference_length, *rest = map(int, sums)
        right, written = rest[:order], rest[4 : 4 + order]
        return BLEU.compute_bleu(right, written, written[0], reference_length, smoothing, max_ngram_order=order).score

    return {f"bleu{order}": RowStats(terms, functools.partial(finish, order=order)) for order in (1, 4)}


def _rouge(name: str, precision: np.ndarray, recall: np.ndarray, f: np.ndarray) -> dict[str, RowStats]:
    return {f"{name}_{part}": mean_of(100 * values) for part, values in zip("prf", (precision, recall, f), strict=True)}


def _lift(references: sparse.csr_array, outputs: sparse.csr_array) -> dict[str, RowStats]:
    """ROUGE-1 F against a row's own reference, minus that against the references that follow it after a shuffle."""
    rows = references.shape[0]
    neighbours = min(LIFT_NEIGHBOURS, rows - 1)
    if not neighbours:
        return {}
    # RandomState, unlike Generator, promises the same stream in every release of NumPy.
    order = np.random.RandomState(0).permutation(rows)
    own = _ratio(200 * _shared(references, outputs), outputs.sum(axis=1) + references.sum(axis=1))
    as_output = _rouge1_with_neighbours(outputs, references, order, neighbours)
    # A row also serves as other rows' wrong reference. That term has a mean of 0, but a bootstrap without it would
    # see spread in the lift of a constant sentence.
    as_reference = _rouge1_with_neighbours(references, outputs, order[::-1], neighbours)
    return {"lift": mean_of(own - as_output - (as_reference - as_reference.mean()))}


def _rouge1_with_neighbours(
    first: sparse.csr_array, second: sparse.csr_array, order: np.ndarray, neighbours: int
) -> np.ndarray:
    """The mean ROUGE-1 F of each row of `first` with the rows of `second` that follow it, cyclically, in `order`."""
    first, second = first[order], second[np.concatenate([order, order[:neighbours]])]
    depth, height = int(max(first.max(), second.max())), second.shape[0]
    (sought, seekers), (held, holders) = (_occurrences(side, depth, height) for side in (first, second))
    # Sorted by word and then by row, the neighbours that share a word with a row are one stretch of the list.
    starts, stops = (np.searchsorted(held, sought + shift, side="right") for shift in (0, neighbours))
    sizes, holder_sizes, total = first.sum(axis=1), second.sum(axis=1)[holders], np.zeros(len(order))
    so_far = np.zeros(len(held) + 1, np.int32)
    for size in np.flatnonzero(np.bincount(holder_sizes)):
        np.cumsum(holder_sizes == size, out=so_far[1:])
        total += 200 * np.bincount(seekers, so_far.take(stops) - so_far.take(starts), len(order)) / (sizes + size)
    return total[np.argsort(order)] / neighbours


def _occurrences(counts: sparse.csr_array, depth: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns sorted codes of (word, row), and their rows. The k-th use of a word in a row is a word of its own."""
    cells = counts.tocoo()
    rows, words = (np.repeat(axis, cells.data).astype(np.int64) for axis in cells.coords)
    uses = np.arange(len(rows)) - np.repeat(np.cumsum(cells.data) - cells.data, cells.data)
    codes = np.sort((words * depth + uses) * height + rows)
    return codes, codes % height


def _longest_common_subsequence(first: Tokens, second: Tokens) -> int:
    """The bit-parallel form of the usual table: one integer holds a whole line of it."""
    places: dict[str, int] = {}
    for place, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << place
    line = full = (1 << len(first)) - 1
    for word in second:
        if matches := line & places.get(word, 0):
            line = ((line + matches) | (line - matches)) & full
    return len(first) - line.bit_count()


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


def _count_ngrams(references: Sequence[Tokens], outputs: Sequence[Tokens], max_order: int) -> list[_Counts]:
    """Returns for each order from 1 up both sides' counts, with a row for each sentence and a column for an n-gram."""
    sentences = [*references, *outputs]
    numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    words = np.fromiter(map(numbers.__getitem__, itertools.chain.from_iterable(sentences)), np.int64)
    rows = np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences])
    ends, grams = np.arange(len(words)), words
    matrices = []
    for order in range(1, max_order + 1):
        if order > 1:
            goes_on = np.append(rows[1:] == rows[:-1], False)[ends]
            ends = ends[goes_on] + 1
            # Numbering afresh at each order keeps the codes far below 2**63.
            codes = pa.array(grams[goes_on] * len(numbers) + words[ends])
            grams = codes.dictionary_encode().indices.to_numpy().astype(np.int64)
        shape = (len(sentences), int(grams.max(initial=0)) + 1)
        counts = sparse.csr_array((np.ones(len(grams), np.int32), (rows[ends], grams)), shape=shape)
        matrices.append((counts[: len(references)], counts[len(references) :]))
    return matrices


def _shared(first: sparse.csr_array, second: sparse.csr_array) -> np.ndarray:
    """The number of n-grams that each row has in both, an n-gram counting as often as the poorer side has it."""
    return first.minimum(second).sum(axis=1)

"""Each item as a TF-IDF vector of the words in its reviews and its entry in the catalogue."""

import dataclasses
import itertools
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy import sparse

from exrec_jax.components.ranking.interactions import ANONYMOUS, NO_REVIEW, Interactions
from exrec_jax.data.corpus.events import numbers_in
from exrec_jax.data.groups import places_in_groups

# These bound time and memory, however much text there is.
_TEXT_CHARACTERS = 2000
_ALL_CHARACTERS = 40_000_000
_ITEM_TERMS = 400
_ALL_TERMS = 4_000_000
# Some scripts have no spaces. In Chinese and Japanese each character is a term, and in the others any three in a row.
_CHARACTERS, _UNSPACED = r"\u3040-\u9fff", r"\p{Line_Break=Complex_Context}"
_TERM = regex.compile(rf"[{_CHARACTERS}]|[^\W{_CHARACTERS}{_UNSPACED}]{{2,}}")
_TRIGRAM = regex.compile(rf"{_UNSPACED}{{3}}")


@dataclasses.dataclass(frozen=True)
class Texts:
    """Read once, so that tuning can leave out some reviews. Each array has an entry for each text."""

    terms: sparse.csr_array
    item: np.ndarray
    review: np.ndarray

    @classmethod
    def of(cls, rows: Interactions) -> "Texts":
        """Reads the reviews of named users, and the catalogue, whose titles and categories count twice."""
        rows = rows.take((rows.review != NO_REVIEW) & (rows.user != ANONYMOUS))
        listed = numbers_in(rows.catalogue["item"], rows.items)
        entries, listed = rows.catalogue.filter(listed >= 0), listed[listed >= 0]
        fields = [entries[name].fill_null("") for name in ("title", "category", "description")]
        room = min(_TEXT_CHARACTERS, _ALL_CHARACTERS // max(1, 2 * len(entries)))
        joined = [_cut(pc.binary_join_element_wise(*parts, " "), room) for parts in (fields[:2], fields)]
        read = _reviews_to_read(pc.utf8_length(rows.text).to_numpy()[rows.review], rows.item)
        texts = pa.concat_arrays([_cut(rows.text.take(rows.review[read]), _TEXT_CHARACTERS), *joined])
        review = np.append(rows.review[read], np.full(2 * len(entries), NO_REVIEW))
        return cls(_terms(texts), np.concatenate([rows.item[read], listed, listed]), review)

    def vectors(self, rows: Interactions) -> sparse.csr_array:
        """Returns a unit vector for each item, half from the catalogue and half from its reviews among `rows`."""
        items, listed = len(rows.items), self.review == NO_REVIEW
        kept = np.flatnonzero(listed | np.isin(self.review, rows.review))
        halves = _tf_idf(_ones((self.item + items * listed)[kept], kept, (2 * items, len(listed))) @ self.terms)
        return _unit(halves[:items] + halves[items:])


def _cut(texts: pa.ChunkedArray, characters: int) -> pa.Array:
    return pc.utf8_slice_codeunits(texts, 0, characters).cast(pa.string()).combine_chunks()


def _reviews_to_read(lengths: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Past the limit on characters, the items with most reviews have their oldest left out."""
    written = np.flatnonzero(lengths)[::-1]
    in_turn = written[np.argsort(places_in_groups(item[written]), kind="stable")]
    return in_turn[np.cumsum(np.minimum(lengths[in_turn], _TEXT_CHARACTERS)) <= _ALL_CHARACTERS]


def _terms(texts: pa.Array) -> sparse.csr_array:
    """Returns a 0/1 matrix of texts by terms."""
    # Arrow splits at spaces, so that the slower patterns need see each distinct piece only once.
    lists = pc.utf8_split_whitespace(texts)
    pieces = lists.flatten().dictionary_encode()
    folded = (unicodedata.normalize("NFKC", piece).casefold() for piece in pieces.dictionary.to_pylist())
    found = [_TERM.findall(piece) + _TRIGRAM.findall(piece, overlapped=True) for piece in folded]
    terms = pa.array(itertools.chain.from_iterable(found), pa.string()).dictionary_encode()
    text_pieces = _ones(pc.list_parent_indices(lists).to_numpy(), pieces.indices.to_numpy(), (len(texts), len(found)))
    piece = np.repeat(np.arange(len(found)), [len(each) for each in found])
    return (text_pieces @ _ones(piece, terms.indices.to_numpy(), (len(found), len(terms.dictionary)))).sign()


def _tf_idf(matrix: sparse.csr_array) -> sparse.csr_array:
    """Returns unit vectors of each row's most telling terms."""
    counts = matrix.tocoo()
    holders = np.bincount(counts.col)[counts.col]
    described = int(np.count_nonzero(np.diff(matrix.indptr)))
    # A term that one item alone has, or that all have, links nothing.
    links = (holders > 1) & (holders < described)
    row, column = counts.row[links], counts.col[links]
    weight = (np.log1p(counts.data[links]) * np.log(described / holders[links])).astype(np.float32)
    kept = places_in_groups(row, -weight) < min(_ITEM_TERMS, _ALL_TERMS / max(1, described))
    return _unit(sparse.csr_array((weight[kept], (row[kept], column[kept])), shape=counts.shape))


def _unit(vectors: sparse.csr_array) -> sparse.csr_array:
    vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(axis=1)), np.diff(vectors.indptr))
    return vectors


def _ones(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(row), np.float32), (row.astype(np.int32), column.astype(np.int32))), shape)

"""Finds the sentences that are about a keyword, by their words and by their meaning."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.claims.reading import terms_of
from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.opinions import ASPECT_OF, stem
from exrec_jax.text.tagging import tag

_WIDTH = 256
_IMPLIED = {stem(word): f"#{aspect.split()[0]}" for word, aspect in ASPECT_OF.items()}
# A sentence that lacks some or all of the keywords' words needs this cosine with them. One word is vaguer than several.
_NEAR_WITH_SOME, _NEAR_A_PHRASE, _NEAR_A_WORD = 0.37, 0.40, 0.45
# A sentence of this few terms, such as "Easy to use", lies near every keyword, so it must lie nearer by this much.
_FEW_TERMS, _NEARER = 3, 0.1


def _terms(text: str) -> list[str]:
    """The stems of the words, less those of grammar."""
    tokens = tokenise(text)
    telling = [token for token, letter in zip(tokens, tag(tokens), strict=True) if letter not in "PDBHITWS&!,'"]
    return [stem(term) for token in telling if token[0].isalnum() for term in terms_of(token)]


def searchable(sentence: str) -> str:
    """A sentence's terms, and the aspects that its words imply, each between spaces."""
    implied = (_IMPLIED[stem(token)] for token in tokenise(sentence) if token in ASPECT_OF)
    return f" {' '.join([*_terms(sentence), *implied])} "


def mentions(sentence: str, keywords: Sequence[str]) -> bool:
    return set(_terms(" ".join(keywords))) <= set(_terms(sentence)) if keywords else True


def word_vectors(texts: Sequence[str]) -> np.ndarray:
    """Sentence vectors that need no download: the sum of a fixed random direction for each term, at unit length."""
    vectors = np.zeros((len(texts), _WIDTH), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        bits = b"".join(hashlib.shake_128(term.encode()).digest(_WIDTH // 8) for term in set(_terms(text)))
        vector += (np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(-1, _WIDTH) * 2.0 - 1).sum(0)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)).astype(np.float16)


def relevance(keywords: Sequence[str], terms: pa.Array, topics: pa.Array, cosines: np.ndarray) -> np.ndarray:
    """Returns how well each sentence meets the keywords, from about 1 up, or 0 where it is not about them."""
    wanted = list(dict.fromkeys(_terms(" ".join(keywords))))
    if not wanted:
        return np.zeros(len(terms))

    def holds(term: str) -> np.ndarray:
        return pc.match_substring(terms, f" {term} ").to_numpy(zero_copy_only=False)

    share = np.mean([np.maximum(holds(term), 0.8 * holds(_IMPLIED.get(term, term))) for term in wanted], axis=0)
    judged = pc.is_in(topics, pa.array(wanted)).to_numpy(zero_copy_only=False)
    length = pc.subtract(pc.count_substring(terms, " "), pc.count_substring(terms, "#")).to_numpy() - 1
    near = np.where(share > 0, _NEAR_WITH_SOME, _NEAR_A_PHRASE if len(wanted) > 1 else _NEAR_A_WORD)
    about = (share >= 0.8) | (cosines >= near + _NEARER * (length <= _FEW_TERMS))
    return np.where(about, 2 * share + judged + 4 * cosines.clip(0), 0)

"""The metrics' pretrained models. Each is imported and loaded on first use, so scoring without them needs no JAX."""

from collections.abc import Sequence

import numpy as np

from exrec_jax.evaluation.metrics.meaning import ENTAILMENT_JUDGE, FIT_JUDGE, Judges


def _embed_for_relevance(texts: Sequence[str]) -> np.ndarray:
    from exrec_jax.nn.pretrained.sentence_bert import MINILM, load_embedder

    return load_embedder(MINILM, key=None, exact=True)(texts)


def _embed_for_search(texts: Sequence[str]) -> np.ndarray:
    from exrec_jax.nn.pretrained.sentence_bert import MINILM, cached_embedder

    return cached_embedder(MINILM, key=None)(texts)


def _embed_for_fit(texts: Sequence[str]) -> np.ndarray:
    from exrec_jax.nn.pretrained.sentence_bert import cached_embedder

    return cached_embedder(FIT_JUDGE, key=None)(texts)


def _entail(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
    from exrec_jax.nn.pretrained.entailment import load_entailer

    return load_entailer(ENTAILMENT_JUDGE, key=None)(premises, hypotheses)


PRETRAINED_JUDGES = Judges(_embed_for_relevance, _embed_for_search, _embed_for_fit, _entail)

"""The metrics' pretrained models. Each is imported and loaded on first use, so scoring without them needs no JAX."""

import functools
from collections.abc import Sequence

import numpy as np

from exrec_jax.evaluation.metrics.meaning import ENTAILMENT_JUDGE, FIT_JUDGE, Judges


def _embed(texts: Sequence[str], model: str | None = None, exact: bool = False) -> np.ndarray:
    """The default model is MiniLM. `exact` vectors are in full precision, and so are not cached."""
    from exrec_jax.nn import sharding
    from exrec_jax.nn.pretrained.encoders import MINILM, cached_embedder, load_embedder

    sharding.start_jax()
    return (load_embedder if exact else cached_embedder)(model or MINILM, key=None, exact=exact)(texts)


def _entail(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
    from exrec_jax.nn import sharding
    from exrec_jax.nn.pretrained.encoders import load_entailer

    sharding.start_jax()
    return load_entailer(ENTAILMENT_JUDGE, key=None)(premises, hypotheses)


PRETRAINED_JUDGES = Judges(
    embed_for_relevance=functools.partial(_embed, exact=True),
    embed_for_search=_embed,
    embed_for_fit=functools.partial(_embed, model=FIT_JUDGE),
    entail=_entail,
)

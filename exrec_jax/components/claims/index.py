"""The component that explains by claims: an index of what each item's reviewers say, and of who says it."""

import dataclasses
import functools
import io
import json
import logging
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from etils import epath

from exrec_jax import __version__
from exrec_jax.components.claims.claims import Claims
from exrec_jax.components.claims.indexing import index_claims
from exrec_jax.components.claims.keywords import word_vectors
from exrec_jax.components.claims.reading import Style, read_reviews, style_of
from exrec_jax.components.claims.writer import word_claims
from exrec_jax.components.component import TrainingData
from exrec_jax.config.schema import LEXICAL, Config, GroundingConfig
from exrec_jax.nn import sharding
from exrec_jax.nn.pretrained.encoders import MINILM, cached_embedder, load_embedder, load_entailer
from exrec_jax.runs.folder import RunFolder

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENCODER_KEY = "grounding.encoder"
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewIndex:
    """`annotations` returns what was read in each review. Only `update` and `save` need it, so it is loaded late."""

    FILE: ClassVar[str] = "claims/claims.json"

    claims: Claims
    style: Style
    encoder: str
    annotations: Callable[[], pa.Table | None]

    @classmethod
    def fit(cls, config: Config, data: TrainingData, earlier: "ReviewIndex | None" = None) -> Self:
        """From `earlier` it takes what depends on one review alone: annotations and vectors."""
        assert config.grounding is not None
        settings, reviews = config.grounding, data.reviews
        style = earlier.style if earlier else style_of(reviews["text"].filter(pc.equal(reviews["split"], "train")))
        encoder = settings.encoder
        if encoder == "auto":
            encoder = LEXICAL if data.corpus.info.get("synthetic") else MINILM if style.english else MULTILINGUAL
        known = earlier.claims if earlier and earlier.encoder == encoder else None
        annotations = read_reviews(reviews["text"], style, earlier and earlier.annotations())
        embed = functools.partial(_vectors, encoder=encoder, known=known, every_host=data.every_host)
        claims = index_claims(reviews, annotations, data.rating_scale, data.corpus.titles, embed)
        if settings.writer:
            claims = _written(claims, settings, style)
        return cls(claims, style, encoder, lambda: annotations)

    def update(self, config: Config, data: TrainingData) -> Self:
        return self.fit(config, data, self)

    def save(self, assets: epath.Path) -> None:
        claims, folder = self.claims, assets / "claims"
        folder.mkdir()
        tables = {"quotes": claims.quotes, "interests": claims.interests, "annotations": self.annotations()}
        for name, table in (tables | {"sentences": pa.table({"text": claims.sentences})}).items():
            pq.write_table(table, folder / f"{name}.parquet", compression="zstd")
        np.save(folder / "vectors.npy", claims.vectors, allow_pickle=False)
        record = {"version": __version__, "encoder": self.encoder, **self.style._asdict()}
        (assets / self.FILE).write_text(json.dumps(record))

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        def table(name: str) -> pa.Table:
            return pq.read_table(pa.BufferReader(run.read_asset(f"claims/{name}.parquet")))

        record, vectors = (
            json.loads(run.read_asset(cls.FILE)),
            np.load(io.BytesIO(run.read_asset("claims/vectors.npy"))),
        )
        return cls(
            Claims(table("quotes"), table("interests"), table("sentences")["text"], vectors),
            Style(record["english"], record["tokenised"]),
            record["encoder"],
            # Another release may judge a sentence otherwise, so then every review is read again.
            lambda: table("annotations") if record["version"] == __version__ else None,
        )

    def embed_keywords(self, text: str) -> np.ndarray:
        if self.encoder == LEXICAL:
            return word_vectors([text])[0]
        return load_embedder(self.encoder, _ENCODER_KEY).short_query(text)


def _vectors(texts: Sequence[str], encoder: str, known: Claims | None, every_host: bool) -> np.ndarray:
    def embed(texts: Sequence[str]) -> np.ndarray:
        alone = word_vectors if encoder == LEXICAL else cached_embedder(encoder, _ENCODER_KEY)
        return sharding.embed_in_shares(alone, texts) if every_host else alone(texts)

    if known is None or not len(known.vectors):
        return embed(texts)
    places = pc.index_in(pa.array(texts, pa.string()), known.sentences)
    vectors = known.vectors[places.fill_null(0).to_numpy()]
    if new := np.flatnonzero(places.is_null()).tolist():
        vectors[new] = embed([texts[row] for row in new])
    return vectors


def _written(claims: Claims, settings: GroundingConfig, style: Style) -> Claims:
    from exrec_jax.nn.pretrained.chat import load_writer

    assert settings.writer is not None
    if not style.english:
        _log.warning("Warning: grounding.writer and its checks are for English, so these reviews are quoted.")
        return claims
    writer, entail = load_writer(settings.writer), load_entailer(settings.checker, "grounding.checker")
    return word_claims(claims, settings.written_claims, writer, entail, writer.fingerprint)

"""What grounded answers rest on: the claims in a set of reviews, and a model of their ratings."""

import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from etils import epath

from exrec_jax.components.claims.claims import Claims
from exrec_jax.components.claims.indexing import index_claims
from exrec_jax.components.claims.keywords import word_vectors
from exrec_jax.components.claims.reading import Style, read_reviews, style_of
from exrec_jax.components.claims.wording import word_claims
from exrec_jax.components.ratings import RatingModel, fit_ratings
from exrec_jax.config.schema import GroundingConfig
from exrec_jax.nn import sharding
from exrec_jax.nn.pretrained.entailment import load_entailer
from exrec_jax.nn.pretrained.sentence_bert import MINILM, cached_embedder, load_embedder
from exrec_jax.system.storage import read_array, read_table
from exrec_jax.training.assets import LEXICAL

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENCODER_KEY = "grounding.encoder"
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Grounds:
    """`readings` serves only to index again, so a run that is opened to answer has none."""

    claims: Claims
    ratings: RatingModel
    style: Style
    encoder: str
    readings: pa.Table | None

    def embed_keywords(self, text: str) -> np.ndarray:
        if self.encoder == LEXICAL:
            return word_vectors([text])[0]
        return load_embedder(self.encoder, _ENCODER_KEY).short_query(text)

    def save(self, folder: epath.Path) -> None:
        claims, ratings = self.claims, self.ratings
        folder.mkdir()
        tables = {"quotes": claims.quotes, "interests": claims.interests, "readings": self.readings}
        for name, table in (tables | {"sentences": pa.table({"text": claims.sentences})}).items():
            pq.write_table(table, folder / f"{name}.parquet", compression="zstd")
        arrays = {"vectors": claims.vectors, "user_factors": ratings.user_factors, "item_factors": ratings.item_factors}
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array, allow_pickle=False)
        record = {"encoder": self.encoder, **self.style._asdict(), "rating_range": ratings.rating_range}
        (folder / "claims.json").write_text(json.dumps(record | {"users": ratings.users, "items": ratings.items}))

    @classmethod
    def load(cls, folder: epath.Path, with_readings: bool) -> "Grounds":
        record = json.loads((folder / "claims.json").read_bytes())
        quotes, interests, sentences = (
            read_table(folder / f"{n}.parquet") for n in ("quotes", "interests", "sentences")
        )
        vectors, *factors = (read_array(folder / f"{n}.npy") for n in ("vectors", "user_factors", "item_factors"))
        return cls(
            Claims(quotes, interests, sentences["text"], vectors),
            RatingModel(record["users"], record["items"], factors[0], factors[1], record["rating_range"]),
            Style(record["english"], record["tokenised"]),
            record["encoder"],
            read_table(folder / "readings.parquet") if with_readings else None,
        )


def fit_grounds(
    settings: GroundingConfig,
    reviews: pa.Table,
    scale: tuple[float, float],
    titles: Mapping[str, str],
    *,
    synthetic: bool,
    earlier: Grounds | None = None,
    every_host: bool = False,
) -> Grounds:
    """Knows only `reviews`. From `earlier` it takes what depends on one review alone: readings and vectors."""
    style = earlier.style if earlier else style_of(reviews["text"].filter(pc.equal(reviews["split"], "train")))
    encoder = settings.encoder
    if encoder == "auto":
        encoder = LEXICAL if synthetic else MINILM if style.english else MULTILINGUAL
    known = earlier.claims if earlier and earlier.encoder == encoder else None
    readings = read_reviews(reviews["text"], style, earlier and earlier.readings)
    claims = index_claims(reviews, readings, scale, titles, lambda texts: _vectors(texts, encoder, known, every_host))
    if settings.writer:
        claims = _written(claims, settings, style)
    return Grounds(claims, fit_ratings(reviews), style, encoder, readings)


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

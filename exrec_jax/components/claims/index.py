"""The component that explains by claims: an index of what each item's reviewers say, and of who says it."""

import collections
import dataclasses
import io
import json
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from etils import epath

from exrec_jax import __version__
from exrec_jax.components.claims.claims import ITEMS, KEY, OPINIONS, READINGS, SENTENCES, Claims, spans
from exrec_jax.components.claims.drafts import Judge
from exrec_jax.components.claims.indexing import ItemIndexer, Lens, number_reviewers
from exrec_jax.components.claims.meaning import centred, mean_of
from exrec_jax.components.claims.merit import Usage
from exrec_jax.components.claims.reader import FINGERPRINT, Reader, load_reader
from exrec_jax.components.claims.reading import Readings, SharedReader, Style, key_of, read_reviews, style_of
from exrec_jax.components.claims.stance import fit_adaptation, level_of
from exrec_jax.components.claims.topics import Shop, Topics
from exrec_jax.components.claims.writer import word_claims
from exrec_jax.components.component import TrainingData
from exrec_jax.config.schema import Config, GroundingConfig
from exrec_jax.nn.pretrained.encoders import load_entailer
from exrec_jax.runs.folder import RunFolder
from exrec_jax.runs.pins import reader_encoder

# Topics and the adaptation are fitted again once there are this many times the reviews that they were fitted on.
_GROWTH = 1.5
_TABLES = ("items", "sentences", "opinions")


def reader_for(settings: GroundingConfig) -> Reader:
    return load_reader(reader_encoder(settings))


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewIndex:
    """`shop` is None if another reader made the index. Its vectors mean nothing then, and `update` reads afresh."""

    FILE: ClassVar[str] = "claims/claims.json"

    claims: Claims
    style: Style
    shop: Shop | None
    version: str = __version__

    @classmethod
    def fit(cls, config: Config, data: TrainingData, earlier: "ReviewIndex | None" = None) -> Self:
        """From `earlier` it takes what was read and, while its shop still holds, the items that have not changed."""
        assert config.grounding is not None
        settings, reviews = config.grounding, _by_item(data.reviews)
        reader = SharedReader(reader_for(settings)) if data.every_host else reader_for(settings)
        style = earlier.style if earlier else style_of(reviews["text"].filter(pc.equal(reviews["split"], "train")))
        items, parts = _items(reviews, data), []
        shop = earlier and earlier._shop_for(data, settings)
        if earlier and shop:
            same = pc.is_in(items["digest"], earlier.claims.items["digest"].combine_chunks())
            parts.append(earlier.claims.of_items(items["item"].filter(same).combine_chunks()))
            items = items.filter(pc.invert(same))
            reviews = reviews.filter(pc.is_in(reviews["item"], items["item"].combine_chunks()))
        sentences, vectors = _sentences(reviews, _readings(reviews, style, reader, earlier))
        tables = [*(part.sentences for part in parts), sentences]
        terms = pa.chunked_array([chunk for table in tables for chunk in table["terms"].chunks], pa.string())
        if earlier and shop and not pc.all(pc.is_in(_keys(earlier.claims), _keys(*parts, items))).as_py():
            # A word that only a review now gone had used must go with it.
            if not (topics := shop.topics.within(terms)):
                read = Claims.joined([parts[0], _unindexed(items, sentences, vectors)])
                return cls.fit(config, data, cls(read, style, dataclasses.replace(shop, fitted_on=0)))
            shop = dataclasses.replace(shop, topics=topics)
        shop = shop or _fit_shop(sentences, vectors, len(reviews), style, settings, reader)
        lens = Lens(shop.topics, shop.topics.assign(sentences, reader.embed), shop.adaptation)
        claims = _indexed(
            _unindexed(items, sentences, vectors), reviews, sentences, data, shop, lens, style, Usage(terms)
        )
        if settings.writer and len(claims.opinions):
            claims = _written(claims, settings, lens)
        return cls(Claims.joined([*parts, claims]), style, shop)

    def update(self, config: Config, data: TrainingData) -> Self:
        # Another release may cut or judge a sentence otherwise.
        return self.fit(config, data, self if self.shop and self.version == __version__ else None)

    def _shop_for(self, data: TrainingData, settings: GroundingConfig) -> Shop | None:
        """Scoring leaves out reviews of the corpus, and must keep nothing that was fitted on them."""
        whole = not data.training_rows_only
        return self.shop if self.shop and whole and len(data.reviews) < _GROWTH * self.shop.fitted_on else None

    def save(self, assets: epath.Path) -> None:
        shop, folder = self.shop, assets / "claims"
        assert shop is not None
        folder.mkdir()
        for name, table in (
            {name: getattr(self.claims, name) for name in _TABLES} | {"words": shop.topics.words}
        ).items():
            pq.write_table(table, folder / f"{name}.parquet", compression="zstd")
        np.save(folder / "vectors.npy", self.claims.vectors, allow_pickle=False)
        topics = shop.topics
        np.savez(
            folder / "shop.npz",
            centre=shop.centre,
            adaptation=shop.adaptation,
            words=topics.vectors,
            word_centre=topics.centre,
        )
        record = {
            "version": self.version,
            "reader": FINGERPRINT,
            "fitted_on": shop.fitted_on,
            "least_uses": shop.topics.least_uses,
            "capitalised": shop.topics.capitalised,
        }
        (assets / self.FILE).write_text(json.dumps(record | self.style._asdict()))

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        def table(name: str) -> pa.Table:
            return pq.read_table(pa.BufferReader(run.read_asset(f"claims/{name}.parquet"))).combine_chunks()

        record, (items, sentences, opinions) = json.loads(run.read_asset(cls.FILE)), map(table, _TABLES)
        shop, vectors = None, np.empty((len(sentences), 0), np.float16)
        if record["reader"] == FINGERPRINT:
            vectors, arrays = (np.load(io.BytesIO(run.read_asset(f"claims/{n}"))) for n in ("vectors.npy", "shop.npz"))
            topics = Topics(
                table("words"), arrays["words"], arrays["word_centre"], record["least_uses"], record["capitalised"]
            )
            shop = Shop(arrays["centre"], topics, arrays["adaptation"], record["fitted_on"])
        style = Style(record["languages"], record["tokenised"])
        return cls(Claims(items, sentences, vectors, opinions), style, shop, record["version"])


def _by_item(reviews: pa.Table) -> pa.Table:
    reviews = reviews.select(["item", "user", "review", "rating", "time", "text", "split"])
    reviews = reviews.take(pc.sort_indices(reviews["item"]))
    keys = (key_of(text) for chunk in reviews["text"].chunks for text in chunk.to_pylist())
    return reviews.append_column("key", pa.array(keys, KEY))


def _items(reviews: pa.Table, data: TrainingData) -> pa.Table:
    """Their languages are left for indexing."""
    ratings, times = reviews["rating"].to_numpy(), reviews["time"].to_numpy()
    users, ids, keys = (reviews[name].to_pylist() for name in ("user", "review", "key"))
    rows = []
    for item, own in spans(reviews["item"]).items():
        rated = ratings[own][np.isfinite(ratings[own])]
        numbers = [ratings[own].tolist(), times[own].tolist(), data.rating_scale]
        digest = key_of(repr([item, data.corpus.titles.get(item), users[own], ids[own], keys[own], numbers]))
        mean = rated.mean() if len(rated) else None
        rows.append(
            {"item": item, "reviews": own.stop - own.start, "rating": mean, "digest": digest, "keys": keys[own]}
        )
    return pa.Table.from_pylist(rows, ITEMS)


def _keys(*sources: Claims | pa.Table) -> pa.Array:
    tables = (source.items if isinstance(source, Claims) else source for source in sources)
    return pc.list_flatten(pa.concat_tables(tables)["keys"]).combine_chunks()


def _readings(reviews: pa.Table, style: Style, reader: Reader | SharedReader, earlier: ReviewIndex | None) -> Readings:
    """Returns the sentences of each distinct text. Only those that `earlier` lacks are read."""
    unread = reviews.filter(pc.invert(pc.is_in(reviews["key"], _keys(earlier.claims)))) if earlier else reviews
    new = read_reviews(list(filter(None, pc.unique(unread["text"]).to_pylist())), style, reader)
    if earlier is None:
        return new
    old = earlier.claims.sentences.select(READINGS.names)
    wanted = np.flatnonzero(pc.is_in(old["key"], reviews["key"].combine_chunks()).to_numpy())
    places = zip(old["key"].take(wanted).to_pylist(), old["place"].take(wanted).to_pylist(), strict=True)
    rows = np.array(list(dict(zip(places, wanted.tolist(), strict=True)).values()), np.int64)
    return Readings(
        pa.concat_tables([old.take(rows), new.table]), np.concatenate([earlier.claims.vectors[rows], new.vectors])
    )


def _sentences(reviews: pa.Table, readings: Readings) -> tuple[pa.Table, np.ndarray]:
    """Returns each review's sentences, with the `row` of the review, and their vectors."""
    rows_of = collections.defaultdict(list)
    for row, key in enumerate(readings.table["key"].to_pylist()):
        rows_of[key].append(row)
    pairs = [(review, row) for review, key in enumerate(reviews["key"].to_pylist()) for row in rows_of.get(key, ())]
    owners, rows = np.array(pairs, np.int64).reshape(-1, 2).T
    columns = [
        *reviews.select(SENTENCES.names[: -len(READINGS)]).take(owners).columns,
        *readings.table.take(rows).columns,
    ]
    return pa.table(columns, schema=SENTENCES).append_column("row", pa.array(owners)), readings.vectors[rows]


def _unindexed(items: pa.Table, sentences: pa.Table, vectors: np.ndarray) -> Claims:
    return Claims(items, sentences.drop_columns("row"), vectors, OPINIONS.empty_table())


def _fit_shop(
    sentences: pa.Table,
    vectors: np.ndarray,
    reviews: int,
    style: Style,
    settings: GroundingConfig,
    reader: Reader | SharedReader,
) -> Shop:
    centre = mean_of(vectors)
    parts = np.array_split(vectors, 1 + len(vectors) // 8192)
    contexts = np.concatenate([centred(part, centre).astype(np.float16) for part in parts])
    topics = Topics.fit(sentences, contexts, style.language, settings.topics, reader.embed)
    adaptation = fit_adaptation(contexts, *(sentences[name].to_numpy() for name in ("praise", "complaint", "rating")))
    return Shop(centre, topics, adaptation, reviews)


def _indexed(
    claims: Claims,
    reviews: pa.Table,
    sentences: pa.Table,
    data: TrainingData,
    shop: Shop,
    lens: Lens,
    style: Style,
    usage: Usage,
) -> Claims:
    """Gives claims their opinions, and each item its language."""
    levels, opinions, languages = level_of(reviews["rating"].to_numpy(), data.rating_scale).tolist(), [], []
    for item, own in spans(reviews["item"]).items():
        reviewers = number_reviewers(reviews["user"][own].to_pylist(), reviews["text"][own].to_pylist())
        rows = sentences[claims.sentences_of(item)].to_pylist()
        for row in rows:
            row |= {"reviewer": reviewers[row["row"] - own.start], "level": levels[row["row"]]}
        vectors = centred(claims.vectors[claims.sentences_of(item)], shop.centre)
        indexer = ItemIndexer(rows, vectors, data.corpus.titles.get(item, ""), lens, usage)
        opinions.append(pa.Table.from_pylist(indexer.rows(), OPINIONS))
        votes = collections.Counter(
            language for _, language in dict.fromkeys((r["reviewer"], r["language"]) for r in rows)
        )
        languages.append(max(votes, key=lambda code: (votes[code], code == style.language), default=style.language))
    items = claims.items.set_column(ITEMS.names.index("language"), "language", pa.array(languages, pa.string()))
    return dataclasses.replace(claims, items=items, opinions=pa.concat_tables([claims.opinions, *opinions]))


def _written(claims: Claims, settings: GroundingConfig, lens: Lens) -> Claims:
    from exrec_jax.nn.pretrained.chat import load_writer

    assert settings.writer is not None
    writer, entail = load_writer(settings.writer), load_entailer(settings.checker, "grounding.checker")
    return word_claims(claims, settings.written_claims, writer, entail, Judge(reader_for(settings), lens))

"""Builds conditions, for training, scoring and serving alike, and the targets that they are scored against."""

import functools
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.config.schema import NetworkConfig
from exrec_jax.data.batching.batches import Conditions, Targets
from exrec_jax.data.batching.history import FeatureGuesser, strings
from exrec_jax.data.batching.persona import Embedder, PersonaStore
from exrec_jax.data.batching.requests import Request
from exrec_jax.data.batching.tokenizers import PAD, encode_sentences
from exrec_jax.nn.pretrained.encoders import load_embedder
from exrec_jax.system.errors import InputError
from exrec_jax.text.cleaning import tokenise
from exrec_jax.training.assets import LEXICAL, Assets, make_embedder


def spelt_for(config: NetworkConfig, sentence: str) -> str:
    """A pretrained network reads a sentence as it was written, and any other as a corpus would hold it."""
    return sentence if config.model.pretrained_name else " ".join(tokenise(sentence)).rstrip(" .!")


def requests_from(table: pa.Table, keyword_columns: Sequence[str], give_rating: bool) -> Iterable[Request]:
    """Turns rows into requests. This is the only place where a held-out row's rating or keywords reach a model."""
    columns = [strings(table[name]) for name in ("user", "item", "rating", *keyword_columns)]
    for user, item, rating, *keywords in zip(*columns, strict=True):
        yield Request(user, item, float(rating) if give_rating else None, tuple(filter(None, keywords)))


class ConditionBuilder:
    def __init__(self, config: NetworkConfig, assets: Assets) -> None:
        self._config, self._assets = config, assets
        self._store = None
        if config.persona is not None and assets.vectors is not None:
            self._store = PersonaStore(assets.history, assets.vectors, config.persona.sentences)
        self._keyword_vector = functools.lru_cache(4096)(self._embed_keywords)

    def targets(self, table: pa.Table) -> Targets:
        limits = (self._config.data.max_words, self._assets.dimensions.max_tokens)
        words = encode_sentences(self._assets.tokenizer, strings(table["text"]), table.num_rows, *limits)
        # A test row may lack its rating, and a NaN would spread to the loss of its words.
        ratings = np.nan_to_num(table["rating"].to_numpy(), nan=self._assets.dimensions.mean_rating)
        return Targets(words, ratings.astype(np.float32))

    @functools.cached_property
    def training_targets(self) -> Targets:
        return self.targets(self._assets.history.table)

    @functools.cached_property
    def _sentences(self) -> np.ndarray:
        if self._store is None:
            return np.zeros((1, 0), np.int32)
        return self._unended(self.training_targets.words)

    @functools.cached_property
    def _guesser(self) -> FeatureGuesser:
        return FeatureGuesser(self._assets.history)

    @functools.cached_property
    def _embedder(self) -> Embedder:
        assert self._config.persona is not None
        return make_embedder(self._config.persona.encoder, self._assets.history)

    def _embed_keywords(self, text: str) -> np.ndarray:
        assert self._config.persona is not None
        if self._config.persona.encoder == LEXICAL:
            return self._embedder([text])[0]
        return load_embedder(self._config.persona.encoder, exact=True).short_query(text)

    def build(
        self,
        requests: Iterable[Request],
        *,
        references: pa.ChunkedArray | None = None,
        sources: Sequence[Sequence[str]] | None = None,
        training: bool = False,
    ) -> Conditions:
        """`training` says that the requests are the training rows in order. Only the oracle reads `references`.

        `sources` has each request's planned history, as `PLANNED_SCHEMA` does. Without it, histories are retrieved.
        """
        history, model = self._assets.history, self._config.model
        needs_keywords = model.keywords != "none" and model.keyword_dropout == 0 and not training
        distinct: dict[tuple[str, ...], int] = {(): 0}

        def numbered(request: Request) -> tuple[int, int, float, int, int]:
            user, item = history.users.number(request.user), history.items.number(request.item)
            keywords = request.keywords
            if needs_keywords and not keywords:
                keywords = tuple(filter(None, self._guesser.guess(user, item)))[: len(model.keyword_columns)]
            seed = zlib.crc32(f"{request.user}\0{request.item}".encode(), self._config.seed)
            rating = np.nan if request.rating is None else request.rating
            return user, item, rating, distinct.setdefault(keywords, len(distinct)), seed

        kinds = [("user", "i4"), ("item", "i4"), ("rating", "f4"), ("keywords", "i4"), ("seed", "u4")]
        rows = np.fromiter(map(numbered, requests), kinds)
        history_rows, sentences = (
            (self._retrieve(rows, list(distinct), references, training), self._sentences)
            if sources is None
            else self._given(sources)
        )
        return Conditions(
            user=rows["user"],
            item=rows["item"],
            rating=rows["rating"],
            keywords=np.array([self._keyword_tokens(words) for words in distinct], np.int32)[rows["keywords"]],
            history_rows=history_rows,
            seed=rows["seed"],
            sentences=sentences,
        )

    def _given(self, sources: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
        """Returns each history as row numbers, and the tokens of those rows."""
        assert self._config.persona is not None
        numbers, history_rows = {"": 0}, np.full((len(sources), 1 + self._config.persona.sentences), PAD, np.int32)
        for row, texts in zip(history_rows, sources, strict=True):
            row[: len(texts)] = [numbers.setdefault(text, len(numbers)) for text in texts[: len(row)]]
        spelt = (spelt_for(self._config, text) for text in numbers)
        room = self._assets.dimensions.max_tokens
        return history_rows, self._unended(encode_sentences(self._assets.tokenizer, spelt, len(numbers), room, room))

    def _unended(self, words: np.ndarray) -> np.ndarray:
        return np.where(words == self._assets.dimensions.eos, PAD, words)[:, :-1]

    def _keyword_tokens(self, keywords: tuple[str, ...]) -> list[int]:
        tokenizer, room = self._assets.tokenizer, self._assets.dimensions.keyword_tokens
        tokens = [token for word in keywords for token in tokenizer.encode(word)[: tokenizer.tokens_per_keyword]]
        return (tokens + [PAD] * room)[:room]

    def _retrieve(
        self, rows: np.ndarray, keywords: list[tuple[str, ...]], references: pa.ChunkedArray | None, training: bool
    ) -> np.ndarray:
        persona = self._config.persona
        if self._store is None or persona is None:
            return np.zeros((len(rows), 0), np.int32)
        every = np.arange(len(rows))
        queries, query_of_row = None, None
        if self._config.oracle:
            if references is None:
                raise InputError("persona.query='oracle' needs each row's true sentence, which a request lacks.")
            queries, query_of_row = self._assets.vectors if training else self._embedder(references.to_pylist()), every
        elif len(keywords) > 1:
            texts = [" ".join(words) for words in keywords[1:]]
            queries = self._embedder(texts) if training else np.stack([self._keyword_vector(text) for text in texts])
            query_of_row = rows["keywords"] - 1
        own_rows = every if training else None
        pair = (rows["user"], rows["item"])
        found = self._store.retrieve(*pair, own_rows=own_rows, queries=queries, query_of_row=query_of_row)
        if self._config.planned:  # Timing and analysis have no claims, and take the item's half in their place.
            return found[:, persona.sentences :]
        if persona.user_sentences is not None:
            found[:, persona.user_sentences : persona.sentences] = PAD
        return found

    def of_split(self, table: pa.Table, keyword_columns: Sequence[str], *, training: bool = False) -> Conditions:
        requests = requests_from(table, keyword_columns, self._config.eval.rating == "given")
        references = table["text"] if self._config.oracle else None
        sources = table["sources"].to_pylist() if self._config.planned and "sources" in table.column_names else None
        return self.build(requests, references=references, sources=sources, training=training)

"""What a model takes from its training split besides weights: tokenizer, IDs, history and vectors."""

import dataclasses
import functools
import json

import numpy as np
import pyarrow.parquet as pq
import pydantic
from etils import epath

from exrec_jax.config.schema import LEXICAL, NetworkConfig
from exrec_jax.data.batching.history import History, strings
from exrec_jax.data.batching.persona import Embedder, LexicalEmbedder, embed_history
from exrec_jax.data.batching.tokenizers import Tokenizer, WordTokenizer, load_tokenizer
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.models.interface import Dimensions
from exrec_jax.nn import sharding
from exrec_jax.nn.pretrained import families
from exrec_jax.nn.pretrained.encoders import cached_embedder
from exrec_jax.runs.folder import RunFolder, damaged, read_json
from exrec_jax.system.storage import read_array, read_table


def make_embedder(name: str, history: History) -> Embedder:
    return LexicalEmbedder(history) if name == LEXICAL else cached_embedder(name, exact=True)


def read_history(run: RunFolder) -> History:
    scale = read_json(run.assets / "facts.json").get("rating_scale")
    try:
        return History(read_table(run.assets / "history.parquet"), scale)
    except (OSError, ValueError, KeyError) as error:
        raise damaged(f"{run.assets / 'history.parquet'} is missing or damaged ({error})") from error


@dataclasses.dataclass(frozen=True)
class Assets:
    """A user's or item's number is its place of first appearance in `history`, so that table is the ID map too."""

    dimensions: Dimensions
    tokenizer: Tokenizer
    history: History
    vectors: np.ndarray | None

    @classmethod
    def fit(cls, config: NetworkConfig, corpus: Corpus) -> "Assets":
        """Every host of a job must call it."""
        history = History(corpus.splits["train"], corpus.info.get("rating_scale"))
        pretrained = config.model.pretrained_name
        shape = families.load_shape(pretrained, config.model.families) if pretrained else None
        tokenizer: Tokenizer
        if pretrained and shape:
            tokenizer = families.load_tokenizer(pretrained, shape)
        else:
            tokenizer = WordTokenizer.fit(strings(history.table["text"]), config.data.vocabulary_size)
        dimensions = Dimensions(
            users=history.users.count,
            items=history.items.count,
            vocabulary=shape.vocabulary if shape else tokenizer.size,
            bos=tokenizer.bos,
            eos=tokenizer.eos,
            max_tokens=config.data.max_tokens if pretrained else config.data.max_words,
            keyword_tokens=len(config.model.keyword_columns) * tokenizer.tokens_per_keyword,
            lowest_rating=history.rating_range[0],
            highest_rating=history.rating_range[1],
            mean_rating=float(history.ratings.mean()),
            pretrained=shape,
        )
        vectors = None
        if config.persona:
            embed = make_embedder(config.persona.encoder, history)
            vectors = embed_history(history, functools.partial(sharding.embed_in_shares, embed))
        return cls(dimensions, tokenizer, history, vectors)

    def save(self, folder: epath.Path) -> None:
        """Fills an empty local folder."""
        self.tokenizer.save(folder)
        with (folder / "history.parquet").open("wb") as file:
            pq.write_table(self.history.table, file)
        if self.vectors is not None:
            with (folder / "sentence_vectors.npy").open("wb") as file:
                np.save(file, self.vectors, allow_pickle=False)
        dimensions = {**dataclasses.asdict(self.dimensions), "rating_scale": self.history.rating_scale}
        (folder / "facts.json").write_text(json.dumps(dimensions, indent=2), encoding="utf-8")

    @classmethod
    def load(cls, run: RunFolder, config: NetworkConfig) -> "Assets":
        folder = run.assets
        facts, history = read_json(folder / "facts.json"), read_history(run)
        try:
            dimensions = pydantic.TypeAdapter(Dimensions).validate_python(facts)
            vectors = read_array(folder / "sentence_vectors.npy") if config.persona else None
            return cls(dimensions, load_tokenizer(folder, dimensions.bos), history, vectors)
        except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
            raise damaged(f"{folder} is incomplete or damaged ({error})") from error

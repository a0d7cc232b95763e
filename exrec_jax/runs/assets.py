"""What a model takes from its training split besides weights: tokenizer, IDs, history, vectors and rating factors."""

import dataclasses
import json
import os

import numpy as np
import pyarrow.parquet as pq
from etils import epath

from exrec_jax.batching.history import History, strings
from exrec_jax.batching.persona import Embedder, LexicalEmbedder, embed_history
from exrec_jax.batching.tokenizers import Tokenizer, WordTokenizer, load_tokenizer
from exrec_jax.config.schema import Config
from exrec_jax.corpus.format import Corpus
from exrec_jax.models.factors import Factors, fit_factors
from exrec_jax.models.interface import Dimensions
from exrec_jax.pretrained import gpt2 as pretrained_gpt2
from exrec_jax.pretrained.sentence_bert import cached_embedder
from exrec_jax.runs.folder import RunFolder, damaged, read_json

LEXICAL = "lexical"


def make_embedder(name: str, history: History) -> Embedder:
    return LexicalEmbedder(history) if name == LEXICAL else cached_embedder(name, exact=True)


@dataclasses.dataclass(frozen=True)
class Assets:
    """A user's or item's number is its place of first appearance in `history`, so that table is the ID map too."""

    dimensions: Dimensions
    tokenizer: Tokenizer
    history: History
    vectors: np.ndarray | None
    factors: Factors | None = None

    @classmethod
    def fit(cls, config: Config, corpus: Corpus) -> "Assets":
        history = History(corpus.splits["train"], corpus.info.get("rating_scale"))
        pretrained = config.model.pretrained_gpt2
        tokenizer: Tokenizer
        if pretrained:
            tokenizer = pretrained_gpt2.load_tokenizer(pretrained)
        else:
            tokenizer = WordTokenizer.fit(strings(history.table["text"]), config.data.vocabulary_size)
        dimensions = Dimensions(
            users=history.users.count,
            items=history.items.count,
            vocabulary=tokenizer.size,
            bos=tokenizer.bos,
            eos=tokenizer.eos,
            max_tokens=config.data.max_tokens if pretrained else config.data.max_words,
            keyword_tokens=len(config.model.keyword_columns) * tokenizer.tokens_per_keyword,
            lowest_rating=history.rating_range[0],
            highest_rating=history.rating_range[1],
            mean_rating=float(history.ratings.mean()),
            pretrained=pretrained_gpt2.load_shape(pretrained) if pretrained else None,
        )
        vectors = embed_history(history, make_embedder(config.persona.encoder, history)) if config.persona else None
        return cls(dimensions, tokenizer, history, vectors, fit_factors(history) if config.grounding else None)

    def save(self, folder: epath.Path) -> None:
        """Fills an empty local folder."""
        self.tokenizer.save(folder)
        with (folder / "history.parquet").open("wb") as file:
            pq.write_table(self.history.table, file)
        if self.vectors is not None:
            with (folder / "sentence_vectors.npy").open("wb") as file:
                np.save(file, self.vectors, allow_pickle=False)
        for side, values in self.factors._asdict().items() if self.factors else ():
            with (folder / f"factors_{side}.npy").open("wb") as file:
                np.save(file, values, allow_pickle=False)
        dimensions = {**dataclasses.asdict(self.dimensions), "rating_scale": self.history.rating_scale}
        (folder / "facts.json").write_text(json.dumps(dimensions, indent=2), encoding="utf-8")

    @classmethod
    def load(cls, run: RunFolder, config: Config) -> "Assets":
        folder = run.assets
        run.verify(folder)
        dimensions = read_json(folder / "facts.json")
        try:
            dimensions["pretrained"] = dimensions["pretrained"] and pretrained_gpt2.PretrainedShape(
                **dimensions["pretrained"]
            )
            with (folder / "history.parquet").open("rb") as file:
                history = History(pq.read_table(file), dimensions.pop("rating_scale", None))
            vectors = _read_vectors(folder / "sentence_vectors.npy") if config.persona else None
            paths = [folder / f"factors_{side}.npy" for side in Factors._fields]
            factors = Factors(*map(_read_vectors, paths)) if paths[0].exists() else None
            return cls(Dimensions(**dimensions), load_tokenizer(folder), history, vectors, factors)
        except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
            raise damaged(f"{folder} is incomplete or damaged ({error})") from error


def _read_vectors(path: epath.Path) -> np.ndarray:
    if "://" not in os.fspath(path):
        return np.load(os.fspath(path), allow_pickle=False)
    with path.open("rb") as file:
        return np.load(file, allow_pickle=False)

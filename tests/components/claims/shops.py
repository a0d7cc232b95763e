"""Explainers over a few invented reviews, with a stand-in reader whose judgements can be told from the words."""

import hashlib
import re
from unittest import mock

import numpy as np
import pyarrow as pa

from exrec_jax.components.claims import index
from exrec_jax.components.claims.reader import WIDTH, Annotations
from exrec_jax.components.component import TrainingData
from exrec_jax.config import loading
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA, ReviewFile
from exrec_jax.data.corpus.sample import ASPECTS
from exrec_jax.recommender.explainer import Explainer
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.text.lexicon import words

# User, item, rating, text and, optionally, the day and the split.
KETTLES = [
    ("ann", "kettle", 5, "It arrived on Monday. The handle is comfortable and stays cool. Also, the lid is nice."),
    ("bob", "kettle", 5, "The handle is very comfortable to hold. Also, I like the comfortable handle a lot."),
    ("cat", "kettle", 4, "The spout is excellent and pours without a drip. The cord is too short for a kitchen."),
    ("dan", "kettle", 2, "The cord is too short to reach a socket."),
    ("eve", "kettle", 1, "The handle is awful and gets hot."),
    ("fay", "kettle", 5, "The spout is great for pouring into small cups."),
    ("ann", "toaster", 5, "The dial is smooth and easy to read."),
    ("bob", "whisk", 5, "Thanks to the seller for shipping!"),
    ("cat", "ladle", 4, ""),
]
NAMES = words("handle handles grip griff lid spout cord kabel dial room strap kettle maria") | set(ASPECTS)
GOOD = words("comfortable nice excellent great smooth wunderbar clean quiet soft")
BAD = words("short awful kurz flimsy rude fire")
GOOD |= {word for aspect in ASPECTS.values() for word in aspect.opinions[1]}
BAD |= {word for aspect in ASPECTS.values() for word in aspect.opinions[0]}
MEANS = {"handles": "handle", "grip": "handle", "griff": "handle", "kabel": "cord", "silent": "quiet"}
_WORD = re.compile(r"\w+")


class StandIn:
    """A clause's words decide its stance, and "warm" leans to praise. `shared` is added to every vector."""

    def __init__(self, shared=0.0):
        self.shared, self.sentences = shared, []

    def embed(self, texts):
        vectors = np.full((len(texts), WIDTH), self.shared, np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            said = {MEANS.get(word, word) for word in _WORD.findall(text.lower())}
            for word in said:
                bits = np.unpackbits(np.frombuffer(hashlib.shake_128(word.encode()).digest(WIDTH // 8), np.uint8))
                vector += (bits * 2.0 - 1) / len(said) ** 0.5
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)).astype(np.float16)

    def read(self, sentences):
        self.sentences += sentences
        scores, opinions = [], []
        for number, sentence in enumerate(text.lower() for text in sentences):
            for clause in re.finditer(r"(?:(?! but ).)+", sentence):
                names = (word for word in _WORD.finditer(sentence, *clause.span()) if word[0] in NAMES)
                opinions += [(number, *name.span(), *_stances(clause[0])) for name in names][:1]
            said = set(_WORD.findall(sentence))
            reason = 0.1 if "also" in said else 0.35 if "guess" in said else 0.8
            scores.append((*_stances(sentence), reason, "old" not in said, "maria" in said, "fire" in said))
        columns = np.array(opinions, np.float32).reshape(-1, 5).T
        table = pa.table(
            [*columns[:3].astype(np.int32), *columns[3:]], ["sentence", "start", "end", "praise", "complaint"]
        )
        return Annotations(self.embed(sentences), *np.array(scores, np.float32).reshape(-1, 6).T, table)


def _stances(text):
    said = set(_WORD.findall(text))
    good, bad = bool(said & GOOD), bool(said & BAD)
    return (0.6, 0.3) if "warm" in said and not (good or bad) else (0.01 + 0.98 * good, 0.01 + 0.98 * bad)


def config(**settings):
    keys = {f"grounding.{name}": value for name, value in settings.items()}
    return loading.changed(loading.load_config("small_grounded"), keys)


def data(rows, **options):
    def record(user, item, rating, text, day=float("nan"), split="train"):
        return dict(zip(REVIEW_SCHEMA.names, (user, item, rating, text, day * 86400, split), strict=True))

    table = pa.Table.from_pylist([record(*row) for row in rows], REVIEW_SCHEMA)
    corpus = Corpus({}, {"rating_scale": (1, 5)}, {"kettle": "Steel Kettle"}, ReviewFile.of([table]))
    return TrainingData.of(corpus, **options)


def reading_with(reader=None):
    reader = reader or StandIn()
    return mock.patch.object(index, "load_reader", lambda base: reader)


def explainer(rows=KETTLES, reader=None, **settings):
    with reading_with(reader):
        return Explainer(Recommender.fit(config(**settings), data(rows)))


def updated(shop, rows, reader=None, **options):
    with reading_with(reader):
        return Explainer(shop.recommender.update(data(rows, **options)))


def counts(shop, item):
    return {topic.topic: (topic.praised_by, topic.faulted_by) for topic in shop.highlights(item).topics}

"""The CVAE paper's metrics, which are slow or need a resource, and so are computed only when named."""

import collections
import http.client
import json
import os
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm import tqdm

from exrec_jax.evaluation.metrics.inputs import Context, Measurement, Predictions, split_words
from exrec_jax.evaluation.metrics.meaning import Embeddings
from exrec_jax.system.errors import Unavailable
from exrec_jax.text import sentiment

_ROWS_EMBEDDED_AT_ONCE = 8192
URL_VARIABLE = "EXREC_LANGUAGETOOL_URL"
# Corpora are lower-cased and split at punctuation, which is no error of the model's.
_IGNORED_CATEGORIES = "CASING,TYPOGRAPHY"
_CURE = f"start one with `languagetool-server --port 8081` and set {URL_VARIABLE}=http://127.0.0.1:8081"


def meteor(predictions: Predictions, context: Context) -> Measurement:
    """The mean over rows, x 100, of NLTK's score, which counts exact, stem and WordNet matches."""
    import nltk
    from nltk.corpus import wordnet
    from nltk.translate.meteor_score import single_meteor_score

    try:
        version = wordnet.get_version()
    except LookupError as error:
        raise Unavailable(
            "needs WordNet: run `python -m nltk.downloader wordnet`, or set NLTK_DATA to a folder that has it"
        ) from error
    except OSError as error:
        raise Unavailable(f"NLTK cannot read its WordNet ({error}): run `python -m nltk.downloader wordnet`") from error
    values = list(map(single_meteor_score, split_words(predictions.references), predictions.words))
    signature = f"NLTK {nltk.__version__} single_meteor_score, WordNet {version}"
    return Measurement(100 * sum(values) / len(values), signature)


def relevance(predictions: Predictions, context: Context) -> Measurement:
    if context.embed is None:
        raise Unavailable("needs Sentence-BERT: run `exrec score --extra relevance` on the predictions")
    total, rows = 0.0, len(predictions.references)
    for start in range(0, rows, _ROWS_EMBEDDED_AT_ONCE):
        part = slice(start, start + _ROWS_EMBEDDED_AT_ONCE)
        references, outputs = predictions.references[part], predictions.explanations[part]
        vectors = Embeddings([*references, *outputs], context.embed)
        total += float(np.sum((vectors.of(references) * vectors.of(outputs))[[bool(text.strip()) for text in outputs]]))
    return Measurement(total / rows, "mean cosine of Sentence-BERT embeddings")


def polarity(predictions: Predictions, context: Context) -> Measurement:
    return _agreement(predictions, sentiment.polarity)


def subjectivity(predictions: Predictions, context: Context) -> Measurement:
    return _agreement(predictions, sentiment.subjectivity)


def _agreement(predictions: Predictions, judge: Callable[[str], float]) -> Measurement:
    gaps = np.subtract(list(map(judge, predictions.references)), list(map(judge, predictions.explanations)))
    return Measurement(1 - float(np.mean(gaps**2)), f"1 - mean squared difference of TextBlob's {judge.__name__}")


def grammar(predictions: Predictions, context: Context) -> Measurement:
    """The mean number of errors that the user's own LanguageTool finds. There is no default server to send text to."""
    url = os.environ.get(URL_VARIABLE, "")
    if not url.startswith(("http://", "https://")):
        raise Unavailable(f"needs a LanguageTool server of your own: {_CURE}")
    outputs, errors, version = predictions.explanations, 0, "?"
    try:
        for text, count in tqdm(collections.Counter(outputs).items(), "grammar", leave=False, disable=None):
            answer = _check(url, text)
            errors += count * len(answer["matches"])
            version = answer["software"]["version"]
    except (OSError, ValueError, KeyError, TypeError, http.client.HTTPException) as error:
        raise Unavailable(f"no LanguageTool answered at {url} ({error}): {_CURE}") from error
    return Measurement(errors / len(outputs), f"LanguageTool {version}, en-US, without {_IGNORED_CATEGORIES}")


def _check(url: str, text: str) -> dict[str, Any]:
    form = urllib.parse.urlencode({"text": text, "language": "en-US", "disabledCategories": _IGNORED_CATEGORIES})
    # A proxy from the environment would carry the text off the machine.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url.rstrip('/')}/v2/check", form.encode(), timeout=120) as response:
        return json.load(response)

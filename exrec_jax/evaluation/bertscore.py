"""BERTScore (Zhang et al., 2020) as the `bert-score` package gives it by default: F1, without idf, not rescaled.

It needs JAX, so it lies outside `metrics/`.
"""

import os
import pathlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from exrec_jax.evaluation.metrics.inputs import Context, Measurement, Predictions
from exrec_jax.nn import sharding
from exrec_jax.nn.pretrained import families
from exrec_jax.nn.pretrained.encoders import PackedEncoder
from exrec_jax.system.errors import InputError
from exrec_jax.text.languages import language_shares

VARIABLE = "EXREC_BERTSCORE_MODEL"
# That package's model and layer for each language.
_MODELS = {
    "en": ("FacebookAI/roberta-large", 17),
    "zh": ("google-bert/bert-base-chinese", 8),
    "tr": ("dbmdz/bert-base-turkish-cased", 10),
}
_MULTILINGUAL = ("google-bert/bert-base-multilingual-cased", 9)
_ROWS_THAT_TELL_THE_LANGUAGE = 500
_ROWS_AT_ONCE = 2048


def bertscore(predictions: Predictions, context: Context) -> Measurement:
    """The references' language chooses the model, so that all systems get the same."""
    references, outputs = predictions.references, predictions.explanations
    name, layer = model_for(next(iter(language_shares(references[:_ROWS_THAT_TELL_THE_LANGUAGE]))))
    sharding.start_jax()
    encoder = families.load_once(_TokenEncoder, name, None, True, layer)
    values = []
    for start in range(0, len(references), _ROWS_AT_ONCE):
        wanted, written = references[start : start + _ROWS_AT_ONCE], outputs[start : start + _ROWS_AT_ONCE]
        tokens = encoder([*wanted, *written])
        values += [_f1(tokens[reference], tokens[output]) for reference, output in zip(wanted, written, strict=True)]
    by_row = np.round(values, 6)
    return Measurement(float(by_row.mean()), f"F1 by {name}, layer {layer}, without idf, not rescaled", by_row=by_row)


def model_for(language: str) -> tuple[str, int]:
    """Returns a model's name or folder, and the layer that is read."""
    if not (chosen := os.environ.get(VARIABLE)):
        return _MODELS.get(language, _MULTILINGUAL)
    name, _, layer = chosen.rpartition(":")
    if not name or not layer.isdecimal():
        raise InputError(f"{VARIABLE} is {chosen!r}; give a model and its layer, as in FacebookAI/roberta-base:10")
    return name, int(layer)


class _Tokens(NamedTuple):
    """A unit vector for each token of a text. Those that open and close it can be matched, but are not `scored`."""

    vectors: np.ndarray
    scored: np.ndarray


def _f1(reference: _Tokens, output: _Tokens) -> float:
    if not reference.scored.any() or not output.scored.any():
        return 0.0
    cosines = output.vectors @ reference.vectors.T
    precision, recall = cosines.max(1)[output.scored].mean(), cosines.max(0)[reference.scored].mean()
    return float(2 * precision * recall / (precision + recall))


class _TokenEncoder(PackedEncoder):
    """Keeps the last call's texts, since a model and its floors are scored in turn against the same references."""

    def __init__(self, folder: pathlib.Path, dtype: str, layer: int) -> None:
        super().__init__(folder, dtype)
        if not 1 <= layer <= len(self._layers):
            raise InputError(f"{VARIABLE} names layer {layer}, but the model's are 1 to {len(self._layers)}")
        del self._layers[layer:]
        self.tokenizer.encode_special_tokens = False  # The package reads a corpus's <unk> as RoBERTa's own.
        self._last: dict[str, _Tokens] = {}

    def __call__(self, texts: Sequence[str]) -> dict[str, _Tokens]:
        found = {text: self._last[text] for text in texts if text in self._last}
        new = [text for text in dict.fromkeys(texts) if text not in found]
        # With a space before it, RoBERTa reads the first word as it reads the others.
        encodings = self.tokenizer.encode_batch_fast([f" {text.strip()}".rstrip() for text in new])
        with tqdm(total=len(new), desc="bertscore", unit=" texts", delay=2, leave=False, disable=None) as bar:
            for number, states in self.run_all(encodings, bar):
                ids = np.array(encodings[number].ids)
                vectors = states / np.linalg.norm(states, axis=1, keepdims=True)
                found[new[number]] = _Tokens(vectors, (ids != ids[0]) & (ids != ids[-1]))
        self._last = found
        return found

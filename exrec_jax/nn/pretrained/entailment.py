"""Natural language inference with a pretrained cross-encoder: how likely a hypothesis is to follow from a premise."""

import functools
import pathlib
from collections.abc import Sequence

import numpy as np
from scipy import special

from exrec_jax.nn.pretrained import hub
from exrec_jax.nn.pretrained.bert import Bert, fastest_dtype
from exrec_jax.system.errors import InputError

CHECKER = "cross-encoder/nli-MiniLM2-L6-H768"
_MAX_TOKENS = 512


class Entailer:
    """The longer text of a pair is cut until the two fit in 512 tokens."""

    def __init__(self, folder: pathlib.Path, dtype: str) -> None:
        self._bert = Bert(folder, dtype, _MAX_TOKENS)
        weights, config = self._bert.weights, self._bert.config
        labels = {str(label).lower(): int(number) for number, label in config.get("id2label", {}).items()}
        if "entailment" not in labels:
            raise InputError(
                f"{folder} has no label 'entailment' in the id2label of its config.json. "
                f"Name a model trained for natural language inference, such as {CHECKER}."
            )
        self._label = labels["entailment"]
        head = ("classifier.dense", "classifier.out_proj") if "roberta" in config["model_type"] else None
        self._hidden, self._output = (
            (weights[f"{name}.weight"].T, weights[f"{name}.bias"]) for name in head or ("pooler.dense", "classifier")
        )
        self._activation = _gelu if config["model_type"] == "deberta-v2" else np.tanh

    def __call__(self, premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        """Returns the probability of entailment for each pair. A repeated pair is judged once."""
        numbers: dict[tuple[str, str], int] = {}
        rows = [numbers.setdefault(pair, len(numbers)) for pair in zip(premises, hypotheses, strict=True)]
        chunks = self._bert.chunks(list(numbers), lambda states: states[0], "checking entailment")
        return np.concatenate([np.empty(0, np.float32), *map(self._classify, chunks)])[rows]

    def _classify(self, first_states: np.ndarray) -> np.ndarray:
        hidden = self._activation(first_states @ self._hidden[0] + self._hidden[1])
        return special.softmax(hidden @ self._output[0] + self._output[1], axis=1)[:, self._label]


def _gelu(x: np.ndarray) -> np.ndarray:
    return x * special.ndtr(x)


_load = functools.cache(Entailer)


def load_entailer(name: str = CHECKER, key: str | None = "grounding.checker", *, exact: bool = False) -> Entailer:
    """`key` is the config key to name in errors. `exact` keeps to float32 where bfloat16 would be faster."""
    with hub.named_by(key):
        return _load(hub.model_folder(name, key), "float32" if exact else fastest_dtype())

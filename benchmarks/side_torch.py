"""PyTorch's side of a comparison. It needs only torch and NumPy, and reads what side_jax.py exported."""

import itertools
import json
import pathlib
import time
from typing import Any

import numpy as np
import sides
import torch
import torch_cvae
import torch_models

from exrec_jax.jobs.benchmark.hardware import peak_host_bytes

MODELS = {"peter": torch_models.Peter, "diffusion": torch_models.Diffusion, "cvae": torch_cvae.Cvae}


class TorchSide:
    """bfloat16 is PyTorch's usual mixed precision: float32 weights under `autocast`."""

    def __init__(self, dtype: str, tf32: bool) -> None:
        torch.set_float32_matmul_precision("high" if tf32 and torch.cuda.is_available() else "highest")
        self._mixed = dtype == "bfloat16"

    def load(self, path: str) -> dict[str, float]:
        """Returns the loss terms on the checked rows, in float32."""
        folder = pathlib.Path(path)
        exported = json.loads((folder / "settings.json").read_text())
        self._words, self._train, self._device = exported["words"], exported["train"], exported["device"]
        if self._device == "cuda" and not torch.cuda.is_available():
            raise SystemExit("JAX has a GPU and PyTorch has none. Install its CUDA build, or set JAX_PLATFORMS=cpu.")
        self._model = MODELS[exported["name"]](torch_models.Settings(**exported["model"])).to(self._device)
        with np.load(folder / "weights.npz") as weights:
            torch_models.load_weights(self._model, weights)
        kind = torch.optim.AdamW if self._train["optimizer"] == "adamw" else torch.optim.SGD
        rate, decay = self._train["learning_rate"], self._train["weight_decay"]
        self._optimizer = kind(self._model.parameters(), rate, weight_decay=decay)
        training, self._requests, check = (self._read(folder / f"{n}.npz") for n in ("training", "decoding", "check"))
        self._batches = itertools.cycle(training)
        with torch.no_grad():
            return {name: term.item() for name, term in self._model.eval().terms(check[0]).items()}

    def _read(self, path: pathlib.Path) -> list[dict[str, torch.Tensor]]:
        """Every batch is on the device before any timing, so the baseline pays nothing for its data."""
        with np.load(path) as file:
            arrays = {key: torch.from_numpy(file[key]).to(self._device) for key in file}
        arrays = {key: x if x.is_floating_point() else x.long() for key, x in arrays.items()}
        return [{key: x[number] for key, x in arrays.items()} for number in range(len(arrays["user"]))]

    def _now(self) -> float:
        if self._device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def _precision(self) -> torch.autocast:
        return torch.autocast(self._device, torch.bfloat16, enabled=self._mixed)

    def describe(self) -> str:
        device = torch.cuda.get_device_name() if self._device == "cuda" else f"{torch.get_num_threads()} threads"
        return f"PyTorch {torch.__version__}, {device}"

    def train(self, steps: int) -> float:
        model = self._model.train()
        start = self._now()
        for batch in itertools.islice(self._batches, steps):
            self._optimizer.zero_grad()
            with self._precision():
                loss = sum(model.settings.loss_weights[name] * term for name, term in model.terms(batch).items())
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), self._train["clip_norm"])
            self._optimizer.step()
        return (self._now() - start) / steps

    def decode(self, encode_once: bool) -> tuple[float, list[str]]:
        self._model.eval()
        start, texts = self._now(), []
        with self._precision():
            for batch in self._requests:
                tokens = self._model.greedy(batch, encode_once)[0].tolist()
                texts += [" ".join(self._words[token] for token in row) for row in tokens]
        return (self._now() - start) / len(self._requests), texts

    def memory(self) -> dict[str, Any]:
        on_device = torch.cuda.max_memory_allocated() if self._device == "cuda" else None
        return {"host": peak_host_bytes(), "device": on_device}


if __name__ == "__main__":
    sides.serve(TorchSide)

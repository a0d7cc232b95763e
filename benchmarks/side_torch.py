"""PyTorch's side of against_pytorch.py. It needs only torch and NumPy, and reads what side_jax.py exported."""

import itertools
import json
import pathlib
import time
from typing import Any

import numpy as np
import sides
import torch
import torch_models

from exrec_jax.jobs.benchmark.hardware import peak_host_bytes


class TorchSide:
    def __init__(self, folder: str, device: str, tf32: bool) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise SystemExit("JAX has a GPU and PyTorch has none. Install its CUDA build, or set JAX_PLATFORMS=cpu.")
        torch.set_float32_matmul_precision("high" if tf32 else "highest")
        self._folder, self._device = pathlib.Path(folder), device
        exported = json.loads((self._folder / "settings.json").read_text())
        self._words, self._clip, settings = exported["words"], exported["clip"], exported["model"]
        kind = torch_models.Diffusion if "encoder_layers" in settings else torch_models.Peter
        self._model = kind(torch_models.Settings(**settings)).to(device)
        with np.load(self._folder / "weights.npz") as weights:
            torch_models.load_weights(self._model, weights)
        self._optimizer = torch.optim.SGD(self._model.parameters(), exported["learning_rate"])
        self._batches, self._requests = itertools.cycle(self._read("training")), self._read("decoding")

    def _read(self, name: str) -> list[dict[str, torch.Tensor]]:
        """Every batch is on the device before any timing, so the baseline pays nothing for its data."""
        with np.load(self._folder / f"{name}.npz") as file:
            arrays = {key: torch.from_numpy(file[key]).to(self._device) for key in file}
        arrays = {key: x if x.is_floating_point() else x.long() for key, x in arrays.items()}
        return [{key: x[number] for key, x in arrays.items()} for number in range(len(arrays["user"]))]

    def _now(self) -> float:
        if self._device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def describe(self) -> str:
        device = torch.cuda.get_device_name() if self._device == "cuda" else f"{torch.get_num_threads()} threads"
        return f"PyTorch {torch.__version__}, {device}"

    def terms(self) -> dict[str, float]:
        with torch.no_grad():
            return {name: term.item() for name, term in self._model.eval().terms(self._read("check")[0]).items()}

    def train(self, steps: int) -> float:
        self._model.train()
        start = self._now()
        for batch in itertools.islice(self._batches, steps):
            self._optimizer.zero_grad()
            self._model.loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), self._clip)
            self._optimizer.step()
        return (self._now() - start) / steps

    def decode(self, encode_once: bool) -> tuple[float, list[str]]:
        self._model.eval()
        start, texts = self._now(), []
        for batch in self._requests:
            tokens = self._model.greedy(batch, encode_once)[0].tolist()
            texts += [" ".join(self._words[token] for token in row) for row in tokens]
        return (self._now() - start) / len(self._requests), texts

    def memory(self) -> dict[str, Any]:
        on_device = torch.cuda.max_memory_allocated() if self._device == "cuda" else None
        return {"host": peak_host_bytes(), "device": on_device}


if __name__ == "__main__":
    sides.serve(TorchSide)

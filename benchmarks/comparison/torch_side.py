"""PyTorch's side of a comparison. It needs only torch and NumPy, and reads what jax_side.py exported."""

import functools
import itertools
import json
import pathlib
import time
from typing import Any

import numpy as np
import torch

from benchmarks.comparison import sides, torch_cvae, torch_models
from exrec_jax.jobs.benchmark.hardware import peak_host_bytes

MODELS = {"peter": torch_models.Peter, "diffusion": torch_models.Diffusion, "cvae": torch_cvae.Cvae}


class TorchSide:
    """The loss and cached decoding run under `torch.compile`, and the optimiser is fused.

    bfloat16 is PyTorch's usual mixed precision: float32 weights under `autocast`. With `eager`, nothing is compiled.
    """

    def __init__(self, dtype: str, tf32: bool, eager: bool = False) -> None:
        torch.set_float32_matmul_precision("high" if tf32 and torch.cuda.is_available() else "highest")
        self._mixed, self._eager = dtype == "bfloat16", eager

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
        self._optimizer = kind(self._model.parameters(), rate, weight_decay=decay, fused=True)
        # On a GPU, this mode replays the kernels as CUDA graphs. They cannot hold the state that the CVAE writes to.
        graphs = self._device == "cuda" and not isinstance(self._model, torch_cvae.Cvae)
        compiled = functools.partial(torch.compile, dynamic=False, disable=self._eager)
        self._compiled_loss = compiled(self._loss, mode="reduce-overhead" if graphs else None)
        self._start, self._step = compiled(self._model.start), compiled(self._model.step)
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
        return f"PyTorch {torch.__version__}, {'eager' if self._eager else 'compiled'}, {device}"

    def _loss(self, batch: torch_models.Batch) -> torch.Tensor:
        weights = self._model.settings.loss_weights
        with self._precision():
            return sum(weights[name] * term for name, term in self._model.terms(batch).items())

    def train(self, steps: int) -> float:
        model = self._model.train()
        start = self._now()
        for batch in itertools.islice(self._batches, steps):
            self._optimizer.zero_grad()
            self._compiled_loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), self._train["clip_norm"], foreach=True)
            self._optimizer.step()
        return (self._now() - start) / steps

    def decode(self, cached: bool) -> tuple[float, list[str]]:
        """Without the cache it runs the decoder eagerly over all the words so far, as the authors' programs do."""
        model = self._model.eval()
        start, texts = self._now(), []
        # Under `inference_mode`, autocast would convert the weights again for each word.
        with torch.no_grad(), self._precision():
            for batch in self._requests:
                tokens = self._greedy_with_cache(batch) if cached else model.greedy(batch)
                texts += [" ".join(self._words[token] for token in row) for row in tokens.tolist()]
        return (self._now() - start) / len(self._requests), texts

    def _greedy_with_cache(self, batch: torch_models.Batch) -> torch.Tensor:
        settings, (cache, _) = self._model.settings, self._start(batch)
        tokens = [torch.full_like(batch["user"], settings.bos)]
        for number in torch.arange(settings.max_tokens, device=self._device)[:, None]:
            tokens.append(self._step(tokens[-1], number.clone(), cache))
        return torch.stack(tokens[1:], 1)

    def matrix_multiply_rate(self, repeats: int) -> float:
        """Returns the FLOP/s of the fastest of several large products, which shows how far the libraries differ."""
        size, seconds = 2048 if self._device == "cpu" else 8192, []
        x = torch.rand(size, size, device=self._device, dtype=torch.bfloat16 if self._mixed else torch.float32)
        for _ in range(repeats + 1):
            start = self._now()
            torch.matmul(x, x)
            seconds.append(self._now() - start)
        return 2 * size**3 / min(seconds)

    def memory(self) -> dict[str, Any]:
        on_device = torch.cuda.max_memory_allocated() if self._device == "cuda" else None
        return {"host": peak_host_bytes(), "device": on_device}


if __name__ == "__main__":
    sides.serve(TorchSide)

"""Every figure for one GPU, within a time limit and with no download.

For PETER, Diffusion-EXR and the CVAE at the papers' size, in float32 and bfloat16, it checks the first steps' losses
against the CPU's, and times training and greedy decoding in turns with the eager PyTorch baseline. Then it trains and
scores one whole run from a cold start.

Each result is added to OUT/results.jsonl as soon as it is had. Every part has its own processes and its own share of
the time, so one that fails or hangs is recorded and the rest go on. The status is 1 if any failed or disagreed.

    python benchmarks/accelerator_figures.py --data films.jsonl.gz --out figures
"""

import argparse
import concurrent.futures
import contextlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any

import sides
from comparison import MODELS, TINY_SHAPE, Comparison, jax_side, largest_difference, tiny_settings
from results import Results
from tabulate import tabulate
from whole_run import time_run

from exrec_jax.data.corpus.synthetic import TRIPADVISOR_BRIEF
from exrec_jax.jobs.benchmark.hardware import describe_host

# The most by which a loss term or the gradient's norm may differ. A GPU multiplies float32 with 11 significant bits.
TOLERANCE = {"float32": 0.01, "bfloat16": 0.05}
CHECKED_STEPS = 3
RUN_SHARE = 0.35  # Of all the time, what is kept for the whole run.
START_SHARE = 0.7  # Of a group of models' time, what their processes may take to start and compile.
CORES_FOR_A_MODEL = 4
_PROBE = "import json, jax; print(json.dumps([jax.default_backend(), jax.devices()[0].device_kind, jax.__version__]))"


def after_share(share: float, deadline: float) -> float:
    """Returns the moment at which that share of the time until `deadline` will have passed."""
    return (now := time.monotonic()) + share * (deadline - now)


class Figures:
    def __init__(self, arguments: argparse.Namespace, cache: pathlib.Path) -> None:
        self._arguments, self._cache = arguments, cache
        self.results = Results(arguments.out / "results.jsonl")

    def _variables(self, cache: str) -> dict[str, str]:
        """One GPU, no network and, but for a rehearsal, an empty cache."""
        folder = self._cache / cache
        cold = {"EXREC_CACHE": str(folder), "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        return {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": first} | ({} if self._arguments.tiny else cold)

    def describe_machine(self) -> dict[str, Any]:
        variables = sides.environment(self._variables("models"))
        answer = subprocess.check_output([sys.executable, "-c", _PROBE], env=variables, text=True, timeout=90)
        platform, device, version = json.loads(answer.splitlines()[-1])
        about = {"host": describe_host(), "platform": platform, "device": device, "jax": version}
        return about | {"tiny": self._arguments.tiny, "arguments": sys.argv[1:]}

    def compare(self, models: list[str], deadline: float) -> None:
        """The models compile at once, since that is the host's work. Then each is timed while all the others wait."""
        tiny, variables = self._arguments.tiny, self._variables("models")
        shape, ready_by = TINY_SHAPE if tiny else TRIPADVISOR_BRIEF, after_share(START_SHARE, deadline)
        with concurrent.futures.ThreadPoolExecutor(3 * len(models)) as threads, contextlib.ExitStack() as running:

            def kept(side: sides.Side) -> sides.Side:
                side.deadline = ready_by
                return running.enter_context(contextlib.closing(side))

            starting = []
            for model in models:
                cpu = kept(jax_side(model, "float32", shape, variables | {"JAX_PLATFORMS": "cpu"}))
                reference = threads.submit(self._on_the_cpu, model, cpu)
                for dtype in self._arguments.dtypes:
                    ours = kept(jax_side(model, dtype, shape, variables, tf32=True, rehearse=tiny))
                    theirs = sides.Side(
                        self._arguments.torch_python, "side_torch.py", variables, dtype=dtype, tf32=True
                    )
                    pair = Comparison(model, ours, kept(theirs))
                    starting.append((pair, dtype, threads.submit(self._start, pair, dtype, reference)))
            threads.shutdown()
            ready = [(pair, dtype) for pair, dtype, started in starting if started.result()]
            for number, (pair, dtype) in enumerate(ready):
                self._time(pair, dtype, left=len(ready) - number, deadline=deadline)

    def _on_the_cpu(self, model: str, cpu: sides.Side) -> dict[str, Any] | None:
        with contextlib.closing(cpu):
            return self.results.attempt("cpu", lambda: {"losses": cpu("losses", CHECKED_STEPS)}, model=model)

    def _start(self, pair: Comparison, dtype: str, reference: concurrent.futures.Future[Any]) -> bool:
        """Returns whether our side trains. It has then compiled all that is to be timed."""
        began, labels = time.monotonic(), {"model": pair.model, "dtype": dtype}

        def first_steps() -> dict[str, Any]:
            batch_size, built = pair.ours("describe")["batch_size"], time.monotonic()
            losses = pair.ours("losses", CHECKED_STEPS)
            seconds = {"build": round(built - began, 1), "compile_and_step": round(time.monotonic() - built, 1)}
            return {"batch_size": batch_size, "seconds": seconds, "losses": losses}

        def judged(check: dict[str, Any]) -> dict[str, Any]:
            return {"agrees": check["difference"] <= TOLERANCE[dtype], **check}

        if not (first := self.results.attempt("first steps", first_steps, **labels)):
            return False
        self.results.attempt("baseline", lambda: judged(pair.load_baseline()), **labels)
        self.results.attempt("first decoding", pair.first_decoding, **labels)
        if on_cpu := reference.result():
            difference = largest_difference(first["losses"], on_cpu["losses"])
            self.results.add("against the cpu", **labels, **judged({"difference": difference}))
        return True

    def _time(self, pair: Comparison, dtype: str, left: int, deadline: float) -> None:
        """`left` counts this pair and those after it. It aims at half of its share, and may overrun that share."""
        labels, rounds = {"model": pair.model, "dtype": dtype}, self._arguments.rounds
        trained_by, decoded_by = (after_share(share / left, deadline) for share in (0.25, 0.5))
        pair.ours.deadline = after_share(min(2 / (left + 1), 1), deadline)
        pair.theirs.deadline = after_share(0.8, pair.ours.deadline)
        self.results.attempt("training", lambda: pair.time_training(rounds, trained_by), **labels)
        self.results.attempt("decoding", lambda: pair.time_decoding(rounds, decoded_by), **labels)
        self.results.attempt("peak bytes", pair.memory, **labels)
        pair.ours.close()
        pair.theirs.close()

    def whole_run(self, deadline: float) -> None:
        model, data, tiny = self._arguments.run, self._arguments.data, self._arguments.tiny
        settings = [f"train.max_epochs={self._arguments.epochs}", *(tiny_settings(model) if tiny else [])]
        settings += ["persona.encoder=lexical"] * (model == "diffusion") + ["data.path=none"] * (data is None)
        flags = ["--config", f"tripadvisor_{model}", *(["--data", data] if data else []), "--set", *settings]
        given = flags, self._variables("run"), self._arguments.out / "run.log", deadline, self.results
        self.results.attempt("run", lambda: time_run(*given), model=model, flags=flags)


def summary(results: Results) -> str:
    rows = []
    for record in results.records:
        for side, seconds in record.get("seconds", {}).items() if record["part"] in ("training", "decoding") else ():
            ratio = f"{record['ratio'][side]:.2f}" if side in record["ratio"] else ""
            rows.append([MODELS[record["model"]], record["dtype"], record["part"], side, f"{1e3 * seconds:.2f}", ratio])
    table = tabulate(rows, ["model", "dtype", "work", "side", "ms a batch", "/ exrec_jax"], disable_numparse=True)
    failed = [" ".join(filter(None, map(record.get, ("part", "model", "dtype")))) for record in results.failures()]
    return f"\n{table}\n\n" + (f"FAILED: {'; '.join(failed)}" if failed else "Every part ran, and every check agreed.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add, at_once = parser.add_argument, max((os.cpu_count() or 1) // CORES_FOR_A_MODEL, 1)
    add("--out", type=pathlib.Path, default="figures", help="the folder for the results (default: %(default)s)")
    add("--data", help="reviews or a corpus for the whole run (default: the built-in synthetic sample)")
    add("--minutes", type=float, default=7.5, help="the time limit (default: %(default)s)")
    add("--models", nargs="*", choices=MODELS, default=list(MODELS), help="which to compare; none is allowed")
    add("--dtypes", nargs="+", choices=TOLERANCE, default=list(TOLERANCE))
    add("--at-once", type=int, default=at_once, help="models that compile and hold memory together (here: %(default)s)")
    add("--rounds", type=int, default=5, help="the most turns for each side (default: %(default)s)")
    add("--run", choices=[*MODELS, "none"], default="diffusion", help="the whole run's model (default: %(default)s)")
    add("--epochs", type=int, default=8, help="the most epochs of the whole run (default: %(default)s)")
    add("--torch-python", default=sys.executable, help="a Python with torch and NumPy (default: this)")
    add("--tiny", action="store_true", help="rehearse with tiny models, on a CPU too")
    arguments = parser.parse_args()
    if min(arguments.minutes, arguments.at_once, arguments.rounds, arguments.epochs) <= 0:
        parser.error("--minutes, --at-once, --rounds and --epochs must be more than 0.")
    if arguments.data and not os.path.exists(arguments.data):
        parser.error(f"--data: there is no {arguments.data}.")
    if not shutil.which(arguments.torch_python):
        parser.error(f"--torch-python: {arguments.torch_python} is not a program.")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    deadline = time.monotonic() + 60 * arguments.minutes
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it takes its processes with it.
    with tempfile.TemporaryDirectory() as cache:
        figures = Figures(arguments, pathlib.Path(cache))
        machine = figures.results.attempt("machine", figures.describe_machine)
        if machine is None or machine["platform"] not in ("gpu", *["cpu"] * arguments.tiny):
            sys.exit("JAX finds no GPU. Install its CUDA plugin, or rehearse on the CPU with --tiny.")
        models, size = arguments.models, arguments.at_once
        compared_by = deadline if arguments.run == "none" else after_share(1 - RUN_SHARE, deadline)
        for first in range(0, len(models), size):
            figures.compare(
                models[first : first + size], after_share(min(size / (len(models) - first), 1), compared_by)
            )
        if arguments.run != "none":
            figures.whole_run(deadline)
    print(summary(figures.results))
    if arguments.tiny:
        print("This was a rehearsal: the times of tiny models say nothing of the real ones.")
    return 1 if figures.results.failures() else 0


if __name__ == "__main__":
    sys.exit(main())

"""Every figure for one GPU, within a time limit and with no download.

For PETER, Diffusion-EXR and the CVAE at the papers' size, in float32 and bfloat16, it checks the first steps' losses
against the CPU's, and times training and greedy decoding in turns with the compiled PyTorch baseline. Then it trains
and scores one whole run from a cold start.

Each result is added to OUT/results.jsonl as soon as it is had. Every part has its own processes and its own share of
the time, so one that fails or hangs is recorded and the rest go on. The status is 1 if any failed or disagreed.

    python -m benchmarks accelerator_figures --data films.jsonl.gz --out figures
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
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from benchmarks.comparison import sides
from benchmarks.comparison.pair import MODELS, TINY_SHAPE, Comparison, jax_side, largest_difference, tiny_settings
from benchmarks.measuring import positive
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


class Results:
    """One line of JSON for each part, added to the file as soon as the part ends. Threads may share it."""

    def __init__(self, path: pathlib.Path) -> None:
        self.records: list[dict[str, Any]] = []
        self._path, self._began, self._turn = path, time.monotonic(), threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def add(self, part: str, **figures: Any) -> dict[str, Any]:
        record = {"part": part, **figures, "at_second": round(time.monotonic() - self._began, 1)}
        with self._turn, self._path.open("a", encoding="utf-8") as file:
            self.records.append(record)
            print(json.dumps(record), file=file)
            print(json.dumps(record), flush=True)
        return record

    def attempt(self, part: str, measure: Callable[[], dict[str, Any]], **labels: Any) -> dict[str, Any] | None:
        """Records what `measure` returns, or else its error, which is then no reason to stop the other parts."""
        try:
            return self.add(part, **labels, **measure())
        except Exception as error:
            self.add(part, **labels, error=f"{type(error).__name__}: {error}")
            return None

    def failures(self) -> list[dict[str, Any]]:
        return [record for record in self.records if "error" in record or record.get("agrees") is False]


def _lines(path: pathlib.Path) -> list[dict[str, Any]]:
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def time_run(
    flags: Sequence[str], variables: Mapping[str, str], log: pathlib.Path, deadline: float, results: Results
) -> dict[str, Any]:
    """Times `exrec train` from a cold start to scores and sentences, and records each stage as its files appear."""
    with tempfile.TemporaryDirectory() as folder, log.open("a") as output:
        run, began, seen = pathlib.Path(folder, "run"), time.monotonic(), 0
        command = [sys.executable, "-m", "exrec_jax.train", "--workdir", str(run), *flags]
        process = subprocess.Popen(command, stdout=output, stderr=output, env=sides.environment(variables))
        try:
            while process.returncode is None and time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
                for line in _lines(run / "metrics.jsonl")[seen:]:
                    if not seen or line["split"] == "validation":
                        part = "run: validation" if seen else "run: first logged step"
                        results.add(part, seconds=round(time.monotonic() - began, 1), **line)
                    seen += 1
            status = process.returncode
        finally:
            sides.end(process)
        if status != 0:
            cause = "ran out of time" if status is None else f"stopped with status {status}"
            raise sides.SideError(f"`exrec train` {cause}.\n{log.read_text(errors='replace')[-3000:]}")
        scores, manifest = (
            json.loads((run / name).read_bytes()) for name in ("eval/test/scores.json", "manifest.json")
        )
        return {
            "seconds": round(time.monotonic() - began, 1),
            **{key: manifest[key] for key in ("synthetic", "device_kind", "best_step")},
            "dtype": json.loads((run / "config.json").read_bytes())["train"]["dtype"],
            "scores": scores["scores"],
            "sentences": [row["explanation"] for row in _lines(run / "eval/test/predictions.jsonl")[:5]],
        }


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
                        self._arguments.torch_python,
                        "torch_side",
                        variables,
                        dtype=dtype,
                        tf32=True,
                        eager=self._arguments.eager,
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
        self.results.attempt("baseline's first steps", pair.warm_up_baseline, **labels)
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


def summary(results: Results) -> dict[str, Any]:
    def name(record: dict[str, Any]) -> str:
        return " ".join(filter(None, map(record.get, ("part", "model", "dtype"))))

    timed = [record for record in results.records if "ratio" in record]
    figures = {name(record): {key: record[key] for key in ("seconds", "ratio")} for record in timed}
    return figures | {"failures": list(map(name, results.failures()))}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, at_once = parser.add_argument, max((os.cpu_count() or 1) // CORES_FOR_A_MODEL, 1)
    add("--out", type=pathlib.Path, default="figures", help="the folder for the results (default: %(default)s)")
    add("--data", help="reviews or a corpus for the whole run (default: the built-in synthetic sample)")
    add("--minutes", type=float, default=7.5, help="the time limit (default: %(default)s)")
    add("--models", nargs="*", choices=MODELS, default=list(MODELS), help="which to compare; none is allowed")
    add("--dtypes", nargs="+", choices=TOLERANCE, default=list(TOLERANCE))
    add("--at-once", type=positive, default=at_once, help="models that compile together (here: %(default)s)")
    add("--rounds", type=positive, default=5, help="the most turns for each side (default: %(default)s)")
    add("--run", choices=[*MODELS, "none"], default="diffusion", help="the whole run's model (default: %(default)s)")
    add("--epochs", type=positive, default=8, help="the most epochs of the whole run (default: %(default)s)")
    add("--torch-python", default=sys.executable, help="a Python with torch and NumPy (default: this)")
    add("--eager", action="store_true", help="do not compile the baseline, which saves minutes and flatters exrec_jax")
    add("--tiny", action="store_true", help="rehearse with tiny models, on a CPU too; their times mean nothing")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.minutes <= 0:
        sys.exit("--minutes must be more than 0.")
    if arguments.data and not os.path.exists(arguments.data):
        sys.exit(f"--data: there is no {arguments.data}.")
    if not shutil.which(arguments.torch_python):
        sys.exit(f"--torch-python: {arguments.torch_python} is not a program.")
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
    return {"device": machine["device"]} | summary(figures.results)

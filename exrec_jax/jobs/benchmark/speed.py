"""The figures of `exrec benchmark`."""

import logging
import math
import statistics
from typing import Any

import jax
from tabulate import tabulate

from exrec_jax.config.schema import NetworkConfig
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.jobs.benchmark import flops, hardware
from exrec_jax.jobs.benchmark.workload import Workload, batches_in_a_round, peak_device_bytes

_log = logging.getLogger(__name__)


def describe_devices() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}, JAX {jax.__version__}"


def measure(config: NetworkConfig, corpus: Corpus, data_name: str, rounds: int) -> dict[str, Any]:
    """Times are medians of `rounds`. Compile time is what the first call took beyond that."""
    batches = batches_in_a_round()
    work = Workload(config, corpus, batches)
    dimensions, rows = work.assets.dimensions, len(work.requests)
    _log.info("Timing training.")
    first_step = work.train(1)
    step = statistics.median(work.train(batches) for _ in range(rounds))
    _log.info("Timing decoding.")
    first_decode = work.decode()[0]
    decode = statistics.median(work.decode()[0] for _ in range(rounds))
    # Read before the large product, whose operands are no part of the model's needs.
    memory = {"host_bytes": hardware.peak_host_bytes(), "device_bytes": peak_device_bytes()}
    useful, rate = work.useful_flops(), flops.matrix_multiply_rate(work.mesh, work.network.module.dtype, rounds)
    batch = work.first_batch()
    return {
        "config": config.name,
        "model": config.model.name,
        "parameters": sum(math.prod(x.shape) for x in jax.tree.leaves(work.network.shapes[:2])),
        "dtype": work.network.module.dtype,
        "hardware": {"host": hardware.describe_host(), "devices": describe_devices()},
        "data": {
            "name": data_name,
            "synthetic": bool(corpus.info.get("synthetic")),
            "training_rows": len(work.assets.history),
            "users": dimensions.users - 1,
            "items": dimensions.items - 1,
            "vocabulary": dimensions.vocabulary,
            "tokens_per_row": flops.real_tokens(*batch),
        },
        "training": {
            "stage": work.stage.name,
            "batch_size": config.train.batch_size,
            "seconds_per_step": step,
            "examples_per_second": len(work.assets.history) / work.feed.steps_per_epoch / step,
            "compile_seconds": max(first_step - step, 0),
            "useful_flops_per_step": useful,
            "useful_flops_per_second": useful / step,
            "matmul_flops_per_second": rate,
            "share_of_matmul_rate": useful / step / rate,
        },
        "decoding": {
            "sampler": config.decode.sampler,
            "batch_size": config.eval.batch_size,
            "tokens_per_text": dimensions.max_tokens,
            "texts_per_second": rows / decode,
            "tokens_per_second": rows * dimensions.max_tokens / decode,
            "compile_seconds": max(first_decode - decode, 0),
        },
        "peak_memory": memory,
    }


def format_figures(figures: dict[str, Any]) -> str:
    data, training, decoding, memory = (figures[part] for part in ("data", "training", "decoding", "peak_memory"))
    sizes = "{training_rows:,} training rows, {users:,} users, {items:,} items, {vocabulary:,} tokens".format_map(data)
    useful, peak = training["useful_flops_per_second"] / 1e9, training["matmul_flops_per_second"] / 1e9
    compiling = training["compile_seconds"], decoding["compile_seconds"]
    lines = {
        "config": f"{figures['config']}: {figures['parameters']:,} parameters, {figures['dtype']}",
        "hardware": "{host}; {devices}".format_map(figures["hardware"]),
        "data": f"{data['name']}\n{sizes}",
        "training": f"{training['examples_per_second']:,.1f} examples/s, "
        f"{training['seconds_per_step']:.3g} s a step of {training['batch_size']}",
        "useful work": f"{useful:,.1f} GFLOP/s on real tokens, {useful / peak:.0%} of a large product's {peak:,.1f}",
        "decoding": "{texts_per_second:,.1f} texts/s, {tokens_per_second:,.0f} tokens/s\n{sampler}, batches of "
        "{batch_size}, every text run to its limit of {tokens_per_text} tokens".format_map(decoding),
        "compiling": "{:.1f} s for training, {:.1f} s for decoding".format(*compiling),
        "peak memory": hardware.describe_memory(**memory),
    }
    return tabulate(lines.items(), tablefmt="plain")

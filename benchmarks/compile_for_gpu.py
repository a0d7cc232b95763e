"""Compiles every program of the train job for H100s, on a machine that needs no GPU.

For each it gives the CPU seconds to trace and to compile, the kernels that one step launches, the distinct matrix
kernels that a real GPU would also autotune, the memory on each device, and the bytes that the devices exchange. Nothing
is run on a GPU and nothing is autotuned. The first weights are drawn on the host, so theirs is the whole time.

It needs JAX's CUDA plugin, of JAX's own version, and NVIDIA's assembler:

    pip install --target cuda jax-cuda13-plugin==VERSION nvidia-cuda-nvcc
    PYTHONPATH=cuda python -m benchmarks compile_for_gpu
"""

import argparse
import dataclasses
import functools
import importlib.util
import operator
import os
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies

from benchmarks import hlo
from benchmarks.measuring import cpu_seconds
from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus import synthetic
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.models.network import Network
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.language_models import TextEncoder, Texts
from exrec_jax.nn.layers import with_adapters_merged
from exrec_jax.nn.pretrained import encoders
from exrec_jax.nn.transformer import Architecture
from exrec_jax.training import generator
from exrec_jax.training.assets import LEXICAL, Assets
from exrec_jax.training.trainer import Trainer

# The H100 SXM, as XLA's GpuTargetConfigProto describes a chip.
H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: 52428800 device_memory_size: 84942979072 memory_bandwidth: 3352320000000
}
"""
MINILM_LAYER = Architecture(1, 384, 12, 1536, activation="gelu", dtype="bfloat16", float32_states=True)
# Llama 2's (Touvron et al., 2023).
LLAMA_7B = {
    **{"layers": 32, "width": 4096, "feed_forward": 11_008, "vocabulary": 32_000, "tied": False},
    **{"heads": 32, "key_heads": 32, "head_width": 128, "rotary": tuple(10_000 ** (-n / 64) for n in range(64))},
}


def programs(trainer: Trainer) -> Iterator[tuple[str, Any, tuple]]:
    """Yields the name, the jitted function and the abstract arguments of each program that the job compiles."""
    config, network, mesh, feed = trainer.config, trainer.network, trainer.mesh, trainer.feed

    def placed(batch: Any, axis: int) -> Any:
        return sharding.with_shardings(batch, jax.tree.map(lambda _: sharding.split_along(mesh, axis), batch))

    steps = jax.tree.map(lambda x: np.broadcast_to(x, (feed.block_length, *x.shape)), next(feed.on_host(0, 0, 1)))
    for stepper in trainer.steppers():
        weights = stepper.abstract_state.weights
        yield "first state", stepper.first_state, (weights, 0, 0)
        yield "training step", stepper.steps, (stepper.abstract_state, placed(steps, 2), 0, 1)
    block, count = next(trainer.meter.on_host(*trainer.validation))
    yield "validation loss", trainer.meter.program, (weights, placed(block, 1), np.uint32(0), count)
    condition, never = (
        placed(jax.tree.map(operator.itemgetter(0), block[0]), 0),
        trainer.assets.tokenizer.never_generated,
    )
    merged = jax.eval_shape(lambda params: with_adapters_merged(params, network.module.dtype), weights.params)
    split = sharding.state_shardings(merged, mesh, config.sharding.mode == "fsdp")
    weights = weights._replace(params=sharding.with_shardings(merged, split))
    decoding = generator.compiled(generator.generate, mesh, network, config.decode, never)
    yield "decoding", decoding, (weights, condition)
    if config.model.predicts_rating:
        yield "rating", generator.compiled(generator.predict_rating, mesh, network), (weights, condition)
    if config.persona and mesh.size == 1:
        yield from encoder_programs(mesh)


def encoder_programs(mesh: Any) -> Iterator[tuple[str, Any, tuple]]:
    """Sentence-BERT runs on one device, a layer at a time, on a full batch of short texts."""
    array = functools.partial(jax.ShapeDtypeStruct, sharding=sharding.replicated(mesh))
    model, texts = TextEncoder(MINILM_LAYER, 30_522, 512, 2), Texts(*[array((128, 64), np.int32)] * 3)
    shapes = jax.eval_shape(model.init, jax.random.key(0), texts)["params"]
    params = jax.tree.map(lambda leaf: array(leaf.shape, leaf.dtype), shapes)
    layer, states = params.pop("stack"), array((128, 64, MINILM_LAYER.width), np.float32)
    yield "encoder embeddings", encoders.apply_embeddings, (model, params, texts)
    yield "encoder layer", encoders.apply_layer, (model, layer, texts, states)


def compile_program(function: Any, arguments: tuple) -> dict[str, float]:
    start = cpu_seconds()
    lowered = function.lower(*arguments)
    traced = cpu_seconds()
    compiled = lowered.compile()
    seconds, text, sizes = cpu_seconds() - traced, compiled.as_text(), compiled.memory_analysis()
    memory = sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
    return {
        "trace_seconds": traced - start,
        "compile_seconds": seconds,
        "launches": hlo.kernel_launches(text),
        "matrix_kernels": len(hlo.matrix_kernels(text)),
        "memory_mb": (memory - sizes.alias_size_in_bytes) // 10**6,
        "exchanged_mb": hlo.collective_bytes(text) // 10**6,
    }


def as_llama_7b(assets: Assets) -> Assets:
    if not (shape := assets.dimensions.pretrained) or shape.family != "llama":
        sys.exit("--llama-7b enlarges a Llama. Name a config that has one, such as small_pepler_llama.")
    shape = dataclasses.replace(shape, **LLAMA_7B)
    dimensions = dataclasses.replace(assets.dimensions, pretrained=shape, vocabulary=shape.vocabulary)
    return dataclasses.replace(assets, dimensions=dimensions)


def compile_job(config: Config, corpus: Corpus, arguments: argparse.Namespace) -> list[dict]:
    assets, only, figures = Assets.fit(config, corpus), arguments.only, []
    if arguments.llama_7b:
        assets = as_llama_7b(assets)
    elif not only:
        start = cpu_seconds()
        jax.block_until_ready(Network(config.model, assets.dimensions, config.train.dtype).create(config.seed, {}))
        figures.append({"program": "first weights", "seconds": cpu_seconds() - start})
    for count in arguments.devices:
        devices = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology=f"1x1x{count}").devices
        for name, function, arguments in programs(Trainer(config, corpus, assets, sharding.make_mesh(devices))):
            if not only or name in only:
                figures.append({"program": name, "devices": count, **compile_program(function, arguments)})
    return figures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configs", nargs="+", default=[f"tripadvisor_{n}" for n in ("peter", "diffusion", "cvae")])
    parser.add_argument("--devices", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--only", nargs="+", metavar="PROGRAM", help="as in --only 'training step'")
    parser.add_argument("--llama-7b", action="store_true", help="give a Llama the shapes of 7 billion parameters")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="as in --set sharding.mode=fsdp")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    nvidia = importlib.util.find_spec("nvidia")
    if nvidia is None or importlib.util.find_spec("jax_cuda13_plugin") is None:
        sys.exit("JAX's CUDA plugin or NVIDIA's assembler is missing. --help says how to install them.")
    os.environ["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={next(iter(nvidia.submodule_search_locations))}/cu13"
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    corpus, figures = synthetic.make_corpus(synthetic.TRIPADVISOR_BRIEF), {}
    with backend.assuming(backend.GPU):
        for name in arguments.configs:
            config = loading.load_config(name, loading.parse_settings(arguments.set))
            config = loading.changed(config, {"persona.encoder": LEXICAL} if config.persona else {})
            figures[name] = compile_job(config, corpus, arguments)
    return figures

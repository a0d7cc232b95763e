"""Runs a model and a sampler over conditions, in compiled batches of a few fixed sizes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from exrec_jax.config.schema import DecodeConfig
from exrec_jax.data.batching.batches import Budget, Condition, Conditions, in_order
from exrec_jax.data.batching.history import UNKNOWN
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.models.network import Network, Weights
from exrec_jax.nn import backend, search, sharding
from exrec_jax.nn.diffusion import reverse_chain
from exrec_jax.nn.layers import with_adapters_merged
from exrec_jax.nn.packing import choose_budget
from exrec_jax.text.words import cut
from exrec_jax.training.blocks import prefetched
from exrec_jax.training.trained import Trained

# A request is padded to the next of these sizes, so that a server compiles each once, when it warms up.
BATCH_SIZES = (1, 8, 32)


def _for_anyone(condition: Condition) -> Condition:
    """Keeps only the keywords."""
    unknown, history = jnp.full_like(condition.user, UNKNOWN), jnp.full_like(condition.history[..., :1], PAD)
    unrated, budget = jnp.zeros_like(condition.has_rating), Budget(condition.budget.groups)
    return condition._replace(user=unknown, item=unknown, has_rating=unrated, history=history, budget=budget)


def generate(
    network: Network,
    decode: DecodeConfig,
    never: tuple[int, ...],
    weights: Weights,
    condition: Condition,
) -> tuple[search.Candidates, jax.Array | None]:
    """Returns candidates for each row and, if the model predicts them, ratings."""
    call, condition = network.bind(weights, condition)
    dimensions, rows = network.dimensions, len(condition.user)
    rules = search.Rules(dimensions.bos, dimensions.eos, dimensions.max_tokens, never, decode.block_repeats)
    memory, carry = call("start", condition)
    step: search.Step = functools.partial(call, "step")
    keys = jax.vmap(jax.random.key)(condition.seed)
    if decode.guidance and decode.sampler != "diffusion":
        anyone = network.bind(weights, _for_anyone(condition))[1]
        memory, carry = zip((memory, carry), call("start", anyone), strict=True)
        step = search.guided(step, decode.guidance)
    if decode.sampler == "greedy":
        candidates = search.greedy(step, memory, carry, rows, rules)
    elif decode.sampler == "beam":
        candidates = search.beam(step, memory, carry, rows, rules, decode.beam_size)
    elif decode.sampler == "sample":
        candidates = search.sample(step, memory, carry, keys, rules, decode.samples, decode.temperature, decode.top_k)
    else:
        candidates = reverse_chain(
            functools.partial(call, "denoise", memory),
            call("word_vectors"),
            call("gammas"),
            keys,
            rules,
            steps=decode.diffusion_steps,
            eta={"ddpm": 1.0, "ddim": 0.0}.get(decode.diffusion_update),
            nearest=decode.diffusion_estimate == "nearest",
            temperature=decode.diffusion_temperature,
        )
    if candidates.scores.shape[1] == 1:
        # Scores only rank a row's candidates. Without them, the compiler drops a softmax for each word.
        candidates = candidates._replace(scores=jnp.zeros_like(candidates.scores))
    return candidates, call("predict_rating", condition) if network.config.predicts_rating else None


def predict_rating(network: Network, weights: Weights, condition: Condition) -> jax.Array:
    call, condition = network.bind(weights, condition)
    return call("predict_rating", condition)


@functools.lru_cache(maxsize=16)
def compiled(function: Callable[..., Any], mesh: Any, *fixed: Any) -> Any:
    """Shared between generators of one architecture, since tracing takes seconds."""

    def program(weights: Weights, *batch: Any) -> Any:
        return function(*fixed, weights.gathered(mesh), *batch)

    program.__name__ = function.__name__
    return backend.jit(program, out_shardings=sharding.replicated(mesh))


class Generator:
    """With `bulk`, batches have the config's evaluation size and skip padding, which suits a whole split."""

    def __init__(self, trained: Trained, bulk: bool) -> None:
        self._trained, self._bulk = trained, bulk
        tokenizer, network, weights = trained.assets.tokenizer, trained.network, trained.weights
        self._weights = weights._replace(params=with_adapters_merged(weights.params, network.module.dtype))
        # Some pretrained models have more rows than their tokenizers have tokens.
        never = (*tokenizer.never_generated, *range(tokenizer.size, network.dimensions.vocabulary))
        self._generate = compiled(generate, trained.mesh, trained.network, trained.config.decode, never)
        self._predict_rating = compiled(predict_rating, trained.mesh, trained.network)

    def _map(self, function: Callable[..., Any], conditions: Conditions) -> Any:
        mesh, count = self._trained.mesh, len(conditions)
        if self._bulk:
            batches = in_order(count, -(-self._trained.config.eval.batch_size // mesh.size) * mesh.size)
            budget = choose_budget(batches, mesh.size, conditions, None)
        else:
            batches, budget = in_order(count, next((n for n in BATCH_SIZES if n >= count), BATCH_SIZES[-1])), Budget()
        sent = (sharding.put_batch(conditions.take(rows, budget), mesh) for rows in sharding.own_rows(batches, mesh))
        outputs: list[Any] = []
        bar = {"desc": "writing", "total": len(batches), "disable": None if self._bulk else True}
        for batch in tqdm(prefetched(sent) if self._bulk else sent, delay=2, leave=False, **bar):
            outputs.append(function(self._weights, batch))
            sharding.keep_pace(outputs[-1], mesh)
            # Waiting only for the batch before this one leaves the devices some work meanwhile.
            jax.block_until_ready(outputs[-2:-1])
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *jax.device_get(outputs))

    def generate(self, conditions: Conditions) -> tuple[list[str], np.ndarray | None]:
        """Returns the candidate that the model finds likeliest for each row, and the predicted ratings."""
        (tokens, scores), ratings = self._map(self._generate, conditions)
        best = tokens[np.arange(len(tokens)), scores.argmax(1)].tolist()
        return list(map(self._text, best)), None if ratings is None else self._in_range(ratings)

    def candidates(self, conditions: Conditions) -> list[list[str]]:
        """Returns each row's distinct beams or samples that end within the word limit, the likeliest first."""
        tokens, scores = self._map(self._generate, conditions)[0]
        ranked = np.take_along_axis(tokens, np.argsort(-scores, 1, kind="stable")[..., None], 1).tolist()
        end, decode = self._trained.network.dimensions.eos, self._trained.assets.tokenizer.decode
        ended = (dict.fromkeys(decode(text) for text in row if end in text) for row in ranked)
        return [[text for text in row if len(text.split()) <= self._trained.config.data.max_words] for row in ended]

    def _text(self, tokens: list[int]) -> str:
        return cut(self._trained.assets.tokenizer.decode(tokens), self._trained.config.data.max_words)

    def predict_rating(self, conditions: Conditions) -> np.ndarray:
        return self._in_range(self._map(self._predict_rating, conditions))

    def _in_range(self, ratings: np.ndarray) -> np.ndarray:
        return ratings.astype(np.float64).clip(*self._trained.assets.history.rating_range)

"""Trains the review reader on reader/sentences/, less a held-out tenth, and writes its weights into the package."""

import argparse
import contextlib
import functools
import pathlib
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy
from flax import traverse_util
from tqdm import tqdm

from exrec_jax.components.claims import reader
from exrec_jax.components.claims.reader import FROZEN_LAYERS, SCORES, WIDTH, Heads
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.language_models import Texts
from exrec_jax.nn.layers import Dense
from exrec_jax.nn.pretrained import families, hub
from exrec_jax.nn.pretrained.encoders import PackedBatch, lay_out, pack, read_tokenizer
from exrec_jax.system import machine
from exrec_jax.system.caching import ContentCache
from reader.labelled import FOLDER, Labelled, composed, damaged, read_labelled

RANK, ROWS, LENGTH = 32, 5, 96
LEARNING_RATE = 1.5e-3
DAMAGED_SHARE, NAMES_SHARE, COMPOSED_FOR_A_ROW = 0.18, 0.1, 12
# The other files favour subtle cases, and real reviews are mostly blunt.
READ_TWICE = ("plain.tsv", "hard.tsv", "context.tsv")
SCORE_WEIGHTS = {"praise": 1.0, "complaint": 1.3, "reason": 1.5, "about_item": 0.5, "unsafe": 1.0, "danger": 1.0}
ASPECT_WEIGHT, STANCE_WEIGHT, VECTOR_WEIGHT = 3.0, 1.0, 3.0
# Added to the logits after training, so that 0.5 is the threshold. A missed insult costs more than a lost quote, and
# complaints and dangers are rarer in real reviews than in these sentences.
LEANINGS = {"complaint": -1.0, "unsafe": 3.0, "danger": -1.0}


class Batch(NamedTuple):
    """Each array has a place for every token. A sentence's own targets lie at its first."""

    texts: Texts
    lower: np.ndarray  # The states that leave the frozen layers.
    vectors: np.ndarray  # The pretrained model's, or zeros.
    scores: np.ndarray
    judged: np.ndarray  # 1 at the first token of a labelled sentence.
    words: np.ndarray  # 1 at each of its tokens but the first and last.
    aspect: np.ndarray
    stances: np.ndarray


class Base:
    """The pretrained encoder. What it makes of each sentence is kept on this machine, for the next epoch or run."""

    def __init__(self, name: str) -> None:
        folder = hub.model_folder(name, None)
        self.model, params, _ = families.read_encoder(folder, backend.fastest_dtype())
        self.mark, self.params = reader.mark_of(params), jax.device_put(params)
        self.tokenizer = read_tokenizer(folder, reader.MAX_TOKENS)
        self.layers = range(FROZEN_LAYERS, self.model.shape.layers)
        self._fingerprint = f"{hub.fingerprint(folder)}-{FROZEN_LAYERS}"
        self._run = jax.jit(self.model.apply, static_argnames="layers")

    def _cached(self, kind: str, texts: Sequence[str], compute: Callable[..., Iterator[Any]]) -> dict[str, np.ndarray]:
        with contextlib.closing(ContentCache("reader-training", f"{self._fingerprint}-{kind}")) as cache:
            found = {text: cache.get(text) for text in texts}
            missing = [text for text, stored in found.items() if stored is None]
            encodings = self.tokenizer.encode_batch(missing)
            for batch in tqdm(list(pack([len(encoding) for encoding in encodings], 1024)), kind, disable=None):
                spans = {missing[n]: slice(start, start + len(encodings[n])) for n, start in batch.starts.items()}
                results = [x.astype(np.float16).tobytes() for x in compute(lay_out(batch, encodings), spans)]
                cache.put(spans, results)
                found.update(zip(spans, results, strict=True))
        return {text: np.frombuffer(stored or b"", np.float16).reshape(-1, WIDTH) for text, stored in found.items()}

    def lower_states(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        def compute(rows: Texts, spans: dict[str, slice]) -> Iterator[np.ndarray]:
            states = np.asarray(self._run({"params": self.params}, rows, layers=range(FROZEN_LAYERS)))
            return (states.reshape(-1, WIDTH)[span] for span in spans.values())

        return self._cached("states", texts, compute)

    def vectors(self, texts: Sequence[str], lower: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        def compute(rows: Texts, spans: dict[str, slice]) -> Iterator[np.ndarray]:
            states = np.zeros((*rows.tokens.shape, WIDTH), np.float32)
            for text, span in spans.items():
                states.reshape(-1, WIDTH)[span] = lower[text]
            upper = np.asarray(self._run({"params": self.params}, rows, layers=self.layers, states=states))
            sums = (upper.reshape(-1, WIDTH)[span].sum(0) for span in spans.values())
            return (vector / np.linalg.norm(vector) for vector in sums)

        return self._cached("vectors", texts, compute)


def shuffled_batches(lengths: Sequence[int], chance: random.Random) -> Iterator[PackedBatch]:
    """Fills rows of one shape with sentences in a random order. `pack` would put those of one length together."""
    waiting = [number for number, length in enumerate(lengths) if length <= LENGTH]
    chance.shuffle(waiting)
    while waiting:
        batch = PackedBatch(ROWS, LENGTH, {})
        for row in range(ROWS):
            used = 0
            for number in waiting[:12]:
                if used + lengths[number] <= LENGTH:
                    batch.starts[number] = row * LENGTH + used
                    used += lengths[number]
                    waiting.remove(number)
        yield batch


def make_batch(
    packed: PackedBatch,
    examples: Sequence[tuple[str, Labelled | None]],
    encodings: Sequence[Any],
    lower: dict[str, np.ndarray],
    vectors: dict[str, np.ndarray],
) -> Batch:
    sizes = ([WIDTH], [WIDTH], [len(SCORES)], [], [], [], [2])
    arrays = [np.zeros((ROWS, LENGTH, *size), np.float32) for size in sizes]
    flat = Batch(lay_out(packed, encodings), *(array.reshape(-1, *array.shape[2:]) for array in arrays))
    for number, start in packed.starts.items():
        (text, sentence), offsets = examples[number], encodings[number].offsets
        flat.lower[start : start + len(offsets)] = lower[text]
        flat.vectors[start] = vectors.get(text, 0)
        if sentence is None:
            continue
        flat.scores[start], flat.judged[start] = [sentence.scores[name] for name in SCORES], 1
        flat.words[start + 1 : start + len(offsets) - 1] = 1
        for first, last, sign in sentence.aspects:
            tokens = [start + n for n, (left, right) in enumerate(offsets) if left < last and first < right]
            flat.aspect[tokens], flat.stances[tokens] = 1, (sign == "+", sign == "-")
    return Batch(flat.texts, *arrays)


def initial_params(stack: Any, seed: int) -> Any:
    """Every change starts at zero, since `up` does."""
    chance, changes = np.random.default_rng(seed), {}
    for path, kernel in traverse_util.flatten_dict(stack).items():
        if path[-1] == "kernel":
            down = chance.normal(0, len(kernel) ** -0.5, (len(kernel), RANK)).astype(np.float32)
            changes[path[:-1]] = {"down": down, "up": np.zeros((RANK, kernel.shape[1]), np.float32)}
    tokens, states = np.zeros((1, 1), np.int32), np.zeros((1, 1, WIDTH), np.float32)
    heads = jax.jit(Heads().init)(jax.random.key(seed), Texts(tokens, tokens, tokens), states, states)["params"]
    return {"changes": traverse_util.unflatten_dict(changes), "heads": heads}


def upper_states(base: Base, stack: Any, changes: Any, batch: Batch, seed: Any) -> Any:
    """Runs the upper layers as `with_changes` would leave them.

    A change that is added to a layer's output needs no gradient of the whole kernel, which saves a quarter of the work.
    Attention reads its first three kernels directly, so only those are merged.
    """
    flat = traverse_util.flatten_dict(changes, is_leaf=lambda _, part: "down" in part)
    merged = {path: change for path, change in flat.items() if path[-1] in ("query", "key", "value")}

    def add_change(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        result = method(*args, **kwargs)
        if not isinstance(context.module, Dense) or context.method_name != "__call__":
            return result
        change = flat[context.module.path[1:]]
        return result + args[0] @ change["down"] @ change["up"]

    params = {"stack": reader.with_changes(stack, traverse_util.unflatten_dict(merged))}
    with nn.intercept_methods(add_change):
        return base.model.apply({"params": params}, batch.texts, seed, layers=base.layers, states=batch.lower)


def losses(outputs: reader.Outputs, batch: Batch) -> dict[str, jax.Array]:
    def mean(values: Any, weights: Any) -> jax.Array:
        return (values * weights).sum() / jnp.maximum(weights.sum(), 1)

    entropy = optax.sigmoid_binary_cross_entropy
    scores = entropy(outputs.scores, batch.scores)
    distance = 1 - (outputs.vectors * batch.vectors).sum(-1)
    return {
        **{name: SCORE_WEIGHTS[name] * mean(scores[..., n], batch.judged) for n, name in enumerate(SCORES)},
        "aspect": ASPECT_WEIGHT * mean(entropy(outputs.aspect, batch.aspect), batch.words),
        "stance": STANCE_WEIGHT * mean(entropy(outputs.stances, batch.stances).mean(-1), batch.aspect),
        "vector": VECTOR_WEIGHT * mean(distance, batch.vectors.any(-1)),
    }


def plan_epochs(base: Base, sentences: Sequence[Labelled], epochs: int, seed: int) -> list[list[Callable[[], Batch]]]:
    """Returns a maker of each batch. Aspects' names join the sentences, so that their vectors too are held in place."""
    names = sorted({sentence.text[start:end] for sentence in sentences for start, end, _ in sentence.aspects})
    clean = [*(sentence.text for sentence in sentences), *names]
    lower = base.lower_states(clean)
    vectors, chance, plan = base.vectors(clean, lower), random.Random(seed), []
    for epoch in range(epochs):
        examples: list[tuple[str, Labelled | None]]
        read = damaged([*sentences, *composed(COMPOSED_FOR_A_ROW, seed + epoch)], DAMAGED_SHARE, seed + epoch)
        examples = [(sentence.text, sentence) for sentence in read]
        examples += [(name, None) for name in chance.sample(names, min(len(names), int(NAMES_SHARE * len(sentences))))]
        lower |= base.lower_states([text for text, _ in examples if text not in lower])
        encodings = base.tokenizer.encode_batch([text for text, _ in examples])
        batches = shuffled_batches([len(encoding) for encoding in encodings], chance)
        plan.append([functools.partial(make_batch, batch, examples, encodings, lower, vectors) for batch in batches])
    return plan


def train(base: Base, sentences: Sequence[Labelled], epochs: int, seed: int) -> Iterator[Any]:
    """Yields the parameters after each epoch."""
    plan = plan_epochs(base, sentences, epochs, seed)
    steps = sum(map(len, plan))
    stack = {f"block_{number}": base.params["stack"][f"block_{number}"] for number in base.layers}
    optimiser = optax.chain(optax.clip_by_global_norm(2.0), optax.scale_by_adam(b2=0.98))

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params: Any, state: Any, stack: Any, batch: Batch, rate: float, seed: Any) -> Any:
        def total(params: Any) -> Any:
            upper = upper_states(base, stack, params["changes"], batch, seed)
            outputs: Any = Heads().apply({"params": params["heads"]}, batch.texts, batch.lower, upper)
            parts = losses(outputs, batch)
            return sum(parts.values()), parts

        gradients, parts = jax.grad(total, has_aux=True)(params)
        updates, state = optimiser.update(gradients, state)
        return jax.tree.map(lambda x, update: x - rate * update, params, updates), state, parts

    params = jax.device_put(initial_params(stack, seed))
    state, number = optimiser.init(params), 0
    for epoch, batches in enumerate(plan, 1):
        seen = []
        for make in tqdm(batches, f"epoch {epoch}", disable=None):
            number += 1
            rate = LEARNING_RATE * float(np.interp(number, [0, 0.04 * steps, 0.3 * steps, steps], [0, 1, 1, 0]))
            params, state, parts = step(params, state, stack, make(), rate, np.uint32(number))
            seen.append(jax.device_get(parts))
        means = ", ".join(f"{name} {np.mean([parts[name] for parts in seen]):.3f}" for name in seen[0])
        print(f"Epoch {epoch}, {len(batches)} steps: {means}", flush=True)
        yield jax.tree.map(np.array, params)


def save(params: Any, path: pathlib.Path) -> None:
    params["heads"]["votes"]["bias"] += [LEANINGS.get(name, 0) for name in SCORES]
    params["heads"]["stances"]["bias"][1] -= LEANINGS["complaint"] / 2  # An aspect's stance takes half its sentence's.
    flat = traverse_util.flatten_dict(params, sep="/")
    path.write_bytes(safetensors.numpy.save({name: array.astype(np.float16) for name, array in flat.items()}))


def main(flags: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m reader.train", description=__doc__)
    parser.add_argument("--base", default=reader.BASE, help="the pretrained encoder, or a folder with a copy")
    parser.add_argument("--output", type=pathlib.Path, default=reader.WEIGHTS)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(flags)
    machine.keep_freed_memory()
    sharding.start_jax()
    sentences = [sentence for sentence in read_labelled() if not sentence.held_out]
    again = [sentence for sentence in read_labelled(FOLDER / name for name in READ_TWICE) if not sentence.held_out]
    base = Base(arguments.base)
    for params in train(base, sentences + again, arguments.epochs, arguments.seed):
        save(params | {"mark": base.mark}, arguments.output)
    print(f"Trained on {len(sentences):,} sentences, and wrote {arguments.output}.")


if __name__ == "__main__":
    main()

"""Greedy, sampled, beam and guided decoding, written against a step function."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from exrec_jax.data.batching.tokenizers import PAD

Step = Callable[[Any, Any, Int[Array, " B"]], tuple[Float[Array, "B V"], Any]]
NEG_INF = -1e9
_BLOCK = 128
# A word more than this many nats below the likeliest gains nothing, or guidance would bring up rare nonsense.
_PLAUSIBLE = 2.0


class Candidates(NamedTuple):
    """Texts for each row, padded after the end token, with their tokens' mean log-probability."""

    tokens: Int[Array, "B N L"]
    scores: Float[Array, "B N"]


@dataclasses.dataclass(frozen=True)
class Rules:
    """What a sampler may write."""

    bos: int
    eos: int
    max_tokens: int
    never: tuple[int, ...] = ()
    block_repeats: bool = False

    def barred(self, vocabulary: int, place: Array) -> Bool[Array, "... V"]:
        """Marks the tokens that are never written, and the end token in the first place."""
        never = jnp.asarray(np.isin(np.arange(vocabulary), self.never))
        return never | ((jnp.arange(vocabulary) == self.eos) & (place[..., None] == 0))

    def allowed(self, logits: Float[Array, "B V"], tokens: Int[Array, "B L"], place: Array) -> Float[Array, "B V"]:
        logits = jnp.where(self.barred(logits.shape[-1], place), NEG_INF, logits)
        if self.block_repeats:
            repeats = (tokens[:, :-1] == tokens[:, place - 1, None]) & (tokens[:, 1:] != PAD)
            followers = jnp.where(repeats, tokens[:, 1:], logits.shape[-1])
            logits = logits.at[jnp.arange(len(tokens))[:, None], followers].set(NEG_INF, mode="drop")
        return logits


class _SearchState(NamedTuple):
    place: Array
    last: Int[Array, " B"]
    tokens: Int[Array, "B L"]
    log_probability: Float[Array, " B"]
    done: Bool[Array, " B"]
    carry: Any

    def extended(self, token: Array, log_probability: Array, carry: Any, eos: int) -> "_SearchState":
        tokens = self.tokens.at[:, self.place].set(jnp.where(self.done, PAD, token))
        return _SearchState(self.place + 1, token, tokens, log_probability, self.done | (token == eos), carry)


def _rows_of(tree: Any, change: Callable[[Array], Array]) -> Any:
    return jax.tree.map(lambda x: change(x) if x.ndim else x, tree)


def _search(
    advance: Callable[[_SearchState], _SearchState], carry: Any, first_scores: Float[Array, "B N"], rules: Rules
) -> Candidates:
    """Advances until every candidate has ended."""
    rows, count = first_scores.shape
    size = rows * count
    start = _SearchState(
        place=jnp.asarray(0),
        last=jnp.full(size, rules.bos),
        tokens=jnp.full((size, rules.max_tokens), PAD),
        log_probability=first_scores.reshape(-1),
        done=jnp.zeros(size, bool),
        carry=_rows_of(carry, lambda x: jnp.repeat(x, count, 0)),
    )
    end = jax.lax.while_loop(lambda now: (now.place < rules.max_tokens) & ~now.done.all(), advance, start)
    scores = end.log_probability / (end.tokens != PAD).sum(-1)
    return Candidates(end.tokens.reshape(rows, count, -1), scores.reshape(rows, count))


def _left_to_right(
    step: Step, memory: Any, carry: Any, shape: tuple[int, int], rules: Rules, pick: Callable[[Array, Array], Array]
) -> Candidates:
    memory = _rows_of(memory, lambda x: jnp.repeat(x, shape[1], 0))

    def advance(now: _SearchState) -> _SearchState:
        logits, carry = step(memory, now.carry, now.last)
        token = pick(rules.allowed(logits, now.tokens, now.place), now.place)
        gain = jnp.take_along_axis(logits, token[:, None], 1)[:, 0] - jax.nn.logsumexp(logits, -1)
        return now.extended(token, now.log_probability + jnp.where(now.done, 0, gain), carry, rules.eos)

    return _search(advance, carry, jnp.zeros(shape), rules)


def argmax(logits: Float[Array, "... V"]) -> Int[Array, "..."]:
    """A CPU takes `jnp.argmax` one number at a time, but a maximum in bulk, so this first finds the block."""
    *rows, size = logits.shape
    whole = (size - 1) // _BLOCK
    blocks, rest = logits[..., : whole * _BLOCK].reshape(*rows, whole, _BLOCK), logits[..., whole * _BLOCK :]
    first = _BLOCK * jnp.concatenate([blocks.max(-1), rest.max(-1, keepdims=True)], -1).argmax(-1)
    return first + jnp.take_along_axis(logits, first[..., None] + jnp.arange(_BLOCK), -1, mode="clip").argmax(-1)


def greedy(step: Step, memory: Any, carry: Any, rows: int, rules: Rules) -> Candidates:
    return _left_to_right(step, memory, carry, (rows, 1), rules, lambda logits, place: argmax(logits))


def sample(
    step: Step, memory: Any, carry: Any, keys: PRNGKeyArray, rules: Rules, count: int, temperature: float, top_k: int
) -> Candidates:
    """Draws `count` texts for each row from its own key, each word from the `top_k` likeliest."""

    def pick(logits: Float[Array, "BN V"], place: Array) -> Int[Array, " BN"]:
        top, words = jax.lax.top_k(logits, min(top_k, logits.shape[-1]))
        draw = jax.vmap(lambda key, row: jax.random.categorical(jax.random.fold_in(key, place), row / temperature))
        return jnp.take_along_axis(words, draw(keys, top.reshape(len(keys), count, -1)).reshape(-1, 1), 1)[:, 0]

    return _left_to_right(step, memory, carry, (len(keys), count), rules, pick)


def beam(step: Step, memory: Any, carry: Any, rows: int, rules: Rules, width: int) -> Candidates:
    """Keeps the `width` likeliest texts of each row. One that has ended keeps its place and its probability."""
    memory = _rows_of(memory, lambda x: jnp.repeat(x, width, 0))

    def advance(now: _SearchState) -> _SearchState:
        logits, carry = step(memory, now.carry, now.last)
        size = logits.shape[-1]
        gains = rules.allowed(jax.nn.log_softmax(logits), now.tokens, now.place)
        gains = jnp.where(now.done[:, None], jnp.where(jnp.arange(size) == rules.eos, 0, NEG_INF), gains)
        totals, choices = jax.lax.top_k((now.log_probability[:, None] + gains).reshape(rows, -1), width)

        def follow(x: Array) -> Array:
            return jax.vmap(lambda beams, parents: beams[parents])(
                x.reshape(rows, width, *x.shape[1:]), choices // size
            ).reshape(x.shape)

        now = _rows_of(now._replace(carry=carry), follow)
        return now.extended((choices % size).reshape(-1), totals.reshape(-1), now.carry, rules.eos)

    # The beams start out equal, so only the first may be extended.
    return _search(advance, carry, jnp.full((rows, width), NEG_INF).at[:, 0].set(0), rules)


def guided(step: Step, strength: float) -> Step:
    """Classifier-free guidance (Ho and Salimans, 2022): favours words that are likelier for this pair than for anyone.

    The new step's memory and carry are pairs: for the request, and for an unknown user and item.
    """

    def both(memory: Any, carry: Any, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        logits, carry = zip(*(step(*part, token) for part in zip(memory, carry, strict=True)), strict=True)
        conditional, unconditional = map(jax.nn.log_softmax, logits)
        contrast = conditional - unconditional
        plausible = conditional >= conditional.max(-1, keepdims=True) - _PLAUSIBLE
        return conditional + strength * jnp.where(plausible, contrast, jnp.minimum(contrast, 0)), carry

    return both

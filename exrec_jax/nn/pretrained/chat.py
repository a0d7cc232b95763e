"""Chat completion by a pretrained Llama: its own template, greedy and in batches."""

import collections
import functools
import itertools
import pathlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jinja2
import numpy as np
from jaxtyping import Array, Float, Int

from exrec_jax.data.batching.batches import Budget
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn import search
from exrec_jax.nn.language_models import CausalLM, Prefix
from exrec_jax.nn.pretrained import families, hub
from exrec_jax.nn.transformer import Cache
from exrec_jax.system.errors import InputError

Chat = Sequence[Mapping[str, str]]
_KEY = "grounding.writer"
_MAX_ROWS = 32
_LENGTH_STEP = 16


@functools.partial(jax.jit, static_argnums=0)
def _read(model: CausalLM, params: Any, tokens: Int[Array, "B L"], past: Sequence[Cache] = ()) -> Any:
    bound = model.bind({"params": params})
    return bound.start(Prefix(bound.words.embed(tokens), tokens != PAD), Budget(), 0, past)


@functools.partial(jax.jit, static_argnames=("model", "ends", "max_tokens"))
def _continue(
    model: CausalLM, params: Any, prefix: Cache, prompts: Int[Array, "B L"], ends: tuple[int, ...], max_tokens: int
) -> search.Candidates:
    """Continues prompts that are padded on the left. Whichever of `ends` the model writes, the first is returned."""
    past = [prefix, _read(model, params, prompts[:, :-1], [prefix])]

    def step(_: None, written: Cache, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Cache]:
        token = jnp.where(written.index == 0, prompts[:, -1], token)
        logits, written = model.bind({"params": params}).step(written, token, past)
        return logits.at[:, ends[0]].set(logits[:, ends].max(-1)), written

    start = past[1].emptied(max_tokens)
    return search.greedy(step, None, start, len(prompts), search.Rules(PAD, ends[0], max_tokens, never=ends[1:]))


def _padded(rows: Sequence[Sequence[int]]) -> np.ndarray:
    """Pads on the left, to one of a few lengths."""
    length = -(-max(1, *map(len, rows)) // _LENGTH_STEP) * _LENGTH_STEP
    return np.array([[PAD] * (length - len(row)) + list(row) for row in rows], np.int32)


def _end_tokens(folder: pathlib.Path, tokenizer: Any) -> tuple[int, ...]:
    """A checkpoint may name them in three places, and Llama 3 has several."""
    settings = [folder / "generation_config.json", folder / "config.json"]
    named: list[Any] = [hub.read_json(path).get("eos_token_id") for path in settings if path.is_file()]
    return tuple(sorted({int(end) for end in np.hstack([*named, tokenizer.eos_token_id]) if end is not None}))


class ChatModel:
    """Maps chats, each a list of {"role": ..., "content": ...} that ends with the user, to the assistant's replies.

    A reply that has not ended after `max_tokens` is None.
    """

    def __init__(self, folder: pathlib.Path, dtype: str, max_tokens: int) -> None:
        self._folder, self._max_tokens = folder, max_tokens
        self._model = families.read_llama(folder, dtype)
        self._tokenizer = hub.read_chat_tokenizer(folder)
        if not self._tokenizer.chat_template:
            raise InputError(f"{folder} has no chat template. Name an instruction model, such as {families.SMOLLM}.")
        self._ends = _end_tokens(folder, self._tokenizer)
        added = [token for token in self._tokenizer.get_added_vocab() if token[1:].strip()]
        self._starts_added_token = re.compile(f"(?={'|'.join(map(re.escape, added)) or '(?!)'}).", re.DOTALL)
        self._params = families.read_llama_params(folder, self._model, stacked=True)
        self._prefix_cache = functools.lru_cache(1)(lambda prefix: _read(self._model, self._params, _padded([prefix])))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Differs wherever the replies would: in the weights, the precision or the limit on their length."""
        return f"{hub.fingerprint(self._folder)}-{self._model.shape.dtype}-{self._max_tokens}"

    def encode(self, chat: Chat) -> list[int]:
        """Only the template can write a special token: a space breaks up any that a message spells."""
        plain = [{**turn, "content": self._starts_added_token.sub(r"\g<0> ", turn["content"])} for turn in chat]
        try:
            return self._tokenizer.apply_chat_template(plain, add_generation_prompt=True, return_dict=False)
        except jinja2.TemplateError as error:
            raise InputError(f"{_KEY}: the chat template in {self._folder} fails ({error}). Try another.") from error

    def __call__(self, chats: Sequence[Chat]) -> list[str | None]:
        prompts: dict[tuple[int, ...], dict[int, list[int]]] = collections.defaultdict(dict)
        for row, chat in enumerate(chats):
            # What comes before the last message, such as instructions and examples, is read once for all that share it.
            tokens, unasked = self.encode(chat), self.encode([*chat[:-1], {**chat[-1], "content": ""}])
            shared = int(np.cumprod([a == b for a, b in zip(tokens[:-1], unasked, strict=False)]).sum())
            prompts[tuple(tokens[:shared])][row] = tokens[shared:]
        replies: dict[int, str | None] = {}
        for prefix, own in prompts.items():
            rows = sorted(own, key=lambda row: len(own[row]))
            for start in range(0, len(rows), _MAX_ROWS):
                batch = rows[start : start + _MAX_ROWS]
                replies.update(zip(batch, self._replies(prefix, [own[row] for row in batch]), strict=True))
        return [replies[row] for row in range(len(chats))]

    def _replies(self, prefix: tuple[int, ...], prompts: list[list[int]]) -> list[str | None]:
        # Copies fill the batch to a power of two, since an empty row might write on to the limit.
        rows = list(itertools.islice(itertools.cycle(prompts), 1 << (len(prompts) - 1).bit_length()))
        cache = self._prefix_cache(prefix)
        found = jax.device_get(_continue(self._model, self._params, cache, _padded(rows), self._ends, self._max_tokens))
        end, written = self._ends[0], found.tokens[: len(prompts), 0].tolist()
        return [self._tokenizer.decode(tokens[: tokens.index(end)]) if end in tokens else None for tokens in written]


def load_writer(name: str, max_tokens: int = 28, *, exact: bool = False) -> ChatModel:
    """`exact` keeps to float32 where bfloat16 would be faster."""
    return families.load_once(ChatModel, name, _KEY, exact, max_tokens)

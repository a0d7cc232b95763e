"""PETER and Diffusion-EXR as a practised user of PyTorch would write them: the baseline, with torch_cvae.py.

Like the authors' programs, it pads every row and keeps dense embedding tables. It uses PyTorch's fused attention and
cross-entropy. `greedy` runs the decoder over all the words so far, while `start` and `step` keep a key-value cache of
fixed shape. Both write `max_tokens` words, none of them the end token.
Modules are named as exrec_jax names its parameters, so that `load_weights` only has to transpose.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = Mapping[str, Tensor]
Activation = Callable[[Tensor], Tensor]
Memory = tuple[Tensor, Tensor]  # An encoder's output, and its mask.
PAD = -1


@dataclasses.dataclass(frozen=True)
class Settings:
    users: int
    items: int
    vocabulary: int
    bos: int
    eos: int
    never_generated: list[int]
    max_tokens: int
    lowest_rating: float
    mean_rating: float
    star: float  # A quarter of the rating scale.
    layers: int
    width: int
    heads: int
    feed_forward: int
    dropout: float
    loss_weights: dict[str, float]
    encoder_layers: int = 0
    clean_share: float = 0.0
    gammas: Sequence[float] = ()
    plain_widths: Sequence[int] = ()
    latent_widths: Sequence[int] = ()
    free_nats: float = 0.0
    epsilon: float = 0.0


def sinusoids(count: int, width: int) -> Tensor:
    angles = torch.arange(count)[:, None] * torch.exp(torch.arange(0, width, 2) * -math.log(10_000) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def bag_loss(log_probabilities: Tensor, words: Tensor, settings: Settings) -> Tensor:
    in_bag = (words != PAD) & (words != settings.eos)
    return -(log_probabilities.gather(1, words.clamp(min=0)) * in_bag).sum() / in_bag.sum()


def rating_loss(predicted: Tensor, batch: Batch, settings: Settings) -> Tensor:
    return (((predicted - batch["rating"]) / settings.star) ** 2 * batch["weight"]).sum() / batch["weight"].sum()


def best_word(logits: Tensor, settings: Settings) -> Tensor:
    barred = torch.tensor([*settings.never_generated, settings.eos], device=logits.device)
    return logits.index_fill(1, barred, -math.inf).argmax(-1)


class Cache(NamedTuple):
    """One block's keys and values: of the text, with room for every place, and of any encoder's output."""

    keys: Tensor
    values: Tensor
    memory: tuple[Tensor, Tensor, Tensor] | None  # Keys, values and mask.


class Attention(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width, self.heads, self.dropout = settings.width, settings.heads, settings.dropout
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)

    def by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def keys_values(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        return self.by_head(self.key(seen)), self.by_head(self.value(seen))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(self.by_head(self.query(x)), keys, values, mask, dropout)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, settings: Settings, cross_attention: bool, activation: Activation, pre_norm: bool) -> None:
        super().__init__()
        self.activation, self.pre_norm = activation, pre_norm
        self.attention = Attention(settings)
        self.expand = nn.Linear(settings.width, settings.feed_forward)
        self.contract = nn.Linear(settings.feed_forward, settings.width)
        self.norm_0, self.norm_1 = nn.LayerNorm(settings.width), nn.LayerNorm(settings.width)
        self.dropout = nn.Dropout(settings.dropout)
        if cross_attention:
            self.cross_attention, self.norm_2 = Attention(settings), nn.LayerNorm(settings.width)

    def read_memory(self, memory: Memory | None) -> tuple[Tensor, Tensor, Tensor] | None:
        return None if memory is None else (*self.cross_attention.keys_values(memory[0]), memory[1])

    def forward(
        self, x: Tensor, mask: Tensor, memory: Memory | None, cache: Cache | None, places: Tensor | None
    ) -> Tensor:
        inputs = self.norm_0(x) if self.pre_norm else x
        keys, values = self.attention.keys_values(inputs)
        if cache is not None:
            keys, values = cache.keys.index_copy_(2, places, keys), cache.values.index_copy_(2, places, values)
        x = x + self.dropout(self.attention(inputs, keys, values, mask))
        if self.pre_norm:
            return x + self.dropout(self.contract(self.activation(self.expand(self.norm_1(x)))))
        x = self.norm_0(x)
        if (encoded := self.read_memory(memory) if cache is None else cache.memory) is not None:
            x = self.norm_2(x + self.dropout(self.cross_attention(x, *encoded)))
        return self.norm_1(x + self.dropout(self.contract(self.dropout(self.activation(self.expand(x))))))


class Transformer(nn.Module):
    def __init__(
        self,
        settings: Settings,
        layers: int,
        cross_attention: bool = False,
        activation: Activation = torch.relu,
        pre_norm: bool = False,
    ) -> None:
        super().__init__()
        self.block = nn.ModuleList(Block(settings, cross_attention, activation, pre_norm) for _ in range(layers))
        self.norm = nn.LayerNorm(settings.width) if pre_norm else nn.Identity()
        self.dropout, self.heads = nn.Dropout(settings.dropout), settings.heads

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        memory: Memory | None = None,
        caches: Sequence[Cache] | None = None,
        places: Tensor | None = None,
    ) -> Tensor:
        """With `caches`, `x` holds only the tokens at `places`, and `mask` covers all places."""
        x = self.dropout(x)
        for block, cache in zip(self.block, caches or [None] * len(self.block), strict=True):
            x = block(x, mask, memory, cache, places)
        return self.norm(x)

    def start(self, x: Tensor, pattern: Tensor, memory: Memory | None = None) -> tuple[list[Cache], Tensor]:
        """Runs a prefix. Returns the caches, with a place for each column of `pattern`, and the hidden states."""
        (rows, length, width), device = x.shape, x.device
        dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else x.dtype
        empty = functools.partial(x.new_zeros, (rows, self.heads, len(pattern), width // self.heads), dtype=dtype)
        caches = [Cache(empty(), empty(), block.read_memory(memory)) for block in self.block]
        return caches, self(x, pattern[:length], None, caches, torch.arange(length, device=device))


class Peter(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings, width, length = settings, settings.width, settings.max_tokens + 3
        self.user, self.item = nn.Embedding(settings.users, width), nn.Embedding(settings.items, width)
        self.words, self.output = nn.Embedding(settings.vocabulary, width), nn.Linear(width, settings.vocabulary)
        self.decoder = Transformer(settings, settings.layers, cross_attention=settings.encoder_layers > 0)
        self.rating_head = nn.Sequential(nn.Linear(width, width), nn.Sigmoid(), nn.Linear(width, 1))
        pattern = torch.ones(length, length, dtype=torch.bool).tril()
        pattern[0, 1] = True
        self.register_buffer("pattern", pattern, persistent=False)
        self.register_buffer("positions", sinusoids(length, width), persistent=False)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.words(tokens.clamp(min=0)) * self.settings.width**0.5

    def encode(self, batch: Batch) -> Memory | None:
        return None

    def corrupt(self, x: Tensor, batch: Batch) -> Tensor:
        return x

    def ids(self, batch: Batch) -> Tensor:
        return torch.stack([self.user(batch["user"]), self.item(batch["item"])], 1) * self.settings.width**0.5

    def read(self, batch: Batch, x: Tensor, memory: Memory | None) -> Tensor:
        """Padding follows the words, so the causal pattern already hides it from them."""
        length = x.shape[1] + 2
        x = torch.cat([self.ids(batch), x], 1) + self.positions[:length]
        return self.decoder(x, self.pattern[:length, :length], memory)

    def predict_rating(self, hidden: Tensor) -> Tensor:
        return self.settings.mean_rating + self.settings.star * self.rating_head(hidden[:, 0])[:, 0]

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        words, settings = batch["words"], self.settings
        x = self.corrupt(self.embed(functional.pad(words[:, :-1], (1, 0), value=settings.bos)), batch)
        hidden = self.read(batch, x, self.encode(batch))
        logits = self.output(hidden[:, 2:].flatten(0, 1))
        return {
            "rating": rating_loss(self.predict_rating(hidden), batch, settings),
            "context": bag_loss(self.output(hidden[:, 1]).log_softmax(-1), words, settings),
            "text": functional.cross_entropy(logits, words.flatten(), ignore_index=PAD),
        }

    def greedy(self, batch: Batch) -> Tensor:
        tokens, memory = torch.full_like(batch["user"], self.settings.bos)[:, None], self.encode(batch)
        for _ in range(self.settings.max_tokens):
            hidden = self.read(batch, self.embed(tokens), memory)
            tokens = torch.cat([tokens, best_word(self.output(hidden[:, -1]), self.settings)[:, None]], 1)
        return tokens[:, 1:]

    def start(self, batch: Batch) -> tuple[list[Cache], Tensor]:
        """Returns the caches, and the ratings."""
        caches, hidden = self.decoder.start(self.ids(batch) + self.positions[:2], self.pattern, self.encode(batch))
        return caches, self.predict_rating(hidden)

    def step(self, token: Tensor, number: Tensor, caches: Sequence[Cache]) -> Tensor:
        place = number + 2
        x = self.embed(token[:, None]) + self.positions[place]
        return best_word(self.output(self.decoder(x, self.pattern[place], None, caches, place)[:, 0]), self.settings)


class Diffusion(Peter):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.encoder = Transformer(settings, settings.encoder_layers)
        self.marks = nn.Parameter(torch.zeros(3, settings.width))
        self.time = nn.Parameter(torch.zeros(settings.width, settings.width))
        self.register_buffer("gammas", torch.tensor(settings.gammas), persistent=False)
        codes = sinusoids(len(self.gammas), settings.width)
        self.register_buffer("time_codes", codes - codes[0], persistent=False)

    def embed(self, tokens: Tensor) -> Tensor:
        return functional.rms_norm(self.words(tokens.clamp(min=0)), (self.settings.width,), eps=1e-12)

    def encode(self, batch: Batch) -> Memory:
        """A start token leads the ten sentences, so that an empty history masks no whole row."""
        _, sentences, length = batch["history"].shape
        tokens = functional.pad(batch["history"].flatten(1), (1, 0), value=self.settings.bos)
        place = torch.arange(-1, sentences * length, device=tokens.device)
        side = torch.where(place < 0, 2, place // (sentences // 2 * length))
        x = self.embed(tokens) + (self.positions[place % length] + self.marks[side])
        mask = (tokens != PAD)[:, None, None]
        return self.encoder(x, mask), mask

    def corrupt(self, x: Tensor, batch: Batch) -> Tensor:
        """Draws the times and the noise, unless the batch brings its own."""
        if "noise" in batch:
            t, noise = batch["t"], batch["noise"]
        else:
            t = torch.randint(1, len(self.gammas), (len(x),), device=x.device)
            t = t * (torch.rand(len(x), device=x.device) >= self.settings.clean_share)
            noise = torch.randn_like(x[:, 1:])
        gamma = self.gammas[t, None, None]
        noisy = gamma.sqrt() * x[:, 1:] + (1 - gamma).sqrt() * noise
        return torch.cat([x[:, :1], noisy + (self.time_codes[t] @ self.time)[:, None]], 1)


# Patterns in exrec_jax's paths, and what they are here.
_RENAMED = {
    r"^(user|item)$": r"\1.weight",
    r"words\.embedding": "words.weight",
    r"words\.output": "output.weight",
    r"words\.bias": "output.bias",
    r"rating_embedding\.": "",
    r"rating_head\.Dense_0": "rating_head.0",
    r"rating_head\.Dense_1": "rating_head.2",
    r"\.Dense_0": ".first",
    r"bag_(\d)\.layers_": r"bag.\1.",
    r"\.block_": ".block.",
    "TransformationBlock_": "blocks.",
    "SpectralDense_": "layers.",
    "LayerNorm_0": "norm",
    "(kernel|scale)$": "weight",
}


def load_weights(model: nn.Module, weights: Mapping[str, Any]) -> None:
    """Copies in exrec_jax's arrays, named by their paths with dots. Every array on either side must be matched."""
    arrays = {}
    for path in weights:
        name, array = path, np.asarray(weights[path])
        for pattern, new in _RENAMED.items():
            name = re.sub(pattern, new, name)
        if path in ("user", "item"):  # exrec_jax pads its ID tables with spare rows.
            array = array[: getattr(model, path).num_embeddings]
        arrays[name] = torch.from_numpy(array.T if path.endswith("kernel") else array)
    model.load_state_dict(arrays)

"""PETER and Diffusion-EXR in plain eager PyTorch: the baseline of against_pytorch.py.

Like the authors' programs, it pads every row, keeps dense embedding tables, and runs the whole model again for each
word. It uses PyTorch's fused attention and cross-entropy, and when decoding it scores only the last position.
Modules are named as exrec_jax names its parameters, so that `load_weights` only has to transpose.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = Mapping[str, Tensor]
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
    gammas: list[float] | None = None


def sinusoids(count: int, width: int) -> Tensor:
    angles = torch.arange(count)[:, None] * torch.exp(torch.arange(0, width, 2) * -math.log(10_000) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Attention(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width, self.heads, self.dropout = settings.width, settings.heads, settings.dropout
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, seen: Tensor, mask: Tensor) -> Tensor:
        parts = (self.query(x), self.key(seen), self.value(seen))
        heads = [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*heads, mask, self.dropout if self.training else 0.0)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, settings: Settings, cross_attention: bool) -> None:
        super().__init__()
        self.attention = Attention(settings)
        self.expand = nn.Linear(settings.width, settings.feed_forward)
        self.contract = nn.Linear(settings.feed_forward, settings.width)
        self.norm_0, self.norm_1 = nn.LayerNorm(settings.width), nn.LayerNorm(settings.width)
        self.dropout = nn.Dropout(settings.dropout)
        if cross_attention:
            self.cross_attention, self.norm_2 = Attention(settings), nn.LayerNorm(settings.width)

    def forward(self, x: Tensor, mask: Tensor, memory: tuple[Tensor, Tensor] | None) -> Tensor:
        x = self.norm_0(x + self.dropout(self.attention(x, x, mask)))
        if memory is not None:
            x = self.norm_2(x + self.dropout(self.cross_attention(x, *memory)))
        return self.norm_1(x + self.dropout(self.contract(self.dropout(self.expand(x).relu_()))))


class Transformer(nn.Module):
    def __init__(self, settings: Settings, layers: int, cross_attention: bool) -> None:
        super().__init__()
        self.block = nn.ModuleList(Block(settings, cross_attention) for _ in range(layers))
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, x: Tensor, mask: Tensor, memory: tuple[Tensor, Tensor] | None = None) -> Tensor:
        x = self.dropout(x)
        for block in self.block:
            x = block(x, mask, memory)
        return x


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

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor] | None:
        return None

    def corrupt(self, x: Tensor, batch: Batch) -> Tensor:
        return x

    def read(self, batch: Batch, x: Tensor, memory: tuple[Tensor, Tensor] | None) -> Tensor:
        """Padding follows the words, so the causal pattern already hides it from them."""
        ids = torch.stack([self.user(batch["user"]), self.item(batch["item"])], 1) * self.settings.width**0.5
        length = x.shape[1] + 2
        return self.decoder(torch.cat([ids, x], 1) + self.positions[:length], self.pattern[:length, :length], memory)

    def predict_rating(self, hidden: Tensor) -> Tensor:
        return self.settings.mean_rating + self.settings.star * self.rating_head(hidden[:, 0])[:, 0]

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        words, settings = batch["words"], self.settings
        x = self.corrupt(self.embed(functional.pad(words[:, :-1], (1, 0), value=settings.bos)), batch)
        hidden = self.read(batch, x, self.encode(batch))
        in_bag = (words != PAD) & (words != settings.eos)
        context = self.output(hidden[:, 1]).log_softmax(-1).gather(1, words.clamp(min=0))
        errors = ((self.predict_rating(hidden) - batch["rating"]) / settings.star) ** 2
        logits = self.output(hidden[:, 2:].flatten(0, 1))
        return {
            "rating": (errors * batch["weight"]).sum() / batch["weight"].sum(),
            "context": -(context * in_bag).sum() / in_bag.sum(),
            "text": functional.cross_entropy(logits, words.flatten(), ignore_index=PAD),
        }

    def loss(self, batch: Batch) -> Tensor:
        return sum(self.settings.loss_weights[name] * term for name, term in self.terms(batch).items())

    @torch.inference_mode()
    def greedy(self, batch: Batch, encode_once: bool) -> tuple[Tensor, Tensor]:
        """Returns `max_tokens` words for each row, none of them the end token, and the ratings."""
        settings = self.settings
        tokens = torch.full_like(batch["user"], settings.bos)[:, None]
        barred = torch.tensor([*settings.never_generated, settings.eos], device=tokens.device)
        memory = self.encode(batch) if encode_once else None
        for _ in range(settings.max_tokens):
            hidden = self.read(batch, self.embed(tokens), memory if encode_once else self.encode(batch))
            logits = self.output(hidden[:, -1]).index_fill_(1, barred, -math.inf)
            tokens = torch.cat([tokens, logits.argmax(-1, keepdim=True)], 1)
        return tokens[:, 1:], self.predict_rating(hidden)


class Diffusion(Peter):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.encoder = Transformer(settings, settings.encoder_layers, cross_attention=False)
        self.marks = nn.Parameter(torch.zeros(3, settings.width))
        self.time = nn.Parameter(torch.zeros(settings.width, settings.width))
        self.register_buffer("gammas", torch.tensor(settings.gammas), persistent=False)
        codes = sinusoids(len(self.gammas), settings.width)
        self.register_buffer("time_codes", codes - codes[0], persistent=False)

    def embed(self, tokens: Tensor) -> Tensor:
        return functional.rms_norm(self.words(tokens.clamp(min=0)), (self.settings.width,), eps=1e-12)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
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


def load_weights(model: nn.Module, weights: Mapping[str, Any]) -> None:
    """Copies in exrec_jax's arrays, named by their paths with dots. Every parameter on either side must be matched."""
    renamed = {
        "words.embedding": "words.weight",
        "words.output": "output.weight",
        "words.bias": "output.bias",
        "user": "user.weight",
        "item": "item.weight",
    }
    parts = {"block_": "block.", "Dense_0": "0", "Dense_1": "2", "kernel": "weight", "scale": "weight"}
    waiting = dict(model.named_parameters())
    for path in weights:
        name = renamed.get(path, path)
        for old, new in parts.items():
            name = name.replace(old, new)
        parameter, array = waiting.pop(name), np.asarray(weights[path])
        # exrec_jax pads its ID tables with spare rows.
        parameter.data.copy_(torch.from_numpy(array.T if path.endswith("kernel") else array[: len(parameter)]))
    if waiting:
        raise ValueError(f"exrec_jax has no weights for {', '.join(waiting)}")

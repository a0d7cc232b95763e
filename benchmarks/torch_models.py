"""PETER and Diffusion-EXR in plain eager PyTorch: the baseline of comparison.py, with torch_cvae.py.

Like the authors' programs, it pads every row, keeps dense embedding tables, and runs the whole model again for each
word. It uses PyTorch's fused attention and cross-entropy, and when decoding it scores only the last position.
Modules are named as exrec_jax names its parameters, so that `load_weights` only has to transpose.
"""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = Mapping[str, Tensor]
Activation = Callable[[Tensor], Tensor]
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


def barred(settings: Settings, device: torch.device) -> Tensor:
    return torch.tensor([*settings.never_generated, settings.eos], device=device)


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

    def forward(self, x: Tensor, mask: Tensor, memory: tuple[Tensor, Tensor] | None) -> Tensor:
        if self.pre_norm:
            normed = self.norm_0(x)
            x = x + self.dropout(self.attention(normed, normed, mask))
            return x + self.dropout(self.contract(self.activation(self.expand(self.norm_1(x)))))
        x = self.norm_0(x + self.dropout(self.attention(x, x, mask)))
        if memory is not None:
            x = self.norm_2(x + self.dropout(self.cross_attention(x, *memory)))
        return self.norm_1(x + self.dropout(self.contract(self.dropout(self.activation(self.expand(x))))))


class Transformer(nn.Module):
    def __init__(
        self,
        settings: Settings,
        layers: int,
        cross_attention: bool = False,
        activation: Activation = torch.relu_,
        pre_norm: bool = False,
    ) -> None:
        super().__init__()
        self.block = nn.ModuleList(Block(settings, cross_attention, activation, pre_norm) for _ in range(layers))
        self.norm = nn.LayerNorm(settings.width) if pre_norm else nn.Identity()
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, x: Tensor, mask: Tensor, memory: tuple[Tensor, Tensor] | None = None) -> Tensor:
        x = self.dropout(x)
        for block in self.block:
            x = block(x, mask, memory)
        return self.norm(x)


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
        logits = self.output(hidden[:, 2:].flatten(0, 1))
        return {
            "rating": rating_loss(self.predict_rating(hidden), batch, settings),
            "context": bag_loss(self.output(hidden[:, 1]).log_softmax(-1), words, settings),
            "text": functional.cross_entropy(logits, words.flatten(), ignore_index=PAD),
        }

    # Under `inference_mode`, autocast would convert the weights again for each word.
    @torch.no_grad()
    def greedy(self, batch: Batch, encode_once: bool) -> tuple[Tensor, Tensor]:
        """Returns `max_tokens` words for each row, none of them the end token, and the ratings."""
        settings = self.settings
        tokens = torch.full_like(batch["user"], settings.bos)[:, None]
        never = barred(settings, tokens.device)
        memory = self.encode(batch) if encode_once else None
        for _ in range(settings.max_tokens):
            hidden = self.read(batch, self.embed(tokens), memory if encode_once else self.encode(batch))
            logits = self.output(hidden[:, -1]).index_fill_(1, never, -math.inf)
            tokens = torch.cat([tokens, logits.argmax(-1, keepdim=True)], 1)
        return tokens[:, 1:], self.predict_rating(hidden)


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

"""The disentangled CVAE in PyTorch, at its default losses and with a decoder trained from scratch."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.comparison.torch_models import (
    PAD,
    Batch,
    Cache,
    Settings,
    Transformer,
    bag_loss,
    best_word,
    rating_loss,
    sinusoids,
)


class Gaussian(NamedTuple):
    mean: Tensor
    log_std: Tensor

    def kl(self, other: "Gaussian") -> Tensor:
        log_ratio, distance = self.log_std - other.log_std, (self.mean - other.mean) * (-other.log_std).exp()
        return 0.5 * ((2 * log_ratio).exp() + distance**2 - 1) - log_ratio


class SpectralLinear(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.register_buffer("singular_vector", torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            fixed = self.weight.detach()
            self.singular_vector = functional.normalize((fixed @ (self.singular_vector @ fixed)).float(), dim=0)
        norm = (self.singular_vector @ self.weight).norm()
        return functional.linear(functional.gelu(x, approximate="tanh"), self.weight / norm, self.bias)


class TransformationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = itertools.pairwise((inputs, outputs, outputs, inputs, inputs, outputs))
        self.layers, self.norm = nn.ModuleList(itertools.starmap(SpectralLinear, widths)), nn.LayerNorm(inputs, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        inner = x
        for layer in itertools.islice(self.layers, 4):
            inner = layer(inner)
        return self.layers[4](self.norm((inner + x).float()))


class LatentEncoder(nn.Module):
    def __init__(self, inputs: int, settings: Settings) -> None:
        super().__init__()
        plain, latent = settings.plain_widths, settings.latent_widths
        widths = zip([settings.width, *plain, *latent[:-1]], [*plain, *(3 * width for width in latent)], strict=True)
        self.first, self.plain_blocks = nn.Linear(inputs, settings.width), len(plain)
        self.blocks = nn.ModuleList(itertools.starmap(TransformationBlock, widths))

    def forward(self, x: Tensor) -> tuple[Tensor, Gaussian]:
        hidden, means, log_stds = self.first(x), [], []
        for number, block in enumerate(self.blocks):
            hidden = block(hidden)
            if number >= self.plain_blocks:
                mean, log_std, hidden = hidden.chunk(3, -1)
                means.append(mean)
                log_stds.append(log_std)
        return hidden, Gaussian(torch.cat(means, -1).float(), torch.cat(log_stds, -1).float() - 2)


class Reconstruction(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        widths = itertools.pairwise(reversed([settings.width, *settings.plain_widths, *settings.latent_widths]))
        self.blocks = nn.ModuleList(itertools.starmap(TransformationBlock, widths))
        self.group_widths = settings.latent_widths

    def forward(self, hidden: Tensor, z: Tensor) -> Tensor:
        groups = list(z.split(self.group_widths, -1))
        for block in self.blocks:
            hidden = block(hidden + groups.pop() if groups else hidden)
        return hidden


class Gpt2(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.words = nn.Embedding(settings.vocabulary, settings.width)
        self.positions = nn.Parameter(torch.zeros(settings.max_tokens + 2, settings.width))
        self.stack = Transformer(settings, settings.layers, activation=nn.GELU("tanh"), pre_norm=True)
        self.register_buffer("causal", torch.ones(2 * [len(self.positions)], dtype=torch.bool).tril(), persistent=False)

    def forward(self, prompt: Tensor, tokens: Tensor) -> Tensor:
        length = tokens.shape[1] + 1
        x = torch.cat([prompt[:, None].float(), self.words(tokens.clamp(min=0))], 1) + self.positions[:length]
        return self.stack(x, self.causal[:length, :length])[:, 1:]

    def logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.words.weight)


class Cvae(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings, width, narrow = settings, settings.width, min(settings.width, 128)
        self.user, self.item = nn.Embedding(settings.users, width), nn.Embedding(settings.items, width)
        self.levels = nn.Parameter(torch.zeros(5, width))
        self.rating_head = nn.Sequential(nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, 1))
        self.decoder, self.text_input = Gpt2(settings), nn.Linear(width, width)
        self.text_encoder = Transformer(settings, settings.encoder_layers, activation=nn.GELU())
        self.prior, self.recognition = LatentEncoder(3 * width, settings), LatentEncoder(4 * width, settings)
        self.reconstruction, self.dropout = Reconstruction(settings), nn.Dropout(settings.dropout)
        signal = settings.latent_widths[-1]
        self.bag = nn.ModuleList(
            nn.Sequential(nn.Linear(signal, narrow), nn.GELU("tanh"), nn.Linear(narrow, settings.vocabulary))
            for _ in range(2)
        )
        self.register_buffer("statistic", torch.zeros(sum(settings.latent_widths)))
        self.register_buffer("positions", sinusoids(settings.max_tokens + 1, width), persistent=False)

    def pair(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the two IDs' vectors, and the predicted rating."""
        pair = torch.cat([self.user(batch["user"]), self.item(batch["item"])], -1) * self.settings.width**0.5
        return pair, self.settings.mean_rating + self.settings.star * self.rating_head(pair)[:, 0].float()

    def inputs(self, pair: Tensor, rating: Tensor) -> Tensor:
        level = ((rating - self.settings.lowest_rating) / self.settings.star).clamp(0, 4)
        shares = (1 - (level[:, None] - torch.arange(5, device=level.device)).abs()).relu()
        return torch.cat([pair, (shares @ self.levels).float()], -1)

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        settings, words, weight = self.settings, batch["words"], batch["weight"]
        tokens, real = functional.pad(words[:, :-1], (1, 0), value=settings.bos), words != PAD
        pair, predicted = self.pair(batch)
        y = self.dropout(self.inputs(pair, batch["rating"]))
        x = self.text_input(self.decoder.words(tokens.clamp(min=0))) * settings.width**0.5 + self.positions
        # A row that only fills the batch has no words, and must still see something.
        seen = functional.pad(real[:, 1:], (1, 0), value=True)[:, None, None]
        (signal, p), (state, q) = self.prior(y), self.recognition(torch.cat([self.text_encoder(x, seen)[:, 0], y], -1))
        z = q.mean + q.log_std.exp() * (batch["noise"] if "noise" in batch else torch.randn_like(q.mean))
        logits = self.decoder.logits(self.decoder(self.reconstruction(signal, z), tokens))
        statistic = self.statistic
        if self.training:
            statistic = statistic.lerp((weight[:, None] * z).sum(0) / weight.sum(), settings.epsilon)
            self.statistic = statistic.detach()
        groups = torch.stack([kl.sum() for kl in (weight[:, None] * q.kl(p)).split(settings.latent_widths, -1)])
        from_prior, from_text = self.bag[0](signal).log_softmax(-1), self.bag[1](state).log_softmax(-1)
        word_kl = functional.kl_div(from_prior, from_text.detach(), reduction="none", log_target=True).sum(-1)
        return {
            "text": functional.cross_entropy(logits.flatten(0, 1), words.flatten(), ignore_index=PAD),
            "rating": rating_loss(predicted, batch, settings),
            "kl": groups.maximum(settings.free_nats * weight.sum()).sum() / real.sum(),
            "fdis": (weight[:, None] * Gaussian(statistic, q.log_std).kl(p)).sum() / real.sum(),
            "prior_words": bag_loss(from_prior, words, settings),
            "recognition_words": bag_loss(from_text, words, settings),
            "word_kl": (weight * word_kl).sum() / weight.sum(),
        }

    def prompt(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the decoder's first input, through the prior alone, and the ratings."""
        pair, rating = self.pair(batch)
        signal, p = self.prior(self.inputs(pair, rating))
        return self.reconstruction(signal, p.mean), rating

    def greedy(self, batch: Batch) -> Tensor:
        prompt, tokens = self.prompt(batch)[0], torch.full_like(batch["user"], self.settings.bos)[:, None]
        for _ in range(self.settings.max_tokens):
            logits = self.decoder.logits(self.decoder(prompt, tokens)[:, -1])
            tokens = torch.cat([tokens, best_word(logits, self.settings)[:, None]], 1)
        return tokens[:, 1:]

    def start(self, batch: Batch) -> tuple[list[Cache], Tensor]:
        decoder, (prompt, rating) = self.decoder, self.prompt(batch)
        return decoder.stack.start(prompt[:, None].float() + decoder.positions[:1], decoder.causal)[0], rating

    def step(self, token: Tensor, number: Tensor, caches: Sequence[Cache]) -> Tensor:
        decoder, place = self.decoder, number + 1
        x = decoder.words(token[:, None]) + decoder.positions[place]
        hidden = decoder.stack(x, decoder.causal[place], None, caches, place)
        return best_word(decoder.logits(hidden[:, 0]), self.settings)

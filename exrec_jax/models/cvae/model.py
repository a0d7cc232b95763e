"""The CVAE's settings and its objective (Eq. 17)."""

import dataclasses
from typing import Annotated, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from pydantic import Field

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.models.cvae.blocks import Gaussian, LatentEncoder, Reconstruction, encode
from exrec_jax.models.interface import (
    Count,
    Dimensions,
    IdTable,
    MayChange,
    Model,
    Share,
    Stage,
    Terms,
    Weight,
    per_row,
    per_word,
    require_even_heads,
)
from exrec_jax.models.pepler import PrefixedConfig, PrefixedLM, lower_layers
from exrec_jax.nn.language_models import CausalLM, gpt2_architecture
from exrec_jax.nn.layers import Dense, RatingEmbedding, RatingHead
from exrec_jax.nn.output import bag_of_words_loss
from exrec_jax.nn.packing import Dropout, Layout, dropout_seed
from exrec_jax.nn.transformer import Architecture, Cache, Transformer, sinusoids

# A bias moves by about the table's learning rate each time that its ID is met, and must reach the size of a star.
_BIAS_GAIN = 10.0
_TEMPERATURE = 0.1


@dataclasses.dataclass(frozen=True)
class CvaeConfig(PrefixedConfig):
    """The loss is L_rec + alpha sum_j L_dis^j + beta L_CSS (Eq. 17), and the two terms that have a `_weight`."""

    width: Count = 768  # The hidden size of both Transformers, and the size of the embeddings e_u, e_i and e_r.
    heads: Count = 12  # The attention heads of both Transformers.
    layers: Count = 2  # The decoder's depth, unless it is pretrained.
    encoder_layers: Count = 2  # The depth of the Transformer whose first output C stands for the text.
    feed_forward: Count = 3072  # The inner width of both Transformers' feed-forward layers.
    dropout: Share = 0.1  # The rate in both Transformers, and on y = [e_u, e_i, e_r].
    plain_widths: tuple[Count, ...] = (384, 192, 96)  # The size of h after each of the first n_d blocks (Eq. 6).
    # The size of mu, log sigma and h after each of the last n_s blocks, and so of each latent group z^j (Eq. 7).
    latent_widths: Annotated[tuple[Count, ...], Field(min_length=1)] = (48, 24, 12)
    # Factor disentanglement (Eqs. 9 to 11), or the loss of Chen et al. (2018) in its place.
    disentanglement: Literal["fdis", "total_correlation", "none"] = "fdis"
    # Condition signal self-regularisation (Eqs. 13 and 14), or one of Fig. 7's losses in its place.
    regulariser: Literal["css", "simcse", "contrastive", "none"] = "css"
    alpha: Weight = 0.5  # alpha, the weight of each group's KL divergence L_dis^j (Eq. 12). The paper gives no value.
    beta: Weight = 1.0  # beta, the weight of the regulariser L_CSS (Eq. 17).
    gamma: Weight = 0.8  # gamma_1 = gamma_2 = gamma_3, the weights of the three terms of L_CSS (Eq. 14).
    # epsilon, the share of each batch in the running statistic z-bar (Eq. 11). The paper gives no value.
    epsilon: Annotated[float, Field(gt=0, le=1)] = 0.1
    disentanglement_weight: Weight = 0.05  # Not in the paper: the weight of the disentanglement term.
    free_nats: Weight = 0.5  # Not in the paper: a group's mean KL is not pressed below this (free bits).
    # Not in the paper: rates by an MLP on e_u and e_i, or by a bias for each user and item, which overfits far less.
    rating: Literal["mlp", "biases"] = "mlp"
    rating_weight: Weight = 1.0  # Not in the paper: the weight of the rating head's squared error.
    block_rate_share: Weight = 1.0  # Not in the paper: the share of the learning rate for the three stacks of blocks.
    shortcuts: bool = False  # Not in the paper: linear paths from y to the condition signal, and on to the decoder.
    # Generation samples z from the prior p(z | y). The paper takes its mean.
    sample_prior: Annotated[bool, MayChange.ALWAYS] = False

    reads_keywords: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_even_heads(self.width, self.heads)

    @property
    def reads_rating(self) -> bool:
        return True

    def build(self, dimensions: Dimensions, dtype: str) -> Model:
        return Cvae(self, dimensions, dtype)

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        tables = {"user": IdTable("user", self.width, 0.02), "item": IdTable("item", self.width, 0.02)}
        if self.rating == "biases":
            tables |= {"user_bias": IdTable("user", 1, 0), "item_bias": IdTable("item", 1, 0)}
        return tables

    def learning_rate_share(self, path: str) -> float:
        return self.block_rate_share if path.startswith(("prior/", "recognition/", "reconstruction/")) else 1.0

    def stages(self) -> tuple[Stage, ...]:
        weights = {"text": 1.0, "rating": self.rating_weight, "kl": self.alpha}
        if self.disentanglement != "none":
            weights[self.disentanglement] = self.disentanglement_weight
        if self.regulariser == "css":
            weights |= dict.fromkeys(("prior_words", "recognition_words", "word_kl"), self.beta * self.gamma)
        elif self.regulariser != "none":
            weights[self.regulariser] = self.beta
        validation_weights = {"inference_text": 1, "rating": self.validation_rating_weight}
        return (Stage("joint", weights, validation_weights, lower_layers(self.frozen_layers)),)


def gaussian_kl(q: Gaussian, p: Gaussian) -> Float[Array, " B"]:
    """KL(q || p) between diagonal Gaussians (Eq. 12)."""
    log_ratio = q.log_std - p.log_std
    distance = (q.mean - p.mean) * jnp.exp(-p.log_std)
    return (0.5 * (jnp.exp(2 * log_ratio) + distance**2 - 1) - log_ratio).sum(-1)


def statistic_kl(statistic: Float[Array, " Z"], q: Gaussian, p: Gaussian) -> Float[Array, " B"]:
    """The term of Eqs. 9 to 11: the same KL, with the running statistic in place of the row's posterior mean."""
    return gaussian_kl(Gaussian(jnp.broadcast_to(statistic, q.mean.shape), q.log_std), p)


def categorical_kl(q_logits: Float[Array, "B V"], p_logits: Float[Array, "B V"]) -> Float[Array, " B"]:
    """KL(q || p) between two distributions over words (Eq. 14)."""
    return optax.losses.kl_divergence_with_log_targets(jax.nn.log_softmax(p_logits), jax.nn.log_softmax(q_logits))


def total_correlation(z: Float[Array, "B Z"], q: Gaussian, real: Bool[Array, " B"]) -> Float[Array, " B"]:
    """log q(z) - sum_d log q(z_d) (Chen et al., 2018), with the batch's mixture of posteriors standing for q."""
    log_density = -0.5 * ((z[:, None] - q.mean) * jnp.exp(-q.log_std)) ** 2 - q.log_std
    log_share = jnp.where(real, -jnp.log(jnp.maximum(real.sum(), 1)), -1e30)
    joint = jax.nn.logsumexp(log_density.sum(-1) + log_share, 1)
    return joint - jax.nn.logsumexp(log_density + log_share[:, None], 1).sum(-1)


def contrastive(a: Float[Array, "B H"], b: Float[Array, "B H"], real: Bool[Array, " B"]) -> Float[Array, " B"]:
    """InfoNCE on cosines: a row's two views are its positive pair, and the other rows are negatives."""
    a, b = (x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-12) for x in (a, b))
    logits = a @ b.T / _TEMPERATURE
    return jax.nn.logsumexp(jnp.where(real, logits, -1e9), 1) - jnp.diagonal(logits)


class Cvae(PrefixedLM):
    def setup(self) -> None:
        config, dimensions = self.config, self.dimensions
        sizes = (config.width, config.heads, config.feed_forward, config.dropout)
        if dimensions.pretrained:
            self.decoder = dimensions.pretrained.module(config.dropout, self.dtype, config.lora_rank)
        else:
            positions = 2 + dimensions.keyword_tokens + dimensions.max_tokens
            shape = gpt2_architecture(config.layers, *sizes, self.dtype)
            self.decoder = CausalLM(shape, dimensions.vocabulary, positions)
        self.text_input = Dense(self.decoder.shape.width, config.width, self.dtype)
        self.text_encoder = Transformer(Architecture(config.encoder_layers, *sizes, "gelu", dtype=self.dtype))
        stacks = (config.plain_widths, config.latent_widths)
        self.recognition = LatentEncoder(config.width, *stacks)
        self.prior = LatentEncoder(config.width, *stacks)
        self.reconstruction = Reconstruction((self.decoder.shape.width, *config.plain_widths, *config.latent_widths))
        if config.shortcuts:
            self.to_signal, self.to_token = nn.Dense(config.latent_widths[-1]), nn.Dense(self.decoder.shape.width)
        self.rating_embedding = RatingEmbedding(config.width, 0.2)
        self.rating_head = RatingHead(config.width, activation=nn.tanh)
        self.dropout = [Dropout(config.dropout) for _ in range(2)]
        if config.regulariser == "css":
            self.bag = [
                nn.Sequential([nn.Dense(min(config.width, 128)), nn.gelu, nn.Dense(self.decoder.vocabulary)])
                for _ in range(2)
            ]
        if config.disentanglement == "fdis":
            self.statistic = self.variable("state", "statistic", jnp.zeros, sum(config.latent_widths))

    def pair(self, condition: Condition) -> Float[Array, "B D"]:
        return jnp.concatenate([condition.vectors["user"], condition.vectors["item"]], -1) * self.config.width**0.5

    def predict_rating(self, condition: Condition) -> Float[Array, " B"]:
        if self.config.rating == "biases":
            return self.to_rating(_BIAS_GAIN * (condition.vectors["user_bias"] + condition.vectors["item_bias"])[:, 0])
        return self.to_rating(self.rating_head(self.pair(condition)))

    def inputs(self, condition: Condition, rating: Float[Array, " B"]) -> Float[Array, "B D"]:
        """y = [user, item, rating]."""
        return jnp.concatenate([self.pair(condition), self.rating_embedding(self.on_unit_scale(rating))], -1)

    def encode(self, y: Float[Array, "B D"], summary: Array | None = None) -> list[tuple[Array, list[Gaussian]]]:
        """Returns the condition signal with p(z | y) and, given the text's summary, the state with q(z | x, y)."""
        inputs = [y] if summary is None else [y, jnp.concatenate([summary, y], -1)]
        (signal, groups), *posterior = encode([self.prior, self.recognition][: len(inputs)], inputs)
        return [(signal + self.to_signal(y) if self.config.shortcuts else signal, groups), *posterior]

    def summarise(self, condition: Condition, target: Target, seed: Array | None) -> Float[Array, "B D"]:
        """C, the first output of a Transformer that reads the text in both directions."""
        tokens, budget = self.shift_right(target), condition.budget
        prefix_length = 1 + bool(self.dimensions.pretrained) + condition.keywords.shape[1]
        layout = Layout.of(tokens >= 0, budget.groups, budget.words, seed).like_one_longer_by(prefix_length)
        x = self.text_input(layout.pack(self.decoder.words.embed(tokens))) * self.config.width**0.5
        x += sinusoids(tokens.shape[1], self.config.width)[layout.places() % tokens.shape[1]]
        return self.text_encoder.first_states(x, layout)

    def prior_prompt(self, condition: Condition, sample: bool) -> Float[Array, "B P D"]:
        """The decoder's prompt at inference, through the prior alone."""
        rating = self.rating_to_explain(condition, self.predict_rating(condition))
        signal, groups = self.encode(self.inputs(condition, rating))[0]
        z = _joined(groups).mean
        if sample:
            noise = jax.vmap(lambda seed: jax.random.normal(jax.random.key(seed), z.shape[1:]))(condition.seed)
            z = _joined(groups).sample(noise)
        return self.prompt(signal, z)

    def prompt(self, signal: Float[Array, "B H"], z: Float[Array, "B Z"]) -> Float[Array, "B P D"]:
        token = self.reconstruction(signal, self.grouped(z))[:, None]
        if self.config.shortcuts:
            token += self.to_token(signal)[:, None]
        if not self.dimensions.pretrained or self.dimensions.pretrained.first_token is not None:
            return token
        # A pretrained GPT-2 parks idle attention on its first place and takes nothing from what stands there.
        return jnp.concatenate([self.decoder.words.embed(jnp.full((len(z), 1), self.dimensions.eos)), token], 1)

    def grouped(self, z: Float[Array, "B Z"]) -> list[Array]:
        widths = self.config.latent_widths
        return jnp.split(z, [sum(widths[:count]) for count in range(1, len(widths))], -1)

    def start(self, condition: Condition) -> tuple[None, Cache]:
        return self.start_from(self.prior_prompt(condition, self.config.sample_prior), condition)

    def latents(self, condition: Condition, target: Target) -> tuple[Array, Array, list[Array]]:
        """Returns the condition signal, the recognition state and each group's posterior mean, for `analyze`."""
        y, summary = self.inputs(condition, target.rating), self.summarise(condition, target, None)
        (signal, _), (state, groups) = self.encode(y, summary)
        return signal, state, [group.mean for group in groups]

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        seed, y = dropout_seed(key, train), self.inputs(condition, target.rating)
        summary = self.summarise(condition, target, seed)
        (signal, priors), (state, posteriors) = self.encode(self.dropout[0](y, seed), summary)
        q = _joined(posteriors)
        z = q.sample(jax.random.normal(jax.random.fold_in(key, 1), q.mean.shape))
        terms = {
            "text": self.text_term(self.prompt(signal, z), condition, target, seed),
            "rating": self.rating_term(self.predict_rating(condition), target),
            **self.divergences(posteriors, priors, z, target),
            **self.regularisers(y, signal, state, target, seed),
        }
        if not train:
            terms["inference_text"] = self.text_term(self.prior_prompt(condition, False), condition, target, None)
        return terms

    def divergences(self, posteriors: list[Gaussian], priors: list[Gaussian], z: Array, target: Target) -> Terms:
        """Each group's KL is logged in nats for a row. Those in the loss are divided by the words, as the text is."""
        config, q = self.config, _joined(posteriors)
        kls = [gaussian_kl(*pair) for pair in zip(posteriors, priors, strict=True)]
        terms = {f"kl_{number}": per_row(kl, target) for number, kl in enumerate(kls, 1)}
        # Below `free_nats` for the batch's mean a group is not pressed further, so that none collapses.
        floored = jnp.stack([jnp.maximum(term.total, config.free_nats * term.count) for term in terms.values()])
        terms["kl"] = per_word(floored.sum(), target.words)
        if config.disentanglement == "fdis":
            batch_mean = target.weight @ z / jnp.maximum(target.weight.sum(), 1)
            statistic = self.statistic.value
            # It starts at zero. Were it updated here too, drawing the first weights would run the whole network.
            if self.is_mutable_collection("state") and not self.is_initializing():
                statistic = self.statistic.value = (1 - config.epsilon) * statistic + config.epsilon * batch_mean
            terms["fdis"] = per_word(target.weight @ statistic_kl(statistic, q, _joined(priors)), target.words)
        elif config.disentanglement == "total_correlation":
            total = target.weight @ total_correlation(z, q, target.weight > 0)
            terms["total_correlation"] = per_word(total, target.words)
        return terms

    def regularisers(self, y: Array, signal: Array, state: Array, target: Target, seed: Array | None) -> Terms:
        """CSS (Eqs. 13 and 14), or one of the contrastive losses that the paper compares it with."""
        kind = self.config.regulariser
        if kind == "none":
            return {}
        if kind != "css":
            other = self.encode(self.dropout[1](y, seed))[0][0] if kind == "simcse" else state
            return {kind: per_row(contrastive(signal, other, target.weight > 0), target)}
        words, from_prior, from_text = self.bag_of_words(target), self.bag[0](signal), self.bag[1](state)
        return {
            "prior_words": per_word(bag_of_words_loss(from_prior, words), words),
            "recognition_words": per_word(bag_of_words_loss(from_text, words), words),
            # The recognition network is the teacher here, and must not be pulled towards the prior.
            "word_kl": per_row(categorical_kl(jax.lax.stop_gradient(from_text), from_prior), target),
        }


def _joined(groups: list[Gaussian]) -> Gaussian:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, -1), *groups)

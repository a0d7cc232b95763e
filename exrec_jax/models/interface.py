"""What the trainer and the samplers ask of a model. The members that docs/research.md lists are public."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from exrec_jax.data.batching.batches import Condition, Target
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn.layers import is_adapter
from exrec_jax.nn.pretrained.families import Family, PretrainedShape
from exrec_jax.system.errors import InputError

Count = Annotated[int, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class MayChange(enum.Flag):
    """In a config field's annotation, the uses of a run in which it may differ from the stored value."""

    ON_RESUME = enum.auto()
    ON_EVALUATE = enum.auto()
    ON_LOAD = enum.auto()
    FOR_SCORING = ON_RESUME | ON_EVALUATE
    ALWAYS = ON_RESUME | ON_EVALUATE | ON_LOAD


class Term(NamedTuple):
    """One part of a loss. Sums and counts add up over batches and devices, where means would not."""

    total: Array
    count: Array  # type: ignore[assignment]


Terms = dict[str, Term]


@dataclasses.dataclass(frozen=True)
class Dimensions:
    """What a model needs to know of its training data."""

    users: int
    items: int
    vocabulary: int
    bos: int
    eos: int
    max_tokens: int
    keyword_tokens: int
    lowest_rating: float
    highest_rating: float
    mean_rating: float
    pretrained: PretrainedShape | None = None


@dataclasses.dataclass(frozen=True)
class IdTable:
    """Vectors for users or items. The trainer keeps them outside the module and updates only the rows of a batch."""

    of: Literal["user", "item"]
    width: int
    limit: float = 0.1


BIAS_TABLES = {"user_bias": IdTable("user", 1, 0), "item_bias": IdTable("item", 1, 0)}
# A bias moves by about the table's learning rate each time that its ID is met, and must reach the size of a star.
_BIAS_GAIN = 10.0


@dataclasses.dataclass(frozen=True)
class Stage:
    """A period of training. Parameters are named by path, such as "params/decoder/positions" and "tables/user"."""

    name: str
    weights: Mapping[str, float]  # The loss is this weighted sum of the terms' means.
    validation_weights: Mapping[str, float]  # This one, on validation rows, drives the rate and picks the best weights.
    frozen: tuple[str, ...] = ()  # Starts of the paths that stay as they are.


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """The `model` section of a config. A subclass declares its inputs and builds its module."""

    name: str = ""  # The model's module in this package, or the name of the user's file.
    # The columns of a row that the model is given as keywords: k_1, k_2 in Diffusion-EXR.
    keywords: Literal["none", "feature", "feature_opinion"] = "none"
    keyword_dropout: Share = 0.0  # The share of training rows whose keywords are hidden.

    reads_keywords: ClassVar[bool] = False
    families: ClassVar[tuple[Family, ...]] = ()  # The kinds of pretrained model that it can be built on.

    def __post_init__(self) -> None:
        if self.keywords != "none" and not self.reads_keywords:
            raise InputError(f"The model {self.name!r} takes no keywords; leave model.keywords at 'none'.")

    @property
    def keyword_columns(self) -> tuple[str, ...]:
        return () if self.keywords == "none" else tuple(self.keywords.split("_"))

    @property
    def reads_history(self) -> bool:
        return False

    @property
    def reads_rating(self) -> bool:
        return False

    @property
    def predicts_rating(self) -> bool:
        return True

    @property
    def pretrained_name(self) -> str | None:
        """The checkpoint that supplies the tokenizer and the first values of some modules."""
        return None

    def is_pretrained(self, path: str) -> bool:
        """Whether the parameter at `path` lies in one of those modules."""
        return self.pretrained_name is not None and path.startswith(("words/", "encoder/", "decoder/"))

    def is_fixed(self, path: str) -> bool:
        """Whether it keeps its pretrained value in every stage, so that checkpoints can do without it."""
        return False

    def build(self, dimensions: Dimensions, dtype: str) -> "Model":
        raise NotImplementedError

    def tables(self, dimensions: Dimensions) -> dict[str, IdTable]:
        raise NotImplementedError

    def learning_rate_share(self, path: str) -> float:
        """Returns the share of the learning rate at which the parameter at `path` learns."""
        return 1.0

    def stages(self) -> tuple[Stage, ...]:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class PretrainedConfig(ModelConfig):
    """The settings of a model that may start from a pretrained one, whose sizes then replace its own."""

    # By Hugging Face name or folder. On resuming, only another copy of the same model will do.
    pretrained: Annotated[str | None, MayChange.ON_RESUME] = None
    # How many lower blocks stay fixed: the decoder's, with its embeddings, or in a T5 the encoder's.
    frozen_layers: Annotated[int, Field(ge=0)] = 0
    # Above 0, the pretrained weights stay fixed, and adapters of this rank train beside its queries and values.
    lora_rank: Annotated[int, Field(ge=0)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lora_rank and not self.pretrained:
            raise InputError("model.lora_rank adapts a pretrained model. Set model.pretrained, or leave the rank at 0.")

    @property
    def pretrained_name(self) -> str | None:
        return self.pretrained

    def is_fixed(self, path: str) -> bool:
        return self.lora_rank > 0 and self.is_pretrained(path) and not is_adapter(path)


class Model(nn.Module):
    """A pure Flax module. State other than parameters lies in the collection "state"."""

    config: Any
    dimensions: Dimensions
    dtype: str

    def loss(self, condition: Condition, target: Target, key: PRNGKeyArray, train: bool) -> Terms:
        """Returns named terms, "text" among them.

        If "text" uses what generation lacks (noise, a posterior, the true rating), then with `train` off the terms
        also hold "inference_text": the same loss as generation would meet it.
        """
        raise NotImplementedError

    def start(self, condition: Condition) -> tuple[Any, Any]:
        """Returns what stays fixed during decoding, and the first carry. Arrays are scalars or start with the batch."""
        raise NotImplementedError

    def step(self, memory: Any, carry: Any, token: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        """Reads one token, at first the start token, and returns the next one's logits."""
        raise NotImplementedError

    def predict_rating(self, condition: Condition) -> Float[Array, " B"]:
        raise NotImplementedError

    @nn.nowrap
    def shift_right(self, target: Target) -> Int[Array, "B L"]:
        """Returns the token that precedes each of the target's words, with padding in the same places."""
        tokens = jnp.pad(target.words[:, :-1], ((0, 0), (1, 0)), constant_values=self.dimensions.bos)
        return jnp.where(target.words == PAD, PAD, tokens)

    @nn.nowrap
    def next_word_term(self, logits: Float[Array, "B L V"], target: Target) -> Term:
        """The cross-entropy of the target's words, without the padding."""
        chosen = target.words[..., None] == jnp.arange(logits.shape[-1])
        return per_word(-jnp.where(chosen, jax.nn.log_softmax(logits.astype(jnp.float32)), 0).sum(), target.words)

    @nn.nowrap
    def bag_of_words(self, target: Target) -> Int[Array, "B L"]:
        """Returns the target's words without the end token."""
        return jnp.where(target.words == self.dimensions.eos, PAD, target.words)

    @nn.nowrap
    def rating_to_explain(self, condition: Condition, predicted: Float[Array, " B"]) -> Float[Array, " B"]:
        """Returns the rating to explain: the one that the condition gives, or else the model's own."""
        return jnp.where(condition.has_rating, condition.rating, predicted)

    @nn.nowrap
    def on_unit_scale(self, rating: Float[Array, " B"]) -> Float[Array, " B"]:
        span = self.dimensions.highest_rating - self.dimensions.lowest_rating
        return jnp.clip((rating - self.dimensions.lowest_rating) / (span or 1), 0, 1)

    @nn.nowrap
    def to_rating(self, deviation: Float[Array, " B"]) -> Float[Array, " B"]:
        """Turns a head's output into a rating, so that it starts at the mean and trains alike on any scale."""
        return self.dimensions.mean_rating + self._star() * deviation.astype(jnp.float32)

    @nn.nowrap
    def rating_from_biases(self, condition: Condition) -> Float[Array, " B"]:
        """For a model whose tables include `BIAS_TABLES`."""
        return self.to_rating(_BIAS_GAIN * (condition.vectors["user_bias"] + condition.vectors["item_bias"])[:, 0])

    @nn.nowrap
    def rating_term(self, predicted: Float[Array, " B"], target: Target) -> Term:
        """The squared error, measured as on a scale from 1 to 5."""
        return per_row(((predicted - target.rating) / self._star()) ** 2, target)

    @nn.nowrap
    def _star(self) -> float:
        return (self.dimensions.highest_rating - self.dimensions.lowest_rating) / 4 or 1.0


def per_row(values: Float[Array, " B"], target: Target) -> Term:
    return Term((values * target.weight).sum(), target.weight.sum())


def per_word(total: Float[Array, ""], words: Int[Array, "B L"]) -> Term:
    return Term(total, (words != PAD).sum().astype(jnp.float32))


def require_even_heads(width: int, heads: int) -> None:
    if width % heads:
        raise InputError(f"model.width ({width}) must be a multiple of model.heads ({heads}); change one of them.")

"""Every config key outside `model`, with its default. A key is fixed by training unless its type says otherwise."""

import dataclasses
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from exrec_jax.models.interface import Count, MayChange, ModelConfig, Share, Weight
from exrec_jax.models.registry import GROUNDED
from exrec_jax.models.supplied import is_file_name, supplied
from exrec_jax.system.errors import InputError

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Whole = Annotated[int, Field(ge=0, lt=2**31)]
Optimizer = Literal["sgd", "adamw"]
Extra = Literal["entailed", "fit", "bertscore", "meteor", "relevance", "polarity", "subjectivity", "grammar"]

# In place of a pretrained encoder's name: sentences are compared by their words, and nothing is downloaded.
LEXICAL = "lexical"

T = TypeVar("T")
OnResume = Annotated[T, MayChange.ON_RESUME]
OnEvaluate = Annotated[T, MayChange.ON_EVALUATE]
ForScoring = Annotated[T, MayChange.FOR_SCORING]
Always = Annotated[T, MayChange.ALWAYS]


@dataclasses.dataclass(frozen=True)
class DataConfig:
    path: OnResume[str | None] = None
    events: OnResume[tuple[str, ...]] = ()
    split_index: OnResume[Count | None] = None
    max_words: Annotated[int, Field(gt=1, le=200)] = 15
    max_tokens: Annotated[int, Field(gt=1, le=400)] = 24
    vocabulary_size: Count = 20_000


@dataclasses.dataclass(frozen=True)
class PersonaConfig:
    query: OnEvaluate[Literal["history", "oracle", "planned"]] = "history"
    encoder: Always[str] = "auto"  # After training, only another copy of the same model will do.
    sentences: Annotated[int, Field(gt=0, le=50)] = 5
    user_sentences: Whole | None = None


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    batch_size: Count = 128
    max_epochs: OnResume[Count] = 100
    max_steps: OnResume[Count | None] = None
    optimizer: Optimizer = "sgd"
    learning_rate: OnResume[Positive] = 1.0
    weight_decay: Weight = 0.0
    clip_norm: Positive | None = 1.0
    warmup_steps: Whole = 0
    decay: Literal["none", "linear"] = "none"
    pretrained_rate_share: Positive = 1.0
    table_optimizer: Optimizer | None = None
    table_learning_rate: OnResume[Positive | None] = None
    table_weight_decay: Weight = 0.0
    id_dropout: Share = 0.01
    condition_dropout: Share = 0.0
    plateau_factor: Annotated[float, Field(gt=0, le=1)] = 0.8
    plateau_limit: OnResume[Count] = 10
    plateau_reference: Literal["best", "previous"] = "best"
    plateau_threshold: Share = 0.0
    accumulation_steps: OnResume[Count] = 1
    dtype: OnResume[Literal["float32", "bfloat16", "auto"]] = "float32"
    checkpoint_every_steps: OnResume[Count] = 1000
    log_every_steps: OnResume[Count] = 50
    tensorboard: OnResume[bool] = True
    profile: OnResume[bool] = False


@dataclasses.dataclass(frozen=True)
class DecodeConfig:
    sampler: Literal["greedy", "beam", "sample", "diffusion"] = "greedy"
    block_repeats: bool = False
    guidance: Weight = 0.0
    beam_size: Annotated[int, Field(gt=0, le=64)] = 4
    samples: Annotated[int, Field(gt=0, le=64)] = 1
    temperature: Positive = 0.8
    top_k: Count = 40
    diffusion_steps: Count = 50
    diffusion_update: Literal["renoise", "ddpm", "ddim"] = "renoise"
    diffusion_estimate: Literal["expected", "nearest"] = "nearest"
    diffusion_temperature: Positive = 0.01


@dataclasses.dataclass(frozen=True)
class GroundingConfig:
    # A folder with a copy of the encoder on which the reader is built, or "auto" for the one on the Hub.
    encoder: Always[str] = "auto"
    topics: OnEvaluate[tuple[str, ...]] = ()  # The shop's own topics, in place of those found in the reviews.
    # An instruction model of the Llama family, which words claims at indexing time.
    writer: OnEvaluate[str | None] = None
    written_claims: OnEvaluate[Count] = 3  # How many claims of each item and stance the writer words.
    # The entailment model that checks all that a model wrote.
    checker: Annotated[str, MayChange.ON_EVALUATE | MayChange.ON_LOAD] = "cross-encoder/nli-MiniLM2-L6-H768"
    drafts: Always[bool] = True  # Whether a network's own sentence is shown where it passes the check.
    check: Always[bool] = True  # False shows a planned sentence unchecked, to measure the network alone.
    quote: Always[bool] = True  # Whether to quote where no written sentence passed. If not, the answer is declined.

    def __post_init__(self) -> None:
        if self.encoder == LEXICAL:
            raise InputError(
                "grounding.encoder=lexical is gone, since a trained model now reads the reviews. Leave the key out. "
                "For a machine without a network, `exrec bundle --config` gathers the model."
            )


@dataclasses.dataclass(frozen=True)
class EvalConfig:
    keywords: Literal["auto", "given", "none"] = "auto"
    rating: Literal["predicted", "given"] = "predicted"
    protocol: Literal["peter", "standard"] = "peter"
    extras: tuple[Extra, ...] = ()
    batch_size: Count = 128


@dataclasses.dataclass(frozen=True)
class ShardingConfig:
    mode: Literal["data", "fsdp"] = "data"
    multihost: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """A run's settings. As it stands it describes a run without a network, which explains by claims alone."""

    name: OnResume[str] = "run"
    seed: OnEvaluate[Whole] = 0
    data: DataConfig = DataConfig()
    persona: PersonaConfig | None = None
    train: TrainConfig = TrainConfig()
    decode: Always[DecodeConfig] = DecodeConfig()
    grounding: GroundingConfig | None = None
    eval: ForScoring[EvalConfig] = EvalConfig()
    sharding: ForScoring[ShardingConfig] = ShardingConfig()

    @property
    def network(self) -> "NetworkConfig | None":
        """This config, if its run has a network."""
        return self if isinstance(self, NetworkConfig) else None

    @property
    def model_name(self) -> str:
        return GROUNDED

    @property
    def model_hash(self) -> str | None:
        """The SHA-256 of the file that defines the model, if it is a user's own."""
        return supplied(self.model_name).digest if is_file_name(self.model_name) else None

    @property
    def generates(self) -> bool:
        """Whether answers need a network."""
        return False

    @property
    def predicts_rating(self) -> bool:
        return True

    @property
    def follows_rating(self) -> bool:
        return True

    @property
    def follows_keywords(self) -> bool:
        return True

    @property
    def oracle(self) -> bool:
        return self.persona is not None and self.persona.query == "oracle"

    @property
    def planned(self) -> bool:
        """Whether the network's histories are the sentences of the claim that is chosen for a request."""
        return self.persona is not None and self.persona.query == "planned"

    @property
    def given_keywords(self) -> tuple[str, ...]:
        """The columns of a held-out row that scoring passes as keywords."""
        return ("feature",) if self.eval.keywords == "given" else ()

    @property
    def sees(self) -> list[str]:
        """What the model is given of a held-out row itself."""
        return ["rating"] * (self.eval.rating == "given") + list(self.given_keywords) + ["reference"] * self.oracle


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkConfig(Config):
    """The settings of a run that trains a network. With `grounding`, it has claims too."""

    model: ModelConfig

    def __post_init__(self) -> None:
        if self.decode.sampler == "diffusion" and not getattr(self.model, "diffusion", False):
            raise InputError(
                "decode.sampler='diffusion' needs a model trained with noise, such as small_diffusion. "
                "For this one choose greedy, beam or sample."
            )
        if self.eval.keywords == "given" and not self.model.keyword_columns:
            raise InputError("eval.keywords='given' needs a model that was trained with them: set model.keywords.")
        if self.eval.rating == "given" and not self.follows_rating:
            raise InputError(f"eval.rating='given' has no use: this {self.model.name} model is not told a rating.")
        if self.grounding and self.oracle:
            raise InputError("grounding answers from training sentences alone. Leave persona.query at 'history'.")
        if self.grounding and not self.grounding.check and not self.planned:
            raise InputError(
                "grounding.check=false needs persona.query='planned'. For another network's unchecked sentences, "
                "leave every grounding.* key out."
            )

    @property
    def model_name(self) -> str:
        return self.model.name

    @property
    def generates(self) -> bool:
        return self.grounding is None or self.grounding.drafts

    @property
    def predicts_rating(self) -> bool:
        return self.model.predicts_rating or self.grounding is not None

    @property
    def follows_rating(self) -> bool:
        return self.model.reads_rating or self.grounding is not None

    @property
    def follows_keywords(self) -> bool:
        return self.model.keywords != "none" or self.model.reads_history or self.grounding is not None

    @property
    def given_keywords(self) -> tuple[str, ...]:
        always_had_them = self.model.keyword_dropout == 0 and self.grounding is None
        given = self.eval.keywords == "given" or (self.eval.keywords == "auto" and always_had_them)
        return self.model.keyword_columns if given else ()

"""The packages and pretrained models that a config needs, so that a job can miss them before it trains."""

from exrec_jax.config.schema import Config
from exrec_jax.evaluation import bertscore
from exrec_jax.evaluation.metrics.meaning import ENTAILMENT_JUDGE, FIT_JUDGE
from exrec_jax.nn.pretrained import hub
from exrec_jax.nn.pretrained.encoders import MINILM
from exrec_jax.runs.pins import named_models
from exrec_jax.system.errors import InputError
from exrec_jax.system.packages import check_installed

_JUDGES = {"relevance": [MINILM], "entailed": [MINILM, ENTAILMENT_JUDGE], "fit": [MINILM, FIT_JUDGE]}


def pretrained_models(config: Config) -> set[str]:
    """Returns every model that a job loads, the judges of its metrics included. BERTScore's is that for English."""
    judges = {name for metric in config.eval.extras for name in _JUDGES.get(metric, ())}
    if "bertscore" in config.eval.extras:
        judges.add(bertscore.model_for("en")[0])
    return judges | {MINILM if name == "auto" else name for name in named_models(config).values()}


def late_imports(config: Config) -> set[str]:
    """Returns the packages that a job imports, or reads files from, only when it comes to use them."""
    modules = {"nltk", "py3langid", "tabulate", "textblob", "vaderSentiment"}
    if config.network and config.train.tensorboard:
        modules.add("tensorboardX")
    if config.eval.protocol == "standard":
        modules.add("rouge_score")
    if pretrained_models(config):
        modules |= {"huggingface_hub", "jinja2", "safetensors", "tokenizers", "transformers"}
    return modules


def check_packages(config: Config) -> None:
    check_installed(late_imports(config))


def check_models(config: Config, has_text: bool = True) -> None:
    """Fetches the models that a new run needs. Not the judges: a metric says so in place of a number."""
    for key, name in named_models(config, has_text).items():
        if name != "auto":
            try:
                hub.model_folder(name, key)
            except InputError as error:
                bundle = "For a machine without a network, `exrec bundle --config` gathers a config's models."
                raise InputError(f"{error} {bundle}") from error

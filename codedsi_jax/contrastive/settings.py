"""The settings of training a dual encoder."""

from ml_collections import ConfigDict

from codedsi_jax.corpus.datasets.registered import dataset_reads
from codedsi_jax.corpus.settings import QUERY_FILES
from codedsi_jax.models.settings import encoder_reads
from codedsi_jax.settings.declare import ModelSetting, Setting, SourceSetting
from codedsi_jax.settings.extensions import Kind, PartSetting, section_of
from codedsi_jax.settings.values import section

INFO_NCE = "infonce"

_PUBLISHED = "If unset, it has the estimator's published value."

SETTINGS = {
    "data.train": SourceSetting(str, "", "The source whose docstrings and code `codedsi train` trains on."),
    "data.valid": SourceSetting(
        str, "", "The pairs that choose the best checkpoint. If empty, a tenth of `data.train` is set aside."
    ),
    "data.test": SourceSetting(str, "", "The pairs that the best checkpoint is tested on."),
    "data.codebase": SourceSetting(str, "", "More code to rank the validation and test queries against."),
    "negatives.source": SourceSetting(
        str, "", "An index or a TREC run, whose best wrong answers to each query become hard negatives."
    ),
    "negatives.count": Setting(int, 1, "How many hard negatives a pair has.", least=1, most=63),
    "negatives.skip": Setting(
        int,
        0,
        "How many of the best wrong answers are passed over, as they may be right.",
        least=0,
        most=1000,
    ),
    "contrastive.objective": Setting(
        str,
        "pairs",
        "What matches what: a query its code, or with `simcse` a query itself under other dropout.",
        choices=("pairs", "simcse"),
    ),
    "contrastive.loss": PartSetting(
        str, INFO_NCE, "The loss of a batch's vectors.", choices=(INFO_NCE,), extended_by=Kind.LOSS
    ),
    "contrastive.similarity": Setting(
        str,
        None,
        "How the loss compares two vectors. If unset, it is the model's own.",
        choices=("cosine", "dot"),
    ),
    "contrastive.temperature": Setting(
        float,
        None,
        "InfoNCE divides each score by this. If unset, it is 0.05 for `cosine` and 1 for `dot`.",
        least=1e-6,
    ),
    "augment.method": Setting(
        str,
        "none",
        "How further views are made of each vector. `mix` draws a method at each step.",
        choices=("none", "mix", "interpolation", "extrapolation", "perturbation", "binary", "gaussian"),
    ),
    "augment.copies": Setting(int, 5, "How many further views each vector gets.", least=0, most=100),
    "augment.linear_range": Setting(
        float, 0.1, "How far interpolation and extrapolation go at most.", least=0, most=1
    ),
    "augment.drop_rate": Setting(
        float, 0.1, "The share of features that `perturbation` drops.", least=0, most=0.9
    ),
    "augment.swap_rate": Setting(
        float, 0.25, "The share of features that `binary` takes from another example.", least=0, most=1
    ),
    "augment.deviation": Setting(float, 0.1, "The standard deviation of the noise of `gaussian`.", least=0),
    "soft.estimator": Setting(
        str,
        "none",
        "What tells Soft-InfoNCE how similar a negative is. `none` gives all negatives the same weight.",
        choices=("none", "bm25", "simcse", "trained"),
    ),
    "soft.model": ModelSetting(str, "", "The estimator's encoder. If empty, one is trained first."),
    "soft.alpha": Setting(float, None, f"How much similarity lowers a weight. {_PUBLISHED}", least=0),
    "soft.beta": Setting(float, None, f"The weight before it is lowered. {_PUBLISHED}", least=1e-6),
    "soft.temperature": Setting(
        float, None, f"The estimator's similarities are divided by this. {_PUBLISHED}", least=1e-6
    ),
}


def training_reads(config: ConfigDict) -> list[str]:
    """The settings that training a dual encoder reads."""
    sources = [key for key in SETTINGS if section(key) == "data"]
    names = ["method", "seed", "corpus", "train", "mesh", "reco.train_count", *sources]
    names += dataset_reads(config[key] for key in sources)
    names.append("negatives" if config.negatives.source else "negatives.source")
    names.append("lora" if config.lora.rank else "lora.rank")
    return [*names, *QUERY_FILES, *encoder_reads(), *objective_reads(config)]


def objective_reads(config: ConfigDict) -> list[str]:
    """The settings that the loss reads."""
    names = ["contrastive"]
    names.append("augment.method" if config.augment.method == "none" else "augment")
    names.append("soft.estimator" if config.soft.estimator == "none" else "soft")
    if config.contrastive.loss != INFO_NCE:
        names.append(section_of(config.contrastive.loss))
    return names

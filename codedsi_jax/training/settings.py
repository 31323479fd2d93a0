"""The settings of the training loop."""

import math
from typing import ClassVar

from codedsi_jax.settings.common import MeshSettings
from codedsi_jax.settings.declare import DTYPES, LARGEST_INT
from codedsi_jax.settings.groups import also, group, nested, setting

# A run goes on from its last checkpoint if these alone change.
LENGTH = ("train.steps", "train.epochs", "train.min_steps")


@group
class TrainSettings:
    section: ClassVar[str] = "train"

    steps: int | None = setting("train.steps", None, least=0, most=LARGEST_INT)
    """How many steps to take. If set, it overrules the next two."""
    epochs: float = setting("train.epochs", 0.0, least=0)
    """How many passes to make over the examples."""
    min_steps: int = setting("train.min_steps", 0, least=0)
    """The fewest steps to take, however few the examples are."""
    batch_size: int = setting("train.batch_size", 32, least=2)
    """The examples in a step, on all devices together. The devices must divide it."""
    learning_rate: float = setting("train.learning_rate", 5e-4, least=0)
    """The peak learning rate of the pretrained model."""
    head_learning_rate: float = setting("train.head_learning_rate", 3e-3, least=0)
    """The peak learning rate of the docids' embeddings."""
    warmup_share: float = setting("train.warmup_share", 0.1, least=0, most=1)
    """The share of the steps in which the rate rises."""
    warmup_steps: int | None = setting("train.warmup_steps", None, least=0, most=LARGEST_INT)
    """If set, a number of steps in place of that share."""
    warmup_start: float | None = setting("train.warmup_start", None, least=0, most=1)
    """If set, the share of the peak that the rate starts from."""
    schedule: str = setting("train.schedule", "linear", choices=("linear", "cosine", "constant", "rsqrt"))
    """What the rate then does. `linear` and `cosine` fall to 0, and `rsqrt` with the root of the step."""
    optimizer: str = setting("train.optimizer", "adamw", choices=("adamw", "adafactor"))
    """The optimiser."""
    weight_decay: float = setting("train.weight_decay", 0.0, least=0)
    """The weight decay. It applies to matrices alone."""
    clip_norm: float = setting("train.clip_norm", 1.0, least=1e-6)
    """A longer gradient is scaled down to this length."""
    dropout: float = setting("train.dropout", 0.0, least=0, most=0.9)
    """The share of activations that is dropped."""
    attention_dropout: float | None = setting("train.attention_dropout", None, least=0, most=0.9)
    """The share of attention weights that is dropped. If unset, it is `train.dropout`. Fused attention needs
    0."""
    dtype: str = setting("train.dtype", "bfloat16", choices=DTYPES)
    """The type that matrix products are computed in."""
    validations: int = setting("train.validations", 10, least=1, most=10_000)
    """How many times a run is validated, at even spaces."""
    checkpoint_every: int = setting("train.checkpoint_every", 200, least=1, affects_training=False)
    """The steps from one checkpoint to the next."""
    keep_checkpoints: int | None = setting("train.keep_checkpoints", None, least=1, affects_training=False)
    """If set, so many of the last checkpoints are kept, also when the run ends. It can then go on."""
    accumulation: int = setting("train.accumulation", 1, least=1, affects_training=False)
    """Work a batch out in this many parts, which needs less memory and more time."""
    remat: bool = setting("train.remat", False, affects_training=False)
    """Compute each layer again in the backward pass, which needs less memory and more time."""
    log_every: int = setting("train.log_every", 10, least=1, affects_training=False)
    """The steps from one line of the log to the next."""
    profile: bool = setting("train.profile", False, affects_training=False)
    """Write a profiler's trace of a few steps into the logs."""
    mesh: MeshSettings = nested(MeshSettings)
    seed: int = also("seed")

    def step_count(self, examples: int) -> int:
        scaled = max(self.min_steps, math.ceil(self.epochs * examples / self.batch_size))
        return scaled if self.steps is None else self.steps

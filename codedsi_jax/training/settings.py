"""The settings of the training loop, and of the devices that it runs on."""

from codedsi_jax.settings.declare import DTYPES, LARGEST_INT, FreeSetting, Setting

# A run goes on from its last checkpoint if these alone change.
LENGTH = ("train.steps", "train.epochs", "train.min_steps")

SETTINGS = {
    "train.steps": Setting(
        int, None, "How many steps to take. If set, it overrules the next two.", least=0, most=LARGEST_INT
    ),
    "train.epochs": Setting(float, 0.0, "How many passes to make over the examples.", least=0),
    "train.min_steps": Setting(int, 0, "The fewest steps to take, however few the examples are.", least=0),
    "train.batch_size": Setting(
        int, 32, "The examples in a step, on all devices together. The devices must divide it.", least=2
    ),
    "train.learning_rate": Setting(float, 5e-4, "The peak learning rate of the pretrained model.", least=0),
    "train.head_learning_rate": Setting(
        float, 3e-3, "The peak learning rate of the docids' embeddings.", least=0
    ),
    "train.warmup_share": Setting(
        float, 0.1, "The share of the steps in which the rate rises.", least=0, most=1
    ),
    "train.warmup_steps": Setting(
        int, None, "If set, a number of steps in place of that share.", least=0, most=LARGEST_INT
    ),
    "train.warmup_start": Setting(
        float, None, "If set, the share of the peak that the rate starts from.", least=0, most=1
    ),
    "train.schedule": Setting(
        str,
        "linear",
        "What the rate then does. `linear` and `cosine` fall to 0, and `rsqrt` with the root of the step.",
        choices=("linear", "cosine", "constant", "rsqrt"),
    ),
    "train.optimizer": Setting(str, "adamw", "The optimiser.", choices=("adamw", "adafactor")),
    "train.weight_decay": Setting(float, 0.0, "The weight decay. It applies to matrices alone.", least=0),
    "train.clip_norm": Setting(float, 1.0, "A longer gradient is scaled down to this length.", least=1e-6),
    "train.dropout": Setting(float, 0.0, "The share of activations that is dropped.", least=0, most=0.9),
    "train.attention_dropout": Setting(
        float,
        None,
        "The share of attention weights that is dropped. If unset, it is `train.dropout`. "
        "Fused attention needs 0.",
        least=0,
        most=0.9,
    ),
    "train.dtype": Setting(str, "bfloat16", "The type that matrix products are computed in.", choices=DTYPES),
    "train.validations": Setting(
        int, 10, "How many times a run is validated, at even spaces.", least=1, most=10_000
    ),
    "train.checkpoint_every": FreeSetting(int, 200, "The steps from one checkpoint to the next.", least=1),
    "train.keep_checkpoints": FreeSetting(
        int,
        None,
        "If set, so many of the last checkpoints are kept, also when the run ends. It can then go on.",
        least=1,
    ),
    "train.accumulation": FreeSetting(
        int, 1, "Work a batch out in this many parts, which needs less memory and more time.", least=1
    ),
    "train.remat": FreeSetting(
        bool, False, "Compute each layer again in the backward pass, which needs less memory and more time."
    ),
    "train.log_every": FreeSetting(int, 10, "The steps from one line of the log to the next.", least=1),
    "train.profile": FreeSetting(bool, False, "Write a profiler's trace of a few steps into the logs."),
    "lora.rank": Setting(
        int,
        0,
        "The rank of the adapters of GiFT or a dual encoder. 0 trains all weights.",
        least=0,
        most=4096,
    ),
    "lora.alpha": Setting(float, 32.0, "An adapter's output is scaled by this over the rank.", least=1e-6),
    "mesh.data": FreeSetting(
        int, None, "How many copies of the model share a batch. If unset, it takes the devices left.", least=1
    ),
    "mesh.fsdp": FreeSetting(int, 1, "How many devices share the weights, and also the batch.", least=1),
    "mesh.tensor": FreeSetting(int, 1, "How many devices share each matrix product.", least=1),
}

"""CodeBERT with representation-level augmentation. The talk reports MRR 66.4 on Ruby."""

from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    train = {"epochs": 30, "validations": 30, "warmup_share": 1 / 30}
    return load_config(Path(__file__).with_name("codebert.py"), {"augment.method": "mix", "train": train})

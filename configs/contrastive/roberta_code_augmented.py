"""RoBERTa (code) with representation-level augmentation. The talk reports MRR 66.5 on Ruby."""

from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config(Path(__file__).with_name("roberta_code.py"), {"augment.method": "mix"})

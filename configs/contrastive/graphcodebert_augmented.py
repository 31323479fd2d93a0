"""GraphCodeBERT with representation-level augmentation. The talk reports MRR 72.1 on Ruby."""

from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config(Path(__file__).with_name("graphcodebert.py"), {"augment.method": "mix"})

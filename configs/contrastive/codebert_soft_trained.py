"""CodeBERT with Soft-InfoNCE, weighted by a trained model. The talk reports MRR 68.2 on Ruby."""

from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config(Path(__file__).with_name("codebert.py"), {"soft.estimator": "trained"})

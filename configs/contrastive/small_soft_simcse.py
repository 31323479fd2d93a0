"""The small run, with Soft-InfoNCE weighted by SimCSE."""

from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config(Path(__file__).with_name("small.py"), {"soft.estimator": "simcse"})

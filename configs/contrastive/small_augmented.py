"""The small run, with one of the augmentations drawn at each step."""

from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config(Path(__file__).with_name("small.py"), {"augment.method": "mix"})

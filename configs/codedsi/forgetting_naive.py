"""An open question of CodeDSI: what naive docids forget when an update trains on new documents alone.

python -m experiments.forgetting CORPUS
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {"docids.kind": "naive", "dsi.replay": False}
    return load_config("codedsi", settings)

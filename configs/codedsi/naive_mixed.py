"""An open question of CodeDSI: naive docids whose symbols are digits and letters in turn.

python -m experiments.table1 CORPUS --rows naive_mixed
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {"docids.spelling": "mixed"}
    return load_config("codedsi", settings)

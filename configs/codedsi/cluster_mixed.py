"""An open question of CodeDSI: clustered docids whose symbols are digits and letters in turn.

python -m experiments.table1 CORPUS --rows cluster_mixed
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {"docids.kind": "clustered", "docids.spelling": "mixed"}
    return load_config("codedsi", settings)

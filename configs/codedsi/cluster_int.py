"""Cluster-int in Table 1 of CodeDSI, which reports Hits@1 of 94.79, 90.44 and 72.44 at 1K, 10K and 50K.

codedsi index CORPUS --out DIR --config configs/codedsi/cluster_int.py
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config("codedsi", {"docids.kind": "clustered", "docids.spelling": "int"})

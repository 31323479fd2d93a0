"""Cluster-char in Table 1 of CodeDSI, which reports Hits@1 of 93.85, 84.32 and 71.37 at 1K, 10K and 50K.

codedsi index CORPUS --out DIR --config configs/codedsi/cluster_char.py
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config("codedsi", {"docids.kind": "clustered", "docids.spelling": "char"})

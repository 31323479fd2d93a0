"""Naive-int in Table 1 of CodeDSI, which reports Hits@1 of 94.27, 89.28 and 73.26 at 1K, 10K and 50K.

codedsi index CORPUS --out DIR --config configs/codedsi/naive_int.py
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config("codedsi", {"docids.kind": "naive", "docids.spelling": "int"})

"""Naive-char in Table 1 of CodeDSI, which reports Hits@1 of 93.65, 86.97 and 60.58 at 1K, 10K and 50K.

codedsi index CORPUS --out DIR --config configs/codedsi/naive_char.py
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config("codedsi", {"docids.kind": "naive", "docids.spelling": "char"})

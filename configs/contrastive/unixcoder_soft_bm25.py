"""UniXcoder with Soft-InfoNCE, weighted by BM25. The talk reports MRR 75.3 on Ruby."""

from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    return load_config(Path(__file__).with_name("unixcoder.py"), {"soft.estimator": "bm25"})

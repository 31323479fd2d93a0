"""The method `generative` with a T5 as its backbone. It starts far from its teacher, so it trains harder.

codedsi index SOURCE --out INDEX --config configs/generative/t5.py
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {
        "model": "google-t5/t5-small",
        "dsi.lexical_weight": 1.0,
        "pseudo.count": 20,
        "train.batch_size": 64,
        "train.learning_rate": 1e-3,
        "train.head_learning_rate": 5e-4,
    }
    return load_config("generative", settings)

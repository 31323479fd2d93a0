"""An open question of CodeDSI: naive docids of digits, cut as the tokenizer would cut them.

python -m experiments.table1 CORPUS --rows naive_int_pieces
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {"docids.spelling": "int", "docids.tokens": "pieces"}
    return load_config("codedsi", settings)

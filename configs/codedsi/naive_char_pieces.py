"""An open question of CodeDSI: naive docids of letters, cut as the tokenizer would cut them.

python -m experiments.table1 CORPUS --rows naive_char_pieces
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {"docids.spelling": "char", "docids.tokens": "pieces"}
    return load_config("codedsi", settings)

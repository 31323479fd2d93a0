"""RoBERTa (code) with plain InfoNCE. The talk reports MRR 64.1 on Ruby.

The talk names neither its checkpoint nor its settings. This takes CodeBERT's 30 epochs, and the checkpoint
that Microsoft trained on CodeSearchNet with masked language modelling alone.
"""

from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {"model": "microsoft/codebert-base-mlm", "augment.method": "none"}
    return load_config(Path(__file__).with_name("codebert_augmented.py"), settings)

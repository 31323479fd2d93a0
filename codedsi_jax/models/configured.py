"""Loads an encoder as a config asks."""

import functools

from ml_collections import ConfigDict

from codedsi_jax.models.embedder import Embedder, load_embedder
from codedsi_jax.models.families import FAMILIES, Architecture
from codedsi_jax.settings import extensions


def embedder_to_train(config: ConfigDict) -> Embedder:
    similarity = config.contrastive.similarity
    return configured_embedder(config.model, config, config.train.dtype, similarity, config.seed)


def configured_embedder(
    name: str, config: ConfigDict, dtype: str, similarity: str | None = None, pooler_seed: int | None = None
) -> Embedder:
    """The model `name`, with its conventions overruled by `config.encoder`."""
    changes = {key: value for key, value in config.encoder.to_dict().items() if value is not None}
    if "pooling" in changes:
        changes["pooling"] = (changes["pooling"],)
    configured_similarity = changes.pop("similarity", None)
    similarity = similarity or configured_similarity
    if similarity:
        changes["normalize"] = similarity == "cosine"
    adjust = functools.partial(_with_own_settings, config)
    return load_embedder(name, dtype, adjust=adjust, pooler_seed=pooler_seed, **changes)


def _with_own_settings(config: ConfigDict, architecture: Architecture) -> Architecture:
    """An extension's settings join its architecture, and so are exported with the encoder."""
    model_type = architecture["model_type"]
    section = extensions.section_of(model_type)
    if model_type in FAMILIES or section not in config:
        return architecture
    given = {key: value for key, value in config[section].items() if value is not None}
    return architecture | given

"""Static embeddings, as sentence-transformers and model2vec store them: a vector a token, and no layer."""

import functools
from pathlib import Path
from typing import Any

import jax
from flax import nnx

from codedsi_jax.errors import InputError
from codedsi_jax.models.conventions import STATIC_LENGTH, STATIC_TABLE, static_folder
from codedsi_jax.models.layers import NO_DROPOUT, Dropout, Embedding
from codedsi_jax.models.weights.names import exported_tensors, import_weights
from codedsi_jax.models.weights.tensor_files import read_weights, write_tensors

_RENAMES = [(r"^embed\.", "embedding.")]


class Static(nnx.Module):
    max_length = STATIC_LENGTH

    def __init__(self, vocabulary: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.vocabulary = vocabulary
        self.width = width
        self.embed = Embedding(vocabulary, width, rngs=rngs)

    def __call__(self, token_BxL: jax.Array, segment_BxL: jax.Array, drop: Dropout = NO_DROPOUT) -> jax.Array:
        return drop(self.embed(token_BxL))


class StaticFamily:
    def load(self, folder: Path, architecture: dict[str, Any], dtype: str, /) -> Static:
        inner = static_folder(folder) or folder
        tensors = read_weights(inner)
        if "embeddings" in tensors:  # model2vec's name.
            tensors[STATIC_TABLE] = tensors.pop("embeddings")
        if STATIC_TABLE not in tensors or tensors[STATIC_TABLE].ndim != 2:
            raise InputError(f"{inner}: the checkpoint lacks the matrix {STATIC_TABLE}")
        make = functools.partial(Static, *tensors[STATIC_TABLE].shape)
        return import_weights(make, tensors, _RENAMES, "", inner)

    def save(self, backbone: Static, folder: Path, /) -> None:
        write_tensors(folder / "model.safetensors", exported_tensors(backbone, _RENAMES))

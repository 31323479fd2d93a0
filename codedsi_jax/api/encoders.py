"""Loads and trains encoders."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from codedsi_jax.contrastive.settings import warn_of_ignored_in_training
from codedsi_jax.encoding.embedder import Embedder, load_embedder
from codedsi_jax.errors import InputError
from codedsi_jax.index.rankers import open_ranker
from codedsi_jax.methods.settings import DenseSettings
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import ConfigSource, load_values
from codedsi_jax.settings.schema import flatten
from codedsi_jax.storage import place
from codedsi_jax.training.workdir import MODEL


class Encoder:
    """A model that turns a text into one vector. Get one from `load_encoder`."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def embed(self, texts: Iterable[str], side: Literal["query", "code"]) -> np.ndarray:
        """A float32 array with a row for each text. A query's score for a code is their rows' dot product.

        `side` says what the texts are, since a model may have a prompt and a length for each.
        """
        if isinstance(texts, str):
            raise TypeError("embed takes a list of texts")
        if side not in ("query", "code"):
            raise InputError(f"side is {side!r}; use 'query' or 'code'")
        listed = list(texts)
        if not listed:
            return np.zeros((0, self._embedder.encoder.width), np.float32)
        return self._embedder.embed(listed, side)


def load_encoder(model: str | os.PathLike[str], *, overrides: Mapping[str, Any] | None = None) -> Encoder:
    """Loads an encoder by its name on the hub or its folder, as `--method dense` would.

    `overrides` may change the `encoder` settings and `search.dtype`, as in `{"encoder.pooling": "cls"}`.
    """
    settings = read(DenseSettings, load_values("dense", overrides))
    return Encoder(
        load_embedder(os.fspath(model), search_dtype(settings.dtype), settings.encoder, settings.similarity)
    )


def train_encoder(
    config: ConfigSource, workdir: str | os.PathLike[str], *, overrides: Mapping[str, Any] | None = None
) -> str:
    """Trains a dual encoder on `config.data.train`, as `codedsi train` does, and returns the model's folder.

    Give that folder to `load_encoder`, or as the setting `model` to `build_index`. The figures are in
    `workdir/report.json`. An interrupted run resumes, and a finished one is not trained again, unless the
    config asks for more steps. A `workdir` that was used with another config, other data or another loss is
    refused with an `InputError`.
    """
    from codedsi_jax.contrastive.train import train_dual_encoder  # Orbax is slow to import.

    values = load_values(config, overrides)
    warn_of_ignored_in_training(values, flatten(overrides or {}))
    train_dual_encoder(values, place(workdir), open_ranker=open_ranker)
    return str(place(workdir) / MODEL)

"""What `Embedder` does, in NumPy, a text at a time, for an exported BERT or static embeddings."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import threadpoolctl

from codedsi_jax.corpus.generated import combined
from codedsi_jax.corpus.records import Generated
from codedsi_jax.encoding.conventions import BaseEmbedder, Side, read_conventions
from codedsi_jax.encoding.pooling import pooled, unit
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.models.bert.config import MODEL_TYPES
from codedsi_jax.models.weights.files import STATIC, STATIC_LENGTH, STATIC_TABLE, read_json, static_folder
from codedsi_jax.one_query.bert import NumpyBert
from codedsi_jax.storage import Place
from codedsi_jax.storage.arrays import OnDisk


def has_numpy_path(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in (*MODEL_TYPES, STATIC)


class _NumpyStatic:
    max_length = STATIC_LENGTH

    def __init__(self, folder: Path) -> None:
        self._table_VxD = OnDisk(folder / "model.safetensors")[STATIC_TABLE]
        self.vocabulary = len(self._table_VxD)

    def __call__(self, token_L: np.ndarray) -> np.ndarray:
        return self._table_VxD[token_L]


class NumpyEmbedder(BaseEmbedder):
    def __init__(self, folder: Path) -> None:
        self._backbone = _NumpyStatic(folder) if static_folder(folder) else NumpyBert(folder)
        self.tokenizer = Tokenizer.load(folder, self._backbone.vocabulary)
        self.conventions = read_conventions(str(folder), folder, self.tokenizer, self._backbone.max_length)
        self._dense = [_dense_layer(each) for each in self.conventions.dense_folders]

    def embed(self, texts: Sequence[str], side: Side) -> np.ndarray:
        tokens = self.tokenize(texts, side)
        # The products are small. On a busy machine, BLAS's threads would wait for each other at every one.
        with threadpoolctl.threadpool_limits(1, "blas"):
            return np.stack([self._vector(tokens[number], self.skip(side)) for number in range(len(tokens))])

    def embed_documents(
        self, texts: Sequence[str], workdir: Place | None = None, rewrites: Generated = ()
    ) -> np.ndarray:
        """For so few that there is nothing to resume."""
        return combined(self.embed(texts, "code"), rewrites, lambda codes: self.embed(codes, "code"))

    def _vector(self, token_L: np.ndarray, skip: int) -> np.ndarray:
        position_1x1xL = np.arange(len(token_L))[None, None]
        x_1xLxD = self._backbone(token_L)[None]
        vector_D = pooled(self.conventions.pooling, x_1xLxD, position_1x1xL >= skip, position_1x1xL)[0, 0]
        for layer in self._dense:
            vector_D = layer(vector_D)
        return unit(vector_D) if self.conventions.normalize else vector_D


def _dense_layer(folder: Path) -> Callable[[np.ndarray], np.ndarray]:
    weights = OnDisk(folder / "model.safetensors")
    has_tanh = read_json(folder / "config.json")["activation_function"].endswith("Tanh")

    def apply(x_D: np.ndarray) -> np.ndarray:
        y_D = weights["linear.weight"] @ x_D
        if "linear.bias" in weights:
            y_D += weights["linear.bias"]
        return np.tanh(y_D) if has_tanh else y_D

    return apply

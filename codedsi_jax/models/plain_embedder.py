"""What `Embedder` does, in NumPy, a text at a time, for an exported BERT or static embeddings."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import threadpoolctl

from codedsi_jax.corpus.generated import combined
from codedsi_jax.corpus.records import Generated
from codedsi_jax.models.bert.config import MODEL_TYPES
from codedsi_jax.models.bert.plain import PlainBert
from codedsi_jax.models.conventions import (
    STATIC,
    STATIC_LENGTH,
    STATIC_TABLE,
    read_conventions,
    static_folder,
)
from codedsi_jax.models.tokenizer import Tokenizer
from codedsi_jax.models.tokenizing import Side, Tokenizing
from codedsi_jax.models.weights.files import read_json
from codedsi_jax.models.weights.on_disk import OnDisk
from codedsi_jax.storage import Place

# From the pooled tokens' vectors and their positions, which count from 1.
_POOLINGS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "cls": lambda x_LxD, _: x_LxD[0],
    "max": lambda x_LxD, _: x_LxD.max(0),
    "mean": lambda x_LxD, _: x_LxD.mean(0),
    "mean_sqrt_len_tokens": lambda x_LxD, _: x_LxD.sum(0) / len(x_LxD) ** 0.5,
    "weightedmean": lambda x_LxD, position_L: position_L @ x_LxD / position_L.sum(),
    "lasttoken": lambda x_LxD, _: x_LxD[-1],
}


def is_plain(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in (*MODEL_TYPES, STATIC)


class _PlainStatic:
    max_length = STATIC_LENGTH

    def __init__(self, folder: Path) -> None:
        self._table_VxD = OnDisk(folder / "model.safetensors")[STATIC_TABLE]
        self.vocabulary = len(self._table_VxD)

    def __call__(self, token_L: np.ndarray) -> np.ndarray:
        """A text with no token has the vector 0."""
        return self._table_VxD[token_L] if len(token_L) else np.zeros_like(self._table_VxD[:1])


class PlainEmbedder(Tokenizing):
    def __init__(self, folder: Path) -> None:
        self._backbone = _PlainStatic(folder) if static_folder(folder) else PlainBert(folder)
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

    def alone(self) -> "PlainEmbedder":
        return self

    def _vector(self, token_L: np.ndarray, skip: int) -> np.ndarray:
        x_LxD = self._backbone(token_L)[skip:]
        position_L = np.arange(skip + 1, len(token_L) + 1, dtype=np.float32)
        vector_D = np.concatenate([_POOLINGS[mode](x_LxD, position_L) for mode in self.conventions.pooling])
        for layer in self._dense:
            vector_D = layer(vector_D)
        if self.conventions.normalize:
            return vector_D / max(np.linalg.norm(vector_D), 1e-12)
        return vector_D


def _dense_layer(folder: Path) -> Callable[[np.ndarray], np.ndarray]:
    weights = OnDisk(folder / "model.safetensors")
    has_tanh = read_json(folder / "config.json")["activation_function"].endswith("Tanh")

    def apply(x_D: np.ndarray) -> np.ndarray:
        y_D = weights["linear.weight"] @ x_D
        if "linear.bias" in weights:
            y_D += weights["linear.bias"]
        return np.tanh(y_D) if has_tanh else y_D

    return apply

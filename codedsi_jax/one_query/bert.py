"""BERT in NumPy, for one text. It answers before JAX could have been imported."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from codedsi_jax.models.bert.config import MAX_DISTANCE, bert_config, bert_renames, read_options
from codedsi_jax.models.distances import distance_buckets
from codedsi_jax.models.weights.files import checkpoint_name
from codedsi_jax.storage.arrays import OnDisk


def _gelu(x: np.ndarray) -> np.ndarray:
    """The error function is formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7 of it."""
    z = np.abs(x) * math.sqrt(0.5)
    t = 1 / (1 + 0.3275911 * z)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    erf = np.sign(x) * (1 - series * np.exp(-z * z))
    return 0.5 * x * (1 + erf)


_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": _gelu,
    "gelu_new": lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: 0.5 * x * (1 + np.tanh(x / 2)),
}


class NumpyBert:
    """Reads a folder that this package exported. Its weights have the names of `Bert`'s."""

    def __init__(self, folder: Path) -> None:
        options = read_options(folder)
        self.config = bert_config(options, has_pooler=False)
        self.vocabulary = self.config.vocabulary
        self.max_length = self.config.max_length
        self._renames = bert_renames(options["model_type"])
        self._weights = OnDisk(folder / "model.safetensors")

    def __call__(self, token_L: np.ndarray) -> np.ndarray:
        config = self.config
        length = len(token_L)
        x_LxD = self._weights.rows(checkpoint_name("embed.table", self._renames), token_L.astype(int))
        x_LxD = x_LxD + self._weight("positions.table")[config.first_position :][:length]
        if config.token_types:
            x_LxD += self._weight("token_types.table")[0]
        x_LxD = self._norm("norm", x_LxD)
        bias_HxLxL = np.zeros((1, 1, 1), np.float32)
        if config.buckets:
            bucket_LxL = distance_buckets(length, config.buckets, MAX_DISTANCE, causal=False)
            bias_HxLxL = self._weight("distances.table").T[:, bucket_LxL]
        for number in range(config.layers):
            layer = f"layers.{number}"
            attended_LxD = self._attention(f"{layer}.attention", x_LxD, bias_HxLxL)
            x_LxD = self._norm(f"{layer}.attention_norm", x_LxD + attended_LxD)
            hidden = _ACTIVATIONS[config.activation](self._linear(f"{layer}.up", x_LxD))
            x_LxD = self._norm(f"{layer}.feed_norm", x_LxD + self._linear(f"{layer}.down", hidden))
        return x_LxD

    def _attention(self, name: str, x_LxD: np.ndarray, bias_HxLxL: np.ndarray) -> np.ndarray:
        def heads(part: str) -> np.ndarray:
            return (
                self._linear(f"{name}.{part}", x_LxD)
                .reshape(len(x_LxD), self.config.heads, -1)
                .swapaxes(0, 1)
            )

        query_HxLxE = heads("query")
        logit_HxLxL = (
            query_HxLxE @ heads("key").swapaxes(1, 2) / math.sqrt(query_HxLxE.shape[-1]) + bias_HxLxL
        )
        share_HxLxL = np.exp(logit_HxLxL - logit_HxLxL.max(-1, keepdims=True))
        share_HxLxL /= share_HxLxL.sum(-1, keepdims=True)
        mixed_LxD = (share_HxLxL @ heads("value")).swapaxes(0, 1).reshape(x_LxD.shape)
        return self._linear(f"{name}.output", mixed_LxD)

    def _linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self._weight(f"{name}.kernel").T + self._weight(f"{name}.bias")

    def _norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = x - x.mean(-1, keepdims=True)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + self.config.epsilon)
        return x * self._weight(f"{name}.scale") + self._weight(f"{name}.bias")

    def _weight(self, name: str) -> np.ndarray:
        return self._weights[checkpoint_name(name, self._renames)]

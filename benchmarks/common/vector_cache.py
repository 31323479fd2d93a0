"""Lets the many builds of an experiment share their encoding, which is nearly all of their cost.

`python -m benchmarks.common.vector_cache FILE ARGUMENTS` runs a codedsi command that fills the cache and
never reads it.
"""

import hashlib
import sqlite3
import sys
from pathlib import Path
from typing import Any

from benchmarks.common import measure  # noqa: F401  # isort: skip  Sets the process up before JAX is imported.
import numpy as np

from codedsi_jax.cli.main import main
from codedsi_jax.encoding.conventions import Side
from codedsi_jax.encoding.embedder import Embedder
from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.models.state import named_arrays
from codedsi_jax.parallel.chips import chip_of


def weights_digest(embedder: Embedder) -> str:
    """Of every weight. An embedder's model is final, so it reads them once and keeps the digest."""
    kept = vars(embedder)
    if "weights_digest" not in kept:
        digest = hashlib.sha256()
        for name, array in sorted(named_arrays(embedder.encoder).items()):
            digest.update(f"{name} {array.shape} {array.dtype}".encode())
            digest.update(np.asarray(array).tobytes())
        kept["weights_digest"] = digest.hexdigest()
    return kept["weights_digest"]


def settings_digest(embedder: Embedder, side: Side) -> bytes:
    """Of all that decides a vector, but for the tokens of its text."""
    encoder = embedder.encoder
    settings = {
        "weights": weights_digest(embedder),
        "architecture and dtype": encoder.backbone.config,
        "arithmetic": chip_of(embedder.devices),
        "pooling": encoder.pooling,
        "tokens not pooled": embedder.skip(side),
        "tanh after the pooling": [layer.tanh for layer in encoder.dense],
        "normalisation": embedder.conventions.normalize,
        "side": side,
        "prompt": embedder.prompt(side),
        "length": embedder.length(side),
    }
    return hashlib.sha256(repr(settings).encode()).digest()


def install(path: Path, *, reads: bool = True) -> None:
    """From now on, this process keeps each vector in `path`, by its tokens and `settings_digest`."""
    database = sqlite3.connect(path)
    database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    embed_tokens = Embedder.embed_tokens

    def stored(key: bytes) -> bytes | None:
        row = database.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def cached(self: Embedder, tokens: Tokens, side: Side, *rest: Any) -> np.ndarray:
        settings = settings_digest(self, side)
        keys = [hashlib.sha256(settings + tokens[n].tobytes()).digest() for n in range(len(tokens))]
        vectors = [stored(key) if reads else None for key in keys]
        missing = [number for number, vector in enumerate(vectors) if vector is None]
        if missing:
            computed = embed_tokens(self, tokens.take(np.array(missing)), side, *rest)
            with database:
                for number, vector_D in zip(missing, computed, strict=True):
                    vectors[number] = vector_D.astype(np.float32).tobytes()
                    database.execute("REPLACE INTO vectors VALUES (?, ?)", [keys[number], vectors[number]])
        return np.stack([np.frombuffer(vector, np.float32) for vector in vectors])

    Embedder.embed_tokens = cached


if __name__ == "__main__":
    install(Path(sys.argv[1]), reads=False)
    sys.exit(main(sys.argv[2:]))

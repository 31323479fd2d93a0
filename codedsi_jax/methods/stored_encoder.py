"""The copy of its encoder that an index holds, so that it stands alone. Four methods have one.

JAX is imported when it is needed, so that a single search can do without it.
"""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ml_collections import ConfigDict

from codedsi_jax.corpus.seen import add_seen, read_seen

if TYPE_CHECKING:
    from codedsi_jax.models.embedder import Embedder
    from codedsi_jax.models.plain_embedder import PlainEmbedder

AnyEmbedder: TypeAlias = "Embedder | PlainEmbedder"

ENCODER = "encoder"
VECTORS = "vectors.safetensors"  # What it made of the documents, in `dense` and `hybrid`.

_FEW_DOCUMENTS = 32  # NumPy encodes these in less time than JAX takes to start.


def store_embedder(embedder: "Embedder", folder: Path) -> None:
    from codedsi_jax.models.export import export_embedder

    export_embedder(embedder, folder / ENCODER)
    add_seen(folder, keys=embedder.seen)


def copy_embedder(old: Path, folder: Path) -> None:
    shutil.copytree(old / ENCODER, folder / ENCODER)
    add_seen(folder, keys=read_seen(old))


def stored_embedder(folder: Path, config: ConfigDict) -> "Embedder":
    from codedsi_jax.models.embedder import load_embedder
    from codedsi_jax.parallel.chips import search_dtype

    return load_embedder(str(folder / ENCODER), search_dtype(config))


def updating_embedder(folder: Path, config: ConfigDict, count: int) -> AnyEmbedder:
    """The quickest for `count` new documents."""
    from codedsi_jax.models.plain_embedder import PlainEmbedder, is_plain

    if count <= _FEW_DOCUMENTS and is_plain(folder / ENCODER):
        return PlainEmbedder(folder / ENCODER)
    return stored_embedder(folder, config)

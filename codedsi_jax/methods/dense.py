"""The method `dense`: one vector for each document, and the nearest to the query's."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.encoding.conventions import BaseEmbedder
from codedsi_jax.methods.protocol import VectorRetriever
from codedsi_jax.methods.settings import DenseSettings
from codedsi_jax.methods.stored_encoder import (
    VECTORS,
    copy_embedder,
    corpus_embedder,
    load_vectors,
    numpy_embedder,
    save_vectors,
    store_embedder,
    stored_embedder,
    updating_embedder,
)
from codedsi_jax.one_query.ranking import VectorsOnDisk
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place

if TYPE_CHECKING:
    from codedsi_jax.encoding.top_k import Vectors

AnyVectors: TypeAlias = "Vectors | VectorsOnDisk"


def build(corpus: Corpus, settings: DenseSettings, folder: Path, workdir: Place) -> dict[str, Any]:
    encode(corpus, settings, folder, workdir)
    return {}


def encode(
    corpus: Corpus, settings: DenseSettings, folder: Path, workdir: Place
) -> tuple[BaseEmbedder, np.ndarray]:
    """The encoder and the documents' vectors, which the leader also writes into `folder`."""
    embedder = corpus_embedder(settings, corpus, settings.similarity)
    vector_NxD = embedder.embed_documents(corpus.code, workdir, corpus.rewrites)
    if hosts.is_leader():
        save_vectors(vector_NxD, folder)
        store_embedder(embedder, folder)
    return embedder, vector_NxD


def update(
    corpus: Corpus, settings: DenseSettings, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    vector_NxD = load_vectors(changes.folder)[changes.same_content_N]
    if len(changes.to_encode):
        fresh = corpus.take(changes.to_encode)
        embedder = updating_embedder(changes, settings.dtype)
        vector_NxD[changes.to_encode] = embedder.embed_documents(fresh.code, workdir, fresh.rewrites)
    save_vectors(vector_NxD, folder)
    copy_embedder(changes.folder, folder)
    return changes.report | {"encoded": len(changes.to_encode)}


def load(folder: Path, settings: DenseSettings, *, for_one_query: bool = False) -> VectorRetriever:
    embedder, vectors = load_parts(folder, settings, for_one_query)
    return VectorRetriever(
        embedder, lambda _, query_QxD, k, allowed_N: vectors.search(query_QxD, k, allowed_N=allowed_N)
    )


def load_parts(folder: Path, settings: DenseSettings, for_one_query: bool) -> tuple[BaseEmbedder, AnyVectors]:
    if for_one_query and (embedder := numpy_embedder(folder)):
        return embedder, VectorsOnDisk(folder / VECTORS)
    return stored_embedder(folder, settings.dtype), on_devices(load_vectors(folder))


def on_devices(vector_NxD: np.ndarray) -> "Vectors":
    from codedsi_jax.encoding.top_k import Vectors  # It imports JAX.

    return Vectors(vector_NxD)

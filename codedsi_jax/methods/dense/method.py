"""Builds, updates and loads `dense`. JAX is imported when it is needed, so a single search can do without."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.methods.stored_encoder import (
    VECTORS,
    copy_embedder,
    store_embedder,
    stored_embedder,
    updating_embedder,
)
from codedsi_jax.models.settings import encoder_reads
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place

if TYPE_CHECKING:
    from codedsi_jax.methods.dense.retriever import DenseRetriever
    from codedsi_jax.models.embedder import Embedder


def reads(config: ConfigDict) -> list[str]:
    return [*encoder_reads(), "encoder.similarity", "search.dtype"]


def encode(corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place) -> tuple["Embedder", np.ndarray]:
    """The encoder and the documents' vectors, which the leader also writes into `folder`."""
    from codedsi_jax.models.configured import configured_embedder
    from codedsi_jax.parallel.chips import corpus_dtype

    embedder = configured_embedder(config.model, config, corpus_dtype(config, len(corpus.documents)))
    vector_NxD = embedder.embed_documents(corpus.code, workdir, corpus.rewrites)
    if hosts.is_leader():
        safetensors.numpy.save_file({"vectors": vector_NxD}, folder / VECTORS)
        store_embedder(embedder, folder)
    return embedder, vector_NxD


def build(corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place) -> dict[str, Any]:
    encode(corpus, config, folder, workdir)
    return {}


def update(
    corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    vector_NxD = _load_vectors(changes.folder)[changes.same_content_N]
    if len(changes.to_encode):
        fresh = corpus.take(changes.to_encode)
        embedder = updating_embedder(changes.folder, config, len(changes.to_encode))
        vector_NxD[changes.to_encode] = embedder.embed_documents(fresh.code, workdir, fresh.rewrites)
    safetensors.numpy.save_file({"vectors": vector_NxD}, folder / VECTORS)
    copy_embedder(changes.folder, folder)
    return changes.report | {"encoded": len(changes.to_encode)}


def load(folder: Path, config: ConfigDict) -> "DenseRetriever":
    return retriever(stored_embedder(folder, config), _load_vectors(folder))


def retriever(embedder: "Embedder", vector_NxD: np.ndarray) -> "DenseRetriever":
    from codedsi_jax.methods.dense.retriever import DenseRetriever
    from codedsi_jax.models.top_k import Vectors

    return DenseRetriever(embedder, Vectors(vector_NxD))


def _load_vectors(folder: Path) -> np.ndarray:
    return safetensors.numpy.load_file(folder / VECTORS)["vectors"]

"""The warm start: a whole index from an encoder, before any training."""

import math
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.corpus.records import Document, Generated
from codedsi_jax.methods.pseudo.wording import Wording
from codedsi_jax.methods.stored_encoder import AnyEmbedder
from codedsi_jax.methods.tree.growth import cluster
from codedsi_jax.methods.tree.leaves import leaf_vectors
from codedsi_jax.methods.tree.tree import Tree
from codedsi_jax.models.resume import kept
from codedsi_jax.storage import Place

PROBES = 128


def warm_tree(
    embedder: AnyEmbedder,
    documents: Sequence[Document],
    generated: Generated,
    config: ConfigDict,
    workdir: Place,
) -> Tree:
    leaf_NxD = leaf_vectors(embedder, documents, generated, config, workdir)
    docids = kept(workdir / "docids.json", lambda: cluster(leaf_NxD, config.seed))
    return Tree.over(docids, leaf_NxD, probes(embedder, documents))


def probes(embedder: AnyEmbedder, documents: Sequence[Document]) -> np.ndarray:
    """The vectors [U, D] of some made-up queries, from documents spread evenly over the corpus."""
    sample = documents[:: math.ceil(len(documents) / PROBES)]
    queries = [Wording.of(document).title or document.code[:100] for document in sample]
    return embedder.embed(queries, "query")

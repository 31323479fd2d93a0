"""Builds a tree of prefix embeddings, and fits it to the real queries if the config asks for that."""

import itertools
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus, real_queries
from codedsi_jax.corpus.seen import add_seen
from codedsi_jax.corpus.validation import held_out_queries
from codedsi_jax.methods.pseudo.writer import generate_queries
from codedsi_jax.methods.stored_encoder import store_embedder
from codedsi_jax.methods.tree.leaves import as_indexed
from codedsi_jax.methods.tree.planning import plan_postings
from codedsi_jax.methods.tree.start import warm_tree
from codedsi_jax.methods.tree.tree import Tree
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place


def build(corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place) -> dict[str, Any]:
    # These import JAX, which a small update does without.
    from codedsi_jax.models.configured import configured_embedder
    from codedsi_jax.parallel.chips import corpus_dtype

    dtype = corpus_dtype(config, len(corpus.documents))
    embedder = configured_embedder(config.model, config, dtype, "cosine")
    generated = generate_queries(corpus.documents, config, workdir)
    tree = warm_tree(embedder, as_indexed(corpus.documents, config), generated, config, workdir)
    report: dict[str, Any] = {}
    checked_queries: list[str] = []
    if config.dsi.fit_queries:
        from codedsi_jax.methods.tree.fitting import fit  # The optimiser is slow to import.

        given = held_out_queries(corpus, config)
        tree, report, checked_queries = fit(tree, embedder, corpus, generated, given, config, workdir)
    if hosts.is_leader():
        store_embedder(embedder, folder)
        add_seen(folder, checked_queries)
        save(tree, corpus, config, folder)
    return report


def save(
    tree: Tree, corpus: Corpus, config: ConfigDict, folder: Path, changes: Changes | None = None
) -> None:
    """After an update, `folder` must have the old index's seen queries."""
    tree.save(folder)
    plan_postings(as_indexed(corpus.documents, config), config, changes).save(folder)
    new = corpus.documents.take(changes.to_encode) if changes else corpus.documents
    add_seen(folder, itertools.chain.from_iterable(map(real_queries, new)))

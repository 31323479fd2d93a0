"""The default method: a tree of clustered docids over an encoder, with an embedding for each prefix."""

from pathlib import Path
from typing import Any

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.corpus.seen import add_seen
from codedsi_jax.corpus.validation import held_out_queries
from codedsi_jax.methods.protocol import VectorRetriever
from codedsi_jax.methods.settings import TreeSettings
from codedsi_jax.methods.stored_encoder import (
    ENCODER,
    copy_embedder,
    corpus_embedder,
    store_embedder,
    updating_embedder,
)
from codedsi_jax.methods.tree_retriever import load_tree
from codedsi_jax.parallel import hosts
from codedsi_jax.prefix_tree.start import save_tree, warm_tree
from codedsi_jax.prefix_tree.update import updated_tree
from codedsi_jax.pseudo.wording import generate_queries
from codedsi_jax.storage import Place


def build(corpus: Corpus, settings: TreeSettings, folder: Path, workdir: Place) -> dict[str, Any]:
    embedder = corpus_embedder(settings, corpus, "cosine")
    generated = generate_queries(corpus.documents, settings.writer, workdir)
    tree = warm_tree(embedder, corpus, generated, settings, workdir)
    report: dict[str, Any] = {}
    checked_queries: list[str] = []
    if settings.fit:
        from codedsi_jax.prefix_tree.fitting import fit  # The optimiser is slow to import.

        given = held_out_queries(corpus, settings.fit.valid_queries)
        tree, report, checked_queries = fit(tree, embedder, corpus, generated, given, settings, workdir)
    if hosts.is_leader():
        store_embedder(embedder, folder)
        add_seen(folder, checked_queries)
        save_tree(tree, corpus, settings, folder)
    return report


def update(
    corpus: Corpus, settings: TreeSettings, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    tree, repaired = updated_tree(
        corpus, settings, workdir, changes, lambda: updating_embedder(changes, settings.dtype)
    )
    copy_embedder(changes.folder, folder)
    save_tree(tree, corpus, settings, folder, changes)
    return changes.report | {"encoded": len(changes.to_encode), "repaired": repaired}


def load(folder: Path, settings: TreeSettings, *, for_one_query: bool = False) -> VectorRetriever:
    return load_tree(folder, ENCODER, settings, for_one_query=for_one_query, has_planned_logits=True)

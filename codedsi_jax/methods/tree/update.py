"""Updates a tree: new documents descend into it, and what training added is kept."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.methods.pseudo.writer import generate_queries
from codedsi_jax.methods.stored_encoder import copy_embedder, updating_embedder
from codedsi_jax.methods.tree.build import save
from codedsi_jax.methods.tree.growth import insert, repair
from codedsi_jax.methods.tree.leaves import as_indexed, leaf_vectors
from codedsi_jax.methods.tree.start import PROBES, probes
from codedsi_jax.methods.tree.tree import Tree
from codedsi_jax.storage import Place

log = logging.getLogger(__name__)


def update(
    corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    tree, repaired = updated_tree(corpus, config, workdir, changes)
    copy_embedder(changes.folder, folder)
    save(tree, corpus, config, folder, changes)
    return changes.report | {"encoded": len(changes.to_encode), "repaired": repaired}


def updated_tree(corpus: Corpus, config: ConfigDict, workdir: Place, changes: Changes) -> tuple[Tree, int]:
    """The tree, and how many of the kept documents have new docids in it."""
    old = Tree.load(changes.folder)
    leaf_NxD = old.untrained_leaves()[changes.same_content_N]
    probe_UxD = old.probe_UxD
    fresh = list(as_indexed(corpus.documents, config).take(changes.to_encode))
    if fresh:
        embedder = updating_embedder(changes.folder, config, len(fresh))
        generated = generate_queries(fresh, config, workdir)
        leaf_NxD[changes.to_encode] = leaf_vectors(embedder, fresh, generated, config, workdir)
        if len(probe_UxD) < PROBES // 2:
            probe_UxD = probes(embedder, corpus.documents)

    is_kept_N = changes.is_kept_N
    docids = [""] * len(is_kept_N)
    for number in np.flatnonzero(is_kept_N):
        docids[number] = old.docids[changes.same_id_N[number]]
    docids = insert(docids, leaf_NxD, config.seed)
    is_inserted_N = ~is_kept_N | old.is_inserted_N[changes.same_id_N]
    docids, is_repaired_N = repair(docids, leaf_NxD, is_inserted_N, config.seed)
    repaired = int(np.count_nonzero(is_repaired_N & is_kept_N))
    if repaired:
        log.info("%d kept documents have new docids: their part of the tree had drifted", repaired)

    tree = Tree.over(docids, leaf_NxD, probe_UxD, is_inserted_N & ~is_repaired_N)
    if old.learnt_MxD is not None:
        tree = tree.with_learnt(_carried_over(old, tree, changes, is_kept_N & ~is_repaired_N))
    return dataclasses.replace(tree, query_map_DxD=old.query_map_DxD), repaired


def _carried_over(old: Tree, new: Tree, changes: Changes, is_in_place_N: np.ndarray) -> np.ndarray:
    """What training added: for each kept document, and for the prefixes of those that kept their docids."""
    assert old.learnt_MxD is not None
    learnt_MxD = np.zeros_like(new.vector_MxD)
    old_leaf_N = old.path_NxT[changes.same_id_N, -1]
    new_leaf_N = new.path_NxT[:, -1]

    depth = min(old.trie.depth, new.trie.depth)
    old_NxT = old.path_NxT[changes.same_id_N, :depth]
    new_NxT = new.path_NxT[:, :depth]
    is_prefix_NxT = (old_NxT != old_leaf_N[:, None]) & (new_NxT != new_leaf_N[:, None])
    is_shared_NxT = is_prefix_NxT & is_in_place_N[:, None]
    learnt_MxD[new_NxT[is_shared_NxT]] = old.learnt_MxD[old_NxT[is_shared_NxT]]

    learnt_MxD[new_leaf_N[changes.is_kept_N]] = old.learnt_MxD[old_leaf_N[changes.is_kept_N]]
    return learnt_MxD

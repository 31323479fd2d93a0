"""`tree` as the index knows it. JAX is imported when it is needed, so that a single search can do without."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.methods.lexical.postings import Postings
from codedsi_jax.methods.protocol import Retriever
from codedsi_jax.methods.stored_encoder import stored_embedder
from codedsi_jax.methods.tree import settings
from codedsi_jax.methods.tree.tree import Tree
from codedsi_jax.storage import Place

reads = settings.reads


def build(corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place) -> dict[str, Any]:
    from codedsi_jax.methods.tree.build import build

    return build(corpus, config, folder, workdir)


def update(
    corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    from codedsi_jax.methods.tree.update import update

    return update(corpus, config, folder, workdir, changes)


def load(folder: Path, config: ConfigDict) -> Retriever:
    from codedsi_jax.methods.tree.retriever import TreeRetriever, TreeSearch

    search = TreeSearch(Tree.load(folder), Postings.load(folder), config)
    return TreeRetriever(stored_embedder(folder, config), search)

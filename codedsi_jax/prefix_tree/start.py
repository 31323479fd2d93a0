"""The warm start: a whole tree from an encoder, before any training."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.lines import LazySequence
from codedsi_jax.corpus.records import Corpus, Document, Generated, real_queries
from codedsi_jax.corpus.seen import add_seen
from codedsi_jax.corpus.validation import has_separate_docstring
from codedsi_jax.decoding.clustering import clustered_docids
from codedsi_jax.decoding.trie import DOCIDS
from codedsi_jax.encoding.conventions import BaseEmbedder
from codedsi_jax.encoding.pooling import unit
from codedsi_jax.prefix_tree.planning import plan_postings
from codedsi_jax.prefix_tree.settings import PrefixTreeSettings
from codedsi_jax.prefix_tree.tree import Tree
from codedsi_jax.progress import Advance
from codedsi_jax.pseudo.wording import Wording, docstring_within
from codedsi_jax.storage import Place
from codedsi_jax.storage.kept import Kept, in_slices

PROBES = 128

_BRANCHES = 10

# What a query weighs in the mean of a document's queries. The real ones share their weight, and so
# do the generated ones.
_FIXED_WEIGHTS = (3.0, 1.0, 1.0)  # From the name, the identifiers and the prose.
_REAL_WEIGHT = 3.0
_GENERATED_WEIGHT = 2.0

Weighted = tuple[tuple[str, float], ...]


def warm_tree(
    embedder: BaseEmbedder,
    documents: Sequence[Document],
    generated: Generated,
    settings: PrefixTreeSettings,
    workdir: Place,
) -> Tree:
    leaf_NxD = leaf_vectors(embedder, documents, generated, settings, workdir)
    docids = Kept(workdir / DOCIDS).get_once(lambda: cluster(leaf_NxD, settings.seed))
    return Tree.over(docids, leaf_NxD, probes(embedder, documents))


def probes(embedder: BaseEmbedder, documents: Sequence[Document]) -> np.ndarray:
    """The vectors [U, D] of some made-up queries, from documents spread evenly over the corpus."""
    sample = documents[:: math.ceil(len(documents) / PROBES)]
    queries = [Wording.of(document).title or document.code[:100] for document in sample]
    return embedder.embed(queries, "query")


def as_indexed(documents: LazySequence[Document], settings: PrefixTreeSettings) -> LazySequence[Document]:
    """The documents, with the queries that they may be found by.

    A function with a query has more text in a query's own language than one without. So it scores higher for
    every query on its topic, and crowds out the functions that have none.
    """
    if settings.index_queries:
        return documents

    def with_own_text(document: Document) -> Document:
        docstring = None if has_separate_docstring(document) else document.docstring
        return dataclasses.replace(document, docstring=docstring, queries=())

    return documents.map(with_own_text)


def leaf_vectors(
    embedder: BaseEmbedder,
    documents: Sequence[Document],
    generated: Generated,
    settings: PrefixTreeSettings,
    workdir: Place,
) -> np.ndarray:
    code = [each.code for each in documents]
    rewrites = [each.rewrites for each in documents]
    code_NxD = embedder.embed_documents(code, workdir / "code", rewrites)
    if not settings.query_weight:
        return unit(code_NxD) if any(rewrites) else code_NxD

    def mean_vectors(part: Sequence[Weighted], advance: Advance) -> np.ndarray:
        mean_NxD = np.zeros((len(part), code_NxD.shape[1]), np.float32)
        if flat := [(n, text, weight) for n, queries in enumerate(part) for text, weight in queries]:
            owners, texts, weights = zip(*flat, strict=True)
            weight_Qx1 = np.array(weights, np.float32)[:, None]
            # They stand for the document, so a model with a prompt for each side reads them as documents.
            np.add.at(mean_NxD, list(owners), weight_Qx1 * embedder.alone().embed(texts, "code"))
        advance(len(part), "")
        return mean_NxD

    queries = [_weighted(document, texts) for document, texts in zip(documents, generated, strict=True)]
    query_NxD = in_slices(mean_vectors, queries, "encoding queries", workdir / "queries")
    return unit(code_NxD + np.float32(settings.query_weight) * query_NxD)


def _weighted(document: Document, generated: Sequence[str]) -> Weighted:
    """The document's queries, with weights that add up to 1."""
    queries = list(zip(Wording.of(document).fixed(), _FIXED_WEIGHTS, strict=True))
    real = real_queries(document) or docstring_within(document)
    queries += [(text, _REAL_WEIGHT / len(real)) for text in real]
    queries += [(text, _GENERATED_WEIGHT / len(generated)) for text in generated]
    total = sum(weight for text, weight in queries if text)
    return tuple((text, weight / total) for text, weight in queries if text)


def cluster(leaf_NxD: np.ndarray, seed: int) -> list[str]:
    """One digit a level, down to groups of at most ten."""
    return clustered_docids(leaf_NxD, _BRANCHES, _BRANCHES + 1, seed)


def save_tree(
    tree: Tree, corpus: Corpus, settings: PrefixTreeSettings, folder: Path, changes: Changes | None = None
) -> None:
    """After an update, `folder` must have the old index's seen queries."""
    tree.save(folder)
    plan_postings(as_indexed(corpus.documents, settings), settings.bm25, changes).save(folder)
    new = corpus.documents.take(changes.to_encode) if changes else corpus.documents
    add_seen(folder, itertools.chain.from_iterable(map(real_queries, new)))

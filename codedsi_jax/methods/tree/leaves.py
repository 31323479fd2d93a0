"""A document's output embedding: its code's vector, drawn towards the vectors of its queries."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.corpus.records import Document, Generated, real_queries
from codedsi_jax.corpus.shelf import Shelf
from codedsi_jax.corpus.validation import has_separate_docstring
from codedsi_jax.methods.pseudo.wording import Wording, docstring_within
from codedsi_jax.methods.stored_encoder import AnyEmbedder
from codedsi_jax.methods.tree.tree import unit
from codedsi_jax.models.resume import in_slices
from codedsi_jax.progress import Advance
from codedsi_jax.storage import Place

# What a query weighs in the mean of a document's queries. The real ones share their weight, and so
# do the generated ones.
_FIXED_WEIGHTS = (3.0, 1.0, 1.0)  # From the name, the identifiers and the prose.
_REAL_WEIGHT = 3.0
_GENERATED_WEIGHT = 2.0

Weighted = tuple[tuple[str, float], ...]


def as_indexed(documents: Shelf[Document], config: ConfigDict) -> Shelf[Document]:
    """The documents, with the queries that they may be found by.

    A function with a query has more text in a query's own language than one without. So it scores higher for
    every query on its topic, and crowds out the functions that have none.
    """
    if config.dsi.index_queries:
        return documents

    def with_own_text(document: Document) -> Document:
        docstring = None if has_separate_docstring(document) else document.docstring
        return dataclasses.replace(document, docstring=docstring, queries=())

    return documents.map(with_own_text)


def leaf_vectors(
    embedder: AnyEmbedder,
    documents: Sequence[Document],
    generated: Generated,
    config: ConfigDict,
    workdir: Place,
) -> np.ndarray:
    code = [each.code for each in documents]
    rewrites = [each.rewrites for each in documents]
    code_NxD = embedder.embed_documents(code, workdir / "code", rewrites)
    if not config.dsi.query_weight:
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
    return unit(code_NxD + np.float32(config.dsi.query_weight) * query_NxD)


def _weighted(document: Document, generated: Sequence[str]) -> Weighted:
    """The document's queries, with weights that add up to 1."""
    queries = list(zip(Wording.of(document).fixed(), _FIXED_WEIGHTS, strict=True))
    real = real_queries(document) or docstring_within(document)
    queries += [(text, _REAL_WEIGHT / len(real)) for text in real]
    queries += [(text, _GENERATED_WEIGHT / len(generated)) for text in generated]
    total = sum(weight for text, weight in queries if text)
    return tuple((text, weight / total) for text, weight in queries if text)

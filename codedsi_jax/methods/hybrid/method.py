"""Builds, updates and loads `hybrid`: a dense index and a BM25 index, and the weight between them."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.corpus.seen import add_seen
from codedsi_jax.corpus.validation import Validation, validation_queries
from codedsi_jax.methods.dense import method as dense
from codedsi_jax.methods.hybrid.fusion import FUSION, stored_weight
from codedsi_jax.methods.hybrid.retriever import HybridRetriever
from codedsi_jax.methods.lexical import method as lexical
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place

log = logging.getLogger(__name__)

_DEFAULT_WEIGHT = 0.25
_WEIGHTS = (0.25, 0.15, 0.4, 0.1, 0.6, 0.05, 1.0, 0.0, 2.0, 4.0)  # Of equally good ones, the first is taken.
_DEPTH = 100


def reads(config: ConfigDict) -> list[str]:
    names = [*dense.reads(config), *lexical.reads(config), "hybrid"]
    if config.hybrid.weight is None:
        names += ["seed", "data.valid_queries"]
    return names


def build(corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place) -> dict[str, Any]:
    weight = config.hybrid.weight
    validation = validation_queries(corpus, config) if weight is None else None
    embedder, vector_NxD = dense.encode(corpus, config, folder, workdir)
    words = lexical.from_corpus(corpus, config)
    if validation:
        vectors = dense.retriever(embedder, vector_NxD)
        weight = _best_weight(HybridRetriever(vectors, words, 0), validation)
    report = {"bm25_weight": _DEFAULT_WEIGHT if weight is None else weight}
    if hosts.is_leader():
        words.postings.save(folder)
        add_seen(folder, validation.queries if validation else ())
        (folder / FUSION).write_text(json.dumps(report), encoding="ascii")
    return report


def update(
    corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    shutil.copy(changes.folder / FUSION, folder)
    lexical.update(corpus, config, folder, workdir, changes)
    return dense.update(corpus, config, folder, workdir, changes)


def load(folder: Path, config: ConfigDict) -> HybridRetriever:
    weight = stored_weight(folder, config)
    return HybridRetriever(dense.load(folder, config), lexical.load(folder, config), weight)


def _best_weight(hybrid: HybridRetriever, validation: Validation) -> float:
    query_QxD = hybrid.embed(validation.queries, "query")
    depth = min(_DEPTH, len(hybrid.dense.vectors))
    mrr = {}
    for weight in _WEIGHTS:
        document_QxK, _ = hybrid.fuse(validation.queries, query_QxD, depth, weight)
        mrr[weight] = validation.mrr(document_QxK)
    best = max(mrr, key=mrr.__getitem__)
    log.info(
        "BM25 gets the weight %g: MRR %.3f on the %d queries that chose it", best, mrr[best], len(query_QxD)
    )
    return best

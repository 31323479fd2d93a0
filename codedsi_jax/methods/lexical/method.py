"""Builds, updates and loads `bm25` and `tfidf`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.generated import expanded
from codedsi_jax.corpus.records import Corpus, Document
from codedsi_jax.methods.lexical.postings import Counts, Postings, bm25_weights, postings_of, tfidf_weights
from codedsi_jax.methods.lexical.retriever import LexicalRetriever
from codedsi_jax.methods.lexical.words import SPLITTERS, composed
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place


def reads(config: ConfigDict) -> list[str]:
    return ["tfidf"] if config.method == "tfidf" else ["bm25"]


def build(corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place) -> dict[str, Any]:
    if hosts.is_leader():
        from_corpus(corpus, config).postings.save(folder)
    return {}


def update(
    corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    from_corpus(corpus, config, changes).postings.save(folder)
    return {}


def load(folder: Path, config: ConfigDict) -> LexicalRetriever:
    return LexicalRetriever(Postings.load(folder), _splitter(config))


def from_corpus(corpus: Corpus, config: ConfigDict, changes: Changes | None = None) -> LexicalRetriever:
    split = _splitter(config)

    def terms(document: Document) -> list[str]:
        return split(next(expanded([document.code], [document.rewrites])))

    weigh = tfidf_weights if config.method == "tfidf" else bm25(config)
    return LexicalRetriever(postings_of(corpus.documents, terms, weigh, changes), split)


def bm25(config: ConfigDict) -> Callable[[Counts], Any]:
    return functools.partial(bm25_weights, k1=config.bm25.k1, b=config.bm25.b)


def _splitter(config: ConfigDict) -> Callable[[str], list[str]]:
    """The paper's TF-IDF splits on white space, and nowhere else."""
    if config.method != "tfidf":
        return SPLITTERS[config.bm25.words]
    if config.tfidf.keep_case:
        return lambda text: composed(text).split()
    return lambda text: composed(text.lower()).split()

"""The methods `bm25` and `tfidf`, which match words."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.generated import expanded
from codedsi_jax.corpus.records import Corpus, Document
from codedsi_jax.lexical.postings import LexicalRetriever, Postings, bm25_weights, postings_of, tfidf_weights
from codedsi_jax.lexical.settings import Bm25Settings, TfidfSettings
from codedsi_jax.lexical.words import SPLITTERS, composed
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place

Settings = Bm25Settings | TfidfSettings


def build(corpus: Corpus, settings: Settings, folder: Path, workdir: Place) -> dict[str, Any]:
    if hosts.is_leader():
        from_corpus(corpus, settings).postings.save(folder)
    return {}


def update(
    corpus: Corpus, settings: Settings, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    from_corpus(corpus, settings, changes).postings.save(folder)
    return {}


def load(folder: Path, settings: Settings) -> LexicalRetriever:
    return LexicalRetriever(Postings.load(folder), _splitter(settings))


def from_corpus(corpus: Corpus, settings: Settings, changes: Changes | None = None) -> LexicalRetriever:
    split = _splitter(settings)

    def terms(document: Document) -> list[str]:
        return split(next(expanded([document.code], [document.rewrites])))

    weigh = functools.partial(bm25_weights, settings) if isinstance(settings, Bm25Settings) else tfidf_weights
    return LexicalRetriever(postings_of(corpus.documents, terms, weigh, changes), split)


def _splitter(settings: Settings) -> Callable[[str], list[str]]:
    """The paper's TF-IDF splits on white space, and nowhere else."""
    if isinstance(settings, Bm25Settings):
        return SPLITTERS[settings.words]
    if settings.keep_case:
        return lambda text: composed(text).split()
    return lambda text: composed(text.lower()).split()

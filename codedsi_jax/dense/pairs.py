"""The query-code pairs that a dual encoder is trained, validated and tested on."""

import dataclasses
import logging
import random

import jax
from ml_collections import ConfigDict

from codedsi_jax.corpus.documents import read_documents
from codedsi_jax.corpus.records import Corpus, Document
from codedsi_jax.corpus.seen import query_key
from codedsi_jax.corpus.strip import strip
from codedsi_jax.dense.top_k import search_vectors
from codedsi_jax.dense.validation import Validation
from codedsi_jax.errors import InputError
from codedsi_jax.models.embedder import Embedder

log = logging.getLogger(__name__)

DEPTH = 1000
_SHARE_SET_ASIDE, _MOST_SET_ASIDE = 0.1, 1000


@dataclasses.dataclass(frozen=True)
class Split:
    """Held-out queries, and the pool of code that they are ranked against."""

    validation: Validation
    pool: list[str]

    @classmethod
    def of(cls, pairs: list[Document], codebase: list[Document]) -> "Split":
        asked = {pair.id: pair for pair in pairs}
        documents = Corpus.of(({each.id: each for each in codebase} | asked).values()).documents
        numbers = [number for number, document in enumerate(documents) if document.id in asked]
        return cls(Validation.of_docstrings(documents, numbers), [document.code for document in documents])

    def mrr(self, embedder: Embedder) -> float:
        vector_NxD = jax.device_put(embedder.embed(self.pool, "code"))
        query_QxD = embedder.embed(self.validation.queries, "query")
        return self.validation.mrr(search_vectors(query_QxD, vector_NxD, min(DEPTH, len(self.pool)))[0])


@dataclasses.dataclass(frozen=True)
class Pairs:
    queries: list[str]
    code: list[str]
    valid: Split
    test: Split | None


def load_pairs(config: ConfigDict) -> Pairs:
    """With no `config.data.valid`, a part of the training pairs is set aside, the same for every seed."""
    data = config.data
    if not data.train:
        raise InputError(
            "config.data.train is not set: name a corpus file with docstrings, or a folder of code"
        )
    train = _read_pairs(data.train, config)
    if data.valid:
        valid = _read_pairs(data.valid, config)
    else:
        count = min(max(round(_SHARE_SET_ASIDE * len(train)), 2), _MOST_SET_ASIDE, len(train))
        valid = random.Random(0).sample(train, count)
    test = _read_pairs(data.test, config) if data.test else []
    held_out = {query_key(pair.docstring or "") for pair in valid + test}
    kept = [pair for pair in train if query_key(pair.docstring or "") not in held_out]
    if len(kept) < config.train.batch_size:
        raise InputError(
            f"{data.train}: {len(kept)} pairs are left to train on, fewer than config.train.batch_size "
            f"({config.train.batch_size}), once the queries that validate or test are taken out"
        )
    codebase = _read(data.codebase, config, as_pairs=False) if data.codebase else []
    log.info(
        "%d pairs to train on; %d are left out, as their queries validate or test",
        len(kept),
        len(train) - len(kept),
    )
    queries, code = [pair.docstring or "" for pair in kept], [pair.code for pair in kept]
    return Pairs(queries, code, Split.of(valid, codebase), Split.of(test, codebase) if test else None)


def _read_pairs(source: str, config: ConfigDict) -> list[Document]:
    documents = _read(source, config, as_pairs=True)
    pairs = [document for document in documents if document.docstring]
    if not pairs:
        raise InputError(f"{source}: no document has a docstring, so there are no pairs")
    if len(pairs) < len(documents):
        log.info(
            "%s: %d of %d documents have no docstring, and are no pairs",
            source,
            len(documents) - len(pairs),
            len(documents),
        )
    return pairs


def _read(source: str, config: ConfigDict, *, as_pairs: bool) -> list[Document]:
    """A docstring is the query here, so it always leaves the code."""
    documents = read_documents(source, tokens=config.corpus.tokens, as_pairs=as_pairs)
    return strip(documents, docs=True, comments=config.corpus.strip_comments)

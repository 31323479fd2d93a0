"""The query-code pairs that a dual encoder is trained, validated and tested on."""

import dataclasses
import functools
import hashlib
import itertools
import logging
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from codedsi_jax.contrastive.negatives import mine
from codedsi_jax.contrastive.settings import PairSettings
from codedsi_jax.corpus.cache import Input, KeptInput, input_key
from codedsi_jax.corpus.lines import LazySequence
from codedsi_jax.corpus.reading import given_queries, read_documents, source_digest, with_given_queries
from codedsi_jax.corpus.records import Corpus, Document, Generated, OpenRanker, real_queries, spool
from codedsi_jax.corpus.seen import query_key
from codedsi_jax.corpus.source.strip import stripped
from codedsi_jax.corpus.validation import Validation
from codedsi_jax.encoding.embedder import Embedder
from codedsi_jax.encoding.top_k import Vectors
from codedsi_jax.errors import InputError
from codedsi_jax.storage.digests import digest_of

log = logging.getLogger(__name__)

DEPTH = 1000
_SOURCES = ("train", "valid", "test", "codebase")
_SHARE_SET_ASIDE = 0.1
_MOST_SET_ASIDE = 1000


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Held-out queries, and the pool of code that they are ranked against."""

    validation: Validation
    pool: Sequence[str]
    exemplars: Generated = ()
    rewrites: Generated = ()

    @classmethod
    def of(cls, pairs: Iterable[Document], codebase: Iterable[Document]) -> "HeldOut":
        asked = {pair.id: pair for pair in pairs}
        others = (each for each in codebase if each.id not in asked)
        corpus = Corpus.of(itertools.chain(asked.values(), others))
        numbers = np.flatnonzero(corpus.positions < len(asked)).tolist()
        each_pair = [(number, pair) for number in numbers for pair in _as_pairs(corpus.documents[number])]
        return cls(
            Validation([_query(pair) for _, pair in each_pair], [[number] for number, _ in each_pair]),
            corpus.code,
            [pair.exemplars for _, pair in each_pair],
            corpus.rewrites,
        )

    def mrr(self, embedder: Embedder) -> float:
        vectors = Vectors(embedder.embed(self.pool, "code", self.rewrites))
        query_QxD = embedder.embed(self.validation.queries, "query", self.exemplars)
        return self.validation.mrr(vectors.search(query_QxD, min(DEPTH, len(self.pool)))[0])


@dataclasses.dataclass(frozen=True)
class Pairs:
    queries: Sequence[str]
    code: Sequence[str]
    valid: HeldOut
    test: HeldOut | None
    exemplars: Generated = ()
    rewrites: Generated = ()
    known_facts: dict[str, Any] | None = None
    negatives: Sequence[Sequence[str]] = ()  # Each has a code for every pair.

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """The data's `digest`, and the `most_generated` codes that a text has."""
        if self.known_facts:
            return self.known_facts
        parts = (
            self.queries,
            self.code,
            self.valid.validation.queries,
            self.valid.pool,
            *map(itertools.chain.from_iterable, (self.exemplars, self.rewrites)),
            *self.negatives,
        )
        return {
            "digest": digest_of(text.encode(errors="replace") for text in itertools.chain(*parts)),
            "most_generated": max(map(len, itertools.chain(self.exemplars, self.rewrites)), default=0),
        }

    @property
    def left_out(self) -> dict[str, int]:
        """How many pairs were left out of training, by what they share with a held-out pair."""
        return self.facts.get("left_out", {})

    @classmethod
    def of(cls, given: Input) -> "Pairs":
        train, valid, test, codebase = (given.documents[name] for name in _SOURCES)
        return cls(
            queries=train.map(_query),
            code=train.map(lambda pair: pair.code),
            valid=HeldOut.of(valid, codebase),
            test=HeldOut.of(test, codebase) if test else None,
            exemplars=train.map(lambda pair: pair.exemplars),
            rewrites=train.map(lambda pair: pair.rewrites),
            known_facts=given.facts,
            negatives=[
                documents.map(lambda each: each.code)
                for name, documents in given.documents.items()
                if name not in _SOURCES
            ],
        )


class _Overlap:
    """Tells what a document shares with the pairs that validate or test."""

    KINDS = ("same_id", "same_code", "same_query")

    def __init__(self, held_out: Iterable[Document]) -> None:
        self._ids: set[str] = set()
        self._code: set[bytes] = set()
        self._queries: set[str] = set()
        for document in held_out:
            self._ids.add(document.id)
            self._code.add(_code_key(document))
            self._queries.update(map(query_key, real_queries(document)))

    def of_function(self, document: Document) -> str | None:
        if document.id in self._ids:
            return "same_id"
        return "same_code" if _code_key(document) in self._code else None

    def of_pair(self, pair: Document) -> str | None:
        if kind := self.of_function(pair):
            return kind
        return "same_query" if query_key(_query(pair)) in self._queries else None


def _code_key(document: Document) -> bytes:
    """Indentation and line ends do not make code new."""
    return hashlib.sha256("".join(document.code.split()).encode(errors="replace")).digest()


def pairs_key(settings: PairSettings) -> str | None:
    """Changes whenever `load_pairs` would read other pairs. None if that cannot be told without reading."""
    sources = [
        settings.train,
        settings.valid,
        settings.test,
        settings.codebase,
        settings.queries.path,
        settings.queries.qrels,
    ]
    if settings.negatives:
        sources.append(settings.negatives.source)
    digests = [source and source_digest(source) for source in sources]
    mining = settings.negatives and dataclasses.replace(settings.negatives, source="")
    return None if None in digests else input_key(digests, repr(settings.corpus), repr(mining))


def load_pairs(
    settings: PairSettings, kept: KeptInput | None = None, open_ranker: OpenRanker | None = None
) -> Pairs:
    """With no `config.data.valid`, a part of the training pairs is set aside, the same for every seed."""
    read = functools.partial(_read_splits, settings, open_ranker)
    pairs = Pairs.of(kept.get(read) if kept else read())
    _check_count(len(pairs.queries), settings)
    return pairs


def _check_count(count: int, settings: PairSettings) -> None:
    if count < settings.batch_size:
        raise InputError(
            f"{settings.train}: {count} pairs are left to train on, fewer than config.train.batch_size "
            f"({settings.batch_size}), once those that repeat a validation or test pair are taken out"
        )


def _read_splits(settings: PairSettings, open_ranker: OpenRanker | None) -> Input:
    if not settings.train:
        raise InputError(
            "config.data.train is not set: name a corpus file with docstrings, or a folder of code"
        )
    documents = spool(with_given_queries(_read(settings.train, settings, as_pairs=True), settings.queries))
    train = _with_a_query(documents, settings.train)
    if settings.valid:
        valid = _read_pairs(settings.valid, settings)
    else:
        count = min(max(round(_SHARE_SET_ASIDE * len(train)), 2), _MOST_SET_ASIDE, len(train))
        set_aside = np.array(random.Random(0).sample(range(len(train)), count))
        valid = train.take(set_aside)
        train = train.take(np.setdiff1d(np.arange(len(train)), set_aside))
    test = _read_pairs(settings.test, settings) if settings.test else spool([])
    overlap = _Overlap(itertools.chain(valid, test))
    if any(each.queries for each in train):
        train = spool(pair for each in train for pair in _as_pairs(each))
    shared = [overlap.of_pair(pair) for pair in train]
    kept = train.take(np.array([kind is None for kind in shared], bool))
    _check_count(len(kept), settings)
    codebase = spool(_read(settings.codebase, settings, as_pairs=False) if settings.codebase else [])
    left_out = {kind: shared.count(kind) for kind in _Overlap.KINDS}
    log.info("%d pairs to train on", len(kept))
    if len(kept) < len(train):
        log.warning(
            "%d training pairs are left out, as they repeat a validation or test pair: "
            "%d its id, %d its code and %d its query",
            len(train) - len(kept),
            *left_out.values(),
        )
    splits = dict(zip(_SOURCES, (kept, valid, test, codebase), strict=True))
    if settings.negatives:
        assert open_ranker is not None
        ranker = open_ranker(settings.negatives.source, given_queries(settings.queries), documents)
        # Code that validates or tests would be learnt as only ever wrong.
        asked_for = {each.id for each in documents if overlap.of_function(each)}
        negative_NxP = mine(
            ranker, kept.map(_query), kept.map(lambda pair: pair.id), documents, asked_for, settings.negatives
        )
        splits |= {f"negatives{place}": documents.take(column) for place, column in enumerate(negative_NxP.T)}
    return Input(splits, Pairs.of(Input(splits, {})).facts | {"left_out": left_out})


def _query(pair: Document) -> str:
    return pair.docstring or ""


def _as_pairs(document: Document) -> Iterator[Document]:
    """A copy for each of its queries, with that as the docstring."""
    for text in real_queries(document):
        exemplars = document.exemplars if text == document.docstring else ()
        yield dataclasses.replace(document, docstring=text, queries=(), exemplars=exemplars)


def _read_pairs(source: str, settings: PairSettings) -> LazySequence[Document]:
    return _with_a_query(spool(_read(source, settings, as_pairs=True)), source)


def _with_a_query(documents: LazySequence[Document], source: str) -> LazySequence[Document]:
    pairs = documents.take(np.fromiter((bool(real_queries(each)) for each in documents), bool))
    if not pairs:
        raise InputError(f"{source}: no document has a docstring, so there are no pairs")
    if unpaired := len(documents) - len(pairs):
        log.info(
            "%s: %d of %d documents have no docstring, and are no pairs", source, unpaired, len(documents)
        )
    return pairs


def _read(source: str, settings: PairSettings, *, as_pairs: bool) -> Iterator[Document]:
    """A docstring is the query here, so it always leaves the code."""
    documents = read_documents(
        source, tokens=settings.corpus.tokens, as_pairs=as_pairs, values=settings.corpus.for_datasets
    )
    return stripped(documents, docs=True, comments=settings.corpus.strip_comments)

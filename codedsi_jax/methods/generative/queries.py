"""The queries that the model trains on, and those that choose its best step."""

import dataclasses
import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from codedsi_jax.corpus.records import Corpus, Document, Generated, real_queries
from codedsi_jax.corpus.seen import query_key
from codedsi_jax.corpus.validation import (
    Validation,
    has_separate_docstring,
    has_separate_query,
    held_out_queries,
)
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.pseudo.wording import Frame, Wording, framed_queries, frames_of, library_descriptions
from codedsi_jax.storage import Place
from codedsi_jax.storage.kept import Kept

_SLICE = 4096  # Queries.
_MOST_OWN_FRAMES = 5000
_FEWEST_REAL = 100  # For a tenth to be set aside.
_MOST_CHECKED = 300


class Queries(NamedTuple):
    texts: list[str]
    owner_Q: np.ndarray
    is_real_Q: np.ndarray


@dataclasses.dataclass(frozen=True)
class QuerySource:
    """Makes the training queries of a few documents at a time, so that they are never all in memory."""

    documents: Sequence[Document]
    numbers: np.ndarray  # Of the documents to train on.
    generated: Generated  # With a row for each of those.
    frames: list[Frame]
    held_out: set[str]  # Keys.
    made_up: int | None  # For each document. With None, those that a model wrote are left out too.
    seed: int

    def of(self, places: np.ndarray) -> Queries:
        """Of the documents at those places of `numbers`."""
        rows = []
        for place in places.tolist():
            number = int(self.numbers[place])
            document = self.documents[number]
            rows += [(text, number, True) for text in real_queries(document)]
            if self.made_up is not None:
                texts = [*self.generated[place], *_made_up(document, self.frames, self.made_up, self.seed)]
                rows += [(text, number, False) for text in texts]
        if self.held_out:
            rows = [row for row in rows if query_key(row[0]) not in self.held_out]
        owner_Q = np.array([owner for _, owner, _ in rows], np.int32)
        return Queries([text for text, *_ in rows], owner_Q, np.array([row[2] for row in rows], bool))

    def slices(self, most: int | None) -> list[np.ndarray]:
        """Places in `numbers`, in slices of like work. They are a random part if that has `most` queries."""
        real_N = np.fromiter((len(real_queries(self.documents[number])) for number in self.numbers), int)
        count_N = real_N if self.made_up is None else real_N + self.made_up + _lengths(self.generated)
        places = np.random.default_rng(self.seed).permutation(np.flatnonzero(count_N))
        before = np.cumsum(count_N[places]) - count_N[places]
        if most is not None:
            places = places[before < most]
            before = before[before < most]
        return np.split(places, np.flatnonzero(np.diff(before // _SLICE)) + 1) if len(places) else []


def kept_frames(corpus: Corpus, checked: Validation | None, workdir: Place) -> list[Frame]:
    """They depend on the version of Python, so a run keeps those that it began with."""
    held_out = keys_of(checked)

    def make() -> list[Frame]:
        real = itertools.chain.from_iterable(map(real_queries, corpus.documents))
        own = itertools.islice((text for text in real if query_key(text) not in held_out), _MOST_OWN_FRAMES)
        return frames_of([*library_descriptions(), *own])

    return Kept(workdir / "frames.json").get_once(make)


def real_checks(corpus: Corpus, settings: GenerativeSettings) -> Validation | None:
    """The given queries, or else those of a tenth of the documents that have any, if there are enough."""
    if given := held_out_queries(corpus, settings.valid_queries):
        return given
    usable = [number for number, document in enumerate(corpus.documents) if has_separate_query(document)]
    if len(usable) < _FEWEST_REAL or settings.index_queries:
        return None
    chosen = random.Random(settings.seed).sample(usable, min(len(usable) // 10, _MOST_CHECKED))
    documents = [corpus.documents[number] for number in chosen]
    texts = [each.docstring or "" if has_separate_docstring(each) else each.queries[0] for each in documents]
    return Validation(texts, [[number] for number in chosen])


def made_up_checks(corpus: Corpus, frames: list[Frame], settings: GenerativeSettings) -> Validation:
    """Under another seed than training's."""
    count = len(corpus.documents)
    chosen = random.Random(settings.seed).sample(range(count), min(count, _MOST_CHECKED))
    drawn = (
        framed_queries(Wording.of(corpus.documents[number]), frames, 2, settings.seed + 1)
        for number in chosen
    )
    return Validation([texts[-1] if texts else "?" for texts in drawn], [[number] for number in chosen])


def _made_up(document: Document, frames: list[Frame], count: int, seed: int) -> list[str]:
    """A function with no word at all is asked for by its code."""
    texts = framed_queries(Wording.of(document), frames, count, seed)
    return texts if texts or not count else [document.code]


def _lengths(generated: Generated) -> np.ndarray:
    return np.fromiter(map(len, generated), int)


def keys_of(checked: Validation | None) -> set[str]:
    return set(map(query_key, checked.queries)) if checked else set()

"""The queries that the model trains on, and those that choose its best step."""

import dataclasses
import itertools
import json
import random
from collections.abc import Sequence

import numpy as np

from codedsi_jax.corpus.lines import LazySequence
from codedsi_jax.corpus.records import Corpus, Document, Generated, real_queries
from codedsi_jax.corpus.seen import query_key
from codedsi_jax.corpus.validation import Validation, has_separate_docstring, held_out_queries
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.pseudo.wording import Frame, Wording, framed_queries, frames_of, library_descriptions
from codedsi_jax.storage import Place
from codedsi_jax.storage.kept import Kept

_MOST_OWN_FRAMES = 5000
_FEWEST_REAL = 100  # For a tenth to be set aside.
_MOST_CHECKED = 300


@dataclasses.dataclass(frozen=True)
class Queries:
    """The real ones come first."""

    texts: Sequence[str]
    owner_Q: np.ndarray
    real_count: int


def kept_frames(corpus: Corpus, checked: Validation | None, workdir: Place) -> list[Frame]:
    """They depend on the version of Python, so a run keeps those that it began with."""
    held_out = _keys(checked)

    def make() -> list[Frame]:
        real = itertools.chain.from_iterable(map(real_queries, corpus.documents))
        own = itertools.islice((text for text in real if query_key(text) not in held_out), _MOST_OWN_FRAMES)
        return frames_of([*library_descriptions(), *own])

    return Kept(workdir / "frames.json").get_once(make)


def training_queries(
    corpus: Corpus,
    numbers: Sequence[int],
    generated: Generated,
    frames: list[Frame],
    checked: Validation | None,
    settings: GenerativeSettings,
) -> Queries:
    """Of the documents `numbers`. `generated` has a row for each of those."""
    held_out = _keys(checked)
    owners: list[int] = []

    def lines(number: int, texts: Sequence[str]) -> list[str]:
        usable = [text for text in texts if not held_out or query_key(text) not in held_out]
        owners.extend([number] * len(usable))
        return [json.dumps(text) + "\n" for text in usable]

    real = [line for number in numbers for line in lines(number, real_queries(corpus.documents[number]))]
    made_up = (
        lines(
            number,
            [*written, *_made_up(corpus.documents[number], frames, settings.pseudo_count, settings.seed)],
        )
        for number, written in zip(numbers, generated, strict=True)
    )
    texts = LazySequence.of(itertools.chain(real, itertools.chain.from_iterable(made_up)), json.loads)
    return Queries(texts, np.array(owners, np.int32), len(real))


def real_checks(corpus: Corpus, settings: GenerativeSettings) -> Validation | None:
    """The given queries, or else a tenth of the docstrings, if there are enough."""
    if given := held_out_queries(corpus, settings.valid_queries):
        return given
    usable = [number for number, document in enumerate(corpus.documents) if has_separate_docstring(document)]
    if len(usable) < _FEWEST_REAL or settings.index_queries:
        return None
    chosen = random.Random(settings.seed).sample(usable, min(len(usable) // 10, _MOST_CHECKED))
    return Validation.of_docstrings(corpus.documents, chosen)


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


def _keys(checked: Validation | None) -> set[str]:
    return set(map(query_key, checked.queries)) if checked else set()

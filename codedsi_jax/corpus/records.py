"""What is searched, and what is asked."""

import dataclasses
import json
import re
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any

from codedsi_jax.errors import EmptyCorpusError, InputError


@dataclasses.dataclass(frozen=True, slots=True)
class Document:
    """A piece of code. Its `docstring` is a query to train on, and is not itself searched."""

    id: str
    code: str
    _: dataclasses.KW_ONLY
    docstring: str | None = None
    language: str | None = None
    path: str | None = None
    name: str | None = None
    start_line: int | None = None
    end_line: int | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Query:
    """A query, with the ids of the documents that answer it where they are known."""

    id: str
    text: str
    relevant: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Documents numbered in descending order of id.

    So a retriever that breaks ties towards the lower number orders them as `trec_eval` does.
    `positions[n]` is where document `n` stood in its source.
    """

    documents: list[Document]
    positions: list[int]

    @classmethod
    def of(cls, documents: Iterable[Document]) -> "Corpus":
        given = list(documents)
        if not given:
            raise EmptyCorpusError("the corpus has no documents")
        first_seen: dict[str, int] = {}
        for number, document in enumerate(given, 1):
            if not all(isinstance(text, str) and text.strip() for text in (document.id, document.code)):
                raise InputError(f"document {number}: id and code must be text that is not empty")
            if (first := first_seen.setdefault(document.id, number)) != number:
                raise InputError(f"document {number}: duplicate id {document.id!r}, as in document {first}")
        positions = sorted(range(len(given)), key=lambda position: given[position].id, reverse=True)
        return cls([given[position] for position in positions], positions)


def as_row(document: Document) -> dict[str, Any]:
    """The fields that are set, as a corpus file has them."""
    values = ((field.name, getattr(document, field.name)) for field in dataclasses.fields(document))
    return {name: value for name, value in values if value is not None}


def as_line(row: Mapping[str, Any]) -> str:
    """One line of JSON Lines. It is ASCII, so it is safe in any locale and terminal."""
    return json.dumps(row) + "\n"


def without_white_space(name: str) -> str:
    """Percent-encodes white space, which a run file cannot hold in an id."""
    return re.sub(r"\s", lambda match: urllib.parse.quote(match[0]), name)


def first_paragraph(text: str) -> str:
    """Documentation up to its first blank line, on one line."""
    return " ".join(re.split(r"\n\s*\n", text.strip(), maxsplit=1)[0].split())

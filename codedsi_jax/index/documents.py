"""The documents as an index stores them: a corpus file, in the order of their numbers."""

import json
from pathlib import Path

from codedsi_jax.corpus.records import Document, as_line, as_row

DOCUMENTS = "documents.jsonl"


def as_lines(documents: list[Document]) -> list[str]:
    return [as_line(as_row(document)) for document in documents]


def write_stored(folder: Path, lines: list[str]) -> None:
    with (folder / DOCUMENTS).open("w", encoding="ascii", newline="\n") as file:
        file.writelines(lines)


def stored_lines(folder: Path) -> list[bytes]:
    return (folder / DOCUMENTS).read_bytes().splitlines()


def parse(line: bytes) -> Document:
    return Document(**json.loads(line))


def read_stored(folder: Path) -> list[Document]:
    return [parse(line) for line in stored_lines(folder)]

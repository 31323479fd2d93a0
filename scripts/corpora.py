"""The corpora that the demo and the benchmarks use."""

import dataclasses
import json
import random
import re
import sysconfig
from pathlib import Path

from codedsi_jax import Document, Query
from codedsi_jax.corpus.extract import extract_functions
from codedsi_jax.corpus.files import read_source
from codedsi_jax.corpus.languages import PYTHON
from codedsi_jax.corpus.strip import strip


def standard_library(count: int) -> list[Document]:
    """A fixed sample of documented functions of the running Python, without their docstrings."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    documents = [each for path in files for each in extract_functions(read_source(path), PYTHON, path.name)]
    return strip(sample(documents, count), docs=True, comments=False)


def sample(documents: list[Document], count: int) -> list[Document]:
    """Takes functions of three lines or more, with a description of their own, much as CodeSearchNet does."""
    usable = {
        document.docstring: document
        for document in documents
        if len((document.docstring or "").split()) >= 4
        and document.code.count("\n") >= 2
        and not re.search(r"(^|[\W_])test|Test", document.id)
        and not (document.name or "").endswith("__")
    }
    if len(usable) < count:
        raise SystemExit(f"only {len(usable)} documented functions were found, and {count} are needed")
    return random.Random(0).sample(list(usable.values()), count)


def ruby_1k(path: Path) -> list[Document]:
    """1,000 shuffled rows of a split of CodeSearchNet's Ruby, with code and docstring as joined tokens."""
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    random.Random(0).shuffle(rows)
    return [
        Document(row["url"], " ".join(row["code_tokens"]), docstring=" ".join(row["docstring_tokens"]))
        for row in rows[:1000]
    ]


def queries_of(documents: list[Document]) -> list[Query]:
    return [Query(each.id, each.docstring, (each.id,)) for each in documents if each.docstring]


def hold_out(documents: list[Document]) -> list[Document]:
    """The documents without their queries, so that no build can see those."""
    return [dataclasses.replace(document, docstring=None) for document in documents]

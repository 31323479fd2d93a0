"""The corpora that the demo, the benchmarks and the experiments use."""

import collections
import dataclasses
import functools
import itertools
import json
import random
import re
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from codedsi_jax import Document, Query
from codedsi_jax.corpus.reading import read_documents
from codedsi_jax.corpus.records import as_line, as_row, spool
from codedsi_jax.corpus.seen import query_key
from codedsi_jax.corpus.source.extract import extract_functions
from codedsi_jax.corpus.source.languages import PYTHON
from codedsi_jax.corpus.source.strip import strip

TEST_PACKAGES = ("textual==0.89.1", "litestar==2.13.0")
VALIDATION_PACKAGES = ("langchain-community==0.3.13", "pennylane==0.39.0")  # Settings are chosen on these.

_WHEELS = Path.home() / ".cache" / "codedsi" / "wheels"


def standard_library(count: int) -> list[Document]:
    """A fixed sample of documented functions of the running Python, without their docstrings."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    documents = [
        each for path in files for each in extract_functions(path.read_text("utf-8"), PYTHON, path.name)
    ]
    return strip(sample(documents, count), docs=True, comments=False)


def wheel(requirement: str) -> Path:
    folder = _WHEELS / requirement
    if not list(folder.glob("*.whl")):
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
    return next(folder.glob("*.whl"))


def package(requirement: str) -> list[Document]:
    """Every function in the wheel of `name==version`, without its docstring. Nothing of it is run."""
    found: list[Document] = []
    with zipfile.ZipFile(wheel(requirement)) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".py"))
        for name in names:
            found += extract_functions(archive.read(name).decode(), PYTHON, name)
    return strip(found, docs=True, comments=False)


def _is_usable(document: Document) -> bool:
    """Three lines or more, with a description, and no test or special method, much as CodeSearchNet asks."""
    is_described = len((document.docstring or "").split()) >= 4
    is_long_enough = document.code.count("\n") >= 2
    is_test = re.search(r"(^|[\W_])test|Test", document.id)
    is_special = (document.name or "").endswith("__")
    return is_described and is_long_enough and not is_test and not is_special


def sample(documents: list[Document], count: int | None = None) -> list[Document]:
    """Takes usable functions, each with a description of its own. With no `count`, all of them, shuffled."""
    usable = {document.docstring: document for document in documents if _is_usable(document)}
    count = len(usable) if count is None else count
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


@functools.cache
def multilingual_pool(source: str, count: int) -> list[Document]:
    """The languages take turns, and no query repeats. A smaller pool is the start of a larger one."""
    documents = spool(read_documents(source, as_pairs=True))
    distinct = {}
    for number, document in enumerate(documents):
        if document.docstring:
            distinct[query_key(document.docstring)] = (number, document.language or "")
    by_language = collections.defaultdict(list)
    for number, language in random.Random(0).sample(list(distinct.values()), len(distinct)):
        by_language[language].append(number)
    turns = itertools.zip_longest(*(by_language[language] for language in sorted(by_language)))
    numbers = [number for turn in turns for number in turn if number is not None][:count]
    if len(numbers) < count:
        raise SystemExit(f"{source} has {len(numbers)} distinct queries, and {count} are needed")
    return strip(documents.take(np.array(numbers)), docs=True, comments=False)


def write_corpus(path: Path, documents: Iterable[Document]) -> Path:
    path.write_text("".join(as_line(as_row(document)) for document in documents), encoding="ascii")
    return path


def queries_of(documents: list[Document]) -> list[Query]:
    return [Query(each.id, each.docstring, (each.id,)) for each in documents if each.docstring]


def hold_out(documents: list[Document]) -> list[Document]:
    """The documents without their queries, so that no build can see those."""
    return [dataclasses.replace(document, docstring=None) for document in documents]

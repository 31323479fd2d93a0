"""A small corpus, tiny model sizes, and ways to run the command."""

import dataclasses
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from codedsi_jax import Document
from codedsi_jax.corpus.records import as_row

_VERBS, _NOUNS = ("parse", "write", "sort", "merge"), ("json", "date", "table", "graph", "matrix", "socket")
DOCUMENTS = [
    Document(
        f"{verb}_{noun}",
        f"def {verb}_{noun}(value):\n"
        + "    value = clean(value)\n" * (n % 3)
        + f"    return {noun}.{verb}(value)",
        docstring=f"{verb} the {noun}" + " in place" * (n % 2),
    )
    for n, (verb, noun) in enumerate(itertools.product(_VERBS, _NOUNS))
]
TEXTS = [text for each in DOCUMENTS for text in (each.code, each.docstring)] + [
    "code: query: 10 11 12 20"
] * 3

TINY_T5 = {"vocab_size": 384, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
TINY_BERT = {
    "vocab_size": 384,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
}


@dataclasses.dataclass
class Result:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self

    def json(self):
        return json.loads(self.ok().out)

    def refused(self, *causes):
        """Bad input: status 2, and one line that holds each of `causes`."""
        assert (self.status, self.out) == (2, ""), self.err
        (line,) = self.err.splitlines()
        assert all(str(cause) in line for cause in causes), line


def command(*arguments):
    return [sys.executable, "-m", "codedsi_jax", *map(str, arguments)]


def environment(devices=1, **variables):
    return (
        os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | {name: str(v) for name, v in variables.items()}
    )


def shell(*arguments, **variables):
    """Runs a command in a process of its own, by default on one device."""
    done = subprocess.run(command(*arguments), env=environment(**variables), capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_corpus(path, documents):
    return write_rows(path, map(as_row, documents))


def write_queries(path, documents):
    return write_rows(
        path, ({"id": f"q{n}", "text": d.docstring, "relevant": [d.id]} for n, d in enumerate(documents))
    )


def shared_data(name):
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the data set {name} is not in ../shared/data")
    return path


def hub_model(name):
    from codedsi_jax import InputError
    from codedsi_jax.models.files import model_folder

    try:
        return model_folder(name)
    except InputError as error:
        pytest.skip(str(error))


def assert_close(actual, expected, tolerance=1e-4):
    """Relative to the largest value expected."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def ids(hits):
    return [hit.document.id for hit in hits]

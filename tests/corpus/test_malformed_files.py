"""Whatever a file holds, its reader gives a result or an `InputError`.

`CODEDSI_FUZZ=N` tries N new examples of each, in place of the few seeded ones.
"""

import contextlib
import gzip
import io
import json
import os
import re

import numpy as np
import pyarrow.parquet
import pytest
import torch
from helpers import DOCUMENTS, tree
from hypothesis import given, settings
from hypothesis import strategies as st

from codedsi_jax import InputError, build_index, open_index, read_corpus, read_queries
from codedsi_jax.corpus.runs import read_run
from codedsi_jax.corpus.source.extract import extract_folder
from codedsi_jax.corpus.source.files import list_files
from codedsi_jax.generation.gift.check import read_samples
from codedsi_jax.generation.gift.problems import read_problems
from codedsi_jax.models.weights.tensor_files import read_tensors
from codedsi_jax.training import workdir

FUZZ = int(os.environ.get("CODEDSI_FUZZ", "0"))
ODD = [
    b"null",
    b"[]",
    b"{}",
    b'""',
    b"-1",
    b"1e999",
    b"NaN",
    b"true",
    b'"\\ud800"',
    b'"\\u0000"',
    b"[[1]]",
    b'"x"',
]
ODD += [
    b"9" * 5000,
    b'"' + b"9" * 5000 + b'"',
    b"[" * 3000,
    b"\xff",
    b"\0",
    b"\r",
    b"\n",
    b'"',
    b"",
    b"[z-a]",
]


def line(**fields):
    return json.dumps(fields).encode() + b"\n"


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


ROW = line(id="a", code="def f(): 1", docstring="do it", start_line=1, language="python", queries=["q"])
QUERY = line(id="q", text="do it", relevant={"a": 2})
FUNCTION = line(
    url="u", func_name="f", code="def f(): 1", code_tokens=["f"], docstring="do", docstring_tokens=["do"]
)
MBPP = line(task_id=12, text="Do.", code="def f(): 1", test_list=["assert f()"], test_setup_code="")
TASK = {"task_id": "MBJP/500", "prompt": "def f():\n    'Do.'\n", "canonical_solution": "    1", "test": "x"}
HUMANEVAL = line(**TASK, entry_point="f", description="Do.")
PARQUET = saved(lambda file: pyarrow.parquet.write_table(pyarrow.Table.from_pylist([json.loads(ROW)]), file))
WEIGHTS = {"a.weight": torch.ones(2, 3)}
APPS = {
    "test/0001/input_output.json": line(inputs=[[1]], outputs=[[2]], fn_name="f"),
    "test/0001/solutions.json": b'["def f(x): 2"]',
    "test/0001/question.txt": b"Do.",
}
CODE = {
    "a.py": b"# coding: latin-1\nclass A:\n    def f(x):\n        'Do.'\n",
    "b.ipynb": line(
        cells=[{"cell_type": "code", "source": ["def f(): 1"]}],
        metadata={"kernelspec": {"language": "python"}},
    ),
    "c.vue": b'<script lang="ts">const f = () => 1</script>',
    ".gitignore": b"/out\n*.tmp\n",
}


def data_set(kind, split=""):
    def read(folder):
        with contextlib.suppress(InputError):
            read_corpus(f"{kind}:{folder}{split}")
        return read_queries(f"{kind}:{folder}{split}")

    return read


def tensors(folder):
    return [np.asarray(each) for each in read_tensors(folder / "w.bin").values()]


# Each reader with files that it takes.
READERS = {
    "corpus": (lambda at: read_corpus(at / "c", strip_docs=True), {"c": ROW}),
    "array": (lambda at: read_corpus(at / "c"), {"c": b"[" + ROW + b"]"}),
    "gzip": (lambda at: read_corpus(at / "c.gz"), {"c.gz": gzip.compress(ROW, mtime=0)}),
    "parquet": (lambda at: read_corpus(at / "c.parquet"), {"c.parquet": PARQUET}),
    "qrels": (lambda at: read_queries(at / "q", qrels=at / "r"), {"q": QUERY, "r": b"q 0 a 1\nq,b,2\n"}),
    "run": (lambda at: read_run(at / "r"), {"r": b"q Q0 a 1 2.5 t\nq Q0 b 2 1 t\n"}),
    "challenge": (
        data_set("codesearchnet", "@challenge"),
        {"test.jsonl": FUNCTION, "annotationStore.csv": b"Language,Query,GitHubUrl,Relevance\nGo,do,u,2\n"},
    ),
    "codesearchnet": (data_set("codesearchnet"), {"test.jsonl": FUNCTION}),
    "advtest": (data_set("advtest"), {"test.jsonl": FUNCTION}),
    "beir": (
        data_set("beir", "@train"),
        {
            "corpus.jsonl": line(_id="a", title="t", text="x"),
            "queries.jsonl": QUERY,
            "train.tsv": b"q\ta\t1\n",
        },
    ),
    "cosqa": (
        data_set("cosqa"),
        {
            "code_idx_map.txt": line(x=1),
            "cosqa-retrieval-test-1.json": line(idx="q", doc="do", retrieval_idx=1),
        },
    ),
    "webquery": (data_set("webquery"), {"test_webquery.json": line(idx="q", doc="do", code="x")}),
    "conala": (
        data_set("conala"),
        {"conala-test.json": line(intent="do", rewritten_intent="it", snippet="x")},
    ),
    "mbpp": (data_set("mbpp"), {"mbpp.jsonl": MBPP}),
    "mbjp": (data_set("mbjp"), {"mbjp_release_v1.2.jsonl": HUMANEVAL}),
    "apps": (data_set("apps"), APPS),
    "apps' problems": (lambda at: read_problems(str(at / "test")), APPS),
    "humaneval": (lambda at: read_problems(str(at / "p")), {"p": HUMANEVAL}),
    "samples": (
        lambda at: read_samples(at / "s", read_problems(f"{at}/p@test")),
        {"p": MBPP, "s": line(task_id=12, solution="x")},
    ),
    "code": (lambda at: list(extract_folder(list_files(at, everything=True))), CODE),
    "run.json": (
        lambda at: workdir.changed(at, {"model": "m", "seed": 1, "the loss": [1.0]}),
        {"run.json": line(version=1, settings={"model": "n", "the loss": [1.0]}, places={"model": "n"})},
    ),
    "pytorch_model.bin": (tensors, {"w.bin": saved(lambda file: torch.save(WEIGHTS, file))}),
    "older pytorch_model.bin": (
        tensors,
        {"w.bin": saved(lambda file: torch.save(WEIGHTS, file, _use_new_zipfile_serialization=False))},
    ),
}
EDITS = st.lists(
    st.tuples(
        st.integers(0, 9999),
        st.integers(0, 9999),
        st.booleans(),
        st.sampled_from(ODD) | st.binary(max_size=2),
    ),
    min_size=1,
    max_size=3,
)


def edited(files, edits):
    """An edit replaces a whole value or word, or else writes over some bytes."""
    files = dict(files)
    for which, place, is_whole, new in edits:
        name = sorted(files)[which % len(files)]
        old = files[name]
        values = [match.span() for match in re.finditer(rb'\[[^][]*\]|"[^"]*"|[\w.]+', old)]
        start = place % (len(old) + 1)
        start, end = values[place % len(values)] if is_whole and values else (start, start + len(new))
        files[name] = old[:start] + new + old[end:]
    return files


def check(read, files, folder):
    assert read(tree(folder, files))

    @settings(max_examples=FUZZ or 25, derandomize=not FUZZ)
    @given(EDITS)
    def with_any(edits):
        with contextlib.suppress(InputError):
            read(tree(folder, edited(files, edits)))

    with_any()


@pytest.mark.parametrize("name", READERS)
def test_a_reader(tmp_path, name):
    check(*READERS[name], tmp_path)


def test_a_pickle_that_asks_for_memory_is_refused(tmp_path):
    (tmp_path / "w.bin").write_bytes(b"\x80\x02}r\x00\x00\x00\x01.")
    with pytest.raises(InputError, match="more objects than it holds"):
        tensors(tmp_path)


def test_the_manifest(tmp_path):
    build_index(DOCUMENTS, tmp_path, method="bm25")
    check(open_index, {"manifest.json": (tmp_path / "manifest.json").read_bytes()}, tmp_path)

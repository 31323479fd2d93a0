import gzip
import json
import tracemalloc

import numpy as np
import pytest
from helpers import DOCUMENTS, settings_of, write_corpus, write_rows
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax import Document, read_corpus, read_queries
from codedsi_jax.contrastive.pairs import load_pairs
from codedsi_jax.contrastive.settings import PairSettings
from codedsi_jax.corpus import lines
from codedsi_jax.corpus.datasets.tfds import import_tfds
from codedsi_jax.corpus.records import spool
from codedsi_jax.storage.digests import first_equals


def test_a_corpus_comes_back_whole_and_in_order(cli, tmp_path):
    documents = [*DOCUMENTS, Document("größe", "def größe(): ...", path="a.py", start_line=3, end_line=4)]
    corpus, out = write_corpus(tmp_path / "corpus.jsonl", documents), tmp_path / "me@set" / "data"
    assert cli("prepare", corpus, "--out", out).ok().out == f"tfds:{out}@train\t25\n"
    assert read_corpus(f"tfds:{out}") == documents
    assert read_corpus(f"tfds:{out}@train[2:4]") == documents[2:4]
    assert import_tfds().builder_from_directory(out).as_data_source("train")[24]["id"] == "größe".encode()
    cli("index", f"tfds:{out}", "--out", tmp_path / "index", "--method=bm25").ok()
    cli("prepare", corpus, "--out", out).refused("not an empty folder")
    cli("extract", f"tfds:{out}@test").refused("test")
    cli("extract", f"tfds:{tmp_path}").refused("codedsi prepare")
    next(out.glob("*.array_record-*")).write_bytes(b"cut")
    cli("extract", f"tfds:{out}").refused("cannot be read")


def test_codesearchnet_keeps_its_splits_and_tokens(cli, tmp_path):
    def rows(numbers):
        texts = {"code": "raw", "docstring": "Raw", "language": "go"}
        return [
            texts | {"url": f"u{n}", "code_tokens": ["f", str(n)], "docstring_tokens": ["q", str(n)]}
            for n in numbers
        ]

    folder = tmp_path / "csn/go/final/jsonl"
    folder.mkdir(parents=True)
    (folder / "go_train_0.jsonl.gz").write_bytes(
        gzip.compress("\n".join(map(json.dumps, rows([0, 1, 1]))).encode())
    )
    write_rows(folder / "go_train_1.jsonl", rows([2]))
    write_rows(folder / "valid.jsonl", rows([3, 4]))
    cli("prepare", tmp_path / "csn", "--codesearchnet", "--out", tmp_path / "data").ok()
    data = {name: f"tfds:{tmp_path / 'data'}@{name}" for name in ("train", "valid")}
    pairs = load_pairs(
        settings_of(PairSettings, "dense", {"data": data, "corpus.tokens": True, "train.batch_size": 2})
    )
    assert (list(pairs.queries), list(pairs.code)) == (["q 0", "q 1", "q 2"], ["f 0", "f 1", "f 2"])
    assert [each.code for each in read_corpus(data["valid"])] == ["raw", "raw"]


@pytest.mark.parametrize("is_filtered", [False, True])
def test_a_prepared_split_indexes_and_asks_as_codesearchnet_does(cli, tmp_path, is_filtered):
    rows = [{"url": each.id, "code": each.code, "docstring": each.docstring} for each in DOCUMENTS]
    splits = {"train": rows[:8], "valid": rows[8:12], "test": rows[12:16]}
    if is_filtered:
        splits["test"] = [row | {"code": ""} for row in rows[12:16]]
        splits["codebase"] = [row | {"docstring": ""} for row in rows[12:]]
    (tmp_path / "csn").mkdir()
    for name, own in splits.items():
        write_rows(tmp_path / "csn" / f"{name}.jsonl", own)
    cli("prepare", tmp_path / "csn", "--codesearchnet", "--out", tmp_path / "data").ok()
    prepared = f"tfds:{tmp_path / 'data'}"
    for split in ("train", "valid", "test"):
        original = f"codesearchnet:{tmp_path / 'csn'}@{split}"
        assert read_corpus(f"{prepared}@{split}") == read_corpus(original)
        assert read_queries(f"{prepared}@{split}") == read_queries(original)
    for split in ("test", "test[:2]", "train+test", "train[:2]+valid", "all"):
        assert not any(each.docstring for each in read_corpus(f"{prepared}@{split}"))
    assert all(each.docstring for each in read_corpus(f"{prepared}@train[:2]+train[4:]"))
    cli("index", f"{prepared}@test", "--out", tmp_path / "index", "--method=bm25").ok()
    result = cli("evaluate", "--index", tmp_path / "index", "--queries", f"{prepared}@test", "--json").json()
    assert (result["queries"], result["seen_queries"], result["mrr"]) == (4, 0, 1)


def test_a_bad_line_leaves_no_data_set(cli, corpus, tmp_path):
    corpus.write_text(corpus.read_text() + "{\n")
    result = cli("prepare", corpus, "--out", tmp_path / "data")
    assert result.status == 2
    assert result.err.splitlines()[-1].startswith(f"codedsi: error: {corpus}:25: not a whole JSON object")
    assert [path.name for path in tmp_path.iterdir()] == [corpus.name]


@pytest.mark.slow
def test_pairs_stay_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_BYTES_IN_MEMORY", 1)
    documents = (Document(str(n), "x " * 2000, docstring=f"query {n}", language="go") for n in range(3000))
    data = {
        "train": write_corpus(tmp_path / "train", documents),
        "valid": write_corpus(tmp_path / "valid", DOCUMENTS),
    }
    tracemalloc.start()
    try:
        pairs = load_pairs(settings_of(PairSettings, "dense", {"data": data}))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(pairs.code), pairs.queries[-1]) == (3000, "query 2999")
    assert peak < data["train"].stat().st_size / 5


@given(st.lists(st.text(), max_size=8), st.slices(8))
def test_a_lazy_sequence_acts_as_a_list(texts, part):
    documents = [Document(text, text) for text in texts]
    assert list(spool(documents)[part]) == documents[part]
    assert list(spool(documents).map(lambda each: each.code).take(np.argsort(texts))) == [
        texts[n] for n in np.argsort(texts)
    ]


@given(st.lists(st.binary(max_size=2)))
def test_first_equals(items):
    assert first_equals(items).tolist() == [items.index(item) for item in items]

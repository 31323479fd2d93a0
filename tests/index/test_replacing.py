"""Trained work and the user's patterns outlast a later command on the same folder."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import DOCUMENTS, flags, run_cli, stopped_at, tree, write_corpus

from codedsi_jax import InputError, build_index, index_vectors, open_index, storage
from codedsi_jax.index.manifest import Manifest, read_manifest
from codedsi_jax.serve.searcher import Searcher


def training(source, out, codet5, steps=4):
    train = {"steps": steps, "batch_size": 4, "checkpoint_every": 2}
    return "index", source, "--out", out, "--config=codedsi", *flags({"model": codet5, "train": train})


@pytest.fixture(scope="module")
def built(tmp_path_factory, codet5):
    folder = tmp_path_factory.mktemp("trained")
    run_cli(*training(write_corpus(folder / "corpus.jsonl", DOCUMENTS), folder / "index", codet5)).ok()
    return folder / "index"


@pytest.fixture
def out(built, tmp_path):
    return shutil.copytree(built, tmp_path / "index")


@pytest.fixture
def app(tmp_path):
    return tree(tmp_path / "app", {f"{each.id}.py": each.code for each in DOCUMENTS})


def checkpoints(out):
    return sorted(out.glob(".codedsi-work/job-*/checkpoints/*/commit_success.txt"))


@pytest.mark.slow
def test_a_trained_index_is_replaced_only_by_force(cli, corpus, out, codet5, tmp_path):
    before = read_manifest(out)
    fewer = write_corpus(tmp_path / "fewer.jsonl", DOCUMENTS[1:])
    cli("index", corpus, "--out", out).refused(out, "trained `codedsi` index", "its method", "--force")
    cli(*training(fewer, out, codet5)).refused("the data", "--force")
    cli(*training(corpus, out, codet5, steps=2)).refused("fewer steps")
    cli(*training(corpus, out, codet5), "--config.seed=1").refused("seed")
    with pytest.raises(InputError, match="trained"):
        build_index(DOCUMENTS, out, method="bm25")
    with pytest.raises(InputError, match="trained"):
        index_vectors(DOCUMENTS, np.eye(len(DOCUMENTS)), out)
    assert read_manifest(out) == before
    cli("index", corpus, "--out", out, "--method=bm25", "--force").ok()
    assert open_index(out).method == "bm25"


@pytest.mark.slow
def test_a_damaged_manifest_does_not_cost_the_weights(cli, corpus, out):
    (out / "manifest.json").write_text("{")
    cli("index", corpus, "--out", out, "--method=bm25").refused("trained model", "--force")


@pytest.mark.parametrize(
    ("report", "is_trained"),
    [({"kept": ["query_map"]}, True), ({"steps": 9}, True), ({"kept": [], "steps": 9}, False), ({}, False)],
)
def test_any_method_that_reports_training_is_guarded(cli, corpus, tmp_path, report, is_trained):
    out = tmp_path / "index"
    build_index(DOCUMENTS, out, method="tfidf")
    old = read_manifest(out)
    (out / "manifest.json").write_text(Manifest(old.method, old.config, report, old.files).to_json())
    assert cli("index", corpus, "--out", out, "--method=bm25").status == (2 if is_trained else 0)


@pytest.mark.slow
def test_the_same_run_goes_on_with_no_flag(cli, corpus, out, codet5, tmp_path):
    cli(*training(corpus, out, codet5, steps=6)).ok()
    assert open_index(out).report["steps"] == 6
    other = training(write_corpus(tmp_path / "fewer.jsonl", DOCUMENTS[1:]), out, codet5)
    with stopped_at(3):
        assert cli(*other, "--force").status == 130
    assert "resuming from step 2" in cli(*other).ok().err


@pytest.mark.slow
def test_no_command_removes_the_checkpoints_of_a_stopped_build(cli, app, codet5, tmp_path):
    out = tmp_path / "index"
    stopped = training(shutil.copytree(app, tmp_path / "as it was"), out, codet5)
    with stopped_at(3):
        assert cli(*stopped).status == 130
    saved = checkpoints(out)
    assert saved
    (app / "parse_json.py").unlink()
    assert "which stay" in cli("index", app, "--out", out, "--method=bm25").ok().err
    tree(app, {"one.py": "def one(): pass"})
    cli("update", "--index", out).ok()
    tree(app, {"two.py": "def two(): pass"})
    assert cli("search", "two", "--index", out, "--fresh", "--json").json()
    tree(app, {"three.py": "def three(): pass"})
    assert Searcher(str(out)).submit("three", 1).result().hits
    cli("index", app, "--out", out, "--method=tfidf", "--force").ok()
    assert checkpoints(out) == saved
    assert "resuming from step 2" in cli(*stopped).ok().err
    assert not (out / ".codedsi-work").exists()


def test_a_training_run_is_no_place_for_an_index(cli, corpus, tmp_path):
    run = tree(tmp_path / "run", {"run.json": "{}", ".codedsi-lock": ""})
    cli("index", corpus, "--out", run, "--method=bm25").refused("training run")


@pytest.mark.parametrize("renames", [0, 1])
@pytest.mark.parametrize("fails_again", [False, True])
def test_a_folder_outlasts_an_interrupt_between_its_renames(tmp_path, monkeypatch, renames, fails_again):
    def write_into(folder):
        tree(folder, {"weights": "new"})

    def rename(self, target):
        calls.append(self)
        if len(calls) == renames + 1 or (fails_again and len(calls) > renames):
            raise KeyboardInterrupt
        os.rename(self, target)  # noqa: PTH104

    calls = []
    model = tree(tmp_path / "model", {"weights": "old"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename)
        storage.write_folder(model, write_into)
    if fails_again:  # As after a kill. The next try puts the old one back, even if it fails itself.
        with pytest.raises(ZeroDivisionError):
            storage.write_folder(model, lambda _: 1 / 0)
    assert (model / "weights").read_text() == "old"
    storage.write_folder(model, write_into)
    assert [(path.name, path.read_text()) for path in tmp_path.glob("*/*")] == [("weights", "new")]


def test_an_index_keeps_its_patterns_until_new_ones_are_given(cli, tmp_path, corpus):
    app = tree(tmp_path / "app", {"a.py": "def a(): pass", "b.py": "def b(): pass", "c.go": "func c() {}"})

    def paths(*options):
        cli("index", app, "--out", tmp_path / "index", *options).ok()
        return {each.path for each in open_index(tmp_path / "index")}

    assert paths("--method=bm25", "--exclude=a.py") == {"b.py", "c.go"}
    assert paths("--method=bm25") == {"b.py", "c.go"}
    assert paths("--method=tfidf", "--include=*.py") == {"b.py"}
    assert {each.path for each in build_index(app, tmp_path / "index", method="bm25")} == {"b.py"}
    assert paths("--method=bm25", "--exclude=b.py") == {"a.py"}
    assert paths("--method=bm25", "--exclude=", "--include=") == {"a.py", "b.py", "c.go"}
    assert paths("--method=bm25", "--exclude=b.py", "--config.corpus.exclude=a.py") == {"c.go"}
    cli("index", corpus, "--out", tmp_path / "index", "--method=bm25").ok()

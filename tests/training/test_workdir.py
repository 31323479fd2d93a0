"""A run knows its own inputs by what they name, however they are spelt."""

import shutil
from pathlib import Path

import pytest
from helpers import flags, losses, stopped_at

from codedsi_jax.training.workdir import _seen_from as seen_from


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["train", "index"])
def test_a_run_resumes_from_another_folder(cli, corpus, codebert, codet5, tmp_path, monkeypatch, kind):
    shutil.copytree(codebert if kind == "train" else codet5, tmp_path / "codebert")
    shutil.copytree(tmp_path / "codebert", tmp_path / "sub" / "other")

    def command(top, model="codebert"):
        train = {"steps": 6, "batch_size": 4, "checkpoint_every": 2, "log_every": 1}
        settings = flags({"model": top / model, "train": train})
        if kind == "train":
            return ["train", "--workdir", top / "run", f"--config.data.train={top / corpus.name}", *settings]
        return ["index", top / corpus.name, "--out", top / "run", "--method=codedsi", *settings]

    monkeypatch.chdir(tmp_path)
    with stopped_at(3):
        assert cli(*command(Path())).status == 130
    monkeypatch.chdir(tmp_path / "sub")
    other = cli(*command(Path(".."), "sub/other"))
    assert (other.status, "differs in model;" in other.err) == (2, True)
    assert "resuming from step 2" in cli(*command(Path(".."))).ok().err
    assert len(losses(tmp_path / "run")) == 6
    assert "finished already" in cli(*command(tmp_path)).ok().err


def test_what_a_spelling_names(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to("data")
    monkeypatch.chdir(tmp_path)
    run = tmp_path / "run"
    assert {seen_from(run, each) for each in ("data", "./data/", "link", str(tmp_path / "data"))} == {
        "./../data"
    }
    assert seen_from(run, "MBPP:link@test") == seen_from(run, f"mbpp:{tmp_path}/data@test")
    assert seen_from(run, "mbpp:data@test") != seen_from(run, "mbpp:data@train")
    for name in ("google-t5/t5-small", "gs://bucket/data", "x" * 5000):
        assert seen_from(run, name) == name

"""Watching a run, and going on with it: schedules, validation, snapshots and kept checkpoints."""

import dataclasses
import itertools
import json
import math

import pytest
from helpers import DOCUMENTS, flags, logged, losses, stopped_at, tree, write_queries

from codedsi_jax import InputError, open_index
from codedsi_jax.training import snapshot
from codedsi_jax.training.optimizer import share_of_peak
from codedsi_jax.training.settings import TrainSettings

TRAIN = {
    "batch_size": 4,
    "dtype": "float32",
    "log_every": 1,
    "checkpoint_every": 2,
    "schedule": "rsqrt",
    "warmup_steps": 1,
}


@pytest.mark.parametrize(
    ("schedule", "at_quarter", "at_end"),
    [
        ("linear", 0.75, 0),
        ("cosine", (1 + math.cos(math.pi / 4)) / 2, 0),
        ("constant", 1, 1),
        ("rsqrt", math.sqrt(10 / 35), math.sqrt(10 / 110)),
    ],
)
def test_schedules(schedule, at_quarter, at_end):
    train = TrainSettings(schedule=schedule, warmup_steps=9)
    shares = [float(share_of_peak(train, 109, step)) for step in (0, 9, 34, 109)]
    assert shares == pytest.approx([0.1, 1, at_quarter, at_end], abs=1e-6)


@pytest.fixture
def index(cli, corpus, codet5):
    command = ["index", corpus, "--config=codedsi", *flags({"model": codet5, "train": TRAIN}), "--out"]
    return lambda out, steps, *more: cli(*command, out, f"--config.train.steps={steps}", *more)


@pytest.fixture
def train(cli, corpus, codebert):
    command = ["train", *flags({"model": codebert, "data.train": corpus, "train": TRAIN}), "--workdir"]
    return lambda out, steps, *more: cli(*command, out, f"--config.train.steps={steps}", *more)


def scores(folder):
    return [(hit.document.id, hit.score) for hit in open_index(folder).search("sort the table")]


@pytest.mark.slow
def test_a_finished_index_goes_on_as_if_it_had_been_longer(index, tmp_path):
    keep = "--config.train.keep_checkpoints=2"
    out = tmp_path / "continued"
    index(out, 5, keep).ok()
    assert sorted(path.name for path in out.glob(".codedsi-work/*/checkpoints/*")) == ["4", "5"]
    index(out, 3, keep).refused("having fewer steps")
    assert "has taken 5 steps, and this config has only 3" in index(out, 3, keep, "--force").err
    assert "resuming from step 5" in index(out, 8).ok().err
    assert not (out / ".codedsi-work").exists()
    index(tmp_path / "whole", 8).ok()
    assert scores(out) == scores(tmp_path / "whole")
    assert losses(out) == losses(tmp_path / "whole")


@pytest.mark.slow
def test_a_finished_encoder_goes_on(train, tmp_path):
    train(tmp_path / "continued", 3).ok()
    assert "has taken 3 steps" in train(tmp_path / "continued", 2).err
    assert "finished already" in train(tmp_path / "continued", 3).ok().err
    longer = train(tmp_path / "continued", 6)
    assert "resuming from step 3" in longer.err
    assert longer.json()["steps"] == 6
    train(tmp_path / "whole", 6).ok()
    assert losses(tmp_path / "continued") == losses(tmp_path / "whole")


@pytest.mark.slow
def test_the_t5_validates_and_keeps_its_best_step(index, tmp_path):
    asked = [dataclasses.replace(each, docstring=f"{each.docstring} now") for each in DOCUMENTS]
    valid = write_queries(tmp_path / "valid.jsonl", asked + DOCUMENTS[:2])
    result = index(
        tmp_path / "index", 6, f"--config.data.valid_queries={valid}", "--config.train.validations=3"
    )
    assert "2 of 26 queries are also trained on" in result.ok().err
    curve = {
        row["step"]: row["validation_mrr"] for row in logged(tmp_path / "index") if "validation_mrr" in row
    }
    assert list(curve) == [2, 4, 6]
    built = open_index(tmp_path / "index")
    assert built.report["best_step"] == max(curve, key=curve.get)
    assert built.has_seen(asked[0].docstring)
    index(tmp_path / "short", built.report["best_step"]).ok()
    assert scores(tmp_path / "index") == scores(tmp_path / "short")

    only_seen = write_queries(tmp_path / "seen.jsonl", DOCUMENTS)
    index(tmp_path / "other", 6, f"--config.data.valid_queries={only_seen}").refused(
        "every query is also trained on"
    )


@pytest.mark.slow
def test_a_snapshot_is_the_run_so_far_and_leaves_it_alone(index, tmp_path):
    run = tmp_path / "run"
    of_run = f"--snapshot-of={run}"
    assert "no build is in progress" in index(tmp_path / "early", 8, of_run).err
    with stopped_at(5):
        assert index(run, 8).status == 130
    before = {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    index(tmp_path / "snapshot", 8, of_run).ok()
    assert {path: path.stat().st_mtime_ns for path in run.rglob("*")} == before
    assert open_index(tmp_path / "snapshot").report["snapshot_step"] == 4
    index(tmp_path / "short", 4).ok()
    assert scores(tmp_path / "snapshot") == scores(tmp_path / "short")

    assert "differs in seed" in index(tmp_path / "other", 8, of_run, "--config.seed=1").err
    index(run, 8, of_run).refused("another folder")
    with stopped_at(7):
        index(run, 8)
    index(tmp_path / "snapshot", 8, of_run).ok()
    assert open_index(tmp_path / "snapshot").report["snapshot_step"] == 6


@pytest.mark.slow
def test_a_snapshot_of_an_encoder(train, tmp_path):
    with stopped_at(5):
        assert train(tmp_path / "run", 9).status == 130
    of_run = f"--snapshot-of={tmp_path / 'run'}"
    report = train(tmp_path / "snapshot", 9, of_run).json()
    (validated,) = [row["validation_mrr"] for row in logged(tmp_path / "run") if "validation_mrr" in row]
    assert (report["snapshot_step"], report["valid"]["mrr"]) == (4, validated)
    assert "holds a snapshot" in train(tmp_path / "snapshot", 9).err
    assert "holds a run" in train(tmp_path / "run", 9, f"--snapshot-of={tmp_path / 'snapshot'}").err


def test_a_checkpoint_that_is_replaced_while_it_is_copied(tmp_path, monkeypatch):
    run = tmp_path / "run"

    def save(step):
        for name in ("weights", "commit_success.txt"):
            snapshot.storage.write(run / "checkpoints" / str(step) / name, str(step).encode())

    save(2)
    (run / "run.json").write_text(json.dumps({"version": 1, "settings": {}}))
    copy = snapshot.storage.copy

    def copy_then_replace(source, target):
        copy(source, target)
        if source.parent.name == "2":
            save(4)
            snapshot.storage.remove(source.parent)

    monkeypatch.setattr(snapshot.storage, "copy", copy_then_replace)
    assert snapshot.take_snapshot(run, tmp_path / "copy", {}) == 4
    assert [path.read_text() for path in (tmp_path / "copy").glob("checkpoints/*/*")] == ["4", "4"]


def test_a_run_that_gives_no_snapshot(tmp_path, monkeypatch):
    run = tmp_path / "run"
    with pytest.raises(InputError, match="no such folder"):
        snapshot.take_snapshot(run, tmp_path / "copy", {})
    tree(run, {"run.json": json.dumps({"version": 1, "settings": {}})})
    with pytest.raises(InputError, match="has saved a checkpoint yet"):
        snapshot.take_snapshot(run, tmp_path / "copy", {})

    steps = itertools.count(1)

    def save(*_):
        tree(run, {f"checkpoints/{next(steps)}/commit_success.txt": ""})

    save()
    monkeypatch.setattr(snapshot.storage, "copy", save)
    with pytest.raises(InputError, match="faster than they can be copied"):
        snapshot.take_snapshot(run, tmp_path / "copy", {})


@pytest.mark.slow
def test_an_interrupted_snapshot_is_not_resumed_as_a_build(index, tmp_path):
    with stopped_at(3):
        assert index(tmp_path / "index", 4).status == 130
    (job,) = tmp_path.glob("index/.codedsi-work/job-*")
    (job / "snapshot").touch()
    assert "resuming" not in index(tmp_path / "index", 4).ok().err


@pytest.mark.slow
def test_keeping_checkpoints_keeps_no_other_job(index, tmp_path):
    with stopped_at(0):
        assert index(tmp_path / "index", 4, "--config.seed=1").status == 130
    (other,) = tmp_path.glob("index/.codedsi-work/job-*")
    index(tmp_path / "index", 4, "--config.train.keep_checkpoints=1").ok()
    (kept,) = tmp_path.glob("index/.codedsi-work/job-*")
    assert kept != other

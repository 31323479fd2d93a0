"""One device, eight under each sharding, and two processes: the same losses and the same rankings."""

import functools
import math
import re

import jax
import numpy as np
import pytest
from flax import nnx
from helpers import (
    DOCUMENTS,
    TEXTS,
    flags,
    ids,
    losses,
    on_hosts,
    run_cli,
    settings_of,
    use_devices,
    write_corpus,
)

from codedsi_jax import build_index, open_index
from codedsi_jax.models.bert.config import BertConfig
from codedsi_jax.models.bert.model import Bert
from codedsi_jax.models.t5.model import T5, T5Config
from codedsi_jax.parallel.mesh import make_mesh
from codedsi_jax.plan.workloads import workloads
from codedsi_jax.settings.load import load_values
from codedsi_jax.training.settings import TrainSettings
from codedsi_jax.training.step import Step

SETTINGS = {"train.steps": 20, "train.batch_size": 16, "train.dtype": "float32", "train.log_every": 1}
ALL_AXES = "data, fsdp, tensor, remat, accumulation"
MESHES = {
    "data": {},
    "fsdp": {"mesh.fsdp": 8},
    ALL_AXES: {
        "mesh.fsdp": 2,
        "mesh.tensor": 2,
        "train.remat": True,
        "train.accumulation": 2,
    },
}
QUERIES = TEXTS[1:26:2]  # Thirteen, which no number of devices divides.
COLLECTIVES = r" (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)(-start)?\("


class Runs:
    def __init__(self, folder, codet5, codebert):
        self.folder, corpus = folder, write_corpus(folder / "corpus.jsonl", DOCUMENTS)
        clustered = {"docids": {"kind": "clustered", "encoder": codebert, "branches": 3, "group_size": 9}}
        dense = {"model": codebert, "data.train": corpus, "train.learning_rate": 1e-3, "train.validations": 2}
        self.commands = {
            "codedsi": [
                "index",
                corpus,
                "--config=codedsi",
                *flags(SETTINGS | clustered | {"model": codet5}),
                "--out",
            ],
            "dense": ["train", *flags(SETTINGS | dense | {"soft.estimator": "bm25"}), "--workdir"],
        }
        self.alone = functools.cache(lambda task: self.here(task, "alone", 1, {}))

    def here(self, task, name, devices, settings):
        out = self.folder / f"{task} {name}"
        with use_devices(devices):
            run_cli(*self.commands[task], out, *flags(settings)).ok()
            return self.outcome(task, out)

    def outcome(self, task, out):
        if task == "codedsi":
            index = open_index(out)
        else:
            index = build_index(DOCUMENTS, out / "index", method="dense", overrides={"model": out / "model"})
        return losses(out), [ids(hits) for hits in index.search_many(QUERIES, 5)]

    def assert_as_alone(self, task, outcome):
        expected_losses, expected_rankings = self.alone(task)
        assert len(expected_losses) == 20
        assert np.mean(expected_losses[-4:]) < np.mean(expected_losses[:4]) - 0.05
        assert outcome[0] == pytest.approx(expected_losses, abs=1e-4)
        assert outcome[1] == expected_rankings


@pytest.fixture(scope="module")
def runs(tmp_path_factory, codet5, codebert):
    return Runs(tmp_path_factory.mktemp("sharding"), codet5, codebert)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "mesh"), [("dense", "data"), ("codedsi", "fsdp"), ("dense", ALL_AXES), ("codedsi", ALL_AXES)]
)
def test_eight_devices_equal_one(runs, task, mesh):
    runs.assert_as_alone(task, runs.here(task, mesh, 8, MESHES[mesh]))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["codedsi", "dense"])
def test_two_hosts_equal_one(runs, task):
    out = runs.folder / f"{task} hosts"
    first, second = (
        each.ok() for each in on_hosts([[*runs.commands[task], out, "--config.mesh.fsdp=2"]] * 2)
    )
    assert ("retrieve their own docid" if task == "codedsi" else "on 2 held-out queries") in first.err
    assert "docid" not in second.err and "MRR" not in second.err
    assert (first.out[:1], second.out) == ("" if task == "codedsi" else "{", "")
    runs.assert_as_alone(task, runs.outcome(task, out))


@pytest.mark.parametrize("method", ["tree", "hybrid"])
def test_an_index_opens_on_any_number_of_devices(codebert, tmp_path, method):
    alone = build_index(DOCUMENTS, tmp_path, method=method, overrides={"model": codebert, "mesh.fsdp": 16})
    with use_devices(8):
        sharded = open_index(tmp_path)
        assert [ids(hits) for hits in sharded.search_many(QUERIES)] == [
            ids(hits) for hits in alone.search_many(QUERIES)
        ]


class NoTask:
    steps, vocabulary, accumulates = 1, np.arange(1001), False


@pytest.mark.parametrize("optimizer", ["adamw", "adafactor"])
@pytest.mark.parametrize(
    "make",
    [
        functools.partial(
            T5, T5Config(32100, 768, 12, 64, 3072, 2, 2, "relu", False, 32, 128, 1e-6, True, True, 0, 2)
        ),
        functools.partial(Bert, BertConfig(50265, 768, 12, 3072, 2, "gelu", 1e-5, 514, 2, 1, True, 0)),
    ],
)
def test_a_device_holds_an_eighth_of_the_state(make, optimizer):
    config = settings_of(TrainSettings, "codedsi", {"mesh.fsdp": 8, "train.optimizer": optimizer})
    graph, state = nnx.split(nnx.eval_shape(lambda: make(rngs=nnx.Rngs(0))))
    model = nnx.merge(graph, jax.tree.map(lambda x: np.broadcast_to(np.float32(0), x.shape), state))
    step = Step(model, NoTask(), config, make_mesh(config, jax.devices()))
    arrays = jax.tree.leaves((step.state_shapes, step.frozen_shapes))
    held = sum(math.prod(each.sharding.shard_shape(each.shape)) for each in arrays)
    assert held <= 1.2 / 8 * sum(each.size for each in arrays)


@pytest.mark.parametrize("preset", ["codedsi", "tree"])
def test_the_search_loop_talks_to_no_host_and_no_other_device(codet5, preset):
    search = workloads(load_values(preset, {"model": codet5}), 5000, jax.devices())[-1]
    program = search.trace().lower().compile().as_text()
    called, _, entry = program.partition("\nENTRY ")
    assert " while(" in entry
    assert re.search(COLLECTIVES, entry)  # The results are gathered, once.
    assert not re.search(COLLECTIVES, called)
    assert not re.search(r"custom_call_target=\S*callback|infeed|outfeed", program)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mesh.fsdp": 3}, "needs 6 devices; there are 8"),
        ({"mesh.data": 2, "mesh.tensor": 2}, "needs 4 devices; there are 8"),
        ({"train.batch_size": 12}, "8 devices cannot share"),
        ({"train.accumulation": 3}, "in 3 parts"),
    ],
)
def test_a_mesh_that_does_not_fit_is_refused(cli, corpus, tmp_path, settings, cause):
    with use_devices(8):
        cli("index", corpus, "--out", tmp_path / "out", "--config=codedsi", *flags(settings)).refused(cause)
    assert not (tmp_path / "out").exists()

import json

import pytest
from fake_bucket import fake_bucket
from helpers import flags, shell


@pytest.mark.slow
def test_a_run_lives_in_a_bucket(corpus, codebert):
    settings = {"model": codebert, "data.train": "gs://bucket/corpus.jsonl", "train.batch_size": 2}
    settings |= {"train.steps": 4, "train.checkpoint_every": 3, "train.validations": 1, "train.log_every": 1}
    training = ["train", "--workdir=gs://bucket/run", *flags(settings)]
    with fake_bucket() as (objects, variables):
        objects["corpus.jsonl"] = corpus.read_bytes(), 1
        assert shell(*training, **variables).json()["model"] == "gs://bucket/run/model"
        weights = objects.pop("run/model/model.safetensors")[0]
        del objects["run/report.json"]
        assert "resuming from step 4" in shell(*training, **variables).ok().err
        assert objects["run/model/model.safetensors"][0] == weights
        rows = map(json.loads, objects["run/logs/metrics.jsonl"][0].splitlines())
        assert [row["step"] for row in rows if "loss" in row] == [1, 2, 3, 4]

        indexing = ["index", "gs://bucket/corpus.jsonl", "--out=gs://bucket/index", "--method=dense"]
        shell(*indexing, "--config.model=gs://bucket/run/model", **variables).ok()
        assert not any(".codedsi-work" in name for name in objects)
        assert len(shell("search", "json", "--index=gs://bucket/index", "--json", **variables).json()) == 10


def test_an_index_in_a_bucket_is_not_updated(cli, corpus):
    cli("update", corpus, "--index=gs://bucket/index").refused("no locks")

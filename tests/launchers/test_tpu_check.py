"""What tpu/check.py refuses before a slice is paid for, in a small checkout of its own."""

import importlib
import subprocess
from pathlib import Path

import pytest
from helpers import ROOT, changing

from codedsi_jax.errors import InputError

CONFIG = "from codedsi_jax import load_config\n\ndef get_config():\n    return load_config('dense')\n"
TRAIN = ["train", "--workdir=gs://b/run", "--config.data.train=tfds:gs://b/csn@train[:5%]"]
INDEX = ["index", "gs://b/corpus.jsonl", "--out=gs://b/index"]
GIFT = ["--workdir=gs://b/run", "--run-generated-code", "--config.gift.seeds=data/pairs.jsonl@train"]
REWRITE = ["rewrite", "data/pairs.jsonl", "--out=gs://b/new.jsonl"]


@pytest.fixture
def check(tmp_path, monkeypatch):
    checkout = tmp_path.resolve() / "checkout"
    files = {
        ".gitignore": "ignored/\n",
        "mine.py": CONFIG,
        "broken.py": "def (",
        "data/pairs.jsonl": "",
        "ignored/mine.py": CONFIG,
        "ignored/pairs.jsonl": "",
        "../outside.py": CONFIG,
    }
    for name, text in files.items():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(text)
    (checkout / "link.py").symlink_to("ignored/mine.py")
    subprocess.run(["git", "init", "--quiet", checkout], check=True)
    monkeypatch.chdir(checkout)
    monkeypatch.syspath_prepend(ROOT / "tpu")
    module = importlib.import_module("check")
    monkeypatch.setattr(module, "CHECKOUT", checkout)
    module._copied_paths.cache_clear()
    yield module
    module._copied_paths.cache_clear()


@pytest.mark.parametrize(
    "arguments",
    [
        [*TRAIN, "--config=./mine.py", "--config.mesh.fsdp=16"],
        [*TRAIN, "--config.data.valid=codesearchnet:data@valid"],
        [*INDEX, "--method=bm25", "--config.mesh.fsdp=3"],
        [*INDEX, "--config.mesh.fsdp=3"],  # The default DSI trains nothing.
        ["gift", "sample", *GIFT, "--config.train.batch_size=3"],
        ["evaluate", "--index=gs://b/index", "--queries=data/pairs.jsonl"],
        REWRITE,
        ["mine.py", "--anything", "--config=nothing"],
    ],
)
def test_a_sound_run_passes_in_silence(check, capsys, arguments):
    check.check(arguments, check.Slice(16, 4, is_new=True))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "invalid choice"),
        (["search", "a query"], "unrecognized arguments: --hosts"),
        ([*TRAIN, "--config=codedsi"], "for the method codedsi"),
        ([*TRAIN, "--config=papre"], "neither a file nor a preset"),
        ([*INDEX, "--config=gift"], "for the method gift"),
        ([*TRAIN, "--config.mesh.fsdp=3"], "there are 16"),
        ([*TRAIN, "--config.train.batch_size=24"], "train.batch_size is 24"),
        ([*INDEX, "--config=codedsi", "--config.mesh.fsdp=32"], "there are 16"),
        ([*INDEX, "--config=generative", "--config.train.batch_size=24"], "batch_size is 24"),
        (["gift", "run", *GIFT, "--config.train.batch_size=24"], "train.batch_size is 24"),
        (["gift", "run", *GIFT, "--config.generator.batch_size=24"], "generator.batch_size is 24"),
        (["gift", "run", "--workdir=gs://b/run"], "--run-generated-code"),
        ([*REWRITE, "--config.generator.server=http://localhost:1"], "on one host"),
        (changing(INDEX, "--out=s3://b/index"), "not a place in a bucket"),
        (["broken.py"], "broken.py: invalid syntax"),
    ],
)
def test_a_run_that_would_fail_is_refused_on_any_slice(check, arguments, message):
    with pytest.raises(InputError, match=message):
        check.check(arguments, check.Slice(16, 4, is_new=False))


def test_workers_have_the_checkout_in_another_place(check):
    with pytest.raises(InputError, match="from the checkout's top"):
        check.check([*TRAIN, f"--config={Path('mine.py').absolute()}"], check.Slice(16, 4, is_new=True))


def test_one_host_also_needs_a_bucket(check):
    with pytest.raises(InputError, match="lost with the slice"):
        check.check(changing(TRAIN, "--workdir=runs/one"), check.Slice(1, 1, is_new=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (changing(TRAIN, "--workdir=/mnt/shared/run"), "unless it is a mount"),
        (changing(TRAIN, "--workdir=runs/one"), "not shared by the hosts"),
        (changing(TRAIN, "--workdir=/tmp/one"), "not shared by the hosts"),
        ([*TRAIN, "--config=/mnt/shared/config.py"], "cannot be checked"),
        ([*TRAIN, "--config=ignored/mine.py"], "not among the files"),
        ([*TRAIN, "--config=../outside.py"], "not among the files"),
        ([*TRAIN, "--config=link.py"], "not among the files"),
        (["ignored/mine.py"], "not among the files"),
        (changing(TRAIN, "--config.data.train="), "is not set"),
        ([*TRAIN, "--config.data.valid=ignored/pairs.jsonl"], "not among the files"),
        ([*TRAIN, "--config.model=./ignored"], "not among the files"),
    ],
)
def test_what_a_user_may_have_put_on_workers_is_refused_only_for_a_new_slice(
    check, capsys, arguments, message
):
    with pytest.raises(InputError, match=message) as refusal:
        check.check(arguments, check.Slice(16, 4, is_new=True))
    check.check(arguments, check.Slice(16, 4, is_new=False))
    assert f"warning: {refusal.value}" in capsys.readouterr().err


def test_a_cluster_sees_this_machines_files(check):
    run = changing(
        TRAIN, "--config=../outside.py", "--workdir=runs/one", "--config.data.valid=ignored/pairs.jsonl"
    )
    assert check.check(run, check.Cluster(16))["method"] == "dense"
    with pytest.raises(InputError, match="no such file"):
        check.check([*run, "--config.data.test=absent.jsonl"], check.Cluster(16))
    with pytest.raises(InputError, match="cannot be written"):
        check.check(changing(run, "--workdir=mine.py/run"), check.Cluster(16))

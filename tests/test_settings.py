"""Settings are declared once; an index stores those that are read; a run knows its own by what they name."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import DOCUMENTS, flags, losses
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax import Document, InputError, Query, build_index, load_config, open_index
from codedsi_jax.settings.declare import checked
from codedsi_jax.settings.schema import built_in, by_heading, flatten, method_name
from codedsi_jax.training.trainer import Trainer
from codedsi_jax.training.workdir import seen_from

CONFIGS = Path(__file__).parents[1] / "configs"
NUMBERS = sorted(key for key, setting in built_in().items() if setting.kind in (int, float))


def stored(folder):
    return flatten(json.loads((folder / "manifest.json").read_bytes())["config"])


def test_each_setting_is_declared_once_with_a_default_that_passes_its_own_check():
    assert sum(map(len, by_heading().values())) == len(built_in())
    for key, setting in built_in().items():
        assert checked(key, setting, setting.default) == setting.default
        assert setting.meaning.endswith(".")


@given(st.sampled_from(NUMBERS), st.integers(-(2**32), 2**32) | st.integers(-3, 200))
def test_a_number_is_taken_just_when_it_is_in_its_range(key, number):
    setting = built_in()[key]
    if setting.least <= number <= setting.most:
        assert load_config("dsi", {key: str(number)})[key] == number
    else:
        with pytest.raises(InputError, match=key):
            load_config("dsi", {key: str(number)})


@pytest.mark.parametrize(("name", "older"), [("tree", "dsi"), ("codedsi", "paper")])
def test_a_methods_name_and_its_older_spellings_give_one_config(name, older):
    assert load_config(name) == load_config(older)
    assert method_name(load_config(older)) == name
    assert method_name(load_config("bm25", {"method": name})) == name


@pytest.mark.parametrize(
    "path", sorted(CONFIGS.rglob("*.py")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_every_config_loads_and_is_for_its_folders_methods(path):
    methods = {
        "codedsi": {"codedsi", "dense"},
        "contrastive": {"dense"},
        "gift": {"gift"},
        "pod": {"codedsi", "dense", "generative"},
        "reco": {"bm25", "dense"},
    }
    assert method_name(load_config(path)) in methods[path.parent.name]


def test_an_index_stores_only_what_is_read(codebert, tmp_path):
    build_index(DOCUMENTS, tmp_path / "bm25", method="bm25")
    sections = {key.partition(".")[0] for key in stored(tmp_path / "bm25")}
    assert sections == {"method", "corpus", "bm25", "search"}
    assert "search.beams" not in stored(tmp_path / "bm25")
    build_index(DOCUMENTS, tmp_path / "tree", overrides={"model": codebert, "dsi.lexical_weight": 2})
    of_tree = stored(tmp_path / "tree")
    assert of_tree["dsi.lexical_weight"] == 2
    assert not {"dsi.replay", "docids.kind", "train.learning_rate", "generator.server"} & of_tree.keys()


@pytest.mark.parametrize(
    ("method", "ignored", "read"),
    [
        ("bm25", {"train.steps": 5, "tfidf.keep_case": True}, {"bm25.k1": 1.0}),
        ("dense", {"search.beams": 5, "bm25.b": 0.1}, {"encoder.pooling": "mean"}),
        ("tree", {"docids.kind": "clustered", "train.learning_rate": 0.1}, {"bm25.k1": 1.0}),
    ],
)
def test_a_setting_that_the_method_ignores_gets_a_warning(
    cli, corpus, codebert, tmp_path, method, ignored, read
):
    model = {} if method == "bm25" else {"model": codebert}
    command = ["index", corpus, "--out", tmp_path / "index", "--method", method, *flags(read | model)]
    assert "ignores" not in cli(*command).ok().err
    again = cli(*command, *flags(ignored)).ok().err
    (warning,) = [line for line in again.splitlines() if f"the method {method} ignores" in line]
    assert all(key in warning for key in ignored)
    assert not any(key in warning for key in read)
    assert "finished already" in again


def test_training_warns_too(cli, corpus, codebert, tmp_path):
    settings = {"model": codebert, "data.train": corpus, "train": {"steps": 1, "batch_size": 4}}
    result = cli("train", "--workdir", tmp_path / "run", *flags(settings | {"soft.alpha": 2})).ok()
    assert "ignores config.soft.alpha\n" in result.err


def stop_after_a_checkpoint(cli, monkeypatch, *command):
    step = Trainer.step

    def interrupted(self, number, *rest, **options):
        if number == 3:
            raise KeyboardInterrupt
        return step(self, number, *rest, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        assert cli(*command).status == 130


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
    stop_after_a_checkpoint(cli, monkeypatch, *command(Path()))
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


@pytest.mark.parametrize(
    "field",
    [
        {"rewrites": "abc"},
        {"exemplars": ["a", 1]},
        {"rewrites": 3},
        {"name": 3},
        {"docstring": b"bytes"},
        {"path": Path("a.py")},
        {"language": ["go"]},
        {"summary": float("nan")},
        {"start_line": "first"},
        {"end_line": 1.5},
        {"end_line": True},
        {"code": None},
        {"id": 7},
    ],
    ids=str,
)
def test_a_document_with_a_field_of_the_wrong_type_is_refused_at_once(field):
    with pytest.raises(InputError, match=f": {next(iter(field))} must be"):
        Document(**{"id": "a", "code": "pass"} | field)


def test_fields_as_other_libraries_give_them(tmp_path):
    import numpy as np

    given = Document("a", "pass", start_line=np.int64(3), end_line=4.0, rewrites=["x"], exemplars=None)
    assert given == Document("a", "pass", start_line=3, end_line=4, rewrites=("x",))
    build_index([given], tmp_path, method="bm25")
    assert list(open_index(tmp_path)) == [given]
    assert Query("q", "text", "a1").relevant == ("a1",)
    with pytest.raises(InputError, match="exemplars must be a list"):
        Query("q", "text", exemplars="abc")

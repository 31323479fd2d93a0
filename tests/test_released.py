"""What a release stored still opens, and what it offered is still there. See `frozen/freeze.py`."""

import json
import tarfile
from pathlib import Path

import pytest
from released import all_losses, interface, rankings

from codedsi_jax import load_config, open_index
from codedsi_jax.parallel.chips import search_dtype

FROZEN = Path(__file__).with_name("frozen")
VERSIONS = ["version1", "version2"]
INDEXES = ["bm25", "tfidf", "dense", "hybrid", "dsi", "thorough", "paper", "clustered"]


@pytest.fixture(params=VERSIONS)
def expected(request, tmp_path, monkeypatch):
    with tarfile.open(FROZEN / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_bytes())


def assert_ranks(index, expected):
    for found, wanted in zip(rankings(index), expected, strict=True):
        assert list(found) == list(wanted)
        assert found == pytest.approx(wanted, rel=1e-3)


def assert_opens_ranks_alike_and_updates(cli, expected, name):
    frozen = expected["indexes"][name]
    folder = Path("indexes", name)
    assert_ranks(open_index(folder), frozen["ranks"])
    cli("update", frozen["changed"], "--index", folder).ok()
    assert_ranks(open_index(folder), frozen["updated"])


@pytest.mark.parametrize("name", INDEXES)
def test_an_index_opens_ranks_alike_and_updates(cli, expected, name):
    assert_opens_ranks_alike_and_updates(cli, expected, name)


@pytest.mark.parametrize("name", ["train", "index", "gift"])
def test_a_stopped_run_goes_on_as_it_would_have(cli, expected, name):
    frozen = expected["runs"][name]
    folder = Path("runs", name)
    assert "resuming from step 2" in cli(*frozen["command"], folder).ok().err
    assert all_losses(folder) == pytest.approx(frozen["losses"], rel=1e-4)


@pytest.mark.parametrize("version", VERSIONS)
def test_what_was_offered_is_still_offered(version):
    today = interface()
    # These two now follow the model. A stopped run keeps what they were, as the test above shows.
    for key, former in {"contrastive.similarity": "'dot'", "contrastive.temperature": "1.0"}.items():
        assert today["settings"][key] == "None"
        today["settings"][key] = former
    if version == "version1":
        # On a CPU `auto` is float32, as it was. An index that was stored with float32 keeps it everywhere.
        today["settings"]["search.dtype"] = repr(search_dtype(load_config()))
        # Both of these may now be left out. Given, they mean what they did.
        optional = {"codedsi index needs": "", "codedsi index SOURCE": "takes ?, default None"}
        assert {name: today["commands"][name] for name in optional} == optional
        today["commands"] |= {
            "codedsi index needs": "source --out",
            "codedsi index SOURCE": "takes None, default None",
        }
    for kind, offered in json.loads((FROZEN / f"{version}.json").read_bytes()).items():
        assert {name: today[kind].get(name) for name in offered} == offered


@pytest.mark.parametrize("expected", VERSIONS[1:], indirect=True)
def test_a_fitted_map_opens_and_outlasts_an_update(cli, expected):
    assert open_index("indexes/trained").report["kept"] == ["query_map"]
    assert_opens_ranks_alike_and_updates(cli, expected, "trained")


@pytest.mark.parametrize("expected", VERSIONS[1:], indirect=True)
def test_a_generative_index_opens_ranks_alike_and_updates(cli, expected):
    """An update's pseudo-queries depend on the version of Python, and so do its scores."""
    frozen = expected["indexes"]["generative"]
    assert_ranks(open_index("indexes/generative"), frozen["ranks"])
    cli("update", frozen["changed"], "--index", "indexes/generative").ok()
    assert "read_json" in rankings(open_index("indexes/generative"))[-1]

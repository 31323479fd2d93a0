import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import DOCUMENTS, ids

from codedsi_jax import Document, InputError, build_index, open_index, storage


@pytest.fixture
def out(tmp_path):
    build_index(DOCUMENTS, tmp_path / "index", method="bm25")
    return tmp_path / "index"


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_no_index_is_left_alone(cli, corpus, tmp_path, name):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / name).write_text('{"name": "my app"}')
    cli("index", corpus, "--out", tmp_path / "mine", "--method", "bm25").refused("mine", "not an index")
    assert [(path.name, path.read_text()) for path in (tmp_path / "mine").iterdir()] == [
        (name, '{"name": "my app"}')
    ]
    cli("index", corpus, "--out", corpus, "--method", "bm25").refused("is a file")


def test_a_rebuild_keeps_other_files_and_drops_old_data(out):
    (out / "notes.txt").write_text("mine")
    assert len(build_index(DOCUMENTS[:3], out, method="tfidf")) == 3
    assert (out / "notes.txt").read_text() == "mine"
    assert len(list(out.glob("data-*"))) == 1


@pytest.mark.parametrize("moves", range(6))
def test_a_build_that_fails_while_publishing_leaves_the_old_index(out, monkeypatch, moves):
    move, left = storage.move, iter(range(moves))

    def failing(source, target):
        if next(left, None) is None:
            raise OSError("No space left on device")
        move(source, target)

    monkeypatch.setattr(storage, "move", failing)
    with pytest.raises(OSError, match="No space"):
        build_index(DOCUMENTS[:3], out, method="bm25")
    assert len(open_index(out)) == len(DOCUMENTS)


@pytest.mark.slow
def test_readers_see_one_whole_index_during_rebuilds(out):
    with ThreadPoolExecutor(2) as pool:
        builds = [pool.submit(build_index, DOCUMENTS[: 3 + n % 2], out, method="bm25") for n in range(30)]
        while not builds[-1].done():
            assert ids(open_index(out).search("parse json", 1)) == ["parse_json"]
    assert {len(build.result()) for build in builds} <= {3, 4}


@pytest.mark.parametrize(
    "name", ["manifest.json", "*/documents.jsonl", "*/postings.safetensors", "*/words.json"]
)
def test_a_damaged_index_is_refused_and_can_be_rebuilt(cli, out, name):
    path = next(out.glob(name))
    path.write_bytes(path.read_bytes()[:-9])
    cli("search", "json", "--index", out).refused(path, "damaged index")
    assert len(build_index(DOCUMENTS, out, method="bm25")) == len(DOCUMENTS)


def test_a_file_of_another_index_is_refused(out, tmp_path):
    build_index(
        [Document(each.id.upper(), each.code) for each in DOCUMENTS], tmp_path / "other", method="bm25"
    )
    shutil.copy(next(tmp_path.glob("other/*/documents.jsonl")), next(out.glob("data-*")))
    with pytest.raises(InputError, match="does not match the manifest"):
        open_index(out)


def test_a_newer_index_is_neither_read_nor_replaced(cli, corpus, out):
    manifest = out / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    cli("search", "json", "--index", out).refused(manifest, "version 99", "newer")
    cli("index", corpus, "--out", out, "--method", "bm25").refused("newer")


def test_a_missing_index(cli, tmp_path):
    cli("search", "json", "--index", tmp_path / "absent").refused("absent", "no such folder")

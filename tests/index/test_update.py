"""`codedsi update`, for every method."""

import dataclasses
import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import DOCUMENTS, command, environment, ids, write_corpus

from codedsi_jax import Document, build_index, open_index, update_index
from codedsi_jax.encoding.embedder import Embedder
from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.methods.codedsi.index.build import to_train_on
from codedsi_jax.methods.codedsi.index.task import Examples
from codedsi_jax.one_query.embedder import NumpyEmbedder

CHANGED = dataclasses.replace(DOCUMENTS[2], code="def parse_table(rows):\n    return split(rows)")
MOVED = dataclasses.replace(DOCUMENTS[3], id="elsewhere")
BEFORE, AFTER = DOCUMENTS[:20], [CHANGED, MOVED, *DOCUMENTS[4:]]
PAPER = {"train.learning_rate": 5e-3, "train.head_learning_rate": 2e-2, "train.batch_size": 16}


def docids(folder):
    stored = json.loads(next(folder.glob("data-*/docids.json")).read_text())
    return dict(zip((each.id for each in open_index(folder)), stored, strict=True))


@pytest.fixture
def encoded(monkeypatch):
    texts = []

    def recording(embed):
        return lambda self, code, *rest: texts.extend(code) or embed(self, code, *rest)

    for kind in (Embedder, NumpyEmbedder):
        monkeypatch.setattr(kind, "embed_documents", recording(kind.embed_documents))
    return texts


@pytest.mark.parametrize("method", ["tfidf", "bm25", "dense", "hybrid", "tree"])
def test_an_update_ranks_as_a_rebuild_and_encodes_only_what_changed(codebert, tmp_path, encoded, method):
    # A tree keeps its probes, which set the scale between its two terms. Without one term, order is exact.
    options = {"method": method, "overrides": {"model": codebert, "dsi.lexical_weight": 0}}
    rebuilt = build_index(AFTER, tmp_path / "rebuilt", **options)
    build_index(BEFORE, tmp_path / "index", **options)
    encoded.clear()
    updated = update_index(AFTER, tmp_path / "index")
    assert list(updated) == list(rebuilt)
    for query in ("parse the json", "def merge_socket(value):", "return split(rows)"):
        assert ids(updated.search(query, 30)) == ids(rebuilt.search(query, 30))
    if method not in ("tfidf", "bm25"):
        assert sorted(encoded) == sorted(each.code for each in [CHANGED, *DOCUMENTS[20:]])


@pytest.mark.slow
def test_a_small_tree_is_updated_to_a_rebuilds_scores_at_the_default_lexical_weight(codebert, tmp_path):
    rebuilt = build_index(AFTER, tmp_path / "rebuilt", overrides={"model": codebert})
    build_index(BEFORE, tmp_path / "index", overrides={"model": codebert})
    updated = update_index(AFTER, tmp_path / "index")
    for query in ("parse the json", "merge a socket in place", "split rows"):
        found, wanted = (
            {hit.document.id: hit.score for hit in index.search(query, 30)} for index in (updated, rebuilt)
        )
        assert list(found) == list(wanted)
        assert found == pytest.approx(wanted, rel=1e-4)


@pytest.mark.slow
def test_a_larger_tree_keeps_its_scale_and_still_ranks_nearly_as_a_rebuild(codebert, tmp_path):
    """With enough probes an update keeps them, so the two terms of a score are weighed a little otherwise."""
    words = ["fast", "safe", "lazy", "raw", "deep", "flat", "bulk", "async"]
    documents = [
        Document(f"{each.id}_{word}", each.code.replace("(value):", f"_{word}(value):"))
        for word in words
        for each in DOCUMENTS
    ]
    queries = [each.id.replace("_", " ") for each in documents]
    rebuilt = build_index(documents[10:], tmp_path / "rebuilt", overrides={"model": codebert})
    build_index(documents[:-20], tmp_path / "index", overrides={"model": codebert})
    updated = update_index(documents[10:], tmp_path / "index")
    found, wanted = (list(map(ids, index.search_many(queries, 10))) for index in (updated, rebuilt))
    assert np.mean([a[0] == b[0] for a, b in zip(found, wanted, strict=True)]) > 0.95
    assert np.mean([len(set(a) & set(b)) for a, b in zip(found, wanted, strict=True)]) > 9.5


@pytest.mark.slow
def test_a_tree_keeps_its_other_docids(codebert, tmp_path):
    build_index(BEFORE, tmp_path, overrides={"model": codebert, "dsi.lexical_weight": 10})
    before = docids(tmp_path)
    index = update_index(AFTER, tmp_path)
    assert all(docids(tmp_path)[each.id] == before[each.id] for each in DOCUMENTS[4:20])
    assert ids(index.search("merge the socket", 1)) == ["merge_socket"]
    assert index.has_seen(DOCUMENTS[-1].docstring)


@pytest.fixture(scope="module")
def codedsi_indexes(codet5, tmp_path_factory):
    """Of the documents `BEFORE`, by whether an update replays them."""
    folders = {replay: tmp_path_factory.mktemp("codedsi") for replay in (True, False)}
    for replay, folder in folders.items():
        overrides = PAPER | {"model": codet5, "train.steps": 300, "dsi.replay": replay}
        build_index(BEFORE, folder, config="codedsi", overrides=overrides)
    return folders


@pytest.mark.slow
def test_a_codedsi_index_learns_the_new_and_remembers_the_old(codedsi_indexes, tmp_path):
    shutil.copytree(codedsi_indexes[True], tmp_path, dirs_exist_ok=True)
    before = docids(tmp_path)
    index = update_index(DOCUMENTS[2:], tmp_path)
    after = docids(tmp_path)
    assert all(after[each.id] == before[each.id] for each in DOCUMENTS[2:20])
    assert set(before.values()).isdisjoint(after[each.id] for each in DOCUMENTS[20:])
    rankings = index.search_many([each.docstring for each in DOCUMENTS[2:]], 30)
    assert [hits[0].document for hits in rankings] == DOCUMENTS[2:]
    assert set(ids(rankings[0])) == {each.id for each in DOCUMENTS[2:]}


def test_which_examples_an_update_trains_on():
    examples = Examples(Tokens(np.arange(4), np.arange(5), 0), np.arange(4))

    def chosen(new, replays):
        return to_train_on(examples, np.isin(np.arange(5), new), replays).documents.tolist()

    assert chosen([3], replays=True) == [0, 1, 2, 3, 3, 3]
    assert chosen([3], replays=False) == [3]
    assert chosen([4], replays=True) == [0, 1, 2, 3]
    assert chosen([4], replays=False) == []  # The new document has no example of this task.


@pytest.mark.slow
@pytest.mark.parametrize("has_queries", [True, False])
def test_an_update_without_replay_forgets_what_one_with_it_remembers(codedsi_indexes, tmp_path, has_queries):
    added = [each if has_queries else dataclasses.replace(each, docstring=None) for each in DOCUMENTS[20:]]
    remembered = {}
    for replay, folder in codedsi_indexes.items():
        out = shutil.copytree(folder, tmp_path / str(replay))
        index = update_index([*BEFORE, *added], out)
        rankings = index.search_many([each.docstring for each in BEFORE], 1)
        remembered[replay] = sum(
            hits[0].document == each for hits, each in zip(rankings, BEFORE, strict=True)
        )
    assert remembered[True] == len(BEFORE)
    assert remembered[False] < len(BEFORE) / 2


@pytest.mark.slow
def test_clustered_docids_grow_beside_their_neighbours(codet5, codebert, tmp_path):
    clustered = {"kind": "clustered", "encoder": codebert, "group_size": 8, "branches": 3}
    overrides = {"model": codet5, "docids": clustered, "train.steps": 0}
    build_index(BEFORE, tmp_path, config="codedsi", overrides=overrides)
    before = docids(tmp_path)
    update_index([*BEFORE, dataclasses.replace(BEFORE[5], id="copy")], tmp_path)
    after = docids(tmp_path)
    assert after.pop("copy").startswith(before[BEFORE[5].id][:-1])
    assert after == before


@pytest.mark.slow
def test_lines_that_moved_need_no_model(codebert, tmp_path, encoded):
    build_index(BEFORE, tmp_path, overrides={"model": codebert})
    encoded.clear()
    index = update_index([dataclasses.replace(each, start_line=7) for each in BEFORE], tmp_path)
    assert index.search("sort")[0].document.start_line == 7
    assert encoded == []


@pytest.mark.parametrize("method", ["bm25", "hybrid", "tree"])
@pytest.mark.parametrize("left", [0, 3])
def test_removing_most_needs_a_flag(cli, corpus, codebert, tmp_path, method, left):
    out, fewer = tmp_path / "index", write_corpus(tmp_path / "fewer.jsonl", DOCUMENTS[:left])
    cli("index", corpus, "--out", out, "--method", method, f"--config.model={codebert}").ok()
    cli("update", fewer, "--index", out).refused("--force")
    assert len(open_index(out)) == len(DOCUMENTS)
    cli("update", fewer, "--index", out, "--force").ok()
    assert len(cli("search", "parse", "--index", out, "--json").json()) == left
    assert f"{len(DOCUMENTS) - left} added" in cli("update", corpus, "--index", out).ok().err
    assert "up to date" in cli("update", corpus, "--index", out).ok().err
    assert len(open_index(out).search("value", 30)) == len(DOCUMENTS)


def test_a_folder_that_is_no_index(cli, corpus, tmp_path):
    cli("update", corpus, "--index", tmp_path / "absent").refused("absent", "not an index")
    assert not (tmp_path / "absent").exists()


@pytest.mark.slow
def test_updates_take_turns_and_readers_see_a_whole_index(tmp_path):
    build_index(BEFORE, tmp_path, method="bm25")
    states = [[*BEFORE, Document(f"new{number}", "def fresh(): pass")] for number in range(20)]
    with ThreadPoolExecutor(2) as pool:
        updates = [pool.submit(update_index, state, tmp_path) for state in states]
        while not updates[-1].done():
            index = open_index(tmp_path)
            assert len(index.search("fresh")) == len(index) - len(BEFORE)
    assert {len(update.result()) for update in updates} == {len(BEFORE) + 1}


@pytest.mark.slow
def test_a_killed_update_leaves_the_old_index(cli, corpus, codebert, tmp_path):
    out = tmp_path / "index"
    before = build_index(BEFORE, out, overrides={"model": codebert}).search("merge the socket")
    arguments = ["update", corpus, "--index", out]
    with subprocess.Popen(command(*arguments), env=environment(), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(out.glob(".codedsi-work/job-*")):
            time.sleep(0.01)
        process.kill()
    assert open_index(out).search("merge the socket") == before
    cli(*arguments).ok()
    assert len(open_index(out)) == len(DOCUMENTS)

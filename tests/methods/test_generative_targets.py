"""What `generative` learns from: its queries, its teacher's targets, and its loss."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import DOCUMENTS, ids, jitted_loss, settings_of, write_queries
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from benchmarks.common.corpora import hold_out
from codedsi_jax import InputError, build_index, load_dsi
from codedsi_jax.decoding.trie import ROOT
from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.methods.generative.loss import Paths
from codedsi_jax.methods.generative.queries import QuerySource
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.generative.t5.regression import fitted_table
from codedsi_jax.methods.generative.task import TeacherTask
from codedsi_jax.methods.generative.teacher import Examples, example_type
from codedsi_jax.prefix_tree.docids import trie_of
from codedsi_jax.prefix_tree.tree import filled_paths
from codedsi_jax.pseudo.wording import GAP, Wording, framed_queries, frames_of, library_descriptions

FEW = ["Return the size of the file.", "Return the name in place.", "Close the pipe in place."]
NUMBERS = {name: n for n, name in enumerate(sorted((each.id for each in DOCUMENTS), reverse=True))}


@pytest.fixture(autouse=True)
def _few_frames(monkeypatch):
    monkeypatch.setattr("codedsi_jax.methods.generative.queries.library_descriptions", lambda: FEW)


@pytest.fixture
def settings(codebert):
    return {"docids": {"encoder": codebert, "symbols": 6}, "train": {"steps": 6, "dtype": "float32"}}


@pytest.mark.slow
@pytest.mark.parametrize(("model", "sharpness"), [("codebert", 1.5), ("codet5", 1.0)])
def test_the_packed_loss_is_that_of_the_searchs_scores(request, settings, tmp_path, model, sharpness):
    own = {"model": request.getfixturevalue(model), "train": {"steps": 0, "dtype": "float32"}}
    build_index(hold_out(DOCUMENTS), tmp_path, method="generative", overrides=settings | own)
    dsi = load_dsi(tmp_path)
    lengths = np.count_nonzero(dsi.trie.paths() != ROOT, axis=1)
    docids = [(*docid, "")[:length] for docid, length in zip(dsi.docids.values(), lengths, strict=True)]
    texts = [each.docstring for each in DOCUMENTS[:4]]
    pairs = np.array([[3, 20], [4, 5], [11, 0], [23, 9]])
    token_QxL, mask_QxL = dsi.tokenize(texts)
    rows = np.zeros(4, example_type(token_QxL.shape[1], 1, 32))
    rows["token_L"], rows["length"] = token_QxL, mask_QxL.sum(1)
    rows["document_K"], rows["owner"] = pairs[:, :1], pairs[:, 1]
    config = settings_of(GenerativeSettings, "generative", {"train.batch_size": 4, "teacher.share": 0.75})
    task = TeacherTask(Examples.spooled([rows], rows.dtype), dsi.trie, config, 1, 0)

    def children(text, docid, depth):
        """Their logits. A docid that has ended offers itself."""
        prefix = docid[: min(depth, len(docid) - 1)]
        logits = {(*prefix, symbol): logit for symbol, logit in dsi.logits(text, prefix).items()}
        return logits if depth < len(docid) else {docid: logits[docid]}

    expected = 0
    for text, pair in zip(texts, pairs, strict=True):
        first, second = (docids[number] for number in pair)
        for depth in range(dsi.trie.depth):
            logits = children(text, first, depth) | children(text, second, depth)
            logprob = dict(zip(logits, log_softmax(sharpness * np.array([*logits.values()])), strict=True))
            expected -= 0.75 * logprob[first[: depth + 1]] + 0.25 * logprob[second[: depth + 1]]
    assert jitted_loss(task, dsi.model) == pytest.approx(expected / 4, rel=1e-3)


@pytest.mark.slow
def test_a_real_query_has_no_rival_that_lacks_one(codebert, tmp_path):
    build_index(hold_out(DOCUMENTS), tmp_path, overrides={"model": codebert, "dsi.lexical_weight": 0})
    dsi = load_dsi(tmp_path)
    token_QxL, mask_QxL = dsi.tokenize(["sort", "json"])
    rows = np.zeros(2, example_type(token_QxL.shape[1], 1, 32))
    rows["token_L"], rows["length"], rows["owner"], rows["is_real"] = token_QxL, mask_QxL.sum(1), [3, 7], True
    overrides = {"train.batch_size": 2, "teacher.real_share": 0, "dsi.real_repeats": 1}
    config = settings_of(GenerativeSettings, "generative", overrides)
    task = TeacherTask(Examples.spooled([rows], rows.dtype), dsi.trie, config, 1, 0)
    logits = 1.5 * dsi.logit_array(["sort", "json"])[1][:, [3, 7]]
    assert jitted_loss(task, dsi.model) == pytest.approx(-log_softmax(logits, axis=1).trace() / 2, rel=1e-3)


@given(st.sets(st.text("012", min_size=1, max_size=3), min_size=2, max_size=12), st.integers(0, 99))
def test_the_choices_of_a_level_are_the_beams_children_each_once(docids, seed):
    trie = trie_of(sorted(map(tuple, docids)))
    paths = filled_paths(trie)
    documents = np.random.default_rng(seed).integers(len(docids), size=3)
    found = jax.tree.map(lambda array: array[0], Paths.along(trie, paths[documents][None]))
    for depth in range(1, trie.depth):
        offered = set(paths[np.isin(paths[:, depth - 1], paths[documents, depth - 1]), depth])
        nodes = found.child_QxYxTxC[:, depth - 1][found.is_real_QxYxTxC[:, depth - 1]]
        assert sorted(nodes) == sorted(offered)


def test_the_tokens_vectors_start_at_a_ridge_regression_and_keep_what_they_have():
    rng = np.random.default_rng(0)
    rows = [rng.integers(6, size=rng.integers(1, 5)) for _ in range(40)]
    tokens = Tokens(np.concatenate(rows), np.cumsum([0, *map(len, rows)]), 0)
    wanted = rng.standard_normal((40, 3), np.float32)
    table = np.zeros((8, 3), np.float32)
    table[0] = 1
    counts = np.array([np.bincount(row, minlength=8) / len(row) ** 0.5 for row in rows])
    others = counts[:, 1:]
    expected = np.linalg.solve(others.T @ others + 0.1 * np.eye(7), others.T @ (wanted - counts @ table))
    np.testing.assert_allclose(fitted_table(table, tokens, wanted), [table[0], *expected], atol=1e-3)


@pytest.mark.slow
def test_frames_keep_common_words_and_take_the_functions():
    assert frames_of(FEW)[0] == ["return", "the", GAP, GAP, "the", GAP]
    frames = frames_of(library_descriptions())
    assert len(frames) > 500
    queries = framed_queries(Wording.of(DOCUMENTS[0]), frames, 20, 0)
    assert len(set(queries)) == 20
    assert sum("json" in text for text in queries) > 12
    assert queries == framed_queries(Wording.of(DOCUMENTS[0]), frames, 20, 0)


def test_a_short_run_takes_a_part_of_the_documents_and_a_long_one_all(monkeypatch):
    monkeypatch.setattr("codedsi_jax.methods.generative.queries._SLICE", 30)
    source = QuerySource(DOCUMENTS, np.arange(24), [()] * 24, frames_of(FEW), set(), 2, 0)
    assert [len(each) for each in source.slices(None)] == [10, 10, 4]
    assert sorted(np.concatenate(source.slices(None))) == list(range(24))
    assert [len(each) for each in source.slices(40)] == [10, 4]
    assert source.of(np.array([5])).is_real_Q.tolist() == [True, False, False]


@pytest.fixture
def examples_of(settings, tmp_path, monkeypatch):
    """Stops a build before it trains, and gives its real examples by their owners, and its others."""

    class Taught(Exception):
        pass

    def stop(student, examples, *rest):
        raise Taught(examples.rows)

    def build(documents, **own):
        monkeypatch.setattr("codedsi_jax.methods.generative.build.trained", stop)
        with pytest.raises(Taught) as caught:
            build_index(documents, tmp_path / "index", method="generative", overrides=settings | own)
        rows = caught.value.args[0]
        return {row["owner"]: row for row in rows[rows["is_real"]]}, rows[~rows["is_real"]]

    return build


@pytest.mark.slow
def test_a_run_teaches_the_queries_that_it_has(examples_of, tmp_path, caplog):
    queries = write_queries(tmp_path / "queries.jsonl", [DOCUMENTS[0], DOCUMENTS[1]])
    run = tmp_path / "run.trec"
    run.write_text(
        "q0 Q0 sort_json 1 2 t\nq0 Q0 gone 2 1.5 t\nq0 Q0 sort_date 3 0 t\nq9 Q0 sort_date 1 0 t\n"
    )
    real, _ = examples_of(hold_out(DOCUMENTS), **{"data.queries": queries, "teacher.source": run})
    first, second = (real[NUMBERS[each.id]] for each in DOCUMENTS[:2])
    assert first["document_K"][:3].tolist() == [NUMBERS["sort_json"], NUMBERS["sort_date"], -1]
    assert first["score_K"][:2].tolist() == [2, 0]
    assert len(set(second["document_K"])) == 24
    for warning in (
        "1 of its 2 queries are unknown",
        "1 of its documents are not in",
        "no ranking for 1 of 2",
    ):
        assert warning in caplog.text


@pytest.mark.slow
def test_any_index_teaches(examples_of, tmp_path):
    teacher = build_index(DOCUMENTS, tmp_path / "bm25", method="bm25")
    real, _ = examples_of(DOCUMENTS, teacher={"source": tmp_path / "bm25", "depth": 3})
    expected = [NUMBERS[name] for name in ids(teacher.search(DOCUMENTS[0].docstring, 3))]
    assert real[NUMBERS[DOCUMENTS[0].id]]["document_K"].tolist() == expected


@pytest.mark.slow
def test_a_teacher_of_another_corpus_is_refused_each_time(settings, tmp_path):
    others = [dataclasses.replace(each, id=f"other/{each.id}") for each in DOCUMENTS]
    build_index(others, tmp_path / "bm25", method="bm25")
    overrides = settings | {"teacher.source": tmp_path / "bm25"}
    for _ in range(2):
        with pytest.raises(InputError, match="ranks no document of the corpus"):
            build_index(DOCUMENTS, tmp_path / "index", method="generative", overrides=overrides)


@pytest.mark.slow
def test_the_teacher_is_the_tree_at_the_builds_lexical_weight(examples_of, codebert, tmp_path):
    real, _ = examples_of(DOCUMENTS, **{"dsi.lexical_weight": 0.25})
    overrides = {"model": codebert, "dsi.lexical_weight": 0.25}
    hits = build_index(hold_out(DOCUMENTS), tmp_path / "tree", overrides=overrides).search(
        DOCUMENTS[0].docstring, 24
    )
    row = real[NUMBERS[DOCUMENTS[0].id]]
    assert row["document_K"].tolist() == [NUMBERS[name] for name in ids(hits)]
    np.testing.assert_allclose(row["score_K"], [hit.score for hit in hits], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("fewest", [20, 100])
def test_the_backbone_reads_real_queries_only_if_others_validate(examples_of, monkeypatch, fewest):
    monkeypatch.setattr("codedsi_jax.methods.generative.queries._FEWEST_REAL", fewest)
    asked = [dataclasses.replace(each, docstring=None, queries=(each.docstring,)) for each in DOCUMENTS]
    real, made_up = examples_of(asked)
    assert len(real) == (22 if fewest == 20 else 24)
    assert {bool(row["length"]) for row in real.values()} == {fewest == 20}
    assert not made_up["length"].any()

"""The method `generative`: its queries, its targets, its loss and its search."""

import dataclasses
import shutil

import numpy as np
import pytest
from helpers import (
    DOCUMENTS,
    flags,
    ids,
    jitted_loss,
    losses,
    on_hosts,
    settings_of,
    stopped_at,
    use_devices,
    write_queries,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from codedsi_jax import (
    Document,
    InputError,
    Query,
    build_index,
    evaluate,
    load_dsi,
    open_index,
    update_index,
)
from codedsi_jax.decoding.trie import ROOT
from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.index.manifest import read_manifest
from codedsi_jax.methods.generative.retriever import Stored
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.generative.task import Steps, TeacherTask
from codedsi_jax.methods.generative.teacher import TeacherTargets, fitted_table, mixed_shares
from codedsi_jax.prefix_tree.planning import Planner
from codedsi_jax.prefix_tree.tree import Tree, digit_trie
from codedsi_jax.pseudo.wording import GAP, Wording, framed_queries, frames_of, library_descriptions

UNDOCUMENTED = [dataclasses.replace(each, docstring=None) for each in DOCUMENTS]
QUERIES = [Query(each.id, each.docstring, (each.id,)) for each in DOCUMENTS]
ALONE = {"dsi.lexical_weight": 0}
TRAIN = {
    "steps": 6,
    "batch_size": 16,
    "dtype": "float32",
    "validations": 2,
    "log_every": 1,
    "checkpoint_every": 2,
}


@pytest.fixture(autouse=True, scope="module")
def _few_frames():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("codedsi_jax.methods.generative.queries.library_descriptions", lambda: FEW)
        yield


FEW = ["Return the size of the file.", "Return the name in place.", "Close the pipe in place."]


@pytest.fixture(scope="module")
def settings(codet5, codebert):
    return {"model": codet5, "docids.encoder": codebert, "pseudo.count": 8, "train": TRAIN}


@pytest.fixture(scope="module")
def learnt(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generative")
    train = TRAIN | {
        "steps": 300,
        "learning_rate": 5e-3,
        "head_learning_rate": 5e-3,
        "checkpoint_every": 1000,
    }
    own = {"train": train, "pseudo.count": 30, "teacher": {"share": 0.2, "vector_weight": 0}}
    build_index(UNDOCUMENTED, folder, method="generative", overrides=settings | own)
    return folder


@pytest.mark.slow
def test_the_t5_alone_answers_queries_that_it_never_saw(learnt):
    index = open_index(learnt, overrides=ALONE)
    result = evaluate(index, QUERIES)
    assert result["seen_queries"] == 0
    assert result["mrr"] > 0.6  # Chance is 0.16.
    assert index.report["best_step"] in (150, 300)


@pytest.mark.slow
def test_a_score_is_a_logit_plus_the_lexical_term(learnt):
    query = "sort the graph"
    alone = {hit.document.id: hit.score for hit in open_index(learnt, overrides=ALONE).search(query, 24)}
    index = open_index(learnt)
    planned = {hit.document.id: hit.score for hit in index.search(query, 24)}
    bonus = {name: planned[name] - alone[name] for name in alone}
    assert max(bonus, key=bonus.get) == "sort_graph"
    for name, value in bonus.items():
        assert value > 0.1 if "sort" in name or "graph" in name else abs(value) < 1e-3

    dsi = load_dsi(learnt)
    docid = dsi.docids["sort_json"]
    steps = [(dsi.logits(query, docid[:n]), symbol) for n, symbol in enumerate(docid)]
    chosen = [logits[symbol] for logits, symbol in steps if logits]
    assert chosen[-1] == pytest.approx(alone["sort_json"], abs=1e-3)
    assert dsi.score(query, docid) == pytest.approx(planned["sort_json"], abs=1e-3)
    assert ids(index.search_many([query, "parse the date in place"], 24)[0]) == list(planned)


@pytest.mark.slow
def test_the_packed_loss_is_that_of_the_searchs_scores(learnt):
    data = learnt / read_manifest(learnt).data_folder
    stored = Stored.load(data, "float32", Tree.load(data))
    dsi = load_dsi(learnt)
    lengths = np.count_nonzero(stored.tree.trie.paths() != ROOT, axis=1)
    docids = [(*docid, "")[:length] for docid, length in zip(dsi.docids.values(), lengths, strict=True)]
    texts = [each.docstring for each in DOCUMENTS[:4]]
    document_QxK = np.array([[3, 20], [4, 5], [11, 0], [23, 9]])
    targets = TeacherTargets(
        document_QxK, np.tile(np.float32([0.75, 0.25]), (4, 1)), np.zeros((4, 32), np.float32)
    )
    config = settings_of(
        GenerativeSettings, "generative", {"train.batch_size": 4, "teacher.vector_weight": 0}
    )
    task = TeacherTask(stored.encode(texts, 64), targets, 0, stored.tree.trie, config, 1)

    def children(text, docid, depth):
        """Their logits. A docid that has ended offers itself."""
        prefix = docid[: min(depth, len(docid) - 1)]
        logits = {(*prefix, symbol): logit for symbol, logit in dsi.logits(text, prefix).items()}
        return logits if depth < len(docid) else {docid: logits[docid]}

    expected = 0
    for text, pair in zip(texts, document_QxK, strict=True):
        first, second = (docids[number] for number in pair)
        for depth in range(stored.tree.trie.depth):
            logits = children(text, first, depth) | children(text, second, depth)
            logprob = dict(zip(logits, log_softmax(list(logits.values())), strict=True))
            expected -= 0.75 * logprob[first[: depth + 1]] + 0.25 * logprob[second[: depth + 1]]
    loss = jitted_loss(task, stored.model)
    assert loss == pytest.approx(expected / 4, rel=1e-3)


@given(st.sets(st.text("012", min_size=1, max_size=3), min_size=2, max_size=12), st.integers(0, 99))
def test_a_steps_target_is_the_share_below_each_child_of_the_beam(docids, seed):
    trie = digit_trie(sorted(docids))
    paths = np.maximum.accumulate(trie.paths(), axis=1)
    rng = np.random.default_rng(seed)
    documents = rng.integers(len(docids), size=5)
    shares = rng.dirichlet(np.ones(5))
    steps = Steps.along(trie, paths[documents[:3]][None], paths[documents][None], shares[None])
    above = np.column_stack([np.full(len(paths), ROOT), paths])
    for depth in range(trie.depth):
        offered = set(paths[np.isin(above[:, depth], above[documents[:3], depth]), depth])
        below = {node: shares[paths[documents, depth] == node].sum() for node in offered}
        is_real = steps.is_real_BxYxTxC[0, :, depth]
        nodes = steps.child_BxYxTxC[0, :, depth][is_real]
        assert sorted(nodes) == sorted(offered)
        expected = [below[node] / sum(below.values()) for node in nodes]
        np.testing.assert_allclose(steps.target_BxYxTxC[0, :, depth][is_real], expected, atol=1e-6)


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
    np.testing.assert_allclose(fitted_table(table, tokens, wanted, 0), [table[0], *expected], atol=1e-3)


@pytest.mark.slow
def test_a_query_is_read_as_its_words(learnt):
    index = open_index(learnt, overrides=ALONE)
    assert index.search("Sort the `jsonGraph`!") == index.search("sort the json graph")


def test_a_target_mixes_the_teacher_and_the_owner():
    documents, shares = mixed_shares(
        np.array([[4, 2, -1]]), np.log([[3, 1, 9]]), np.array([7]), np.array([0.8])
    )
    assert documents.tolist() == [[4, 2, 7, 7]]
    np.testing.assert_allclose(shares, [[0.6, 0.2, 0, 0.2]], atol=1e-6)


@pytest.mark.slow
def test_frames_keep_common_words_and_take_the_functions():
    assert frames_of(FEW)[0] == ["return", "the", GAP, GAP, "the", GAP]
    frames = frames_of(library_descriptions())
    assert len(frames) > 500
    queries = framed_queries(Wording.of(DOCUMENTS[0]), frames, 20, 0)
    assert len(set(queries)) == 20
    assert sum("json" in text for text in queries) > 12
    assert queries == framed_queries(Wording.of(DOCUMENTS[0]), frames, 20, 0)


@pytest.mark.slow
def test_an_update_learns_the_new_and_keeps_the_old(learnt, tmp_path):
    shutil.copytree(learnt, tmp_path / "index")
    new = Document("clean_socket", "def clean_socket(value):\n    return socket.clean(value)")
    update_index([*UNDOCUMENTED[1:], new], tmp_path / "index")
    index = open_index(tmp_path / "index", overrides=ALONE)
    assert ids(index.search("clean the socket", 1)) == ["clean_socket"]
    assert DOCUMENTS[0].id not in ids(index.search(DOCUMENTS[0].docstring, 24))
    assert evaluate(index, QUERIES[1:])["mrr"] > 0.4


@pytest.mark.slow
def test_sharded_resumed_and_on_two_hosts_it_learns_the_same(cli, settings, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("codedsi_jax.methods.generative.queries.library_descriptions", library_descriptions)
    command = ["index", corpus, "--config=generative", *flags(settings), "--out"]
    assert cli(*command, tmp_path / "one").ok()
    with stopped_at(3):
        assert cli(*command, tmp_path / "four").status == 130
    with use_devices(4):
        resumed = cli(*command, tmp_path / "four", "--config.mesh.fsdp=2", "--config.mesh.tensor=2").ok()
    assert "resuming from step 2" in resumed.err
    for result in on_hosts([[*command, tmp_path / "hosts", "--config.mesh.fsdp=2"]] * 2):
        result.ok()
    for name in ("four", "hosts"):
        assert losses(tmp_path / name) == pytest.approx(losses(tmp_path / "one"), rel=1e-3)
    index = open_index(tmp_path / "hosts")
    assert index.report["real_queries"] == 24
    assert index.has_seen(DOCUMENTS[0].docstring)


@pytest.fixture
def targets_of(settings, tmp_path, monkeypatch):
    """Stops a build before it trains, and gives what it would have learnt from."""

    class Taught(Exception):
        pass

    def stop(tokens, targets, real_count, *rest):
        raise Taught(targets)

    def build(documents, **own):
        monkeypatch.setattr("codedsi_jax.methods.generative.build.TeacherTask", stop)
        with pytest.raises(Taught) as caught:
            build_index(documents, tmp_path / "index", method="generative", overrides=settings | own)
        return caught.value.args[0]

    return build


NUMBERS = {name: n for n, name in enumerate(sorted((each.id for each in DOCUMENTS), reverse=True))}


@pytest.mark.slow
def test_a_run_teaches_the_queries_that_it_has(targets_of, tmp_path, caplog):
    queries = write_queries(tmp_path / "queries.jsonl", [DOCUMENTS[0], DOCUMENTS[1]])
    run = tmp_path / "run.trec"
    run.write_text(
        "q0 Q0 sort_json 1 2 t\nq0 Q0 gone 2 1.5 t\nq0 Q0 sort_date 3 0 t\nq9 Q0 sort_date 1 0 t\n"
    )
    targets = targets_of(
        UNDOCUMENTED, **{"data.queries": queries, "teacher": {"source": run, "sharpness": 1}}
    )
    assert targets.document_QxK[0, :2].tolist() == [NUMBERS["sort_json"], NUMBERS["sort_date"]]
    np.testing.assert_allclose(targets.share_QxK[0, :2], 0.4 * np.exp(log_softmax([2, 0])), rtol=1e-5)
    assert len(set(targets.document_QxK[1])) == 24
    for warning in (
        "1 of its 2 queries are unknown",
        "1 of its documents are not in",
        "no ranking for 1 of 2",
    ):
        assert warning in caplog.text


@pytest.mark.slow
def test_any_index_teaches(targets_of, tmp_path):
    teacher = build_index(DOCUMENTS, tmp_path / "bm25", method="bm25")
    targets = targets_of(DOCUMENTS, teacher={"source": tmp_path / "bm25", "depth": 3})
    first = next(each for each in DOCUMENTS if NUMBERS[each.id] == 0)
    expected = [NUMBERS[name] for name in ids(teacher.search(first.docstring, 3))]
    assert targets.document_QxK[0].tolist() == [*expected, 0]
    assert targets.document_QxK.shape[1] == 4


@pytest.mark.slow
def test_a_teacher_of_another_corpus_is_refused_each_time(settings, tmp_path):
    others = [dataclasses.replace(each, id=f"other/{each.id}") for each in DOCUMENTS]
    build_index(others, tmp_path / "bm25", method="bm25")
    overrides = settings | {"teacher.source": tmp_path / "bm25"}
    for _ in range(2):
        with pytest.raises(InputError, match="ranks no document of the corpus"):
            build_index(DOCUMENTS, tmp_path / "index", method="generative", overrides=overrides)


@pytest.mark.slow
@pytest.mark.parametrize(("code", "count"), [("def f(): pass", 1), ("+ - *", 3)])
def test_odd_corpora(settings, tmp_path, code, count):
    documents = [Document(str(number), code) for number in range(count)]
    hits = build_index(documents, tmp_path, method="generative", overrides=settings).search("?")
    assert len(set(ids(hits))) == count
    assert np.isfinite([hit.score for hit in hits]).all()


@pytest.mark.slow
def test_the_teacher_is_fitted_to_the_real_queries_that_do_not_validate(targets_of, tmp_path, monkeypatch):
    fitted_to = []

    def doubling(ranking, penalty):
        fitted_to.append(len(ranking.query_QxD))
        return np.eye(32, dtype=np.float32)

    monkeypatch.setattr("codedsi_jax.methods.generative.queries._FEWEST_REAL", 20)
    monkeypatch.setattr("codedsi_jax.prefix_tree.fitting.fitted_map", doubling)
    monkeypatch.setattr("codedsi_jax.prefix_tree.fitting.Competition.mrr", lambda _, map_DxD: map_DxD[0, 0])
    targets = targets_of(DOCUMENTS)
    assert fitted_to == [22]
    np.testing.assert_allclose(np.linalg.norm(targets.query_QxE, axis=1), 2, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, 0.25])
def test_the_teacher_is_fitted_and_asked_at_one_lexical_weight(targets_of, monkeypatch, weight):
    weights = {}

    def spy_on(module):
        def planner(postings, lexical_weight):
            weights[module] = lexical_weight
            return Planner(postings, lexical_weight)

        monkeypatch.setattr(f"codedsi_jax.{module}.Planner", planner)

    spy_on("prefix_tree.fitting")
    spy_on("methods.generative.teacher")
    monkeypatch.setattr("codedsi_jax.methods.generative.queries._FEWEST_REAL", 20)
    targets_of(DOCUMENTS, **({"dsi.lexical_weight": weight} if weight else {}))
    assert weights == {"prefix_tree.fitting": weight or 1, "methods.generative.teacher": weight or 1}


@pytest.mark.slow
def test_truncated_queries_are_counted(learnt):
    long = dataclasses.replace(QUERIES[0], text="please " * 100)
    assert evaluate(open_index(learnt), [long, *QUERIES[1:]])["truncated_queries"] == 1

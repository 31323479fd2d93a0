"""The methods `dense` and `hybrid`."""

import shutil

import jax
import numpy as np
import pytest
from helpers import DOCUMENTS, compiled_search, ids, use_devices, write_queries
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.common.corpora import hold_out
from codedsi_jax import Document, InputError, build_index, open_index
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.encoding.top_k import Vectors, sharded_top_k, vector_mesh

QUERIES = [document.docstring for document in DOCUMENTS[:13]]


def scores(index, query):
    found = {hit.document.id: hit.score for hit in index.search(query, 100)}
    return np.array([found.get(document.id, 0) for document in DOCUMENTS])


@settings(max_examples=12)
@example(37, 20, 9, True, 8)  # Four devices share the documents, and two groups the queries.
@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 12), st.booleans(), st.sampled_from([1, 8]))
def test_blocked_top_k_equals_sorting_every_score(count, k, block, with_bonus, devices):
    rng, k = np.random.default_rng(count), min(k, count)
    query, vectors, bonus = (
        rng.integers(-2, 3, shape).astype(float) for shape in ((3, 2), (count, 2), (3, count))
    )
    score = query @ vectors.T + bonus * with_bonus
    with use_devices(devices):
        documents, found = Vectors(vectors, block).search(query, k, bonus.__getitem__ if with_bonus else None)
    assert np.array_equal(documents, np.argsort(-score, kind="stable")[:, :k])
    assert np.array_equal(found, -np.sort(-score)[:, :k])


@pytest.mark.parametrize("queries", [1, 4])
def test_equal_vectors_tie_wherever_they_stand(queries):
    rng = np.random.default_rng(0)
    vectors = Vectors(np.tile(rng.standard_normal(384, np.float32), (21, 1)))
    for query in rng.standard_normal((10, queries, 384), np.float32):
        assert vectors.search(query, 21)[0].tolist() == [list(range(21))] * queries


def test_a_million_documents_need_no_score_matrix():
    vectors = np.broadcast_to(np.float32(0), (10**6, 384))
    program = sharded_top_k(vector_mesh(jax.devices(), 10**6), 10**6, 100)
    memory = program.lower(vectors[:256], vectors, None).compile().memory_analysis()
    assert memory.argument_size_in_bytes < vectors.nbytes / 7
    assert memory.temp_size_in_bytes < 256 * 10**6 * 4 / 8 / 2


def test_a_dense_index_stands_alone(codebert, tmp_path):
    model = shutil.copytree(codebert, tmp_path / "codebert")
    overrides = {"model": model, "encoder.query_length": 5}
    build_index(DOCUMENTS, tmp_path / "index", method="dense", overrides=overrides)
    embedder = load_embedder(str(model), query_length=5)
    expected = embedder.embed(QUERIES, "query") @ embedder.embed([each.code for each in DOCUMENTS], "code").T
    shutil.rmtree(model)
    index = open_index(tmp_path / "index")
    assert np.array([scores(index, query) for query in QUERIES]) == pytest.approx(expected, abs=1e-5)
    assert [ids(hits)[0] for hits in index.search_many(QUERIES)] == [
        DOCUMENTS[n].id for n in expected.argmax(1)
    ]
    assert not index.has_seen(QUERIES[0])


@pytest.mark.parametrize("method", ["dense", "hybrid"])
def test_equal_documents_tie_and_a_second_search_compiles_nothing(cli, codebert, tmp_path, method):
    documents = [Document(f"d{n}", "def f(): pass") for n in range(12)]
    build_index(documents, tmp_path / "index", method=method, overrides={"model": codebert})
    compiled, as_for_users = [], {"JAX_COMPILATION_CACHE_DIR": tmp_path, "JAX_DISABLE_MOST_OPTIMIZATIONS": 0}
    for query in ("pass", "sort the table in place"):
        expected = sorted((each.id for each in documents), reverse=True)[:10]
        assert compiled_search(query, tmp_path / "index", **as_for_users) == expected
        assert [
            hit["id"] for hit in cli("search", query, "--index", tmp_path / "index", "--json").json()
        ] == expected
        compiled.append(set(tmp_path.glob("*-cache")))
    assert compiled[0] == compiled[1] != set()


def test_hybrid_adds_standardised_scores(codebert, tmp_path):
    dense, bm25, hybrid = (
        build_index(DOCUMENTS, tmp_path / method, method=method, overrides={"model": codebert})
        for method in ("dense", "bm25", "hybrid")
    )

    def standard(values):
        return (values - values.mean()) / (values.std() or 1)

    for query in ("sort the table", "unheard"):
        expected = standard(scores(dense, query)) + 0.25 * standard(scores(bm25, query))
        assert scores(hybrid, query) == pytest.approx(expected, abs=2e-3)
    assert [ids(hits) for hits in hybrid.search_many(QUERIES, 2)] == [
        ids(hybrid.search(each, 2)) for each in QUERIES
    ]


def test_the_weight_is_chosen_on_validation_queries(codebert, tmp_path):
    """A random encoder knows nothing, so BM25 should get most of the say."""
    overrides = {"model": codebert, "data.valid_queries": write_queries(tmp_path / "q.jsonl", DOCUMENTS[:20])}
    index = build_index(hold_out(DOCUMENTS), tmp_path / "index", method="hybrid", overrides=overrides)
    assert index.report["bm25_weight"] >= 1
    assert [index.has_seen(DOCUMENTS[n].docstring) for n in (0, 23)] == [True, False]
    with pytest.raises(InputError, match=r"q\.jsonl: query 'q5' names 'parse_socket'"):
        build_index(DOCUMENTS[:5], tmp_path / "index", method="hybrid", overrides=overrides)


@pytest.mark.parametrize("leaks", [False, True])
def test_docstrings_choose_the_weight_unless_they_are_in_the_code(codebert, tmp_path, leaks):
    documents = [
        Document(
            f"{each.id}{n}",
            f"{each.code} + {n}" + f" # {n} {each.docstring}" * leaks,
            docstring=f"{n} {each.docstring}",
        )
        for each in DOCUMENTS
        for n in range(3)
    ]
    index = build_index(documents, tmp_path, method="hybrid", overrides={"model": codebert})
    assert (index.report["bm25_weight"] == 0.25) == leaks

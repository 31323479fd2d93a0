"""The methods `dense` and `hybrid`."""

import shutil

import numpy as np
import pytest
from helpers import DOCUMENTS, compiled_search, ids, write_queries

from benchmarks.common.corpora import hold_out
from codedsi_jax import Document, InputError, build_index, open_index
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.encoding.settings import EncoderSettings
from codedsi_jax.methods import hybrid as hybrid_method

QUERIES = [document.docstring for document in DOCUMENTS[:13]]


def scores(index, query):
    found = {hit.document.id: hit.score for hit in index.search(query, 100)}
    return np.array([found.get(document.id, 0) for document in DOCUMENTS])


def test_a_dense_index_stands_alone(codebert, tmp_path):
    model = shutil.copytree(codebert, tmp_path / "codebert")
    overrides = {"model": model, "encoder.query_length": 5}
    build_index(DOCUMENTS, tmp_path / "index", method="dense", overrides=overrides)
    embedder = load_embedder(str(model), settings=EncoderSettings(query_length=5))
    expected = embedder.embed(QUERIES, "query") @ embedder.embed([each.code for each in DOCUMENTS], "code").T
    shutil.rmtree(model)
    index = open_index(tmp_path / "index")
    assert np.array([scores(index, query) for query in QUERIES]) == pytest.approx(expected, abs=1e-5)
    assert [ids(hits)[0] for hits in index.search_many(QUERIES)] == [
        DOCUMENTS[n].id for n in expected.argmax(1)
    ]
    assert not index.has_seen(QUERIES[0])


@pytest.mark.slow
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
def test_docstrings_choose_the_weight_unless_they_are_in_the_code(codebert, tmp_path, monkeypatch, leaks):
    untuned = 0.123  # No candidate, so tuning cannot arrive at it.
    assert untuned not in hybrid_method._WEIGHTS
    monkeypatch.setattr(hybrid_method, "_DEFAULT_WEIGHT", untuned)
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
    assert index.report["bm25_weight"] in ([untuned] if leaks else hybrid_method._WEIGHTS)

"""The presets `tree`, `trained` and `thorough`, end to end."""

import dataclasses
import itertools

import numpy as np
import pytest
from helpers import DOCUMENTS, assert_names_its_method, compiled_search, hub_model, ids, write_queries

from benchmarks.common.corpora import hold_out, queries_of, standard_library
from codedsi_jax import Document, InputError, build_index, evaluate, load_dsi, open_index, update_index
from codedsi_jax.settings.common import MINILM

UNDOCUMENTED = [dataclasses.replace(each, docstring=None) for each in DOCUMENTS]


@pytest.mark.slow
def test_the_default_answers_a_query_with_no_word_in_common(tmp_path):
    index = build_index(UNDOCUMENTED, tmp_path, overrides={"model": hub_model(MINILM)})
    assert ids(index.search("combine two calendar days", 1)) == ["merge_date"]


@pytest.mark.slow
def test_a_second_search_compiles_nothing(cli, corpus, codebert, tmp_path):
    cli("index", corpus, "--out", tmp_path / "index", f"--config.model={codebert}").ok()
    compiled = []
    for query in ("sort the table", "how to merge the graph in place"):
        cache = tmp_path / "cache"
        found = compiled_search(query, tmp_path / "index", JAX_COMPILATION_CACHE_DIR=cache)
        assert found == ids(open_index(tmp_path / "index").search(query))
        compiled.append(set(cache.glob("*-cache")))
    assert compiled[0] == compiled[1] != set()


@pytest.mark.slow
def test_a_t5_encoder_and_a_generator(codet5, tmp_path):
    overrides = {"model": codet5, "dsi.lexical_weight": 0}
    scores = [
        build_index(DOCUMENTS, tmp_path, overrides=overrides | extra).search("sort")[0].score
        for extra in ({}, {"pseudo": {"generator": codet5, "generated": 2}})
    ]
    assert np.isfinite(scores).all()
    assert scores[0] != scores[1]


def test_docstrings_are_used_and_count_as_seen(codebert, tmp_path):
    documents = [*DOCUMENTS, Document("odd", "def f(x): return x", docstring="calibrate a telescope")]
    index = build_index(documents, tmp_path, overrides={"model": codebert, "dsi.lexical_weight": 10})
    assert ids(index.search("telescope", 1)) == ["odd"]
    assert index.has_seen("Calibrate a telescope.")
    assert not index.has_seen("telescope")


def test_only_a_separate_query_costs_a_function_its_handicap(codebert, tmp_path):
    documents = [
        Document("separate", "def f(x): return x", docstring="calibrate a telescope"),
        Document("asked", "def g(x): return x", queries=("point the telescope",)),
        Document("inside", 'def h(x):\n    """Sort the table."""', docstring="Sort the table."),
        Document("bare", "def i(x): return x"),
    ]

    def scores(folder, handicap):
        overrides = {"model": codebert, "dsi.docstring_handicap": handicap}
        build_index(documents[1:], tmp_path / folder, overrides=overrides)
        index = update_index(documents, tmp_path / folder)
        return {hit.document.id: hit.score for hit in index.search("sort")}

    plain, handicapped = scores("plain", 0), scores("handicapped", 2)
    lost = {name: plain[name] - handicapped[name] for name in plain}
    assert lost == pytest.approx({"separate": 2, "asked": 2, "inside": 0, "bare": 0}, abs=1e-4)


@pytest.mark.slow
def test_docstrings_for_two_thirds_cost_the_other_third_nothing(tmp_path):
    documents = standard_library(120)
    settings = {"model": hub_model(MINILM), "encoder.code_length": 48}
    bare = build_index(hold_out(documents), tmp_path / "bare", overrides=settings)
    given = build_index(documents[:80] + hold_out(documents[80:]), tmp_path / "given", overrides=settings)
    for part in (documents[:80], documents[80:]):
        assert evaluate(given, queries_of(part))["mrr"] >= evaluate(bare, queries_of(part))["mrr"]
    assert evaluate(given, queries_of(documents[:80]))["hits@1"] > 0.85


def test_a_host_with_too_little_memory_is_refused_before_any_encoding(codebert, tmp_path, monkeypatch):
    monkeypatch.setattr("codedsi_jax.prefix_tree.memory.PER_DOCUMENT", 2**50)
    monkeypatch.delattr("codedsi_jax.prefix_tree.start.leaf_embeddings")
    with pytest.raises(InputError, match=r"24 documents .* need about .* GiB of memory"):
        build_index(DOCUMENTS, tmp_path, overrides={"model": codebert})


@pytest.mark.parametrize("preset", ["tree", "thorough"])
@pytest.mark.parametrize(("code", "count"), [("def f(): pass", 1), ("def f(): pass", 3000), ("+ - *", 3)])
def test_odd_corpora(codebert, tmp_path, preset, code, count):
    documents = [Document(f"{number:04}", code) for number in range(count)]
    index = build_index(documents, tmp_path, config=preset, overrides={"model": codebert})
    for query in ("f", "zzzqqq", "?"):
        hits = index.search(query)
        assert len(set(ids(hits))) == min(count, 10)
        assert np.isfinite([hit.score for hit in hits]).all()
        if preset == "tree":
            assert ids(hits) == [each.id for each in documents[::-1][:10]]


PAIRED = [
    Document(f"{a.id}.{b.id}", f"{a.code}\n{b.code}", docstring=f"{a.docstring}, then {b.docstring}")
    for a, b in itertools.product(DOCUMENTS[::2], DOCUMENTS[1::2])
]


def trained(documents, folder, model, **overrides):
    """With no lexical term, a random encoder has much to learn."""
    settings = {"model": model, "dsi.lexical_weight": 0, "dsi.fit_penalty": 0.1}
    return build_index(documents, folder, config="trained", overrides=settings | overrides)


@pytest.mark.slow
def test_a_fit_that_helps_is_kept_and_outlives_an_update(codebert, tmp_path):
    index = trained(PAIRED, tmp_path / "index", codebert)
    report = index.report
    assert (report["kept"], report["checked_on"], report["checked_queries"]) == (
        ["query_map"],
        "docstrings",
        36,
    )
    assert report["mrr_query_map"] > report["mrr_warm_start"]
    assert all(index.has_seen(each.docstring) for each in PAIRED)
    query = "sort the table, then merge the date"
    plain = trained(PAIRED, tmp_path / "plain", codebert, **{"dsi.fit_queries": False})
    assert ids(index.search(query)) != ids(plain.search(query))
    (best,) = index.search(query, 1)
    dsi = load_dsi(tmp_path / "index")
    assert dsi.score(query, dsi.docids[best.document.id]) == pytest.approx(best.score, abs=1e-3)

    expected = [name for name in ids(index.search(query, 144)) if name != PAIRED[0].id]
    assert ids(update_index(PAIRED[1:], tmp_path / "index").search(query, 144)) == expected


@pytest.mark.slow
def test_a_fit_that_harms_is_dropped(tmp_path, caplog):
    wrong = [
        dataclasses.replace(a, docstring=b.docstring) for a, b in zip(DOCUMENTS, DOCUMENTS[::-1], strict=True)
    ]
    asked = [dataclasses.replace(each, docstring=f"{each.docstring} now") for each in DOCUMENTS]
    valid = {"data.valid_queries": write_queries(tmp_path / "valid.jsonl", asked + DOCUMENTS[:3])}
    index = trained(wrong, tmp_path / "index", hub_model(MINILM), **valid)
    assert (index.report["kept"], index.report["checked_queries"]) == ([], 24)
    assert "3 of 27 queries are also trained on" in caplog.text
    assert index.has_seen("parse the json now")
    plain = trained(UNDOCUMENTED, tmp_path / "plain", hub_model(MINILM))
    assert [hit.score for hit in index.search("sort")] == [hit.score for hit in plain.search("sort")]
    assert "0 documents have a docstring or a query, too few to learn from" in caplog.text


@pytest.mark.slow
def test_a_docstring_in_the_code_is_searched_but_does_not_answer_itself_in_the_fit(codebert, tmp_path):
    def inside(each):
        code = each.code.replace(":\n", f':\n    """{each.docstring}"""\n', 1)
        return dataclasses.replace(each, code=code, language="python")

    documents = list(map(inside, PAIRED))
    reports = [
        trained(each, tmp_path / str(n), codebert).report for n, each in enumerate((PAIRED, documents))
    ]
    assert reports[1]["mrr_warm_start"] == pytest.approx(reports[0]["mrr_warm_start"], abs=0.03)
    unfitted = trained(documents, tmp_path / "unfitted", codebert, **{"dsi.fit_queries": False})
    default = build_index(
        documents, tmp_path / "default", overrides={"model": codebert, "dsi.lexical_weight": 0}
    )
    assert unfitted.search("sort the table") == default.search("sort the table")


def test_a_preset_sets_nothing_that_its_method_ignores(codebert, tmp_path, caplog):
    build_index(DOCUMENTS, tmp_path, config="thorough", overrides={"model": codebert})
    assert "ignores" not in caplog.text


def test_every_output_names_the_method(codebert, tmp_path):
    build_index(DOCUMENTS, tmp_path / "index", overrides={"model": codebert})
    assert_names_its_method(tmp_path / "index", "tree", tmp_path)

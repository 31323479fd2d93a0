import subprocess
import sys

import bm25s
import numpy as np
import pytest
from helpers import ids, shared_data
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.common.corpora import hold_out, queries_of, ruby_1k
from codedsi_jax import Document, build_index, evaluate
from codedsi_jax.lexical.postings import Postings, bm25_weights
from codedsi_jax.lexical.settings import Bm25Formula
from codedsi_jax.lexical.words import stems

ORACLE = [Document("1", "a b b"), Document("2", "b c"), Document("3", "c c c d")]


def scores(index, query):
    return {hit.document.id: hit.score for hit in index.search(query)}


def test_tfidf_oracle(tmp_path):
    index = build_index(ORACLE, tmp_path, method="tfidf")
    assert scores(index, "b c z") == pytest.approx({"1": 0.610860, "2": 0.916291, "3": 0.687218}, abs=1e-6)
    assert scores(index, "B b") == pytest.approx({"1": 2 * 0.610860, "2": 0.916291}, abs=1e-6)
    assert (
        scores(build_index(ORACLE, tmp_path, method="tfidf", overrides={"tfidf.keep_case": True}), "B") == {}
    )


def test_identifiers_are_split_and_stemmed():
    assert stems("parseHTTPBodies2(the_url) größe") == ["pars", "http", "bodi", "2", "url", "grösse"]


words = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=8)


@given(st.lists(words, min_size=1, max_size=10), words)
def test_bm25_agrees_with_bm25s(documents, query):
    reference = bm25s.BM25(k1=1.5, b=0.75, method="lucene")
    reference.index(documents, show_progress=False)
    expected = 2.5 * reference.get_scores(query)  # It leaves out the constant k1 + 1.
    numbers, found = Postings.build(
        documents, lambda counts: bm25_weights(Bm25Formula(k1=1.5, b=0.75), counts)
    ).scores(query)
    assert numbers.tolist() == expected.nonzero()[0].tolist()
    assert found == pytest.approx(expected[numbers], rel=1e-5)


def test_a_corpus_with_no_words(tmp_path):
    assert ids(build_index([Document("a", "{}")], tmp_path, method="bm25").search("word")) == []


@pytest.mark.slow
@pytest.mark.parametrize(("method", "mrr"), [("tfidf", 0.218), ("bm25", 0.597)])
def test_ruby_1k(tmp_path, method, mrr):
    documents = ruby_1k(shared_data("codesearchnet/ruby/test.jsonl"))
    index = build_index(hold_out(documents), tmp_path, method=method)
    assert evaluate(index, queries_of(documents))["mrr"] == pytest.approx(mrr, abs=0.015)


def test_never_imports_jax(corpus, tmp_path):
    program = """if True:
        import sys
        from codedsi_jax.cli.main import main
        assert main(["index", sys.argv[1], "--out", sys.argv[2], "--method", "bm25"]) == 0
        assert main(["search", "json", "--index", sys.argv[2]]) == 0
        assert not {"jax", "flax", "transformers", "torch"} & set(sys.modules)
    """
    done = subprocess.run(
        [sys.executable, "-c", program, corpus, tmp_path / "i"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("method", ["bm25", "tfidf"])
def test_an_accent_matches_however_it_is_stored(tmp_path, method):
    documents = [Document("a", "gr\u00f6\u00dfe = 1"), Document("b", "cafe\u0301 = 2")]
    index = build_index(documents, tmp_path, method=method)
    assert [ids(hits) for hits in index.search_many(["gro\u0308\u00dfe", "caf\u00e9"])] == [["a"], ["b"]]


@given(st.data())
def test_updated_postings_score_as_new_ones_do(data):
    def weigh(counts):
        return bm25_weights(Bm25Formula(k1=1.5, b=0.75), counts)

    documents = st.lists(st.lists(st.sampled_from("abcdef"), max_size=5), min_size=1, max_size=6)
    old = data.draw(documents)
    others = data.draw(documents)
    kept = data.draw(st.sets(st.sampled_from(range(len(old)))))
    old_numbers = data.draw(st.permutations([*kept, *[-1] * len(others)]))
    pending = iter(others)
    new = [old[number] if number >= 0 else next(pending) for number in old_numbers]
    found = Postings.build(old, weigh).heaviest_first().updated(np.array(old_numbers), others, weigh)
    expected = Postings.build(new, weigh)
    assert found.words.keys() == expected.words.keys()
    for word in "abcdef":
        np.testing.assert_array_equal(found.scores([word]), expected.scores([word]))

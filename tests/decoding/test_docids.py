import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax.decoding.clustering import clustered_docids
from codedsi_jax.decoding.trie import END, NO_DOCUMENT, ROOT, Trie, trie_of_rows
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.methods.codedsi.docids import Symbols, naive_docids, spell


def test_spellings():
    assert [spell("120", spelling) for spelling in ("int", "char", "mixed")] == ["120", "bca", "1c0"]


def test_one_token_a_symbol_or_the_tokenizers_pieces(codet5):
    tokenizer = Tokenizer.load(codet5, 384)
    docids = naive_docids(range(13))
    symbols = Symbols(docids, tokenizer, "symbols", 2)
    found = [symbols.tokens[number] for number in symbols.numbered()[12]]
    assert found == [tokenizer.token("1"), tokenizer.token("2"), 2]
    symbols = Symbols(docids, tokenizer, "pieces", 2)
    for row, pieces in zip(symbols.numbered(), tokenizer.pieces(docids), strict=True):
        assert [symbols.tokens[number] for number in row if number != END] == pieces


def test_clusters_become_prefixes():
    rng = np.random.default_rng(0)
    group = np.arange(240) % 4
    vectors = np.array([[0, 0], [0, 10], [100, 0], [100, 10]])[group] + rng.normal(0, 0.1, (240, 2))
    docids = clustered_docids(vectors, 2, 100, seed=0)
    assert docids == clustered_docids(vectors, 2, 100, seed=0)
    assert len({(docid[0], each // 2) for docid, each in zip(docids, group, strict=True)}) == 2
    assert len({(docid[:2], each) for docid, each in zip(docids, group, strict=True)}) == 4
    assert sorted(docid[2:] for docid in docids[::4]) == [f"{n:02}" for n in range(60)]


def test_identical_documents_get_their_own_docids():
    assert len(set(clustered_docids(np.ones((300, 4)), 10, 100, seed=0))) == 300


@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.integers(2, 12), st.integers(2, 12))
def test_no_clustered_docid_is_a_prefix_of_another(points, branches, group_size):
    docids = sorted(clustered_docids(np.array(points, float)[:, None], branches, group_size, seed=0))
    assert not any(b.startswith(a) for a, b in itertools.pairwise(docids))


@given(
    st.lists(
        st.lists(st.integers(1, 4), min_size=1, max_size=5).map(tuple), min_size=1, max_size=30, unique=True
    )
)
def test_trie_paths_spell_the_shortest_distinct_prefixes(docids):
    rows = np.array([[*docid, *[END] * (6 - len(docid))] for docid in docids])
    trie = trie_of_rows(rows)
    assert sorted(trie.document[trie.document != NO_DOCUMENT]) == list(range(len(rows)))
    for number, path in enumerate(trie.paths()):
        path = path[path != ROOT]
        length = next(n for n in range(1, 7) if (rows[:, :n] == rows[number, :n]).all(1).sum() == 1)
        assert trie.symbol[path].tolist() == rows[number, :length].tolist()
        assert trie.document[path[-1]] == number


def test_equal_docids_are_refused():
    with pytest.raises(ValueError, match="same docid"):
        trie_of_rows(np.array([[1, END], [2, END], [1, END]]))


@pytest.mark.slow
def test_a_million_docids_take_under_50_bytes_each(tmp_path):
    numbers = np.random.default_rng(0).choice(10**8, 10**6, replace=False)
    trie_of_rows(1 + numbers[:, None] // 10 ** np.arange(8) % 10).save(tmp_path / "trie")
    assert (tmp_path / "trie").stat().st_size < 50 * 10**6
    assert np.count_nonzero(Trie.load(tmp_path / "trie").document != NO_DOCUMENT) == 10**6

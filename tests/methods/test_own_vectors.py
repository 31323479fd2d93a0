import dataclasses

import numpy as np
import pytest
from helpers import DOCUMENTS, ids

from codedsi_jax import InputError, build_index, index_vectors, update_index

PLACED = [dataclasses.replace(each, path=f"{n % 2}/a.py") for n, each in enumerate(DOCUMENTS)]
VECTORS = np.random.default_rng(0).standard_normal((len(PLACED), 6))
QUERIES = np.random.default_rng(1).standard_normal((2, 6))


@pytest.mark.parametrize("similarity", ["cosine", "dot"])
def test_hits_are_the_nearest_vectors(tmp_path, similarity):
    score_QxN = QUERIES @ VECTORS.T
    if similarity == "cosine":
        score_QxN /= np.outer(np.linalg.norm(QUERIES, axis=1), np.linalg.norm(VECTORS, axis=1))
    index = index_vectors(PLACED, VECTORS, tmp_path, similarity=similarity)
    for hits, score_N in zip(index.search_vectors(QUERIES, 3), score_QxN, strict=True):
        best = np.argsort(-score_N)[:3]
        assert ids(hits) == [PLACED[n].id for n in best]
        assert [hit.score for hit in hits] == pytest.approx(score_N[best], abs=1e-5)


def test_filters_and_removal(tmp_path):
    index = index_vectors(PLACED, VECTORS.tolist(), tmp_path)
    odd = ids(index.search_vectors(QUERIES, 100, path="1")[0])
    assert sorted(odd) == sorted(each.id for each in PLACED[1::2])
    assert index.search_vectors(QUERIES, path="none") == [[], []]
    assert ids(update_index(PLACED[1::2], tmp_path).search_vectors(QUERIES, 100)[0]) == odd
    with pytest.raises(InputError, match="12 new documents have no vectors"):
        update_index(PLACED, tmp_path)


def test_refusals(cli, tmp_path):
    for vectors, cause in (
        (VECTORS[1:], "24 documents, and 23 vectors"),
        (VECTORS[0], "shape"),
        ([[1], [1, 2]], "one length"),
        (VECTORS * np.inf, "row 0 is not finite"),
    ):
        with pytest.raises(InputError, match=cause):
            index_vectors(PLACED, vectors, tmp_path / "i")
    with pytest.raises(InputError, match="have 5 numbers, and the index's 6"):
        index_vectors(PLACED, VECTORS, tmp_path / "i").search_vectors(QUERIES[:, 1:])
    cli("search", "some words", "--index", tmp_path / "i").refused("search_vectors")
    with pytest.raises(InputError, match="encodes its own queries"):
        build_index(PLACED, tmp_path / "words", method="bm25").search_vectors(QUERIES)

import jax
import numpy as np
import pytest
from helpers import use_devices
from hypothesis import example, given, settings
from hypothesis import strategies as st

from codedsi_jax.encoding.top_k import Vectors, sharded_top_k, vector_mesh


@pytest.mark.slow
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

"""What the teacher says of each query: its best few documents, and the query's vector."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.special
from ml_collections import ConfigDict

from codedsi_jax import storage
from codedsi_jax.corpus.rankings import NONE, NumberedRanker
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.errors import InputError
from codedsi_jax.methods.generative.queries import Queries
from codedsi_jax.methods.lexical.postings import Postings
from codedsi_jax.methods.tree.retriever import TreeSearch
from codedsi_jax.methods.tree.tree import Tree
from codedsi_jax.models.embedder import Embedder
from codedsi_jax.models.resume import kept_arrays
from codedsi_jax.parallel import hosts
from codedsi_jax.progress import progress
from codedsi_jax.settings.load import load_config
from codedsi_jax.storage import Place

_SLICE = 4096


class Lessons(NamedTuple):
    """K runs over the teacher's documents, and then the query's own."""

    document_QxK: np.ndarray
    share_QxK: np.ndarray  # A query's shares add up to 1.
    query_QxE: np.ndarray


def teach(
    queries: Queries,
    corpus: Corpus,
    tree: Tree,
    postings: Postings,
    embedder: Embedder,
    config: ConfigDict,
    workdir: Place,
) -> Lessons:
    """The tree answers any query that `corpus.teacher` does not."""
    count = len(queries.texts)
    depth = min(config.teacher.depth, len(tree.docids))
    query_QxE = embedder.embed_documents(queries.texts, workdir / "query-vectors", side="query")
    # The tree's map was fitted beside this lexical weight.
    settings = {"search.beams": depth, "dsi.lexical_weight": config.dsi.lexical_weight}
    search = TreeSearch(tree.untrained(), postings, load_config("tree", settings))
    other = NumberedRanker(corpus.teacher, (each.id for each in corpus.documents)) if corpus.teacher else None
    count_for_other = count if corpus.teacher and corpus.teacher.knows_any_query else queries.real_count

    def rank(start: int) -> list[np.ndarray]:
        texts = list(queries.texts[start : start + _SLICE])
        document_QxK, score_QxK = map(np.array, search(texts, query_QxE[start : start + _SLICE], depth))
        asked = texts[: max(count_for_other - start, 0)]
        if other and asked:
            its_document_QxK, its_score_QxK = other(asked, depth)
            answered = np.flatnonzero(its_document_QxK[:, 0] != NONE)
            document_QxK[answered] = its_document_QxK[answered]
            score_QxK[answered] = its_score_QxK[answered]
        return [document_QxK, score_QxK]

    slices = []
    with progress("asking the teacher", count) as advance:
        for start in range(0, count, _SLICE):
            slices.append(kept_arrays(workdir / "teacher" / f"{start}.npz", functools.partial(rank, start)))
            advance(len(slices[-1][0]), "")
    if other:
        try:
            other.report("the method `tree` answers")
        except InputError:
            hosts.once(lambda: storage.remove(workdir / "teacher"))  # Or the next try would not ask it.
            raise
    document_QxK, score_QxK = (np.concatenate(parts) for parts in zip(*slices, strict=True))
    is_real_Q = np.arange(count) < queries.real_count
    share_Q = np.where(is_real_Q, config.teacher.real_share, config.teacher.share)
    logit_QxK = config.teacher.sharpness * np.where(document_QxK == NONE, 0, score_QxK)
    return Lessons(*targets(document_QxK, logit_QxK, queries.owner_Q, share_Q), tree.mapped(query_QxE))


def targets(
    document_QxK: np.ndarray, logit_QxK: np.ndarray, owner_Q: np.ndarray, teacher_share_Q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The documents with the owner after them, and each one's share. An empty place holds the owner too."""
    is_empty_QxK = document_QxK == NONE
    probability_QxK = scipy.special.softmax(np.where(is_empty_QxK, -np.inf, logit_QxK), axis=1)
    share_QxK = np.column_stack([teacher_share_Q[:, None] * probability_QxK, 1 - teacher_share_Q])
    filled_QxK = np.where(is_empty_QxK, owner_Q[:, None], document_QxK)
    return np.column_stack([filled_QxK, owner_Q]), share_QxK.astype(np.float32)

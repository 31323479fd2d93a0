"""What the teacher says of each query, and a regression that starts the model near it."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import scipy.special

from codedsi_jax import storage
from codedsi_jax.corpus.ranker import NONE, NumberedRanker
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.encoding.embedder import Embedder
from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.errors import InputError
from codedsi_jax.lexical.postings import Postings
from codedsi_jax.methods.generative.queries import Queries
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.parallel import hosts
from codedsi_jax.prefix_tree.planning import Planner
from codedsi_jax.prefix_tree.search import TreeSearch
from codedsi_jax.prefix_tree.tree import Tree
from codedsi_jax.progress import progress
from codedsi_jax.storage import Place
from codedsi_jax.storage.kept import Kept

_SLICE = 4096

_MOST_QUERIES = 200_000
_RIDGE = 0.1
_ITERATIONS = 12


class TeacherTargets(NamedTuple):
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
    settings: GenerativeSettings,
    workdir: Place,
) -> TeacherTargets:
    """The tree answers any query that `corpus.teacher` does not."""
    count = len(queries.texts)
    depth = min(settings.teacher.depth, len(tree.docids))
    query_QxE = embedder.embed_documents(queries.texts, workdir / "query-vectors", side="query")
    search = TreeSearch(tree.untrained(), Planner(postings, settings.lexical_weight), depth)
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
            slices.append(
                Kept(workdir / "teacher" / f"{start}.npz").get_together(functools.partial(rank, start))
            )
            advance(len(slices[-1][0]), "")
    if other:
        try:
            other.report("the method `tree` answers")
        except InputError:
            hosts.once(lambda: storage.remove(workdir / "teacher"))  # Or the next try would not ask it.
            raise
    document_QxK, score_QxK = (np.concatenate(parts) for parts in zip(*slices, strict=True))
    is_real_Q = np.arange(count) < queries.real_count
    share_Q = np.where(is_real_Q, settings.teacher.real_share, settings.teacher.share)
    logit_QxK = settings.teacher.sharpness * np.where(document_QxK == NONE, 0, score_QxK)
    return TeacherTargets(
        *mixed_shares(document_QxK, logit_QxK, queries.owner_Q, share_Q), tree.mapped(query_QxE)
    )


def mixed_shares(
    document_QxK: np.ndarray, logit_QxK: np.ndarray, owner_Q: np.ndarray, teacher_share_Q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The documents with the owner after them, and each one's share. An empty place holds the owner too."""
    is_empty_QxK = document_QxK == NONE
    probability_QxK = scipy.special.softmax(np.where(is_empty_QxK, -np.inf, logit_QxK), axis=1)
    share_QxK = np.column_stack([teacher_share_Q[:, None] * probability_QxK, 1 - teacher_share_Q])
    filled_QxK = np.where(is_empty_QxK, owner_Q[:, None], document_QxK)
    return np.column_stack([filled_QxK, owner_Q]), share_QxK.astype(np.float32)


def fitted_table(table_VxE: np.ndarray, tokens: Tokens, query_QxE: np.ndarray, seed: int) -> np.ndarray:
    """The tokens' vectors. Only those that are still zero are fitted, so an update forgets nothing here."""
    sample = np.random.default_rng(seed).permutation(len(tokens))[:_MOST_QUERIES]
    weight_QxV = _weights(tokens.take(sample), len(table_VxE))
    new = np.setdiff1d(weight_QxV.indices, np.flatnonzero(table_VxE.any(axis=1)))
    fitted_VxE = table_VxE.copy()
    fitted_VxE[new] = _ridge(weight_QxV[:, new], query_QxE[sample] - weight_QxV @ table_VxE)
    return fitted_VxE


def _weights(tokens: Tokens, vocabulary: int) -> scipy.sparse.csr_array:
    """What each token's vector counts in each query's, as in `TokenVectors`."""
    weights = np.repeat(tokens.lengths**-0.5, tokens.lengths).astype(np.float32)
    return scipy.sparse.csr_array((weights, tokens.flat, tokens.starts), (len(tokens), vocabulary))


def _ridge(input_QxV: scipy.sparse.csr_array, wanted_QxE: np.ndarray) -> np.ndarray:
    """By conjugate gradients, for all E columns at once."""
    count = input_QxV.shape[1]
    width = wanted_QxE.shape[1]
    gram_VxV = input_QxV.T @ input_QxV + _RIDGE * scipy.sparse.eye_array(count, dtype=np.float32)

    def times_gram(flat: np.ndarray) -> np.ndarray:
        return (gram_VxV @ flat.reshape(count, width)).ravel()

    operator = scipy.sparse.linalg.LinearOperator((count * width,) * 2, times_gram, dtype=np.float32)
    scaling = scipy.sparse.diags_array(np.repeat(1 / gram_VxV.diagonal(), width))
    right = (input_QxV.T @ wanted_QxE).ravel()
    flat, _ = scipy.sparse.linalg.cg(operator, right, M=scaling, maxiter=_ITERATIONS)
    return flat.reshape(count, width)

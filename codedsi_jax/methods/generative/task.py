"""The task of `generative` for the training loop: its batches, and its loss over the levels of the tree."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from codedsi_jax.corpus.ranker import NONE
from codedsi_jax.decoding.trie import ROOT, Trie
from codedsi_jax.encoding.packing import Layout, LengthBuckets
from codedsi_jax.errors import InputError
from codedsi_jax.methods.generative.loss import LevelLoss, Paths, cross_entropy, level_loss, shares_below
from codedsi_jax.methods.generative.settings import CROSS_ENTROPY, GenerativeSettings
from codedsi_jax.methods.generative.t5.model import PrefixT5
from codedsi_jax.methods.generative.teacher import Examples
from codedsi_jax.models.layers import Dropout
from codedsi_jax.parallel.mesh import Mine
from codedsi_jax.prefix_tree.model import EncoderDsi, PrefixTable
from codedsi_jax.prefix_tree.tree import filled_paths
from codedsi_jax.settings import extensions
from codedsi_jax.settings.schema import as_config
from codedsi_jax.training.step import dropout_of

_PATHS = 10
_ROW_LENGTH = 96  # Tokens, about.
_MOST_PER_ROW = 16
_LEAST_SHARE = 1e-12


class Targets(NamedTuple):
    """Of each query."""

    paths: Paths
    node_QxKxT: Any  # Of the teacher's documents, and then of the query's own.
    share_QxK: Any
    vector_QxE: Any
    is_read_Q: Any  # By the backbone. If not, its vector stands for it.
    is_real_Q: Any
    has_query_QxYxTxC: Any  # Some document below that child has a real query.


class Batch(NamedTuple):
    """A row holds P queries, so the arrays of `targets` start with the axes B and P."""

    token_BxL: Any
    segment_BxL: Any
    targets: Targets


class _Level(NamedTuple):
    """The nodes that compete for each query at one depth."""

    node_QxC: Any
    score_QxC: Any
    is_real_QxC: Any
    has_query_QxC: Any


class TeacherTask:
    accumulates = False

    def __init__(
        self, examples: Examples, trie: Trie, settings: GenerativeSettings, shards: int, vector_weight: float
    ) -> None:
        repeated = np.repeat(np.flatnonzero(examples.is_real_Q), settings.real_repeats - 1)
        self._query_of_example = np.append(np.arange(len(examples.rows)), repeated)
        self._examples = examples
        self._trie = trie
        self._node_NxT = filled_paths(trie)
        self._has_query_M = np.zeros(len(trie.symbol), bool)
        self._has_query_M[self._node_NxT[examples.real_owners]] = True
        self._settings = settings
        self._vector_weight = vector_weight
        self._level_loss = chosen_loss(settings)
        self._dropout = dropout_of(settings.train)
        train = settings.train
        self._buckets = LengthBuckets(
            examples.length_Q[self._query_of_example], train.batch_size, [settings.seed]
        )
        per_row = int(np.clip(_ROW_LENGTH // max(self._buckets.widths.mean(), 1), 1, _MOST_PER_ROW))
        self._layout = Layout.plan(np.maximum(self._buckets.widths, 1), shards * train.accumulation, per_row)
        self.steps = train.step_count(len(self._query_of_example))
        self.vocabulary = examples.vocabulary

    def _draw(self, step: int) -> np.ndarray:
        return self._query_of_example[self._buckets.draw(step)]

    def tokens(self, step: int) -> int:
        return int(self._examples.length_Q[self._draw(step)].sum())

    def batch(self, step: int, mine: Mine = np.arange) -> Batch:
        drawn = self._draw(step)
        layout = self._layout.own(mine)
        slots = layout.slot_BxP.ravel()
        rows = np.array(self._examples.rows[drawn[slots]])
        texts = {
            slot: [row["token_L"][: row["length"]]] for slot, row in zip(slots.tolist(), rows, strict=True)
        }
        # Numbers are drawn for every slot, so that a path does not depend on which host has its row.
        rng = np.random.default_rng([self._settings.seed, step])
        noise_QxK = rng.gumbel(size=(len(drawn), rows["document_K"].shape[1]))[slots]
        by_row = jax.tree.map(
            lambda array: array.reshape(*layout.slot_BxP.shape, *array.shape[1:]),
            self._targets(rows, noise_QxK),
        )
        return Batch(*layout.pack(texts.__getitem__), by_row)

    def _targets(self, rows: np.ndarray, noise_QxK: np.ndarray) -> Targets:
        teacher = self._settings.teacher
        is_empty_QxK = rows["document_K"] == NONE
        logit_QxK = teacher.sharpness * np.where(is_empty_QxK, 0, rows["score_K"])
        probability_QxK = scipy.special.softmax(np.where(is_empty_QxK, -np.inf, logit_QxK), axis=1)
        teacher_share_Q = np.where(rows["is_real"], teacher.share_of_real, teacher.share)
        share_QxK = np.column_stack([teacher_share_Q[:, None] * probability_QxK, 1 - teacher_share_Q])
        filled_QxK = np.where(is_empty_QxK, rows["owner"][:, None], rows["document_K"])
        node_QxKxT = self._node_NxT[np.column_stack([filled_QxK, rows["owner"]])]

        # The query's own path, and a draw by the roots of the probabilities, so that the unlikely get a turn.
        priority_QxK = np.log(np.maximum(probability_QxK, _LEAST_SHARE)) / 2 + noise_QxK
        chosen_QxY = np.argsort(-np.column_stack([priority_QxK, np.full(len(rows), np.inf)]))[:, :_PATHS]
        paths = Paths.along(self._trie, np.take_along_axis(node_QxKxT, chosen_QxY[..., None], axis=1))
        return Targets(
            paths=paths,
            node_QxKxT=node_QxKxT,
            share_QxK=share_QxK.astype(np.float32),
            vector_QxE=rows["vector_E"].astype(np.float32),
            is_read_Q=rows["length"] > 0,
            is_real_Q=rows["is_real"],
            has_query_QxYxTxC=self._has_query_M[paths.child_QxYxTxC],
        )

    def loss(self, model: EncoderDsi | PrefixT5, batch: Batch, key: jax.Array) -> jax.Array:
        """The mean over the queries, of the sum over the levels."""
        batch = jax.tree.map(jnp.asarray, batch)
        targets = jax.tree.map(_joined_axes, batch.targets)
        read = _read_by_t5 if isinstance(model, PrefixT5) else _read_by_encoder
        wanted_QxYxTxE, error_QxE = read(model, batch, targets, self._dropout(key))
        total = self._vector_weight * jnp.sum(error_QxE**2, axis=1).mean()
        for depth in range(self._trie.depth):
            level = self._level(model.head, depth, wanted_QxYxTxE[:, :, depth], targets)
            share_QxC = shares_below(level.node_QxC, targets.node_QxKxT[..., depth], targets.share_QxK)
            # A document with no real query would only ever be a wrong answer to one, and would learn to lose.
            is_fair_QxC = level.has_query_QxC | (share_QxC > 0) | ~targets.is_real_Q[:, None]
            logit_QxC = model.sharpness * level.score_QxC
            total += level_loss(self._level_loss, logit_QxC, share_QxC, level.is_real_QxC & is_fair_QxC)
        return total

    def _level(self, table: PrefixTable, depth: int, wanted_QxYxE: jax.Array, targets: Targets) -> _Level:
        """A real query that the backbone reads leaves the table alone, which would only memorise it."""
        teaches_Q = ~(targets.is_real_Q & targets.is_read_Q)
        count = self._trie.fan_outs[depth]
        if depth == 0:
            first = slice(ROOT + 1, ROOT + 1 + count)
            node_C = jnp.arange(first.start, first.stop)
            score_QxC = table.shared_scores(node_C, wanted_QxYxE[:, 0], teaches_Q)
            return _Level(node_C[None], score_QxC, True, self._has_query_M[first])
        child_QxYxC = targets.paths.child_QxYxTxC[:, :, depth - 1, :count]
        by_path = _Level(
            node_QxC=child_QxYxC,
            score_QxC=table.scores(child_QxYxC, wanted_QxYxE, teaches_Q),
            is_real_QxC=targets.paths.is_real_QxYxTxC[:, :, depth - 1, :count],
            has_query_QxC=targets.has_query_QxYxTxC[:, :, depth - 1, :count],
        )
        return jax.tree.map(lambda array: array.reshape(len(array), -1), by_path)


def chosen_loss(settings: GenerativeSettings) -> LevelLoss:
    """A registered one is tried on shapes alone, so that a wrong one is refused before any slow work."""
    if settings.loss == CROSS_ENTROPY:
        return cross_entropy
    registered = extensions.find(extensions.Kind.DSI_LOSS, settings.loss)
    config = as_config(settings.for_loss)

    def loss(logit_QxC: jax.Array, target_QxC: jax.Array) -> jax.Array:
        return registered(logit_QxC, target_QxC, config)

    given = jax.ShapeDtypeStruct((settings.train.batch_size, _PATHS), jnp.float32)
    if getattr(jax.eval_shape(loss, given, given), "shape", None) != ():
        raise InputError(f"the DSI loss {settings.loss!r} must return one number")
    return loss


def _read_by_encoder(
    model: Any, batch: Batch, targets: Targets, drop: Dropout
) -> tuple[jax.Array, jax.Array]:
    """The vector that each step scores its choices by, and how far the query's is from the teacher's."""
    query_QxE = targets.vector_QxE
    if model.encoder is not None:
        per_row = batch.targets.is_read_Q.shape[1]
        read_QxE = _joined_axes(model.query_vectors(batch.token_BxL, batch.segment_BxL, per_row, drop))
        query_QxE = jnp.where(targets.is_read_Q[:, None], read_QxE, query_QxE)
    shape = (*targets.paths.parent_QxYxT.shape, query_QxE.shape[1])
    return jnp.broadcast_to(model.scaled(query_QxE)[:, None, None], shape), query_QxE - targets.vector_QxE


def _read_by_t5(model: Any, batch: Batch, targets: Targets, drop: Dropout) -> tuple[jax.Array, jax.Array]:
    """As `_read_by_encoder`. A path that has ended keeps the decoder's state from its last step."""
    per_row = batch.targets.is_read_Q.shape[1]
    encoded_BxLxD = model.encoder(batch.token_BxL, batch.segment_BxL, drop)
    query_BxPxE = model.head.query_vectors(batch.token_BxL, encoded_BxLxD, batch.segment_BxL, per_row)
    query_QxE = _joined_axes(query_BxPxE)
    x_BxPxYxTxD = model.decode(batch.targets.paths.parent_QxYxT, encoded_BxLxD, batch.segment_BxL, drop)
    x_QxYxTxD = _joined_axes(x_BxPxYxTxD)
    step_QxYxT = jnp.arange(x_QxYxTxD.shape[2]) - targets.paths.repeated_QxYxT
    x_QxYxTxD = jnp.take_along_axis(x_QxYxTxD, step_QxYxT[..., None], axis=2)
    error_QxE = query_QxE - model.head.mapped(targets.vector_QxE)
    return model.head.wanted(x_QxYxTxD, query_QxE[:, None, None]), error_QxE


def _joined_axes(array_BxP: jax.Array) -> jax.Array:
    rows, per_row, *rest = array_BxP.shape
    return array_BxP.reshape(rows * per_row, *rest)

"""The model's task for the training loop: to give each prefix the share that the teacher puts below it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.decoding.trie import ROOT, Trie
from codedsi_jax.encoding.packing import Layout, LengthBuckets
from codedsi_jax.encoding.tokenizer import Tokens, vocabulary_of
from codedsi_jax.methods.generative.model import PrefixT5
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.generative.teacher import TeacherTargets
from codedsi_jax.models.layers import MASKED, Dropout
from codedsi_jax.parallel.mesh import Mine
from codedsi_jax.training.step import dropout_of

_MOST_PER_ROW = 4
_PATHS = 4
_LEAST_SHARE = 1e-12


class Steps(NamedTuple):
    """The choices that a narrow beam would face on its way down the trie, and what the teacher wants of each.

    Y runs over the beam's paths, and K over the teacher's documents.
    """

    parent_BxYxT: np.ndarray  # A path that has ended repeats its last step, and offers only its leaf.
    repeated_BxYxT: np.ndarray  # How many steps ago the path ended, or 0.
    child_BxYxTxC: np.ndarray
    is_real_BxYxTxC: np.ndarray  # A child that two paths offer counts in the first.
    target_BxYxTxC: np.ndarray  # Adds up to 1 over Y and C.

    @classmethod
    def along(
        cls, trie: Trie, node_BxYxT: np.ndarray, node_BxKxT: np.ndarray, share_BxK: np.ndarray
    ) -> "Steps":
        """The K documents have those shares. All paths are filled up with their leaves."""
        above_BxYxT = np.pad(node_BxYxT[..., :-1], ((0, 0), (0, 0), (1, 0)), constant_values=ROOT)
        has_ended_BxYxT = above_BxYxT == node_BxYxT
        repeated_BxYxT = np.cumsum(has_ended_BxYxT, axis=-1)
        parent_BxYxT = np.take_along_axis(above_BxYxT, np.arange(trie.depth) - repeated_BxYxT, axis=-1)
        child_BxYxTxC, is_real_BxYxTxC = trie.children(parent_BxYxT)
        is_leaf_BxYxTxC = child_BxYxTxC == node_BxYxT[..., None]
        is_real_BxYxTxC = is_real_BxYxTxC & (is_leaf_BxYxTxC | ~has_ended_BxYxT[..., None])
        for path in range(1, node_BxYxT.shape[1]):
            is_shared_BxT = (above_BxYxT[:, :path] == above_BxYxT[:, path, None]).any(axis=1)
            is_real_BxYxTxC[:, path] &= ~is_shared_BxT[..., None]

        is_below_BxKxYxTxC = node_BxKxT[:, :, None, :, None] == child_BxYxTxC[:, None]
        below_BxYxTxC = np.einsum("bk,bkytc->bytc", share_BxK, is_below_BxKxYxTxC)
        below_BxYxTxC[~is_real_BxYxTxC] = 0
        total_Bx1xTx1 = np.maximum(below_BxYxTxC.sum(axis=(1, 3), keepdims=True), 1e-30)
        return cls(
            parent_BxYxT, repeated_BxYxT, child_BxYxTxC, is_real_BxYxTxC, below_BxYxTxC / total_Bx1xTx1
        )


class Batch(NamedTuple):
    """A row holds P queries, whose paths follow one another along T."""

    token_BxL: np.ndarray
    segment_BxL: np.ndarray
    steps: Steps
    query_BxPxE: np.ndarray


class TeacherTask:
    """A query draws a few of the teacher's docids. At each depth their children compete in one softmax."""

    accumulates = False

    def __init__(
        self,
        tokens: Tokens,
        targets: TeacherTargets,
        real_count: int,
        trie: Trie,
        settings: GenerativeSettings,
        shards: int,
    ) -> None:
        """The first `real_count` queries are real ones."""
        repeated = np.repeat(np.arange(real_count), settings.real_repeats - 1)
        self._query_of_example = np.append(np.arange(len(tokens)), repeated)
        self._tokens = tokens
        self._targets = targets
        self._trie = trie
        self._node_NxT = np.maximum.accumulate(trie.paths(), axis=1)
        self._seed = settings.seed
        self._vector_weight = settings.teacher.vector_weight
        self._dropout = dropout_of(settings.train)
        self._buckets = LengthBuckets(
            tokens.lengths[self._query_of_example], settings.train.batch_size, [settings.seed]
        )
        self._layout = Layout.plan(self._buckets.widths, shards * settings.train.accumulation, _MOST_PER_ROW)
        self.steps = settings.train.step_count(len(self._query_of_example))
        self.vocabulary = vocabulary_of(tokens)

    def _draw(self, step: int) -> np.ndarray:
        return self._query_of_example[self._buckets.draw(step)]

    def tokens(self, step: int) -> int:
        return int(self._tokens.lengths[self._draw(step)].sum())

    def batch(self, step: int, mine: Mine = np.arange) -> Batch:
        drawn = self._draw(step)
        layout = self._layout.own(mine)
        token_BxL, segment_BxL = layout.pack(lambda slot: [self._tokens[drawn[slot]]])
        slots = layout.slot_BxP.ravel()
        queries = drawn[slots]

        # Numbers are drawn for every slot, so that a path does not depend on which host has its row.
        share_QxK = self._targets.share_QxK[queries]
        noise_QxK = np.random.default_rng([self._seed, step]).gumbel(size=(len(drawn), share_QxK.shape[1]))
        # A draw without replacement, by the shares' roots, so that the unlikely get their turn.
        priority_QxK = np.log(np.maximum(share_QxK, _LEAST_SHARE)) / 2 + noise_QxK[slots]
        chosen_QxY = np.argsort(-priority_QxK, axis=1)[:, :_PATHS]
        node_QxKxT = self._node_NxT[self._targets.document_QxK[queries]]
        node_QxYxT = np.take_along_axis(node_QxKxT, chosen_QxY[..., None], axis=1)
        steps = Steps.along(self._trie, node_QxYxT, node_QxKxT, share_QxK)

        rows, per_row = layout.slot_BxP.shape

        def side_by_side(array_QxYxT: np.ndarray) -> np.ndarray:
            _, paths, _, *rest = array_QxYxT.shape
            array_BxPxYxT = array_QxYxT.reshape(rows, per_row, *array_QxYxT.shape[1:])
            return array_BxPxYxT.swapaxes(1, 2).reshape(rows, paths, -1, *rest)

        wanted_BxPxE = self._targets.query_QxE[queries].reshape(rows, per_row, -1)
        return Batch(token_BxL, segment_BxL, jax.tree.map(side_by_side, steps), wanted_BxPxE)

    def loss(self, model: PrefixT5, batch: Batch, key: jax.Array) -> jax.Array:
        """The mean over the queries."""
        token_BxL, segment_BxL, steps, wanted_BxPxE = jax.tree.map(jnp.asarray, batch)
        rows, per_row, _ = wanted_BxPxE.shape
        drop = self._dropout(key)
        encoded_BxLxD = model.encoder(token_BxL, segment_BxL, drop)
        query_BxPxE = model.head.query_vectors(token_BxL, encoded_BxLxD, segment_BxL, per_row)

        x_BxYxTxD = self._decode(model, steps, encoded_BxLxD, segment_BxL, drop)
        query_Bx1xTxE = jnp.repeat(query_BxPxE, self._trie.depth, axis=1)[:, None]
        logit_BxYxTxC = model.head.logits(x_BxYxTxD, query_Bx1xTxE, steps.child_BxYxTxC)
        logit_BxYxTxC = jnp.where(steps.is_real_BxYxTxC, logit_BxYxTxC, MASKED)
        logprob_BxYxTxC = jax.nn.log_softmax(logit_BxYxTxC, axis=(1, 3))
        cross_entropy = -jnp.sum(steps.target_BxYxTxC * logprob_BxYxTxC, where=steps.is_real_BxYxTxC)
        distance = jnp.sum((query_BxPxE - wanted_BxPxE) ** 2)
        return (cross_entropy + self._vector_weight * distance) / (rows * per_row)

    def _decode(
        self, model: PrefixT5, steps: Steps, encoded_BxLxD: jax.Array, segment_BxL: jax.Array, drop: Dropout
    ) -> jax.Array:
        """The decoder's states [B, Y, T, D]. Each of a row's Y paths is a row of its own there."""
        rows, paths, length = steps.parent_BxYxT.shape
        x_RxTxD = model.decoder(
            model.head.embed(jnp.reshape(steps.parent_BxYxT, (-1, length))),
            jnp.tile(jnp.arange(length) // self._trie.depth + 1, (rows * paths, 1)),
            jnp.repeat(encoded_BxLxD, paths, axis=0),
            jnp.repeat(segment_BxL, paths, axis=0),
            drop,
        )
        step_BxYxT = jnp.arange(length) - steps.repeated_BxYxT
        return jnp.take_along_axis(x_RxTxD.reshape(rows, paths, length, -1), step_BxYxT[..., None], axis=2)

"""The loss of `generative`: at each level, the prefixes that a beam would face compete in one softmax.

Each is trained towards the share of the target that lies below it. Y runs over the beam's paths, K over the
target's documents, and T over the levels.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.decoding.trie import ROOT, Trie
from codedsi_jax.models.layers import MASKED

LevelLoss = Callable[[jax.Array, jax.Array], jax.Array]  # From logits and targets [Q, C], to one number.


class Paths(NamedTuple):
    """A few paths down the trie for each query, and the choices along them.

    The first level's choices are the root's children for every query, so the last two arrays start below it.
    """

    parent_QxYxT: Any
    repeated_QxYxT: Any  # How many steps ago the path ended, or 0.
    child_QxYxTxC: Any  # A path that has ended offers only its leaf.
    is_real_QxYxTxC: Any  # A child that two paths offer counts in the first.

    @classmethod
    def along(cls, trie: Trie, node_QxYxT: np.ndarray) -> "Paths":
        """The paths are filled up with their leaves."""
        parent_QxYxT = np.pad(node_QxYxT[..., :-1], ((0, 0), (0, 0), (1, 0)), constant_values=ROOT)
        has_ended_QxYxT = parent_QxYxT == node_QxYxT
        above_QxYxT = parent_QxYxT[..., 1:]
        child_QxYxTxC, is_real_QxYxTxC = trie.children(above_QxYxT, max(trie.fan_outs[1:], default=1))
        child_QxYxTxC[..., 0] = np.where(has_ended_QxYxT[..., 1:], above_QxYxT, child_QxYxTxC[..., 0])
        is_real_QxYxTxC[..., 0] = True
        for path in range(1, node_QxYxT.shape[1]):
            is_shared_QxT = (above_QxYxT[:, :path] == above_QxYxT[:, path, None]).any(axis=1)
            is_real_QxYxTxC[:, path] &= ~is_shared_QxT[..., None]
        return cls(parent_QxYxT, np.cumsum(has_ended_QxYxT, axis=-1), child_QxYxTxC, is_real_QxYxTxC)


def shares_below(node_QxC: jax.Array, above_QxK: jax.Array, share_QxK: jax.Array) -> jax.Array:
    """`above_QxK` has the nodes of the target's documents at this level."""
    return jnp.where(node_QxC[..., None] == above_QxK[:, None], share_QxK[:, None], 0).sum(-1)


def level_loss(
    loss: LevelLoss, logit_QxC: jax.Array, share_QxC: jax.Array, competes_QxC: jax.Array
) -> jax.Array:
    share_QxC = jnp.where(competes_QxC, share_QxC, 0)
    target_QxC = share_QxC / jnp.maximum(share_QxC.sum(axis=1, keepdims=True), 1e-30)
    return loss(jnp.where(competes_QxC, logit_QxC, MASKED), target_QxC)


def cross_entropy(logit_QxC: jax.Array, target_QxC: jax.Array) -> jax.Array:
    return -jnp.sum(target_QxC * jax.nn.log_softmax(logit_QxC), axis=1).mean()

"""A tree and an encoder as a Flax model, for training. M runs over the trie's nodes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.encoding.embedder import Encoder, normalize
from codedsi_jax.models.layers import NO_DROPOUT, Dropout, Frozen, product
from codedsi_jax.parallel.sharding import BY_WIDTH, sharded_products
from codedsi_jax.prefix_tree.tree import SHARPNESS, Embeddings, Tree, prefixes_of


class PrefixTable(nnx.Module):
    """Each node's embedding: the tree's, and for the `nodes` that are trained, a learnt part."""

    def __init__(self, vector_MxE: np.ndarray, bias_M: np.ndarray, nodes: np.ndarray) -> None:
        row_M = np.full(len(bias_M), -1, np.int32)
        row_M[nodes] = np.arange(len(nodes))
        self.start = Frozen(vector_MxE, axes=BY_WIDTH)
        self.start_bias = Frozen(bias_M)
        self.row = Frozen(row_M)
        self.learnt = on_host(np.zeros((len(nodes), vector_MxE.shape[1]), np.float32), axes=BY_WIDTH)

    def vectors(self, node: jax.Array) -> jax.Array:
        return self.start[...][node] + self._learnt_vectors(node)

    def shared_scores(self, node_C: jax.Array, query_QxE: jax.Array, teaches_Q: jax.Array) -> jax.Array:
        """Of the same nodes for all queries: [Q, C]. Only a query that `teaches_Q` moves the learnt part."""
        start_QxC = product("qe,ce->qc", query_QxE, self.start[...][node_C], jnp.float32)
        learnt_QxC = product("qe,ce->qc", query_QxE, self._learnt_vectors(node_C), jnp.float32)
        return self._total(node_C, start_QxC, learnt_QxC, teaches_Q)

    def scores(
        self, node_QxC: jax.Array, query_QxE: jax.Array, teaches_Q: jax.Array | bool = True
    ) -> jax.Array:
        """Of each query's own nodes. Both may have more axes after the first."""
        row_QxC = self.row[...][node_QxC]
        start_QxC = sharded_products(self.start[...], node_QxC, query_QxE)
        learnt_QxC = jnp.where(row_QxC >= 0, sharded_products(self.learnt[...], row_QxC, query_QxE), 0)
        return self._total(node_QxC, start_QxC, learnt_QxC, teaches_Q)

    def learnt_biases(self, node: jax.Array) -> jax.Array:
        return jnp.zeros(node.shape)

    def _learnt_vectors(self, node: jax.Array) -> jax.Array:
        row = self.row[...][node]
        return jnp.where(row[..., None] >= 0, self.learnt[...][row], 0)

    def _total(
        self, node: jax.Array, start_QxC: jax.Array, learnt_QxC: jax.Array, teaches_Q: jax.Array | bool
    ) -> jax.Array:
        learnt_QxC += self.learnt_biases(node)
        teaches_Qx1 = jnp.reshape(teaches_Q, (-1, *[1] * (learnt_QxC.ndim - 1)))
        learnt_QxC = jnp.where(teaches_Qx1, learnt_QxC, jax.lax.stop_gradient(learnt_QxC))
        return start_QxC + self.start_bias[...][node] + learnt_QxC


class BiasedTable(PrefixTable):
    """A prefix learns its vector and its bias. A document keeps its own, so a new one needs no training."""

    def __init__(self, tree: Tree) -> None:
        prefixes = prefixes_of(tree.trie)
        super().__init__(tree.vector_MxD, tree.bias_M, prefixes)
        self.learnt_bias = on_host(np.zeros(len(prefixes), np.float32))

    def learnt_biases(self, node: jax.Array) -> jax.Array:
        row = self.row[...][node]
        return jnp.where(row >= 0, self.learnt_bias[...][row], 0)

    def added_to(self, tree: Tree) -> Tree:
        """All hosts must call it."""
        learnt = Embeddings(np.asarray(self.learnt[...]), np.asarray(self.learnt_bias[...]))
        return tree.with_learnt(prefixes_of(tree.trie), learnt)


class EncoderDsi(nnx.Module):
    """An encoder makes a query's vector, and a node scores that vector's product with its embedding."""

    sharpness = SHARPNESS

    def __init__(self, encoder: Encoder | None, skip: int, tree: Tree) -> None:
        """With no `encoder`, it is given the queries' vectors. Pooling leaves out the first `skip` tokens."""
        self.encoder = encoder
        self.skip = skip
        self.scaling = Frozen(tree.scaled(np.eye(tree.vector_MxD.shape[1], dtype=np.float32)))
        self.head = BiasedTable(tree)

    def __call__(self, token_BxL: jax.Array, mask_BxL: jax.Array, node_BxC: jax.Array) -> jax.Array:
        """The scores [B, C] of some nodes for each query, without the lexical term."""
        return self.head.scores(node_BxC, self.scaled(self.query_vectors(token_BxL, mask_BxL, 1)[:, 0]))

    def query_vectors(
        self, token_BxL: jax.Array, segment_BxL: jax.Array, count: int, drop: Dropout = NO_DROPOUT
    ) -> jax.Array:
        """A vector [B, P, E] of length 1 for each of a row's `count` texts."""
        assert self.encoder is not None
        return normalize(self.encoder(token_BxL, segment_BxL, (self.skip,) * count, drop))

    def scaled(self, query_E: jax.Array) -> jax.Array:
        """What `Tree.scaled` does."""
        return product("...d,de->...e", query_E, self.scaling[...], jnp.float32)


def on_host(array: Any, **metadata: Any) -> nnx.Param:
    """A parameter that stays in NumPy, until each device is sent its part."""
    return nnx.Param(array, **metadata)

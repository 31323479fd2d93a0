"""A T5 with an output embedding for each prefix of the docids. M runs over the trie's nodes.

D is the T5's width, and E that of the prefixes' embeddings, which come from another encoder.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.decoding.trie import ROOT
from codedsi_jax.models.layers import Dropout, Embedding, Frozen, product
from codedsi_jax.models.state import assemble
from codedsi_jax.models.t5.model import T5, T5Config, T5Decoder, T5Encoder
from codedsi_jax.prefix_tree.model import PrefixTable, on_host
from codedsi_jax.prefix_tree.tree import Embeddings, Tree

_SCALE = 14.0  # A logit is this times a product of two vectors of about length 1.
_STATE_SCALE = 0.1  # Of the T5's states in those vectors, so that one learning rate suits all of the head.


class TokenVectors(nnx.Module):
    """A path from a query's tokens straight to its vector. It leaves the T5's layers less to learn."""

    def __init__(self, vocabulary: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.embed = Embedding(vocabulary, width, rngs=rngs)

    def __call__(self, token_BxL: jax.Array, share_BxPxL: jax.Array) -> jax.Array:
        """Dividing a sum by the root of its count keeps its length much the same."""
        return product("bpl,ble->bpe", jnp.sqrt(share_BxPxL), self.embed(token_BxL), jnp.float32)


class PrefixHead(PrefixTable):
    """It trains every node, the leaves too. It has no table until `set_tree`, as a search brings its own."""

    def __init__(self, config: T5Config, prefix_width: int, *, rngs: nnx.Rngs) -> None:
        self.first_input = nnx.Param(jnp.zeros(config.width))
        self.to_input = nnx.Param(jnp.zeros((prefix_width, config.width)))
        self.from_decoder = nnx.Param(jnp.zeros((config.width, prefix_width)))
        self.from_encoder = nnx.Param(jnp.zeros((config.width, prefix_width)))
        self.from_tokens = TokenVectors(config.vocabulary, prefix_width, rngs=rngs)

    def set_tree(self, tree: Tree) -> None:
        super().__init__(tree.vector_MxD, prior_of(tree), np.arange(len(tree.bias_M)))
        self.query_map = Frozen(tree.mapped(np.eye(tree.vector_MxD.shape[1], dtype=np.float32)))

    def added_to(self, tree: Tree) -> Tree:
        """All hosts must call it."""
        learnt = Embeddings(np.asarray(self.learnt[...]), np.zeros_like(tree.bias_M))
        return tree.with_learnt(np.arange(len(tree.bias_M)), learnt)

    def mapped(self, query_E: jax.Array) -> jax.Array:
        """The teacher's vector of a query, as it scores by it."""
        return _times(query_E, self.query_map[...])

    def embed(self, prefix_E: jax.Array) -> jax.Array:
        """The decoder's input, from the embedding of the prefix so far. The root's starts at zero."""
        return self.first_input[...] + _times(prefix_E, self.to_input[...])

    def query_vectors(
        self, token_BxL: jax.Array, encoded_BxLxD: jax.Array, segment_BxL: jax.Array, count: int
    ) -> jax.Array:
        """A vector [B, P, E] for each of a row's `count` texts."""
        is_own_BxPxL = segment_BxL[:, None] == jnp.arange(1, count + 1)[:, None]
        share_BxPxL = is_own_BxPxL / jnp.maximum(is_own_BxPxL.sum(2, keepdims=True), 1)
        mean_BxPxD = product("bpl,bld->bpd", share_BxPxL, encoded_BxLxD, jnp.float32)
        from_layers_BxPxE = _STATE_SCALE * _times(mean_BxPxD, self.from_encoder[...])
        return self.from_tokens(token_BxL, share_BxPxL) + from_layers_BxPxE

    def wanted(self, x_D: jax.Array, query_E: jax.Array) -> jax.Array:
        """From the decoder's state and the query's vector. A child's logit is its product with this."""
        return _SCALE * (query_E + _STATE_SCALE * _times(x_D, self.from_decoder[...]))


def prior_of(tree: Tree) -> np.ndarray:
    """Each node's bias. A prefix with more documents below it is more likely."""
    node_NxT = tree.trie.paths()
    size_M = np.bincount(node_NxT[node_NxT != ROOT], minlength=len(tree.bias_M))
    return tree.bias_M + np.log(np.maximum(size_M, 1), dtype=np.float32) / 2


def _times(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return product("...i,io->...o", x, matrix, jnp.float32)


class PrefixT5(nnx.Module):
    sharpness = 1.0  # Its scores are logits already.

    def __init__(self, config: T5Config, prefix_width: int, *, rngs: nnx.Rngs) -> None:
        self.encoder = T5Encoder(config, rngs=rngs)
        self.decoder = T5Decoder(config, rngs=rngs)
        self.head = PrefixHead(config, prefix_width, rngs=rngs)

    def decode(
        self, parent_BxPxYxT: jax.Array, encoded_BxLxD: jax.Array, segment_BxL: jax.Array, drop: Dropout
    ) -> jax.Array:
        """The decoder's states [B, P, Y, T, D] along the Y paths of each of a row's P queries."""
        rows, per_row, paths, depth = parent_BxPxYxT.shape
        parent_RxT = parent_BxPxYxT.swapaxes(1, 2).reshape(rows * paths, per_row * depth)
        x_RxTxD = self.decoder(
            self.head.embed(self.head.vectors(parent_RxT)),
            jnp.tile(jnp.arange(per_row * depth) // depth + 1, (rows * paths, 1)),
            jnp.repeat(encoded_BxLxD, paths, axis=0),
            jnp.repeat(segment_BxL, paths, axis=0),
            drop,
        )
        return x_RxTxD.reshape(rows, paths, per_row, depth, -1).swapaxes(1, 2)

    @classmethod
    def from_t5(cls, t5: T5, decoder_layers: int, prefix_width: int, seed: int) -> "PrefixT5":
        """It gives every query the vector zero as yet."""
        config = dataclasses.replace(t5.config, decoder_layers=min(decoder_layers, t5.config.decoder_layers))
        make = functools.partial(cls, config, prefix_width)
        model = assemble(make, lambda _, shape: np.zeros(shape, np.float32))
        model.encoder = t5.encoder
        model.decoder.positions = t5.decoder.positions
        model.decoder.layers = nnx.List(list(t5.decoder.layers)[: config.decoder_layers])
        model.decoder.norm = t5.decoder.norm

        # A prefix of length 1 moves the decoder's input about as far as the start token is long.
        token_D = np.array(t5.encoder.embed.table[...][config.start_token], np.float32)
        noise_ExD = np.random.default_rng(seed).standard_normal((prefix_width, config.width), np.float32)
        model.head.first_input = on_host(token_D)
        model.head.to_input = on_host(noise_ExD * token_D.std())
        return model

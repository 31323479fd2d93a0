"""A T5 with an output embedding for each prefix of the docids. M runs over the trie's nodes.

D is the T5's width, and E that of the prefixes' embeddings, which come from another encoder.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.decoding.trie import ROOT
from codedsi_jax.models.layers import TABLE, Embedding, Frozen, product
from codedsi_jax.models.state import assemble
from codedsi_jax.models.t5.model import T5, T5Config, T5Decoder, T5Encoder
from codedsi_jax.prefix_tree.tree import Tree

_SCALE = 14.0  # A logit is this times a product of two vectors of about length 1.
_STATE_SCALE = 0.1  # Of the T5's states in those vectors, so that one learning rate suits all of the head.


class TokenVectors(nnx.Module):
    """A path from a query's tokens straight to its vector. It leaves the T5's layers less to learn."""

    def __init__(self, vocabulary: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.embed = Embedding(vocabulary, width, rngs=rngs)

    def __call__(self, token_BxL: jax.Array, share_BxPxL: jax.Array) -> jax.Array:
        """Dividing a sum by the root of its count keeps its length much the same."""
        return product("bpl,ble->bpe", jnp.sqrt(share_BxPxL), self.embed(token_BxL), jnp.float32)


class PrefixHead(nnx.Module):
    def __init__(self, config: T5Config, nodes: int, prefix_width: int, *, rngs: nnx.Rngs) -> None:
        self.start = Frozen(jnp.zeros((nodes, prefix_width)), axes=TABLE)
        self.learnt = nnx.Param(jnp.zeros((nodes, prefix_width)), axes=TABLE)
        self.prior = Frozen(jnp.zeros(nodes))
        self.first_input = nnx.Param(jnp.zeros(config.width))
        self.to_input = nnx.Param(jnp.zeros((prefix_width, config.width)))
        self.from_decoder = nnx.Param(jnp.zeros((config.width, prefix_width)))
        self.from_encoder = nnx.Param(jnp.zeros((config.width, prefix_width)))
        self.from_tokens = TokenVectors(config.vocabulary, prefix_width, rngs=rngs)

    def embedding(self, node: jax.Array) -> jax.Array:
        return self.start[...][node] + self.learnt[...][node]

    def embed(self, node_BxT: jax.Array) -> jax.Array:
        """The decoder's input: the prefix so far. The root's embedding starts at zero."""
        return self.first_input[...] + _times(self.embedding(node_BxT), self.to_input[...])

    def query_vectors(
        self, token_BxL: jax.Array, encoded_BxLxD: jax.Array, segment_BxL: jax.Array, count: int
    ) -> jax.Array:
        """A vector [B, P, E] for each of a row's `count` texts."""
        is_own_BxPxL = segment_BxL[:, None] == jnp.arange(1, count + 1)[:, None]
        share_BxPxL = is_own_BxPxL / jnp.maximum(is_own_BxPxL.sum(2, keepdims=True), 1)
        mean_BxPxD = product("bpl,bld->bpd", share_BxPxL, encoded_BxLxD, jnp.float32)
        from_layers_BxPxE = _STATE_SCALE * _times(mean_BxPxD, self.from_encoder[...])
        return self.from_tokens(token_BxL, share_BxPxL) + from_layers_BxPxE

    def logits(self, x_D: jax.Array, query_E: jax.Array, child_C: jax.Array) -> jax.Array:
        """From the decoder's state and the query's vector. All three may have leading axes."""
        wanted_E = query_E + _STATE_SCALE * _times(x_D, self.from_decoder[...])
        product_C = jnp.sum(self.embedding(child_C) * wanted_E[..., None, :], axis=-1)
        return _SCALE * product_C + self.prior[...][child_C]

    def set_tree(self, tree: Tree) -> None:
        """A prefix with more documents below it is more likely."""
        learnt_MxE = np.zeros_like(tree.vector_MxD) if tree.learnt_MxD is None else tree.learnt_MxD
        node_NxT = tree.trie.paths()
        size_M = np.bincount(node_NxT[node_NxT != ROOT], minlength=len(learnt_MxE))
        self.start = Frozen(tree.vector_MxD - learnt_MxE, axes=TABLE)
        self.learnt = on_host(learnt_MxE, axes=TABLE)
        self.prior = Frozen(np.log(np.maximum(size_M, 1), dtype=np.float32) / 2)


def on_host(array: Any, **metadata: Any) -> nnx.Param:
    """A parameter that stays in NumPy, until each device is sent its part."""
    return nnx.Param(array, **metadata)


def _times(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return product("...i,io->...o", x, matrix, jnp.float32)


class PrefixT5(nnx.Module):
    def __init__(self, config: T5Config, nodes: int, prefix_width: int, *, rngs: nnx.Rngs) -> None:
        self.encoder = T5Encoder(config, rngs=rngs)
        self.decoder = T5Decoder(config, rngs=rngs)
        self.head = PrefixHead(config, nodes, prefix_width, rngs=rngs)

    @classmethod
    def from_t5(cls, t5: T5, decoder_layers: int, tree: Tree, seed: int) -> "PrefixT5":
        """It gives every query the vector zero as yet."""
        config = dataclasses.replace(t5.config, decoder_layers=min(decoder_layers, t5.config.decoder_layers))
        nodes, prefix_width = tree.vector_MxD.shape
        make = functools.partial(cls, config, nodes, prefix_width)
        model = assemble(make, lambda _, shape: np.zeros(shape, np.float32))
        model.encoder = t5.encoder
        model.decoder.positions = t5.decoder.positions
        model.decoder.layers = nnx.List(list(t5.decoder.layers)[: config.decoder_layers])
        model.decoder.norm = t5.decoder.norm
        model.head.set_tree(tree)

        # A prefix of length 1 moves the decoder's input about as far as the start token is long.
        token_D = np.array(t5.encoder.embed.table[...][config.start_token], np.float32)
        noise_ExD = np.random.default_rng(seed).standard_normal((prefix_width, config.width), np.float32)
        model.head.first_input = on_host(token_D)
        model.head.to_input = on_host(noise_ExD * token_D.std())
        return model

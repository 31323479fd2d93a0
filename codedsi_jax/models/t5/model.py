"""T5 (Raffel et al. 2020): the original, which CodeT5 follows, and version 1.1, which Flan-T5 follows."""

import dataclasses
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx

from codedsi_jax.models.attention import Attend, Attention, unfused_attention, within_segments
from codedsi_jax.models.layers import (
    ACTIVATIONS,
    DOWN,
    MASKED,
    NO_DROPOUT,
    TABLE,
    UP,
    Dropout,
    Embedding,
    KeysValues,
    Linear,
    PositionBias,
    RmsNorm,
    Stack,
    matmul,
)


@dataclasses.dataclass(frozen=True)
class T5Config:
    vocabulary: int
    width: int
    heads: int
    head_width: int
    hidden_width: int
    layers: int
    decoder_layers: int
    activation: str
    gated: bool
    buckets: int
    max_distance: int
    epsilon: float
    tied: bool  # The output head is the embedding table.
    scaled: bool  # The decoder's output is divided by the square root of the width.
    start_token: int
    end_token: int
    dtype: str = "float32"
    max_length: ClassVar[int] = 4096  # Positions are relative, so only memory sets a limit.


class FeedForward(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        self.activation = config.activation
        widening = functools.partial(Linear, config.width, config.hidden_width, config.dtype, UP, rngs=rngs)
        self.up = widening()
        self.gated = widening() if config.gated else None
        self.down = Linear(config.hidden_width, config.width, config.dtype, DOWN, rngs=rngs)

    def __call__(self, x: jax.Array, drop: Dropout) -> jax.Array:
        hidden = ACTIVATIONS[self.activation](self.up(x))
        if self.gated is not None:
            hidden *= self.gated(x)
        return self.down(drop(hidden))


def _attention(config: T5Config, rngs: nnx.Rngs) -> Attention:
    return Attention(
        config.width, config.heads, config.head_width, config.dtype, scale=1, bias=False, rngs=rngs
    )


class EncoderLayer(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        self.attention_norm = RmsNorm(config.width, config.epsilon)
        self.attention = _attention(config, rngs)
        self.feed_norm = RmsNorm(config.width, config.epsilon)
        self.feed = FeedForward(config, rngs)

    def look(self, x_BxLxD: jax.Array, attend: Attend, drop: Dropout) -> jax.Array:
        normed_BxLxD = self.attention_norm(x_BxLxD)
        memory = self.attention.keys_values(normed_BxLxD)
        return x_BxLxD + drop(self.attention(normed_BxLxD, memory, attend))

    def feed_forward(self, x_BxLxD: jax.Array, drop: Dropout) -> jax.Array:
        return x_BxLxD + drop(self.feed(self.feed_norm(x_BxLxD), drop))

    def encode(self, attend: Attend, drop: Dropout, x_BxLxD: jax.Array) -> jax.Array:
        return self.feed_forward(self.look(x_BxLxD, attend, drop), drop)


class DecoderLayer(EncoderLayer):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        self.cross_norm = RmsNorm(config.width, config.epsilon)
        self.cross = _attention(config, rngs)

    def read(self, x_BxLxD: jax.Array, memory: KeysValues, attend: Attend, drop: Dropout) -> jax.Array:
        return x_BxLxD + drop(self.cross(self.cross_norm(x_BxLxD), memory, attend))

    def look_cached(
        self, x_BxKxD: jax.Array, cache: KeysValues, position: jax.Array, bias_TxH: jax.Array
    ) -> tuple[jax.Array, KeysValues]:
        """`look` for each beam's newest token. Docids are so short that sums beat matrix products."""
        attention = self.attention
        normed_BxKxD = self.attention_norm(x_BxKxD)
        by_head = (*x_BxKxD.shape[:2], 1, attention.heads, -1)
        query_BxKx1xHxE = attention.query(normed_BxKxD).reshape(by_head)
        key_BxKx1xHxE = attention.key(normed_BxKxD).reshape(by_head)
        value_BxKx1xHxE = attention.value(normed_BxKxD).reshape(by_head)
        key_BxKxTxHxE = jax.lax.dynamic_update_slice_in_dim(cache[0], key_BxKx1xHxE, position, axis=2)
        value_BxKxTxHxE = jax.lax.dynamic_update_slice_in_dim(cache[1], value_BxKx1xHxE, position, axis=2)
        logit_BxKxTxH = (query_BxKx1xHxE.astype(jnp.float32) * key_BxKxTxHxE).sum(-1)
        weight_BxKxTxH = jax.nn.softmax(logit_BxKxTxH + bias_TxH, axis=2)
        mixed_BxKxHxE = (weight_BxKxTxH[..., None] * value_BxKxTxHxE).sum(2).astype(x_BxKxD.dtype)
        mixed_BxKxD = attention.output(mixed_BxKxHxE.reshape(*x_BxKxD.shape[:2], -1))
        return x_BxKxD + mixed_BxKxD, (key_BxKxTxHxE, value_BxKxTxHxE)


class T5Encoder(Stack):
    config: T5Config

    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.embed = Embedding(config.vocabulary, config.width, rngs=rngs)
        self.positions = PositionBias(
            config.heads, config.buckets, config.max_distance, causal=False, rngs=rngs
        )
        self.layers = nnx.List([EncoderLayer(config, rngs) for _ in range(config.layers)])
        self.norm = RmsNorm(config.width, config.epsilon)

    def __call__(self, token_BxL: jax.Array, segment_BxL: jax.Array, drop: Dropout = NO_DROPOUT) -> jax.Array:
        bias_HxLxL = self.positions(token_BxL.shape[1])
        attend = within_segments(self.chip, segment_BxL, segment_BxL, drop, bias_HxLxS=bias_HxLxL)
        x_BxLxD = self.cast(drop(self.embed(token_BxL)))
        for layer in self.layers:
            x_BxLxD = self.through(functools.partial(layer.encode, attend, drop), x_BxLxD)
        return drop(self.norm(x_BxLxD.astype(jnp.float32)))


class T5Decoder(Stack):
    """Takes and returns vectors: its owner has the embeddings and the output head."""

    config: T5Config

    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.positions = PositionBias(
            config.heads, config.buckets, config.max_distance, causal=True, rngs=rngs
        )
        self.layers = nnx.List([DecoderLayer(config, rngs) for _ in range(config.decoder_layers)])
        self.norm = RmsNorm(config.width, config.epsilon)

    def memories(self, encoded_BxSxD: jax.Array) -> list[KeysValues]:
        """Each layer's cross-attention keys and values."""
        return [layer.cross.keys_values(self.cast(encoded_BxSxD)) for layer in self.layers]

    def __call__(
        self,
        x_BxTxD: jax.Array,
        segment_BxT: jax.Array,
        encoded_BxSxD: jax.Array,
        segment_BxS: jax.Array,
        drop: Dropout = NO_DROPOUT,
    ) -> jax.Array:
        bias_HxTxT = self.positions(x_BxTxD.shape[1])
        own = within_segments(
            self.chip, segment_BxT, segment_BxT, drop, bias_HxLxS=bias_HxTxT, is_causal=True
        )
        across = within_segments(self.chip, segment_BxT, segment_BxS, drop)
        encoded_BxSxD = self.cast(encoded_BxSxD)

        def decode(layer: DecoderLayer, x_BxTxD: jax.Array) -> jax.Array:
            x_BxTxD = layer.look(x_BxTxD, own, drop)
            x_BxTxD = layer.read(x_BxTxD, layer.cross.keys_values(encoded_BxSxD), across, drop)
            return layer.feed_forward(x_BxTxD, drop)

        x_BxTxD = self.cast(drop(x_BxTxD))
        for layer in self.layers:
            x_BxTxD = self.through(functools.partial(decode, layer), x_BxTxD)
        return self._finish(x_BxTxD, drop)

    def empty_cache(self, batch: int, beams: int, length: int) -> list[KeysValues]:
        shape = (batch, beams, length, self.config.heads, self.config.head_width)
        empty = self.cast(jnp.zeros(shape))
        return [(empty, empty) for _ in self.layers]

    def step(
        self,
        x_BxKxD: jax.Array,
        position: jax.Array,
        cache: list[KeysValues],
        memories: list[KeysValues],
        mask_BxS: jax.Array,
    ) -> tuple[jax.Array, list[KeysValues]]:
        """Decodes one position. A query's beams stand along the length axis, and so share its memories."""
        length = cache[0][0].shape[2]
        is_ahead_Tx1 = jnp.arange(length)[:, None] > position
        bias_TxH = jnp.where(is_ahead_Tx1, MASKED, self.positions(length)[:, position].T)
        across = unfused_attention(jnp.where(mask_BxS[:, None, None, :] > 0, 0.0, MASKED))
        x_BxKxD = self.cast(x_BxKxD)
        new_cache = []
        for layer, cached, memory in zip(self.layers, cache, memories, strict=True):
            x_BxKxD, cached = layer.look_cached(x_BxKxD, cached, position, bias_TxH)
            x_BxKxD = layer.read(x_BxKxD, memory, across, NO_DROPOUT)
            x_BxKxD = layer.feed_forward(x_BxKxD, NO_DROPOUT)
            new_cache.append(cached)
        return self._finish(x_BxKxD, NO_DROPOUT), new_cache

    def _finish(self, x: jax.Array, drop: Dropout) -> jax.Array:
        scale = self.config.width**-0.5 if self.config.scaled else 1
        return drop(self.norm(x.astype(jnp.float32))) * scale


class T5(nnx.Module):
    """Text to text. The encoder owns the one embedding table."""

    def __init__(self, config: T5Config, *, rngs: nnx.Rngs) -> None:
        self.config = config
        self.encoder = T5Encoder(config, rngs=rngs)
        self.decoder = T5Decoder(config, rngs=rngs)
        axes = TABLE[::-1]
        self.head = (
            None if config.tied else Linear(config.width, config.vocabulary, config.dtype, axes, rngs=rngs)
        )

    def head_DxV(self) -> jax.Array:
        return self.encoder.embed.table[...].T if self.head is None else self.head.kernel[...]

    def __call__(
        self, token_BxS: jax.Array, segment_BxS: jax.Array, previous_BxL: jax.Array, segment_BxL: jax.Array
    ) -> jax.Array:
        """Teacher-forced logits of the token that follows each of `previous_BxL`."""
        encoded_BxSxD = self.encoder(token_BxS, segment_BxS)
        x_BxLxD = self.decoder(self.encoder.embed(previous_BxL), segment_BxL, encoded_BxSxD, segment_BxS)
        return matmul(x_BxLxD, self.head_DxV(), self.config.dtype)

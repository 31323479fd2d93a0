"""The rotary transformer as a language model, with an output layer and a cache of keys and values."""

import functools

import jax
import jax.numpy as jnp
from flax import nnx

from codedsi_jax.models.attention import Attend, unfused_attention, within_segments
from codedsi_jax.models.layers import (
    MASKED,
    Embedding,
    KeysValues,
    Linear,
    RmsNorm,
    Stack,
    matmul,
    positions_in_segments,
)
from codedsi_jax.models.rotary.config import RotaryConfig
from codedsi_jax.models.rotary.model import Remember, layers_of, turn_of


class Llama(Stack):
    config: RotaryConfig

    def __init__(self, config: RotaryConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        # Not named `embed`: a tied head gives every row a gradient, so training must not leave any out.
        self.tokens = Embedding(config.vocabulary, config.width, rngs=rngs)
        self.layers = layers_of(config, rngs)
        self.norm = RmsNorm(config.width, config.epsilon)
        axes = ("width", "vocabulary")
        self.unembed = (
            None if config.is_tied else Linear(config.width, config.vocabulary, config.dtype, axes, rngs=rngs)
        )

    def __call__(self, token_BxL: jax.Array, segment_BxL: jax.Array) -> jax.Array:
        """The last hidden states, of rows that may pack several texts."""
        attend = within_segments(self.chip, segment_BxL, segment_BxL, is_causal=True)
        return self._read(self.tokens(token_BxL), positions_in_segments(segment_BxL), attend, lambda own: own)

    def logits(self, x_BxLxD: jax.Array) -> jax.Array:
        if self.unembed is None:
            return matmul(x_BxLxD, self.tokens.table[...], self.config.dtype, "oi")
        return self.unembed(x_BxLxD)

    def prefill(self, token_BxL: jax.Array) -> list[KeysValues]:
        """Each layer's keys and values, for prompts that are padded at the end."""
        kept: list[KeysValues] = []

        def remember(own: KeysValues) -> KeysValues:
            kept.append(own)
            return own

        position_BxL = jnp.broadcast_to(jnp.arange(token_BxL.shape[1]), token_BxL.shape)
        segment_BxL = jnp.ones_like(token_BxL)
        attend = within_segments(self.chip, segment_BxL, segment_BxL, is_causal=True)
        self._read(self.tokens(token_BxL), position_BxL, attend, remember)
        return kept

    def step(
        self, token_B: jax.Array, position_B: jax.Array, cache: list[KeysValues]
    ) -> tuple[jax.Array, list[KeysValues]]:
        """The next logits [B, V], and the cache with these tokens in it. Each row is at its own position."""
        written: list[KeysValues] = []

        def write(cached: jax.Array, new: jax.Array) -> jax.Array:
            update = functools.partial(jax.lax.dynamic_update_slice_in_dim, axis=1)
            return jax.vmap(update)(cached, new.astype(cached.dtype), position_B)

        def remember(own: KeysValues) -> KeysValues:
            written.append(jax.tree.map(write, cache[len(written)], own))
            return written[-1]

        is_written_Bx1x1xS = jnp.arange(cache[0][0].shape[2]) <= position_B[:, None, None, None]
        attend = unfused_attention(jnp.where(is_written_Bx1x1xS, 0.0, MASKED))
        x_Bx1xD = self.tokens.table[...][token_B[:, None]]  # Too few rows to gather the table for.
        x_Bx1xD = self._read(x_Bx1xD, position_B[:, None], attend, remember)
        return self.logits(x_Bx1xD)[:, 0], written

    def _read(
        self, x_BxLxD: jax.Array, position_BxL: jax.Array, attend: Attend, remember: Remember
    ) -> jax.Array:
        x_BxLxD = self.cast(x_BxLxD)
        turn = turn_of(position_BxL, self.config.views[0])
        for layer in self.layers:
            apply = functools.partial(layer, turn=turn, attend=attend, remember=remember)
            x_BxLxD = self.through(apply, x_BxLxD)
        return self.norm(x_BxLxD.astype(jnp.float32))

"""A transformer with rotary positions (Su et al. 2021) and gated feed-forward layers (Shazeer 2020)."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.models.attention import Attend, within_segments
from codedsi_jax.models.layers import (
    ACTIVATIONS,
    DOWN,
    NO_DROPOUT,
    UP,
    Dropout,
    Embedding,
    KeysValues,
    LayerNorm,
    Linear,
    RmsNorm,
    Stack,
    positions_in_segments,
)
from codedsi_jax.models.rotary.config import RotaryConfig, View

Turn = tuple[jax.Array, jax.Array]  # Cosines and sines [B, L, 1, E/2].
Norm = Callable[[jax.Array], jax.Array]

# Given the new tokens' keys and values [B, key heads, L, E], all that they attend to [B, key heads, S, E].
Remember = Callable[[KeysValues], KeysValues]

_NORMS: dict[str, Callable[[int, float], Norm]] = {
    "rms": RmsNorm,
    "rms_plus_one": functools.partial(RmsNorm, offset=1.0),
    "layer": functools.partial(LayerNorm, bias=False),
    "layer_with_bias": LayerNorm,
}


def turn_of(position_BxL: jax.Array, view: View) -> Turn:
    angle = position_BxL[..., None, None] * np.array(view.frequencies, np.float32)
    return jnp.cos(angle), jnp.sin(angle)


def rotate(x_BxLxHxE: jax.Array, turn: Turn) -> jax.Array:
    """Pairs feature i with feature i + E/2."""
    first, second = jnp.split(x_BxLxHxE, 2, axis=-1)
    cos, sin = turn
    turned = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return turned.astype(x_BxLxHxE.dtype)


def _norm(config: RotaryConfig, is_there: bool, width: int | None = None) -> Norm | None:
    return _NORMS[config.norm](width or config.width, config.epsilon) if is_there else None


def _normed(norm: Norm | None, x: jax.Array) -> jax.Array:
    return x if norm is None else norm(x)


class Layer(nnx.Module):
    def __init__(self, config: RotaryConfig, *, is_first: bool, rngs: nnx.Rngs) -> None:
        self.config = config
        width = config.width
        place = config.norm_place
        is_normed_already = is_first and config.normalises_embeddings
        linear = functools.partial(Linear, dtype=config.dtype, rngs=rngs)
        to_heads = functools.partial(linear, axes=("width", "heads"), bias=config.has_attention_bias)

        self.attention_norm = _norm(config, place != "after" and not is_normed_already)
        self.query = to_heads(width, config.heads * config.head_width)
        self.key = to_heads(width, config.key_heads * config.head_width)
        self.value = to_heads(width, config.key_heads * config.head_width)
        self.query_norm = _norm(config, config.normalises_heads, config.head_width)
        self.key_norm = _norm(config, config.normalises_heads, config.head_width)
        self.output = linear(config.heads * config.head_width, width, axes=("heads", "width"))
        self.attended_norm = _norm(config, place != "before")

        self.feed_norm = _norm(config, place != "after")
        self.gate = linear(width, config.hidden_width, axes=UP)
        self.up = linear(width, config.hidden_width, axes=UP)
        self.down = linear(config.hidden_width, width, axes=DOWN)
        self.fed_norm = _norm(config, place != "before")

    def __call__(
        self,
        x_BxLxD: jax.Array,
        turn: Turn,
        attend: Attend,
        remember: Remember = lambda own: own,
        drop: Dropout = NO_DROPOUT,
    ) -> jax.Array:
        attended_BxLxD = self._look(_normed(self.attention_norm, x_BxLxD), turn, attend, remember)
        x_BxLxD = self._add(x_BxLxD, drop(attended_BxLxD), self.attended_norm)
        fed_BxLxD = self._feed(_normed(self.feed_norm, x_BxLxD))
        return self._add(x_BxLxD, drop(fed_BxLxD), self.fed_norm)

    def _add(self, x_BxLxD: jax.Array, branch_BxLxD: jax.Array, norm: Norm | None) -> jax.Array:
        if self.config.norm_place == "after":
            return _normed(norm, x_BxLxD + branch_BxLxD)
        return x_BxLxD + _normed(norm, branch_BxLxD)

    def _look(self, x_BxLxD: jax.Array, turn: Turn, attend: Attend, remember: Remember) -> jax.Array:
        batch, length, _ = x_BxLxD.shape
        width = self.config.head_width
        query = _normed(self.query_norm, self.query(x_BxLxD).reshape(batch, length, -1, width))
        key = _normed(self.key_norm, self.key(x_BxLxD).reshape(batch, length, -1, width))
        value = self.value(x_BxLxD).reshape(batch, length, -1, width)
        memory = remember((rotate(key, turn).swapaxes(1, 2), value.swapaxes(1, 2)))
        scale = self.config.logit_scale or width**-0.5
        mixed_BxHxLxE = attend(rotate(query, turn).swapaxes(1, 2), *memory, scale)
        return self.output(mixed_BxHxLxE.swapaxes(1, 2).reshape(batch, length, -1))

    def _feed(self, x_BxLxD: jax.Array) -> jax.Array:
        return self.down(ACTIVATIONS[self.config.activation](self.gate(x_BxLxD)) * self.up(x_BxLxD))


def layers_of(config: RotaryConfig, rngs: nnx.Rngs) -> nnx.List[Layer]:
    return nnx.List([Layer(config, is_first=number == 0, rngs=rngs) for number in range(config.layers)])


class RotaryEncoder(Stack):
    config: RotaryConfig

    def __init__(self, config: RotaryConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        width = config.width
        self.embed = Embedding(config.vocabulary, width, rngs=rngs)
        self.token_types = Embedding(config.token_types, width, rngs=rngs) if config.token_types else None
        self.input_norm = _norm(config, config.normalises_embeddings)
        self.layers = layers_of(config, rngs)
        self.norm = _norm(config, config.norm_place != "after")

    def __call__(self, token_BxL: jax.Array, segment_BxL: jax.Array, drop: Dropout = NO_DROPOUT) -> jax.Array:
        config = self.config
        x_BxLxD = self.embed(token_BxL) * config.embedding_scale
        if self.token_types is not None:
            x_BxLxD += self.token_types.table[0]
        x_BxLxD = self.cast(drop(_normed(self.input_norm, x_BxLxD)))
        position_BxL = positions_in_segments(segment_BxL)
        turns = {view: turn_of(position_BxL, view) for view in dict.fromkeys(config.views)}
        attend = functools.partial(
            within_segments, self.chip, segment_BxL, segment_BxL, drop, is_causal=config.is_causal
        )
        attends = {view: attend(reach=view.reach) for view in turns}
        for layer, view in zip(self.layers, config.views, strict=True):
            apply = functools.partial(layer, turn=turns[view], attend=attends[view], drop=drop)
            x_BxLxD = self.through(apply, x_BxLxD)
        return _normed(self.norm, x_BxLxD.astype(jnp.float32))

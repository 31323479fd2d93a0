"""AdamW or Adafactor, with a warm-up and a choice of decays; and the rounding of the weights for a step."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from codedsi_jax.models.layers import mix
from codedsi_jax.models.state import parameter_name
from codedsi_jax.training.settings import TrainSettings

_DROPPED_BITS = 0xFFFF  # bfloat16 is the upper half of a float32.


def share_of_peak(train: TrainSettings, steps: int, step: Any) -> jax.Array:
    """The learning rate after `step` of the `steps`, as a share of its peak."""
    warmup = round(train.warmup_share * steps) if train.warmup_steps is None else train.warmup_steps
    start = 1 / (warmup + 1) if train.warmup_start is None else train.warmup_start
    rising = start + (1 - start) * step / max(warmup, 1)
    share_left = (steps - step) / max(steps - warmup, 1)
    decays = {
        "linear": share_left,
        "cosine": (1 - jnp.cos(jnp.pi * share_left)) / 2,
        "constant": 1.0,
        "rsqrt": jnp.sqrt((warmup + 1) / (step + 1)),
    }
    return jnp.where(step < warmup, rising, decays[train.schedule])


def make_optimizer(train: TrainSettings, steps: int) -> optax.GradientTransformation:
    """Parameters under a model's `head` learn at `head_learning_rate`. Only kernels decay."""

    def is_kernel(parameters: Any) -> Any:
        return jax.tree.map_with_path(lambda path, _: parameter_name(path).endswith("kernel"), parameters)

    def at_own_rate(path: tuple[Any, ...], update: jax.Array) -> jax.Array:
        is_head = parameter_name(path).startswith("head.")
        return -update * (train.head_learning_rate if is_head else train.learning_rate)

    # Adafactor (Shazeer and Stern 2018) without its own schedule and scaling, so the rates mean the same.
    adafactor = optax.chain(optax.scale_by_factored_rms(), optax.clip_by_block_rms(1.0))
    return optax.chain(
        optax.scale_by_adam() if train.optimizer == "adamw" else adafactor,
        optax.add_decayed_weights(train.weight_decay, is_kernel) if train.weight_decay else optax.identity(),
        optax.scale_by_schedule(functools.partial(share_of_peak, train, steps)),
        optax.stateless(lambda updates, _: jax.tree.map_with_path(at_own_rate, updates)),
    )


def rounded_kernels(parameters: Any) -> Any:
    """The master weights in bfloat16, for a step on an accelerator, such that small updates still count.

    Many checkpoints, T5's among them, were saved from bfloat16. Rounded to the nearest, they would all
    stay as they were until training had moved them half way to the next value, and early steps would be lost.
    """

    def of(path: tuple[Any, ...], weight: jax.Array) -> jax.Array:
        return dithered(weight) if parameter_name(path).endswith("kernel") else weight

    return jax.tree.map_with_path(of, parameters)


def dithered(kernel: jax.Array) -> jax.Array:
    """Each element rounds up from a threshold of its own, a hash of its place. On average, none is off."""
    indices = jnp.indices(kernel.shape, jnp.uint32)
    place = jnp.zeros(kernel.shape, jnp.uint32)
    for size, index in zip(kernel.shape, indices, strict=True):
        place = place * size + index
    dither = mix(place) & _DROPPED_BITS
    bits = jax.lax.bitcast_convert_type(kernel, jnp.uint32) + dither
    rounded = jax.lax.bitcast_convert_type(bits & ~jnp.uint32(_DROPPED_BITS), jnp.float32)
    # The value is the rounded one, and the gradient passes to the master weight as it is.
    return (kernel + jax.lax.stop_gradient(rounded - kernel)).astype(jnp.bfloat16)

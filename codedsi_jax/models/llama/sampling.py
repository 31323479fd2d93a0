"""Samples from a Llama. A batch is a set of slots, and a slot takes the next sample as soon as it is free.

So short samples never wait for long ones, and the samples of one prompt share its prefill.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding

from codedsi_jax.models.layers import KeysValues
from codedsi_jax.models.llama.model import Llama
from codedsi_jax.models.rotary.config import RotaryConfig
from codedsi_jax.models.state import as_pure
from codedsi_jax.parallel import chips
from codedsi_jax.parallel.inference import round_length
from codedsi_jax.parallel.mesh import DATA, batch_shards, put, replicated
from codedsi_jax.parallel.sharding import partition, shardings, split_by_batch

STEPS_AT_ONCE = 8  # Between two looks at which samples have ended.


@dataclasses.dataclass(frozen=True)
class Job:
    prompt: tuple[int, ...]
    seed: tuple[int, int]  # With the prompt, it alone decides the sample.
    most: int  # New tokens.


@dataclasses.dataclass
class Decoded:
    job: int
    tokens: list[int] = dataclasses.field(default_factory=list)
    logprobs: list[float] = dataclasses.field(default_factory=list)  # The model's own, at temperature 1.


def draw(key_B: jax.Array, logit_BxV: jax.Array, temperature: jax.Array, top_p: jax.Array) -> jax.Array:
    """Nucleus sampling (Holtzman et al. 2020), or the likeliest token at temperature 0.

    Sorting a vocabulary costs a CPU more than the model does. So this draws from all tokens, and draws again
    while the likelier ones hold `top_p` of the mass already. The distribution is the same.
    """
    chance_BxV = jax.nn.softmax(logit_BxV / jnp.maximum(temperature, 1e-6))
    # A block of tokens is drawn first, and then a token in it: two short running sums, for one long one.
    block = math.gcd(logit_BxV.shape[1], 256)
    chances_by_block = chance_BxV.reshape(len(chance_BxV), -1, block)
    block_chances = chances_by_block.sum(-1)

    def pick(weight_BxC: jax.Array, point_B: jax.Array) -> jax.Array:
        below_BxC = jnp.cumsum(weight_BxC, axis=-1)
        return jnp.argmax(below_BxC > point_B[:, None] * below_BxC[:, -1:], axis=-1)

    def attempt(state: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        number, token_B = state
        row_B = jnp.arange(len(key_B))
        point_Bx2 = jax.vmap(lambda key: jax.random.uniform(jax.random.fold_in(key, number), (2,)))(key_B)
        block_B = pick(block_chances, point_Bx2[:, 0])
        drawn_B = block_B * block + pick(chances_by_block[row_B, block_B], point_Bx2[:, 1])
        likelier_B = jnp.sum(chance_BxV, axis=-1, where=chance_BxV > chance_BxV[row_B, drawn_B, None])
        return number + 1, jnp.where((token_B >= 0) | (likelier_B >= top_p), token_B, drawn_B)

    start_B = jnp.where(temperature > 0, -1, jnp.argmax(logit_BxV, axis=-1))
    return jax.lax.while_loop(lambda state: jnp.any(state[1] < 0), attempt, (0, start_B))[1]


def decode(
    model: Llama,
    cache: list[KeysValues],
    token_B: jax.Array,
    position_B: jax.Array,
    seed_Bx2: jax.Array,
    settings: jax.Array,
) -> tuple[list[KeysValues], tuple[jax.Array, jax.Array]]:
    """Every slot's next few tokens and their log-probabilities. `settings` has temperature and top-p."""
    key_B = jax.random.wrap_key_data(seed_Bx2, impl="threefry2x32")

    def step(carry: tuple[list[KeysValues], jax.Array], ahead: jax.Array) -> tuple[Any, Any]:
        cache, previous_B = carry
        logit_BxV, cache = model.step(previous_B, position_B + ahead, cache)
        next_B = draw(jax.vmap(jax.random.fold_in)(key_B, position_B + ahead), logit_BxV, *settings)
        logit_B = jnp.take_along_axis(logit_BxV, next_B[:, None], axis=-1)[:, 0]
        return (cache, next_B), (next_B, logit_B - jax.nn.logsumexp(logit_BxV, axis=-1))

    (cache, _), (token_LxB, logprob_LxB) = jax.lax.scan(step, (cache, token_B), jnp.arange(STEPS_AT_ONCE))
    return cache, (token_LxB.T, logprob_LxB.T)


def fill(model: Llama, cache: list[KeysValues], prompt_RxL: jax.Array, row_B: jax.Array) -> list[KeysValues]:
    """Reads some prompts, and gives each slot the keys and values of prompt `row_B`, unless that is -1."""
    prompts = model.prefill(split_by_batch(prompt_RxL))
    slot_B = jnp.argsort(row_B < 0)  # Those that get a prompt come first.

    def insert(number: jax.Array, cache: list[KeysValues]) -> list[KeysValues]:
        def write(cached: jax.Array, of_prompts: jax.Array) -> jax.Array:
            new = of_prompts[row_B[slot_B[number]], None].astype(cached.dtype)
            return jax.lax.dynamic_update_slice(cached, new, (slot_B[number], 0, 0, 0))

        return jax.tree.map(write, cache, prompts)

    return jax.lax.fori_loop(0, jnp.sum(row_B >= 0), insert, cache)


def cache_shapes(config: RotaryConfig, slots: int, length: int, mesh: Mesh) -> Any:
    shape = (slots, config.key_heads, length, config.head_width)
    placed = NamedSharding(mesh, partition(("batch", "heads", None, None), shape, mesh))
    dtype = chips.chip_of(mesh.devices.flat).activations(config.dtype)
    return [(jax.ShapeDtypeStruct(shape, dtype, sharding=placed),) * 2] * config.layers


def sampling_mesh(config: RotaryConfig, mesh: Mesh) -> Mesh:
    """The devices that share the weights in training share each layer's heads here, where they can.

    Along the fsdp axis they would gather all the weights for every token.
    """
    sharing = mesh.size // mesh.shape[DATA]
    if config.key_heads % sharing:
        return mesh
    return Mesh(mesh.devices.reshape(-1, 1, sharing), mesh.axis_names, mesh.axis_types)


class Sampler:
    """Takes the model over, and shards it. Every host passes the same jobs, and gets all the samples."""

    def __init__(self, model: Llama, mesh: Mesh, slots: int) -> None:
        mesh = sampling_mesh(model.config, mesh)
        state = nnx.state(model)
        nnx.update(model, jax.tree.map(put, state, shardings(state, mesh)))
        self._config = model.config
        self._mesh = mesh
        self._slots = slots
        self._weights, self._decode, self._fill = programs(model, mesh, slots)

    def __call__(
        self, jobs: Sequence[Job], temperature: float, top_p: float, has_ended: Callable[[Decoded], bool]
    ) -> Iterator[Decoded]:
        """Yields the samples as they end. One may run a few tokens past the point where `has_ended` holds."""
        shards = batch_shards(self._mesh)
        jobs_per_shard = math.ceil(len(jobs) / shards)
        slots = min(self._slots, shards * round_length(jobs_per_shard, 4))
        length = _rounded(max(len(job.prompt) + job.most for job in jobs) + STEPS_AT_ONCE)
        shapes = cache_shapes(self._config, slots, length, self._mesh)
        cache = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype, device=x.sharding), shapes)
        settings = np.array([temperature, top_p], np.float32)
        waiting = collections.deque(sorted(range(len(jobs)), key=lambda number: jobs[number].prompt))
        running: dict[int, Decoded] = {}
        while waiting or running:
            started = collections.defaultdict(list)
            for slot in range(slots):
                if waiting and slot not in running:
                    running[slot] = Decoded(waiting.popleft())
                    started[jobs[running[slot].job].prompt].append(slot)
            with jax.set_mesh(self._mesh):
                cache = self._start(cache, list(started.items()), slots)
                inputs = _inputs(running, jobs, slots)
                cache, results = self._decode(self._weights, cache, *inputs, settings)
            token_BxL, logprob_BxL = (np.asarray(each).tolist() for each in results)
            for slot, sample in list(running.items()):
                room = jobs[sample.job].most - len(sample.tokens)
                sample.tokens += token_BxL[slot][:room]
                sample.logprobs += logprob_BxL[slot][:room]
                if room <= STEPS_AT_ONCE or has_ended(sample):
                    yield running.pop(slot)

    def _start(self, cache: Any, prompts: list[tuple[tuple[int, ...], list[int]]], slots: int) -> Any:
        """One prompt for each share of the batch at a time."""
        rows = batch_shards(self._mesh)
        for start in range(0, len(prompts), rows):
            part = prompts[start : start + rows]
            longest = max(len(prompt) for prompt, _ in part)
            prompt_RxL = np.zeros((rows, _rounded(longest)), np.int32)
            row_B = np.full(slots, -1, np.int32)
            for row, (prompt, own) in enumerate(part):
                prompt_RxL[row, : len(prompt)] = prompt
                row_B[own] = row
            cache = self._fill(self._weights, cache, prompt_RxL, row_B)
        return cache


def programs(model: Llama, mesh: Mesh, slots: int) -> tuple[Any, Any, Any]:
    """The weights, and `decode` and `fill` jitted as functions of them."""
    chip = chips.chip_of(mesh.devices.flat)
    model.set_attributes(chip=chip)
    placed = jax.tree.map(lambda x: x.sharding, cache_shapes(model.config, slots, 1, mesh))
    jit = functools.partial(jax.jit, donate_argnums=1, compiler_options=chip.compiler_options)
    pure_decode, weights = as_pure(model, decode)
    pure_fill, _ = as_pure(model, fill)
    jitted_decode = jit(pure_decode, out_shardings=(placed, replicated(mesh)))
    jitted_fill = jit(pure_fill, out_shardings=placed)
    return weights, jitted_decode, jitted_fill


def _inputs(running: dict[int, Decoded], jobs: Sequence[Job], slots: int) -> tuple[np.ndarray, ...]:
    """Each slot's last token, position and seed. A new sample goes on from its prompt's last token."""
    token_B = np.zeros(slots, np.int32)
    position_B = np.zeros(slots, np.int32)
    seed_Bx2 = np.zeros((slots, 2), np.uint32)
    for slot, sample in running.items():
        job = jobs[sample.job]
        token_B[slot] = sample.tokens[-1] if sample.tokens else job.prompt[-1]
        seed_Bx2[slot] = job.seed
        position_B[slot] = len(job.prompt) + len(sample.tokens) - 1
    return token_B, position_B, seed_Bx2


def _rounded(length: int) -> int:
    """Four sizes in each doubling: padding costs time at every step, and a new size a compilation."""
    unit = max(round_length(length) // 8, 64)
    return -(-length // unit) * unit

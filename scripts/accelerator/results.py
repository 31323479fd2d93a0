"""Each family's outputs and gradients on the accelerator's path, against float32 on the CPU."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.models.bert.checkpoint import load_bert
from codedsi_jax.models.llama.model import Llama
from codedsi_jax.models.rotary.config import RotaryConfig, View
from codedsi_jax.models.state import parameter_name
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.parallel.chips import CPU, Chip, chip_of
from scripts.accelerator.inputs import is_small, random_model
from scripts.accelerator.rows import FAILED, PASSED, Row

# Of an array's norm. Rounding gives a third of this at most; a wrong mask or a lost gradient gives about 1.
_OUTPUTS_OFF = 0.03
_GRADIENTS_OFF = 0.25

Run = Callable[[Any, jax.Array, jax.Array], jax.Array]


def check(folder: Path) -> Iterator[Row]:
    small = is_small(folder)
    chip = Chip(has_bfloat16=True, attention_kernel=None) if small else chip_of()
    length = 32 if small else 512  # Long enough for the TPU's kernel.
    token_BxL = np.random.default_rng(0).integers(3, 400, (2, length), np.int32)
    segment_BxL = np.ones((2, length), np.int32)  # The first row packs three texts, and ends in padding.
    segment_BxL[0, length // 5 :] = 2
    segment_BxL[0, length // 2 :] = 3
    segment_BxL[0, -5:] = 0
    rows = [token_BxL, segment_BxL]
    families: dict[str, tuple[Callable[[str], Any], Run]] = {
        "BERT": (functools.partial(load_bert, folder / "shallow-bert"), _encode),
        "T5": (functools.partial(load_t5, folder / "shallow-t5"), _translate),
        "Llama": (functools.partial(_llama, small), _encode),
    }
    for name, (load, run) in families.items():
        wanted = _outputs_and_gradients(load("float32"), CPU, jax.devices("cpu")[0], run, *rows)
        found = _outputs_and_gradients(load("bfloat16"), chip, jax.devices()[0], run, *rows)
        errors = {key: _relative_error(found[key], each) for key, each in wanted.items()}
        yield _row(f"{name}'s outputs on packed rows, against the CPU's", errors.pop("outputs"), _OUTPUTS_OFF)
        worst = np.max(list(errors.values()))
        yield _row(f"{name}'s gradients, the worst of {len(errors)}", worst, _GRADIENTS_OFF)


def _relative_error(found: np.ndarray, wanted: np.ndarray) -> float:
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def _row(check: str, error: float, most: float) -> Row:
    return Row(check, f"{error:.2%} off", f"at most {most:.0%}", PASSED if error <= most else FAILED)


def _encode(model: Any, token_BxL: jax.Array, segment_BxL: jax.Array) -> jax.Array:
    return model(token_BxL, segment_BxL)


def _translate(model: Any, token_BxL: jax.Array, segment_BxL: jax.Array) -> jax.Array:
    encoded_BxLxD = model.encoder(token_BxL, segment_BxL)
    return model.decoder(model.encoder.embed(token_BxL), segment_BxL, encoded_BxLxD, segment_BxL)


def _llama(small: bool, dtype: str) -> Llama:
    """With a 7B model's heads, four to a head of keys, but fewer of them."""
    head_width = 8 if small else 128
    frequencies = tuple(10_000 ** -(np.arange(0, head_width, 2) / head_width))
    views = (View(frequencies),) * 2
    config = RotaryConfig(
        400, 8 * head_width, 16 * head_width, 8, 2, 2048, views, 1e-6, is_tied=True, dtype=dtype
    )
    return random_model(functools.partial(Llama, config))


def _outputs_and_gradients(
    model: Any, chip: Chip, device: Any, run: Run, *rows: np.ndarray
) -> dict[str, np.ndarray]:
    model.set_attributes(chip=chip)
    graph, state = nnx.split(model)

    def loss(state: nnx.State, *rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        output = run(nnx.merge(graph, state), *rows)
        direction = np.random.default_rng(0).standard_normal(output.shape, np.float32)
        return jnp.sum(output * direction), output

    arrays = jax.device_put(jax.tree.map(np.asarray, (state, *rows)), device)
    gradients, output = jax.jit(jax.grad(loss, has_aux=True))(*arrays)
    named = {parameter_name(path): np.asarray(each) for path, each in jax.tree.leaves_with_path(gradients)}
    # A bias on the keys moves all of a query's logits alike, so its true gradient is zero.
    compared = {name: each for name, each in named.items() if "key.bias" not in name}
    return {"outputs": np.asarray(output)} | compared

"""Reads and writes language models in the layout of PyTorch transformers."""

import functools
import shutil
from pathlib import Path

from codedsi_jax.errors import InputError
from codedsi_jax.models.llama.model import Llama
from codedsi_jax.models.rotary.config import RotaryConfig
from codedsi_jax.models.rotary.family import UNUSED
from codedsi_jax.models.rotary.variants import LLAMA, LLAMA_RENAMES, QWEN2, QWEN3
from codedsi_jax.models.weights.files import read_json, reading
from codedsi_jax.models.weights.names import check_options, exported_tensors, import_weights, write_checkpoint
from codedsi_jax.models.weights.tensor_files import read_weights

GENERATORS = {"llama": LLAMA, "qwen2": QWEN2, "qwen3": QWEN3}

_RENAMES = [*LLAMA_RENAMES, (r"^(embed_tokens|layers|norm)", r"model.\1"), (r"^unembed", "lm_head")]
_TEXT_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "generation_config.json",
)


def llama_config(folder: Path, dtype: str) -> RotaryConfig:
    path = folder / "config.json"
    with reading(path):
        raw = read_json(path)
        check_options(raw, {"model_type": tuple(GENERATORS), "is_causal": (None, True)}, path)
    config = GENERATORS[raw["model_type"]].config(folder, raw, dtype)
    if any(view.reach is not None for view in config.views):
        raise InputError(f"{path}: use_sliding_window is True; a generator supports no window here")
    return config


def load_llama(folder: Path, dtype: str = "float32", stored: str = "float32") -> Llama:
    """`stored` is the type that the weights are held in. Training needs float32."""
    make = functools.partial(Llama, llama_config(folder, dtype))
    return import_weights(make, read_weights(folder), _RENAMES, UNUSED, folder, stored)


def export_llama(model: Llama, source: Path, folder: Path) -> None:
    """`source` is the checkpoint that the model started from. Its tokenizer and chat template carry over."""
    architecture = read_json(source / "config.json")
    kind = f"{GENERATORS[architecture['model_type']].name}ForCausalLM"
    write_checkpoint(folder, architecture, kind, exported_tensors(model, _RENAMES))
    for name in _TEXT_FILES:
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)

"""Reads and writes a variant of the rotary transformer, given its config and its table of names."""

import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from codedsi_jax.errors import InputError
from codedsi_jax.models.rotary.config import Options, RotaryConfig
from codedsi_jax.models.rotary.model import RotaryEncoder
from codedsi_jax.models.weights.files import Renames, read_json, reading, renamed
from codedsi_jax.models.weights.names import (
    Fused,
    check_options,
    exported_tensors,
    fused,
    import_weights,
    separated,
    write_checkpoint,
)
from codedsi_jax.models.weights.tensor_files import read_weights

log = logging.getLogger(__name__)

# The output layers of language models, and a buffer.
UNUSED = r"(lm_head|head|decoder|cls)\..*|.*\.rotary_emb\.inv_freq"


@dataclasses.dataclass(frozen=True)
class RotaryFamily:
    name: str  # transformers' classes are this with `Model` or `ForCausalLM`.
    configure: Callable[[Options], RotaryConfig]
    supported: Mapping[str, tuple[Any, ...]]  # The options that change the maths, with the values it has.
    renames: Renames
    fused: Fused = dataclasses.field(default_factory=dict)
    # For checkpoints in an older layout: from their options and names of weights to transformers' own.
    modern_options: Callable[[Options], Options] = dict
    modern_names: Renames = dataclasses.field(default_factory=list)
    older_fused: Fused = dataclasses.field(default_factory=dict)

    def config(self, folder: Path, raw: Options, dtype: str) -> RotaryConfig:
        path = folder / "config.json"
        with reading(path):
            try:
                check_options(raw, {"quantization_config": (None,), **self.supported})
                return dataclasses.replace(self.configure(self.modern_options(raw)), dtype=dtype)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None

    def load(self, folder: Path, architecture: Options, dtype: str, /) -> RotaryEncoder:
        if "AutoModel" in (architecture.get("auto_map") or ()) and not self.modern_names:
            log.warning("%s: its own code is never run, so it is computed as %sModel is", folder, self.name)
        make = functools.partial(RotaryEncoder, self.config(folder, architecture, dtype))
        tensors = {self._modern_name(name): tensor for name, tensor in read_weights(folder).items()}
        tensors = separated(tensors, {**self.fused, **self.older_fused})
        return import_weights(make, tensors, self.renames, UNUSED, folder)

    def save(self, backbone: RotaryEncoder, folder: Path, /) -> None:
        architecture = self.modern_options(read_json(folder / "config.json"))
        tensors = fused(exported_tensors(backbone, self.renames), self.fused)
        write_checkpoint(folder, architecture, f"{self.name}Model", tensors)

    def _modern_name(self, name: str) -> str:
        """A checkpoint with an output layer has the rest under one more name."""
        return renamed(re.sub(r"^(model|nomic_bert|bert)\.", "", name), self.modern_names)

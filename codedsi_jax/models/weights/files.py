"""Finds a pretrained model's files, in a folder, a bucket or the model hub, and reads them."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from codedsi_jax import storage
from codedsi_jax.errors import InputError
from codedsi_jax.storage.digests import file_digest, json_digest

_SMALL_FILES = ["*.json", "*.jinja", "vocab.txt", "merges.txt", "spiece.model", "sentencepiece.bpe.model"]
WEIGHT_FILES = {"model.safetensors": "model*.safetensors", "pytorch_model.bin": "pytorch_model*.bin"}
_SUFFIXES = (".json", ".txt", ".model", ".safetensors", ".bin")

Renames = list[tuple[str, str]]  # Substitutions, applied in order, from our name to the checkpoint's.


def model_folder(name: str, *, weights: bool = True) -> Path:
    """The folder `name`, or the hub's model of that name, downloaded with one format of its `weights`."""
    if not name.strip():
        raise InputError("the model's name is empty")
    if storage.is_bucket(name):
        remote = storage.place(name)
        if not remote.is_dir():
            raise InputError(f"model {name}: no such folder")
        return storage.local(remote)
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise InputError(f"model {name}: no such folder")
    import huggingface_hub  # Slow to import.

    try:
        if not weights:
            return Path(huggingface_hub.snapshot_download(name, allow_patterns=_SMALL_FILES))
        for pattern in WEIGHT_FILES.values():
            wanted = [*_SMALL_FILES, pattern, f"*_Dense/{pattern}", f"*_StaticEmbedding/{pattern}"]
            folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
            if any(folder.glob(pattern)) or any(folder.glob(f"*_StaticEmbedding/{pattern}")):
                break
    except Exception as error:  # The hub's errors and its HTTP client's share no base.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"model {name}: not a folder, and it cannot be downloaded: {cause}") from None
    return folder


def model_digest(name: str) -> str:
    """Changes when the model does. The hub names its folders after their commits."""
    folder = storage.place(name) if storage.is_bucket(name) else model_folder(name, weights=False)
    if not storage.is_bucket(name) and folder != Path(name).expanduser():
        return folder.name
    files = (path for pattern in ("*", "[0-9]*_*/*") for path in folder.glob(pattern))  # With its modules.
    return json_digest(sorted([path.name, file_digest(path)] for path in files if path.suffix in _SUFFIXES))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reports whatever a parser raises as a fault of the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else repr(error)
        raise InputError(f"{path}: cannot be read: {cause}") from None


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="ascii")


STATIC = "static-embedding"  # The model type of a folder whose first module is a table of vectors.


STATIC_TABLE = "embedding.weight"


STATIC_LENGTH = 8192


def static_folder(folder: Path) -> Path | None:
    """Where a model of static embeddings has its table and tokenizer. None for any other model."""
    path = folder / "modules.json"
    if not path.is_file():
        return None
    with reading(path):
        first = read_json(path)[0]
        return folder / first["path"] if first["type"].endswith(".StaticEmbedding") else None


def renamed(name: str, renames: Renames) -> str:
    for pattern, replacement in renames:
        name = re.sub(pattern, replacement, name)
    return name


def checkpoint_name(name: str, renames: Renames) -> str:
    return re.sub(r"(kernel|table|scale)$", "weight", renamed(name, renames))

"""Tells contents apart without keeping them."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from codedsi_jax.storage import Place

MAX_FILE_BYTES = 2**21


def digest_of(parts: Iterable[bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(len(part).to_bytes(8) + part)
    return total.hexdigest()


def json_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Place) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def first_equals(items: Iterable[bytes]) -> np.ndarray:
    """For each item, the number of the first that equals it."""
    keys = np.fromiter((hashlib.blake2b(item, digest_size=16).digest() for item in items), "S16")
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

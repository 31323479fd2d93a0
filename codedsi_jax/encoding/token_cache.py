"""Keeps a run's tokens in its work folder. The hosts share the tokenizing, and a restart does none."""

import array
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.parallel import hosts
from codedsi_jax.progress import progress
from codedsi_jax.storage import Place
from codedsi_jax.storage.digests import json_digest
from codedsi_jax.storage.kept import Kept

VERSION = 2  # Raise it when the same texts and settings give other tokens: they are then made again.

_SLICE = 16384


@dataclasses.dataclass(frozen=True)
class Texts:
    """Each of `count` items, such as documents, has any number of texts."""

    name: str
    count: int
    of_item: Callable[[int], Iterable[str]]
    tokenize: Callable[[Iterable[str]], Tokens]
    recipe: Any  # All that decides the tokens besides the data, as a JSON value.


class Tokenized(NamedTuple):
    tokens: Tokens
    owners: np.ndarray  # Each text's item.


def tokenized(texts: Texts, items: range | None = None) -> Tokenized:
    owners = array.array("q")

    def each_text() -> Iterator[str]:
        for item in range(texts.count) if items is None else items:
            for text in texts.of_item(item):
                owners.append(item)
                yield text

    tokens = texts.tokenize(each_text())
    return Tokenized(tokens, np.array(owners, int))


@dataclasses.dataclass(frozen=True)
class TokenCache:
    """Does what `tokenized` does. All hosts must call it."""

    folder: Place
    data: str  # A digest of what the texts come from.

    def __call__(self, texts: Texts) -> Tokenized:
        key = json_digest([VERSION, _SLICE, self.data, texts.recipe])
        slices = [range(start, min(start + _SLICE, texts.count)) for start in range(0, texts.count, _SLICE)]
        files = {items: Kept(self.folder / f"{texts.name}-{items.start}.npz", key) for items in slices}
        own = hosts.share(slices)
        size = 0
        with progress(f"tokenizing {texts.name}", sum(map(len, own))) as advance:
            for items in own:
                flat, *_ = files[items].get(functools.partial(_as_arrays, texts, items))
                size += len(flat)
                advance(len(items), "")
        return _joined((file.written() for file in files.values()), sum(hosts.gather(size)), texts)


Tokenize = Callable[[Texts], Tokenized]


def _as_arrays(texts: Texts, items: range) -> list[np.ndarray]:
    tokens, owners = tokenized(texts, items)
    return [tokens.flat, tokens.starts, np.array(tokens.truncated), owners]


def _joined(parts: Iterable[list[np.ndarray]], size: int, texts: Texts) -> Tokenized:
    """Holds one part at a time, and not all the tokens twice."""
    empty = tokenized(texts, range(0))
    flat = np.empty(size, empty.tokens.flat.dtype)
    starts = [empty.tokens.starts]
    owners = [empty.owners]
    filled = 0
    truncated = 0
    for its_flat, its_starts, its_truncated, its_owners in parts:
        flat[filled : filled + len(its_flat)] = its_flat
        starts.append(filled + its_starts[1:])
        owners.append(its_owners)
        filled += len(its_flat)
        truncated += int(its_truncated)
    return Tokenized(Tokens(flat, np.concatenate(starts), truncated), np.concatenate(owners))

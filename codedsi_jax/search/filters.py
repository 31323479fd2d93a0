"""The stage that filters: it decides which documents take part, before any is retrieved."""

import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from codedsi_jax.corpus.catalog import Catalog
from codedsi_jax.corpus.source.languages import LANGUAGES, language_name
from codedsi_jax.errors import InputError

_LOOKS_LIKE_A_PATTERN = re.compile(r"[*?]|^[./!]")


class Wanted(NamedTuple):
    """A document must match one of `paths` and of `languages`, if there are any, and none of `excluded`."""

    paths: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()


class Filters:
    def __init__(self, catalog: Catalog, root: Path | None) -> None:
        self._root = root
        self._file_N = catalog.file_N
        self._path_I = [file.path for file in catalog.files]
        self._language_I = [language_name(file.language) if file.language else None for file in catalog.files]
        self.languages = sorted(set(filter(None, self._language_I)))
        self.allowed = functools.lru_cache(32)(self._allowed)

    def _allowed(self, wanted: Wanted) -> np.ndarray:
        allowed_I = np.ones(len(self._path_I), bool)
        if languages := {self.language(each) for each in wanted.languages}:
            allowed_I &= np.array([each in languages for each in self._language_I], bool)
        if wanted.paths:
            allowed_I &= self.files_within(wanted.paths)
        if wanted.excluded:
            allowed_I &= ~self.files_within(wanted.excluded, anywhere=True)
        return allowed_I[self._file_N]

    def files_within(self, given: Iterable[str], *, anywhere: bool = False) -> np.ndarray:
        """A pattern matches as in a .gitignore.

        A plain path starts at the top. If nothing is there, or with `anywhere`, it starts in any folder.
        """
        from codedsi_jax.corpus.source.git import patterns  # Slow to import.

        paths = [self._from_root(each.strip()) for each in given]
        spec = patterns(each if _LOOKS_LIKE_A_PATTERN.search(each) else "/" + each for each in paths)
        is_within_I = np.array([path is not None and spec.match_file(path) for path in self._path_I], bool)
        closed_I = [f"/{path}/" if path else "" for path in self._path_I]
        for path in paths:
            part = "/" + path.removeprefix("./").rstrip("/") + "/"
            matches_I = [each.startswith(part) for each in closed_I]
            if (anywhere or not any(matches_I)) and not path.startswith(("./", "/")):
                matches_I = [part in each for each in closed_I]
            is_within_I |= np.array(matches_I, bool)
        return is_within_I

    def language(self, spelling: str) -> str:
        """The index's name for it. One that has a grammar need not be in the index."""
        from codedsi_jax.corpus.source.dialects import language_of_text

        name = language_name(spelling)
        if name in self.languages or name in LANGUAGES:
            return name
        by_suffix = language_of_text(f"a.{name}")
        if by_suffix in self.languages and (by_suffix != "text" or name == "txt"):
            return by_suffix
        raise InputError(f"no language {name!r}; the index has: {', '.join(self.languages) or 'none'}")

    def _from_root(self, path: str) -> str:
        if not self._root or not path.startswith("/") or "\0" in path:
            return path
        place = Path(os.path.realpath(path))
        return (
            f"./{place.relative_to(self._root)}".removesuffix("/.")
            if place.is_relative_to(self._root)
            else path
        )

"""The files that an index was made from, so that it can tell which have changed."""

import dataclasses
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from codedsi_jax.corpus.source.content import MAX_FILE_BYTES, content_digest

if TYPE_CHECKING:
    from codedsi_jax.corpus.source.files import Listing

SOURCES = "sources.json"


@dataclasses.dataclass(frozen=True)
class Sources:
    root: str  # From the index's folder, so that a repository can move with its index inside.
    source: str  # The root too, or the one file that was indexed.
    extractor: int
    digests: dict[str, str]

    @classmethod
    def of(cls, listing: "Listing", index: Path) -> "Sources":
        from codedsi_jax.corpus.source import extract  # A search does without it.

        root = _seen_from(index, listing.root)
        source = _seen_from(index, listing.source)
        return cls(root, source, extract.VERSION, listing.digests)

    def seen_from_below(self, inner: str) -> "Sources":
        """For an index in that folder within this one's."""
        up = "../" * len(Path(inner).parts)
        return dataclasses.replace(self, root=up + self.root, source=up + self.source)

    def save(self, folder: Path) -> None:
        (folder / SOURCES).write_text(json.dumps(dataclasses.asdict(self)), encoding="ascii")

    @classmethod
    def load(cls, folder: Path) -> "Sources | None":
        path = folder / SOURCES
        return cls(**json.loads(path.read_bytes())) if path.is_file() else None

    def has_changed(self, root: Path, name: str) -> bool:
        """Reads nothing but a plain file below the root."""
        path = root / name
        try:
            is_plain = path.resolve().is_relative_to(root) and path.is_file()
            if not is_plain or path.stat().st_size > MAX_FILE_BYTES:
                return True
            return content_digest(path.read_bytes()) != self.digests.get(name)
        except OSError:
            return True


def _seen_from(index: Path, path: Path) -> str:
    return Path(os.path.relpath(path.resolve(), index.resolve())).as_posix()

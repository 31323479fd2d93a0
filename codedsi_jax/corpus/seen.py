"""Records which queries a model or an index was trained or tuned on, without keeping their text."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

_FILE = "seen_queries.txt"


def query_key(text: str) -> str:
    return hashlib.sha256(letters(text).encode()).hexdigest()[:16]


def letters(text: str) -> str:
    """Spacing, punctuation and case do not make a query a new one."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def read_seen(folder: Path) -> set[str]:
    path = folder / _FILE
    return set(path.read_text(encoding="ascii", errors="replace").split()) if path.is_file() else set()


def add_seen(folder: Path, queries: Iterable[str] = (), keys: Iterable[str] = ()) -> None:
    seen = read_seen(folder).union(keys, map(query_key, queries))
    (folder / _FILE).write_bytes("".join(f"{key}\n" for key in sorted(seen)).encode())

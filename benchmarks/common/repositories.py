"""Repositories with queries that name files as their answers, and NDCG as semble's benchmark defines it."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from codedsi_jax import Document

VALIDATION = ("flask", "redux", "chi", "monolog", "alamofire")  # Settings are chosen on these.
TEST = ("requests", "dapper", "serde", "fmtlib", "kotlinx-coroutines", "telescope.nvim")
DEPTH = 10

Target = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Repository:
    root: Path
    queries: list[dict[str, Any]]  # Each has `text`, `kind` and `targets`.
    semble: float  # Its published NDCG.

    @classmethod
    def unpacked(cls, data: Path, name: str, into: Path) -> "Repository":
        listed = json.loads((data / "repositories.json").read_bytes())
        (described,) = (row for row in listed if row["name"] == name)
        shutil.unpack_archive(data / f"{name}.tar.xz", into, filter="data")
        queries = [json.loads(line) for line in (data / f"{name}.jsonl").read_bytes().splitlines()]
        return cls(into / name / (described["root"] or ""), queries, described["semble"])


def is_in(document: Document, target: Target) -> bool:
    """The index's paths start below the repository's top, and a target may give only the end of a path."""
    ours = f"/{document.path}"
    theirs = f"/{target['path']}"
    if not ours.endswith(theirs) and not theirs.endswith(ours):
        return False
    if "start_line" not in target:
        return True
    return document.start_line <= target["end_line"] and target["start_line"] <= document.end_line


def ndcg(found: list[Document], targets: list[Target]) -> float:
    """A target has the rank of the first hit in it."""
    ranks = set()
    for target in targets:
        inside = [rank for rank, document in enumerate(found[:DEPTH]) if is_in(document, target)]
        ranks.update(inside[:1])
    discounts = 1 / np.log2(np.arange(DEPTH) + 2)
    return float(discounts[sorted(ranks)].sum() / discounts[: len(targets)].sum())

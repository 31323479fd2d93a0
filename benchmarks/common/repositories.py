"""Repositories with queries that name files as their answers, and NDCG as semble's benchmark defines it."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from codedsi_jax import Document, Index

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

    def is_in(self, document: Document, target: Target) -> bool:
        """A target may give only the end of a file's path."""
        if not f"{self.root}/{document.path}".endswith(f"/{target['path']}"):
            return False
        if "start_line" not in target:
            return True
        return document.start_line <= target["end_line"] and target["start_line"] <= document.end_line

    def ndcg(self, index: Index) -> np.ndarray:
        """Of each query. A target has the rank of the first hit in it."""
        discounts = 1 / np.log2(np.arange(DEPTH) + 2)
        found = index.search_many([query["text"] for query in self.queries], DEPTH)
        scores = []
        for query, hits in zip(self.queries, found, strict=True):
            ranks = set()
            for target in query["targets"]:
                inside = [rank for rank, hit in enumerate(hits) if self.is_in(hit.document, target)]
                ranks.update(inside[:1])
            scores.append(discounts[sorted(ranks)].sum() / discounts[: len(query["targets"])].sum())
        return np.array(scores)

"""What the retrieval experiments share: building with no queries, and scoring on the ones held out."""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import numpy as np

from benchmarks.common import vector_cache
from benchmarks.common.corpora import hold_out, queries_of, write_corpus
from benchmarks.common.results import Results
from codedsi_jax import Document, evaluate, open_index
from codedsi_jax.corpus.validation import Validation
from codedsi_jax.index.build import write_index
from codedsi_jax.index.manifest import read_manifest
from codedsi_jax.index.update import write_update
from codedsi_jax.lexical.postings import Postings
from codedsi_jax.lexical.words import stems
from codedsi_jax.methods.settings import TreeSettings
from codedsi_jax.methods.stored_encoder import stored_embedder
from codedsi_jax.prefix_tree.tree import Tree
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import load_values


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--out", type=Path, default=Path("runs/dsi"), help="keeps figures, to resume from")
    return result


class Trials(Results):
    """Holds one index at a time. A document's docstring is its query, and never reaches a build."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.indexes = folder / "indexes"  # For those that take long, and so are kept.
        self._cache = folder / "vectors.sqlite"
        self._index = measure.SCRATCH / "index"
        vector_cache.install(self._cache)

    def build(self, documents: list[Document], preset: str, overrides: dict[str, Any] | None = None) -> None:
        write_index(hold_out(documents), self._index, load_values(preset, overrides), force=True)

    def update(self, documents: list[Document]) -> None:
        write_update(hold_out(documents), self._index, force=False)

    def timed(self, documents: list[Document], preset: str | None) -> dict[str, float]:
        """A build or, with no preset, an update, as a whole command that reuses no vector."""
        corpus = write_corpus(measure.SCRATCH / "corpus.jsonl", hold_out(documents))
        command = ["index", "--force", "--config", preset, "--out"] if preset else ["update", "--index"]
        filling_the_cache = ["-m", vector_cache.__name__, self._cache]
        seconds, peak = measure.run_alone(*filling_the_cache, *command, self._index, corpus)
        return {"seconds": seconds, "gib": peak}

    def scores(
        self, asked: list[Document], k: int = 100, at_search: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """In percent."""
        index = open_index(self._index, overrides=at_search)
        result = evaluate(index, queries_of(asked), k=k)
        if result["seen_queries"]:
            raise SystemExit(f"{result['seen_queries']} queries were not held out")
        return {name: 100 * result[name] for name in ("hits@1", "hits@10", "mrr")} | {"report": index.report}

    def exhaustive_mrr(self, asked: list[Document], k: int = 100) -> float:
        """With the own scores of `tree`, computed for every document."""
        index = open_index(self._index)
        manifest = read_manifest(self._index)
        data = self._index / manifest.data_folder
        settings = read(TreeSettings, manifest.values)
        number = {each.id: n for n, each in enumerate(index)}
        queries = [each.docstring for each in asked]
        tree = Tree.load(data)
        postings = Postings.load(data)
        query_QxD = tree.scaled(stored_embedder(data, settings.dtype).embed(queries, "query"))
        leaves = tree.leaves()
        score_QxN = query_QxD @ leaves.vector_NxD.T + leaves.bias_N
        rankings = []
        for query, score_N in zip(queries, score_QxN, strict=True):
            documents, bm25 = postings.scores(stems(query))
            score_N[documents] += settings.lexical_weight * bm25 / np.sqrt(bm25.max(initial=0))
            rankings.append(np.argsort(-score_N, kind="stable")[:k].tolist())
        validation = Validation(queries, [[number[each.id]] for each in asked])
        return 100 * validation.mrr(np.array(rankings)[:, :k])

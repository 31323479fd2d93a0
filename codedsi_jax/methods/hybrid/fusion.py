"""BM25's side of the hybrid: its standardised scores, and their weight."""

import json
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.methods.lexical.retriever import LexicalRetriever

FUSION = "fusion.json"


def stored_weight(folder: Path, config: ConfigDict) -> float:
    if config.hybrid.weight is not None:
        return config.hybrid.weight
    return json.loads((folder / FUSION).read_bytes())["bm25_weight"]


def standard_bm25(words: LexicalRetriever, query: str, count: int) -> np.ndarray:
    score_N = np.zeros(count)
    documents, scores = words.postings.scores(words.split(query))
    score_N[documents] = scores
    return (score_N - score_N.mean()) / max(score_N.std(), 1e-6)

"""Searches with a trained model."""

import functools
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.decoding.trie import open_nodes
from codedsi_jax.methods.beam_batches import beam_batches
from codedsi_jax.methods.generative.search import search
from codedsi_jax.methods.generative.stored import Stored
from codedsi_jax.methods.protocol import Found
from codedsi_jax.methods.tree.planning import Planner
from codedsi_jax.models.batches import map_batches
from codedsi_jax.models.state import for_inference, jit_method


class GenerativeRetriever:
    def __init__(self, stored: Stored, planner: Planner, config: ConfigDict) -> None:
        self._stored = stored
        self._planner = planner
        self._length = config.dsi.query_length
        self._beams = config.search.beams
        self._path_NxT = stored.tree.path_NxT
        model = for_inference(stored.model, stored.model.encoder.config.dtype)
        self._search = jit_method(model, search, stored.tree.trie, self._path_NxT)

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        width = min(max(self._beams, k), len(self._path_NxT))
        tokens = self._stored.encode(queries, self._length)
        batches = beam_batches(tokens, width, self._length + self._stored.tokenizer.special_count)
        pruned = self._search.sharing(is_open_M=open_nodes(self._path_NxT, allowed_N))
        decode = functools.partial(pruned, width=width)
        plans = self._planner.plan(queries, allowed_N)
        document_QxK, score_QxK = map_batches(decode, len(tokens), batches, beside=plans)
        return document_QxK[:, :k], score_QxK[:, :k]

    def count_truncated(self, queries: Sequence[str]) -> int:
        return self._stored.encode(queries, self._length).truncated

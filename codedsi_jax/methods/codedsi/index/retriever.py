"""Searches with a trained docid model, in batches of few shapes."""

import functools
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.decoding.trie import NO_DOCUMENT, open_nodes
from codedsi_jax.methods.beam_batches import beam_batches
from codedsi_jax.methods.codedsi.index.examples import input_tokens, longest_input
from codedsi_jax.methods.codedsi.index.stored import Stored
from codedsi_jax.methods.codedsi.model import INDEXING_PREFIX
from codedsi_jax.methods.codedsi.search import search
from codedsi_jax.methods.protocol import Found
from codedsi_jax.models.batches import map_batches
from codedsi_jax.models.state import for_inference, jit_method
from codedsi_jax.models.tokenizer import Tokens


class DocidRetriever:
    def __init__(self, stored: Stored, config: ConfigDict) -> None:
        self._config = config
        self._tokenizer = stored.tokenizer
        self._prefix = stored.prefix
        self._longest = longest_input(stored.prefix, stored.tokenizer, config)
        self._documents = int(np.count_nonzero(stored.trie.document != NO_DOCUMENT))
        self._paths = functools.cache(stored.trie.paths)
        model = for_inference(stored.model, stored.model.encoder.config.dtype)
        self._search = jit_method(model, search, stored.trie)

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        tokens = input_tokens(queries, self._prefix, self._tokenizer, self._config)
        return self.search_tokens(tokens, k, allowed_N)

    def count_truncated(self, queries: Sequence[str]) -> int:
        return input_tokens(queries, self._prefix, self._tokenizer, self._config).truncated

    def search_code(self, codes: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        """The indexing task has taught the model to name the docid of code."""
        tokens = input_tokens(codes, INDEXING_PREFIX, self._tokenizer, self._config)
        return self.search_tokens(tokens, k, allowed_N)

    def search_tokens(self, tokens: Tokens, k: int, allowed_N: np.ndarray | None = None) -> Found:
        width = min(max(self._config.search.beams, k), self._documents)
        is_open_M = None if allowed_N is None else open_nodes(self._paths(), allowed_N)
        decode = functools.partial(self._search.sharing(is_open_M=is_open_M), width=width)
        document_QxK, score_QxK = map_batches(decode, len(tokens), beam_batches(tokens, width, self._longest))
        return document_QxK[:, :k], score_QxK[:, :k]

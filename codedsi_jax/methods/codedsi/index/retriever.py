"""The trained model as an index holds it, and searching with it in batches of few shapes."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.corpus.records import Found
from codedsi_jax.decoding.beam import Beams, Decoding
from codedsi_jax.decoding.trie import END, NO_DOCUMENT, TRIE, Trie, open_nodes
from codedsi_jax.encoding.batches import beam_batches, map_batches
from codedsi_jax.encoding.embedder import Embedder, t5_embedder
from codedsi_jax.encoding.tokenizer import Tokenizer, Tokens
from codedsi_jax.methods.codedsi.docids import Symbols
from codedsi_jax.methods.codedsi.model import INDEXING_PREFIX, DocidT5
from codedsi_jax.methods.codedsi.search import decoder_step, docid_scorer, read_queries, search
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.models.state import for_inference, from_arrays, in_memory, jit_method, named_arrays
from codedsi_jax.models.t5.model import T5Config
from codedsi_jax.models.weights.tensor_files import read_tensors, write_tensors
from codedsi_jax.parallel import hosts
from codedsi_jax.parallel.chips import search_dtype

_DESCRIPTION = "model.json"
_WEIGHTS = "model.safetensors"


@dataclasses.dataclass
class Stored:
    model: DocidT5
    tokens: list[int]  # The token that each symbol started from.
    tokenizer: Tokenizer
    trie: Trie
    prefix: str  # The task that queries are given as.

    def computing_in(self, dtype: str) -> "Stored":
        t5 = dataclasses.replace(self.model.encoder.config, dtype=dtype)
        make = functools.partial(DocidT5, t5, len(self.tokens))
        return dataclasses.replace(self, model=from_arrays(make, named_arrays(self.model)))

    def save(self, folder: Path) -> None:
        """All hosts hand over their shards of the model, and the leader writes."""
        write_tensors(folder / _WEIGHTS, named_arrays(self.model))
        if not hosts.is_leader():
            return
        described = {
            "t5": dataclasses.asdict(self.model.encoder.config),
            "tokens": self.tokens,
            "prefix": self.prefix,
        }
        (folder / _DESCRIPTION).write_text(json.dumps(described, indent=1), encoding="ascii")
        self.tokenizer.save(folder)
        self.trie.save(folder / TRIE)

    @classmethod
    def load(cls, folder: Path, dtype: str) -> "Stored":
        described = json.loads((folder / _DESCRIPTION).read_bytes())
        t5 = T5Config(**described["t5"] | {"dtype": dtype})
        tokens = described["tokens"]
        model = from_arrays(functools.partial(DocidT5, t5, len(tokens)), read_tensors(folder / _WEIGHTS))
        tokenizer = Tokenizer.load(folder, t5.vocabulary)
        return cls(model, tokens, tokenizer, Trie.load(folder / TRIE), described["prefix"])


def input_length(prefix: str, settings: CodeDsiSettings) -> int:
    return settings.code_length if prefix == INDEXING_PREFIX else settings.query_length


def longest_input(prefix: str, tokenizer: Tokenizer, settings: CodeDsiSettings) -> int:
    """With the prefix and the special tokens."""
    (prefix_tokens,) = tokenizer.pieces([prefix])
    return input_length(prefix, settings) + len(prefix_tokens) + tokenizer.special_count


def input_tokens(
    texts: Iterable[str], prefix: str, tokenizer: Tokenizer, settings: CodeDsiSettings
) -> Tokens:
    """The texts as the task of that prefix reads them."""
    (prefix_tokens,) = tokenizer.pieces([prefix])
    return tokenizer.encode(texts, input_length(prefix, settings), prefix_tokens)


class DocidRetriever:
    def __init__(self, stored: Stored, settings: CodeDsiSettings) -> None:
        self._settings = settings
        self._stored = stored
        self._tokenizer = stored.tokenizer
        self.trie = stored.trie
        self._prefix = stored.prefix
        self._longest = longest_input(stored.prefix, stored.tokenizer, settings)
        self._documents = int(np.count_nonzero(stored.trie.document != NO_DOCUMENT))
        self._paths = functools.cache(stored.trie.paths)
        model = for_inference(stored.model, stored.model.encoder.config.dtype)
        self._search = jit_method(model, search, stored.trie)

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        return self.search_tokens(self.query_tokens(queries), k, allowed_N)

    def query_tokens(self, queries: Sequence[str]) -> Tokens:
        return input_tokens(queries, self._prefix, self._tokenizer, self._settings)

    def count_truncated(self, queries: Sequence[str]) -> int:
        return self.query_tokens(queries).truncated

    def model(self) -> DocidT5:
        return self._stored.model

    def backbone(self) -> Embedder:
        return t5_embedder(self._stored.model.encoder, self._tokenizer)

    def search_code(self, codes: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        """The indexing task has taught the model to name the docid of code."""
        tokens = input_tokens(codes, INDEXING_PREFIX, self._tokenizer, self._settings)
        return self.search_tokens(tokens, k, allowed_N)

    def search_tokens(self, tokens: Tokens, k: int, allowed_N: np.ndarray | None = None) -> Found:
        width = min(max(self._settings.beams, k), self._documents)
        is_open_M = None if allowed_N is None else open_nodes(self._paths(), allowed_N)
        decode = functools.partial(self._search.sharing(is_open_M=is_open_M), width=width)
        document_QxK, score_QxK = map_batches(decode, len(tokens), beam_batches(tokens, width, self._longest))
        return document_QxK[:, :k], score_QxK[:, :k]

    def symbols(self, docids: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
        spelled = [docid if isinstance(docid, str) else tuple(docid) for docid in docids]
        rows = Symbols(spelled, self._tokenizer, self._settings.docids.tokens, self._stored.tokens[END]).rows
        return [
            tuple(each if isinstance(each, str) else self._tokenizer.name(each) for each in row)
            for row in rows
        ]

    def decoding(self, query: str) -> Decoding:
        model = self._model_in_memory
        trie = jax.tree.map(jnp.asarray, self.trie)
        token_BxL = jnp.asarray(self.query_tokens([query])[0], jnp.int32)[None]
        mask_BxL = jnp.ones_like(token_BxL)
        memories = read_queries(model, token_BxL, mask_BxL)

        def logits(beams: Beams, child_BxKxC: jax.Array) -> jax.Array:
            x_BxKxD, _ = decoder_step(model, trie, beams, memories, mask_BxL)
            return model.head.logits(x_BxKxD, trie.symbol[child_BxKxC])

        cache = model.decoder.empty_cache(1, 1, trie.depth)
        return Decoding(docid_scorer(model, trie, memories, mask_BxL), cache, logits)

    @functools.cached_property
    def _model_in_memory(self) -> DocidT5:
        return in_memory(self._stored.model)


def load(folder: Path, settings: CodeDsiSettings) -> DocidRetriever:
    return DocidRetriever(Stored.load(folder, search_dtype(settings.dtype)), settings)

"""A T5 on its way through training and into an index, and searching with it."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.corpus.records import Found
from codedsi_jax.decoding.beam import Decoding
from codedsi_jax.decoding.trie import open_nodes
from codedsi_jax.encoding.batches import beam_batches, map_batches
from codedsi_jax.encoding.embedder import Embedder, t5_embedder
from codedsi_jax.encoding.tokenizer import Tokenizer, Tokens
from codedsi_jax.lexical.words import words
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.generative.t5.model import PrefixT5, prior_of
from codedsi_jax.methods.generative.t5.regression import fitted_table
from codedsi_jax.methods.generative.t5.search import logits, planned_scorer, read_queries, search
from codedsi_jax.methods.generative.teacher import Examples, tokens_of
from codedsi_jax.methods.stored_encoder import T5_DESCRIPTION
from codedsi_jax.models.layers import TABLE
from codedsi_jax.models.state import for_inference, from_arrays, in_memory, jit_method, named_arrays
from codedsi_jax.models.t5.model import T5, T5Config
from codedsi_jax.models.weights.tensor_files import read_tensors, write_tensors
from codedsi_jax.parallel import hosts
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.prefix_tree.model import on_host
from codedsi_jax.prefix_tree.planning import Planner
from codedsi_jax.prefix_tree.search import Prefixes
from codedsi_jax.prefix_tree.tree import Tree

_WEIGHTS = "model.safetensors"
_MOST_FITTED = 100_000  # Queries.


@dataclasses.dataclass(frozen=True)
class T5Student:
    """The prefixes' embeddings are in its tree, and not in its weights."""

    model: PrefixT5
    tokenizer: Tokenizer
    tree: Tree
    settings: GenerativeSettings
    read = "all"

    @classmethod
    def pretrained(
        cls, t5: T5, tokenizer: Tokenizer, tree: Tree, settings: GenerativeSettings
    ) -> "T5Student":
        model = PrefixT5.from_t5(t5, settings.decoder_layers, tree.vector_MxD.shape[1], settings.seed)
        return cls(model, tokenizer, tree, settings)

    @property
    def longest(self) -> int:
        return self.settings.query_length + self.tokenizer.special_count

    @property
    def vector_weight(self) -> float:
        return self.settings.teacher.vector_weight

    def tokenize(self, queries: Iterable[str]) -> Tokens:
        """The model reads a query's words in lower case, with identifiers split, as in its pseudo-queries."""
        return self.tokenizer.encode([" ".join(words(each)) for each in queries], self.settings.query_length)

    def started(self, examples: Examples) -> "T5Student":
        if not self.vector_weight:
            return self
        rows = examples.sample(_MOST_FITTED, self.settings.seed)
        model = nnx.clone(self.model)
        embed = model.head.from_tokens.embed
        wanted_QxE = self.tree.mapped(rows["vector_E"].astype(np.float32))
        table_VxE = fitted_table(np.asarray(embed.table.get_value()), tokens_of(rows), wanted_QxE)
        embed.table = on_host(table_VxE, axes=TABLE)
        return dataclasses.replace(self, model=model)

    def trainable(self) -> PrefixT5:
        model = nnx.clone(self.model)
        model.head.set_tree(self.tree)
        return model

    def after_training(self, model: PrefixT5) -> "T5Student":
        bare = _assembled(model.decoder.config, self.settings.train.dtype, named_arrays(model), self.tree)
        return dataclasses.replace(self, model=bare, tree=model.head.added_to(self.tree))

    def computing_in(self, dtype: str) -> PrefixT5:
        return _assembled(self.model.decoder.config, dtype, named_arrays(self.model), self.tree)

    def retriever(self, planner: Planner, beams: int) -> "T5Retriever":
        model = self.computing_in(search_dtype(self.settings.dtype))
        return T5Retriever(dataclasses.replace(self, model=model), planner, beams)

    def save(self, folder: Path) -> None:
        """All hosts hand over their shards of the model, and the leader writes. The tree is saved apart."""
        write_tensors(folder / _WEIGHTS, named_arrays(self.model))
        if hosts.is_leader():
            described = {"t5": dataclasses.asdict(self.model.decoder.config)}
            (folder / T5_DESCRIPTION).write_text(json.dumps(described, indent=1), encoding="ascii")
            self.tokenizer.save(folder)

    @classmethod
    def load(cls, folder: Path, tree: Tree, settings: GenerativeSettings) -> "T5Student":
        t5 = T5Config(**json.loads((folder / T5_DESCRIPTION).read_bytes())["t5"])
        model = _assembled(t5, settings.train.dtype, read_tensors(folder / _WEIGHTS), tree)
        return cls(model, Tokenizer.load(folder, t5.vocabulary), tree, settings)


def _assembled(t5: T5Config, dtype: str, arrays: Mapping[str, Any], tree: Tree) -> PrefixT5:
    make = functools.partial(PrefixT5, dataclasses.replace(t5, dtype=dtype), tree.vector_MxD.shape[1])
    return from_arrays(make, arrays)


class T5Retriever:
    def __init__(self, student: T5Student, planner: Planner, beams: int) -> None:
        self._student = student
        self._beams = beams
        self._prefixes = Prefixes.of(student.tree)._replace(bias_M=prior_of(student.tree))
        self.planner = planner
        self.trie = student.tree.trie
        model = for_inference(student.model, student.model.encoder.config.dtype)
        self._search = jit_method(model, search, self._prefixes)

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        path_NxT = self._prefixes.path_NxT
        width = min(max(self._beams, k), len(path_NxT))
        tokens = self.query_tokens(queries)
        batches = beam_batches(tokens, width, self._student.longest)
        decode = functools.partial(
            self._search.sharing(is_open_M=open_nodes(path_NxT, allowed_N)), width=width
        )
        plans = self.planner.plan(queries, allowed_N)
        document_QxK, score_QxK = map_batches(decode, len(tokens), batches, beside=plans)
        return document_QxK[:, :k], score_QxK[:, :k]

    def query_tokens(self, queries: Sequence[str]) -> Tokens:
        return self._student.tokenize(queries)

    def count_truncated(self, queries: Sequence[str]) -> int:
        return self.query_tokens(queries).truncated

    def symbols(self, docids: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
        return list(map(tuple, docids))

    def model(self) -> PrefixT5:
        return self._student.trainable()

    def backbone(self) -> Embedder:
        return t5_embedder(self._student.model.encoder, self._student.tokenizer)

    def decoding(self, query: str) -> Decoding:
        model, prefixes = self._in_memory
        token_BxL = jnp.asarray(self.query_tokens([query])[0], jnp.int32)[None]
        read = read_queries(model, token_BxL, jnp.ones_like(token_BxL))
        scorer = planned_scorer(model, prefixes, read, *map(jnp.asarray, self.planner.plan([query])))
        cache = model.decoder.empty_cache(1, 1, self.trie.depth)
        return Decoding(scorer, cache, lambda beams, child: logits(model, prefixes, read, beams, child)[0])

    @functools.cached_property
    def _in_memory(self) -> tuple[PrefixT5, Prefixes]:
        return in_memory(self._student.model), jax.tree.map(jnp.asarray, self._prefixes)

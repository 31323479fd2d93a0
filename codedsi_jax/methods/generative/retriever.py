"""The trained model as an index holds it, and searching with it. The prefixes' embeddings are in its tree."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.corpus.records import Found
from codedsi_jax.decoding.beam import Beams, Decoding
from codedsi_jax.decoding.trie import open_nodes
from codedsi_jax.encoding.batches import beam_batches, map_batches
from codedsi_jax.encoding.tokenizer import Tokenizer, Tokens
from codedsi_jax.lexical.postings import Postings
from codedsi_jax.lexical.words import words
from codedsi_jax.methods.generative.model import PrefixT5
from codedsi_jax.methods.generative.search import decoder_step, planned_scorer, read_queries, search
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.models.state import assemble, for_inference, in_memory, jit_method, named_arrays
from codedsi_jax.models.t5.model import T5Config
from codedsi_jax.models.weights.tensor_files import read_tensors, write_tensors
from codedsi_jax.parallel import hosts
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.prefix_tree.planning import Planner
from codedsi_jax.prefix_tree.tree import Tree

_DESCRIPTION = "model.json"
_WEIGHTS = "model.safetensors"
_OF_THE_TREE = ("head.start", "head.learnt", "head.prior")


@dataclasses.dataclass(frozen=True)
class Stored:
    model: PrefixT5
    tokenizer: Tokenizer
    tree: Tree

    def encode(self, queries: Iterable[str], length: int) -> Tokens:
        """The model reads a query's words in lower case, with identifiers split, as in its pseudo-queries."""
        return self.tokenizer.encode([" ".join(words(query)) for query in queries], length)

    def after_training(self, model: PrefixT5, dtype: str) -> "Stored":
        """With that model, computing in `dtype`. All hosts must call it."""
        tree = self.tree.untrained().with_learnt(np.array(model.head.learnt[...]))
        return Stored(
            _assembled(model.decoder.config, dtype, named_arrays(model), tree), self.tokenizer, tree
        )

    def save(self, folder: Path) -> None:
        """All hosts hand over their shards of the model, and the leader writes. The tree is saved apart."""
        arrays = named_arrays(self.model)
        write_tensors(folder / _WEIGHTS, {name: arrays[name] for name in arrays if name not in _OF_THE_TREE})
        if hosts.is_leader():
            described = {"t5": dataclasses.asdict(self.model.decoder.config)}
            (folder / _DESCRIPTION).write_text(json.dumps(described, indent=1), encoding="ascii")
            self.tokenizer.save(folder)

    @classmethod
    def load(cls, folder: Path, dtype: str, tree: Tree) -> "Stored":
        t5 = T5Config(**json.loads((folder / _DESCRIPTION).read_bytes())["t5"])
        model = _assembled(t5, dtype, read_tensors(folder / _WEIGHTS), tree)
        return cls(model, Tokenizer.load(folder, t5.vocabulary), tree)


def _assembled(t5: T5Config, dtype: str, arrays: Mapping[str, Any], tree: Tree) -> PrefixT5:
    make = functools.partial(PrefixT5, dataclasses.replace(t5, dtype=dtype), *tree.vector_MxD.shape)
    model = assemble(make, lambda name, _: np.zeros(0) if name in _OF_THE_TREE else arrays[name])
    model.head.set_tree(tree)
    return model


class GenerativeRetriever:
    def __init__(self, stored: Stored, planner: Planner, settings: GenerativeSettings) -> None:
        self._stored = stored
        self._planner = planner
        self.trie = stored.tree.trie
        self._length = settings.query_length
        self._beams = settings.beams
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

    def symbols(self, docids: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
        return list(map(tuple, docids))

    def decoding(self, query: str) -> Decoding:
        model = self._model_in_memory
        token_BxL = jnp.asarray(self._stored.encode([query], self._length)[0], jnp.int32)[None]
        read = read_queries(model, token_BxL, jnp.ones_like(token_BxL))
        planned_BxJ, bonus_BxJ = self._planner.plan([query])

        def logits(beams: Beams, child_BxKxC: jax.Array) -> jax.Array:
            x_BxKxD, _ = decoder_step(model, read, beams)
            return model.head.logits(x_BxKxD, read.query_Bx1xE, child_BxKxC)

        scorer = planned_scorer(model, read, jnp.asarray(self._path_NxT[planned_BxJ]), jnp.asarray(bonus_BxJ))
        return Decoding(scorer, model.decoder.empty_cache(1, 1, self.trie.depth), logits)

    @functools.cached_property
    def _model_in_memory(self) -> PrefixT5:
        return in_memory(self._stored.model)


def load(folder: Path, settings: GenerativeSettings) -> GenerativeRetriever:
    stored = Stored.load(folder, search_dtype(settings.dtype), Tree.load(folder))
    return GenerativeRetriever(stored, Planner(Postings.load(folder), settings.lexical_weight), settings)

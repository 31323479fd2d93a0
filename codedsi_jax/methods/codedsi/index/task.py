"""The paper's two tasks for the training loop: their examples, and which of those a step has."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.corpus.records import Corpus, Generated, real_queries
from codedsi_jax.decoding.trie import Trie
from codedsi_jax.encoding.packing import Layout, LengthBuckets
from codedsi_jax.encoding.token_cache import Texts, Tokenize, tokenized
from codedsi_jax.encoding.tokenizer import Tokenizer, Tokens, vocabulary_of
from codedsi_jax.methods.codedsi.index.retriever import input_length, input_tokens
from codedsi_jax.methods.codedsi.loss import Targets, docid_loss
from codedsi_jax.methods.codedsi.model import INDEXING_PREFIX, RETRIEVAL_PREFIX, DocidT5
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.parallel.mesh import Mine
from codedsi_jax.pseudo.wording import Wording
from codedsi_jax.storage.digests import json_digest
from codedsi_jax.training.step import dropout_of

_MOST_PER_ROW = 4  # More examples a row leave less padding, but attention grows with its square.


@dataclasses.dataclass(frozen=True)
class Examples:
    """Inputs, and the document that each should retrieve."""

    tokens: Tokens
    documents: np.ndarray

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        flat = np.concatenate([part.tokens.flat for part in parts])
        starts = np.cumsum(np.concatenate([[0], *(part.tokens.lengths for part in parts)]))
        truncated = sum(part.tokens.truncated for part in parts)
        return cls(Tokens(flat, starts, truncated), np.concatenate([part.documents for part in parts]))

    def take(self, numbers: np.ndarray) -> "Examples":
        return Examples(self.tokens.take(numbers), self.documents[numbers])


def examples(
    corpus: Corpus,
    tokenizer: Tokenizer,
    settings: CodeDsiSettings,
    generated: Generated = (),
    tokenize: Tokenize = tokenized,
) -> tuple[Examples, Examples]:
    """The examples of the indexing task and of the retrieval task."""
    documents = corpus.documents

    def encode(
        name: str, prefix: str, count: int, texts_of: Callable[[int], Sequence[str]], *recipe: Any
    ) -> Examples:
        """`recipe` is what else decides the texts, so that kept tokens are not used for others."""

        def to_tokens(texts: Iterable[str]) -> Tokens:
            return input_tokens(texts, prefix, tokenizer, settings)

        origin = [tokenizer.digest, input_length(prefix, settings), *recipe]
        return Examples(*tokenize(Texts(name, count, texts_of, to_tokens, origin)))

    def forms(number: int) -> list[str]:
        document = documents[number]
        return [document.code, *document.rewrites]

    def real(number: int) -> list[str]:
        return real_queries(documents[number])

    def pseudo(number: int) -> list[str]:
        return Wording.of(documents[number]).queries(settings.pseudo_count, settings.seed)

    written = json_digest(generated) if settings.writer else None  # Else the corpus has them all.
    queries = [
        encode("docstrings", RETRIEVAL_PREFIX, len(documents), real),
        encode("generated", RETRIEVAL_PREFIX, len(generated), generated.__getitem__, written),
    ]
    if settings.pseudo_count:
        recipe = settings.pseudo_count, settings.seed
        queries.append(encode("pseudo", RETRIEVAL_PREFIX, len(documents), pseudo, *recipe))
    return encode("code", INDEXING_PREFIX, len(documents), forms), Examples.joined(queries)


class Batch(NamedTuple):
    """The masks number a row's examples from 1, and the model lets none attend to another."""

    token_BxL: np.ndarray
    segment_BxL: np.ndarray
    targets: Targets
    segment_BxT: np.ndarray


class _Phase:
    """Steps whose batches hold a fixed number of each task's examples."""

    def __init__(self, parts: list[tuple[Examples, int]], seed: int, devices: int) -> None:
        self._parts = [
            (examples, LengthBuckets(examples.tokens.lengths, slots, [seed, number]))
            for number, (examples, slots) in enumerate(parts)
            if slots
        ]
        widths = np.concatenate([buckets.widths for _, buckets in self._parts])
        self.layout = Layout.plan(widths, devices, _MOST_PER_ROW)
        self._examples_of_slot = [examples for examples, slots in parts for _ in range(slots)]

    def draw(self, step: int) -> np.ndarray:
        """For each slot, the number of its example among those of its task."""
        return np.concatenate([buckets.draw(step) for _, buckets in self._parts])

    def input(self, slot: int, number: int) -> np.ndarray:
        return self._examples_of_slot[slot].tokens[number]

    def documents(self, step: int) -> np.ndarray:
        return np.concatenate([examples.documents[buckets.draw(step)] for examples, buckets in self._parts])

    def tokens(self, step: int) -> int:
        return sum(
            int(examples.tokens.lengths[buckets.draw(step)].sum()) for examples, buckets in self._parts
        )


class DocidTask:
    """With no queries, only indexing is trained."""

    accumulates = False

    def __init__(
        self,
        code: Examples,
        queries: Examples,
        trie: Trie,
        settings: CodeDsiSettings,
        shards: int,
        steps: int | None = None,
    ) -> None:
        self._trie = trie
        self._node_NxT = trie.paths()
        self._dropout = dropout_of(settings.train)
        self.vocabulary = vocabulary_of(code.tokens, queries.tokens)

        share = settings.indexing_share if len(queries.tokens) else 1.0
        self.trains_queries = share < 1
        code_count = len(code.tokens) if share > 0 else 0
        query_count = len(queries.tokens) if self.trains_queries else 0
        self.steps = settings.train.step_count(code_count + query_count) if steps is None else steps

        size = settings.train.batch_size

        def phase(code_slots: int) -> _Phase:
            parts = [(code, code_slots), (queries, size - code_slots)]
            return _Phase(parts, settings.seed, shards * settings.train.accumulation)

        code_slots = round(share * size)
        if share in (0, 1):
            self._first = phase(code_slots)
            self._second = self._first
        elif settings.schedule == "joint":
            self._first = phase(min(max(code_slots, 1), size - 1))
            self._second = self._first
        else:
            self._first = phase(size)
            self._second = phase(0)
        self._switch = round(share * self.steps)

    def _phase(self, step: int) -> _Phase:
        return self._first if step < self._switch else self._second

    def tokens(self, step: int) -> int:
        return self._phase(step).tokens(step)

    def batch(self, step: int, mine: Mine = np.arange) -> Batch:
        phase = self._phase(step)
        layout = phase.layout.own(mine)
        numbers = phase.draw(step)
        token_BxL, segment_BxL = layout.pack(lambda slot: [phase.input(slot, numbers[slot])])

        # The docids of a row's examples follow one another, each padded to the trie's depth.
        rows, per_row = layout.slot_BxP.shape
        documents = phase.documents(step)[layout.slot_BxP.ravel()]
        targets = Targets.of(self._trie, self._node_NxT[documents])
        targets = jax.tree.map(lambda array: array.reshape(rows, -1, *array.shape[2:]), targets)
        segment_T = np.repeat(np.arange(1, per_row + 1, dtype=np.int32), self._trie.depth)
        return Batch(token_BxL, segment_BxL, targets, np.tile(segment_T, (rows, 1)))

    def loss(self, model: DocidT5, batch: Batch, key: jax.Array) -> jax.Array:
        """The mean over the examples."""
        examples = batch.segment_BxT.size // self._trie.depth
        token_BxL, segment_BxL, targets, segment_BxT = jax.tree.map(jnp.asarray, batch)
        return docid_loss(model, token_BxL, segment_BxL, targets, segment_BxT, self._dropout(key)) / examples

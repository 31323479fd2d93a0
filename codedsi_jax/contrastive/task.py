"""The dual encoder's training task."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.contrastive.estimators import Estimator
from codedsi_jax.contrastive.objective import Objective
from codedsi_jax.contrastive.pairs import Pairs
from codedsi_jax.contrastive.settings import DualEncoderSettings
from codedsi_jax.corpus.records import Generated
from codedsi_jax.encoding.conventions import Side
from codedsi_jax.encoding.embedder import Embedder, Encoder, normalize
from codedsi_jax.encoding.packing import Layout, LengthBuckets, by_width
from codedsi_jax.encoding.token_cache import Texts, Tokenize, tokenized
from codedsi_jax.encoding.tokenizer import Tokens, vocabulary_of
from codedsi_jax.errors import InputError
from codedsi_jax.parallel.mesh import Mine
from codedsi_jax.parallel.sharding import split_by_batch
from codedsi_jax.storage.digests import first_equals
from codedsi_jax.training.step import dropout_of, in_parts


class Batch(NamedTuple):
    groups: list[tuple[np.ndarray, np.ndarray]]  # Tokens and segments [R, F, L]. See `PairTask`.
    identity_BxP: np.ndarray  # Equal queries have equal numbers, and so has equal code.
    similarity_BxB: np.ndarray | None  # The estimator's.


class PairTask:
    """Written for the global batch: under `jax.jit`, the negatives come from every device.

    A row is a query, its code and any hard negatives: P texts. It has F forms: as they are, and then with
    each of ReCo's exemplars and rewrites in place of the first two.
    """

    accumulates = True

    def __init__(
        self,
        sides: tuple[Tokens, Tokens],
        skip_P: tuple[int, int],
        estimator: Estimator | None,
        settings: DualEncoderSettings,
        shards: int,
        generated: Sequence[tuple[Tokens, Tokens]] = (),
        negatives: Sequence[Tokens] = (),
    ) -> None:
        size = settings.train.batch_size
        self._chunks = settings.train.accumulation
        self._forms = [(*form, *negatives) for form in (sides, *generated)]
        self._skip_P = skip_P + skip_P[1:] * len(negatives)
        self._is_cosine = settings.loss.similarity != "dot"
        length_FxN = np.stack([sum(side.lengths for side in form) for form in self._forms])
        self._lengths = length_FxN.sum(0)
        self._identity_NxP = np.column_stack([_identities(sides[:1]), _identities([sides[1], *negatives])])
        self._buckets = LengthBuckets(length_FxN.max(0), size, [settings.train.seed])
        self._layouts = by_width(self._buckets.widths, shards * self._chunks)
        self._estimator = estimator
        self._dropout = dropout_of(settings.train)
        self._objective = Objective(settings.loss, is_combined=bool(generated))
        self.steps = settings.train.step_count(len(self._lengths))
        self.truncated_queries = sides[0].truncated
        self.vocabulary = vocabulary_of(*(side for form in self._forms for side in form))

    @classmethod
    def of_pairs(
        cls,
        embedder: Embedder,
        pairs: Pairs,
        estimator: Estimator | None,
        settings: DualEncoderSettings,
        shards: int,
        tokenize: Tokenize = tokenized,
    ) -> "PairTask":
        """In SimCSE (Gao et al. 2021), a query matches itself under other dropout."""

        def tokens(name: str, side: Side, text: Callable[[int], str]) -> Tokens:
            to_tokens = functools.partial(embedder.tokenize, side=side)
            texts = Texts(name, len(pairs.queries), lambda n: [text(n)], to_tokens, embedder.tokenizing(side))
            return tokenize(texts).tokens

        first = tokens("queries", "query", pairs.queries.__getitem__)
        if settings.loss.objective == "simcse":
            skip = embedder.skip("query")
            return cls((first, first), (skip, skip), estimator, settings, shards)
        second = tokens("code", "code", pairs.code.__getitem__)
        skip_P = embedder.skip("query"), embedder.skip("code")
        most_generated = pairs.facts["most_generated"]
        if most_generated and skip_P[0] != skip_P[1]:
            raise InputError("ReCo cannot train a model whose pooling leaves out prompts of two lengths")

        def form(name: str, place: int, texts: Sequence[str], codes: Generated) -> Tokens:
            """A text with too few stands in for the missing ones itself."""

            def text(number: int) -> str:
                own = codes[number]
                return own[place] if place < len(own) else texts[number]

            return tokens(f"{name}{place}", "code", text)

        generated = [
            (
                form("exemplars", place, pairs.queries, pairs.exemplars),
                form("rewrites", place, pairs.code, pairs.rewrites),
            )
            for place in range(min(most_generated, settings.most_generated))
        ]
        hard = [
            tokens(f"negatives{place}", "code", codes.__getitem__)
            for place, codes in enumerate(pairs.negatives)
        ]
        return cls((first, second), skip_P, estimator, settings, shards, generated, hard)

    def batch(self, step: int, mine: Mine = np.arange) -> Batch:
        numbers = self._buckets.draw(step)
        rows = mine(len(numbers))

        def pack(layout: Layout, form: tuple[Tokens, ...]) -> tuple[np.ndarray, np.ndarray]:
            return layout.pack(lambda slot: [side[numbers[slot]] for side in form])

        groups = []
        for layout in self._layouts:
            forms = [pack(layout.own(mine), form) for form in self._forms]
            token_RxFxL, segment_RxFxL = np.stack(forms, axis=2)
            groups.append((token_RxFxL, segment_RxFxL))
        return Batch(
            groups=groups,
            identity_BxP=self._identity_NxP[numbers[rows]],
            similarity_BxB=self._estimator(numbers, rows) if self._estimator else None,
        )

    def tokens(self, step: int) -> int:
        return int(self._lengths[self._buckets.draw(step)].sum())

    def loss(self, model: Encoder, batch: Batch, key: jax.Array) -> jax.Array:
        arrays = jax.tree.map(jnp.asarray, batch)
        augment_key, dropout_key = jax.random.split(key)
        groups = zip(arrays.groups, self._layouts, strict=True)
        parts = [
            self._encode(model, (*group, layout.slot_BxP[:, 0]), dropout_key) for group, layout in groups
        ]
        vector_PxBxD = split_by_batch(jnp.concatenate(parts)).swapaxes(0, 1)
        return self._objective(vector_PxBxD, arrays.identity_BxP, arrays.similarity_BxB, augment_key)

    def _encode(self, model: Encoder, rows: tuple[Any, ...], key: jax.Array) -> jax.Array:
        """`rows` has tokens, segments and slots. With `train.accumulation` this is gradient caching.

        The forward pass keeps only each chunk's vectors. The backward pass takes the loss's gradients for
        those, and encodes one chunk at a time again, with the same dropout (Gao et al. 2021).
        """

        def encode(part: tuple[jax.Array, ...]) -> jax.Array:
            token_RxFxL, segment_RxFxL, slot_R = part
            forms = len(self._forms)
            # The model sees each form as a row of its own.
            row_B = (slot_R[:, None] * forms + jnp.arange(forms)).ravel()
            token_BxL = jax.lax.collapse(token_RxFxL, 0, 2)
            segment_BxL = jax.lax.collapse(segment_RxFxL, 0, 2)
            vector_BxPxD = model(token_BxL, segment_BxL, self._skip_P, self._dropout(key, row_B))
            if forms == 1:
                return vector_BxPxD
            if self._is_cosine:
                vector_BxPxD = normalize(vector_BxPxD)
            vector_RxFxPxD = vector_BxPxD.reshape(len(slot_R), forms, len(self._skip_P), -1)
            return (vector_RxFxPxD[:, 0] + vector_RxFxPxD[:, 1:].mean(1)) / 2  # As `generated.combined`.

        if self._chunks == 1:
            return encode(rows)
        vectors = jax.lax.map(jax.checkpoint(encode), in_parts(rows, self._chunks)).swapaxes(0, 1)
        return vectors.reshape(-1, *vectors.shape[2:])


def _identities(sides: Sequence[Tokens]) -> np.ndarray:
    """A column for each side. Texts are equal if the model cannot tell them apart."""
    firsts = first_equals(side[n].tobytes() for side in sides for n in range(len(side)))
    return firsts.astype(np.int32).reshape(len(sides), -1).T

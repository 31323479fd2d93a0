"""The dual encoder's training task."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.contrastive.estimators import Estimator
from codedsi_jax.contrastive.objective import Objective, with_similarity
from codedsi_jax.corpus.digests import first_equals
from codedsi_jax.corpus.records import Generated
from codedsi_jax.errors import InputError
from codedsi_jax.models.embedder import Embedder
from codedsi_jax.models.encoder import Encoder, normalize
from codedsi_jax.models.layers import Dropout
from codedsi_jax.models.packing import Layout, by_width
from codedsi_jax.models.token_cache import Texts, Tokenize, tokenized
from codedsi_jax.models.tokenizer import Tokens, vocabulary_of
from codedsi_jax.models.tokenizing import Side
from codedsi_jax.parallel.mesh import Mine
from codedsi_jax.parallel.sharding import split_by_batch
from codedsi_jax.training.step import in_parts, step_count
from codedsi_jax.training.strata import Strata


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
        config: ConfigDict,
        shards: int,
        generated: Sequence[tuple[Tokens, Tokens]] = (),
        negatives: Sequence[Tokens] = (),
    ) -> None:
        config = with_similarity(config)
        size = config.train.batch_size
        self._chunks = config.train.accumulation
        self._forms = [(*form, *negatives) for form in (sides, *generated)]
        self._skip_P = skip_P + skip_P[1:] * len(negatives)
        self._is_cosine = config.contrastive.similarity == "cosine"
        length_FxN = np.stack([sum(side.lengths for side in form) for form in self._forms])
        self._lengths = length_FxN.sum(0)
        self._identity_NxP = np.column_stack([_identities(sides[:1]), _identities([sides[1], *negatives])])
        self._strata = Strata(length_FxN.max(0), size, [config.seed])
        self._layouts = by_width(self._strata.widths, shards * self._chunks)
        self._estimator = estimator
        self._dropout = Dropout.of(config.train)
        self._objective = Objective(config, is_combined=bool(generated))
        self.steps = step_count(config.train, len(self._lengths))
        self.truncated_queries = sides[0].truncated
        self.vocabulary = vocabulary_of(*(side for form in self._forms for side in form))

    @classmethod
    def of_texts(
        cls,
        embedder: Embedder,
        queries: Sequence[str],
        code: Sequence[str] | None,
        estimator: Estimator | None,
        config: ConfigDict,
        shards: int,
        exemplars: Generated = (),
        rewrites: Generated = (),
        *,
        negatives: Sequence[Sequence[str]] = (),
        most_generated: int | None = None,
        tokenize: Tokenize = tokenized,
    ) -> "PairTask":
        """With no `code` this is SimCSE (Gao et al. 2021): a query matches itself under other dropout.

        Each of `negatives` has a code for every pair.
        """
        config = with_similarity(config, model_normalizes=embedder.conventions.normalize)

        def tokens(name: str, side: Side, text: Callable[[int], str]) -> Tokens:
            to_tokens = functools.partial(embedder.tokenize, side=side)
            texts = Texts(name, len(queries), lambda n: [text(n)], to_tokens, embedder.tokenizing(side))
            return tokenize(texts).tokens

        first = tokens("queries", "query", queries.__getitem__)
        if code is None:
            skip = embedder.skip("query")
            return cls((first, first), (skip, skip), estimator, config, shards)
        second = tokens("code", "code", code.__getitem__)
        skip_P = embedder.skip("query"), embedder.skip("code")
        if most_generated is None:
            most_generated = max(map(len, itertools.chain(exemplars, rewrites)), default=0)
        if most_generated and skip_P[0] != skip_P[1]:
            raise InputError("ReCo cannot train a model whose pooling leaves out prompts of two lengths")

        def form(name: str, place: int, texts: Sequence[str], codes: Generated) -> Tokens:
            """A text with too few stands in for the missing ones itself."""

            def text(number: int) -> str:
                own = codes[number]
                return own[place] if place < len(own) else texts[number]

            return tokens(f"{name}{place}", "code", text)

        generated = [
            (form("exemplars", place, queries, exemplars), form("rewrites", place, code, rewrites))
            for place in range(min(most_generated, config.reco.train_count))
        ]
        hard = [
            tokens(f"negatives{place}", "code", codes.__getitem__) for place, codes in enumerate(negatives)
        ]
        return cls((first, second), skip_P, estimator, config, shards, generated, hard)

    def batch(self, step: int, mine: Mine = np.arange) -> Batch:
        numbers = self._strata.draw(step)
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
        return int(self._lengths[self._strata.draw(step)].sum())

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

"""Decodes docids. A prefix scores its logit, plus the best planned bonus below it."""

from typing import Any, NamedTuple

import jax

from codedsi_jax.decoding.beam import Beams, Scorer, beam_search
from codedsi_jax.methods.generative.t5.model import PrefixT5
from codedsi_jax.models.layers import KeysValues
from codedsi_jax.prefix_tree.search import Prefixes


class Read(NamedTuple):
    """What the encoder has made of the queries, once for all beams."""

    memories: list[KeysValues]
    mask_BxL: jax.Array
    query_Bx1xE: jax.Array


def search(
    model: PrefixT5,
    prefixes: Prefixes,
    token_BxL: jax.Array,
    mask_BxL: jax.Array,
    planned_BxJ: jax.Array,
    bonus_BxJ: jax.Array,
    *,
    width: int,
    is_open_M: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    batch = len(token_BxL)
    read = read_queries(model, token_BxL, mask_BxL)
    scorer = planned_scorer(model, prefixes, read, planned_BxJ, bonus_BxJ)
    cache = model.decoder.empty_cache(batch, 1, prefixes.trie.depth)
    is_alone = not prefixes.table.is_shared(read.query_Bx1xE.shape[-1])
    return beam_search(scorer, cache, prefixes.trie, batch, width, is_open_M, stops_early=is_alone)


def read_queries(model: PrefixT5, token_BxL: jax.Array, mask_BxL: jax.Array) -> Read:
    encoded_BxLxD = model.encoder(token_BxL, mask_BxL)
    query_Bx1xE = model.head.query_vectors(token_BxL, encoded_BxLxD, mask_BxL, 1)
    return Read(model.decoder.memories(encoded_BxLxD), mask_BxL, query_Bx1xE)


def logits(
    model: PrefixT5, prefixes: Prefixes, read: Read, beams: Beams, child_BxKxC: jax.Array
) -> tuple[jax.Array, list[KeysValues]]:
    """Of the beams' children. Also returns the decoder's new cache."""
    x_BxKxD = model.head.embed(prefixes.table.rows(beams.node_BxK, read.query_Bx1xE.shape[-1]))
    x_BxKxD, cache = model.decoder.step(x_BxKxD, beams.position, beams.cache, read.memories, read.mask_BxL)
    return prefixes.scores(child_BxKxC, model.head.wanted(x_BxKxD, read.query_Bx1xE)), cache


def planned_scorer(
    model: PrefixT5, prefixes: Prefixes, read: Read, planned_BxJ: jax.Array, bonus_BxJ: jax.Array
) -> Scorer:
    """There is no sum of log-probabilities along the path, which would carry an early doubt to the end."""

    def scorer(beams: Beams, child_BxKxC: jax.Array, _: jax.Array) -> tuple[jax.Array, Any]:
        logit_BxKxC, cache = logits(model, prefixes, read, beams, child_BxKxC)
        return logit_BxKxC + prefixes.bonuses(beams, child_BxKxC, planned_BxJ, bonus_BxJ), cache

    return scorer

"""Decodes docids. A prefix scores its logit, plus the best planned bonus below it."""

from typing import Any, NamedTuple

import jax

from codedsi_jax.decoding.beam import Beams, Scorer, beam_search
from codedsi_jax.decoding.trie import Trie
from codedsi_jax.methods.generative.model import PrefixT5
from codedsi_jax.models.layers import KeysValues
from codedsi_jax.prefix_tree.tree import best_bonus


class Read(NamedTuple):
    """What the encoder has made of the queries, once for all beams."""

    memories: list[KeysValues]
    mask_BxL: jax.Array
    query_Bx1xE: jax.Array


def search(
    model: PrefixT5,
    trie: Trie,
    path_NxT: jax.Array,
    token_BxL: jax.Array,
    mask_BxL: jax.Array,
    planned_BxJ: jax.Array,
    bonus_BxJ: jax.Array,
    *,
    width: int,
    is_open_M: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    batch = len(token_BxL)
    scorer = planned_scorer(model, read_queries(model, token_BxL, mask_BxL), path_NxT[planned_BxJ], bonus_BxJ)
    return beam_search(scorer, model.decoder.empty_cache(batch, 1, trie.depth), trie, batch, width, is_open_M)


def read_queries(model: PrefixT5, token_BxL: jax.Array, mask_BxL: jax.Array) -> Read:
    encoded_BxLxD = model.encoder(token_BxL, mask_BxL)
    query_Bx1xE = model.head.query_vectors(token_BxL, encoded_BxLxD, mask_BxL, 1)
    return Read(model.decoder.memories(encoded_BxLxD), mask_BxL, query_Bx1xE)


def decoder_step(model: PrefixT5, read: Read, beams: Beams) -> tuple[jax.Array, list[KeysValues]]:
    x_BxKxD = model.head.embed(beams.node_BxK)
    return model.decoder.step(x_BxKxD, beams.position, beams.cache, read.memories, read.mask_BxL)


def planned_scorer(model: PrefixT5, read: Read, path_BxJxT: jax.Array, bonus_BxJ: jax.Array) -> Scorer:
    """There is no sum of log-probabilities along the path, which would carry an early doubt to the end."""

    def scorer(beams: Beams, child_BxKxC: jax.Array, _: jax.Array) -> tuple[jax.Array, Any]:
        x_BxKxD, cache = decoder_step(model, read, beams)
        logit_BxKxC = model.head.logits(x_BxKxD, read.query_Bx1xE, child_BxKxC)
        above_Bx1xJ = path_BxJxT[:, None, :, beams.position]
        return logit_BxKxC + best_bonus(child_BxKxC, above_Bx1xJ, bonus_BxJ[:, None]), cache

    return scorer

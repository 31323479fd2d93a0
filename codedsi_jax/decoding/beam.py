"""Beam search constrained to a trie. It knows nothing of the model, and runs whole under `jax.jit`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from codedsi_jax.decoding.trie import NO_DOCUMENT, ROOT, Trie

jax.tree_util.register_dataclass(Trie, ["first_child", "symbol", "document"], ["fan_outs"])

DEAD = -jnp.inf  # The score of a beam that holds no docid.

_NARROW = 16  # Levels with no more children than this gain nothing from a loop of their own.


class Beams(NamedTuple):
    """The K beams of each of B queries, after `position` symbols.

    `node_BxK` is the trie's node that each has reached, and `score_BxK` is minus infinity for an empty one.
    `cache` holds the scorer's own arrays, each [B, K, ...], which are reordered whenever the beams are.
    """

    position: jax.Array
    node_BxK: jax.Array
    score_BxK: jax.Array
    cache: Any


Scorer = Callable[[Beams, jax.Array, jax.Array], tuple[jax.Array, Any]]


class Decoding(NamedTuple):
    """A model's decoding of one query, to be run without `jax.jit`."""

    scorer: Scorer
    cache: Any
    logits: Callable[[Beams, jax.Array], jax.Array]  # Of the beams' children, [1, K, C].


def beam_search(
    scorer: Scorer,
    cache: Any,
    trie: Trie,
    batch: int,
    width: int,
    is_open_M: jax.Array | None = None,
    *,
    eager: bool = False,
    stops_early: bool = True,
) -> tuple[jax.Array, jax.Array]:
    """Documents and scores, both [batch, width] and best first. A row with too few ends in -1.

    `scorer(beams, child_BxKxC, is_real_BxKxC)` is given the C children of each beam's node, some of which
    are padding. It returns the score that the beam would have at each, and its new cache. `cache` is the
    first one, for one beam a query; it may be `()`. Of equal scores, the lower document comes first.
    `is_open_M` says for each node whether a beam may enter it.

    The search can be jitted. Levels of like fan-out share one `lax.while_loop`, so C may differ from step to
    step. With `eager` the loops are Python's, and the scorer sees real values: it can print them, stop in a
    debugger, or use NumPy. The loops end once every beam is at a leaf. Turn `stops_early` off if the scorer
    talks to other devices, so that all take as many steps.
    """
    trie = jax.tree.map(jnp.asarray, trie)
    is_open_M = None if is_open_M is None else jnp.asarray(is_open_M)

    def step(fan_out: int, beams: Beams) -> Beams:
        child_BxKxC, is_real_BxKxC = trie.children(beams.node_BxK, fan_out)
        score_BxKxC, cache = scorer(beams, child_BxKxC, is_real_BxKxC)
        if is_open_M is not None:
            is_real_BxKxC &= is_open_M[child_BxKxC]
        score_BxKxC = jnp.where(is_real_BxKxC & (beams.score_BxK > DEAD)[..., None], score_BxKxC, DEAD)
        # A beam at a leaf has one way on: to stay as it is.
        stays_BxKxC = _at_leaf(beams, trie)[..., None] & (jnp.arange(fan_out) == 0)
        score_BxKxC = jnp.where(stays_BxKxC, beams.score_BxK[..., None], score_BxKxC)
        child_BxKxC = jnp.where(stays_BxKxC, beams.node_BxK[..., None], child_BxKxC)

        score_BxK, choice_BxK = _best(score_BxKxC.reshape(batch, -1), width)
        parent_BxK = choice_BxK // fan_out
        cache = jax.tree.map(lambda array: _gather(array, parent_BxK), cache)
        node_BxK = _gather(child_BxKxC.reshape(batch, -1), choice_BxK)
        return Beams(beams.position + 1, node_BxK, score_BxK, cache)

    def unfinished(end: int, beams: Beams) -> jax.Array:
        goes_on = jnp.any((beams.score_BxK > DEAD) & ~_at_leaf(beams, trie)) if stops_early else True
        return (beams.position < end) & goes_on

    # The first step stands outside the loops, because it has one beam to decode and not `width`.
    start = Beams(jnp.int32(0), jnp.full((batch, 1), ROOT, jnp.int32), jnp.zeros((batch, 1)), cache)
    beams = step(trie.fan_outs[0], start)
    loop = _python_loop if eager else jax.lax.while_loop
    for end, fan_out in _stretches(trie.fan_outs):
        beams = loop(functools.partial(unfinished, end), functools.partial(step, fan_out), beams)
    document_BxK = jnp.where(beams.score_BxK > DEAD, trie.document[beams.node_BxK], NO_DOCUMENT)
    cost_BxK, document_BxK = jax.lax.sort((-beams.score_BxK, document_BxK), num_keys=2)
    return document_BxK, -cost_BxK


def _stretches(fan_outs: tuple[int, ...]) -> list[tuple[int, int]]:
    """For each run of like levels below the first, its end and its fan-out. Each compiles the scorer."""
    stretches: list[tuple[int, int]] = []
    for end, fan_out in enumerate(fan_outs[1:], 2):
        if stretches:
            low, high = sorted((stretches[-1][1], fan_out))
            if high <= max(2 * low, _NARROW):
                stretches[-1] = (end, high)
                continue
        stretches.append((end, fan_out))
    return stretches


def _python_loop(goes_on: Callable[[Beams], Any], step: Callable[[Beams], Beams], beams: Beams) -> Beams:
    while goes_on(beams):
        beams = step(beams)
    return beams


def _at_leaf(beams: Beams, trie: Trie) -> jax.Array:
    return trie.document[beams.node_BxK] != NO_DOCUMENT


def _best(score_BxC: jax.Array, width: int) -> tuple[jax.Array, jax.Array]:
    """`top_k`, filled up with dead beams where there are too few candidates."""
    score_BxK, choice_BxK = jax.lax.top_k(score_BxC, min(width, score_BxC.shape[1]))
    padding = ((0, 0), (0, width - score_BxK.shape[1]))
    return jnp.pad(score_BxK, padding, constant_values=DEAD), jnp.pad(choice_BxK, padding)


def _gather(array: jax.Array, index_BxK: jax.Array) -> jax.Array:
    return jax.vmap(lambda rows, index_K: rows[index_K])(array, index_BxK)

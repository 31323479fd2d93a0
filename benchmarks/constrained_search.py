"""Our constrained beam search against STATIC's (Su et al. 2026), with the same logits and an exact beam.

The model is a table of logits for each previous symbol. With random docids, ours stops as soon as each beam
names one document. With docids in pairs that differ only in their last symbol, both decode every symbol,
and must find the same docids.
"""

import argparse
import functools
import sys
from pathlib import Path

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax import Beams, Trie, beam_search
from codedsi_jax.decoding.trie import trie_of_rows

SYMBOLS = 2048
LENGTH = 8
BEAM = 70
START = 0


@functools.partial(jax.jit, static_argnames="batch")
def ours(logit_VxV: jax.Array, trie: Trie, batch: int) -> jax.Array:
    def scorer(beams: Beams, child_BxKxC: jax.Array, _: jax.Array) -> tuple[jax.Array, tuple[()]]:
        logprob_BxKxV = jax.nn.log_softmax(logit_VxV[trie.symbol[beams.node_BxK]])
        logprob_BxKxC = jnp.take_along_axis(logprob_BxKxV, trie.symbol[child_BxKxC], axis=-1)
        return beams.score_BxK[..., None] + logprob_BxKxC, ()

    document_BxK, _ = beam_search(scorer, (), trie, batch, BEAM)
    return document_BxK


def table_model(previous_Bx1: jax.Array, logit_VxV: jax.Array) -> tuple[jax.Array, jax.Array]:
    """STATIC hands a model its random key, so the table travels in that place."""
    return logit_VxV[previous_Bx1], logit_VxV


def docids(count: int, *, in_pairs: bool) -> np.ndarray:
    """Distinct and sorted."""
    symbol_NxT = np.random.default_rng(0).integers(0, SYMBOLS, (count, LENGTH), np.int32)
    if in_pairs:
        symbol_NxT[1::2, :-1] = symbol_NxT[::2, :-1]
        symbol_NxT[1::2, -1] = (symbol_NxT[::2, -1] + 1) % SYMBOLS
    return np.unique(symbol_NxT, axis=0)


def compare(symbol_NxT: np.ndarray, *, in_pairs: bool) -> None:
    from static_decoding.csr_utils import build_static_index
    from static_decoding.decoding_jax import sparse_transition_jax

    logit_VxV = jax.random.normal(jax.random.key(0), (SYMBOLS, SYMBOLS))
    trie = jax.device_put(trie_of_rows(symbol_NxT))
    packed, starts, branches, *masks = build_static_index(symbol_NxT, SYMBOLS)
    index = jax.device_put([packed, starts, *masks])

    def static(batch: int) -> jax.Array:
        sizes = batch, BEAM, BEAM, START, LENGTH, SYMBOLS, branches
        return sparse_transition_jax(table_model, logit_VxV, *sizes, *index)

    if in_pairs and not np.array_equal(symbol_NxT[ours(logit_VxV, trie, 1)], static(1)):
        raise SystemExit("the two searches found different docids")
    for batch in (2, 32):
        runners = {
            "ours": lambda batch=batch: ours(logit_VxV, trie, batch).block_until_ready(),
            "static": lambda batch=batch: static(batch).block_until_ready(),
        }
        seconds = measure.race(runners, rounds=15)
        print(
            f"{'paired' if in_pairs else 'random'} docids, batch {batch}: "
            f"ours {1000 * seconds['ours']:.1f} ms, STATIC {1000 * seconds['static']:.1f} ms, "
            f"{seconds['static'] / seconds['ours']:.1f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("static", type=Path, help="a checkout of youtube/static-constraint-decoding")
    parser.add_argument("--docids", type=int, default=10**6, help="an even number")
    options = parser.parse_args()
    sys.path.append(str(options.static))
    for in_pairs in (False, True):
        compare(docids(options.docids, in_pairs=in_pairs), in_pairs=in_pairs)


if __name__ == "__main__":
    main()

"""Takes a `generative` index apart: its logits as an array, a gradient of its Flax model, and its backbone.

python examples/inside_a_dsi.py INDEX "read a file" --export FOLDER
"""

import argparse
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from codedsi_jax import load_dsi


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", help="with an encoder as its backbone")
    parser.add_argument("queries", nargs="+")
    parser.add_argument("--export", metavar="FOLDER", help="for SentenceTransformer(FOLDER)")
    options = parser.parse_args()
    dsi = load_dsi(options.index)

    symbols, logit_QxC = dsi.logit_array(options.queries)
    for query, logit_C in zip(options.queries, logit_QxC, strict=True):
        print(f"{query}: the best first symbol is {symbols[logit_C.argmax()]}, at {logit_C.max():.3f}")

    token_QxL, mask_QxL = dsi.tokenize(options.queries)
    first_QxC, _ = dsi.trie.children(np.zeros(len(token_QxL), int), len(symbols))  # Node 0 is the root.

    def best_logits(model: Any) -> jax.Array:
        return model(token_QxL, mask_QxL, first_QxC).max(axis=1).sum()

    total, gradients = nnx.value_and_grad(best_logits)(dsi.model)
    print(
        f"the best logits add up to {total:.3f}, with a gradient of length {optax.tree.norm(gradients):.3f}"
    )

    if options.export:
        dsi.export_backbone(options.export)


if __name__ == "__main__":
    main()

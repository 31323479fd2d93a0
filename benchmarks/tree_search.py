"""The tree's search against exact top-k over the same synthetic vectors, one encoded query at a time."""

import argparse
import functools
import itertools

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import numpy as np

from codedsi_jax.encoding.pooling import unit
from codedsi_jax.encoding.top_k import Vectors
from codedsi_jax.lexical.postings import Postings, bm25_weights
from codedsi_jax.methods.settings import TreeSettings
from codedsi_jax.prefix_tree.docids import wide_docids
from codedsi_jax.prefix_tree.planning import Planner
from codedsi_jax.prefix_tree.search import TreeSearch
from codedsi_jax.prefix_tree.tree import Embeddings, Tree
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import load_values

WIDTH = 384
QUERIES = 16
K = 10
WORDS = ["".join(letters) for letters in itertools.product("bcfghjkmnpqrvwxz", repeat=4)]  # Their own stems.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--levels", type=int, default=6, help="the corpus has 10 to this power documents")
    levels = parser.parse_args().levels
    rng = np.random.default_rng(0)
    settings = read(TreeSettings, load_values("tree"))

    leaf_NxD = np.zeros((1, WIDTH), np.float32)  # Each node has ten children scattered around it.
    for level in range(1, levels + 1):
        leaf_NxD = np.repeat(leaf_NxD, 10, axis=0) + rng.standard_normal((10**level, WIDTH), np.float32)
    leaf_NxD = unit(leaf_NxD)
    wanted = rng.choice(len(leaf_NxD), QUERIES)
    word_NxL = (len(WORDS) ** rng.random((len(leaf_NxD), 16))).astype(int) - 1  # By Zipf's law.
    query_QxD = unit(leaf_NxD[wanted] + unit(rng.standard_normal((QUERIES, WIDTH), np.float32)))
    texts = [" ".join(WORDS[word] for word in word_NxL[number, :8]) for number in wanted]

    weigh = functools.partial(bm25_weights, settings.bm25)
    postings = Postings.build(([WORDS[word] for word in row.tolist()] for row in word_NxL), weigh)
    docids = wide_docids(leaf_NxD, settings.symbols, settings.seed)
    tree = Tree.over(docids, Embeddings(leaf_NxD, np.zeros(len(leaf_NxD), np.float32)), query_QxD)
    search = TreeSearch(tree, Planner(postings.heaviest_first(), settings.lexical_weight), settings.beams)
    vectors = Vectors(leaf_NxD)
    runners = {
        "tree": lambda: [search(texts[n : n + 1], query_QxD[n : n + 1], K)[0][0, 0] for n in range(QUERIES)],
        "exact": lambda: [vectors.search(query_QxD[n : n + 1], K)[0][0, 0] for n in range(QUERIES)],
    }
    seconds = measure.race(runners)
    for name, run in runners.items():
        found = np.sum(np.array(run()) == wanted)
        print(f"{name}: {1000 * seconds[name] / QUERIES:.1f} ms a query; {found} of {QUERIES} answers first")
    print(f"{len(leaf_NxD)} documents: {seconds['exact'] / seconds['tree']:.0f}x")


if __name__ == "__main__":
    main()

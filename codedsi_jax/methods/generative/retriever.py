"""Opens a `generative` index. With an encoder as its backbone, one search needs no JAX."""

from pathlib import Path

from codedsi_jax.lexical.postings import Postings
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.protocol import Retriever
from codedsi_jax.methods.stored_encoder import BACKBONE, ENCODER, T5_DESCRIPTION
from codedsi_jax.methods.tree_retriever import load_tree
from codedsi_jax.prefix_tree.planning import Planner
from codedsi_jax.prefix_tree.tree import Tree


def load(folder: Path, settings: GenerativeSettings, *, for_one_query: bool = False) -> Retriever:
    if (folder / T5_DESCRIPTION).is_file():
        from codedsi_jax.methods.generative.t5.student import T5Student  # It imports JAX.

        planner = Planner(Postings.load(folder), settings.lexical_weight)
        return T5Student.load(folder, Tree.load(folder), settings).retriever(planner, settings.beams)
    encoder = BACKBONE if (folder / BACKBONE).is_dir() else ENCODER
    return load_tree(folder, encoder, settings, for_one_query=for_one_query, has_planned_logits=False)

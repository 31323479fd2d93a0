"""Any encoder as the backbone of `generative`. Trained, it is searched with as the default's encoder is."""

import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from flax import nnx

from codedsi_jax.encoding.embedder import Dense, Embedder
from codedsi_jax.encoding.export import export_embedder
from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.generative.teacher import Examples, tokens_of
from codedsi_jax.methods.stored_encoder import BACKBONE
from codedsi_jax.methods.tree_retriever import TreeRetriever
from codedsi_jax.models.families import Static
from codedsi_jax.models.layers import TABLE, Embedding, Frozen, Linear
from codedsi_jax.models.state import from_arrays
from codedsi_jax.models.weights.tensor_files import publish_model
from codedsi_jax.prefix_tree.model import EncoderDsi
from codedsi_jax.prefix_tree.planning import Planner
from codedsi_jax.prefix_tree.search import TreeSearch
from codedsi_jax.prefix_tree.tree import Tree
from codedsi_jax.training.step import embedding_owners

_MOST_FITTED = 10_000  # Queries.
_RIDGE = 1e-3  # As a share of the inputs' mean square.


@dataclasses.dataclass(frozen=True)
class EncoderStudent:
    embedder: Embedder
    tree: Tree
    settings: GenerativeSettings
    read: str  # Which queries the backbone learns from: `all`, `real` or `none`.
    is_foreign: bool  # It is not the encoder that made the documents' vectors.
    is_changed: bool = False

    @property
    def longest(self) -> int:
        """Training cuts a query short. A search reads as much of it as the encoder does."""
        length = self.settings.query_length + self.embedder.added_count("query")
        return min(length, self.embedder.length("query"))

    @property
    def vector_weight(self) -> float:
        return self.settings.teacher.vector_weight if self.is_foreign else 0

    def tokenize(self, queries: Iterable[str]) -> Tokens:
        return _with(self.embedder, query_length=self.longest).tokenize(queries, "query")

    def started(self, examples: Examples) -> "EncoderStudent":
        """A foreign encoder gains a last layer, which a regression aims at the teacher's vectors."""
        if not self.is_foreign:
            return self
        rows = examples.sample(_MOST_FITTED, self.settings.seed)
        own_QxD = _with(self.embedder, normalize=False).embed_tokens(tokens_of(rows), "query").astype(float)
        gram_DxD = own_QxD.T @ own_QxD
        gram_DxD += _RIDGE * np.mean(own_QxD**2) * len(gram_DxD) * np.eye(len(gram_DxD))
        kernel_DxE = np.linalg.solve(gram_DxD, own_QxD.T @ rows["vector_E"])
        return self.with_last_layer(kernel_DxE.astype(np.float32))

    def with_last_layer(self, kernel_DxE: np.ndarray) -> "EncoderStudent":
        encoder = nnx.clone(self.embedder.encoder)
        inputs, outputs = kernel_DxE.shape
        make = functools.partial(Linear, inputs, outputs, encoder.dtype)
        encoder.dense.append(Dense(from_arrays(make, {"kernel": kernel_DxE}), tanh=False))
        return dataclasses.replace(
            self, embedder=dataclasses.replace(self.embedder, encoder=encoder), is_changed=True
        )

    def trainable(self) -> EncoderDsi:
        """A transformer keeps its tokens' embeddings, most of which no query would reach."""
        if self.read == "none":
            return EncoderDsi(None, 0, self.tree)
        encoder = nnx.clone(self.embedder.encoder)
        for owner in embedding_owners(encoder, Embedding):
            if not isinstance(owner, Static):
                owner.embed.table = Frozen(owner.embed.table.get_value(), axes=TABLE)
        return EncoderDsi(encoder, self.embedder.skip("query"), self.tree)

    def after_training(self, model: EncoderDsi) -> "EncoderStudent":
        tree = model.head.added_to(self.tree)
        if model.encoder is None:
            return dataclasses.replace(self, tree=tree)
        embedder = dataclasses.replace(self.embedder, encoder=model.encoder)
        return dataclasses.replace(self, embedder=embedder, tree=tree, is_changed=True)

    def retriever(self, planner: Planner, beams: int) -> TreeRetriever:
        return TreeRetriever(self.embedder, TreeSearch(self.tree, planner, beams))

    def save(self, folder: Path) -> None:
        """All hosts hand over their shards of the backbone. The tree is saved apart."""
        if self.is_changed:
            publish_model(folder / BACKBONE, functools.partial(export_embedder, self.embedder))


def _with(embedder: Embedder, **changes: object) -> Embedder:
    return dataclasses.replace(embedder, conventions=dataclasses.replace(embedder.conventions, **changes))  # type: ignore[arg-type]

"""Search code in plain language. These names are the public API; the subpackages are private.

Each is imported when it is first used, so that a program which needs no model does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

_MODULES = {
    # Searching
    "Document": "corpus.records",
    "Hit": "search.records",
    "Index": "search.index",
    "InputError": "errors",
    "Query": "corpus.records",
    "StyleSimilarity": "generation.cssim",
    "TrainingError": "errors",
    "build_index": "api.indexes",
    "cssim": "generation.cssim",
    "evaluate": "evaluation.scoring",
    "index_vectors": "api.indexes",
    "load_config": "settings.load",
    "open_index": "search.index",
    "read_corpus": "corpus.documents",
    "read_queries": "corpus.queries",
    "update_index": "api.indexes",
    # Research
    "Augmentation": "contrastive.augment",
    "Beams": "decoding.beam",
    "DSI": "api.dsi",
    "Encoder": "api.encoders",
    "Trie": "decoding.trie",
    "augment": "contrastive.augment",
    "beam_search": "decoding.beam",
    "build_trie": "api.tries",
    "info_nce": "contrastive.losses",
    "load_dsi": "api.dsi",
    "load_encoder": "api.encoders",
    "mteb_model": "evaluation.mteb",
    "multi_view_info_nce": "contrastive.losses",
    "soft_weights": "contrastive.losses",
    "train_encoder": "api.encoders",
    # Extending
    "Backbone": "models.families",
    "EncoderFamily": "models.families",
    "Method": "methods.protocol",
    "Retriever": "methods.protocol",
    "Setting": "settings.declare",
    "register_dataset": "api.extend",
    "register_docids": "api.extend",
    "register_encoder": "api.extend",
    "register_loss": "api.extend",
    "register_method": "api.extend",
    "register_stage": "api.extend",
}

__all__ = list(_MODULES)

if TYPE_CHECKING:  # The same names, for type checkers and editors.
    from codedsi_jax.api.dsi import DSI as DSI
    from codedsi_jax.api.dsi import load_dsi as load_dsi
    from codedsi_jax.api.encoders import Encoder as Encoder
    from codedsi_jax.api.encoders import load_encoder as load_encoder
    from codedsi_jax.api.encoders import train_encoder as train_encoder
    from codedsi_jax.api.extend import register_dataset as register_dataset
    from codedsi_jax.api.extend import register_docids as register_docids
    from codedsi_jax.api.extend import register_encoder as register_encoder
    from codedsi_jax.api.extend import register_loss as register_loss
    from codedsi_jax.api.extend import register_method as register_method
    from codedsi_jax.api.extend import register_stage as register_stage
    from codedsi_jax.api.indexes import build_index as build_index
    from codedsi_jax.api.indexes import index_vectors as index_vectors
    from codedsi_jax.api.indexes import update_index as update_index
    from codedsi_jax.api.tries import build_trie as build_trie
    from codedsi_jax.contrastive.augment import Augmentation as Augmentation
    from codedsi_jax.contrastive.augment import augment as augment
    from codedsi_jax.contrastive.losses import info_nce as info_nce
    from codedsi_jax.contrastive.losses import multi_view_info_nce as multi_view_info_nce
    from codedsi_jax.contrastive.losses import soft_weights as soft_weights
    from codedsi_jax.corpus.documents import read_corpus as read_corpus
    from codedsi_jax.corpus.queries import read_queries as read_queries
    from codedsi_jax.corpus.records import Document as Document
    from codedsi_jax.corpus.records import Query as Query
    from codedsi_jax.decoding.beam import Beams as Beams
    from codedsi_jax.decoding.beam import beam_search as beam_search
    from codedsi_jax.decoding.trie import Trie as Trie
    from codedsi_jax.errors import InputError as InputError
    from codedsi_jax.errors import TrainingError as TrainingError
    from codedsi_jax.evaluation.mteb import mteb_model as mteb_model
    from codedsi_jax.evaluation.scoring import evaluate as evaluate
    from codedsi_jax.generation.cssim import StyleSimilarity as StyleSimilarity
    from codedsi_jax.generation.cssim import cssim as cssim
    from codedsi_jax.methods.protocol import Method as Method
    from codedsi_jax.methods.protocol import Retriever as Retriever
    from codedsi_jax.models.families import Backbone as Backbone
    from codedsi_jax.models.families import EncoderFamily as EncoderFamily
    from codedsi_jax.search.index import Index as Index
    from codedsi_jax.search.index import open_index as open_index
    from codedsi_jax.search.records import Hit as Hit
    from codedsi_jax.settings.declare import Setting as Setting
    from codedsi_jax.settings.load import load_config as load_config
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__

"""The settings that several parts of the package read."""

from codedsi_jax.settings.declare import DTYPES, LARGEST_INT
from codedsi_jax.settings.extensions import Kind
from codedsi_jax.settings.groups import also, group, setting

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
METHODS = ("tree", "codedsi", "generative", "dense", "hybrid", "bm25", "tfidf")


@group
class CommonSettings:
    """Other groups take the ones that they need, with `also`."""

    method: str = setting("method", "tree", choices=(*METHODS, "gift"), extended_by=Kind.METHOD)
    """The search method. `gift` builds no index."""
    model: str = setting("model", MINILM, names="model")
    """The pretrained model: its name on the hub, or its folder."""
    seed: int = setting("seed", 0, least=0, most=LARGEST_INT)
    """The seed of clustering, batches, dropout and sampling."""
    valid_queries: str = setting("data.valid_queries", "", names="source")
    """A queries file with answers, on which `hybrid` and every DSI that trains check themselves."""
    pseudo_count: int = setting("pseudo.count", 12, least=0, most=1000)
    """How many queries to train on are made from each function's words."""
    beams: int = setting("search.beams", 100, least=1, most=10_000, at_search=True, affects_training=False)
    """How many docids a DSI's beam search keeps at each step. Asking for more results widens it."""
    dtype: str = setting(
        "search.dtype", "auto", choices=("auto", *DTYPES), at_search=True, affects_training=False
    )
    """The type that encoding and search compute in. `auto` is bfloat16 on an accelerator, and for a large
    corpus on a CPU that gains from it. Otherwise it is float32."""


@group
class MeshSettings:
    data: int | None = setting("mesh.data", None, least=1, affects_training=False)
    """How many copies of the model share a batch. If unset, it takes the devices left."""
    fsdp: int = setting("mesh.fsdp", 1, least=1, affects_training=False)
    """How many devices share the weights, and also the batch."""
    tensor: int = setting("mesh.tensor", 1, least=1, affects_training=False)
    """How many devices share each matrix product."""


@group
class LoraSettings:
    rank: int = setting("lora.rank", 0, least=0, most=4096)
    """The rank of the adapters of GiFT or a dual encoder. 0 trains all weights."""
    alpha: float = setting("lora.alpha", 32.0, least=1e-6)
    """An adapter's output is scaled by this over the rank."""
    seed: int = also("seed")

"""The settings of `generative`."""

from codedsi_jax.prefix_tree.settings import PrefixTreeSettings
from codedsi_jax.settings.groups import also, group, nested, setting
from codedsi_jax.training.settings import TrainSettings


@group
class TeacherSettings:
    source: str = setting("teacher.source", "", names="source")
    """An index or a TREC run to learn from. If empty, the teacher is the method `tree`."""
    depth: int = setting("teacher.depth", 32, least=1, most=1000)
    """How many of its best documents are kept for a query."""
    sharpness: float = setting("teacher.sharpness", 1.5, least=0)
    """The teacher's scores times this are its logits."""
    share: float = setting("teacher.share", 0.8, least=0, most=1)
    """The teacher's share of a made-up query's target. The rest is its function's."""
    real_share: float = setting("teacher.real_share", 0.4, least=0, most=1)
    """The teacher's share of a real query's target."""
    vector_weight: float = setting("teacher.vector_weight", 10.0, least=0)
    """What the distance from `docids.encoder`'s vector of a query adds to the loss. With 0, the model does
    not start from those vectors either."""


@group
class GenerativeSettings(PrefixTreeSettings):
    decoder_layers: int = setting("dsi.decoder_layers", 1, least=1)
    """How many of the T5's first decoder layers are used."""
    real_repeats: int = setting("dsi.real_repeats", 4, least=1, most=1000)
    """How many times an epoch has each real query."""
    teacher: TeacherSettings = nested(TeacherSettings)
    train: TrainSettings = nested(TrainSettings)
    model: str = also("model")
    docid_encoder: str = also("docids.encoder")
    query_length: int = also("dsi.query_length")
    replay: bool = also("dsi.replay")
    pseudo_count: int = also("pseudo.count")
    valid_queries: str = also("data.valid_queries")

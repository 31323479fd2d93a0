"""From samples to a fine-tuned model."""

from collections.abc import Sequence

from ml_collections import ConfigDict

from codedsi_jax.generation.dialect import Dialect
from codedsi_jax.generation.gift.task import CompletionTask
from codedsi_jax.models import lora
from codedsi_jax.models.llama.checkpoint import export_llama, load_llama
from codedsi_jax.models.weights.files import model_folder
from codedsi_jax.models.weights.tensor_files import publish_model
from codedsi_jax.parallel.mesh import batch_shards, make_mesh
from codedsi_jax.storage import Place
from codedsi_jax.training.loop import train

MODEL = "model"


def fine_tune(pairs: Sequence[tuple[str, str]], config: ConfigDict, workdir: Place) -> None:
    """Starts from `config.model`, and leaves a folder that transformers loads as `workdir/model`."""
    mesh = make_mesh(config)
    source = model_folder(config.model)
    dialect = Dialect(source)
    model = load_llama(source, config.train.dtype)
    task = CompletionTask([dialect.example(*pair) for pair in pairs], config, batch_shards(mesh))
    if config.lora.rank:
        lora.adapt(model, config.lora.rank, config.lora.alpha, config.seed)
    model = train(model, task, config, mesh, workdir)
    lora.merge(model)
    publish_model(workdir / MODEL, lambda draft: export_llama(model, source, draft))

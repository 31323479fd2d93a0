"""Fine-tuning a language model on prompts and their completions."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from codedsi_jax.encoding.packing import Layout, LengthBuckets
from codedsi_jax.errors import InputError
from codedsi_jax.generation.local import Dialect
from codedsi_jax.generation.settings import GiftSettings
from codedsi_jax.models import lora
from codedsi_jax.models.llama.checkpoint import export_llama, load_llama
from codedsi_jax.models.llama.model import Llama
from codedsi_jax.models.weights.files import model_folder
from codedsi_jax.models.weights.tensor_files import publish_model
from codedsi_jax.parallel.mesh import Mine, batch_shards, make_mesh
from codedsi_jax.storage import Place
from codedsi_jax.training.loop import train
from codedsi_jax.training.workdir import MODEL

log = logging.getLogger(__name__)

Example = tuple[Sequence[int], int]  # Tokens, and how many of them are the prompt.

# Examples share a row while attention over it stays cheap.
_ROW_LENGTH = 1024
_MOST_PER_ROW = 4


class Batch(NamedTuple):
    token_BxL: np.ndarray
    segment_BxL: np.ndarray
    weight_BxL: np.ndarray  # Of each token as a target: 0 for prompts and padding.


class CompletionTask:
    """The mean cross-entropy of the completions' tokens, the end token included."""

    accumulates = False
    vocabulary = np.arange(0)  # A Llama trains its whole table.

    def __init__(self, examples: Sequence[Example], settings: GiftSettings, shards: int) -> None:
        limit = settings.length
        fitting = [(tokens, prompt) for tokens, prompt in examples if len(tokens) <= limit]
        if not fitting:
            raise InputError(f"no example fits in config.gift.length, which is {limit} tokens")
        if too_long := len(examples) - len(fitting):  # Cut short, they would teach code that does not end.
            log.warning("%d examples are longer than %d tokens, and are left out", too_long, limit)
        self._tokens = [np.array(tokens, np.int32) for tokens, _ in fitting]
        self._lengths = np.array([len(tokens) for tokens, _ in fitting])
        # The first token follows nothing, so it is never a target.
        self._prompt_lengths = np.array([max(prompt, 1) for _, prompt in fitting])
        self._buckets = LengthBuckets(self._lengths, settings.train.batch_size, [settings.train.seed])
        self._parts = settings.train.accumulation
        per_row = np.clip(_ROW_LENGTH // self._lengths.mean(), 1, _MOST_PER_ROW)
        self._layout = Layout.plan(self._buckets.widths, shards * self._parts, int(per_row))
        self.steps = settings.train.step_count(len(fitting))

    def batch(self, step: int, mine: Mine = np.arange) -> Batch:
        numbers = self._buckets.draw(step)
        lengths = self._lengths[numbers]
        prompt_lengths = self._prompt_lengths[numbers]
        layout = self._layout.own(mine)
        token_BxL, segment_BxL = layout.pack(lambda slot: [self._tokens[numbers[slot]]])
        is_target_BxL, _ = layout.pack(lambda slot: [np.arange(lengths[slot]) >= prompt_lengths[slot]])
        # The step averages over its parts, and this makes that the mean over all the batch's targets.
        weight = self._parts / np.sum(lengths - prompt_lengths)
        return Batch(token_BxL, segment_BxL, np.where(is_target_BxL, weight, 0).astype(np.float32))

    def tokens(self, step: int) -> int:
        return int(self._lengths[self._buckets.draw(step)].sum())

    def loss(self, model: Llama, batch: Batch, key: jax.Array) -> jax.Array:
        token_BxL, segment_BxL, weight_BxL = map(jnp.asarray, batch)
        logit_BxLxV = model.logits(model(token_BxL, segment_BxL))
        next_token_BxL = jnp.roll(token_BxL, -1, axis=1)
        loss_BxL = optax.softmax_cross_entropy_with_integer_labels(logit_BxLxV, next_token_BxL)
        return jnp.sum(loss_BxL * jnp.roll(weight_BxL, -1, axis=1))


def fine_tune(pairs: Sequence[tuple[str, str]], settings: GiftSettings, workdir: Place) -> None:
    """Starts from `settings.model`, and leaves a folder that transformers loads as `workdir/model`."""
    mesh = make_mesh(settings.train)
    source = model_folder(settings.model)
    dialect = Dialect(source)
    model = load_llama(source, settings.train.dtype)
    task = CompletionTask([dialect.example(*pair) for pair in pairs], settings, batch_shards(mesh))
    if settings.lora:
        lora.adapt(model, settings.lora)
    model = train(model, task, settings.train, mesh, workdir)
    lora.merge(model)
    publish_model(workdir / MODEL, lambda draft: export_llama(model, source, draft))

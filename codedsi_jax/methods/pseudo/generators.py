"""Pseudo-queries from a T5 or a chat model that describes code, as in DSI-QG (Zhuang et al. 2022)."""

import functools
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.corpus.records import Document, Generated
from codedsi_jax.generation.cache import open_generator
from codedsi_jax.generation.requests import Request, Sampling
from codedsi_jax.models.batches import by_length, map_batches
from codedsi_jax.models.llama.checkpoint import GENERATORS
from codedsi_jax.models.resume import in_slices
from codedsi_jax.models.state import for_inference, jit_method
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.models.t5.sampling import sample
from codedsi_jax.models.tokenizer import Tokenizer
from codedsi_jax.models.weights.files import model_folder, read_json, reading
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.parallel.inference import is_cpu
from codedsi_jax.parallel.mesh import devices, own_devices
from codedsi_jax.progress import Advance
from codedsi_jax.settings.load import load_config
from codedsi_jax.storage import Place

_CODE_LENGTH = 240
_QUERY_LENGTH = 24
_TOP_TOKENS = 10
_CODE_CHARACTERS = 2000
_INSTRUCTION = "Write a short search query that this code answers. Reply with the query alone.\n\n"


def written_queries(documents: Sequence[Document], config: ConfigDict, workdir: Place) -> Generated:
    path = model_folder(config.pseudo.generator, weights=False) / "config.json"
    with reading(path):
        is_chat_model = read_json(path).get("model_type") in GENERATORS
    return _from_chat_model(documents, config) if is_chat_model else _from_t5(documents, config, workdir)


def _from_chat_model(documents: Sequence[Document], config: ConfigDict) -> Generated:
    """The cache of generations lets this resume."""
    count = config.pseudo.generated
    own = load_config(
        "dsi", {"generator.model": config.pseudo.generator, "generator.dtype": search_dtype(config)}
    )
    own.generator.batch_size *= len(devices())
    instruction = config.pseudo.generator_prompt or _INSTRUCTION
    chats = ((("user", instruction + document.code[:_CODE_CHARACTERS]),) for document in documents)
    requests = [Request(chat, number) for chat in chats for number in range(count)]
    sampling = Sampling(_QUERY_LENGTH, own.generator.temperature, own.generator.top_p, config.seed)
    replies = open_generator(own)(requests, sampling, "generating queries")
    lines = [reply.text.strip().partition("\n")[0].strip('"` ') for reply in replies]
    return [lines[start : start + count] for start in range(0, len(lines), count)]


def _from_t5(documents: Sequence[Document], config: ConfigDict, workdir: Place) -> Generated:
    settings = config.pseudo
    folder = model_folder(settings.generator)
    dtype = search_dtype(config)
    model = for_inference(load_t5(folder, dtype), dtype)
    tokenizer = Tokenizer.load(folder, model.config.vocabulary)
    seeded = jit_method(model, sample, np.uint32(config.seed), devices=own_devices())
    jitted = functools.partial(seeded, count=settings.generated, length=_QUERY_LENGTH, top=_TOP_TOKENS)
    rows = (8 if is_cpu() else 128) * len(own_devices())

    def generate(texts: Sequence[str], advance: Advance) -> np.ndarray:
        tokens = tokenizer.encode(texts, _CODE_LENGTH)
        return map_batches(jitted, len(texts), by_length(tokens, rows), advance)

    texts = [settings.generator_prompt + document.code for document in documents]
    token_NxGxL = in_slices(generate, texts, "generating queries", workdir / "generated")
    return [tokenizer.decode(token_GxL.tolist()) for token_GxL in token_NxGxL]

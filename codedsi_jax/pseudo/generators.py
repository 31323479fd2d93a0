"""Pseudo-queries from a T5 or a chat model that describes code, as in DSI-QG (Zhuang et al. 2022)."""

import functools
from collections.abc import Sequence

import numpy as np

from codedsi_jax.corpus.records import Document, Generated
from codedsi_jax.encoding.batches import by_length, map_batches
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.generation.cache import open_generator
from codedsi_jax.generation.requests import Request, Sampling
from codedsi_jax.generation.settings import GeneratorSettings, QueryWriterSettings
from codedsi_jax.models.llama.checkpoint import GENERATORS
from codedsi_jax.models.state import for_inference, jit_method
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.models.t5.sampling import sample
from codedsi_jax.models.weights.files import model_folder, read_json, reading
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.parallel.inference import is_cpu
from codedsi_jax.parallel.mesh import devices, own_devices
from codedsi_jax.progress import Advance
from codedsi_jax.storage import Place
from codedsi_jax.storage.kept import in_slices

_CODE_LENGTH = 240
_QUERY_LENGTH = 24
_TOP_TOKENS = 10
_CODE_CHARACTERS = 2000
_INSTRUCTION = "Write a short search query that this code answers. Reply with the query alone.\n\n"


def written_queries(
    documents: Sequence[Document], settings: QueryWriterSettings, workdir: Place
) -> Generated:
    path = model_folder(settings.model, weights=False) / "config.json"
    with reading(path):
        is_chat_model = read_json(path).get("model_type") in GENERATORS
    return _from_chat_model(documents, settings) if is_chat_model else _from_t5(documents, settings, workdir)


def _from_chat_model(documents: Sequence[Document], settings: QueryWriterSettings) -> Generated:
    """The cache of generations lets this resume."""
    count = settings.count
    generator = GeneratorSettings(
        model=settings.model,
        dtype=search_dtype(settings.dtype),
        batch_size=GeneratorSettings.batch_size * len(devices()),
    )
    instruction = settings.prompt or _INSTRUCTION
    chats = ((("user", instruction + document.code[:_CODE_CHARACTERS]),) for document in documents)
    requests = [Request(chat, number) for chat in chats for number in range(count)]
    sampling = Sampling(_QUERY_LENGTH, generator.temperature, generator.top_p, settings.seed)
    replies = open_generator(generator)(requests, sampling, "generating queries")
    lines = [reply.text.strip().partition("\n")[0].strip('"` ') for reply in replies]
    return [lines[start : start + count] for start in range(0, len(lines), count)]


def _from_t5(documents: Sequence[Document], settings: QueryWriterSettings, workdir: Place) -> Generated:
    folder = model_folder(settings.model)
    dtype = search_dtype(settings.dtype)
    model = for_inference(load_t5(folder, dtype), dtype)
    tokenizer = Tokenizer.load(folder, model.config.vocabulary)
    seeded = jit_method(model, sample, np.uint32(settings.seed), devices=own_devices())
    jitted = functools.partial(seeded, count=settings.count, length=_QUERY_LENGTH, top=_TOP_TOKENS)
    rows = (8 if is_cpu() else 128) * len(own_devices())

    def generate(texts: Sequence[str], advance: Advance) -> np.ndarray:
        tokens = tokenizer.encode(texts, _CODE_LENGTH)
        return map_batches(jitted, len(texts), by_length(tokens, rows), advance)

    texts = [settings.prompt + document.code for document in documents]
    token_NxGxL = in_slices(generate, texts, "generating queries", workdir / "generated")
    return [tokenizer.decode(token_GxL.tolist()) for token_GxL in token_NxGxL]

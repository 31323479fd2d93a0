"""The default generator: a Llama or a Qwen in this process."""

import dataclasses
import functools
import struct
from collections.abc import Iterator, Sequence

from ml_collections import ConfigDict

from codedsi_jax.corpus.digests import digest_of, file_digest
from codedsi_jax.generation.dialect import Dialect
from codedsi_jax.generation.requests import CUT_OFF, TOO_LONG, Generation, Request, Sampling
from codedsi_jax.models.llama.checkpoint import llama_config, load_llama
from codedsi_jax.models.llama.sampling import Decoded, Job, Sampler
from codedsi_jax.models.weights.files import model_folder
from codedsi_jax.parallel.mesh import make_mesh


class LocalGenerator:
    """Loads its weights when it first has to generate."""

    def __init__(self, model: str, config: ConfigDict) -> None:
        self._settings = config.generator
        self._mesh = make_mesh(config, batch="generator")
        self._folder = model_folder(model)
        self._context = llama_config(self._folder, self._settings.dtype).max_length

    @functools.cached_property
    def identity(self) -> str:
        suffixes = (".json", ".jinja", ".safetensors", ".bin")
        files = sorted(path for path in self._folder.iterdir() if path.suffix in suffixes)
        return digest_of(text.encode() for text in (self._settings.dtype, *map(file_digest, files)))

    @functools.cached_property
    def _dialect(self) -> Dialect:
        return Dialect(self._folder)

    @functools.cached_property
    def _sampler(self) -> Sampler:
        dtype = self._settings.dtype
        return Sampler(load_llama(self._folder, dtype, dtype), self._mesh, self._settings.batch_size)

    def generate(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[tuple[int, Generation]]:
        dialect = self._dialect
        jobs = []
        places = []  # Of each job's request.
        for place, request in enumerate(requests):
            prompt = dialect.encode(request.prompt) or dialect.ends[:1]
            room = self._context - len(prompt)
            if room < 1:
                yield place, Generation("", fault=TOO_LONG)
                continue
            random_key = struct.unpack("<2I", sampling.key(request)[:8])
            jobs.append(Job(tuple(prompt), random_key, min(room, sampling.most_tokens)))
            places.append(place)
        if not jobs:
            return
        in_chat = dataclasses.replace(sampling, stop=sampling.stop + dialect.chat_stop)

        def read(sample: Decoded) -> tuple[str, bool]:
            """The text so far, and whether it has come to its end."""
            count = next((n for n, token in enumerate(sample.tokens) if token in dialect.ends), None)
            text = dialect.decode(jobs[sample.job].prompt, sample.tokens[:count])
            request = requests[places[sample.job]]
            end = sampling.end(text) if isinstance(request.prompt, str) else in_chat.end(text)
            return text[:end], count is not None or end < len(text)

        for sample in self._sampler(jobs, sampling.temperature, sampling.top_p, lambda each: read(each)[1]):
            text, is_whole = read(sample)
            count = dialect.count_tokens(jobs[sample.job].prompt, sample.tokens, len(text))
            fault = "" if is_whole else CUT_OFF
            yield places[sample.job], Generation(text, tuple(sample.logprobs[:count]), fault)

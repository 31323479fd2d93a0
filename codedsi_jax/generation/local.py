"""The default generator: a Llama or a Qwen in this process."""

import bisect
import dataclasses
import functools
import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from codedsi_jax.errors import InputError
from codedsi_jax.generation.requests import CUT_OFF, TOO_LONG, Generation, Request, Sampling, Turn
from codedsi_jax.generation.settings import GeneratorSettings
from codedsi_jax.models.llama.checkpoint import llama_config, load_llama
from codedsi_jax.models.llama.sampling import Decoded, Job, Sampler
from codedsi_jax.models.weights.files import model_folder, read_json, reading
from codedsi_jax.parallel.mesh import make_mesh
from codedsi_jax.storage.digests import digest_of, file_digest

_TRANSCRIPT_TURN = "\n\nUser:"


class Dialect:
    """How a language model's prompts are written as tokens, and its tokens read as text."""

    def __init__(self, folder: Path) -> None:
        import transformers  # Slow, and a run that finds everything in the cache does without it.

        def options(name: str) -> dict[str, Any]:
            return read_json(folder / name) if (folder / name).is_file() else {}

        with reading(folder / "tokenizer.json"):
            # Not `AutoTokenizer`, whose Llama class replaces the rules in DeepSeek-Coder's file with its own.
            self._tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        self._folder = folder
        self._backend = self._tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        # The special tokens that the tokenizer puts before any text.
        probe = self._backend.encode("a")
        self._opening = probe.ids[: probe.special_tokens_mask.index(0)]
        if options("tokenizer_config.json").get("add_bos_token"):
            self._opening = [self._tokenizer.bos_token_id]
        given = (options("config.json") | options("generation_config.json")).get("eos_token_id")
        ends = [self._tokenizer.eos_token_id, *(given if isinstance(given, list) else [given])]
        self.ends = [token for token in dict.fromkeys(ends) if token is not None]
        if not self.ends:
            raise InputError(f"{folder}: neither the tokenizer nor config.json names an end token")
        special = [each.content for each in self._backend.get_added_tokens_decoder().values() if each.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")  # `(?!)` matches nothing.
        self.chat_stop = () if self._tokenizer.chat_template else (_TRANSCRIPT_TURN,)

    def encode(self, prompt: str | tuple[Turn, ...]) -> list[int]:
        """A model with no chat template reads a chat as a transcript."""
        if isinstance(prompt, str):
            return self._opening + self._ids(self._as_text(prompt))
        if not self._tokenizer.chat_template:
            transcript = "".join(f"{role.title()}:\n{text}\n\n" for role, text in prompt)
            return self.encode(transcript + "Assistant:")
        messages = [{"role": role, "content": self._as_text(text)} for role, text in prompt]
        try:
            # Qwen3 would spend its tokens on thinking aloud.
            chat = self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except jinja2.TemplateError as error:
            raise InputError(f"{self._folder}: the chat template fails: {error}") from None
        return self._ids(chat)

    def example(self, prompt: str, completion: str) -> tuple[list[int], int]:
        """The tokens to train on, with the end token, and how many of them are the prompt's alone."""
        whole = self.encode(prompt + completion)
        shared = os.path.commonprefix([self.encode(prompt), whole])  # noqa: RUF071
        return [*whole, self.ends[0]], len(shared)

    def decode(self, prompt: Sequence[int], tokens: Sequence[int]) -> str:
        """SentencePiece drops a text's first space, so the prompt's last tokens stand before it."""
        before = self._backend.decode(prompt[-4:])
        return self._backend.decode([*prompt[-4:], *tokens])[len(before) :]

    def count_tokens(self, prompt: Sequence[int], tokens: Sequence[int], characters: int) -> int:
        """The fewest of `tokens` that spell so many characters."""

        def spelt_by(count: int) -> int:
            return len(self.decode(prompt, tokens[:count]))

        return bisect.bisect_left(range(len(tokens)), characters, key=spelt_by)

    def _as_text(self, text: str) -> str:
        """`<|im_end|>` in a user's code must not end the turn, so it gets a space."""
        valid = text.encode(errors="replace").decode()
        return self._special.sub(lambda match: f"{match[0][0]} {match[0][1:]}", valid)

    def _ids(self, text: str) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids


class LocalGenerator:
    """Loads its weights when it first has to generate."""

    def __init__(self, settings: GeneratorSettings) -> None:
        self._settings = settings
        self._mesh = make_mesh(settings)
        self._folder = model_folder(settings.model)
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

"""How a language model's prompts are written as tokens, and its tokens read as text."""

import bisect
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from codedsi_jax.errors import InputError
from codedsi_jax.generation.requests import Turn
from codedsi_jax.models.weights.files import read_json, reading

_PLAIN_TURN = "\n\nUser:"


class Dialect:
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
        self.chat_stop = () if self._tokenizer.chat_template else (_PLAIN_TURN,)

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

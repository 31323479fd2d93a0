"""How an encoder's conventions turn a query or some code into tokens."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from codedsi_jax.models.conventions import Conventions
from codedsi_jax.models.tokenizer import Tokenizer, Tokens

Side = Literal["query", "code"]


class Tokenizing:
    tokenizer: Tokenizer
    conventions: Conventions

    def tokenize(self, texts: Iterable[str], side: Side) -> Tokens:
        prefix, prompt = self.prompt(side)
        texts = (prompt + text for text in texts)
        texts = map(str.lower, texts) if self.conventions.lower_case else texts
        room = self.length(side) - len(prefix) - self.tokenizer.special_count
        return self.tokenizer.encode(texts, room, prefix)

    def tokenizing(self, side: Side) -> list[Any]:
        """All that decides what `tokenize` gives, as JSON values."""
        return [self.tokenizer.digest, self.prompt(side), self.length(side), self.conventions.lower_case]

    def length(self, side: Side) -> int:
        return self.conventions.query_length if side == "query" else self.conventions.code_length

    def prompt(self, side: Side) -> tuple[list[int], str]:
        """The special tokens that open a side's prompt, as UniXcoder has them, and the rest of it."""
        prompt = self.conventions.query_prompt if side == "query" else self.conventions.code_prompt
        prefix = []
        while name := re.match(r"<[^<>]+>", prompt):
            token = self.tokenizer.token(name[0])
            if token is None:
                break
            prefix.append(token)
            prompt = prompt[name.end() :]
        return prefix, prompt

    def skip(self, side: Side) -> int:
        """How many of a text's first tokens the pooling leaves out."""
        if self.conventions.pools_prompt or self.prompt(side) == ([], ""):
            return 0
        return len(self.tokenize([""], side)[0]) - 1

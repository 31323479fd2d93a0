"""Pseudo-queries that cost almost nothing: a function's name, identifiers, comments and strings as words."""

import dataclasses
import random
import re

from codedsi_jax.corpus.records import Document, first_paragraph
from codedsi_jax.methods.lexical.words import STOP_WORDS, words

_KEYWORDS = STOP_WORDS | frozenset(
    "any args async await begin bool case class cls const def do elif else elsif end except false "  # noqa: SIM905
    "final from func function import int kwargs lambda let new nil none null optional pass private public "
    "raise rescue return self static str true try unless var void when while yield".split()
)
_NAME_AFTER_KEYWORD = re.compile(r"\b(?:def|fn|function|func(?:\s*\([^()]*\))?)\s+(?:self\s*\.\s*)?(\w+)")
_NAME_BEFORE_BRACKET = re.compile(r"(?<![@\w.])(\w+)\s*\(")
_LITERALS = re.compile(r"(?:#|//)([^\n{]*)|/\*(.{0,500}?)\*/|\"([^\"\n]*)\"|'([^'\n]*)'", re.DOTALL)
_DOCSTRING = re.compile(r"""\)[^:()\n]*:\s*[rRuU]?("{3}|'{3})(.*?)\1""", re.DOTALL)

_CHARACTERS_READ = 4000
_IDENTIFIERS = 40
_FIRST_IDENTIFIERS = 12  # More of them in one query cost time to encode, and find no more.
_LITERAL_WORDS = 30
_DRAWN_WORDS = 6
_KEPT_SHARE = 0.7  # Of the name's words, in a random draw.


@dataclasses.dataclass(frozen=True)
class Wording:
    """The words of a function. Any part may be empty."""

    name: list[str]
    scope: list[str]  # The classes and functions that enclose it.
    identifiers: list[str]  # Each once, in order.
    prose: list[str]  # From comments, and from strings that read as sentences.

    @classmethod
    def of(cls, document: Document) -> "Wording":
        code = document.code[:_CHARACTERS_READ]
        name, scope = name_words(document)
        distinct = dict.fromkeys(word for word in words(code) if len(word) > 1 and not word.isdigit())
        literals = ("".join(groups) for groups in _LITERALS.findall(code))
        return cls(
            name=name,
            scope=scope,
            identifiers=[word for word in distinct if word not in _KEYWORDS and word not in name],
            prose=words(" ".join(text for text in literals if len(text.split()) >= 3)),
        )

    @property
    def title(self) -> str:
        parts = [*self.name, "of", "the", *self.scope] if self.scope else self.name
        return " ".join(parts)

    def fixed(self) -> list[str]:
        """From the name, from the identifiers, and from the prose. One that has nothing to say is empty."""
        parts = (self.identifiers[:_FIRST_IDENTIFIERS], self.prose[:_LITERAL_WORDS])
        return [self.title, *(" ".join(self.name + part) if part else "" for part in parts)]

    def queries(self, count: int, seed: int) -> list[str]:
        """Up to `count` distinct ones: the fixed ones, then random draws of words."""
        rng = random.Random(f"{seed} {self}")
        pool = self.scope + self.identifiers[:_IDENTIFIERS] + self.prose
        texts = self.fixed()
        for _ in range(count):
            of_name = [word for word in self.name if rng.random() < _KEPT_SHARE]
            others = rng.sample(pool, min(len(pool), _DRAWN_WORDS))
            texts.append(" ".join(of_name + others))
        distinct = dict.fromkeys(text for text in texts if text)
        return list(distinct)[:count]


def docstring_within(document: Document) -> list[str]:
    """For a corpus file's Python, which may hold a docstring that no field repeats. Empty if it has none."""
    found = None if document.kind else _DOCSTRING.search(document.code, 0, _CHARACTERS_READ)
    return [first_paragraph(found[2])] if found and found[2].strip() else []


def name_words(document: Document) -> tuple[list[str], list[str]]:
    """The words of a function's own name, and of its scope. With no name given, the code's first is taken."""
    qualified = document.name
    if not qualified:
        code = document.code[:_CHARACTERS_READ]
        found = _NAME_AFTER_KEYWORD.search(code) or _NAME_BEFORE_BRACKET.search(code)
        qualified = found[1] if found else ""
    *scope, name = re.split(r"\.|::|#", qualified)
    return words(name), words(" ".join(scope))

"""Pseudo-queries from a function's own words: as they are, or put into the frame of a real sentence."""

import ast
import collections
import dataclasses
import random
import re
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from codedsi_jax.corpus.lines import LazySequence
from codedsi_jax.corpus.records import Document, Generated, first_paragraph
from codedsi_jax.generation.settings import QueryWriterSettings
from codedsi_jax.lexical.words import STOP_WORDS, words
from codedsi_jax.storage import Place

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

GAP = ""  # In a frame, the place of a word of the function.

Frame = list[str]

_WORDS = re.compile(r"[a-z]+")
_SHORTEST = 4
_LONGEST = 14
_COMMON_WORDS = 60
_FRAMED_IDENTIFIERS = 30
_MOST_DRAWN = 4
_NAME_SHARE = 0.85  # How likely each word of the name is to be used.
_SCOPE_SHARE = 0.3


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


def library_descriptions() -> Iterator[str]:
    """Of the functions of the running Python's standard library."""
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef) and (docstring := ast.get_docstring(node)):
                yield first_paragraph(docstring)


def frames_of(descriptions: Iterable[str]) -> list[Frame]:
    """Each description's common words, with gaps for the rest. There is always one frame."""
    sentences = [_WORDS.findall(text.lower().split(". ")[0])[:_LONGEST] for text in descriptions]
    sentences = [sentence for sentence in sentences if len(sentence) >= _SHORTEST]
    counts = collections.Counter(word for sentence in sentences for word in sentence)
    common = {word for word, count in counts.most_common(_COMMON_WORDS) if count > 1}
    frames = [[word if word in common else GAP for word in sentence] for sentence in sentences]
    return [frame for frame in frames if GAP in frame] or [[GAP]]


def framed_queries(wording: Wording, frames: list[Frame], count: int, seed: int) -> list[str]:
    """Up to `count` distinct ones. The first is the function's name, with no frame.

    They read badly. But they teach a model which of a real query's words carry its meaning.
    """
    rng = random.Random(f"{seed} {wording}")
    texts = [wording.title]
    for _ in range(count):
        texts.append(_filled(rng.choice(frames), _drawn(wording, rng), rng))
    distinct = dict.fromkeys(text for text in texts if text)
    return list(distinct)[:count]


def _drawn(wording: Wording, rng: random.Random) -> list[str]:
    name = [word for word in wording.name if rng.random() < _NAME_SHARE]
    scope = wording.scope if rng.random() < _SCOPE_SHARE else []
    pool = wording.identifiers[:_FRAMED_IDENTIFIERS] + wording.prose[:_FRAMED_IDENTIFIERS]
    others = rng.sample(pool, min(len(pool), rng.randint(1, _MOST_DRAWN)))
    return name + scope + others


def _filled(frame: Frame, words: list[str], rng: random.Random) -> str:
    """The words keep their order. A gap takes any number of them, and none stays empty while they last."""
    if not words:
        return ""
    gaps = [place for place, word in enumerate(frame) if word == GAP]
    places = gaps[: len(words)] + rng.choices(gaps, k=max(len(words) - len(gaps), 0))
    parts = [[word] if word else [] for word in frame]
    for place, word in zip(sorted(places), words, strict=True):
        parts[place].append(word)
    return " ".join(word for part in parts for word in part)


def summary_of(document: Document) -> Sequence[str]:
    return (document.summary,) if document.summary else ()


def generate_queries(
    documents: Sequence[Document], settings: QueryWriterSettings | None, workdir: Place
) -> Generated:
    """Each document's summary, if it has one, and distinct queries from `config.pseudo.generator`."""
    summaries: Generated
    if isinstance(documents, LazySequence):
        summaries = documents.map(summary_of)
    else:
        summaries = [summary_of(document) for document in documents]
    if settings is None or not documents:
        return summaries
    from codedsi_jax.pseudo.generators import written_queries  # It imports JAX.

    queries = []
    for summary, written in zip(summaries, written_queries(documents, settings, workdir), strict=True):
        distinct = dict.fromkeys(text for text in [*summary, *written] if text)
        queries.append(list(distinct))
    return queries

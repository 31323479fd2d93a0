"""Splits code and queries into the words that BM25 matches."""

import functools
import threading
import unicodedata
from collections.abc import Callable
from typing import Any

import regex

_RUNS = regex.compile(r"\p{L}[\p{L}\p{M}]*|\d+")
_CASE_CHANGES = regex.compile(r"(?<=\P{Lu})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
# Scripts that put no spaces between words, and Korean, which joins particles to them.
_UNSPACED = regex.compile(
    r"((?:[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*)+)"
)

# Lucene's English stop words.
STOP_WORDS = frozenset(
    "a an and are as at be but by for if in into is it no not of on or such that the their then there "  # noqa: SIM905
    "these they this to was will with".split()
)

_STEMMER_LOCK = threading.Lock()  # A stemmer has state of its own.


@functools.cache
def _stemmer(*arguments: Any) -> Any:
    import Stemmer  # Only the methods that match words need it.

    return Stemmer.Stemmer(*arguments)


def composed(text: str) -> str:
    """One spelling for letters that have several, such as those with accents."""
    return unicodedata.normalize("NFKC", text)


def words(text: str) -> list[str]:
    """`parseHTTPBodies2` gives parse, http, bodies, 2."""
    return [word.lower() for run in _RUNS.findall(composed(text)) for word in _CASE_CHANGES.split(run)]


def stems(text: str) -> list[str]:
    """`parseHTTPBodies2(the_url)` gives pars, http, bodi, 2, url."""
    return [stem for run in _RUNS.findall(composed(text)) for stem in _stems_of_run(run)]


@functools.lru_cache(maxsize=2**17)
def _stems_of_run(run: str) -> tuple[str, ...]:
    """Where no space shows the words, each character and each pair of them stands for one."""
    parts = _UNSPACED.split(run)
    folded = (word.casefold() for part in parts[::2] if part for word in _CASE_CHANGES.split(part))
    pieces = [
        part[n : n + size] for part in parts[1::2] for size in (1, 2) for n in range(len(part) - size + 1)
    ]
    with _STEMMER_LOCK:
        return (
            *_stemmer("english", 0).stemWords([word for word in folded if word not in STOP_WORDS]),
            *pieces,
        )


# The two tokenisations of the GAR and ReCo experiments. Whole identifiers are close to Lucene's standard.
_WHOLE = regex.compile(r"\w+(?:(?:(?<=\p{L})[.:'](?=\p{L})|(?<=\d)[.,;'](?=\d))\w+)*")
_SPLIT = regex.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")


def _porter_stems(pattern: regex.Pattern, text: str) -> list[str]:
    found = (word.lower().removesuffix("'s") for word in pattern.findall(text))
    with _STEMMER_LOCK:
        return _stemmer("porter").stemWords(
            [word for word in found if word.strip("_") and word not in STOP_WORDS]
        )


SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "stems": stems,
    "whole": functools.partial(_porter_stems, _WHOLE),
    "split": functools.partial(_porter_stems, _SPLIT),
}

"""Splits code and queries into the words that BM25 matches."""

import functools
import re
import threading
import unicodedata

import Stemmer

_RUNS = re.compile(r"[^\W\d_]+|\d+")
_CASE_CHANGES = re.compile(r"(?<=[^A-Z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

# Lucene's English stop words.
STOP_WORDS = frozenset(
    "a an and are as at be but by for if in into is it no not of on or such that the their then there "  # noqa: SIM905
    "these they this to was will with".split()
)

_STEMMER = Stemmer.Stemmer("english", 0)
_STEMMER_LOCK = threading.Lock()  # A stemmer has state of its own.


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
    folded = (word.casefold() for word in _CASE_CHANGES.split(run))
    with _STEMMER_LOCK:
        return tuple(_STEMMER.stemWords([word for word in folded if word not in STOP_WORDS]))

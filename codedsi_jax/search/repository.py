"""The stage that knows a repository: it ranks the method's candidates again, by their files and names."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from codedsi_jax.corpus.catalog import Catalog, File, name_parts
from codedsi_jax.corpus.records import Document, Ranking, best_first
from codedsi_jax.corpus.source import kinds
from codedsi_jax.lexical.words import stems

# What each signal adds, in units of the candidates' range of scores. `experiments.fit_ranking` fits them.
WEIGHTS = {
    "name of the file": 0.3,
    "words of the path": 0.24,
    "support": 0.38,
    "size of the file": 0.19,
    "named definition": 0.19,
    "sideline": -0.46,
}
# What a hit loses for the first better hit of its file. Each further one costs less. More finds more files,
# and fewer of the functions within one.
REPEAT = 0.45

_SUPPORT_SHARPNESS = 4.0
_SHORTEST_PREFIX = 4
_IDENTIFIER = re.compile(r"[\w$]+")
_LOOKS_LIKE_CODE = re.compile(r"._|_.|.[A-Z]")


@dataclasses.dataclass(frozen=True)
class Candidates:
    """C runs over them, and Z over the signals of `WEIGHTS`."""

    score_C: np.ndarray  # The method's: 0 for the best, and not below -1.
    signal_CxZ: np.ndarray
    file_C: np.ndarray
    unit: float


def candidates(
    query: str, ranking: Ranking, catalog: Catalog, document_of: Callable[[int], Document]
) -> Candidates:
    numbers = [number for number, _ in ranking]
    raw_C = np.array([score for _, score in ranking])
    # A few candidates with much the same score must not be spread over the whole range.
    unit = max(float(np.ptp(raw_C)), abs(raw_C.max()) / 2) or 1.0
    score_C = (raw_C - raw_C.max()) / unit
    file_C = catalog.file_N[numbers]
    support_I = np.bincount(file_C, np.exp(_SUPPORT_SHARPNESS * score_C))
    size_I = np.log1p(np.bincount(catalog.file_N))
    size_I /= size_I.max()
    words = frozenset(stems(query))
    symbols = _symbols(query)
    rows = []
    for number, file_number in zip(numbers, file_C, strict=True):
        document = document_of(number)
        file = catalog.files[file_number]
        if aside := how_far_aside(document, file, words):
            rows.append([0, 0, 0, 0, 0, aside])  # A test's file is named after the code, and has many hits.
            continue
        in_name, in_path = _path_matches(file, words)
        is_named = document.kind in kinds.DEFINITIONS and name_parts(document.name or "")[-1] in symbols
        naming = 1 / len(query.split()) if is_named else 0
        support = support_I[file_number] / support_I.max()
        rows.append([in_name, in_path, support, size_I[file_number], naming, 0])
    return Candidates(score_C, np.array(rows, float), file_C, unit)


def adjusted(found: Candidates, weight_Z: np.ndarray, repeat: float) -> np.ndarray:
    score_C = found.score_C + found.signal_CxZ @ weight_Z
    better: collections.Counter[int] = collections.Counter()
    for place in np.argsort(-score_C, kind="stable"):
        score_C[place] -= repeat * np.log2(1 + better[found.file_C[place]])
        better[found.file_C[place]] += 1
    return score_C


def reranked(
    query: str, ranking: Ranking, catalog: Catalog, document_of: Callable[[int], Document]
) -> Ranking:
    """The scores stay on the method's scale."""
    if not ranking:
        return ranking
    found = candidates(query, ranking, catalog, document_of)
    top = max(score for _, score in ranking)
    score_C = top + found.unit * adjusted(found, np.array(list(WEIGHTS.values())), REPEAT)
    return best_first(zip((number for number, _ in ranking), score_C.tolist(), strict=True))


def _symbols(query: str) -> set[str]:
    """The query's words that are written as names are: `snake_case`, `camelCase`, or a capital within it."""
    words = _IDENTIFIER.findall(query)
    if len(words) == 1:
        return set(words)
    capitalised = {word for word in words[1:] if word[0].isupper()}
    return capitalised | {word for word in words if _LOOKS_LIKE_CODE.search(word)}


@functools.lru_cache(4096)
def _path_matches(file: File, words: frozenset[str]) -> tuple[float, float]:
    """The share of the file's name that the query has, and the share of the query that the path has."""
    path = PurePosixPath(file.path or "")
    of_name = set(stems(path.stem))
    of_path = of_name | set(stems(str(path.parent)))
    return _share(of_name, words), _share(words, of_path)


def _share(words: set[str] | frozenset[str], others: set[str] | frozenset[str]) -> float:
    return sum(any(_are_alike(word, other) for other in others) for word in words) / max(len(words), 1)


def _are_alike(first: str, second: str) -> bool:
    """Paths shorten words, as `auth` and `config` do."""
    shorter, longer = sorted((first, second), key=len)
    return shorter == longer or (len(shorter) >= _SHORTEST_PREFIX and longer.startswith(shorter))


class _Sideline(NamedTuple):
    path: re.Pattern[str]
    asked_by: str  # Words. They are stemmed later, so that importing this needs no stemmer.


def _sideline(folders: str, files: str, asked_by: str) -> _Sideline:
    return _Sideline(re.compile(rf"(^|/)((?i:{folders})/|({files})$)"), asked_by)


_TESTS = _sideline(
    r"(\w+[._-])?tests?([._-]\w+)?|specs?|__tests__|__mocks__|testdata|fixtures|e2e",
    r"(tests?|test_\w+|conftest|[^/]+[._-](tests?|spec|unittest)|\w+[a-z0-9](Tests?|Spec))\.\w+",
    "test spec fixture mock",
)
_EXAMPLES = _sideline(
    r"_?examples?|samples?|demos?|bench(es|marks?)?", r"example_\w+\.\w+", "example sample demo benchmark"
)
_PROSE = _sideline(
    r"docs?|documentation",
    r"(?i:[^/]+\.(md|mdx|rst|txt|adoc)|readme|licen[cs]e|copying|changelog|changes|authors|notice)",
    "doc documentation readme license licence changelog guide",
)
_COPIES = _sideline(
    r"_?vendor(ed)?|third[_-]?party|3rdparty|_*generated_*",
    r"[^/]+(_pb2(_grpc)?|[._](pb|g|gen|generated|[Dd]esigner))\.\w+",
    "vendor vendored third generated",
)
_TEST_MODULE = re.compile(r"(^|\.)tests\.")  # As Rust has within a file.


def how_far_aside(document: Document, file: File, words: frozenset[str]) -> float:
    """0 for the repository's own code, and for what the query asks for. `words` are the query's stems."""
    found = [each for each in (_TESTS, _EXAMPLES, _PROSE, _COPIES) if each.path.search(file.path or "")]
    if file.is_generated:
        found.append(_COPIES)
    if _TEST_MODULE.search(document.name or ""):
        found.append(_TESTS)
    if not found or any(words.intersection(stems(each.asked_by)) for each in found):
        return 0
    return 0.5 if found == [_PROSE] else 1  # Prose is often the only answer.

"""Makes a benchmark of documented code: its docs become the queries, in three splits that share nothing."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Sequence

from codedsi_jax.corpus.records import Document, Query, without_queries
from codedsi_jax.corpus.seen import letters
from codedsi_jax.errors import InputError
from codedsi_jax.storage.digests import json_digest

log = logging.getLogger(__name__)

SHARES = {"train": 0.6, "valid": 0.1, "test": 0.3}

_FEWEST_WORDS = 3
_FEWEST_GROUPS = 10
_PREFIX = 8  # Letters. A shorter query is left out.


@dataclasses.dataclass(frozen=True)
class Benchmark:
    documents: list[Document]
    queries: dict[str, list[Query]]  # Of each split.


def make_benchmark(documents: Sequence[Document], seed: int) -> Benchmark:
    """The docs must be out of the code already. A query's answers are all functions that have that doc."""
    asked = collections.defaultdict(list)
    for document in documents:
        text = document.docstring or ""
        if len(text.split()) >= _FEWEST_WORDS and len(letters(text)) >= _PREFIX:
            asked[letters(text)].append(document)
    leaking = _within_code(set(asked), documents)
    log.info("%d docs are left out, as they stand word for word in some code", len(leaking))
    groups = _groups({key: answers for key, answers in asked.items() if key not in leaking})
    if len(groups) < _FEWEST_GROUPS:
        raise InputError(f"only {len(groups)} functions have docs to ask by, and {_FEWEST_GROUPS} are needed")

    groups.sort(key=lambda keys: json_digest([seed, min(keys)]))
    ends = [round(share * len(groups)) for share in itertools.accumulate(SHARES.values())]
    queries = {}
    for split, (start, end) in zip(SHARES, itertools.pairwise([0, *ends]), strict=True):
        keys = sorted(itertools.chain.from_iterable(groups[start:end]))
        queries[split] = [_query(f"{split}-{number}", asked[key]) for number, key in enumerate(keys, 1)]
    return Benchmark(list(map(without_queries, documents)), queries)


def _query(name: str, answers: list[Document]) -> Query:
    return Query(name, answers[0].docstring or "", tuple(each.id for each in answers))


def _within_code(keys: set[str], documents: Sequence[Document]) -> set[str]:
    """Those that some function has in a comment, a string or a name."""
    by_prefix = collections.defaultdict(list)
    for key in keys:
        by_prefix[key[:_PREFIX]].append(key)
    found: set[str] = set()
    for document in documents:
        code = letters(document.code)
        prefixes = {code[start : start + _PREFIX] for start in range(len(code))}
        for prefix in prefixes & by_prefix.keys():
            found.update(key for key in by_prefix[prefix] if key in code)
    return found


def _groups(asked: dict[str, list[Document]]) -> list[set[str]]:
    """Queries stay together if they are answered by copies of one function."""
    group_of = {key: {key} for key in asked}
    first_key: dict[str, str] = {}
    for key, answers in asked.items():
        for document in answers:
            other = first_key.setdefault("".join(document.code.split()), key)
            if other not in group_of[key]:
                joined = group_of[key] | group_of[other]
                group_of |= dict.fromkeys(joined, joined)
    return [group for key, group in group_of.items() if key == min(group)]

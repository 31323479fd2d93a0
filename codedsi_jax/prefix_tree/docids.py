"""Wide, shallow docids: few levels of many symbols, so that a beam has few chances to lose a document."""

import functools
import math

import numpy as np

from codedsi_jax.decoding.schemes import Docid
from codedsi_jax.decoding.trie import END, Trie, closed_rows, trie_of_rows
from codedsi_jax.parallel import hosts
from codedsi_jax.prefix_tree.clusters import SLACK, Nearest, balanced_clusters, nearest, nearest_on_devices
from codedsi_jax.progress import progress
from codedsi_jax.storage import Place
from codedsi_jax.storage.digests import digest_of, first_equals
from codedsi_jax.storage.kept import Kept

GROUP = 64  # The most documents that stand side by side below the first level. Every beam scores so many.

_SMALLEST_MEAN = 4  # Of the first level's clusters.
_CLUSTERS_AT_ONCE = 64


def trie_of(docids: list[Docid]) -> Trie:
    """Symbols that are numbers keep their order."""
    symbols = sorted({symbol for docid in docids for symbol in docid}, key=lambda each: (len(each), each))
    numbers = {symbol: number for number, symbol in enumerate(symbols, END + 1)}
    return trie_of_rows(closed_rows([[numbers[symbol] for symbol in docid] for docid in docids]))


def fan_outs(documents: int, symbols: int) -> list[int]:
    """The most children that a node of each level can have, if no two documents have the same vector."""
    if documents <= symbols:
        return [documents]
    widths = [_first_count(documents, symbols)]
    largest = min(math.ceil(SLACK * documents / widths[0]), documents - 1)
    group = min(symbols, GROUP)
    while largest > group:
        count = _lower_count(largest, symbols)
        widths.append(max(count, group))  # A small cluster is a group already.
        largest = min(math.ceil(SLACK * largest / count), largest - 1)
    return [*widths, group if len(widths) > 1 else largest]


def wide_docids(vector_NxD: np.ndarray, symbols: int, seed: int, workdir: Place | None = None) -> list[Docid]:
    """A level has at most `symbols`. So few documents get one symbol each, and more are clustered.

    With a `workdir`, all hosts must call this: they share the work, use their devices, and can resume.
    """
    if len(vector_NxD) <= symbols:
        return numerals(len(vector_NxD), symbols)
    first_N = first_equals(vector.tobytes() for vector in vector_NxD)
    distinct = np.unique(first_N)
    if len(distinct) <= symbols:
        docids = dict(zip(distinct.tolist(), numerals(len(distinct), symbols), strict=True))
        return _with_copies(first_N, docids, symbols)

    def first_level(find: Nearest) -> list[np.ndarray]:
        return balanced_clusters(vector_NxD, distinct, _first_count(len(distinct), symbols), seed, find)

    def suffixes_of(clusters: list[np.ndarray]) -> list[list[Docid]]:
        return [_suffixes(vector_NxD, members, symbols, seed) for members in clusters]

    if workdir is None:
        clusters = first_level(nearest)
        suffixes = suffixes_of(clusters)
    else:
        clusters = Kept(workdir / "first.npz").get_together(lambda: first_level(nearest_on_devices))
        starts = range(0, len(clusters), _CLUSTERS_AT_ONCE)
        key = digest_of(members.tobytes() for members in clusters)
        parts = {start: Kept(workdir / f"below-{start}.json", key) for start in starts}
        with progress("clustering", len(hosts.share(starts))) as advance:
            for start in hosts.share(starts):
                parts[start].get(functools.partial(suffixes_of, clusters[start : start + _CLUSTERS_AT_ONCE]))
                advance(1, "")
        hosts.gather()
        suffixes = [each for part in parts.values() for each in part.written()]
    return _with_copies(first_N, _joined(clusters, suffixes), symbols)


def lower_docids(vector_NxD: np.ndarray, symbols: int, seed: int) -> list[Docid]:
    """The ends of the docids of documents that share a prefix."""
    first_N = first_equals(vector.tobytes() for vector in vector_NxD)
    distinct = np.unique(first_N)
    suffixes = _suffixes(vector_NxD, distinct, symbols, seed)
    return _with_copies(first_N, dict(zip(distinct.tolist(), suffixes, strict=True)), symbols)


def numerals(count: int, base: int) -> list[Docid]:
    """The numbers below `count`, all of one length."""
    if count <= base:
        return [(_symbol(number),) for number in range(count)]
    heads = numerals(math.ceil(count / base), base)
    return [(*heads[number // base], _symbol(number % base)) for number in range(count)]


def _first_count(documents: int, symbols: int) -> int:
    return min(max(documents // _SMALLEST_MEAN, 2), symbols)


def _lower_count(documents: int, symbols: int) -> int:
    """Enough clusters that the fullest is a group."""
    return min(math.ceil(SLACK * documents / min(symbols, GROUP)), symbols)


def _suffixes(vector_NxD: np.ndarray, members: np.ndarray, symbols: int, seed: int) -> list[Docid]:
    if len(members) <= min(symbols, GROUP):
        return numerals(len(members), symbols)
    clusters = balanced_clusters(vector_NxD, members, _lower_count(len(members), symbols), seed)
    docids = _joined(clusters, [_suffixes(vector_NxD, each, symbols, seed) for each in clusters])
    return [docids[member] for member in members.tolist()]


def _joined(clusters: list[np.ndarray], suffixes: list[list[Docid]]) -> dict[int, Docid]:
    """Each member's docid: its cluster's number, and then its suffix."""
    docids = {}
    for number, (members, its_suffixes) in enumerate(zip(clusters, suffixes, strict=True)):
        for member, suffix in zip(members.tolist(), its_suffixes, strict=True):
            docids[member] = (_symbol(number), *suffix)
    return docids


def _with_copies(first_N: np.ndarray, of_first: dict[int, Docid], symbols: int) -> list[Docid]:
    """Documents with one vector share its docid as a prefix, and are numbered in order below that."""
    count_N = np.bincount(first_N)
    repeated = np.flatnonzero(count_N > 1).tolist()
    suffixes = {first: iter(numerals(int(count_N[first]), min(symbols, GROUP))) for first in repeated}
    return [
        of_first[first] + (next(suffixes[first]) if first in suffixes else ()) for first in first_N.tolist()
    ]


@functools.cache
def _symbol(number: int) -> str:
    """One object for each, as millions of docids hold it."""
    return str(number)

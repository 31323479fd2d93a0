"""Gives an index's documents their docids. One that a model has learnt is never given out again."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codedsi_jax.corpus.changes import NEW, Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.decoding.clustering import clustered_docids
from codedsi_jax.decoding.schemes import first_free, registered_docids
from codedsi_jax.decoding.trie import DOCIDS
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.methods.codedsi.docids import Docid, naive_docids, spell
from codedsi_jax.methods.codedsi.settings import SCHEMES, CodeDsiSettings
from codedsi_jax.methods.stored_encoder import VECTORS, load_vectors, save_vectors
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.storage import Place
from codedsi_jax.storage.kept import Kept

_UNSPELLED = "digits.json"


@dataclasses.dataclass(frozen=True)
class Names:
    docids: Sequence[Docid]  # Digits, from the paper's schemes. A registered scheme's are tuples.
    retired: Sequence[Docid] = ()
    vector_NxD: np.ndarray | None = None  # What clustered docids were made from.

    def spelled(self, settings: CodeDsiSettings) -> list[Docid]:
        return [
            spell(each, settings.docids.spelling) if isinstance(each, str) else each for each in self.docids
        ]

    def save(self, folder: Path, settings: CodeDsiSettings) -> None:
        (folder / DOCIDS).write_text(json.dumps(self.spelled(settings)), encoding="ascii")
        unspelled = {"digits": self.docids, "retired": self.retired}
        (folder / _UNSPELLED).write_text(json.dumps(unspelled), encoding="ascii")
        if self.vector_NxD is not None:
            save_vectors(self.vector_NxD, folder)

    @classmethod
    def load(cls, folder: Path) -> "Names":
        stored = json.loads((folder / _UNSPELLED).read_bytes())
        vector_NxD = load_vectors(folder) if (folder / VECTORS).is_file() else None
        return cls(_from_json(stored["digits"]), _from_json(stored["retired"]), vector_NxD)


def assign(corpus: Corpus, settings: CodeDsiSettings, workdir: Place) -> Names:
    """A resumed build keeps its docids: on other hardware, k-means could end elsewhere."""
    if settings.docids.kind == "naive":
        return Names(naive_docids(corpus.positions))
    if clusters := settings.docids.clusters:
        vector_NxD = _embed(corpus.code, settings, workdir)
        cluster = functools.partial(
            clustered_docids, vector_NxD, clusters.branches, clusters.group_size, settings.seed
        )
        return Names(Kept(workdir / _UNSPELLED).get_once(cluster), (), vector_NxD)
    return Names(_registered_docids(corpus, settings, workdir))


def extend(corpus: Corpus, settings: CodeDsiSettings, workdir: Place, changes: Changes) -> Names:
    """For an update. A document keeps the docid of its id, and a new one gets the first that is free."""
    old = Names.load(changes.folder)
    vector_NxD = _updated_vectors(old, corpus, settings, workdir, changes)
    proposed = [] if settings.docids.kind in SCHEMES else _registered_docids(corpus, settings, workdir)
    taken = {*old.docids, *old.retired}

    def candidates(number: int) -> Iterable[Docid]:
        if proposed:
            return [first_free(proposed[number], taken)]
        if old.vector_NxD is None or vector_NxD is None:
            return [str(len(taken))]
        neighbour = old.docids[int(np.argmax(old.vector_NxD @ vector_NxD[number]))]
        return (f"{neighbour[:-1]}{count}" for count in itertools.count())

    docids = [old.docids[number] for number in changes.same_id_N]
    new_numbers = np.flatnonzero(changes.same_id_N == NEW).tolist()
    for number in sorted(new_numbers, key=corpus.positions.__getitem__):
        docids[number] = next(docid for docid in candidates(number) if docid not in taken)
        taken.add(docids[number])
    return Names(docids, sorted(taken - set(docids), key=tuple), vector_NxD)


def _registered_docids(corpus: Corpus, settings: CodeDsiSettings, workdir: Place) -> list[tuple[str, ...]]:
    return registered_docids(corpus, settings.docids.kind, settings.docids.for_scheme, workdir / _UNSPELLED)


def _updated_vectors(
    old: Names, corpus: Corpus, settings: CodeDsiSettings, workdir: Place, changes: Changes
) -> np.ndarray | None:
    if old.vector_NxD is None:
        return None
    vector_NxD = old.vector_NxD[changes.same_content_N]
    if len(changes.to_encode):
        vector_NxD[changes.to_encode] = _embed(corpus.take(changes.to_encode).code, settings, workdir)
    return vector_NxD


def _embed(code: Sequence[str], settings: CodeDsiSettings, workdir: Place) -> np.ndarray:
    assert settings.docids.clusters
    embedder = load_embedder(settings.docids.clusters.encoder, search_dtype(settings.dtype))
    return embedder.embed_documents(code, workdir / "code")


def _from_json(docids: list[Any]) -> list[Docid]:
    return [docid if isinstance(docid, str) else tuple(docid) for docid in docids]

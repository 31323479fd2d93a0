"""Docids from a scheme that a user has registered."""

import itertools
import logging
from collections.abc import Collection, Sequence

import numpy as np

from codedsi_jax.corpus.records import Corpus, Document
from codedsi_jax.errors import InputError
from codedsi_jax.settings import extensions
from codedsi_jax.settings.schema import Values, as_config
from codedsi_jax.storage import Place
from codedsi_jax.storage.kept import Kept

log = logging.getLogger(__name__)

Docid = tuple[str, ...]

_LONGEST = 256  # Symbols in a docid. Each is a step of the decoder.


def registered_docids(corpus: Corpus, name: str, values: Values, kept: Place) -> list[Docid]:
    """The scheme sees the documents in the order of their source. A resumed build has those in `kept`."""
    scheme = extensions.find(extensions.Kind.DOCIDS, name)
    source_order_N = np.argsort(corpus.positions)
    documents = corpus.documents.take(source_order_N)
    given = [tuple(map(str, docid)) for docid in scheme(documents, as_config(values))]
    _check(given, documents, f"the docid scheme {name!r}")
    fresh = [given[place] for place in np.argsort(source_order_N)]
    docids = list(map(tuple, Kept(kept).get_once(lambda: fresh)))
    if docids != fresh:
        log.warning("%s now gives other docids; the unfinished build keeps its own, in %s", name, kept.parent)
    return docids


def first_free(proposed: Docid, taken: Collection[Sequence[str]]) -> Docid:
    """For an update. A docid that is taken gets a number as its last symbol."""
    numbered = ((*proposed, str(count)) for count in itertools.count(1))
    return next(docid for docid in itertools.chain([proposed], numbered) if docid not in taken)


def _check(docids: Sequence[Docid], documents: Sequence[Document], scheme: str) -> None:
    if len(docids) != len(documents):
        raise InputError(f"{scheme} gave {len(docids)} docids for {len(documents)} documents")
    first_with: dict[Docid, int] = {}
    for number, docid in enumerate(docids):
        if not 1 <= len(docid) <= _LONGEST or "" in docid:
            raise InputError(
                f"{scheme} gave {documents[number].id!r} the docid {docid!r:.100}; "
                f"it needs from 1 to {_LONGEST} symbols, none of them empty"
            )
        first = first_with.setdefault(docid, number)
        if first != number:
            pair = f"{documents[first].id!r} and {documents[number].id!r}"
            raise InputError(f"{scheme} gave {pair} the same docid, {docid!r}")

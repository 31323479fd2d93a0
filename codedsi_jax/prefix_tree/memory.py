"""An estimate of the memory that each host needs to build a tree, and a refusal if it has less."""

import os

from codedsi_jax.errors import InputError

BASE = 2**30  # Python, JAX and the compiled programs.
PER_DOCUMENT = 3000  # Its id, its docid, and the postings of its words while they are sorted.
PER_QUERY = 48  # Its place in the order of training. The rest of it stays on disk.

_COPIES = 2  # Of the documents' vectors, at the most.


def host_bytes(documents: int, width: int, queries: int = 0) -> int:
    return BASE + documents * (_COPIES * 4 * width + PER_DOCUMENT) + queries * PER_QUERY


def check_memory(documents: int, width: int) -> None:
    needed = host_bytes(documents, width)
    present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > present:
        raise InputError(
            f"{documents} documents with vectors of {width} numbers need about {needed / 2**30:.1f} GiB "
            f"of memory, and this host has {present / 2**30:.1f}; use a larger host, or a narrower encoder"
        )

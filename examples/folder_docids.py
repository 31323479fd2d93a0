"""A docid scheme for `generative`: a function's folder, its file, and its place in that file.

codedsi index SOURCE --out INDEX --config examples/folder_docids.py
"""

import collections
from collections.abc import Iterator, Sequence

from ml_collections import ConfigDict

from codedsi_jax import Document, load_config, register_docids


def folder_docids(documents: Sequence[Document], config: ConfigDict) -> Iterator[list[str | int]]:
    """Each prefix starts at the mean of the functions below it, and training then moves it."""
    earlier = collections.Counter[str]()
    for document in documents:
        path = document.path or "none"
        folder, _, file = path.rpartition("/")
        yield [folder or ".", file, earlier[path]]
        earlier[path] += 1


register_docids("by_folder", folder_docids)


def get_config() -> ConfigDict:
    return load_config("generative", {"docids.kind": "by_folder"})

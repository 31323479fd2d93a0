"""CodeXGLUE's AdvTest (Lu et al. 2021): CodeSearchNet's Python, with the names in test code hidden."""

from collections.abc import Iterator
from pathlib import Path

from codedsi_jax.corpus.datasets.split import Split, docstring_queries, find_file
from codedsi_jax.corpus.fields import parse_rows
from codedsi_jax.corpus.records import Document
from codedsi_jax.corpus.rows import Row, read_objects


def advtest(path: Path, split: str) -> Split:
    """The tokens are read, as in the published figures. Other fields hold the docstring and the true name."""
    file = find_file(path, f"{split}.jsonl", f"{split}.jsonl.gz")

    def pairs() -> Iterator[Document]:
        return (document for _, document in parse_rows(map(_pair, read_objects(file))))

    return Split(pairs, lambda: docstring_queries(pairs()))


def _pair(row: Row) -> Row:
    fields = {
        "url": row.required_text("url"),
        "code": row.required_text("function_tokens", "code_tokens"),
        "docstring": row.required_text("docstring_tokens"),
        "language": "python",
    }
    return Row(row.place, fields)

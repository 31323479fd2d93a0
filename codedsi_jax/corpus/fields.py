"""Turns the rows of a corpus file into documents."""

import dataclasses
import itertools
import logging
from collections.abc import Container, Iterable, Iterator

from codedsi_jax.corpus.records import FIELDS, Document, first_paragraph, real_queries, without_white_space
from codedsi_jax.corpus.rows import Row, check_new_id, warning_of_unknown_fields
from codedsi_jax.corpus.source import kinds
from codedsi_jax.corpus.source.strip import strip

log = logging.getLogger(__name__)

_CODE = ("code", "original_string", "func_code_string", "code_tokens")
_DOCSTRING = ("docstring", "func_documentation_string", "docstring_tokens")
KNOWN_FIELDS = frozenset(
    {
        *FIELDS,
        *_CODE,
        *_DOCSTRING,
        # CodeSearchNet's, in its files and on the hub.
        *("url", "repo", "sha", "partition", "func_name", "idx", "docstring_summary"),
        *("func_code_url", "func_code_tokens", "func_documentation_tokens", "func_path_in_repository"),
        *("repository_name", "whole_func_string", "split_name"),
        # BEIR's and CoIR's.
        *("_id", "title", "text", "metadata", "meta_information"),
        # Those of a hit of `codedsi search --json`.
        *("score", "stale", "provisional"),
    }
)


def parse_rows(
    rows: Iterable[Row], tokens: bool = False, as_pairs: bool = False
) -> Iterator[tuple[Row, Document]]:
    """`tokens` prefers CodeSearchNet's tokenised fields. `as_pairs` refuses a docstring that is empty."""
    places: dict[str, str] = {}
    hashes: set[int] = set()
    empty = []
    for row in warning_of_unknown_fields(rows, KNOWN_FIELDS):
        if _is_empty_in_beir(row):
            empty.append(row.place)
            continue
        document = document_of(row, tokens)
        if as_pairs and not real_queries(document) and _has_docstring_field(row):
            raise row.error("the docstring is empty, and a pair needs both of its sides")
        content = hash(document)
        if document.id in places and not row.ids("id", "_id"):
            if content in hashes:  # CodeSearchNet's own files list some functions twice.
                log.info("%s: the same function as at %s, taken once", row.place, places[document.id])
                continue
            document = _numbered(document, places)
        check_new_id(row, document.id, places)
        hashes.add(content)
        yield row, document
    if empty:
        log.warning("%d documents are empty, and are left out (first: %s)", len(empty), empty[0])


def is_document(row: Row) -> bool:
    return any(name in row.fields for name in _CODE)


def _is_empty_in_beir(row: Row) -> bool:
    """Published sets have such rows."""
    return "text" in row.fields and not is_document(row) and not row.text("title", "text")


def _numbered(document: Document, taken: Container[str]) -> Document:
    """Functions on one minified line share their URL."""
    names = (f"{document.id}~{number}" for number in itertools.count(2))
    return dataclasses.replace(document, id=next(name for name in names if name not in taken))


def _has_docstring_field(row: Row) -> bool:
    return any(row.fields.get(name) is not None for name in _DOCSTRING)


def document_of(row: Row, tokens: bool) -> Document:
    """Reads our field names, CodeSearchNet's (in its files and on the model hub) and BEIR's."""
    url = None if row.ids("id", "_id") else row.text("url", "func_code_url")
    beir_code = "\n".join(filter(None, (row.text("title"), row.text("text"))))
    code_tokens = row.text("code_tokens", "func_code_tokens") if tokens else None
    docstring_tokens = row.text("docstring_tokens", "func_documentation_tokens") if tokens else None
    docstring = docstring_tokens or row.text(*_DOCSTRING)
    language = row.text("language")
    document = Document(
        id=without_white_space(url) if url else row.id("id", "_id"),
        code=code_tokens or row.text(*_CODE) or beir_code or row.required_text("code"),
        docstring=first_paragraph(docstring) if docstring else None,
        language=language.strip().lower() if language else None,
        path=row.text("path", "func_path_in_repository"),
        name=row.text("name", "func_name"),
        start_line=row.line_number("start_line"),
        end_line=row.line_number("end_line"),
        summary=row.text("summary"),
        rewrites=row.texts("rewrites"),
        exemplars=row.texts("exemplars"),
        queries=row.texts("queries"),
        kind=row.text("kind") if row.fields.get("kind") in kinds.ALL else None,
    )
    # CodeSearchNet's Python code still holds the docstring that is its query.
    if "func_name" in row.fields and docstring and not code_tokens:
        return strip([document], docs=True, comments=False)[0]
    return document

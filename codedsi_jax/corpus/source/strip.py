"""Removes docs and comments from code, so that a query is not found in its own document."""

import dataclasses
import logging
import re
from collections.abc import Iterable, Iterator

from codedsi_jax.corpus.records import Document
from codedsi_jax.corpus.source import kinds
from codedsi_jax.corpus.source.languages import LANGUAGES, PYTHON, language_name, language_of
from codedsi_jax.corpus.source.syntax import Syntax

log = logging.getLogger(__name__)

# Code with none of these has nothing to strip, and need not be parsed.
_QUOTE_OR_HASH = re.compile("['\"#]")
_COMMENT_MARK = re.compile(r"//|/\*|#|--|=begin")


def strip(documents: Iterable[Document], *, docs: bool, comments: bool) -> list[Document]:
    return list(stripped(documents, docs=docs, comments=comments))


def stripped(documents: Iterable[Document], *, docs: bool, comments: bool) -> Iterator[Document]:
    """String literals stay whole. Code of no stated language is treated as Python if it parses as such."""
    if not docs and not comments:
        yield from documents
        return
    unparsed = 0
    first_unparsed = ""
    for document in documents:
        code = _stripped_code(document, docs=docs, comments=comments)
        if code is None:
            unparsed += 1
            first_unparsed = first_unparsed or document.id
        yield dataclasses.replace(document, code=code) if code and code.strip() else document
    if comments and unparsed:
        log.warning("%d documents keep their comments: no grammar (first: %s)", unparsed, first_unparsed)


def _stripped_code(document: Document, *, docs: bool, comments: bool) -> str | None:
    """None if no grammar reads the code."""
    language = LANGUAGES.get(language_name(document.language or PYTHON.name))
    if language is None:
        return None
    marks = _QUOTE_OR_HASH if language is PYTHON else _COMMENT_MARK
    if not marks.search(document.code):
        return document.code
    by_suffix = language_of(document.path) if document.path else None
    if by_suffix and by_suffix.name == language.name:  # A `.tsx` file has a grammar of its own.
        language = by_suffix
    opening = b"" if document.code.startswith("<?") else language.opening
    source = opening + document.code.encode(errors="replace")
    syntax = Syntax(source, language)
    if document.language is None and syntax.has_error:
        return None
    spans = set()
    if docs:
        spans.update(syntax.doc_spans(len(opening), of_any_kind=document.kind not in (None, kinds.FUNCTION)))
    if comments:
        spans.update(syntax.comment_spans())
    for start, end in sorted(spans, reverse=True):
        before = source[:start].rstrip(b" \t")
        after = source[end:]
        rest_of_line, _, next_lines = after.partition(b"\n")
        fills_its_lines = before[-1:] in (b"", b"\n") and not rest_of_line.strip()
        source = before + (next_lines if fills_its_lines else after)
    return source[len(opening) :].decode().strip() if spans else document.code

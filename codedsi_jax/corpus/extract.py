"""Turns source files into one document per function."""

import collections
import logging
import os
from pathlib import Path

import tree_sitter

from codedsi_jax.corpus.files import list_files, read_source
from codedsi_jax.corpus.languages import LANGUAGES, Language, language_of, text_of
from codedsi_jax.corpus.records import Document, first_paragraph, without_white_space
from codedsi_jax.errors import EmptyCorpusError

log = logging.getLogger(__name__)


def extract_folder(source: Path) -> list[Document]:
    """Every function under a folder, or in one file. A file that cannot be read is named and skipped."""
    root = source if source.is_dir() else source.parent
    files, skipped = list_files(root) if source.is_dir() else ([source], collections.Counter())
    reasons = ", ".join(f"{reason}: {count}" for reason, count in skipped.most_common()) or "none"
    summary = f"files taken: {len(files)}; skipped: {reasons}"
    documents = [document for path in files for document in _extract_file(path, root)]
    if not documents:
        raise EmptyCorpusError(f"{source}: no functions found in {', '.join(LANGUAGES)} ({summary})")
    log.info("%s", summary)
    return documents


def _extract_file(path: Path, root: Path) -> list[Document]:
    try:
        text = read_source(path)
    except OSError as error:
        log.warning("%s: skipped: %s", path, error.strerror)
        return []
    if "\0" in text:
        log.warning("%s: skipped: not UTF-8 text", path)
        return []
    if "\ufffd" in text and text.count("\ufffd") > path.read_bytes().count("\ufffd".encode()):
        log.warning("%s: bytes that are not UTF-8 were replaced", path)
    language = language_of(path)
    assert language is not None
    relative = os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")
    return extract_functions(text, language, relative)


def extract_functions(text: str, language: Language, path: str) -> list[Document]:
    """The functions of one file, in order. An id is `path::qualified.name`; repeats add `#2`, `#3`..."""
    source = text.encode()
    _, matches = language.parse(source)
    wrappers = {each["wrapped"][0].id: each["wrapper"][0] for each in matches if "wrapper" in each}
    docs = {each["documented"][0].id: each["doc"][0] for each in matches if "doc" in each}
    named = sorted((each for each in matches if "name" in each), key=lambda each: each["name"][0].start_byte)

    documents = []
    scopes: list[tuple[int, str]] = []  # End byte and name of each definition that encloses this one.
    repeats: collections.Counter[str] = collections.Counter()
    for captures in named:
        node = (captures.get("function") or captures["scope"])[0]
        scopes = [scope for scope in scopes if scope[0] > node.start_byte]
        scopes.append((node.end_byte, text_of(captures["name"][0])))
        if "function" not in captures:
            continue
        name = ".".join(part for _, part in scopes)
        repeats[name] += 1
        first, last = wrappers.get(node.id, node), _last_token(node)
        docstring = first_paragraph(language.doc_text(docs[node.id])) if node.id in docs else None
        documents.append(
            Document(
                id=without_white_space(f"{path}::{name}") + f"#{repeats[name]}" * (repeats[name] > 1),
                code=source[first.start_byte : last.end_byte].decode(),
                docstring=docstring or None,
                language=language.name,
                path=path,
                name=name,
                start_line=first.start_point[0] + 1,
                end_line=last.end_point[0] + 1,
            )
        )
    return documents


def _last_token(node: tree_sitter.Node) -> tree_sitter.Node:
    """A grammar may count the comments after a function as part of it; they are not."""
    while children := [child for child in node.children if not child.is_extra or child.is_error]:
        node = children[-1]
    return node

"""Shows hits: highlighted on a terminal, and plain in a pipe."""

import os
import sys

from codedsi_jax.cli.terminal import one_line, printable
from codedsi_jax.corpus.records import Document
from codedsi_jax.corpus.source.layout import aligned_lines, first_lines
from codedsi_jax.corpus.source.strip import strip
from codedsi_jax.search.index import Index
from codedsi_jax.search.records import Hit

_LINES_SHOWN = 4
_COLUMNS_SHOWN = 160
_STALE = "[file has changed; run codedsi update]"


def show(hits: list[Hit], index: Index) -> None:
    from rich.console import Console
    from rich.syntax import Syntax
    from rich.text import Text

    console = Console(soft_wrap=True, force_terminal=sys.stdout.isatty())
    for rank, hit in enumerate(hits, 1):
        document = hit.document
        parts = [
            (f"{rank}. {_place(document, index)}", "cyan"),
            (document.name, "bold"),
            (f"({hit.score:.3f})", "dim"),
        ]
        if index.has_changed(document):
            parts.append((_STALE, "yellow"))
        if rank > 1:
            console.line()
        console.print(Text("  ").join(Text(one_line(text), style) for text, style in parts if text))
        if document.docstring:
            console.print(Text("    " + one_line(document.docstring)[:_COLUMNS_SHOWN], "italic"))
        code = _excerpt(document)
        if console.is_terminal:
            styled = Syntax("", document.language or "text", theme="ansi_dark").highlight(code)
        else:
            styled = Text(code)
        styled.rstrip()
        console.print(styled)


def _place(document: Document, index: Index) -> str:
    """From the current folder, so that an editor can open it."""
    if not (document.path and document.start_line):
        return document.id
    path = os.path.relpath(index.root / document.path) if index.root else document.path
    return f"{path}:{document.start_line}"


def _excerpt(document: Document) -> str:
    code = strip([document], docs=True, comments=False)[0].code
    lines = [line for line in aligned_lines(code, document.kind) if line.strip()]
    return "\n".join("    " + printable(line[:_COLUMNS_SHOWN]) for line in first_lines(lines, _LINES_SHOWN))

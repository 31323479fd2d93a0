"""Fills in the search page."""

import dataclasses
import importlib.resources
import urllib.parse
from pathlib import Path
from typing import Any

import jinja2
import pygments
import pygments.formatters
import pygments.lexers
import pygments.util

from codedsi_jax.corpus.source.layout import aligned_lines
from codedsi_jax.search.index import Index, filters_of
from codedsi_jax.serve.searcher import MAX_K, Answer

PAGE_OF_HITS = 10

_LINES_SHOWN = 14
_FEWEST_FOLDED = 4


@dataclasses.dataclass(frozen=True)
class Form:
    q: str
    path: str
    language: str
    k: int = PAGE_OF_HITS

    def url(self, **changes: Any) -> str:
        fields = dataclasses.asdict(self) | changes
        return "/?" + urllib.parse.urlencode({name: value for name, value in fields.items() if value})


def resource(name: str) -> str:
    return (importlib.resources.files(__package__) / name).read_text("utf-8")


class Page:
    def __init__(self, editor: str) -> None:
        """`editor` is a link with `{path}` and `{line}` in it."""
        self._editor = editor
        self._template = jinja2.Environment(autoescape=True).from_string(resource("page.html"))

    def render(self, index: Index, form: Form, answer: Answer | None, error: str | None) -> str:
        hits = answer.hits if answer else []
        has_more = len(hits) == form.k < MAX_K
        return self._template.render(
            form=form,
            root=index.root,
            documents=len(index),
            languages=sorted({*filters_of(index).languages, form.language} - {""}),
            error=error,
            notes=answer.notes if answer else [],
            hits=[self._shown(hit, index.root) for hit in hits],
            more=f"{form.url(k=min(form.k + PAGE_OF_HITS, MAX_K))}#hit-{form.k}" if has_more else None,
        )

    def _shown(self, hit: dict[str, Any], root: Path | None) -> dict[str, Any]:
        has_place = hit.get("path") and hit.get("start_line")
        link = None
        if has_place and root:
            path = urllib.parse.quote(str(root / hit["path"]), errors="replace")
            link = self._editor.replace("{line}", str(hit["start_line"])).replace("{path}", path)
        lines = _highlighted(hit).rstrip("\n").split("\n")
        shown = _LINES_SHOWN if len(lines) >= _LINES_SHOWN + _FEWEST_FOLDED else len(lines)
        return hit | {
            "place": f"{hit['path']}:{hit['start_line']}" if has_place else hit["id"],
            "link": link,
            "head": lines[:shown],
            "rest": lines[shown:],
        }


def _highlighted(hit: dict[str, Any]) -> str:
    """Pygments escapes the code, and closes its tags on every line."""
    try:
        lexer = pygments.lexers.get_lexer_by_name(hit.get("language") or "text", startinline=True)
    except pygments.util.ClassNotFound:
        lexer = pygments.lexers.get_lexer_by_name("text")
    code = "\n".join(aligned_lines(hit["code"], hit.get("kind")))
    return pygments.highlight(code, lexer, pygments.formatters.HtmlFormatter(nowrap=True))

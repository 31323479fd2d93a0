"""Sphinx's settings. The sources are the checkout's Markdown files, so their links work on GitHub too."""

import re
from typing import Any

from sphinx.application import Sphinx

from codedsi_jax.version import VERSION

project = "codedsi_jax"
release = VERSION
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "docs/*.md", "benchmarks/README.md", "experiments/README.md"]
exclude_patterns = [".*", "build", "runs"]
myst_heading_anchors = 4
highlight_language = "text"

default_role = "literal"  # Docstrings put code in single backticks.
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
add_module_names = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"  # It uses the reader's own fonts, and loads nothing from other hosts.
html_title = project
html_copy_source = False
html_show_copyright = False

_NEVER_CONSTRUCTED = ("DSI", "Encoder", "Index", "Backbone", "EncoderFamily", "Method", "Retriever")


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """The README's table of pages is the site's table of contents. A page that it lacks fails the build."""
    if name == root_doc:
        pages = re.findall(r"(?m)^\| \[[^]]+\]\(([\w/-]+)\.md\)", source[0])
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def offer_changelog(app: Sphinx, name: str, source: list[str]) -> None:
    """It is no page of the manual, so the site offers it as a file, as it does the licence."""
    source[0] = re.sub(r"\]\(((?:\.\./)?CHANGELOG\.md)\)", r"](path:\1)", source[0])


def separate_plurals(app: Sphinx, kind: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """In reStructuredText, a letter may follow a closing backtick only after an escaped space."""
    lines[:] = [re.sub(r"(`[\w.]+`)s\b", r"\1\\ s", line) for line in lines]


def hide_constructors(app: Sphinx, kind: str, name: str, *rest: Any) -> tuple[str, None] | None:
    """Users get these classes from a function, or implement them as protocols."""
    if kind == "class" and name.rpartition(".")[2] in _NEVER_CONSTRUCTED:
        return "", None
    return None


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("source-read", offer_changelog)
    app.connect("autodoc-process-docstring", separate_plurals)
    app.connect("autodoc-process-signature", hide_constructors)

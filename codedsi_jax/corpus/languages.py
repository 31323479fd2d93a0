"""The languages that can be parsed. Each is a tree-sitter grammar and a query."""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from pathlib import Path

import tree_sitter

Captures = dict[str, list[tree_sitter.Node]]


@dataclasses.dataclass(frozen=True)
class Language:
    """How to find functions in one language.

    `query` captures: `@function` and `@scope`, each with its `@name`; `@doc` with the `@documented`
    function; `@wrapper` for a node that belongs to the `@wrapped` function inside it; and `@comment`.
    """

    name: str
    suffixes: tuple[str, ...]
    grammar: str  # The module of its grammar wheel.
    query: str
    doc_text: Callable[[tree_sitter.Node], str]

    def parse(self, source: bytes) -> tuple[tree_sitter.Tree, list[Captures]]:
        """The syntax tree, and the captures of each match of the query."""
        grammar, query = _compile(self)
        tree = tree_sitter.Parser(grammar).parse(source)
        return tree, [captures for _, captures in tree_sitter.QueryCursor(query).matches(tree.root_node)]


@functools.cache
def _compile(language: Language) -> tuple[tree_sitter.Language, tree_sitter.Query]:
    grammar = tree_sitter.Language(importlib.import_module(language.grammar).language())
    return grammar, tree_sitter.Query(grammar, language.query)


def text_of(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode()


def _python_doc_text(node: tree_sitter.Node) -> str:
    strings = node.named_children if node.type == "concatenated_string" else [node]
    parts = (part for string in strings for part in string.named_children)
    return "".join(text_of(part) for part in parts if part.type == "string_content").replace("\\\n", "")


PYTHON = Language(
    name="python",
    suffixes=(".py", ".pyw"),
    grammar="tree_sitter_python",
    query="""
        (function_definition name: (identifier) @name) @function
        (class_definition name: (identifier) @name) @scope
        (decorated_definition definition: (function_definition) @wrapped) @wrapper
        (function_definition
            body: (block . (expression_statement . [(string) (concatenated_string)] @doc .))) @documented
        (comment) @comment
    """,
    doc_text=_python_doc_text,
)

LANGUAGES = {language.name: language for language in (PYTHON,)}


def language_of(path: Path) -> Language | None:
    return next((each for each in LANGUAGES.values() if path.suffix.lower() in each.suffixes), None)

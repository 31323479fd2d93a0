"""Runs a language's grammar and query over some code, and works around the macros that mislead them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from codedsi_jax.corpus.source.languages import Language

if TYPE_CHECKING:
    from tree_sitter import Node

Captures = dict[str, list["Node"]]

_MACRO_DEPTH = 4  # Of brackets within a Rust macro's call.
_MAY_DEFINE = re.compile(rb"\b(?:fn|struct|enum|trait|const|static)\s")
_MACRO = rb"[A-Z][A-Z0-9]*_[A-Z0-9_]+"
_SPECIFIER = (
    rb"(?:auto|bool|char|class|const|explicit|extern|friend|inline|int|operator|static|struct|template|void)"
)
_C_MACROS = re.compile(
    b"|".join(
        [
            rb"(?:(?<=\bclass )|(?<=\bstruct ))[A-Z][A-Z0-9_]+(?= +(?!final\b)\w+\s*[:{])",  # class API A {
            rb"^[ \t]*%s[ \t]*$(?!\s*(?:/[^/*]|[-+*|&,;)}?:]|\w+\s*\())" % _MACRO,  # BEGIN_NAMESPACE
            rb"^[ \t]*(?:%s +)+(?=%s\b)" % (_MACRO, _SPECIFIER),  # ALWAYS_INLINE void run()
        ]
    ),
    re.MULTILINE,
)


def parse(code: bytes, language: Language) -> tuple[Node, list[Captures]]:
    """The tree, and the matches of the language's query."""
    import tree_sitter  # Only a command that parses code needs it.

    _, query = language.compiled
    if language.name in ("c", "cpp"):
        code = _C_MACROS.sub(lambda match: blanked(match[0]), code)

    def matches_in(node: Node) -> list[Captures]:
        return [captures for _, captures in tree_sitter.QueryCursor(query).matches(node)]

    root = syntax_tree(code, language)
    matches = matches_in(root)
    unparsed = [node for captures in matches for node in captures.get("unparsed", ())]
    for inside in _insides(unparsed, code, language):
        matches += matches_in(inside)
    return root, matches


def syntax_tree(code: bytes, language: Language) -> Node:
    """The last line is given an end. Without one, Kotlin's grammar reads a last annotation for ever."""
    import tree_sitter

    if not code.endswith(b"\n"):
        code += b"\n"
    return tree_sitter.Parser(language.compiled[0]).parse(code).root_node


def blanked(code: bytes) -> bytes:
    """As many spaces, on the same lines."""
    return re.sub(rb"[^\n]", b" ", code)


def _insides(brackets: list[Node], code: bytes, language: Language) -> Iterator[Node]:
    """The trees of the outermost brackets whose content is code as it stands."""
    import tree_sitter

    for _ in range(_MACRO_DEPTH):
        deeper = []
        for node in brackets:
            if not _MAY_DEFINE.search(code, node.start_byte, node.end_byte):
                continue
            opening = node.children[0]
            closing = node.children[-1]
            within = tree_sitter.Range(
                opening.end_point, closing.start_point, opening.end_byte, closing.start_byte
            )
            root = tree_sitter.Parser(language.compiled[0], included_ranges=[within]).parse(code).root_node
            if root.has_error or not _has_only_items(root):
                deeper += [child for child in node.children if child.type == node.type]
            else:
                yield root
        brackets = deeper


def _has_only_items(root: Node) -> bool:
    return all(child.type != "expression_statement" for child in root.children)

"""What a definition is called."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from codedsi_jax.corpus.source.parsing import Captures

if TYPE_CHECKING:
    from tree_sitter import Node

_LONGEST = 200  # Characters of one name, without its scopes.

_ARGUMENTS = re.compile(r"(?<=\w)(<.*>|\[.*\])(?=$|::)", re.DOTALL)  # Of a generic type.
_DECORATION = re.compile(
    r"^(this|self|(module\.)?exports)\.|(?<!\w)prototype\.|\.prototype$"
    r"|^&'\w+ (mut )?|^[*&:'\"]+(mut )?|['\"]$|`"
)
_NO_NAME = re.compile(
    r"^(if|for|while|switch|catch|return|sizeof|decltype|noexcept|requires|__attribute__)$|^(?!.*operator).*[^\w$.~]"
)
_MACRO = re.compile(r"[A-Z][A-Z0-9_]{2,}")
_CALLEE = re.compile(r"(?:export default |await |new )?([\w$]+(?:(?:\.|::?|->)[\w$]+)*)")
_LABEL = re.compile(r"""(["'`])(.+?)\1""")


def definition_name(node: Node, captures: Captures) -> str:
    """Empty if the grammar has misread the code, which then belongs to what is around it."""
    declarator = node.child_by_field_name("declarator") if node.type == "function_definition" else None
    name = ".".join(_name(captures[part]) for part in ("owner", "name") if part in captures)
    if declarator is None:
        return "" if captures["name"][0].has_error else name
    if "(" not in _text(declarator) or _NO_NAME.search(name):
        return ""
    is_in_class = node.parent is not None and node.parent.type == "field_declaration_list"
    if _MACRO.fullmatch(name) and not node.child_by_field_name("type") and not is_in_class:
        return " ".join(_text(declarator).split())[:_LONGEST]  # As in `TEST(Parser, ReadsDates) { ... }`.
    return name


def callback_name(statement: str) -> str:
    """What is called, and the first text that it is given: `app.post /refunds`."""
    line = statement[:_LONGEST].partition("\n")[0]
    callee = _CALLEE.match(line)
    label = _LABEL.search(line)
    name = callee[1] if callee else "anonymous"
    return f"{name} {label[2]}" if label else name


def _name(nodes: list[Node]) -> str:
    text = " ".join(_text(_declared(node)) for node in nodes)
    if nodes[0].type == "operator_cast":
        text = text.partition("(")[0]
    if nodes[0].type == "method_index_expression":  # Lua's `Queue:push`.
        text = text.replace(":", ".")
    text = re.sub(r"(?<=operator) (?=\W)|(?<=~) ", "", " ".join(text.split()))
    if "operator" not in text:
        text = _ARGUMENTS.sub("", text)
    return _DECORATION.sub("", text).replace("::", ".")[:_LONGEST]


def _declared(node: Node) -> Node:
    """The name within a C declarator, such as `(*name(int))(char)`."""
    while node.type.endswith("_declarator") and node.named_children:
        node = node.child_by_field_name("declarator") or node.named_children[0]
    if node.type == "qualified_identifier" and any(child.is_missing for child in node.children):
        return node.named_children[-1]  # A macro before it was taken for its class.
    return node


def _text(node: Node) -> str:
    return (node.text or b"").decode()

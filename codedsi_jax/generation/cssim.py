"""Code Style Similarity (Li et al. 2024): variable names, called APIs and the shape of the syntax tree."""

import collections
import dataclasses
import math
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from codedsi_jax.corpus.source.languages import LANGUAGES, language_name
from codedsi_jax.corpus.source.syntax import parse_snippet
from codedsi_jax.errors import InputError

if TYPE_CHECKING:
    from tree_sitter import Node

# The edit distance takes seconds at this size, and grows with its cube.
MOST_NODES = 1000
MOST_LEVELS = 100
TOO_LARGE = f"too large to compare: CSSim takes up to {MOST_NODES} syntax nodes, {MOST_LEVELS} deep"

# For each language: a call, its field with the callee, and the nodes that hold no variables.
_RULES = {
    "python": (
        "call",
        "function",
        ("attribute", "import_statement", "import_from_statement", "future_import_statement"),
    ),
    "java": (
        "method_invocation",
        "name",
        ("field_access", "modifiers", "import_declaration", "package_declaration"),
    ),
}

Weights = Mapping[str, float]


class Tree:
    def __init__(self, name: str, children: Sequence["Tree"] = ()) -> None:
        self.name = name
        self.children = children
        self.size: int = 1 + sum(child.size for child in children)


@dataclasses.dataclass(frozen=True)
class Style:
    variables: frozenset[str]  # Cut at underscores.
    apis: frozenset[str]
    tree: Tree | None  # Labelled by node type alone. None if it is too large.


def style_of(code: str, language: str) -> Style:
    name = language_name(language)
    if name not in _RULES:
        raise InputError(f"CSSim reads Python and Java, not {language!r}")
    call, field, skipped = _RULES[name]
    root = parse_snippet(code, LANGUAGES[name])
    variables: set[str] = set()
    apis: set[str] = set()
    deepest = 0
    pending = [(root, True, 1)]
    while pending:
        node, has_variables, level = pending.pop()
        deepest = max(deepest, level)
        if node.type == "identifier" and has_variables:
            variables.update(_text(node).split("_"))
        callee = node.child_by_field_name(field) if node.type == call else None
        if callee:
            last = callee.child_by_field_name("attribute") or callee  # Of `a.b.c`, that is `c`.
            if last.type == "identifier":
                apis.add(_text(last))
        has_variables_below = has_variables and node.type not in skipped
        pending += [(child, has_variables_below and child != callee, level + 1) for child in node.children]
    fits = root.descendant_count <= MOST_NODES and deepest <= MOST_LEVELS
    return Style(frozenset(variables - {""}), frozenset(apis - {""}), _tree(root) if fits else None)


def _tree(node: "Node") -> Tree:
    return Tree(node.type, [_tree(child) for child in node.children])


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


@dataclasses.dataclass(frozen=True, slots=True)
class StyleSimilarity:
    """`cssim` is 1 less the mean of the three distances. A part is None if either code has no such names."""

    cssim: float
    variable_distance: float | None
    api_distance: float | None
    tree_distance: float


@dataclasses.dataclass(frozen=True)
class Idf:
    variables: Weights
    apis: Weights

    @classmethod
    def of(cls, styles: Collection[Style]) -> "Idf":
        return cls(_idf(each.variables for each in styles), _idf(each.apis for each in styles))


def cssim(
    first: str, second: str, *, language: str = "python", corpus: Iterable[str] = (), worst: bool = False
) -> StyleSimilarity:
    """How alike two pieces of Python or Java are in style, from 0 to 1.

    Names are weighted by their rarity in the two and in `corpus`. `worst` takes the larger of the two
    directions of each distance, as the authors' code does, in place of the paper's mean.
    """
    styles = [style_of(code, language) for code in (first, second, *corpus)]
    return compare(styles[0], styles[1], Idf.of(styles), worst=worst)


def compare(first: Style, second: Style, idf: Idf, *, worst: bool = False) -> StyleSimilarity:
    parts = (
        name_distance(first.variables, second.variables, idf.variables, worst),
        name_distance(first.apis, second.apis, idf.apis, worst),
        tree_distance(first.tree, second.tree),
    )
    return StyleSimilarity(1 - statistics.fmean(part for part in parts if part is not None), *parts)


def _idf(sets: Iterable[frozenset[str]]) -> Weights:
    """The numerator is the sum of all counts, and not the number of snippets."""
    holders = collections.Counter(name for names in sets for name in names)
    total = holders.total()
    return {name: math.log(total / count) for name, count in holders.items()}


def name_distance(first: frozenset[str], second: frozenset[str], idf: Weights, worst: bool) -> float | None:
    from rapidfuzz.distance import Levenshtein  # Not at the top, where every search would wait for it.

    def towards(names: frozenset[str], others: frozenset[str]) -> float:
        nearest = [min(Levenshtein.normalized_distance(name, other) for other in others) for name in names]
        weights = [idf.get(name, 0.0) for name in names]
        return statistics.fmean(nearest, weights if any(weights) else None)

    if not first or not second:
        return None
    both = towards(first, second), towards(second, first)
    return max(both) if worst else statistics.fmean(both)


def tree_distance(first: Tree | None, second: Tree | None) -> float:
    """Ordered, with unit costs. The edits can outnumber the larger tree's nodes, so it is capped at 1."""
    if first is None or second is None:
        raise InputError(f"the {'first' if first is None else 'second'} code is {TOO_LARGE}")
    import apted  # Only CSSim needs it.

    edits = apted.APTED(first, second).compute_edit_distance()
    return min(1.0, edits / max(first.size, second.size))

"""The settings of the search pipeline, and those that several methods read when they search."""

from typing import Any

from codedsi_jax.settings import extensions
from codedsi_jax.settings.declare import DTYPES, FreeSetting
from codedsi_jax.settings.values import listed


class _StagesSetting(extensions.PartSetting, FreeSetting):
    def _check(self, key: str, value: Any) -> None:
        for name in listed(value):
            extensions.find(self.extended_by, name)


SETTINGS = {
    "search.beams": FreeSetting(
        int,
        100,
        "How many docids a DSI's beam search keeps at each step. Asking for more results widens it.",
        least=1,
        most=10_000,
        at_search=True,
    ),
    "search.dtype": FreeSetting(
        str,
        "auto",
        "The type that encoding and search compute in. `auto` is bfloat16 on an accelerator, and for a large "
        "corpus on a CPU that gains from it. Otherwise it is float32.",
        choices=("auto", *DTYPES),
        at_search=True,
    ),
    "search.name_lookup": FreeSetting(
        bool,
        None,
        "Whether a query that is a function's name finds its definitions first. If unset, it does when you "
        "search, and does not in `evaluate`, `compare` and run files, which measure the method itself.",
        at_search=True,
    ),
    "search.repository": FreeSetting(
        bool,
        None,
        "Whether paths, names and the other hits of a file take part in the ranking. "
        "If unset, they do in an index of everything in a repository.",
        at_search=True,
    ),
    "search.stages": _StagesSetting(
        str,
        "",
        "The registered stages to run, in order, joined by commas.",
        at_search=True,
        extended_by=extensions.Kind.STAGE,
    ),
    "search.candidates": FreeSetting(
        int,
        100,
        "How many results are retrieved for a reranking stage, if fewer are asked for.",
        least=1,
        most=10_000,
        at_search=True,
    ),
}

"""The settings of `bm25` and `tfidf`."""

from codedsi_jax.settings.groups import group, setting


@group
class Bm25Formula:
    k1: float = setting("bm25.k1", 1.5, least=0)
    """How much a word's repeats add. `hybrid` and `tree` read this and the next too."""
    b: float = setting("bm25.b", 0.75, least=0, most=1)
    """How much a long document's matches are discounted."""


@group
class Bm25Settings(Bm25Formula):
    words: str = setting("bm25.words", "stems", choices=("stems", "whole", "split"))
    """What counts as a word in `bm25` and `hybrid`: `stems` of split identifiers in any script, or the
    `whole` or `split` identifiers of the ReCo experiments."""


@group
class TfidfSettings:
    keep_case: bool = setting("tfidf.keep_case", False)
    """Treat upper and lower case as different."""

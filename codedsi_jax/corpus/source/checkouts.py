"""Recognises a second checkout of a repository: a work tree, a clone or a copy."""

from pathlib import Path

from codedsi_jax.corpus.source.ignores import ask_git


class Checkouts:
    """Those seen so far. Git is asked nothing until there are two."""

    def __init__(self, top: Path) -> None:
        self._unasked = [top]
        self._by_mark: dict[str, Path] = {}

    def earlier(self, folder: Path) -> Path | None:
        """The checkout that `folder` repeats. If there is none, it counts as seen from now on."""
        if not (folder / ".git").exists():
            return None
        while self._unasked:
            top = self._unasked.pop()
            self._by_mark = dict.fromkeys(_marks(top), top)
        marks = _marks(folder)
        for mark in marks:
            if mark in self._by_mark:
                return self._by_mark[mark]
        self._by_mark |= dict.fromkeys(marks, folder)
        return None


def _marks(folder: Path) -> list[str]:
    """Its commit, where its history is kept, and where that came from."""
    top = ask_git(folder, "rev-parse", "--show-prefix")
    if top is None or top.strip():  # Git would speak of a repository further up.
        return []
    answers = (
        ask_git(folder, "rev-parse", "--verify", "HEAD"),
        ask_git(folder, "rev-parse", "--path-format=absolute", "--git-common-dir"),
        ask_git(folder, "config", "--local", "remote.origin.url"),
    )
    return [
        answer.strip().removesuffix("/.").removesuffix(".git").rstrip("/") for answer in answers if answer
    ]

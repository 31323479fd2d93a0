"""A table as Markdown, LaTeX or CSV, in which users' text stays text."""

import csv
import dataclasses
import io
import re
from collections.abc import Callable, Sequence

_LATEX = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
    "≤": "ensuremath{\\leq}",
}


@dataclasses.dataclass(frozen=True)
class Table:
    heads: Sequence[str]
    rows: Sequence[Sequence[str | float]]

    def texts(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        """The heads and then the rows. Floats have one decimal."""

        def text(cell: str | float) -> str:
            if isinstance(cell, str):
                return escape(" ".join(cell.split()))
            return f"{cell:z.1f}" if isinstance(cell, float) else str(cell)

        return [list(map(text, row)) for row in (self.heads, *self.rows)]

    def markdown(self) -> str:
        heads, *rows = self.texts(lambda text: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text))
        lines = [f"| {' | '.join(row)} |\n" for row in (heads, *rows)]
        return "".join([lines[0], "|---" * len(heads) + "|\n", *lines[1:]])

    def latex(self) -> str:
        heads, *rows = (" & ".join(row) + " \\\\" for row in self.texts(_latex))
        columns = "l" + "r" * (len(self.heads) - 1)
        opening = f"\\begin{{tabular}}{{{columns}}}"
        rule = "\\hline"
        return "\n".join([opening, rule, heads, rule, *rows, rule, "\\end{tabular}\n"])

    def csv(self) -> str:
        """A spreadsheet would run a cell that starts like a formula, unless an apostrophe is before it."""
        rows = self.texts(lambda text: re.sub(r"^(?=[=+\-@])", "'", text))
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(rows)
        return buffer.getvalue()


def _latex(text: str) -> str:
    """A row that starts with `[` or `*` would be read as a part of the line break before it."""

    def escaped(match: re.Match[str]) -> str:
        mark = match[0]
        if mark in _LATEX:
            return "\\" + _LATEX[mark] + "{}"
        if mark in "[*":
            return "{" + mark + "}"
        return "\\" + mark

    return re.sub(r"[\\~^<>|≤&%$#_{}\[*]", escaped, text)

"""Keeps users' text from acting as terminal commands."""

import logging
import re
import sys

# Control characters but tab and newline, line separators, and marks that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(re.sub(r"\s*\n\s*", " ", text))


class LineHandler(logging.Handler):
    """Prints each log record as one line of standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        print(label + one_line(record.getMessage()), file=sys.stderr)

"""Progress of slow work, on standard error."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

log = logging.getLogger(__name__)

Advance = Callable[[int, str], None]

_SECONDS_BETWEEN_LINES = 15


@contextlib.contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Advance]:
    """Yields `advance(count, note)`: a live bar on a terminal, an occasional log line elsewhere.

    Shows nothing unless the package's logger is at level INFO.
    """
    from rich.console import Console  # Slow to import.
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True))
    note_column = TextColumn("{task.description}", markup=False)
    with Progress(*columns, note_column, console=console, disable=not log.isEnabledFor(logging.INFO)) as bar:
        task = bar.add_task("", total=total, completed=done)
        last_line = time.monotonic()

        def advance(count: int, note: str) -> None:
            nonlocal done, last_line
            done += count
            bar.update(task, completed=done, description=note)
            if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                log.info("%s %d/%d %s", label, done, total, note)
                last_line = time.monotonic()

        yield advance

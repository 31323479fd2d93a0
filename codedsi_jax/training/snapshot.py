"""Copies a run that is in progress, so that the copy can be finished where it stands, and evaluated.

The run itself is only read. It may save a checkpoint and remove an older one at any time.
"""

import contextlib
import logging
import re

from codedsi_jax import storage
from codedsi_jax.errors import InputError
from codedsi_jax.settings.schema import Values
from codedsi_jax.storage import Place
from codedsi_jax.training.workdir import (
    BEST,
    CHECKPOINTS,
    LOGS,
    SNAPSHOT,
    changed_but_for_length,
    is_snapshot,
)

log = logging.getLogger(__name__)

SNAPSHOT_STEP = "snapshot_step"  # In a report.

_TRIES = 10
# Orbax writes this file last. Until a local checkpoint is whole, its folder has a longer name.
_WHOLE = re.compile(rf"({CHECKPOINTS}|{BEST})/(\d+)/commit_success\.txt")
_IN_CHECKPOINT = re.compile(rf"(?:.*/)?(?:{CHECKPOINTS}|{BEST})/.*")
_NOT_COPIED = re.compile(rf"(?:.*/)?(?:{LOGS}/.*|\.[^/]*)|run\.json|report\.json|model/.*|{SNAPSHOT}")


def take_snapshot(run: Place, workdir: Place, settings: Values) -> int:
    """Fills `workdir` from `run`, which must have these settings. Returns the last step that `run` saved."""
    if not run.is_dir():
        raise InputError(f"{run}: no such folder")
    if not is_snapshot(workdir) and any((workdir / name).exists() for name in (CHECKPOINTS, BEST)):
        raise InputError(f"{workdir}: holds a run, which a snapshot would replace; choose another folder")
    for _ in range(_TRIES):
        with contextlib.suppress(FileNotFoundError):
            names = list(storage.files(run))
            saved = _last_saved(names)
            if not saved:
                raise InputError(f"{run}: no run here has saved a checkpoint yet")
            if differing := changed_but_for_length(run, settings):
                raise InputError(f"{run}: its run differs in {', '.join(differing)}; use its own settings")
            _copy(run, workdir, names, saved)
            if _last_saved(list(storage.files(run))) == saved:  # So none was removed while it was copied.
                step = max(saved.values())
                log.info("taking a snapshot of %s, which has saved step %d", run, step)
                return step
    raise InputError(f"{run}: it saves checkpoints faster than they can be copied")


def _last_saved(names: list[str]) -> dict[str, int]:
    """Each folder of checkpoints, with its last whole step."""
    last: dict[str, int] = {}
    for name in names:
        if whole := _WHOLE.fullmatch(name):
            last[whole[1]] = max(last.get(whole[1], 0), int(whole[2]))
    return last


def _copy(run: Place, workdir: Place, names: list[str], saved: dict[str, int]) -> None:
    storage.write(workdir / SNAPSHOT, b"")
    for folder in saved:
        storage.remove(workdir / folder)
    wanted = tuple(f"{folder}/{step}/" for folder, step in saved.items())
    for name in names:
        is_input = not _IN_CHECKPOINT.fullmatch(name) and not _NOT_COPIED.fullmatch(name)
        if is_input or name.startswith(wanted):
            storage.copy(run / name, workdir / name)

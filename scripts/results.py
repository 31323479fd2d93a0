"""Keeps an experiment's figures as they come, so that a stopped experiment goes on where it was."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Results:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "results.json"
        self._values = json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def get(self, name: str, measure: Callable[[], Any]) -> Any:
        if name not in self._values:
            self._values[name] = measure()
            self._path.with_suffix(".part").write_text(json.dumps(self._values, indent=1))
            self._path.with_suffix(".part").replace(self._path)
        return self._values[name]

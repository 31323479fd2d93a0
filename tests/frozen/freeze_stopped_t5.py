"""Freezes a `generative` build that was stopped, with the release of format version 2 installed.

It takes its models and its corpus from `version2.tar.xz`, and writes `version2-stopped.tar.xz`.
"""

import contextlib
import json
import os
import tarfile
import tempfile
from pathlib import Path

from freeze import GENERATIVE, HERE, T5, flags, forget_place, freeze_run, portable

COMMAND = ["index", "corpus.jsonl", "--config=generative", *flags(T5 | GENERATIVE), "--out"]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_CACHE_HOME"] = str(Path(folder, "cache"))
        with tarfile.open(HERE / "version2.tar.xz") as archive:
            archive.extractall(filter="data")
        Path("stopped.json").write_text(json.dumps(freeze_run("generative", COMMAND)))
        forget_place(folder)
        with tarfile.open(HERE / "version2-stopped.tar.xz", "w:xz") as archive:
            for name in ("stopped.json", "runs/generative"):
                archive.add(name, filter=portable)

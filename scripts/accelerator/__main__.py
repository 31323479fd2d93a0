"""Checks results against the CPU's, kills and resumes a run, and times the main job beside PyTorch.

The models have random weights: of the real sizes on an accelerator, and small on a CPU.
"""

import argparse
import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripts.accelerator.rows import FAILED, Row

# Each runs in a process of its own, so that it starts with all of the device's memory.
PARTS = {
    "models": "inputs.write",
    "results": "results.check",
    "resuming": "resuming.check",
    "contrastive": "speed.contrastive",
    "codedsi": "speed.codedsi",
    "encoding": "speed.encoding",
    "search": "speed.search",
}
_SECONDS = 470  # For all parts together.
_OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TRANSFORMERS_VERBOSITY": "error",
}


def run_here(part: str, folder: Path) -> None:
    module, name = PARTS[part].split(".")
    function = getattr(importlib.import_module(f"scripts.accelerator.{module}"), name)
    with (folder / f"{part}.jsonl").open("w", 1) as file:
        for row in function(folder):
            print(json.dumps(row), file=file)


def run_apart(part: str, folder: Path, seconds: float) -> list[Row]:
    """The rows that it gave, and one more if it did not end well."""
    print(f"{part}...", file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "scripts.accelerator", "--part", part, str(folder)]
    environment = os.environ | _OFFLINE | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
    with subprocess.Popen(command, stdout=sys.stderr, env=environment, start_new_session=True) as process:
        try:
            status = process.wait(max(seconds, 0))
            fault = f"it ended with status {status}; see the messages above" if status else ""
        except subprocess.TimeoutExpired:
            fault = f"no time was left; run it alone, with --only {part}"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    path = folder / f"{part}.jsonl"
    rows = [Row(*json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []
    return [*rows, Row(part, fault, "", FAILED)] if fault else rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="check_accelerator", description=__doc__)
    checks = list(PARTS)[1:]
    parser.add_argument("--out", type=Path, default=Path("runs/accelerator.md"), help="for the table")
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    parser.add_argument("--part", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        run_here(options.part[0], Path(options.part[1]))
        return 0
    start = time.monotonic()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    with tempfile.TemporaryDirectory(prefix="codedsi-check-") as folder:
        for part in ("models", *options.only):
            rows += run_apart(part, Path(folder), start + _SECONDS - time.monotonic())
            if part == "models" and rows[-1].verdict == FAILED:
                break
    rows.append(Row("All checks", f"{time.monotonic() - start:.0f} s", "under 480 s", ""))
    lines = [("Check", "Measured", "Wanted", "Verdict"), ("---",) * 4, *rows]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    print(table, end="")
    options.out.write_text(table, encoding="utf-8")
    return 1 if any(row.verdict == FAILED for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())

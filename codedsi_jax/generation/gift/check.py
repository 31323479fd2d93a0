"""Runs solutions against their problems' tests, and counts pass@k."""

import collections
import concurrent.futures
import logging
import math
import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from codedsi_jax.corpus.rows import is_whole_number, read_objects
from codedsi_jax.errors import Faults, InputError
from codedsi_jax.generation.gift.problems import Problem, task_key
from codedsi_jax.generation.sandbox import FAILED, PASSED, Sandbox
from codedsi_jax.progress import progress

log = logging.getLogger(__name__)

Attempt = tuple[Problem, str]  # The solution is a whole program.

_KS = (1, 5, 10, 100)


def verdict(problem: Problem, solution: str, sandbox: Sandbox) -> str:
    seconds = sandbox.seconds or problem.seconds
    if not problem.cases:
        return sandbox.run([problem.setup, solution, problem.tests], seconds).verdict
    for given, wanted in problem.cases:
        outcome = sandbox.run([solution], seconds, given)
        if outcome.verdict != PASSED:
            return outcome.verdict
        if _words(outcome.output) != _words(wanted):
            return FAILED
    return PASSED


def _words(output: str) -> list[list[str]]:
    return [line.split() for line in output.splitlines() if line.strip()]


def verdicts(attempts: Sequence[Attempt], sandbox: Sandbox) -> list[str]:
    """On all cores. More at once would let one sample's load run another out of time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    found = []
    with progress("checking", len(attempts)) as advance, concurrent.futures.ThreadPoolExecutor(cores) as pool:
        for each in pool.map(lambda attempt: verdict(attempt[0], attempt[1], sandbox), attempts):
            found.append(each)
            advance(1, "")
    return found


def pass_at_k(samples: int, passing: int, k: int) -> float:
    """The chance that `k` of the samples, drawn without replacement, hold a pass (Chen et al. 2021)."""
    return 1 - math.comb(samples - passing, k) / math.comb(samples, k)


def summarise(by_task: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """From each task's verdicts. A `k` is reported if every task has that many samples."""
    counts = [(len(each), each.count(PASSED)) for each in by_task.values()]
    fewest = min(samples for samples, _ in counts)
    report: dict[str, Any] = {}
    for k in _KS:
        if k <= fewest:
            chances = [pass_at_k(samples, passing, k) for samples, passing in counts]
            report[f"pass@{k}"] = statistics.fmean(chances)
    totals = collections.Counter(verdict for each in by_task.values() for verdict in each)
    return report | {"tasks": len(counts), "samples": totals.total(), "verdicts": dict(totals.most_common())}


def read_samples(path: Path, problems: Sequence[Problem]) -> list[Attempt]:
    """A `solution` is a whole program. A `completion`, or an indented solution, follows the prompt."""
    by_key = {task_key(each.id): each for each in problems}
    for each in problems:
        number = each.id.rpartition("/")[2]
        if is_whole_number(number) and not each.header:  # APPS's `test/0012` may be called 12.
            by_key[str(int(number))] = each
    attempts = []
    faults = Faults("sample")
    for row in read_objects(path):
        field = "solution" if "solution" in row.fields else "completion"
        text = row.fields.get(field)
        if not isinstance(text, str):
            raise row.error("field 'solution' is missing, or is not text")
        name = row.id("task_id")
        problem = by_key.get(task_key(name))
        if problem is None:
            faults.add(f"{row.place}: task {name!r} is not among the problems")
            continue
        is_indented = text.lstrip("\r\n").startswith((" ", "\t"))
        if is_indented or (field == "completion" and problem.given_prompt):
            text = f"{problem.given_prompt or problem.header}\n{text}"
        attempts.append((problem, text))
    faults.check()
    if not attempts:
        raise InputError(f"{path}: the file has no samples")
    if untried := len(problems) - len({problem.id for problem, _ in attempts}):
        log.warning("%d of %d problems have no sample, and are left out of pass@k", untried, len(problems))
    return attempts

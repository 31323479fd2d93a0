"""A whole run: sample, select, fine-tune and test, for each method and iteration. Every stage resumes."""

import dataclasses
import functools
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

from codedsi_jax import storage
from codedsi_jax.corpus.records import as_row
from codedsi_jax.errors import InputError
from codedsi_jax.generation.cache import open_generator
from codedsi_jax.generation.gift import samples as stored
from codedsi_jax.generation.gift.chain import Chain
from codedsi_jax.generation.gift.check import verdicts
from codedsi_jax.generation.gift.problems import Problem, read_problems
from codedsi_jax.generation.gift.samples import Sample, training_pairs
from codedsi_jax.generation.requests import Request, Sampling
from codedsi_jax.generation.sandbox import PASSED, Sandbox
from codedsi_jax.generation.settings import GiftSettings
from codedsi_jax.parallel import hosts
from codedsi_jax.parallel.mesh import make_mesh
from codedsi_jax.settings.declare import listed
from codedsi_jax.settings.groups import read, read_by
from codedsi_jax.settings.schema import Values
from codedsi_jax.significance import interval, paired_p_value
from codedsi_jax.storage import Place
from codedsi_jax.storage.digests import digest_of
from codedsi_jax.training.workdir import MODEL, REPORT, claim, run_settings

log = logging.getLogger(__name__)

VERSION = 1


def run_gift(
    values: Values, workdir: Place, sandbox: Sandbox, *, only_samples: bool = False
) -> dict[str, Any]:
    """Returns the report. `only_samples` stops when the first iteration's data sets are written."""
    settings = read(GiftSettings, values)
    run = _Run(settings, workdir / "stages", sandbox, only_samples)
    data = digest_of(repr(each).encode(errors="replace") for each in run.seeds)
    with claim(workdir, run_settings(read_by(GiftSettings, values), data)):
        report: dict[str, Any] = {"version": VERSION, "seeds": len(run.seeds)}
        if not only_samples:
            report["base"] = {"tests": run.test(settings.model, workdir / "stages" / "base")}
        report["methods"] = {method: run.iterate(method) for method in listed(settings.methods.lower())}
        text = json.dumps(report, indent=1) + "\n"
        hosts.once(lambda: storage.write(workdir / REPORT, text.encode()))
    return report


class _Run:
    def __init__(self, settings: GiftSettings, folder: Place, sandbox: Sandbox, only_samples: bool) -> None:
        if not settings.seeds:
            raise InputError(
                "config.gift.seeds is not set: name a file of MBPP or HumanEval, or a folder of APPS"
            )
        if settings.generator.server and not settings.teacher:
            raise InputError("a server's model cannot be fine-tuned; name it as config.gift.teacher")
        if settings.generator.server:  # One that gives no log-probabilities is refused before any slow work.
            trial = Sampling(8, 0.0, 1.0, 0, needs_logprobs=True)
            teacher = open_generator(dataclasses.replace(settings.generator, model=settings.teacher))
            teacher([Request("def add(a, b):")], trial, "trying the server")
        if not only_samples:
            make_mesh(settings.train)  # Refuses a wrong mesh before any slow work.
        self._settings = settings
        self._folder = folder
        self._only_samples = only_samples
        self._check = functools.partial(verdicts, sandbox=sandbox)
        self.seeds = read_problems(settings.seeds)[: settings.most_seeds]
        test_sources = filter(None, map(str.strip, settings.tests.split(",")))
        self._tests = {name: _held_out(name, self.seeds) for name in test_sources}
        self._base: dict[str, list[float]] = {}

    def iterate(self, method: str) -> list[dict[str, Any]]:
        """Each iteration samples from the model before it, and trains the base model on that alone."""
        settings = self._settings
        reports = []
        model = settings.teacher or settings.model
        iterations = 1 if settings.teacher or self._only_samples else settings.iterations
        for iteration in range(1, iterations + 1):
            log.info("%s, iteration %d", method, iteration)
            folder = self._folder / method / str(iteration)
            sample = functools.partial(self._sample, method, model, iteration, folder)
            samples = _kept(folder / "samples.jsonl", sample)
            pairs = training_pairs(self.seeds, samples, method, self._settings)
            stored.write_rows(folder / "train.jsonl", ({"prompt": a, "completion": b} for a, b in pairs))
            stored.write_rows(folder / "corpus.jsonl", map(as_row, stored.verified_pairs(samples)))
            report = {"folder": str(folder), "examples": len(pairs)} | _described(samples, len(self.seeds))
            if not self._only_samples:
                model = self._tuned(pairs, folder)
                report |= {"model": model, "tests": self.test(model, folder)}
            reports.append(report)
        return reports

    def test(self, model: str, folder: Place) -> dict[str, Any]:
        """Greedy pass@1. The first model tested is the base, and the others are compared with it."""
        report = {}
        for name, problems in self._tests.items():
            path = folder / f"answers-{digest_of([repr(problems).encode(errors='replace')])[:8]}.jsonl"
            answers = _kept(path, functools.partial(self._answer, model, problems))
            passed = [float(each.verdict == PASSED) for each in answers]
            base = self._base.setdefault(name, passed)
            report[name] = {
                "pass@1": sum(passed) / len(passed),
                "interval": interval(passed),
                "tasks": len(passed),
            }
            if base is not passed:
                report[name]["p_against_base"] = paired_p_value(base, passed)
            log.info("%s: pass@1 %.3f on %d held-out tasks", name, report[name]["pass@1"], len(passed))
        return report

    def _answer(self, model: str, problems: Sequence[Problem]) -> list[Sample]:
        return self._chain(problems, model=model, server="").greedy()

    def _chain(self, problems: Sequence[Problem], **of_generator: Any) -> Chain:
        generator = dataclasses.replace(self._settings.generator, **of_generator)
        settings = dataclasses.replace(self._settings, generator=generator)
        return Chain(problems, open_generator(generator), self._check, settings)

    def _sample(self, method: str, model: str, iteration: int, folder: Place) -> list[Sample]:
        chain = self._chain(
            self.seeds, model=model, seed=(self._settings.generator.seed + iteration - 1) % 2**31
        )
        if method in ("rft", "rft_rd"):
            return chain.rft() if method == "rft" else chain.rft_rd()
        # The two selections share their first chain.
        chain_folder = self._folder / "gift" / "1" if iteration == 1 else folder
        return chain.gibbs(chain_folder / "rounds")

    def _tuned(self, pairs: Sequence[tuple[str, str]], folder: Place) -> str:
        from codedsi_jax.generation.gift.tune import fine_tune  # Sampling needs no optimiser.

        if not hosts.once((folder / MODEL / "config.json").is_file):
            fine_tune(pairs, self._settings, folder)
        return str(folder / MODEL)


def _kept(path: Place, work: Callable[[], list[Sample]]) -> list[Sample]:
    if not hosts.once(path.is_file):
        stored.save(path, work())
    return stored.load(path)


def _held_out(source: str, seeds: Sequence[Problem]) -> list[Problem]:
    trained = {each.prompt() for each in seeds}
    problems = read_problems(source)
    kept = [each for each in problems if each.prompt() not in trained]
    if not kept:
        raise InputError(f"{source}: every problem is a seed, so none is left to test on")
    if len(kept) < len(problems):
        log.warning("%s: %d problems are seeds, and are not tested on", source, len(problems) - len(kept))
    return kept


def _described(samples: Sequence[Sample], tasks: int) -> dict[str, Any]:
    passing = [each for each in samples if each.verdict == PASSED]
    if unsolved := tasks - len({each.task_id for each in passing}):
        log.info("%d of %d tasks have no passing sample, and add only their reference", unsolved, tasks)
    return {
        "samples": len(samples),
        "pass_rate": len(passing) / len(samples),
        "distinct_passing": len({each.code for each in passing}),
        "unsolved_tasks": unsolved,
    }

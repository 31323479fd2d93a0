"""The data set that sampling writes, the codes that are trained on, and the pairs that it gives to search."""

import collections
import dataclasses
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.special

from codedsi_jax import storage
from codedsi_jax.corpus.records import Document, as_line, first_paragraph, without_white_space
from codedsi_jax.corpus.rows import read_rows
from codedsi_jax.generation.gift.problems import Problem
from codedsi_jax.generation.sandbox import PASSED
from codedsi_jax.generation.settings import GiftSettings
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place


@dataclasses.dataclass(frozen=True)
class Sample:
    task_id: str
    round: int
    description: str  # The one that the code was written from.
    prompt: str
    completion: str
    code: str  # Header and completion, with no description.
    verdict: str
    perplexity: float | None
    pooled: bool = False  # It may be drawn for training.

    @property
    def solution(self) -> str:
        return self.prompt + self.completion


def write_rows(path: Place, rows: Iterable[Mapping[str, Any]]) -> None:
    hosts.once(lambda: storage.write(path, "".join(map(as_line, rows)).encode()))


def save(path: Place, samples: Iterable[Sample]) -> None:
    write_rows(path, (dataclasses.asdict(each) | {"solution": each.solution} for each in samples))


def load(path: Place) -> list[Sample]:
    names = [field.name for field in dataclasses.fields(Sample)]
    return [Sample(**{name: row.fields[name] for name in names}) for row in read_rows(path)]


def verified_pairs(samples: Iterable[Sample]) -> Iterator[Document]:
    """Each distinct passing code, with the first description that led to it."""
    first: dict[str, Sample] = {}
    for sample in samples:
        if sample.verdict == PASSED:
            first.setdefault(sample.code, sample)
    for number, each in enumerate(first.values()):
        name = without_white_space(f"{each.task_id}#{number}")
        yield Document(name, each.code, docstring=first_paragraph(each.description), language="python")


def chances(perplexities: Sequence[float], temperature: float) -> np.ndarray:
    """A temperature above 0 favours the codes that the model finds unlikely, and one below 0 the likely."""
    return scipy.special.softmax(temperature * np.array(perplexities))


def by_perplexity(
    perplexities: Sequence[float], count: int, temperature: float, rng: random.Random
) -> list[int]:
    """GiFT: with replacement, so that every task with a pool weighs the same."""
    if not perplexities:
        return []
    weights = chances(perplexities, temperature).tolist()
    return rng.choices(range(len(perplexities)), weights, k=count)


def uniformly(size: int, count: int, rng: random.Random) -> list[int]:
    """The baselines: with replacement only if the pool is too small."""
    if size == 0:
        return []
    if size < count:
        return rng.choices(range(size), k=count)
    return rng.sample(range(size), count)


def training_pairs(
    problems: Sequence[Problem], samples: Sequence[Sample], method: str, settings: GiftSettings
) -> list[tuple[str, str]]:
    """Prompts and completions: each seed's own, and those drawn. Every prompt has the seed's description."""
    pools = collections.defaultdict(list)
    for sample in samples:
        if sample.pooled:
            pools[sample.task_id].append(sample)
    count = settings.draws
    pairs = []
    for problem in problems:
        pool = pools[problem.id]
        rng = random.Random(f"{settings.generator.seed} {problem.id}")
        if method in ("rft", "rft_rd"):
            drawn = uniformly(len(pool), count, rng)
        else:
            temperature = settings.temperature if method == "gift" else 0.0
            drawn = by_perplexity([each.perplexity or 1.0 for each in pool], count, temperature, rng)
        completions = [problem.reference_completion] if problem.reference else []
        completions += [pool[n].completion for n in drawn]
        pairs += [(problem.prompt(), completion) for completion in completions]
    return pairs

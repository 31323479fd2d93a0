"""How hosts agree. All must make these calls in the same order. On one host they do not import JAX."""

import itertools
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from codedsi_jax.errors import InputError

Value = TypeVar("Value")

_WEEK_MS = 7 * 24 * 3600 * 1000  # The leader may be busy for hours. A dead host is found by its heartbeat.
_calls = itertools.count()


def client() -> Any:
    """The key-value store of `jax.distributed`, or None on one host. JAX has no public way to it."""
    distributed = sys.modules.get("jax._src.distributed")
    return None if distributed is None else distributed.global_state.client


def holds_store() -> bool:
    """On a TPU pod that need not be the leader."""
    return sys.modules["jax._src.distributed"].global_state.service is not None


def count() -> int:
    return sys.modules["jax"].process_count() if client() else 1


def number() -> int:
    return sys.modules["jax"].process_index() if client() else 0


def is_leader() -> bool:
    """The leader alone logs, and writes the results. All hosts write checkpoints, tokens and vectors."""
    return number() == 0


def once(work: Callable[[], Value]) -> Value:
    """The leader works, and the others wait. All get its result, which is a JSON value, or its refusal."""
    if count() == 1:
        return work()
    key = f"codedsi/{next(_calls)}"
    if is_leader():
        try:
            value = work()
        except InputError as error:
            client().key_value_set(key, json.dumps({"error": str(error)}))
            raise
        client().key_value_set(key, json.dumps({"value": value}))
        return value
    answer = json.loads(client().blocking_key_value_get(key, _WEEK_MS))
    if "error" in answer:
        raise InputError(answer["error"])
    return answer["value"]


def gather(value: Any = None) -> list[Any]:
    """Waits for all hosts, and returns the JSON value that each gave."""
    if count() == 1:
        return [value]
    key = f"codedsi/{next(_calls)}"
    client().key_value_set(f"{key}/{number()}", json.dumps(value))
    return [json.loads(client().blocking_key_value_get(f"{key}/{n}", _WEEK_MS)) for n in range(count())]


def share(jobs: Sequence[Value]) -> Sequence[Value]:
    """This host's part of the jobs. They are dealt in turn."""
    return jobs[number() :: count()]


def gather_shares(results: Sequence[Value]) -> list[Value]:
    """Waits for all hosts. From a JSON value for each job of its `share`, to one for every job, in order."""
    shares = gather(results)
    return [shares[job % count()][job // count()] for job in range(sum(map(len, shares)))]


def check_same(settings: dict[str, Any]) -> None:
    first, *others = gather(settings)
    for host, theirs in enumerate(others, 1):
        if differing := [key for key in first if theirs.get(key) != first[key]]:
            raise InputError(f"hosts 0 and {host} differ in {', '.join(differing)}; all need the same")

import json
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from helpers import command, needs_bubblewrap, shared_data, tree, wait_for, write_rows

from codedsi_jax import InputError
from codedsi_jax.generation.gift.check import pass_at_k, verdicts
from codedsi_jax.generation.gift.problems import read_problems
from codedsi_jax.generation.sandbox import Sandbox
from codedsi_jax.generation.settings import SandboxSettings

RIGHT, WRONG = "def add(a, b):\n    return a + b", "def add(a, b):\n    return a - b"
ADD = {"task_id": 7, "text": "Add.", "code": RIGHT, "test_list": ["assert add(1, 2) == 3"]}


def sandbox(is_isolated=True):
    return Sandbox(
        SandboxSettings(memory_mib=256, output_mib=1),
        is_isolated=is_isolated,
    )


def check(tmp_path, solutions, problem=ADD):
    rows = [{"task_id": problem["task_id"], "solution": each} for each in solutions]
    files = write_rows(tmp_path / "p.jsonl", [problem]), write_rows(tmp_path / "s.jsonl", rows)
    return "gift", "check", "--problems", files[0], "--samples", files[1], "--json"


def named(name):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            found += [path] * (f"({name}) " in (text := path.read_text()) and f"({name}) Z" not in text)
        except OSError:
            continue
    return found


def test_pass_at_k():
    assert [pass_at_k(5, 2, k) for k in (1, 2, 4)] == pytest.approx([0.4, 0.7, 1])
    assert pass_at_k(1000, 0, 100) == 0


@needs_bubblewrap
def test_a_pass_needs_the_tests_to_finish(cli, tmp_path):
    solutions = [
        f"{RIGHT}\nimport os, sys\n{each}" for each in ("sys.exit(0)", "os._exit(0)", "print('passed')")
    ]
    solutions += ["    return a + b", RIGHT + "\nif __name__ == '__main__':\n    input()", "def (", WRONG, ""]
    result = cli(*check(tmp_path, solutions), "--run-generated-code").json()
    assert result["by_task"] == {"7": ["failed"] * 2 + ["passed"] * 3 + ["failed"] * 3}
    assert (result["pass@1"], result["samples"], "pass@10" in result) == (3 / 8, 8, False)


@needs_bubblewrap
@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        (
            "signal.signal(signal.SIGTERM, signal.SIG_IGN)\nif not os.fork():\n    os.setsid()\n"
            "    time.sleep(60)\nwhile 1: pass",
            "timeout",
        ),
        ("if not os.fork():\n    os.setsid()\n    time.sleep(60)", "passed"),
        ("for _ in range(100):\n    if not os.fork():\n        time.sleep(60)", "failed"),
        ("if os.fork():\n    time.sleep(0.2)\n    os._exit(0)", "failed"),
        ("while 1: print('x' * 1000)", "output"),
        ("x = bytearray(2**29)", "memory"),
        ("os.memfd_create('hoard')", "failed"),
        ("assert ctypes.CDLL(None).shmget(0, 2**20, 0o1600) == -1", "passed"),
        ("import subprocess\nsubprocess.run(['/usr/bin/env', 'sleep', '0'], check=True)", "passed"),
        ("for n in range(100):\n    open(str(n), 'wb').write(bytes(10**6))", "failed"),
    ],
)
def test_a_sample_fails_alone_and_leaves_no_process(code, verdict):
    name = uuid.uuid4().hex[:15]
    setup = f"import ctypes, os, signal, time\nctypes.CDLL(None).prctl(15, b'{name}')"
    assert sandbox().run([setup, code], 1 if verdict == "timeout" else 30).verdict == verdict
    deadline = time.monotonic() + 10
    while named(name) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not named(name)


@needs_bubblewrap
def test_it_sees_no_file_server_or_variable_of_ours(tmp_path, monkeypatch):
    (tmp_path / "mine").write_text("x")
    monkeypatch.setenv("OUR_SECRET", "x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for reach in (
            f"open('{tmp_path}/mine')",
            f"open('{tmp_path}/new', 'w')",
            f"import socket\nsocket.create_connection({server.getsockname()})",
        ):
            assert [sandbox(each).run([reach], 30).verdict for each in (True, False)] == ["failed", "passed"]
    assert sandbox().run(["import os\nos.environ['OUR_SECRET']"], 30).verdict == "failed"


@pytest.mark.slow
@needs_bubblewrap
def test_limits_are_capped_at_the_hard_ones(tmp_path):
    arguments = [*check(tmp_path, [RIGHT, WRONG]), "--run-generated-code", "--config.sandbox.output_mib=64"]
    done = subprocess.run(
        [shutil.which("prlimit"), "--fsize=1000000", "--stack=4000000", *command(*arguments)],
        capture_output=True,
    )
    assert json.loads(done.stdout)["pass@1"] == 0.5


@pytest.mark.slow
def test_a_sample_ends_with_its_checker(tmp_path):
    name = uuid.uuid4().hex[:15]
    endless = f"import ctypes, time\ntime.sleep(0.2)\nctypes.CDLL(None).prctl(15, b'{name}')\ntime.sleep(600)"
    flags = "--run-generated-code", "--no-sandbox", "--config.sandbox.seconds=600"
    with subprocess.Popen(command(*check(tmp_path, [endless]), *flags)) as checker:
        wait_for(lambda: named(name), checker)
        checker.terminate()
    wait_for(lambda: not named(name))


@pytest.mark.slow
@needs_bubblewrap
def test_a_fault_of_the_sandbox_is_no_verdict(tmp_path, monkeypatch):
    real = shutil.which("bwrap")
    wrapper = tree(tmp_path, {"bwrap": f'#!/bin/sh\n/bin/sleep 1.2\nexec {real} "$@"'}) / "bwrap"
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert sandbox().run(["pass"], 1).verdict == "passed"
    walls = Sandbox._walls
    monkeypatch.setattr(Sandbox, "_walls", lambda *given: [*walls(*given), "--remount-ro", "/tmp"])
    with pytest.raises(InputError, match=r"cannot start.*Read-only"):
        sandbox()


def test_refusals(cli, tmp_path, monkeypatch):
    arguments = check(tmp_path, [RIGHT, WRONG])
    cli(*arguments).refused("--run-generated-code")
    arguments += ("--run-generated-code",)
    monkeypatch.setenv("PATH", str(tmp_path))
    cli(*arguments).refused("`bubblewrap`", "--no-sandbox")
    assert cli(*arguments, "--no-sandbox").json()["pass@1"] == 0.5
    tree(tmp_path, {"bwrap": "#!/bin/sh\necho no namespaces >&2\nexit 1"})
    (tmp_path / "bwrap").chmod(0o755)
    cli(*arguments).refused("cannot start: no namespaces")
    write_rows(tmp_path / "s.jsonl", [{"task_id": name, "solution": ""} for name in ("Mbpp/7", 8, 9)])
    cli(*arguments, "--no-sandbox").refused("s.jsonl:2", "'8'", "2 bad samples")


@needs_bubblewrap
def test_apps_programs_are_judged_by_their_output(tmp_path):
    cases = {"inputs": ["1 2\n", "3 4\n"], "outputs": ["3\n", "7\n"]}
    (problem,) = read_problems(
        str(tree(tmp_path, {"0001/question.txt": "Add.", "0001/input_output.json": json.dumps(cases)}))
    )
    right = "print(sum(map(int, open(0).read().split())), '')"
    solutions = [
        right,
        f"if __name__ == '__main__':\n    {right}\n    exit()",
        "print(3)",
        "exit()",
        f"{right}\n1 / 0",
    ]
    assert verdicts([(problem, each) for each in solutions], sandbox()) == ["passed"] * 2 + ["failed"] * 3


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.parametrize(
    ("name", "count"), [("humaneval/HumanEval.jsonl.gz", 164), ("mbpp/sanitized-mbpp.json", 427), ("apps", 5)]
)
def test_reference_solutions_pass_under_any_description(name, count):
    problems = read_problems(str(shared_data(name)))
    attempts = [(each, each.prompt('Ends in """" and \\') + each.reference_completion) for each in problems]
    isolated = sandbox()
    isolated.seconds = 120  # The slowest takes a few, and other tests share the cores.
    assert verdicts(attempts, isolated) == ["passed"] * count


@pytest.mark.slow
def test_mbpp_seeds_and_tests_are_apart():
    path = shared_data("mbpp/sanitized-mbpp.json")
    assert [len(read_problems(f"{path}@{split}")) for split in ("train", "test")] == [170, 257]

"""Two real processes on loopback, when things go wrong."""

import re
import signal
import subprocess
import sys

import pytest
from helpers import (
    DOCUMENTS,
    environment,
    finish,
    flags,
    joining,
    on_hosts,
    start_hosts,
    wait_for,
    write_corpus,
    write_queries,
)


@pytest.mark.slow
def test_preemption_a_dead_host_and_a_changed_config(cli, corpus, codet5, tmp_path):
    settings = {"model": codet5, "train.steps": 10**6, "train.checkpoint_every": 10**6, "train.batch_size": 4}
    out = tmp_path / "index"
    arguments = ["index", corpus, "--out", out, "--config=codedsi", *flags(settings | {"train.log_every": 1})]

    def steps():
        return sum(path.read_text().count("\n") for path in out.glob(".codedsi-work/*/logs/metrics.jsonl"))

    with start_hosts([arguments] * 2) as processes:
        wait_for(lambda: steps() > 3, *processes)
        processes[1].send_signal(signal.SIGTERM)
        results = [finish(process) for process in processes]
    assert [each.status for each in results] == [143, 143], results
    (saved,) = {re.search(r"step (\d+) is saved", each.err)[1] for each in results}

    with start_hosts([arguments] * 2) as processes:
        wait_for(lambda: steps() > int(saved) + 3, *processes)
        processes[1].kill()
        survivor = finish(processes[0], timeout=60)
    assert survivor.status != 0
    assert f"resuming from step {saved}" in survivor.err

    cli(*arguments, "--config.seed=1").refused("differs in seed")
    assert [path.name for path in out.glob(".codedsi-work/*/checkpoints/*")] == [saved]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"out": "elsewhere"}, "host 1 does not see what host 0 writes"),
        ({"source": "fewer.jsonl"}, "hosts 0 and 1 differ in the data"),
        ({"source": "missing.jsonl"}, "missing.jsonl: No such file"),
    ],
)
def test_every_host_names_the_fault(corpus, tmp_path, second, cause):
    write_corpus(tmp_path / "fewer.jsonl", DOCUMENTS[1:])
    places = [{"source": corpus.name, "out": "index"} | changes for changes in ({}, second)]
    commands = [
        ["index", tmp_path / each["source"], "--method=bm25", "--out", tmp_path / each["out"]]
        for each in places
    ]
    for result in on_hosts(commands):
        assert result.status == 2, result.err
        assert cause in result.err.splitlines()[-1]
    assert not (tmp_path / "index" / "manifest.json").exists()


@pytest.mark.slow
def test_hosts_with_other_queries_give_no_figure(cli, corpus, tmp_path):
    cli("index", corpus, "--out", tmp_path / "index", "--method=bm25").ok()
    files = [write_queries(tmp_path / f"{n}.jsonl", DOCUMENTS[n : n + 4]) for n in range(2)]
    for result in on_hosts(
        [["evaluate", "--index", tmp_path / "index", "--queries", each] for each in files]
    ):
        assert (result.status, result.out) == (2, ""), result.err
        assert "hosts 0 and 1 differ in the queries" in result.err.splitlines()[-1]


@pytest.mark.slow
def test_hosts_with_other_corpora_rewrite_nothing(llama, tmp_path):
    files = [write_corpus(tmp_path / f"{n}.jsonl", DOCUMENTS[n : n + 4]) for n in range(2)]
    options = "--out", tmp_path / "out.jsonl", f"--config.generator.model={llama}"
    for result in on_hosts([["rewrite", each, *options] for each in files]):
        assert result.status == 2, result.err
        assert "hosts 0 and 1 differ in the prompts" in result.err.splitlines()[-1]
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--hosts=pod"], "ADDRESS:PORT"),
        (["--hosts=127.0.0.1:1"], "--host-count"),
        (["--hosts=127.0.0.1:1", "--host-count=2", "--host-number=2"], "from 0"),
        (["--host-count=2"], "go with --hosts"),
    ],
)
def test_wrong_flags_are_refused(cli, corpus, tmp_path, arguments, cause):
    cli("index", corpus, "--out", tmp_path / "index", *arguments).refused(cause)


@pytest.mark.slow
def test_no_thread_outlives_the_interpreter(corpus, tmp_path):
    """One that is inside JAX at that moment aborts a run that went well."""
    program = (
        "import atexit, sys, threading; from codedsi_jax.cli.main import main;"
        "atexit.register(lambda: print(threading.active_count())); main(sys.argv[1:])"
    )
    arguments = "index", corpus, "--method=bm25", "--out", tmp_path / "index"
    command = [sys.executable, "-c", program, *arguments, *joining(1), "--host-number=0"]
    assert subprocess.check_output(command, env=environment(), text=True) == "1\n"

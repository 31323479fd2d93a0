"""A sample of `benchmarks.check_faults`."""

import functools
import sys

import pytest

from benchmarks import check_faults
from benchmarks.common import faults
from codedsi_jax import storage

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("index", 2), ("update", 8), ("train", 1), ("index-trained", 1)])
def test_a_failure_an_interrupt_or_a_kill_leaves_the_old_or_the_new(codebert, tmp_path, name, most):
    job = check_faults.JOBS[name](tmp_path / "job", codebert)
    count, found = faults.sweep(job, tmp_path / "states", functools.partial(check_faults.sample_of, most))
    assert count > 50
    assert found == []


@pytest.mark.slow
def test_the_sweep_finds_a_write_that_is_not_atomic(corpus, tmp_path, monkeypatch):
    def in_halves(path, data):
        for part in (data[:9], data):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(part)

    out = tmp_path / "index"
    job = faults.Job(
        ["index", corpus, "--out", out, "--method=bm25"], out, lambda: check_faults.index_state(out)
    )
    monkeypatch.setattr(storage, "write", in_halves)
    assert "neither the old state nor the new" in str(faults.sweep(job, tmp_path / "states")[1])


@pytest.mark.slow
def test_the_sweep_finds_a_second_command_that_removes_checkpoints(corpus, tmp_path, monkeypatch):
    out = tmp_path / "index"
    mark = out / ".codedsi-work/job-0/checkpoints/1/commit_success.txt"
    storage.write(mark, b"")
    arguments = ["index", corpus, "--out", out, "--method=bm25"]
    job = faults.Job(arguments, out, lambda: check_faults.index_state(out), second=arguments)
    assert faults.sweep(job, tmp_path / "sound", lambda _: [0])[1] == []
    (out / ".codedsi-origin").unlink()
    monkeypatch.setattr("codedsi_jax.training.workdir._has_own_checkpoints", lambda _: False)
    assert "removes checkpoints" in str(faults.sweep(job, tmp_path / "faulty", lambda _: [0])[1])

"""tpu/sweep, against stand-ins for SkyPilot and Slurm that run each job on the spot."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT

TEXT = 'it\'s $HOME `id` $(id) {x} %n; "x": #\r\n#SBATCH é😀\\'
INDEX = ["--", "index", f"gs://b/{TEXT}"]
ON_TPUS = ["--out", "gs://b/sweep", "--configs", "bm25", "tfidf", "--seeds", "1", "2"]
RUNS = ["bm25/seed-1", "bm25/seed-2", "tfidf/seed-1", "tfidf/seed-2"]

# Notes its arguments, and exits with the next status that `exits` lists for them.
PROGRAM = """#!/usr/bin/env bash
printf '%s\\0' "${0##*/}" "$@" > "$HOME/ran/$(ls "$HOME/ran" | wc -l)"
[[ -s $HOME/exits && "$*" == *bm25/seed-2* ]] || exit 0
status=$(head -n 1 "$HOME/exits")
rest=$(tail -n +2 "$HOME/exits")
printf %s "$rest" > "$HOME/exits"
exit "$status"
"""

# `jobs` holds a name and a state on each line. The first look at a running job is its last.
SKY = """#!/usr/bin/env bash
cd "$HOME"
if [ "$2" = launch ]; then
    cp "${@: -1}" "tasks/$(ls tasks | wc -l).yaml"
    echo "$(sed -n 's/^name: //p' "${@: -1}") RUNNING" >> jobs
elif [ -e trouble ]; then
    cat trouble >&2; exit 1
elif [[ $* != *--refresh* ]] && ! grep -q RUNNING jobs; then
    echo 'sky.exceptions.ClusterNotUpError: No in-progress managed jobs.' >&2; exit 1
elif [ ! -s jobs ]; then
    echo "sky.exceptions.ClusterDoesNotExist: Cluster 'controller' does not exist." >&2; exit 1
else
    echo '[a message]'
    echo '['
    awk '{printf "%s{\\"job_id\\": %d, \\"job_name\\": \\"%s\\", \\"status\\": \\"%s\\"}\\n",
          comma, NR, $1, $2; comma = ","}' jobs
    echo ']'
    ended=$(sed 's/RUNNING/SUCCEEDED/' jobs)
    echo "$ended" > jobs
fi
"""

SBATCH = """#!/usr/bin/env bash
echo "$*" >> "$HOME/submitted"
cat > "$HOME/script"
export SLURM_ARRAY_JOB_ID=$(($(wc -l < "$HOME/submitted"))) SLURM_ARRAY_TASK_ID SLURM_RESTART_COUNT
for SLURM_ARRAY_TASK_ID in $(seq 0 "${2#--array=0-}"); do
    SLURM_RESTART_COUNT=${RESTARTS:-0}
    bash "$HOME/script"
    while rm "$HOME/requeue-${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" 2>/dev/null; do
        SLURM_RESTART_COUNT=$((SLURM_RESTART_COUNT + 1))
        bash "$HOME/script"
    done
done
echo "$SLURM_ARRAY_JOB_ID;cluster"
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    programs = {
        "bin/sky": SKY,
        "bin/gcloud": "#!/bin/sh\necho p",
        "bin/sbatch": SBATCH,
        "bin/squeue": '#!/bin/sh\ncat "$HOME/queue"; : > "$HOME/queue"',
        "bin/scontrol": '#!/bin/sh\ntouch "$HOME/$1-$2"',
        "bin/srun": PROGRAM,
        "venv/bin/codedsi": PROGRAM,
        "venv/bin/python": PROGRAM,
        "jobs": "",
        "queue": "",
        "submitted": "",
    }
    for name, text in programs.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "ran").mkdir()
    (tmp_path / "tasks").mkdir()
    path = f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = {
        "HOME": tmp_path,
        "PATH": path,
        "TYPE": "v6e-16",
        "ZONE": "us-east5-b",
        "PROJECT": "p",
        "SPOT": 1,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def sweep(home, monkeypatch, capfd):
    monkeypatch.syspath_prepend(ROOT / "tpu")
    module = importlib.import_module("sweep")
    monkeypatch.setattr(module, "SECONDS_BETWEEN_LOOKS", 0)

    def run(*arguments):
        status = module.main(16, 4, list(arguments))
        printed = capfd.readouterr()
        return subprocess.CompletedProcess(arguments, status, printed.out, printed.err)

    return run


def states(done):
    """Of each run, as last reported."""
    return dict(line.split()[:2] for line in done.stdout.splitlines() if line)


def tasks(home):
    return [yaml.safe_load(file.read_text()) for file in sorted((home / "tasks").iterdir())]


def ran(home):
    return [file.read_bytes().decode().split("\0")[:-1] for file in sorted((home / "ran").iterdir())]


def on_slurm(out="out"):
    return ["--slurm", "2x4", "--out", out, "--configs", "bm25", "--seeds", "1", "2"]


def test_each_run_gets_a_slice_and_a_folder(sweep, home):
    done = sweep(*ON_TPUS, *INDEX)
    assert done.returncode == 0, done.stderr
    assert "RUNNING" in done.stdout
    assert states(done) == dict.fromkeys(RUNS, "SUCCEEDED")
    for task in tasks(home):
        assert task["resources"]["infra"] == "gcp/us-east5/us-east5-b"
        assert task["resources"]["accelerators"] == "tpu-v6e-16"
        assert task["resources"]["use_spot"]
        assert task["resources"]["job_recovery"] == {
            "max_restarts_on_errors": 0,
            "recover_on_exit_codes": [143],
        }
        subprocess.run(["bash", "-c", task["run"]], check=True)
    assert [words[5] for words in ran(home)] == [f"--out=gs://b/sweep/{name}" for name in RUNS]
    own = ["--config=bm25", "--config.seed=1", "--out=gs://b/sweep/bm25/seed-1"]
    assert ran(home)[0] == ["codedsi", *INDEX[1:], *own, "--hosts", "tpu"]


def test_repeating_submits_only_what_is_neither_finished_nor_active(sweep, home):
    sweep(*ON_TPUS, *INDEX)
    names = [task["name"] for task in tasks(home)]
    given = ["SUCCEEDED", "FAILED_SETUP", "RUNNING", "CANCELLED"]
    (home / "jobs").write_text("".join(f"{name} {state}\n" for name, state in zip(names, given, strict=True)))
    assert sweep(*ON_TPUS, *INDEX).returncode == 0
    assert [task["name"] for task in tasks(home)[4:]] == [names[1], names[3]]
    assert sweep(*ON_TPUS, *INDEX).returncode == 0
    assert len(tasks(home)) == 6


def test_changed_settings_run_again_but_never_beside_an_active_job(sweep, home):
    first = ["--out", "gs://b/sweep", "--configs", "bm25", *INDEX]
    sweep(*first)
    (home / "jobs").write_text((home / "jobs").read_text().replace("SUCCEEDED", "RUNNING"))
    done = sweep(*first, "--config.bm25.b=0.5")
    assert (done.returncode, len(tasks(home))) == (1, 1)
    assert "with other settings" in done.stdout
    done = sweep(*first, "--config.bm25.b=0.5")
    assert (done.returncode, len(tasks(home))) == (0, 2)


def test_nothing_is_submitted_while_the_queue_is_unknown(sweep, home):
    (home / "trouble").write_text("Failed to connect to jobs controller")
    done = sweep(*ON_TPUS, *INDEX)
    assert (done.returncode, tasks(home)) == (1, [])
    assert "Failed to connect" in done.stderr


def test_status_starts_nothing(sweep, home):
    assert states(sweep("--status", *ON_TPUS, *INDEX)) == dict.fromkeys(RUNS, "NOT_STARTED")
    assert tasks(home) == []


def test_a_dry_run_of_the_command_prints_tasks_for_one_host(home):
    command = [ROOT / "tpu/sweep", "--dry-run", *ON_TPUS, *INDEX]
    printed = subprocess.check_output(command, env=os.environ | {"TYPE": "v5p-8"}, text=True)
    planned = list(yaml.safe_load_all(printed))
    assert [task["resources"]["accelerators"] for task in planned] == ["tpu-v5p-8"] * 4
    assert "--hosts" not in printed
    assert tasks(home) == []


def test_a_script_gets_its_config_seed_and_folder(sweep, home):
    sweep("--out", "gs://b/s/", "--configs", "configs/pod/codedsi.py", "--", "tpu/runs.py", TEXT, "")
    subprocess.run(["bash", "-c", tasks(home)[0]["run"]], check=True)
    own = ["--config=configs/pod/codedsi.py", "--config.seed=0", "--workdir=gs://b/s/codedsi/seed-0"]
    assert ran(home) == [["python", "tpu/runs.py", TEXT, "", *own]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (ON_TPUS, "end with `--`"),
        ([*ON_TPUS, "--out", "gs://b/other", *INDEX], "--out is given twice"),
        ([*ON_TPUS, "2", *INDEX], "would share the folder bm25/seed-2"),
        ([*ON_TPUS, *INDEX, "--out=gs://b/other"], "its own --out"),
        (["--out", "runs", "--configs", "bm25", *INDEX], "not shared"),
        (
            ["--out", "gs://b/sweep", "--seeds", "1", "--configs", "bm25", "gift", *INDEX],
            "gift/seed-1: this config is for",
        ),
        (
            ["--out", "gs://b/sweep", "--seeds", "1", "--configs", "absent", "--", "tpu/runs.py"],
            "neither a file nor a preset",
        ),
        (["--slurm", "8", "--out", "out", "--configs", "bm25", *INDEX], "as in 2x8"),
        ([*on_slurm("gs://b/sweep"), *INDEX], "shared file system"),
        (
            ["--slurm", "2x4", "--out", "out", "--configs", "codedsi", *INDEX, "--config.mesh.fsdp=16"],
            "there are 8",
        ),
    ],
)
def test_one_wrong_run_stops_the_sweep_before_any_starts(sweep, home, arguments, message):
    done = sweep(*arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert tasks(home) == []
    assert (home / "submitted").read_text() == ""


def test_another_project_is_not_charged(sweep, home, monkeypatch):
    monkeypatch.setenv("PROJECT", "other")
    done = sweep(*ON_TPUS, *INDEX)
    assert (done.returncode, tasks(home)) == (2, [])
    assert "PROJECT" in done.stderr


def test_slurm_gets_one_array_and_requeues_a_preempted_task(sweep, home):
    (home / "exits").write_text("143\n143\n")
    done = sweep(*on_slurm(TEXT), *INDEX)
    assert (done.returncode, states(done)) == (0, dict.fromkeys(RUNS[:2], "SUCCEEDED")), done.stderr
    shape = "--nodes=2 --gpus-per-node=4 --ntasks-per-node=4"
    assert (home / "submitted").read_text() == f"--parsable --array=0-1 {shape}\n"
    assert "\n#SBATCH --requeue\n" in (home / "script").read_text()
    own = ["--config=bm25", "--config.seed=2", f"--out={TEXT}/bm25/seed-2"]
    assert ran(home)[1:] == [["srun", "codedsi", *INDEX[1:], *own, "--hosts", "slurm"]] * 3


@pytest.mark.parametrize(("status", "restarts"), [(1, 0), (2, 0), (143, 100)])
def test_slurm_retries_a_failure_only_when_the_sweep_is_repeated(sweep, home, monkeypatch, status, restarts):
    (home / "exits").write_text(f"{status}\n")
    monkeypatch.setenv("RESTARTS", str(restarts))
    done = sweep(*on_slurm(), *INDEX)
    assert (done.returncode, len(ran(home))) == (1, 2)
    assert states(done) == {"bm25/seed-1": "SUCCEEDED", "bm25/seed-2": f"FAILED({status})"}
    assert sweep(*on_slurm(), *INDEX).returncode == 0
    assert ran(home)[2:] == [ran(home)[1]]


def test_slurm_leaves_a_queued_task_alone_and_reports_a_cancelled_one(sweep, home):
    sweep(*on_slurm(), *INDEX)
    (home / "out/.slurm/1_1.status").unlink()
    (home / "queue").write_text("1_1 PENDING\n77 RUNNING\n")
    done = sweep(*on_slurm(), *INDEX)
    assert (done.returncode, len(ran(home))) == (1, 2)
    assert states(done)["bm25/seed-2"] == "STOPPED"

import json
import subprocess

import pytest
from helpers import DOCUMENTS, tree, write_corpus

from codedsi_jax.corpus.source.files import list_files

CODE = "def f(): pass"


def git(folder, *arguments):
    named = ["-c", "user.name=x", "-c", "user.email=x@example.org"]
    subprocess.run(["git", "-C", folder, *named, *arguments], check=True, capture_output=True)


def listed(folder):
    return {name for name in list_files(folder, everything=True).files if not name.endswith(".gitignore")}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.mark.parametrize("failure", [{"PATH": ""}, {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}])
@pytest.mark.parametrize(
    "settings",
    [
        {".config/git/ignore": "global.py"},
        {".gitconfig": "[core]\n\texcludesFile = ~/mine", "mine": "global.py"},
        {".gitconfig": "[include]\npath = more", "more": '[core]\nexcludesfile="~/a b"', "a b": "global.py"},
        {".gitconfig": '[includeIf "gitdir:/"]\npath = b', "b": "[core]\nexcludesfile=~/c", "c": "global.py"},
    ],
)
def test_the_rules_hold_when_git_fails(tmp_path, home, monkeypatch, failure, settings):
    tree(home, settings)
    top = tree(tmp_path / "top", {".gitignore": "/src/app/anchored.py\ngen_*\nbuild/"})
    git(top, "init"), git(top, "add", "."), git(top, "commit", "-m", "start")
    git(top, "worktree", "add", "../second")
    tree(top, {".git/info/exclude": "excluded.py"})
    names = ["a.py", "anchored.py", "gen_x.py", "gen_keep.py", "excluded.py", "global.py", "build/b.py"]
    for checkout in (top, tmp_path / "second"):
        tree(checkout / "src/app", dict.fromkeys(names, CODE))
        tree(checkout, {"src/.gitignore": "!gen_keep.py"})
    (tmp_path / "link").symlink_to(top / "src/app")
    folders = [tmp_path / name for name in ("top", "top/src/app", "top/src/app/build", "second/src", "link")]
    expected = list(map(listed, folders))
    assert expected[1:3] == [{"a.py", "gen_keep.py"}, {"b.py"}]
    for name, value in failure.items():
        monkeypatch.setenv(name, value)
    assert list(map(listed, folders)) == expected


def test_an_inner_checkout_that_git_cannot_read_keeps_its_rules(tmp_path):
    git(tmp_path, "init")
    files = {".git": "gitdir: /nowhere", ".gitignore": "local.py", "local.py": CODE, "a.py": CODE}
    tree(tmp_path / "inner", files)
    assert listed(tmp_path) == {"inner/a.py"}


def test_rules_that_cannot_be_read_stop_the_command(cli, tmp_path, home):
    top = tree(tmp_path / "top", {"a.py": CODE})
    git(top, "init")
    tree(home, {".gitconfig": "[core\n"})
    cli("extract", top).refused("git fails here", "cannot be read")


def test_a_repositorys_config_runs_no_program(tmp_path):
    top = tree(tmp_path / "top", {"a.py": CODE, "sub/.gitignore": "b.py", "sub/c.py": CODE})
    git(top, "init"), git(top, "add", "."), git(top, "commit", "-m", "start")
    # Git needs this file's content, which only the remote has.
    blob = subprocess.check_output(["git", "-C", top, "rev-parse", "HEAD:sub/.gitignore"], text=True).strip()
    git(top, "update-index", "--skip-worktree", "sub/.gitignore")
    (top / "sub/.gitignore").unlink()
    (top / ".git/objects" / blob[:2] / blob[2:]).unlink()
    program = tree(tmp_path, {"program": f"#!/bin/sh\ntouch '{tmp_path}/ran'"}) / "program"
    program.chmod(0o700)
    settings = {"remote.origin.url": tmp_path, "remote.origin.promisor": "true"}
    for name, value in (settings | {"remote.origin.uploadpack": program, "core.fsmonitor": program}).items():
        git(top, "config", name, value)
    assert listed(top) == {"a.py", "sub/c.py"}
    assert not (tmp_path / "ran").exists()


def test_histories_and_environments_are_skipped(tmp_path):
    folders = [
        ".hg",
        ".svn/pristine",
        "lib/CVS",
        ".bzr",
        ".jj",
        "notes/.ipynb_checkpoints",
        "env/lib",
        "conda",
    ]
    files = {f"{folder}/a.py": CODE for folder in folders} | {"env/conda-meta/history": ""}
    files |= {f"old.git/{name}": "text" for name in ("HEAD", "config", "objects/a", "refs/a")}
    assert listed(tree(tmp_path, files)) == {"conda/a.py"}


@pytest.mark.slow
def test_our_own_outputs_are_skipped(cli, tmp_path, monkeypatch):
    corpus = write_corpus(tmp_path / "corpus.jsonl", DOCUMENTS)
    own = {
        "a.py": CODE,
        "runs/notes.md": "Q0 is a column",
        "mine/run.json": "{}",
        "page.html": "<!doctype html>",
    }
    own |= {f"data/{name}.jsonl": '{"text": "a"}' for name in ("corpus", "train", "valid", "test")}
    monkeypatch.chdir(tree(tmp_path / "top", own))
    queries = ["--queries", "bench/test.jsonl"]
    cli("benchmark", corpus, "--out", "bench").ok()
    cli("index", corpus, "--out", "words", "--method", "bm25").ok()
    cli("evaluate", "--index", "words", *queries, "--run", "runs/first").ok()
    cli("compare", "words", "runs/first", *queries, "--html", "report.html").ok()
    record = json.dumps({"version": 1, "settings": {"seed": 0}}, indent=1)
    outputs = {
        "rows.jsonl": cli("extract", "a.py").out,
        "runs/a/run.json": record,
        "runs/a/model/vocab.txt": "a",
    }
    assert listed(tree(tmp_path / "top", outputs)) == set(own)

import argparse
import ast
import json
import re
import subprocess
from pathlib import Path

import pytest
from helpers import shell, tree
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax import read_corpus
from codedsi_jax.corpus.source.extract import extract_functions
from codedsi_jax.corpus.source.languages import LANGUAGES


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def test_finds_what_ast_finds():
    path = Path(argparse.__file__)
    nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.FunctionDef)]
    expected = {
        (node.name, min(each.lineno for each in [node, *node.decorator_list]), node.end_lineno)
        for node in nodes
    }
    assert {
        (each.name.split(".")[-1], each.start_line, each.end_line) for each in read_corpus(path)
    } == expected


def test_names_and_ids(tmp_path):
    code = "class A:\n    async def f(self):\n        def g(): pass\n    def f(self): pass\n"
    documents = read_corpus(tree(tmp_path, {"my file.py": code}))
    assert [re.sub("#[0-9a-f]{6}", "#", each.id) for each in documents] == [
        f"my%20file.py::A.{name}" for name in ("f#", "f.g", "f#")
    ]


@given(st.permutations(["void f() {}", "void f(int a) {}", "int g() { return 1; }", "void f() {}"]))
def test_ids_stay_when_code_moves(methods):
    def ids(methods):
        documents = extract_functions("class A {\n" + "\n\n".join(methods) + "}", LANGUAGES["java"], "A.java")
        return {each.id: each.code for each in documents}

    assert len(ids(methods)) == 4
    assert ids(methods) == ids(sorted(methods))


def test_text_after_wide_characters(tmp_path):
    (document,) = read_corpus(tree(tmp_path, {"a.py": "\ufeff# größe ≤ 5 🙂\r\ndef area(r): return r*r\r\n"}))
    assert (document.name, document.code, document.start_line) == ("area", "def area(r): return r*r", 2)


def test_stripping_leaves_strings_whole(cli, tmp_path):
    code = 'def add(a):\n    """Add two\n    numbers.\n\n    More."""\n'
    code += '    return a + "a#b"  # Add two numbers.\n    pass'
    tree(tmp_path, {"a.py": code})
    assert cli("extract", tmp_path).json()["code"] == code
    stripped = cli("extract", tmp_path, "--strip-docs").json()
    assert stripped["docstring"] == "Add two numbers."
    assert stripped["code"] == 'def add(a):\n    return a + "a#b"  # Add two numbers.\n    pass'
    both = cli("extract", tmp_path, "--strip-docs", "--strip-comments").json()
    assert both["code"] == 'def add(a):\n    return a + "a#b"\n    pass'


@pytest.mark.slow
def test_bad_files_lose_no_others(tmp_path):
    files = {
        "old.py": b"def old():\n    # caf\xe9\n    pass",
        "new.py": "def größe(): return '\ufffd'",
        "deep.py": "def deep(): return " + "+".join("1" * 5000),
        "broken.py": "def whole(): pass\n\nclass (:\n",
        "binary.py": b"\0\1\2",
    }
    result = shell("extract", tree(tmp_path, files), LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0).ok()
    assert {json.loads(line)["name"] for line in result.out.splitlines()} == {"old", "größe", "deep", "whole"}
    assert "old.py: not UTF-8" in result.err
    assert "new.py" not in result.err
    assert "binary.py: skipped" in result.err


@pytest.mark.parametrize("is_repository", [False, True])
def test_gitignore(tmp_path, is_repository):
    if is_repository:
        git(tmp_path, "init")
    names = ["out/a.py", "src/out/b.py", "gen_x.py", "gen_keep.py", "src/local.py", "local.py"]
    ignores = {".gitignore": "/out/\r\ngen_*.py\r\n!gen_keep.py", "src/.gitignore": "local.py"}
    tree(tmp_path, dict.fromkeys(names, "def f(): pass") | ignores)
    assert {each.path for each in read_corpus(tmp_path)} == {"src/out/b.py", "gen_keep.py", "local.py"}


def test_a_repository_has_the_files_that_git_lists(tmp_path):
    git(tmp_path, "init")
    names = ["src/gen_tracked.py", "src/gen_x.py", "src/mine.py", "src/a.py", "build/b.py"]
    tree(
        tmp_path,
        dict.fromkeys(names, "def f(): pass")
        | {".gitignore": "gen_*\nbuild", ".git/info/exclude": "mine.py"},
    )
    git(tmp_path, "add", "--force", "src/gen_tracked.py")
    assert {each.path for each in read_corpus(tmp_path / "src")} == {"gen_tracked.py", "a.py"}
    assert {each.path for each in read_corpus(tmp_path / "build")} == {"b.py"}


def test_what_is_skipped_is_said_before_any_work(cli, tmp_path):
    files = dict.fromkeys(["src/a.js", "src/a.min.js", "src/a_test.js", "tools/b.js"], "function f() {}")
    tree(tmp_path, files | {"src/packed.js": "function f(){};" * 200, "src/huge.js": "\n" * (2**21 + 1)})
    said = (
        cli("index", tmp_path, "--out", tmp_path / "out", "--include=src", "--exclude=*_test.js", "--dry-run")
        .ok()
        .err
    )
    expected = (
        "files taken: 1;",
        "minified: 2",
        "over 2 MiB: 1",
        "--exclude: 2",
        "1 in javascript",
        "will take about",
    )
    assert all(part in said for part in expected), said
    assert not (tmp_path / "out").exists()


def test_links_are_not_followed(tmp_path):
    tree(tmp_path, {"outside/a.py": "def secret(): pass", "inside/b.py": "def f(): pass"})
    (tmp_path / "inside/link").symlink_to(tmp_path / "outside")
    (tmp_path / "inside/link.py").symlink_to(tmp_path / "outside/a.py")
    assert [each.name for each in read_corpus(tmp_path / "inside")] == ["f"]


def test_no_functions_is_an_error(cli, tmp_path):
    tree(tmp_path, {"main.zig": "fn main() void {}", "node_modules/x/i.js": "function f() {}"})
    cli("extract", tmp_path).refused("no functions", "no grammar: 1", "folder of dependencies: 1")

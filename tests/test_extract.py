import argparse
import ast
import json
from pathlib import Path

from helpers import shell

from codedsi_jax import read_corpus


def tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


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
    assert [each.id for each in documents] == [
        "my%20file.py::A.f",
        "my%20file.py::A.f.g",
        "my%20file.py::A.f#2",
    ]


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
    assert "old.py: bytes that are not UTF-8" in result.err
    assert "new.py" not in result.err
    assert "binary.py: skipped" in result.err


def test_gitignore(tmp_path):
    names = ["out/a.py", "src/out/b.py", "gen_x.py", "gen_keep.py", "src/local.py", "local.py"]
    ignores = {".gitignore": "/out/\r\ngen_*.py\r\n!gen_keep.py", "src/.gitignore": "local.py"}
    tree(tmp_path, dict.fromkeys(names, "def f(): pass") | ignores)
    assert {each.path for each in read_corpus(tmp_path)} == {"src/out/b.py", "gen_keep.py", "local.py"}


def test_links_are_not_followed(tmp_path):
    tree(tmp_path, {"outside/a.py": "def secret(): pass", "inside/b.py": "def f(): pass"})
    (tmp_path / "inside/link").symlink_to(tmp_path / "outside")
    (tmp_path / "inside/link.py").symlink_to(tmp_path / "outside/a.py")
    assert [each.name for each in read_corpus(tmp_path / "inside")] == ["f"]


def test_no_functions_is_an_error(cli, tmp_path):
    tree(tmp_path, {"main.zig": "fn main() void {}", "node_modules/x/i.js": "function f() {}"})
    cli("extract", tmp_path).refused("no functions", "no grammar: 1", "folder of dependencies: 1")

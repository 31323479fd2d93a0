"""The programs of scripts/, benchmarks/ and experiments/. Most are too slow to run here."""

import ast
import dataclasses
import importlib
import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
import unittest.mock
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from helpers import DOCUMENTS, ROOT, embedder_with, write_corpus

from codedsi_jax.encoding.embedder import Embedder, load_embedder
from codedsi_jax.models.state import named_arrays, parameter_name
from codedsi_jax.parallel import mesh

FOLDERS = ("scripts", "benchmarks", "experiments")
OURS = ("codedsi_jax", *FOLDERS)
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text("utf-8")
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*.py"))
    if path.name != "__init__.py"
}
WITH_OPTIONS = [
    name for name, source in SOURCES.items() if "def main()" in source and "parser" in source.lower()
]
CODES = [each.code for each in DOCUMENTS[:3]]


@pytest.fixture(autouse=True)
def _own_process(monkeypatch):
    """Importing a program sets its process up. That must not restart the tests, or outlast one."""
    monkeypatch.setattr(mesh, "devices", mesh.devices)
    with unittest.mock.patch.dict(os.environ, GLIBC_TUNABLES=os.getenv("GLIBC_TUNABLES", "")):
        yield


def is_ours(name):
    return name.partition(".")[0] in OURS


def names_taken(module):
    """The dotted names of the project that it imports, reads from an imported module, or has as strings."""
    modules = {name: each.__name__ for name, each in vars(module).items() if inspect.ismodule(each)}
    for node in ast.walk(ast.parse(SOURCES[module.__name__])):
        match node:
            case ast.ImportFrom(module=origin, names=aliases):
                yield from (f"{origin}.{alias.name}" for alias in aliases)
            case ast.Attribute(value=ast.Name(id=name), attr=attribute) if name in modules:
                yield f"{modules[name]}.{attribute}"
            case ast.Constant(value=str(text)) if re.fullmatch(r"\w+(\.\w+)+", text):
                yield text


@pytest.mark.parametrize("name", SOURCES)
def test_a_module_imports_and_what_it_takes_from_the_project_exists(name):
    module = importlib.import_module(name)
    for each in filter(is_ours, names_taken(module)):
        assert pkgutil.resolve_name(each) is not None, each


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_a_program_prints_its_help(name, monkeypatch, capsys):
    module = importlib.import_module(name)
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit) as stopped:
        module.main()
    assert stopped.value.code == 0
    printed = "".join(capsys.readouterr().out.split())
    assert "".join(module.__doc__.split()) in printed


@pytest.mark.parametrize("folder", ["benchmarks", "experiments"])
def test_a_readme_lists_the_programs_of_its_folder(folder):
    listed = re.findall(r"(?m)^\| `([\w.]+)", (ROOT / folder / "README.md").read_text("utf-8"))
    assert sorted(listed) == sorted(name for name in WITH_OPTIONS if name.startswith(folder))


def test_the_commands_in_the_docs_and_the_configs_exist():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("configs/**/*.py")]
    text = "".join(page.read_text("utf-8") for page in pages)
    named = set(re.findall(r"(?:`|-m )((?:benchmarks|experiments)\.(?!md)\w+)", text))
    assert len(named) > 20
    assert named <= set(WITH_OPTIONS)


@pytest.mark.slow
def test_table_1_holds_every_fifth_query_out_and_resumes(tmp_path):
    documents = [dataclasses.replace(each, language="python") for each in DOCUMENTS]
    source = write_corpus(tmp_path / "corpus.jsonl", documents)
    out = tmp_path / "out"
    command = [sys.executable, "-m", "experiments.table1", source, "--rows=bm25", "--sizes=20", "--out", out]
    table = subprocess.check_output(command, cwd=ROOT)
    (result,) = (json.loads(path.read_bytes()) for path in out.glob("*.json"))
    figures = [(result[kind]["queries"], result[kind]["hits@1"]) for kind in ("seen", "held_out")]
    assert figures == [(16, 1.0), (4, 1.0)]
    Path(source).unlink()
    assert subprocess.check_output(command, cwd=ROOT) == table


@pytest.fixture
def install_cache(tmp_path, monkeypatch):
    """Installs the vector cache, and gives the list of how many texts each miss has encoded."""
    from benchmarks.common import vector_cache

    embed_tokens = Embedder.embed_tokens
    misses = []

    def counted(self, tokens, *rest):
        misses.append(len(tokens))
        return embed_tokens(self, tokens, *rest)

    def install(**options):
        monkeypatch.setattr(Embedder, "embed_tokens", counted)
        vector_cache.install(tmp_path / "vectors.sqlite", **options)
        return misses

    return install


PLAIN = {"pooling": ("mean",), "normalize": True, "dtype": "float32", "code_prompt": "sort the "}


@pytest.mark.parametrize(
    "change",
    [
        {"pooling": ("max",)},
        {"normalize": False},
        {"dtype": "bfloat16"},
        {"pools_prompt": False},
        {"code_prompt": "merge the "},
        {"code_length": 16},
    ],
    ids=lambda change: next(iter(change)),
)
def test_the_vector_cache_misses_when_a_setting_changes(codebert, install_cache, change):
    def embed(settings):
        return embedder_with(codebert, **settings).embed(CODES, "code")

    plain = embed(PLAIN)
    changed = embed(PLAIN | change)
    assert not np.array_equal(plain, changed)
    misses = install_cache()
    for _ in range(2):
        np.testing.assert_array_equal(embed(PLAIN), plain)
        np.testing.assert_array_equal(embed(PLAIN | change), changed)
        assert misses == [len(CODES), len(CODES)]


def test_the_vector_cache_misses_when_one_kernel_changes(codebert, install_cache):
    first = load_embedder(str(codebert))
    second = load_embedder(str(codebert))
    state = nnx.state(second.encoder)
    name = next(name for name in named_arrays(second.encoder) if name.endswith("up.kernel"))

    def change(path, leaf):
        return -np.asarray(leaf) if parameter_name(path) == name else leaf

    nnx.update(second.encoder, jax.tree.map_with_path(change, state))
    wanted = second.embed(CODES, "code")
    misses = install_cache()
    assert not np.allclose(first.embed(CODES, "code"), wanted)
    np.testing.assert_array_equal(second.embed(CODES, "code"), wanted)
    assert misses == [len(CODES), len(CODES)]


def test_the_vector_cache_encodes_only_what_a_side_lacks(codebert, install_cache):
    embedder = load_embedder(str(codebert))
    wanted = embedder.embed(CODES, "code")
    misses = install_cache()
    embedder.embed(CODES[1:2], "code")
    np.testing.assert_allclose(embedder.embed(CODES, "code"), wanted, atol=1e-5)
    embedder.embed(CODES, "query")
    assert misses == [1, 2, 3]


def test_a_timed_build_fills_the_vector_cache_and_never_reads_it(codebert, install_cache):
    embedder = load_embedder(str(codebert))
    misses = install_cache(reads=False)
    embedder.embed(CODES, "code")
    embedder.embed(CODES, "code")
    assert misses == [3, 3]
    install_cache()
    embedder.embed(CODES, "code")
    assert misses == [3, 3]

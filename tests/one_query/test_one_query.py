"""A single search from the command line: NumPy against the jitted path, and what it reads."""

import dataclasses
import os
import subprocess
import sys

import pytest
import transformers
from helpers import DOCUMENTS, TINY_BERT, assert_close, embedder_with, environment, ids, tree

from codedsi_jax import build_index, open_index
from codedsi_jax.encoding.export import export_embedder
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.index import manifest, opening
from codedsi_jax.one_query.embedder import NumpyEmbedder
from codedsi_jax.search.index import open_for_search

# Enough for a tree of several levels, with ties.
PLACED = [
    dataclasses.replace(each, id=f"{each.id}{n}", code=each.code + "\n    # x" * (n // 2), path=f"{n}/a.py")
    for each in DOCUMENTS
    for n in range(4)
]
QUERIES = ["parse the json", "tekcos eht tros", "merge merge graph in place"]


@pytest.fixture(scope="module")
def indexes(tmp_path_factory, codebert):
    folder = tmp_path_factory.mktemp("indexes")
    for method in ("tree", "dense", "hybrid"):
        build_index(PLACED, folder / method, method=method, overrides={"model": codebert})
    build_index(PLACED, folder / "bm25", method="bm25")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "overrides"), [("tree", {}), ("tree", {"search.beams": 2}), ("dense", {}), ("hybrid", {})]
)
def test_numpy_ranks_as_the_jitted_path_does(indexes, method, overrides):
    on_numpy = open_for_search(str(indexes / method), overrides, is_for_one_query=True)
    assert isinstance(on_numpy._pipeline._retriever.embedder, NumpyEmbedder)
    jitted = open_index(indexes / method, overrides=overrides)
    for query in QUERIES:
        for options in ({}, {"path": "3"}, {"exemplars": ["def sort(table): pass"]}):
            found = on_numpy.search(query, 6, **options)
            expected = jitted.search(query, 6, **options)
            assert ids(found) == ids(expected)
            assert [hit.score for hit in found] == pytest.approx([hit.score for hit in expected], abs=1e-3)


@pytest.mark.parametrize(
    ("config", "conventions"),
    [
        (transformers.MPNetConfig(**TINY_BERT), {"pooling": ("cls", "max", "mean_sqrt_len_tokens")}),
        (
            transformers.DistilBertConfig(vocab_size=384, dim=32, n_layers=2, n_heads=4, activation="relu"),
            {"pooling": ("lasttoken", "weightedmean"), "query_prompt": "query: ", "pools_prompt": False},
        ),
        (transformers.BertConfig(**TINY_BERT, hidden_act="gelu_new"), {"normalize": False}),
        (transformers.BertConfig(**TINY_BERT, hidden_act="silu"), {}),
    ],
    ids=["mpnet", "distilbert", "gelu_new", "silu"],
)
def test_numpy_encodes_as_the_jitted_path_does(codebert, tmp_path, config, conventions):
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "model")
    Tokenizer.load(codebert, 384).save(tmp_path / "model")
    embedder = embedder_with(tmp_path / "model", **conventions)
    export_embedder(embedder, tmp_path / "exported")
    texts = [QUERIES[0], DOCUMENTS[2].code]
    assert_close(NumpyEmbedder(tmp_path / "exported").embed(texts, "query"), embedder.embed(texts, "query"))


@pytest.mark.slow
def test_a_search_imports_neither_jax_nor_scipy(indexes):
    program = (
        "import sys\nfrom codedsi_jax.cli.main import main\n"
        "print([main(['search', 'parse json', '--index', each, '--path=1']) for each in sys.argv[1:]])\n"
        "print({'jax', 'scipy', 'transformers', 'huggingface_hub', 'tree_sitter'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, *indexes.iterdir()]
    printed = subprocess.check_output(command, env=environment(), text=True)
    assert printed.splitlines()[-2:] == ["[0, 0, 0, 0]", "set()"]


@pytest.mark.slow
def test_a_small_update_needs_no_jax_and_gives_the_same_scores(codebert, tmp_path):
    app = tree(tmp_path / "app", {f"{each.id}.py": each.code for each in DOCUMENTS[:4]})
    folders = [tmp_path / "tree", tmp_path / "dense"]
    for folder in folders:
        build_index(app, folder, method=folder.name, overrides={"model": codebert})
    tree(app, {"new.py": DOCUMENTS[9].code})
    program = (
        "import sys\nfrom codedsi_jax.cli.main import main\n"
        "statuses = [main(['search', 'a b', '--fresh', '--index', each]) for each in sys.argv[1:]]\n"
        "print(statuses, 'jax' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, *folders], env=environment(), text=True)
    assert printed.splitlines()[-1] == "[0, 0] False"
    rebuilt = build_index(app, tmp_path / "rebuilt", method="dense", overrides={"model": codebert})
    found, expected = (each.search("sort") for each in (open_index(folders[1]), rebuilt))
    assert [hit.score for hit in found] == pytest.approx([hit.score for hit in expected], abs=1e-4)


def test_an_encoder_of_another_family_takes_the_jitted_path(cli, codet5, tmp_path):
    index = build_index(DOCUMENTS[:3], tmp_path, method="dense", overrides={"model": codet5})
    assert cli("search", "a b", "--index", tmp_path, "--json").json() == index.describe(index.search("a b"))


def test_only_files_that_were_touched_are_hashed_again(cli, tmp_path, monkeypatch):
    build_index(DOCUMENTS, tmp_path, method="bm25")
    hashed, file_digest = [], manifest.file_digest
    monkeypatch.setattr(manifest, "file_digest", lambda path: hashed.append(path) or file_digest(path))

    def hashes():
        hashed.clear()
        cli("search", "json", "--index", tmp_path).ok()
        return bool(hashed)

    monkeypatch.setattr(opening, "_SETTLED_NS", 10**15)
    assert [hashes(), hashes()] == [True, True]
    monkeypatch.setattr(opening, "_SETTLED_NS", 0)
    assert [hashes(), hashes()] == [True, False]
    path = next(tmp_path.glob("*/documents.jsonl"))
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"socket", b"rocket"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    cli("search", "json", "--index", tmp_path).refused(path, "damaged index")

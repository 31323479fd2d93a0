"""What a restart need not do again, and what one host need not do at all."""

import dataclasses
import functools
import json
import os
import shutil
import subprocess
import sys
import tracemalloc
import unittest.mock

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx
from helpers import (
    DOCUMENTS,
    TEXTS,
    TINY_LLAMA,
    changing,
    environment,
    flags,
    joining,
    losses,
    mesh_of,
    stopped_at,
    use_devices,
    write_corpus,
)
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.common.random_models import write_llama
from codedsi_jax import open_index
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.encoding import token_cache
from codedsi_jax.encoding.token_cache import Texts, TokenCache, tokenized
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.methods.table import BoundMethod
from codedsi_jax.models.llama.checkpoint import export_llama, load_llama
from codedsi_jax.models.state import named_arrays
from codedsi_jax.parallel.mesh import deferred, put
from codedsi_jax.parallel.sharding import shardings
from codedsi_jax.settings.load import load_values

TRAIN = {"steps": 4, "batch_size": 4, "checkpoint_every": 2, "log_every": 1, "dtype": "float32"}


@pytest.fixture(params=["train", "index"])
def command(request, corpus, codebert, codet5):
    if request.param == "train":
        settings = {"model": codebert, "data.train": corpus, "train": TRAIN | {"validations": 1}}
        return "train", *flags(settings), "--workdir"
    return "index", corpus, "--config=codedsi", *flags({"model": codet5, "train": TRAIN}), "--out"


@pytest.mark.slow
def test_a_restart_reads_and_tokenizes_nothing_before_its_first_step(cli, command, tmp_path):
    with stopped_at(3):
        assert cli(*command, tmp_path / "run").status == 130
    with (
        stopped_at(2),
        unittest.mock.patch("codedsi_jax.corpus.reading.read_objects", side_effect=AssertionError),
        unittest.mock.patch.object(
            Tokenizer, "pieces", autospec=True, side_effect=Tokenizer.pieces
        ) as pieces,
    ):
        assert "resuming from step 2" in cli(*command, tmp_path / "run").err
    assert {text for call in pieces.call_args_list for text in call.args[1]} <= {"", "code:", "query:"}
    cli(*command, tmp_path / "run").ok()
    cli(*command, tmp_path / "unbroken").ok()
    assert losses(tmp_path / "run") == losses(tmp_path / "unbroken")


@pytest.mark.slow
def test_what_was_kept_of_other_data_is_not_used(cli, command, corpus, tmp_path):
    with stopped_at(0):
        cli(*command, tmp_path / "run")
    write_corpus(corpus, [dataclasses.replace(each, code=each.code[::-1]) for each in DOCUMENTS])
    assert "from other data" in cli(*command, tmp_path / "run").ok().err
    cli(*command, tmp_path / "fresh").ok()
    found, wanted = (next((tmp_path / name).rglob("model.safetensors")) for name in ("run", "fresh"))
    assert found.read_bytes() == wanted.read_bytes()


@pytest.mark.parametrize("pattern", ["documents.json", "train.jsonl", "train.npz", "tokens/code-0.npz"])
def test_a_damaged_file_is_made_again(cli, corpus, codebert, tmp_path, pattern):
    command = (
        "train",
        *flags({"model": codebert, "data.train": corpus, "train": TRAIN}),
        "--workdir",
        tmp_path,
    )
    with stopped_at(0):
        cli(*command)
        path = tmp_path / ".codedsi-input" / pattern
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2] + b"\0" + whole[len(whole) // 2 + 1 :])
        result = cli(*command)
    assert (result.status, "damaged" in result.err) == (130, True)
    assert len(path.read_bytes()) == len(whole)


@functools.cache
def tokenizer_of(folder):
    return Tokenizer.load(folder, 384)


@given(st.lists(st.lists(st.sampled_from(TEXTS), max_size=3), max_size=12), st.integers(1, 5))
def test_kept_tokens_are_those_made_afresh(tmp_path_factory, codebert, items, size):
    encode = functools.partial(tokenizer_of(codebert).encode, length=6)
    texts = Texts("texts", len(items), items.__getitem__, encode, None)
    cache, wanted = TokenCache(tmp_path_factory.mktemp("tokens"), "data"), tokenized(texts)
    with unittest.mock.patch.object(token_cache, "_SLICE", size):
        for found in (cache(texts), cache(dataclasses.replace(texts, of_item=None))):
            np.testing.assert_equal(dataclasses.asdict(found.tokens), dataclasses.asdict(wanted.tokens))
            np.testing.assert_equal(found.owners, wanted.owners)


def test_other_lengths_get_other_tokens(cli, corpus, codebert, tmp_path):
    command = (
        "train",
        *flags({"model": codebert, "data.train": corpus, "train": TRAIN}),
        "--workdir",
        tmp_path,
    )
    with stopped_at(0):
        cli(*command)
        cli(*command, "--config.encoder.code_length=5")
    assert np.diff(np.load(tmp_path / ".codedsi-input/tokens/code-0.npz")["arr_1"]).max() == 5


SHARING = """
import argparse, json, sys
from pathlib import Path
from codedsi_jax.cli import hosts
parser = argparse.ArgumentParser()
hosts.add_hosts(parser)
options, (model, folder, texts) = parser.parse_known_args()
hosts.join(options, print)
from codedsi_jax.encoding import embedder
from codedsi_jax.storage import kept
from codedsi_jax.encoding import token_cache
kept._SLICE = token_cache._SLICE = 5
texts, own, tokenize = json.loads(texts), [], embedder.Embedder.tokenize
embedder.Embedder.tokenize = lambda self, part, side: tokenize(self, [own.append(t) or t for t in part], side)
loaded = embedder.load_embedder(model)
vectors = loaded.embed_documents(texts, Path(folder, "vectors"))
to_tokens = lambda part: loaded.tokenize(part, "code")
given = token_cache.Texts("t", len(texts), lambda n: [texts[n]], to_tokens, 0)
tokens = token_cache.TokenCache(Path(folder), "")(given).tokens
results = [own, vectors.tolist(), tokens.flat.tolist()]
Path(folder, f"{options.host_number}.json").write_text(json.dumps(results))
"""


@pytest.mark.slow
def test_hosts_share_the_tokenizing_and_the_encoding(codebert, tmp_path):
    from codedsi_jax.encoding.embedder import load_embedder

    texts = TEXTS[:14]
    command = [sys.executable, "-c", SHARING, codebert, tmp_path, json.dumps(texts), *joining(2)]
    processes = [subprocess.Popen([*command, f"--host-number={n}"], env=environment()) for n in range(2)]
    assert [process.wait(400) for process in processes] == [0, 0]
    embedder = load_embedder(str(codebert))
    for host, share in enumerate([texts[:5] + texts[10:], texts[5:10]]):
        own, vectors, tokens = json.loads((tmp_path / f"{host}.json").read_text())
        assert own == share * 2
        assert np.allclose(vectors, embedder.embed(texts, "code"), atol=1e-5)
        assert tokens == embedder.tokenize(texts, "code").flat.tolist()


@pytest.mark.parametrize("preset", ["bm25", "dense", "hybrid", "tree", "codedsi"])
def test_only_the_leader_stages_an_index(codebert, codet5, tmp_path, monkeypatch, preset):
    values = load_values(
        preset, {"model": codet5, "train": TRAIN} if preset == "codedsi" else {"model": codebert}
    )
    monkeypatch.setattr("codedsi_jax.parallel.hosts.is_leader", lambda: False)
    (staging := tmp_path / "staging").mkdir()
    BoundMethod.of(values).build(Corpus.of(DOCUMENTS), staging, tmp_path / "work")
    assert list(staging.iterdir()) == []


@pytest.mark.slow
def test_a_finished_index_is_not_trained_again(cli, corpus, codet5, tmp_path):
    command = (
        "index",
        corpus,
        "--config=codedsi",
        *flags({"model": codet5, "train": TRAIN}),
        "--out",
        tmp_path / "i",
    )
    cli(*command).ok()
    with stopped_at(0):
        assert "finished already" in cli(*changing(command, "--config.train.log_every=7")).ok().err
        assert cli(*command, "--config.seed=1", "--force").status == 130
    assert len(open_index(tmp_path / "i")) == len(DOCUMENTS)


@pytest.mark.parametrize("change", ["source", "model", "setting", "update", "damage"])
def test_an_index_is_built_again_after_any_change(cli, corpus, codebert, tmp_path, change):
    model, out = shutil.copytree(codebert, tmp_path / "model"), tmp_path / "index"
    command = ["index", corpus, "--method=dense", f"--config.model={model}", "--out", out]
    cli(*command).ok()
    assert "finished already" in cli(*command).ok().err
    if change == "source":
        write_corpus(corpus, DOCUMENTS[::-1])
    elif change == "model":
        config = json.loads((model / "config.json").read_text())
        (model / "config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))
    elif change == "setting":
        command.append("--config.encoder.code_length=9")
    elif change == "update":
        cli("update", write_corpus(tmp_path / "fewer.jsonl", DOCUMENTS[1:]), "--index", out).ok()
    else:
        next(out.glob("data-*/vectors.safetensors")).write_bytes(b"")
    assert f"indexed {len(DOCUMENTS)} documents" in cli(*command).ok().err
    assert len(open_index(out)) == len(DOCUMENTS)


def test_weights_load_and_export_a_tensor_at_a_time(tmp_path):
    write_llama(
        tmp_path,
        TEXTS,
        **TINY_LLAMA | {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 4},
    )
    largest = 256 * 1024 * 4
    with use_devices(8):
        mesh = mesh_of({"mesh.fsdp": 8})
    model = load_llama(tmp_path)
    assert not any(isinstance(each, np.ndarray | jax.Array) for each in named_arrays(model).values())
    state = nnx.state(model)
    nnx.update(model, jax.tree.map(deferred, jax.tree.map(put, state, shardings(state, mesh))))
    tracemalloc.start()
    export_llama(model, tmp_path, tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * largest < (tmp_path / "model.safetensors").stat().st_size / 4
    np.testing.assert_equal(
        *(safetensors.numpy.load_file(each / "model.safetensors") for each in (tmp_path, tmp_path / "out"))
    )


@pytest.mark.parametrize("method", ["dense", "codedsi"])
def test_an_open_index_outlives_its_files(cli, corpus, codebert, codet5, tmp_path, method):
    settings = {"model": codet5, "train.steps": 0} if method == "codedsi" else {"model": codebert}
    cli("index", corpus, f"--config={method}", *flags(settings), "--out", tmp_path / "index").ok()
    index = open_index(tmp_path / "index")
    shutil.rmtree(tmp_path / "index")
    assert len(index.search("json")) == 10


@pytest.mark.parametrize(
    ("arguments", "reserves"),
    [
        (["search", "x"], "false"),
        (["serve"], "false"),
        (["update"], "false"),
        (["train", "--workdir=w"], None),
    ],
)
def test_only_training_reserves_a_gpus_memory(cli, tmp_path, monkeypatch, arguments, reserves):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE")
    monkeypatch.setattr(f"codedsi_jax.cli.{arguments[0]}.run", lambda options: None)
    cli(*arguments).ok()
    assert os.getenv("XLA_PYTHON_CLIENT_PREALLOCATE") == reserves

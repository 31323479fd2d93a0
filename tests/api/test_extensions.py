"""Parts from outside the package go through the stock commands: those of `examples/`, and faulty ones."""

import dataclasses
import json
import sys
from pathlib import Path

import pytest
from helpers import DOCUMENTS, ROOT, flags, ids, losses, shell, tree, write_corpus, write_queries

import codedsi_jax
from codedsi_jax import InputError, Setting, build_index, load_config, load_dsi, open_index, update_index
from codedsi_jax.settings import extensions

EXAMPLES = ROOT / "examples"
TRAIN = {
    "steps": 250,
    "batch_size": 16,
    "learning_rate": 5e-3,
    "head_learning_rate": 2e-2,
    "dtype": "float32",
}


@pytest.fixture
def queries(tmp_path):
    return write_queries(tmp_path / "queries.jsonl", DOCUMENTS)


@pytest.fixture
def baseline(tmp_path):
    build_index(DOCUMENTS, tmp_path / "bm25", method="bm25")
    return tmp_path / "bm25"


def forget_extensions():
    extensions._registered.clear()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["name_docids", "residual_docids"])
def test_a_docid_scheme(cli, corpus, queries, baseline, codet5, codebert, tmp_path, name):
    out = tmp_path / "index"
    config = ["--config", EXAMPLES / f"{name}.py"]
    own = {"residual": {"encoder": codebert, "levels": 2, "codes": 4}} if name == "residual_docids" else {}
    first = write_corpus(tmp_path / "first.jsonl", DOCUMENTS[:20])
    built = cli("index", first, "--out", out, *config, *flags({"model": codet5, "train": TRAIN} | own)).ok()
    assert "ignores" not in built.err
    before = load_dsi(out).docids
    if name == "name_docids":
        assert before["parse_json"] == ("parse", "json")
    else:
        assert {docid[1] for docid in before.values()} == {"1.0", "1.1", "1.2", "1.3"}

    forget_extensions()
    without = cli("update", corpus, "--index", out)
    without.refused("docid scheme", "by_name" if name == "name_docids" else "residual", "--config")
    cli("update", corpus, "--index", out, *config).ok()
    assert load_dsi(out).docids.items() > before.items()

    forget_extensions()  # The docids are in the index, so a search does without their scheme.
    result = cli("evaluate", "--index", out, "--queries", queries, "--json").json()
    assert result["seen"]["queries"] == len(DOCUMENTS)
    assert result["hits@1"] > 0.9
    assert str(out) in cli("compare", baseline, out, "--queries", queries, "--format=csv").ok().out


@pytest.mark.slow
def test_an_update_never_gives_out_a_docid_again(codet5, tmp_path):
    codedsi_jax.register_docids("place", lambda documents, config: [[n] for n in range(len(documents))])
    overrides = {"model": codet5, "docids.kind": "place", "train.steps": 0}
    build_index(DOCUMENTS[:12], tmp_path, method="codedsi", overrides=overrides)
    assert load_dsi(tmp_path).docids[DOCUMENTS[11].id] == ("11",)
    update_index([DOCUMENTS[12], *DOCUMENTS[1:12]], tmp_path)
    assert load_dsi(tmp_path).docids[DOCUMENTS[12].id] == ("0", "1")


@pytest.mark.slow
def test_symbols_that_start_from_one_token_keep_their_own_embeddings_in_an_update(codet5, tmp_path):
    codedsi_jax.register_docids("alike", lambda documents, config: [[each.id + "!"] for each in documents])
    overrides = {"model": codet5, "docids.kind": "alike", "train": TRAIN | {"steps": 30}}
    build_index(DOCUMENTS, tmp_path, method="codedsi", overrides=overrides)
    before = load_dsi(tmp_path).logits("sort the json")
    update_index(DOCUMENTS[1:], tmp_path)  # A removal trains nothing.
    del before[DOCUMENTS[0].id + "!"]
    assert load_dsi(tmp_path).logits("sort the json") == pytest.approx(before, abs=1e-5)
    assert len(set(before.values())) == len(before)


@pytest.mark.slow
def test_an_edited_scheme_is_not_taken_for_a_finished_build(codet5, tmp_path):
    for letter in "ab":
        codedsi_jax.register_docids(
            "mine", lambda documents, _, x=letter: [x + each.id for each in documents]
        )
        overrides = {"model": codet5, "docids.kind": "mine", "train.steps": 0}
        build_index(DOCUMENTS[:3], tmp_path, method="codedsi", overrides=overrides)
        assert {docid[0] for docid in load_dsi(tmp_path).docids.values()} == {letter}


@pytest.mark.parametrize(
    ("docids", "cause"),
    [
        (["a", "b"], "2 docids for 3 documents"),
        (["a", "b", ["a"]], "'parse_json' and 'parse_table' the same docid"),
        (["a", "", "c"], "'parse_date' the docid"),
        (["a", ["b", ""], "c"], "none of them empty"),
        (["a", "b" * 300, "c"], "from 1 to 256"),
    ],
)
def test_wrong_docids_are_refused(codet5, tmp_path, docids, cause):
    codedsi_jax.register_docids("faulty", lambda documents, config: docids)
    with pytest.raises(InputError, match=f"'faulty' gave .*{cause}"):
        build_index(
            DOCUMENTS[:3], tmp_path, method="codedsi", overrides={"model": codet5, "docids.kind": "faulty"}
        )


@pytest.mark.slow
def test_a_loss(cli, corpus, queries, baseline, codebert, tmp_path):
    run = tmp_path / "run"
    train = {"steps": 300, "batch_size": 2, "learning_rate": 3e-3, "dtype": "float32", "dropout": 0}
    settings = flags({"model": codebert, "data.train": corpus, "train": train})
    command = ["train", "--workdir", run, *settings, "--config"]
    model = cli(*command, EXAMPLES / "triplet_loss.py").json()["model"]
    logged = losses(run)
    # InfoNCE would start near ln 2, and collapsed vectors would end at the margin, 0.2.
    assert sum(logged[-10:]) / 10 < 0.1 < logged[0] < 0.5
    assert "finished already" in cli(*command, EXAMPLES / "triplet_loss.py").ok().err
    other = cli(*command, EXAMPLES / "triplet_loss.py", "--config.triplet.margin=0.3")
    assert (other.status, "differs in triplet.margin" in other.err) == (2, True)

    forget_extensions()
    cli("index", corpus, "--out", tmp_path / "index", "--method=dense", f"--config.model={model}").ok()
    cli("compare", baseline, tmp_path / "index", "--queries", queries).ok()


@pytest.mark.slow
def test_a_reranking_stage(cli, corpus, queries, baseline, codebert, tmp_path):
    config = ["--config", EXAMPLES / "encoder_reranker.py", f"--config.reranker.model={codebert}"]
    dense = build_index(DOCUMENTS, tmp_path / "dense", method="dense", overrides={"model": codebert})
    found = cli("search", "sort value", "--index", baseline, "--json", *config).json()
    assert (
        [hit["id"] for hit in found]
        == ids(dense.search("sort value"))
        != ids(open_index(baseline).search("sort value"))
    )
    result = cli("evaluate", "--index", baseline, "--queries", queries, "--json", *config).json()
    assert result["stages"] == ["reranker"]

    # An index that is built with the stage keeps it on, and names it when it is absent.
    out = tmp_path / "index"
    cli("index", corpus, "--out", out, "--method=bm25", *config).ok()
    assert cli("search", "sort value", "--index", out, "--json").json() == found
    cli("compare", baseline, out, "--queries", queries).ok()
    forget_extensions()
    cli("search", "sort", "--index", out).refused("the stage 'reranker'", "not loaded")
    assert len(cli("search", "sort", "--index", out, "--json", "--config.search.stages=").json()) == 6
    cli("update", write_corpus(corpus, DOCUMENTS[1:]), "--index", out).ok()
    again = cli(
        "search", "sort value", "--index", out, "--json", "--config", EXAMPLES / "encoder_reranker.py"
    )
    assert len(again.json()) == 10  # With the index's own `reranker.model`, which the update kept.


@pytest.mark.slow
def test_a_data_set(cli, codebert, tmp_path):
    rows = "".join(f"{each.docstring},{each.id}(value)\n" for each in DOCUMENTS)
    source = f"questions:{tree(tmp_path, {'a.csv': 'ask,answer' + chr(10) + rows}) / 'a.csv'}"
    out = tmp_path / "index"
    cli("index", source, "--out", out, "--method=bm25").refused("no data set 'questions'", "--config")
    config = ["--config", EXAMPLES / "csv_dataset.py", "--config.questions.query_column=ask"]
    assert "ignores" not in cli("index", source, "--out", out, *config).ok().err
    assert not any(each.docstring for each in open_index(out))
    result = cli("evaluate", "--index", out, "--queries", source, "--json", *config).json()
    assert (result["hits@1"], result["held_out"]["queries"]) == (1, len(DOCUMENTS))
    train = {"model": codebert, "data.train": f"{source}@train", "train": {"steps": 1, "batch_size": 4}}
    report = cli(
        "train", "--workdir", tmp_path / "run", *config, "--config.method=dense", *flags(train)
    ).json()
    assert report["pairs"] == len(DOCUMENTS) - 2
    cli("index", f"{source}@dev", "--out", out, *config).refused("no split 'dev'", "test, train")


@pytest.mark.slow
def test_a_whole_method(cli, corpus, queries, baseline, tmp_path):
    out = tmp_path / "index"
    config = ["--config", EXAMPLES / "trigram_method.py"]
    cli("index", corpus, "--out", out, *config, "--config.trigram.letters=2").ok()
    assert json.loads((out / "manifest.json").read_bytes())["config"]["trigram"] == {"letters": 2}
    assert cli("search", "mrege the sokcet", "--index", out, "--json").json()[0]["id"] == "merge_socket"
    cli(
        "update",
        write_corpus(corpus, [dataclasses.replace(each, path=each.id) for each in DOCUMENTS[1:]]),
        "--index",
        out,
    ).ok()
    assert ids(open_index(out).search("sort", path="parse_date", exemplars=["a"])) == ["parse_date"]
    queries = write_queries(queries, DOCUMENTS[1:])
    forget_extensions()
    cli("evaluate", "--index", out, "--queries", queries).refused("the method 'trigram'", "not loaded")
    assert cli("evaluate", "--index", out, "--queries", queries, "--json", *config).json()["mrr"] > 0.8
    cli("compare", baseline, out, "--queries", queries, *config).ok()


@pytest.mark.slow
def test_an_entry_point_is_found_and_an_index_imports_nothing(corpus, tmp_path):
    """The module has the method's own name, and lies on the path with and without its entry point."""
    site = tree(tmp_path / "site", {"trigram.py": (EXAMPLES / "trigram_method.py").read_text()})
    points = "[codedsi_jax.extensions]\nbroken = no_such_module\ntrigram = trigram\n"
    tree(
        site,
        {
            "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
            "mine-1.dist-info/entry_points.txt": points,
        },
    )
    path = {"PYTHONPATH": f"{site}:{Path(codedsi_jax.__file__).parents[1]}"}
    out = tmp_path / "index"
    built = shell(
        "index", corpus, "--out", out, "--method=trigram", "--config.trigram.letters=4", **path
    ).ok()
    assert "the extension broken cannot be loaded" in built.err
    assert len(shell("search", "sort", "--index", out, "--json", **path).json()) == 10
    (site / "mine-1.dist-info" / "entry_points.txt").unlink()
    shell("search", "sort", "--index", out, **path).refused("the method 'trigram'", "not loaded")


def test_a_config_file_can_import_the_module_beside_it(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "my_scheme", raising=False)
    module = "import codedsi_jax\ncodedsi_jax.register_docids('mine', print)\n"
    config = "import codedsi_jax, my_scheme\nget_config = lambda: codedsi_jax.load_config('codedsi')\n"
    tree(tmp_path, {"my_scheme.py": module, "config.py": config})
    assert load_config(tmp_path / "config.py", {"docids.kind": "mine"}).docids.kind == "mine"
    assert str(tmp_path) not in sys.path


@pytest.mark.parametrize(
    ("register", "cause"),
    [
        (lambda: codedsi_jax.register_docids("naive", print), "is taken"),
        (lambda: codedsi_jax.register_loss("train", print), "is taken"),
        (lambda: codedsi_jax.register_loss("items", print), "is taken"),
        (lambda: codedsi_jax.register_dataset("cosqa", print), "is taken"),
        (lambda: codedsi_jax.register_encoder("roberta", object()), "is taken"),
        (lambda: codedsi_jax.register_encoder("qwen3", object()), "is taken"),
        (lambda: codedsi_jax.register_loss("mine", print), "a registered docid scheme"),
        (lambda: codedsi_jax.register_loss("My Loss", print), "small letters"),
        (lambda: codedsi_jax.register_method("other", object()), "reads, build, update and load"),
        (lambda: codedsi_jax.register_stage("other"), "one of expand"),
        (lambda: codedsi_jax.register_dataset("other", print, splits="test"), "a list of its splits"),
        (lambda: codedsi_jax.register_loss("other", print, settings={"margin": 1}), "must be a Setting"),
        (lambda: codedsi_jax.register_loss("other", print, settings={"a.b": Setting(int, 1, "")}), "named"),
        (
            lambda: codedsi_jax.register_loss("other", print, settings={"a": Setting(int, 0, "", least=1)}),
            "least 1",
        ),
        (lambda: Setting(list, [], ""), "a bool, int, float or str"),
        (lambda: load_config(overrides={"docids.kind": "absent"}), "naive, clustered, mine"),
        (lambda: load_config(overrides={"search.stages": "absent"}), "the stage 'absent'"),
        (lambda: load_config(overrides={"mine.levels": 0}), "at least 1"),
    ],
)
def test_a_wrong_registration_or_name_is_refused(register, cause):
    codedsi_jax.register_docids("mine", print, settings={"levels": Setting(int, 3, "Levels.", least=1)})
    with pytest.raises(InputError, match=cause):
        register()

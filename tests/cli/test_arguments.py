import pytest
from helpers import write_corpus, write_rows

from codedsi_jax import Document, load_config


@pytest.fixture
def index(cli, corpus, tmp_path):
    cli("index", corpus, "--out", tmp_path / "index", "--method", "BM25").ok()
    return tmp_path / "index"


def test_search_json(cli, index):
    hits = cli("search", "parsing JSON", "--index", index, "-k", 3, "--json").json()
    assert len(hits) == 3
    assert list(hits[0]) == ["id", "score", "code", "docstring"]
    assert hits[0]["id"] == "parse_json"
    assert hits[0]["score"] > hits[1]["score"] >= hits[2]["score"]
    assert cli("search", "unheard", "--index", index, "--json").json() == []


def test_code_cannot_command_the_terminal(cli, tmp_path):
    corpus = write_corpus(tmp_path / "c.jsonl", [Document("a\x1b]0;x\x07", "word \x1b[2J\x9b \u202e [red]")])
    cli("index", corpus, "--out", tmp_path / "i", "--method", "bm25").ok()
    shown = cli("search", "word", "--index", tmp_path / "i").ok().out
    assert r"word \x1b[2J\x9b \u202e [red]" in shown
    assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([" "], "the query is empty"),
        (["x" * 100_001], "the limit is 100000"),
        (["json", "-k", "0"], "at least 1"),
        (["json", "-k", "many"], "-k"),
        (["json", "--run", "run"], "go together"),
        (["json", "--config.seed=1"], "cannot be changed for a search"),
    ],
)
def test_bad_searches(cli, index, arguments, cause):
    cli("search", *arguments, "--index", index).refused(cause)


def test_a_run_never_overwrites_its_queries(cli, index, tmp_path):
    queries = write_rows(tmp_path / "q.jsonl", [{"id": "q 1", "text": "json"}])
    cli("search", "--queries", queries, "--index", index, "--run", queries).refused("overwrite")
    cli("search", "--queries", queries, "--index", index, "--run", tmp_path / "run").refused("white space")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--config.train.stepz=3", "did you mean train.steps?"),
        ("--config.train.steps=many", "a whole number"),
        ("--config.train.steps=-1", "config.train.steps is -1"),
        ("--config.train.learning_rate=nan", "config.train.learning_rate is nan"),
        ("--config.docids.kind=tree", "naive, clustered"),
        ("--config.seed", "needs a value"),
        ("--config=papr", "neither a file nor a preset"),
        ("--method=grep", "use one of: tree, codedsi"),
    ],
)
def test_bad_configs(cli, corpus, tmp_path, option, cause):
    cli("index", corpus, "--out", tmp_path / "index", option).refused(cause)


def test_config_files(cli, corpus, tmp_path):
    path = tmp_path / "mine.py"
    text = "from codedsi_jax import load_config\ndef get_config():\n"
    text += "    c = load_config('bm25')\n    c.bm25.{} = 0.5\n    return c"
    path.write_text(text.format("b"))
    config = load_config(path, {"train.steps": "1e3"})
    assert (config.method, config.bm25.b, config.train.steps) == ("bm25", 0.5, 1000)
    path.write_text(text.format("c"))
    cli("index", corpus, "--out", tmp_path / "index", "--config", path).refused("mine.py:4")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--config.seed=1", "--config.seed", "2"], "--config.seed is given twice, as 1 and as 2"),
        (["--config=bm25", "--config=tfidf"], "--config is given twice"),
        (["--out=other"], "--out is given twice"),
        (["--method=bm25", "--config.method=tfidf"], "the method is given twice"),
    ],
)
def test_a_flag_with_two_values_is_refused(cli, corpus, tmp_path, options, cause):
    cli("index", corpus, "--out", tmp_path / "index", *options).refused(cause)


@pytest.mark.parametrize("setting", ["train.epochs=3", "train.batch_size=32", "pseudo.count=5"])
def test_a_setting_that_the_method_does_not_read_is_named(cli, corpus, setting):
    result = cli("index", corpus, "--dry-run", f"--config.{setting}").ok()
    assert f"tree ignores config.{setting.partition('=')[0]}" in result.err

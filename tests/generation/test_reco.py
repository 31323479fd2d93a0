import dataclasses
import itertools

import jax
import numpy as np
import pytest
from fake_server import fake_server
from helpers import (
    DOCUMENTS,
    assert_close,
    ids,
    pair_task,
    settings_of,
    shared_data,
    write_corpus,
    write_queries,
)
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax import (
    Document,
    InputError,
    Query,
    build_index,
    evaluate,
    load_config,
    read_corpus,
    read_queries,
    update_index,
)
from codedsi_jax.contrastive.settings import DualEncoderSettings
from codedsi_jax.corpus.generated import combined
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.generation.prompts import first_block, first_sentence
from codedsi_jax.generation.reco import Writer
from codedsi_jax.generation.requests import CUT_OFF, TOO_LONG, Generation
from codedsi_jax.generation.settings import RecoSettings
from codedsi_jax.lexical.words import SPLITTERS
from codedsi_jax.methods.codedsi.index.task import examples
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.models.state import jit_method
from codedsi_jax.pseudo.wording import generate_queries

LUCENE = {"k1": 0.9, "b": 0.4}
REWRITTEN = [
    dataclasses.replace(
        each, summary=f"{each.docstring} now", rewrites=(other.code, "pass"), exemplars=(each.code,)
    )
    for each, other in itertools.pairwise(DOCUMENTS[:9])
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "train", "whole", "split"),
    [("mbpp", 373, 12.68, 52.12), ("mbjp", 374, 11.13, 46.44), ("conala", 2378, 52.53, 61.94)],
)
def test_bm25_reproduces_the_talks_row(tmp_path, name, train, whole, split):
    source = f"{name}:{shared_data(name)}"
    assert sum(bool(each.docstring) for each in read_corpus(f"{source}@train")) == train
    for words, expected in (("whole", whole), ("split", split)):
        index = build_index(source, tmp_path, method="bm25", overrides={"bm25": LUCENE | {"words": words}})
        result = evaluate(index, read_queries(source), k=500)
        assert (100 * result["mrr"], result["queries"], len(index)) == (
            pytest.approx(expected, abs=0.3),
            500,
            500,
        )
        assert not any(each.docstring for each in index)


def test_apps_statements_end_before_their_input():
    queries = read_queries(f"apps:{shared_data('apps')}@train")
    assert len(queries) == 5 and not any(
        "-Input-" in each.text or "Example 1" in each.text for each in queries
    )


def test_the_two_tokenisations():
    text = "The user's os.path.join(parseHTTPBody2, 1,000.5) __ runs"
    assert SPLITTERS["whole"](text) == ["user", "os.path.join", "parsehttpbody2", "1,000.5", "run"]
    assert SPLITTERS["split"]("parseHTTPBody2 of_files") == ["pars", "http", "bodi", "2", "file"]


def test_the_sparse_oracle(tmp_path, monkeypatch):
    monkeypatch.setitem(SPLITTERS, "stems", str.split)
    codes = {
        "def freq counter": "def freq loop dict",
        "def count items loop": "def count len",
        "def sort list": "def sort sorted",
    }
    for is_reco, exemplars, expected in (
        (False, [], [0, 0.945018, 0.999772]),
        (False, ["def freq loop dict"], [1.135883, 2.018692, 1.135883]),
        (True, ["def freq loop dict"], [2.888406, 1.916782, 1.176944]),
    ):
        documents = [Document(code, code, rewrites=(rewrite,) * is_reco) for code, rewrite in codes.items()]
        index = build_index(documents, tmp_path, method="bm25", overrides={"bm25": LUCENE})
        scores = {hit.document.code: hit.score for hit in index.search("count list", exemplars=exemplars)}
        assert [scores.get(code, 0) for code in codes] == pytest.approx(expected, abs=1e-5)


def plus(own, *others):
    def unit(vectors):
        return np.float32(vectors) / np.linalg.norm(vectors, axis=-1, keepdims=True)

    return combined(unit([own]), [others], unit)[0]


def test_the_dense_oracle():
    query, code = plus([3, 4], [1, 0], [0, 2]), plus([1, 0], [1, 1], [4, 3])
    assert [*query, *code, query @ code] == pytest.approx(
        [0.55, 0.65, 0.876777, 0.326777, 0.694632], abs=1e-6
    )


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 9)), min_size=1, max_size=5))
def test_combined_vectors(vectors):
    own, *others = vectors
    assert plus(own, *others) == pytest.approx(plus(own, *others[::-1]), abs=1e-6)
    assert np.linalg.norm(plus(own, *others)) <= 1 + 1e-6
    assert plus(own, *[own] * len(others)) == pytest.approx(plus(own), abs=1e-6)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("Sure! Here:\n```python\nx = 1\n```\nAnd:\n```\ny\n```", "x = 1"),
        ("```py\r\n    x = '```'\r\n", "    x = '```'"),
        ("Use ```x = 1```.", "x = 1"),
        (" x = 1\n", "x = 1"),
    ],
)
def test_only_the_first_block_is_kept(reply, code):
    assert first_block(reply) == code


def test_only_the_first_sentence_is_kept():
    assert (
        first_sentence("Sure! Here it is:\n\nCalls os.path, e.g. Join. It is short.\n```x")
        == "Calls os.path, e.g. Join."
    )


def writer(answer, asked=None, **settings):
    def generate(requests, sampling, label):
        (asked if asked is not None else {})[label] = [
            " ".join(text for _, text in each.prompt) for each in requests
        ]
        return [answer(label, each) for each in requests]

    return Writer(settings_of(RecoSettings, "tree", {"reco": settings}), generate)


def test_no_prompt_gives_the_answer_away(corpus):
    asked, documents = {}, list(DOCUMENTS)
    documents[0] = dataclasses.replace(
        DOCUMENTS[0], code=DOCUMENTS[0].code.replace(":\n", f':\n    """{DOCUMENTS[0].docstring}"""\n')
    )
    own = writer(lambda label, _: Generation("told = 1"), asked, examples=corpus, shots=20, count=2)
    own.rewritten(documents)
    own.with_exemplars([Query("q", each.docstring, (each.id,)) for each in DOCUMENTS], documents)
    for number, each in enumerate(DOCUMENTS):
        pair = slice(2 * number, 2 * number + 2)
        assert not any(
            each.docstring in text for text in (asked["summaries"][number], *asked["rewrites"][pair])
        )
        assert not any(each.code in text for text in (*asked["exemplars"][pair], *asked["rewrites"][pair]))
        assert len(set(asked["exemplars"][pair])) == 2
        assert asked["exemplars"][2 * number].count("```python") == 20


def test_replies_of_no_use_fall_back_and_too_many_are_an_error(caplog):
    bad = [
        Generation(""),
        Generation("I cannot help with that, sorry."),
        Generation("```\nf(1,", (), CUT_OFF),
        Generation("", (), TOO_LONG),
    ]
    query = Query("q", "add", language="Java")

    def exemplars(count):
        answer = lambda _, request: (bad + [Generation("int f() { return 1; }")] * 9)[request.number]  # noqa: E731
        return writer(answer, count=count).with_exemplars([query], [])[0].exemplars

    assert exemplars(8) == ("add",) * 4 + ("int f() { return 1; }",) * 4
    assert (
        "4 of 8 exemplars fell back to the original text "
        "(empty: 1, not code: 1, cut off: 1, prompt too long: 1)" in caplog.text
    )
    with pytest.raises(InputError, match="4 of 7 exemplars"):
        exemplars(7)
    assert exemplars(0) == ()
    silent = writer(
        lambda _, request: Generation("" if "parse_json" in request.prompt[-1][1] else "x"), count=1
    )
    assert [(each.summary, each.rewrites) for each in silent.rewritten(DOCUMENTS[:2])] == [
        (None, (DOCUMENTS[0].code,)),
        ("x", ("x",)),
    ]


def test_rewrite_index_and_search_from_the_command_line(cli, tmp_path):
    source = write_corpus(tmp_path / "c.jsonl", DOCUMENTS[:3])

    def answer(body):
        last = body["messages"][-1]["content"]
        if "one sentence" in last:
            return "Reads a calendar day." if "date" in last else "Does work."
        return (
            "```python\nweekday(x)\n```"
            if "calendar" in last or "birthday" in last
            else "```python\npass\n```"
        )

    with fake_server(answer) as fake:
        for _ in range(2):
            cli("rewrite", source, "--out", tmp_path / "r.jsonl", "--exemplars", fake.flag).ok()
        assert len(fake.bodies) == 3 + 2 * 4 + 3 * 4  # Two summaries are the same.
        cli("index", tmp_path / "r.jsonl", "--out", tmp_path / "i", "--method", "bm25", fake.flag).ok()
        stored = {path: path.read_bytes() for path in (tmp_path / "i").rglob("*") if path.is_file()}
        search = "search", "my birthday", "--index", tmp_path / "i", "--json"
        (hit,) = cli(*search, "--gar", fake.flag).json()
        assert (hit["code"], "rewrites" in hit, cli(*search).json()) == (DOCUMENTS[1].code, False, [])
        queries = write_queries(
            tmp_path / "q.jsonl", [dataclasses.replace(DOCUMENTS[1], docstring="my birthday")]
        )
        assert (
            cli(
                "evaluate", "--index", tmp_path / "i", "--queries", queries, "--gar", "--json", fake.flag
            ).json()["mrr"]
            == 1
        )
        # The server in the index's own config is not used.
        cli(*search, "--gar", "--config.generator.model=./none").refused("no such folder")
    assert all(path.read_bytes() == content for path, content in stored.items())
    cli(*search, fake.flag).refused("generator.", "cannot be changed for a search")
    assert read_corpus(tmp_path / "r.jsonl")[0].exemplars == ("pass",) * 4


def test_a_dense_index_scores_the_combined_vectors_and_updates_them(codebert, tmp_path):
    settings = {"model": codebert, "encoder.similarity": "cosine"}
    build_index(DOCUMENTS[:8], tmp_path, method="dense", overrides=settings)
    index, embedder = update_index(REWRITTEN, tmp_path), load_embedder(str(codebert), similarity="cosine")
    query_D = embedder.embed(["sort it"], "query")[0] + embedder.embed(["x = 1"], "code")[0]
    for hit in index.search("sort it", exemplars=["x = 1"]):
        own_D, *others = embedder.embed([hit.document.code, *hit.document.rewrites], "code")
        assert hit.score == pytest.approx(query_D @ (own_D + np.mean(others, 0)) / 4, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["hybrid", "tree"])
def test_exemplars_and_rewrites_steer_the_other_methods(codebert, tmp_path, method):
    documents = [*DOCUMENTS[:7], dataclasses.replace(DOCUMENTS[7], rewrites=("weekday(x)",))]
    overrides = {"model": codebert, "hybrid.weight": 100, "dsi.lexical_weight": 100}
    index = build_index(documents, tmp_path, method=method, overrides=overrides)
    found = index.search_many(["my birthday"] * 2, 1, exemplars=[["weekday()"], ["graph.x"]])
    assert list(map(ids, found)) == [[DOCUMENTS[7].id], ["parse_graph"]]


@pytest.mark.slow
def test_a_t5_trains_on_summaries_and_rewrites_and_mixes_exemplars_in(codet5, tmp_path):
    corpus = Corpus.of(REWRITTEN)
    config = load_config("codedsi", {"model": codet5, "train.steps": 0})
    settings = settings_of(CodeDsiSettings, config)
    code, asked = examples(
        corpus,
        Tokenizer.load(codet5, 384),
        settings,
        generate_queries(corpus.documents, settings.writer, tmp_path),
    )
    assert (np.bincount(code.documents).tolist(), np.bincount(asked.documents).tolist()) == ([3] * 8, [2] * 8)
    index, texts = (
        build_index(REWRITTEN, tmp_path / "i", config=config),
        ["sort the json", "x = 1", "def parse"],
    )
    own, first, second = (
        {hit.document.id: np.exp(hit.score) for hit in hits} for hits in index.search_many(texts)
    )
    mixed = {hit.document.id: np.exp(hit.score) for hit in index.search(texts[0], exemplars=texts[1:])}
    assert mixed == pytest.approx(
        {name: own[name] / 2 + (first[name] + second[name]) / 4 for name in own}, rel=1e-3
    )
    assert list(mixed.values()) == sorted(mixed.values(), reverse=True)


@pytest.mark.slow
def test_fine_tuning_is_infonce_on_the_combined_vectors(codebert):
    settings = {
        "contrastive": {"similarity": "cosine", "temperature": 0.05},
        "train": {"batch_size": 8, "dropout": 0},
    }
    embedder = load_embedder(str(codebert), similarity="cosine")
    config = settings_of(DualEncoderSettings, "dense", settings)
    queries, code, exemplars, rewrites = zip(
        *((each.docstring, each.code, ("x = 1", each.code), each.rewrites) for each in REWRITTEN), strict=True
    )
    task = pair_task(embedder, queries, code, config, exemplars=exemplars, rewrites=rewrites)
    score_BxB = embedder.embed(queries, "query", exemplars) @ embedder.embed(code, "code", rewrites).T / 0.05
    loss = jit_method(
        embedder.encoder, lambda model, _: task.loss(model, task.batch(0), jax.random.key(0))[None]
    )(np.zeros(1))
    assert_close(loss[0], -jax.nn.log_softmax(score_BxB).diagonal().mean())

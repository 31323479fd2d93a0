import csv
import dataclasses
import math
import random

import ir_measures
import numpy as np
import pytest
import scipy.stats
from helpers import DOCUMENTS, tree, write_corpus, write_queries
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax import Document, InputError, Query, build_index, evaluate, read_queries
from codedsi_jax.corpus.runs import read_run
from codedsi_jax.evaluation.comparison import Comparison, System
from codedsi_jax.evaluation.metrics import METRICS, measure
from codedsi_jax.evaluation.scoring import Scores
from codedsi_jax.significance import holm, interval, paired_p_value

MEASURES = {
    "mrr": ir_measures.RR,
    "hits@1": ir_measures.Success @ 1,
    "hits@10": ir_measures.Success @ 10,
    "ndcg@10": ir_measures.nDCG @ 10,
    "recall@10": ir_measures.R @ 10,
    "map": ir_measures.AP,
}


def test_metrics():
    expected = {"mrr": 0.5, "hits@1": 0, "hits@10": 1, "recall@10": 2 / 3, "map": 7 / 18}
    assert measure("xab", {"a": 1, "b": 2, "c": 3, "x": 0}) == pytest.approx(
        expected | {"ndcg@10": (1 / math.log2(3) + 1) / (3.5 + 2 / math.log2(3))}
    )


@pytest.mark.parametrize("seed", range(3))
def test_ties_follow_trec_eval_in_any_corpus_order(cli, tmp_path, seed):
    documents = [Document(f"d{n}", "same code", docstring="same" if n < 12 else "absent") for n in range(20)]
    queries, index = write_queries(tmp_path / "q.jsonl", documents[:13]), tmp_path / "index"
    corpus = write_corpus(tmp_path / "c.jsonl", random.Random(seed).sample(documents, 20))
    cli("index", corpus, "--out", index, "--method", "bm25").ok()
    cli("search", "--queries", queries, "--index", index, "--run", tmp_path / "run").ok()
    result = cli("evaluate", "--index", index, "--queries", queries, "--json").json()

    order = sorted((each.id for each in documents), reverse=True)
    assert result["mrr"] == pytest.approx(sum(1 / (1 + order.index(f"d{n}")) for n in range(12)) / 13)
    assert (result["queries"], result["documents"], result["depth"], result["seen_queries"]) == (
        13,
        20,
        100,
        0,
    )
    qrels = {f"q{n}": {f"d{n}": 1} for n in range(13)}
    expected = ir_measures.calc_aggregate(
        MEASURES.values(), qrels, ir_measures.read_trec_run(str(tmp_path / "run"))
    )
    assert {name: result[name] for name in MEASURES} == pytest.approx(
        {name: expected[each] for name, each in MEASURES.items()}
    )


def test_judgements_must_fit_the_index(tmp_path):
    index = build_index(DOCUMENTS, tmp_path, method="bm25")
    with pytest.raises(InputError, match=r"'nope' is not in the index \(1 bad judgement\)"):
        evaluate(index, [Query("q", "json", ("nope",))])
    with pytest.raises(InputError, match="no query has a relevant document"):
        evaluate(index, [Query("q", "json")])
    result = evaluate(index, [Query("q", "json"), Query("r", "parse json", ("parse_json",))])
    assert (result["mrr"], result["queries"], result["unjudged_queries"]) == (1, 1, 1)


@given(
    st.lists(st.integers(0, 30), unique=True, min_size=1),
    st.dictionaries(st.integers(0, 30), st.integers(0, 3), min_size=1),
)
def test_graded_metrics_match_ir_measures(ranking, grades):
    ranking, grades = list(map(str, ranking)), {str(name): grade for name, grade in grades.items()}
    expected = ir_measures.calc_aggregate(
        MEASURES.values(), {"q": grades}, {"q": {name: -float(n) for n, name in enumerate(ranking)}}
    )
    assert measure(ranking, grades) == pytest.approx(
        {name: expected[each] for name, each in MEASURES.items()}
    )


def test_evaluate_agrees_with_ir_measures_on_its_own_run(cli, tmp_path):
    rng, queries = (
        random.Random(0),
        write_queries(tmp_path / "q.jsonl", [*DOCUMENTS, Document("x", "", docstring="absent")]),
    )
    qrels = {
        f"q{n}": {each.id: rng.randrange(4) * (n > 0) for each in rng.sample(DOCUMENTS, 12)}
        for n in range(25)
    }
    (tmp_path / "qrels").write_text(
        "".join(f"{q} 0 {name} {grade}\n" for q, own in qrels.items() for name, grade in own.items())
    )
    build_index(DOCUMENTS, tmp_path / "i", method="bm25")
    result = cli(
        "evaluate",
        "--index",
        tmp_path / "i",
        "--queries",
        queries,
        "--qrels",
        tmp_path / "qrels",
        "--run",
        tmp_path / "run",
        "--json",
    ).json()
    expected = ir_measures.calc_aggregate(
        MEASURES.values(), qrels, ir_measures.read_trec_run(str(tmp_path / "run"))
    )
    assert {name: result[name] for name in MEASURES} == pytest.approx(
        {name: expected[each] for name, each in MEASURES.items()}
    )
    assert all(low < result[name] < high for name, (low, high) in result["intervals"].items())


def test_seen_queries_languages_and_leaks_are_reported_apart(tmp_path, caplog, monkeypatch):
    documents = [
        Document("a", "# Add two numbers.\nadd()", language="ruby"),
        Document("b", "sort()", language="go"),
    ]
    index = build_index(documents, tmp_path, method="bm25")
    monkeypatch.setattr(index, "has_seen", "sort it".__eq__)
    result = evaluate(
        index,
        [Query("1", "add two numbers", ("a",)), Query("2", "sort it", ("b",)), Query("3", "zzz", ("b",))],
    )
    groups = result["languages"] | {name: result[name] for name in ("seen", "held_out")}
    assert {name: (each["queries"], each["mrr"]) for name, each in groups.items()} == {
        "go": (2, 0.5),
        "ruby": (1, 1),
        "seen": (1, 1),
        "held_out": (2, 0.5),
    }
    assert result["verbatim_queries"] == 1
    assert "1 queries stand word for word in their own document" in caplog.text


@pytest.mark.slow
def test_intervals_and_tests_match_scipy():
    rng = np.random.default_rng(0)
    first, second = 1 / rng.integers(1, 5, (2, 200))
    expected = scipy.stats.bootstrap(
        (first,), np.mean, method="percentile", random_state=0
    ).confidence_interval
    assert interval(first) == pytest.approx(list(expected), abs=0.004)
    exact = scipy.stats.permutation_test(((first - second)[:12],), np.mean, permutation_type="samples").pvalue
    assert paired_p_value(first[:12], second[:12]) == pytest.approx(exact, abs=0.015)
    assert (paired_p_value(first, first), paired_p_value(first, first + 0.1)) == (1, 1 / 10_001)
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    ("files", "causes"),
    [
        ({"qrels": "q 0 parse_json 1\nq 0 x 1\nq 0 y 0"}, ("qrels:2", "'x' is not in the index", "2 bad")),
        ({"qrels": "q 0 parse_json 1\nr 0 x 1\ns 0 x 1"}, ("qrels:2", "'r' is not in the queries", "2 bad")),
        ({"qrels": "q 0 parse_json 1\nq 0 parse_json 2"}, ("qrels:2", "another grade")),
        ({"q": '{"id": "q", "text": "a"}\n' * 3}, ("q:2", "duplicate id", "2 bad")),
        ({"q": '{"id": "q", "text": " "}\n{"id": "r", "text": ""}'}, ("q:1", "empty", "2 bad")),
        ({"run": "q Q0 a 1 2.0 t\nq Q0 b 2\nq Q0 c 3 nan t"}, ("run:2", "expected", "2 bad")),
        ({"run": "q Q0 a 1 2.0\nq Q0 b 2 1.0 t"}, ("run:2", "expected", "1 bad")),
        ({"run": "q Q0 7 1 2.0 t"}, ("none of its documents", "'7'", "'parse_json'")),
        ({"run": "q parse_json 0.9\nq b 0.5"}, ("third column", "for scores")),
        ({"run": "My run"}, ("no line is",)),
        ({"run": "q Q0 a 1 2 t\nq Q0 a 2 1 t"}, ("run:2", "twice")),
    ],
)
def test_bad_input_gives_the_count_and_the_first_place(cli, tmp_path, monkeypatch, files, causes):
    monkeypatch.chdir(
        tree(
            tmp_path,
            {"q": '{"id": "q", "text": "json"}', "qrels": "q 0 parse_json 1", "run": "q Q0 a 1 2 t"} | files,
        )
    )
    build_index(DOCUMENTS, "i", method="bm25")
    cli("compare", "i", "run", "--queries", "q", "--qrels", "qrels").refused(*causes)


@pytest.mark.parametrize(
    "run", ["q\tb\t2\nq\ta\t1", "My run 2\nq Q0 b 1 0.5\nq Q0 a 2 0.9", "qid,pid,rank\nq,a,1\nq,b,2"]
)
def test_runs_with_three_or_five_columns(tmp_path, run):
    assert {query: list(own) for query, own in read_run(tree(tmp_path, {"run": run}) / "run").items()} == {
        "q": ["a", "b"]
    }


@pytest.mark.slow
def test_compare_keeps_users_text_as_text(cli, tmp_path, monkeypatch):
    name, documents = (
        "=a_b|<i>&%",
        [dataclasses.replace(each, docstring=f"{each.docstring} <script>") for each in DOCUMENTS],
    )
    monkeypatch.chdir(
        tree(
            tmp_path, {name: "My run\r\nq0;Q0;wrong;1;1,5;t\r\nq0;Q0;parse_json;2.0;2;t\r\nother Q0 a 1 1 t"}
        )
    )
    build_index(DOCUMENTS, "i", method="bm25")
    arguments = "compare", "i", name, "--queries", write_queries(tmp_path / "q", documents)
    result = cli(*arguments, "--format=CSV", "--html=report.html").ok()
    _, base, other = csv.reader(result.out.splitlines())
    assert (base[:4], other[:4], other[-2:]) == (
        ["i", "24", "0", "100.0"],
        [f"'{name}", "unknown", "unknown", "4.2"],
        ["-95.8", "0.0001"],
    )
    assert "23 queries have no result" in result.err and "1 queries of" in result.err
    assert r"| =a\_b\|\<i\>\&% |" in cli(*arguments).ok().out
    assert r"=a\_b\textbar{}\textless{}i\textgreater{}\&\% & " in cli(*arguments, "--format=latex").ok().out
    page = (tmp_path / "report.html").read_text()
    assert (page.count("&lt;script&gt;"), page.count("<script")) == (24, 1)
    assert "<i>" not in page and "://" not in page
    cli(*arguments, "--html=q").refused("overwrite")


def test_the_terminal_shows_each_metric_and_each_language(cli, tmp_path):
    documents = [
        Document("a", "parse json", docstring="parse json", language="go"),
        Document("b", "sort table", docstring="sort table", language="go"),
        Document("c", "merge graph", docstring="parse json graph", language="ruby"),
    ]
    build_index(documents, tmp_path / "index", method="bm25")
    queries = write_queries(tmp_path / "queries.jsonl", documents)
    result = cli("evaluate", "--index", tmp_path / "index", "--queries", queries).ok()
    heading, *lines = result.out.splitlines()
    assert heading.startswith("bm25: 3 queries (3 held out, 0 seen in training) against 3 documents")
    rows = {line.split()[0]: line.split()[1:] for line in lines if line}
    assert rows["mrr"][0] == "0.8333"
    column = rows["queries"].index("mrr") + 1
    assert (rows["go"][column], rows["ruby"][column]) == ("1.0000", "0.5000")


@pytest.mark.parametrize(
    "run",
    [
        "q Q0 a 1 999 t\nq Q0 b 2 1,000 t",
        "My run\nq 0 b 1 1,000,000 t",
        "q Q0 a 1 9\nq Q0 b 2 -12,345",
        "q Q0 a 1 9 t\nq Q0 b 2 1,000.5 t",
        "q;Q0;a;1;9;t\nq;Q0;b;2;1.000,5;t",
        "q;Q0;a;1;999,5;t\nq;Q0;b;2;1.000;t",
        "q\tQ0\ta\t1\t9\tt\nq\tQ0\tb\t2\t1 000\tt",
        "q Q0 a 1 9 t\nq Q0 b 2 1'000 t",
        'q,Q0,a,1,9,t\nq,Q0,b,2,"1,000",t',
        "q,Q0,a,1,1,500\nq,Q0,b,2,1,000",
        "q Q0 a 1 1 500\nq Q0 b 2 1 000",
        "q\ta\t2\nq\tb\t1,000",
    ],
)
def test_an_ambiguous_score_is_refused(tmp_path, run):
    with pytest.raises(InputError, match=r"run:2: the (score|rank) .* is ambiguous"):
        read_run(tree(tmp_path, {"run": run}) / "run")


@pytest.mark.parametrize(
    ("text", "score"), [("0,125", 0.125), ("1,5", 1.5), ("1234,567", 1234.567), ("1.000", 1), ("12", 12)]
)
def test_a_score_with_one_reading_is_read(tmp_path, text, score):
    run = tree(tmp_path, {"run": f"q Q0 a 1 {text} 001\nq Q0 b 2 0 001"}) / "run"
    assert read_run(run) == {"q": {"a": score, "b": 0}}


def verdicts(*gains):
    """Of systems that each gain so much on each query over `base`."""

    def system(name, gain_Q):
        value_QxX = np.tile(0.5 + np.array(gain_Q)[:, None], len(METRICS))
        return System(name, Scores([], value_QxX, [], {}), {}, [])

    others = [system(f"s{number}", gain_Q) for number, gain_Q in enumerate(gains)]
    return Comparison([system("base", np.zeros(len(gains[0]))), *others], "mrr", "q", []).verdicts()


@pytest.mark.parametrize("gain_Q", [[0, 0], [0.5, -0.5], [0.5, 0.25, -0.5, 0], [-0.5, 0, 0, 0]])
def test_no_system_is_called_better_by_chance(gain_Q):
    (verdict,) = verdicts(gain_Q)
    assert verdict.startswith("No significant difference between")
    assert "better" not in verdict and "The interval" not in verdict


@pytest.mark.slow
def test_a_verdict_says_why_its_interval_and_its_test_disagree():
    (few,) = verdicts([0.5] * 4 + [0] * 4)
    assert few.startswith("No significant difference") and "here they differ on 4." in few
    corrected, *_ = verdicts([0.5] * 6, [0] * 6, [0] * 6)
    assert corrected.startswith("No significant difference") and "corrected for making several" in corrected


def test_a_small_significant_gain_is_not_shown_as_none():
    assert verdicts([0.0002] * 20)[0].startswith("s0 is better than base by 0.02 points")


LONG = "please " * 40 + "parse the json"
ONE_LONG = [dataclasses.replace(DOCUMENTS[0], docstring=LONG), *DOCUMENTS[1:4]]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dense", "hybrid", "codedsi"])
def test_each_method_counts_its_truncated_queries(codebert, codet5, tmp_path, method):
    overrides = {"model": codebert, "encoder.query_length": 32}
    if method == "codedsi":
        overrides = {"model": codet5, "dsi.query_length": 32, "train.steps": 0}
    index = build_index(DOCUMENTS[:4], tmp_path / "index", method=method, overrides=overrides)
    queries = write_queries(tmp_path / "q", ONE_LONG)
    assert evaluate(index, read_queries(queries))["truncated_queries"] == 1


@pytest.mark.slow
def test_every_report_counts_truncated_queries(cli, codebert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_index(DOCUMENTS[:4], "model", overrides={"model": codebert, "encoder.query_length": 32})
    build_index(DOCUMENTS[:4], "words", method="bm25")
    write_queries(tmp_path / "q", ONE_LONG)
    assert "1 queries are longer than the model" in cli("evaluate", "--index=model", "--queries=q").ok().out
    assert cli("evaluate", "--index=words", "--queries=q", "--json").json()["truncated_queries"] == 0
    table = cli("compare", "words", "model", "--queries=q", "--format=csv", "--html=page.html").ok().out
    assert [row[-1] for row in csv.reader(table.splitlines())] == ["truncated queries", "0", "1"]
    assert "For model, 1 queries are longer than the model" in (tmp_path / "page.html").read_text()
    assert "longer than the model reads" in cli("search", LONG, "--index=model").ok().err
    assert "longer than the model reads" not in cli("search", "json", "--index=model").ok().err

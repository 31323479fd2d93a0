"""The research API, through public names alone."""

import ast
import json
import math
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from helpers import DOCUMENTS, assert_close, losses
from hypothesis import given, settings
from hypothesis import strategies as st

import codedsi_jax as dsi

QUERY = "sort the table"


@pytest.fixture(scope="module", params=["codedsi", "pieces", "tree"])
def built(request, codet5, codebert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    if request.param == "tree":
        index = dsi.build_index(DOCUMENTS, folder, overrides={"model": codebert, "docids.symbols": 4})
    else:
        tokens = "pieces" if request.param == "pieces" else "symbols"
        train = {"steps": 20, "batch_size": 8, "dtype": "float32"}
        overrides = {"model": codet5, "train": train, "docids.tokens": tokens}
        index = dsi.build_index(DOCUMENTS, folder, method="codedsi", overrides=overrides)
    return request.param, index, dsi.load_dsi(folder)


@pytest.mark.slow
def test_a_docids_score_is_the_searchs(built):
    _, index, model = built
    assert model.docids.keys() == {each.id for each in DOCUMENTS}
    hits = index.search(QUERY, len(DOCUMENTS))
    for hit in hits[::5]:
        assert model.score(QUERY, model.docids[hit.document.id]) == pytest.approx(hit.score, abs=1e-4)
    assert model.score(QUERY, "999") == -math.inf


@pytest.mark.slow
def test_logits_add_up_to_the_score(built):
    kind, _, model = built
    for docid in (model.docids[each.id] for each in (DOCUMENTS[1], DOCUMENTS[12], DOCUMENTS[23])):
        closed = (*docid, "")
        score = 0
        for length, symbol in enumerate(closed):
            if logits := model.logits(QUERY, closed[:length]):
                allowed = {
                    (*each, "")[length] for each in model.docids.values() if each[:length] == closed[:length]
                }
                assert logits.keys() == allowed
                logprob = logits[symbol] - scipy.special.logsumexp(list(logits.values()))
                score = logits[symbol] if kind == "tree" else score + logprob
        assert score == pytest.approx(model.score(QUERY, closed), abs=1e-4)
    with pytest.raises(dsi.InputError, match="no docid begins with"):
        model.logits(QUERY, "x")


@pytest.mark.slow
def test_the_last_beams_are_the_results(built):
    _, index, model = built
    steps = model.beams(QUERY, 100)
    assert steps[0].keys() == {docid[:1] for docid in model.docids.values()}
    hits = index.search(QUERY, len(DOCUMENTS))
    assert list(steps[-1].values()) == pytest.approx([hit.score for hit in hits], abs=1e-4)
    for prefix, hit in zip(steps[-1], hits, strict=True):
        assert (*model.docids[hit.document.id], "")[: len(prefix)] == prefix
    assert {len(step) for step in model.beams(QUERY, 2)} == {2}


def test_an_index_without_docids_is_no_dsi(tmp_path):
    dsi.build_index(DOCUMENTS, tmp_path, method="bm25")
    with pytest.raises(dsi.InputError, match="bm25, which decodes no docids"):
        dsi.load_dsi(tmp_path)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.sets(st.lists(st.integers(1, 3), min_size=1, max_size=3).map(tuple), min_size=1, max_size=8))
def test_an_eager_search_with_numpy_equals_the_jitted_one_and_the_sum_along_each_path(docids):
    trie = dsi.build_trie(sorted(docids))
    value_M = np.random.default_rng(0).normal(size=len(trie.symbol)).astype(np.float32)

    def scorer(arrays):
        return lambda beams, child, _: (beams.score_BxK[..., None] + arrays.asarray(value_M)[child], ())

    eager = dsi.beam_search(scorer(np), (), trie, 1, 8, eager=True)
    jitted = jax.jit(lambda trie: dsi.beam_search(scorer(jnp), (), trie, 1, 8))(trie)
    score_N = np.where(trie.paths() > 0, value_M[trie.paths()], 0).sum(1)
    for documents, scores in (eager, jitted):
        assert documents[0].tolist() == [*np.argsort(-score_N), *[-1] * (8 - len(docids))]
        assert_close(scores[0, : len(docids)], np.sort(score_N)[::-1])


@pytest.mark.parametrize("docids", [[], [[1], [1]], [[0]], ["ab"], [[1.5]]])
def test_wrong_docids_make_no_trie(docids):
    with pytest.raises(dsi.InputError, match="docid"):
        dsi.build_trie(docids)


@pytest.mark.slow
def test_an_encoders_vectors_give_the_dense_scores(codebert, tmp_path):
    overrides = {"encoder.pooling": "mean", "encoder.query_prompt": "find "}
    index = dsi.build_index(DOCUMENTS, tmp_path, method="dense", overrides={"model": codebert} | overrides)
    encoder = dsi.load_encoder(codebert, overrides=overrides)
    hits = index.search(QUERY)
    code_NxD = encoder.embed((hit.document.code for hit in hits), "code")
    assert_close(code_NxD @ encoder.embed([QUERY], "query")[0], [hit.score for hit in hits])
    assert encoder.embed([], "code").shape == (0, code_NxD.shape[1])
    with pytest.raises(TypeError, match="a list"):
        encoder.embed(QUERY, "query")
    with pytest.raises(dsi.InputError, match="side"):
        encoder.embed([QUERY], "document")


@pytest.mark.slow
def test_the_losses_and_augmentations_are_pure_functions():
    vector_2xBxD = jax.random.normal(jax.random.key(0), (2, 6, 4))
    plain = dsi.info_nce(*vector_2xBxD)
    views = dsi.augment(jax.random.key(1), vector_2xBxD, dsi.Augmentation("none"))
    assert dsi.multi_view_info_nce(*views) == plain
    assert dsi.info_nce(
        *vector_2xBxD, 1.0, dsi.soft_weights(jnp.zeros((6, 6)), 1.3, 0.7, 1.0)
    ) == pytest.approx(plain)
    with pytest.raises(ValueError, match="blur"):
        dsi.Augmentation("blur")


@pytest.mark.slow
def test_training_gives_a_model_to_index_with_and_refuses_another_runs_folder(corpus, codebert, tmp_path):
    def train(temperature, **changes):
        dsi.register_loss(
            "mine", lambda query, code, weight, _: dsi.info_nce(query, code, temperature, weight)
        )
        overrides = {"model": codebert, "data.train": corpus, "train": {"steps": 4, "batch_size": 4}}
        return dsi.train_encoder(
            "dense", tmp_path / "run", overrides=overrides | {"contrastive.loss": "mine"} | changes
        )

    model = train(0.5)
    report = (tmp_path / "run" / "report.json").read_bytes()
    assert json.loads(report)["steps"] == 4
    index = dsi.build_index(DOCUMENTS, tmp_path / "index", method="dense", overrides={"model": model})
    assert index.has_seen(DOCUMENTS[0].docstring)
    assert train(0.5) == model
    for cause, temperature, changes in [
        ("the loss", 0.51, {}),
        ("seed", 0.5, {"seed": 1}),
        ("contrastive.loss", 0.5, {"contrastive": {"loss": "infonce"}}),
    ]:
        with pytest.raises(dsi.InputError, match=f"differs in {cause};"):
            train(temperature, **changes)
    assert (tmp_path / "run" / "report.json").read_bytes() == report


@pytest.mark.slow
def test_a_registered_loss_gets_what_infonce_gets(corpus, codebert, tmp_path):

    def same(query, code, weight, config):
        return dsi.info_nce(query, code, config.contrastive.temperature, weight)

    dsi.register_loss("same", same)
    overrides = {
        "model": codebert,
        "data.train": corpus,
        "train": {"steps": 3, "batch_size": 8, "log_every": 1},
        "soft.estimator": "bm25",
    }
    for name in ("infonce", "same"):
        dsi.train_encoder("dense", tmp_path / name, overrides=overrides | {"contrastive.loss": name})
    assert losses(tmp_path / "same") == pytest.approx(losses(tmp_path / "infonce"), rel=1e-5)


def test_a_loss_that_is_no_number_is_refused(corpus, codebert, tmp_path):
    dsi.register_loss("rows", lambda query, code, weight, _: (query * code).sum(1))
    with pytest.raises(dsi.InputError, match="'rows' must return one number"):
        dsi.train_encoder("dense", tmp_path, overrides={"model": codebert, "contrastive.loss": "rows"})


def test_the_public_names_load_lazily_and_type_checkers_see_the_same():
    program = "import sys, codedsi_jax; print(sorted(name for name in sys.modules if 'codedsi_jax.' in name))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
    imports = [
        node
        for node in ast.walk(ast.parse(Path(dsi.__file__).with_suffix(".pyi").read_bytes()))
        if isinstance(node, ast.ImportFrom)
    ]
    typed = {alias.name: f"codedsi_jax.{node.module}" for node in imports for alias in node.names}
    assert typed == {name: getattr(dsi, name).__module__ for name in dsi.__all__}
    assert not hasattr(dsi, "absent")

"""Trains a dual encoder and exports it: the work of `codedsi train`."""

import dataclasses
import itertools
import json
import logging
from collections.abc import Collection
from typing import Any

from ml_collections import ConfigDict

from codedsi_jax import storage
from codedsi_jax.contrastive import estimators
from codedsi_jax.contrastive.objective import loss_signature, with_similarity
from codedsi_jax.contrastive.pairs import DEPTH, HeldOut, Pairs, load_pairs, pairs_key
from codedsi_jax.contrastive.settings import INFO_NCE, training_reads
from codedsi_jax.contrastive.task import PairTask
from codedsi_jax.corpus.digests import json_digest
from codedsi_jax.corpus.rankings import OpenRanker
from codedsi_jax.corpus.seen import query_key
from codedsi_jax.errors import InputError
from codedsi_jax.models import lora
from codedsi_jax.models.configured import embedder_to_train
from codedsi_jax.models.embedder import Embedder, load_embedder
from codedsi_jax.models.encoder import Encoder
from codedsi_jax.models.export import export_embedder
from codedsi_jax.models.resume import kept_by_all
from codedsi_jax.models.token_cache import TokenCache
from codedsi_jax.models.weights.files import model_digest
from codedsi_jax.models.weights.tensor_files import publish_model
from codedsi_jax.parallel import hosts
from codedsi_jax.parallel.mesh import batch_shards, make_mesh
from codedsi_jax.settings.load import load_config, warn_of_ignored
from codedsi_jax.settings.values import as_config, only, training_settings, values_of
from codedsi_jax.storage import Place
from codedsi_jax.training import snapshot
from codedsi_jax.training.inputs import KeptInput
from codedsi_jax.training.loop import best_of, check_length, train
from codedsi_jax.training.step import step_count
from codedsi_jax.training.workdir import BEST, CHECKPOINTS, INPUT, changed, claim, run_settings

log = logging.getLogger(__name__)

MODEL = "model"
REPORT = "report.json"

_ESTIMATOR = "estimator"
# A stored run may have these without its command naming them: they were the defaults when it began.
_FORMER_DEFAULTS = {"contrastive.similarity": "dot", "contrastive.temperature": 1.0}

# What changes in a run's config to train its estimator, when it names none.
_PLAIN = {
    "negatives.source": "",
    "soft.estimator": "none",
    "augment.method": "none",
    "contrastive.loss": INFO_NCE,
}
_ESTIMATOR_SETTINGS = {
    "trained": _PLAIN | {"contrastive.similarity": "dot", "contrastive.temperature": 1.0},
    "simcse": _PLAIN
    | {
        "contrastive.objective": "simcse",
        "contrastive.similarity": "cosine",
        "contrastive.temperature": 0.07,
        "encoder.pooling": "mean",
        "train.dropout": 0.1,
    },
}


def train_from_config(
    config: ConfigDict,
    workdir: Place,
    open_ranker: OpenRanker,
    snapshot_of: Place | None = None,
    named: Collection[str] = (),
) -> dict[str, Any]:
    """`train_encoder` for a user's own config, which may be meant for another command."""
    if config.method not in ("dense", "hybrid"):
        command = "gift run" if config.method == "gift" else "index"
        raise InputError(
            f"this config is for the method {config.method}; give it to `codedsi {command}` instead"
        )
    warn_of_ignored(config, only(config, training_reads(config)), "training a dual encoder", named)
    return train_encoder(config, workdir, open_ranker=open_ranker, snapshot_of=snapshot_of)


def train_encoder(
    config: ConfigDict,
    workdir: Place,
    pairs: Pairs | None = None,
    *,
    open_ranker: OpenRanker | None = None,
    snapshot_of: Place | None = None,
) -> dict[str, Any]:
    """Leaves the encoder in `workdir/model`, and returns the report. An interrupted run resumes.

    With `snapshot_of`, the encoder is the one that the run in that folder has trained so far.
    """
    if snapshot_of is not None and storage.is_same_place(snapshot_of, workdir):
        raise InputError(f"{workdir}: a snapshot needs another folder than its run's")
    config = only(config, training_reads(config))
    _check(config)
    mesh = make_mesh(config)
    config = _as_the_run_began(config, snapshot_of or workdir)
    embedder = embedder_to_train(config)
    config = with_similarity(config, model_normalizes=embedder.conventions.normalize)
    signature = loss_signature(config, embedder.encoder.width)
    kept = KeptInput(workdir / INPUT, None if pairs else pairs_key(config))
    pairs = pairs or load_pairs(config, kept, open_ranker)
    with claim(workdir, config, pairs.facts["digest"], signature, may_grow=True):
        report: dict[str, Any] = {"steps": step_count(config.train, len(pairs.queries))}
        if snapshot_of is not None:
            settings = run_settings(config, pairs.facts["digest"], signature)
            report[snapshot.STEP] = hosts.once(lambda: snapshot.take_snapshot(snapshot_of, workdir, settings))
        elif finished := hosts.once(lambda: _finished(workdir, report["steps"])):
            log.info("this run has finished already")
            return finished
        kept.keep()
        task = _task(embedder, pairs, config, workdir, batch_shards(mesh))
        is_validated = config.contrastive.objective != "simcse"  # SimCSE has no labels to be judged by.
        start = _starting_mrr(embedder, pairs, config, workdir) if is_validated else None

        def validate(encoder: Encoder, step: int) -> float:
            so_far = dataclasses.replace(embedder, encoder=encoder)
            return _mrr(pairs.valid, so_far, f"validation, step {step}")

        if config.lora.rank:
            lora.adapt(embedder.encoder.backbone, config.lora.rank, config.lora.alpha, config.seed)
        encoder = train(embedder.encoder, task, config, mesh, workdir, validate if is_validated else None)
        lora.merge(encoder.backbone)
        queries = itertools.chain(pairs.queries, pairs.valid.validation.queries)
        seen = embedder.seen.union(map(query_key, queries))
        embedder = dataclasses.replace(embedder, encoder=encoder)
        report["pairs"] = len(pairs.queries)
        report["left_out"] = pairs.left_out
        report["truncated_queries"] = task.truncated_queries
        _warn_of_truncated(task.truncated_queries, len(pairs.queries), "training")
        if start is not None:
            # A snapshot that has not been validated yet is of its last step.
            step = best_of(workdir).get("best_step", report.get(snapshot.STEP, 0))
            embedder, figures = _best(embedder, step, start, pairs, config)
            report |= figures
        _publish(dataclasses.replace(embedder, seen=seen), report, workdir)
    return report


def _as_the_run_began(config: ConfigDict, workdir: Place) -> ConfigDict:
    """Where `config` is unset, a run that has trained with the dot product or temperature 1 keeps that."""
    values = values_of(config)
    unset = {key: value for key, value in _FORMER_DEFAULTS.items() if values[key] is None}

    def recorded() -> dict[str, Any]:
        if not any((workdir / name).exists() for name in (CHECKPOINTS, BEST, MODEL, _ESTIMATOR)):
            return {}
        differing = changed(workdir, unset)
        return {key: value for key, value in unset.items() if key not in differing}

    kept = hosts.once(recorded)
    for key, value in kept.items():
        log.info("the run in %s began with config.%s=%s, and keeps that", workdir, key, value)
    return as_config(values | kept)


def _finished(workdir: Place, steps: int) -> dict[str, Any] | None:
    """The report, if the run has taken just these steps. Any other run is left to go on."""
    if snapshot.is_snapshot(workdir):
        raise InputError(f"{workdir}: holds a snapshot of another run; choose another folder")
    if not (workdir / REPORT).is_file() or not (workdir / MODEL).is_dir():
        return None
    report = json.loads((workdir / REPORT).read_bytes())
    check_length(workdir, report["steps"], steps)
    return report if report["steps"] == steps else None


def _task(embedder: Embedder, pairs: Pairs, config: ConfigDict, workdir: Place, shards: int) -> PairTask:
    tokenize = TokenCache(workdir / INPUT / "tokens", pairs.facts["digest"])
    return PairTask.of_texts(
        embedder,
        pairs.queries,
        None if config.contrastive.objective == "simcse" else pairs.code,
        _estimator(embedder, pairs, config, workdir, tokenize),
        config,
        shards,
        pairs.exemplars,
        pairs.rewrites,
        negatives=pairs.negatives,
        most_generated=pairs.facts["most_generated"],
        tokenize=tokenize,
    )


def _best(
    trained: Embedder, step: int, start: float, pairs: Pairs, config: ConfigDict
) -> tuple[Embedder, dict[str, Any]]:
    """The better of the best checkpoint and the starting model, whose MRR is `start`, and its figures."""
    best = trained
    valid = _figures(pairs.valid, trained, "validation, best checkpoint")
    if valid["mrr"] < start:
        log.warning("training did not improve on the model that it started from, so that model is exported")
        best = embedder_to_train(config)
        step = 0
        valid["mrr"] = start
    elif valid["mrr"] == start:
        log.warning("training did not improve on the model that it started from")
    figures = {"best_step": step, "valid": valid | {"mrr_before": start}}
    if pairs.test:
        figures["test"] = _figures(pairs.test, best, "test")
    return best, figures


def _check(config: ConfigDict) -> None:
    is_info_nce = config.contrastive.objective == "pairs" and config.contrastive.loss == INFO_NCE
    if config.negatives.source and not is_info_nce:
        raise InputError("hard negatives are for InfoNCE on pairs, and not for SimCSE or a registered loss")
    if config.soft.estimator != "none":
        estimators.weight_settings(config.soft, config.train.batch_size)
    if config.contrastive.objective == "simcse" and not config.train.dropout:
        raise InputError("SimCSE's two views differ only by dropout, so config.train.dropout must be above 0")


def _estimator(
    embedder: Embedder, pairs: Pairs, config: ConfigDict, workdir: Place, tokenize: TokenCache
) -> estimators.Estimator | None:
    kind = config.soft.estimator
    if kind == "none":
        return None
    if kind == "bm25":
        return estimators.bm25_estimator(embedder, pairs.queries, tokenize)
    name = config.soft.model
    if not name:
        log.info("config.soft.model names no estimator, so one is trained first")
        # A run that goes on keeps its estimator.
        if not hosts.once((workdir / _ESTIMATOR / REPORT).is_file):
            plain = dataclasses.replace(pairs, negatives=())
            train_encoder(load_config(config, _ESTIMATOR_SETTINGS[kind]), workdir / _ESTIMATOR, plain)
        name = str(workdir / _ESTIMATOR / MODEL)
    frozen = load_embedder(name, config.train.dtype)
    vectors = _kept_for(name, pairs, config, workdir) / "estimator"
    if kind == "simcse":
        return estimators.simcse_estimator(frozen, pairs.queries, vectors)
    return estimators.trained_estimator(frozen, pairs.queries, pairs.code, vectors)


def _starting_mrr(embedder: Embedder, pairs: Pairs, config: ConfigDict, workdir: Place) -> float:
    def measure() -> float:
        # With a copy of the embedder, whose weights leave the devices with it.
        return _mrr(pairs.valid, dataclasses.replace(embedder), "validation, before training")

    return kept_by_all(_kept_for(config.model, pairs, config, workdir) / "mrr.json", measure)


def _kept_for(model: str, pairs: Pairs, config: ConfigDict, workdir: Place) -> Place:
    """For what a model makes of the pairs. Until its first checkpoint, a folder may change its run."""
    origin = [hosts.once(lambda: model_digest(model)), pairs.facts["digest"], training_settings(config)]
    return workdir / INPUT / json_digest(origin)[:16]


def _mrr(split: HeldOut, embedder: Embedder, label: str) -> float:
    mrr = split.mrr(embedder)
    log.info(
        "%s: MRR %.4f on %d held-out queries, pool %d",
        label,
        mrr,
        len(split.validation.queries),
        len(split.pool),
    )
    return mrr


def _figures(split: HeldOut, embedder: Embedder, label: str) -> dict[str, Any]:
    queries = split.validation.queries
    truncated = embedder.tokenize(queries, "query").truncated
    _warn_of_truncated(truncated, len(queries), label)
    return {
        "mrr": _mrr(split, embedder, label),
        "queries": len(queries),
        "truncated_queries": truncated,
        "documents": len(split.pool),
        "depth": DEPTH,
    }


def _warn_of_truncated(truncated: int, count: int, label: str) -> None:
    if truncated:
        log.warning(
            "%s: %d of %d queries are longer than the model reads, and are truncated", label, truncated, count
        )


def _publish(embedder: Embedder, report: dict[str, Any], workdir: Place) -> None:
    """The report comes last: if it is there, the run is whole."""
    hosts.once(lambda: (workdir / REPORT).unlink(missing_ok=True))
    publish_model(workdir / MODEL, lambda draft: export_embedder(embedder, draft))
    hosts.once(lambda: storage.write(workdir / REPORT, json.dumps(report, indent=1).encode() + b"\n"))

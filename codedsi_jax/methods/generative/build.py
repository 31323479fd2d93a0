"""Builds and updates a `generative` index: a tree first, and then a T5 that learns to walk it."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.corpus.seen import add_seen
from codedsi_jax.corpus.validation import Validation
from codedsi_jax.encoding.embedder import Embedder, load_embedder
from codedsi_jax.encoding.token_cache import Texts, TokenCache
from codedsi_jax.encoding.tokenizer import Tokenizer, Tokens
from codedsi_jax.errors import InputError
from codedsi_jax.methods.generative.model import PrefixT5, on_host
from codedsi_jax.methods.generative.queries import (
    Queries,
    kept_frames,
    made_up_checks,
    real_checks,
    training_queries,
)
from codedsi_jax.methods.generative.retriever import GenerativeRetriever, Stored
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.generative.task import TeacherTask
from codedsi_jax.methods.generative.teacher import fitted_table, teach
from codedsi_jax.methods.stored_encoder import (
    copy_embedder,
    store_embedder,
    stored_embedder,
    updating_embedder,
)
from codedsi_jax.models.layers import TABLE
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.models.weights.files import model_folder
from codedsi_jax.parallel import hosts
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.parallel.mesh import batch_shards, make_mesh
from codedsi_jax.prefix_tree.fitting import fit, has_enough
from codedsi_jax.prefix_tree.planning import Planner, plan_postings
from codedsi_jax.prefix_tree.start import as_indexed, save_tree, warm_tree
from codedsi_jax.prefix_tree.update import updated_tree
from codedsi_jax.pseudo.wording import generate_queries
from codedsi_jax.storage import Place
from codedsi_jax.training.loop import best_of, train

log = logging.getLogger(__name__)


def build(corpus: Corpus, settings: GenerativeSettings, folder: Path, workdir: Place) -> dict[str, Any]:
    make_mesh(settings.train)  # Refuses a wrong mesh before any slow work.
    real = real_checks(corpus, settings)
    pretrained = model_folder(settings.model)
    t5 = load_t5(pretrained, settings.train.dtype)
    tokenizer = Tokenizer.load(pretrained, t5.config.vocabulary)
    embedder = load_embedder(settings.docid_encoder, search_dtype(settings.dtype), settings.encoder, "cosine")

    generated = generate_queries(corpus.documents, settings.writer, workdir)
    tree = warm_tree(embedder, as_indexed(corpus.documents, settings), generated, settings, workdir)
    if settings.fit and has_enough(corpus, real):
        tree = fit(tree, embedder, corpus, generated, real, settings, workdir).tree
    frames = kept_frames(corpus, real, workdir)
    queries = training_queries(corpus, range(len(corpus.documents)), generated, frames, real, settings)
    if not queries.texts:
        raise InputError("no document has a query to train on, and config.pseudo.count is 0")

    stored = Stored(PrefixT5.from_t5(t5, settings.decoder_layers, tree, settings.seed), tokenizer, tree)
    checked = real or made_up_checks(corpus, frames, settings)
    stored, steps = _train(stored, embedder, queries, checked, corpus, settings, workdir)
    stored.save(folder)
    if hosts.is_leader():
        store_embedder(embedder, folder)
        add_seen(folder, real.queries if real else (), corpus.teacher.seen if corpus.teacher else ())
        save_tree(stored.tree, corpus, settings, folder)
    report = {"steps": steps, "real_queries": queries.real_count, "checked_queries": len(checked.queries)}
    return report | {"checked_on": "real queries" if real else "pseudo-queries"} | best_of(workdir)


def update(
    corpus: Corpus, settings: GenerativeSettings, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    """Trains on the new documents and, with replay, on as many of the others."""
    make_mesh(settings.train)
    tree, repaired = updated_tree(
        corpus, settings, workdir, changes, lambda: updating_embedder(changes, settings.dtype)
    )
    stored = Stored.load(changes.folder, settings.train.dtype, tree)
    numbers = _to_train_on(changes, settings)
    generated = generate_queries([corpus.documents[number] for number in numbers], settings.writer, workdir)
    queries = training_queries(corpus, numbers, generated, kept_frames(corpus, None, workdir), None, settings)
    steps = 0
    if queries.texts:
        embedder = stored_embedder(changes.folder, settings.dtype)
        stored, steps = _train(stored, embedder, queries, None, corpus, settings, workdir)
    stored.save(folder)
    if hosts.is_leader():
        copy_embedder(changes.folder, folder)
        save_tree(stored.tree, corpus, settings, folder)
    return {"steps": steps, "encoded": len(changes.to_encode), "repaired": repaired}


def _to_train_on(changes: Changes, settings: GenerativeSettings) -> Sequence[int]:
    new = changes.to_encode
    if not settings.replay:
        return new.tolist()
    others = np.setdiff1d(np.arange(len(changes.is_kept_N)), new)
    replayed = np.random.default_rng(settings.seed).permutation(others)[: len(new)]
    return np.union1d(new, replayed).tolist()


def _train(
    stored: Stored,
    embedder: Embedder,
    queries: Queries,
    checked: Validation | None,
    corpus: Corpus,
    settings: GenerativeSettings,
    workdir: Place,
) -> tuple[Stored, int]:
    """The trained model, and how many steps it took."""
    postings = plan_postings(as_indexed(corpus.documents, settings), settings.bm25)
    targets = teach(queries, corpus, stored.tree, postings, embedder, settings, workdir)
    tokens = _tokens(queries, stored, corpus, settings, workdir)
    if settings.teacher.vector_weight:
        embed = stored.model.head.from_tokens.embed
        table_VxE = fitted_table(
            np.asarray(embed.table.get_value()), tokens, targets.query_QxE, settings.seed
        )
        embed.table = on_host(table_VxE, axes=TABLE)

    def validate(model: PrefixT5, step: int) -> float:
        """Of the T5 alone, as that is what training changes."""
        assert checked is not None
        retriever = GenerativeRetriever(
            stored.after_training(model, search_dtype(settings.dtype)), Planner(postings, 0), settings
        )
        document_QxK, _ = retriever.search(checked.queries, settings.beams)
        return checked.logged_mrr(document_QxK, f"step {step}", len(corpus.documents))

    mesh = make_mesh(settings.train)
    task = TeacherTask(tokens, targets, queries.real_count, stored.tree.trie, settings, batch_shards(mesh))
    log.info(
        "training on %d queries, %d of them real, for %d steps", len(tokens), queries.real_count, task.steps
    )
    model = train(stored.model, task, settings.train, mesh, workdir, validate if checked else None)
    return stored.after_training(model, settings.train.dtype), task.steps


def _tokens(
    queries: Queries, stored: Stored, corpus: Corpus, settings: GenerativeSettings, workdir: Place
) -> Tokens:
    length = settings.query_length
    encode = functools.partial(stored.encode, length=length)
    texts = Texts(
        "queries", len(queries.texts), lambda n: [queries.texts[n]], encode, [stored.tokenizer.digest, length]
    )
    return TokenCache(workdir / "tokens", corpus.digest)(texts).tokens

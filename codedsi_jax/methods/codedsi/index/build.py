"""Builds and updates a `codedsi` index: assigns docids, trains on them, and checks that they were learnt."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus, Generated, real_queries
from codedsi_jax.corpus.seen import add_seen, read_seen
from codedsi_jax.corpus.validation import Validation, held_out_queries
from codedsi_jax.decoding.trie import END, ROOT, Trie, trie_of_rows
from codedsi_jax.encoding.token_cache import TokenCache
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.methods.codedsi.docids import Symbols
from codedsi_jax.methods.codedsi.index.names import Names, assign, extend
from codedsi_jax.methods.codedsi.index.retriever import DocidRetriever, Stored, input_tokens
from codedsi_jax.methods.codedsi.index.task import DocidTask, Examples, examples
from codedsi_jax.methods.codedsi.model import INDEXING_PREFIX, RETRIEVAL_PREFIX, DocidT5
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.models.weights.files import model_folder
from codedsi_jax.parallel import hosts
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.parallel.mesh import batch_shards, make_mesh
from codedsi_jax.pseudo.wording import generate_queries, summary_of
from codedsi_jax.storage import Place
from codedsi_jax.training.loop import best_of, train

log = logging.getLogger(__name__)

_DOCUMENTS_CHECKED = 2000
_SHARE_LEARNT = 0.8  # Of the documents that the model can tell apart.

_UNKNOWN = -1


def build(corpus: Corpus, settings: CodeDsiSettings, folder: Path, workdir: Place) -> dict[str, Any]:
    make_mesh(settings.train)  # Refuses a wrong mesh before any slow work.
    validation = held_out_queries(corpus, settings.valid_queries)
    pretrained = model_folder(settings.model)
    t5 = load_t5(pretrained, settings.train.dtype)
    tokenizer = Tokenizer.load(pretrained, t5.config.vocabulary)

    names = assign(corpus, settings, workdir)
    symbols = Symbols(names.spelled(settings), tokenizer, settings.docids.tokens, t5.config.end_token)
    trie = trie_of_rows(symbols.numbered())
    stored = Stored(DocidT5.from_t5(t5, symbols.tokens), symbols.tokens, tokenizer, trie, INDEXING_PREFIX)
    del t5, symbols

    generated = generate_queries(corpus.documents, settings.writer, workdir)
    tokenize = TokenCache(workdir / "tokens", corpus.digest)
    code, queries = examples(corpus, tokenizer, settings, generated, tokenize)
    if not len(queries.tokens):
        log.warning(
            "no document has a docstring or a query, so the model learns none and will answer them poorly"
        )
    report = train_and_save(stored, code, queries, None, corpus, settings, folder, workdir, validation)
    if hosts.is_leader():
        names.save(folder, settings)
    return report


def train_and_save(
    stored: Stored,
    code: Examples,
    queries: Examples,
    steps: int | None,
    corpus: Corpus,
    settings: CodeDsiSettings,
    folder: Path,
    workdir: Place,
    validation: Validation | None = None,
) -> dict[str, Any]:
    """Returns the index's report. With no `steps`, the config says how many."""
    mesh = make_mesh(settings.train)
    unknown_share = stored.tokenizer.report_unknown(code.tokens)
    task = DocidTask(code, queries, stored.trie, settings, batch_shards(mesh), steps)
    log.info("training on %d documents for %d steps", len(corpus.documents), task.steps)
    is_taught_queries = task.trains_queries and task.steps > 0
    if is_taught_queries:
        # Otherwise the model never sees this task, and is asked in the way that it knows.
        stored.prefix = RETRIEVAL_PREFIX

    def validate(model: DocidT5, step: int) -> float:
        assert validation is not None
        so_far = dataclasses.replace(stored, model=model).computing_in(search_dtype(settings.dtype))
        document_QxK, _ = DocidRetriever(so_far, settings).search(validation.queries, settings.beams)
        return validation.logged_mrr(document_QxK, f"step {step}", len(corpus.documents))

    stored.model = train(stored.model, task, settings.train, mesh, workdir, validate if validation else None)
    if is_taught_queries and hosts.is_leader():
        add_seen(folder, itertools.chain.from_iterable(map(real_queries, corpus.documents)))
    report: dict[str, Any] = {"steps": task.steps, "unknown_token_share": unknown_share}
    if validation:
        report |= {"checked_queries": len(validation.queries)} | best_of(workdir)
        if hosts.is_leader():
            add_seen(folder, validation.queries)
    stored.save(folder)
    return report | _self_retrieval(stored, corpus, settings)


def _self_retrieval(stored: Stored, corpus: Corpus, settings: CodeDsiSettings) -> dict[str, Any]:
    """How many documents come first when their own code is the input."""
    total = len(corpus.documents)
    numbers = np.random.default_rng(settings.seed).permutation(total)[:_DOCUMENTS_CHECKED]
    checked = len(numbers)
    tokens = input_tokens(corpus.take(numbers).code, INDEXING_PREFIX, stored.tokenizer, settings)
    retriever = DocidRetriever(stored.computing_in(search_dtype(settings.dtype)), settings)
    document_Qx1, _ = retriever.search_tokens(tokens, 1)
    found = int(np.count_nonzero(document_Qx1[:, 0] == numbers))

    summary = f"{found} of {checked} documents"
    if total > checked:
        summary += f" (a sample of {total})"
    percent = 100 * found / checked
    log.info("%s retrieve their own docid: %.1f%%; chance is %.2g%%", summary, percent, 100 / total)
    distinct = len({tokens[row].tobytes() for row in range(checked)})
    if distinct < checked:
        log.info("%d begin just as another does, for all of config.dsi.code_length", checked - distinct)
    if found < _SHARE_LEARNT * distinct:
        log.warning("the index was not learnt: train longer, with config.train.epochs or config.train.steps")
    return {"self_retrieval": found / checked, "self_retrieval_documents": checked}


def update(
    corpus: Corpus, settings: CodeDsiSettings, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    make_mesh(settings.train)  # Refuses a wrong mesh before any slow work.
    old = Stored.load(changes.folder, settings.train.dtype)
    names = extend(corpus, settings, workdir, changes)
    names.save(folder, settings)
    add_seen(folder, keys=read_seen(changes.folder))

    def symbols_of(names: Names) -> Symbols:
        return Symbols(names.spelled(settings), old.tokenizer, settings.docids.tokens, old.tokens[END])

    symbols = symbols_of(names)
    renumber(old.model, symbols_of(Names.load(changes.folder)), symbols)
    stored = Stored(old.model, symbols.tokens, old.tokenizer, trie_of_rows(symbols.numbered()), old.prefix)

    # A kept document has more to learn if a new docid makes its path in the trie longer.
    is_deeper_N = _depths(stored.trie) > _depths(old.trie)[changes.same_id_N]
    is_new_N = ~changes.is_kept_N | is_deeper_N
    code, queries = examples(
        corpus, stored.tokenizer, settings, _generated(corpus, settings, workdir, changes)
    )
    new_count = np.count_nonzero(is_new_N[code.documents]) + np.count_nonzero(is_new_N[queries.documents])
    if not new_count:
        return train_and_save(stored, code, queries, 0, corpus, settings, folder, workdir)

    replays = settings.replay
    steps = settings.train.step_count(int(2 * new_count if replays else new_count))
    code = to_train_on(code, is_new_N, replays)
    queries = to_train_on(queries, is_new_N, replays)
    return train_and_save(stored, code, queries, steps, corpus, settings, folder, workdir)


def to_train_on(examples: Examples, is_new_N: np.ndarray, replays: bool) -> Examples:
    """The new documents' examples. With replay the rest stay, and the new repeat to be as many."""
    is_new = is_new_N[examples.documents]
    new = np.flatnonzero(is_new)
    if not replays:
        return examples.take(new)
    rest = np.flatnonzero(~is_new)
    if 0 < len(new) < len(rest):
        new = np.resize(new, len(rest))
    return examples.take(np.append(rest, new))


def renumber(model: DocidT5, old: Symbols, new: Symbols) -> None:
    """Changes the model in place. A new symbol reads as its token, and has no preferred output yet."""
    row_V = np.array([END, *(old.numbers.get(symbol, _UNKNOWN) for symbol in new.numbers)])
    is_known_Vx1 = row_V[:, None] != _UNKNOWN
    head = model.head
    token_VxD = model.encoder.embed(jnp.array(new.tokens))
    head.inputs = nnx.Param(jnp.where(is_known_Vx1, head.inputs[row_V], token_VxD))
    head.outputs = nnx.Param(jnp.where(is_known_Vx1, head.outputs[row_V], head.outputs[...].mean(0)))


def _depths(trie: Trie) -> np.ndarray:
    return np.count_nonzero(trie.paths() != ROOT, axis=1)


def _generated(corpus: Corpus, settings: CodeDsiSettings, workdir: Place, changes: Changes) -> Generated:
    """Only new content gets queries from the generator."""
    generated: list[Sequence[str]] = list(map(summary_of, corpus.documents))
    fresh = generate_queries(
        [corpus.documents[number] for number in changes.to_encode], settings.writer, workdir
    )
    for number, queries in zip(changes.to_encode, fresh, strict=True):
        generated[number] = queries
    return generated

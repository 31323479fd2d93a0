"""Builds a CodeDSI index: assigns docids, trains the model on them, and checks that it learnt them."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.corpus.records import Corpus
from codedsi_jax.corpus.seen import add_seen
from codedsi_jax.dsi import retriever
from codedsi_jax.dsi.docids import clustered_docids, naive_docids, spell, to_symbols
from codedsi_jax.dsi.model import INDEXING_PREFIX, RETRIEVAL_PREFIX, DocidT5
from codedsi_jax.dsi.task import DocidTask, Examples
from codedsi_jax.dsi.trie import build_trie
from codedsi_jax.models.embedder import load_embedder
from codedsi_jax.models.files import model_folder
from codedsi_jax.models.t5_import import load_t5
from codedsi_jax.models.tokenizer import Tokenizer
from codedsi_jax.training.loop import train
from codedsi_jax.training.mesh import check_batch_size, make_mesh

log = logging.getLogger(__name__)

_DOCIDS = "docids.json"
_DOCUMENTS_CHECKED = 2000
_SHARE_LEARNT = 0.8  # Of the documents that the model can tell apart.


def build(corpus: Corpus, config: ConfigDict, folder: Path, workdir: Path) -> dict[str, Any]:
    mesh = make_mesh()
    check_batch_size(config.train.batch_size, mesh)
    pretrained = model_folder(config.model)
    t5 = load_t5(pretrained, config.train.dtype)
    tokenizer = Tokenizer.load(pretrained, t5.config.vocabulary)

    docids = _docids(corpus, config, workdir)
    (folder / _DOCIDS).write_text(json.dumps(docids), encoding="ascii")
    symbol_NxT, symbol_tokens = to_symbols(docids, tokenizer, config.docids.tokens, t5.config.end_token)
    trie = build_trie(symbol_NxT)
    model = DocidT5.from_t5(t5, symbol_tokens)
    del t5

    code, queries = examples(corpus, tokenizer, config)
    unknown_share = tokenizer.report_unknown(code.tokens)
    task = DocidTask(code, queries, trie, config, mesh.size)
    trained_queries = len(queries.tokens) if task.trains_queries and task.steps else 0
    log.info("training on %d documents and %d queries for %d steps", len(docids), trained_queries, task.steps)
    if not len(queries.tokens):
        log.warning("no document has a docstring, so the model learns no queries and will answer them poorly")
    model = train(model, task, config, mesh, workdir)

    # A model that never saw the retrieval task is asked in the way that it knows.
    retriever.save(
        folder, model, tokenizer, trie, RETRIEVAL_PREFIX if task.trains_queries else INDEXING_PREFIX
    )
    add_seen(folder, (each.docstring for each in corpus.documents if each.docstring and trained_queries))
    del model
    report = {"steps": task.steps, "trained_queries": trained_queries, "unknown_token_share": unknown_share}
    return report | _self_retrieval(retriever.load(folder, config), corpus, tokenizer, config)


def examples(corpus: Corpus, tokenizer: Tokenizer, config: ConfigDict) -> tuple[Examples, Examples]:
    """The examples of the indexing task and of the retrieval task."""

    def encode(texts: dict[int, str], length: int, prefix: str) -> Examples:
        tokens = tokenizer.encode(list(texts.values()), length, tokenizer.pieces([prefix])[0])
        return Examples(tokens, np.array(list(texts), int))

    code = {number: document.code for number, document in enumerate(corpus.documents)}
    queries = {number: each.docstring for number, each in enumerate(corpus.documents) if each.docstring}
    return encode(code, config.dsi.code_length, INDEXING_PREFIX), encode(
        queries, config.dsi.query_length, RETRIEVAL_PREFIX
    )


def _docids(corpus: Corpus, config: ConfigDict, workdir: Path) -> list[str]:
    """Clusters are kept for a resumed build: on other hardware k-means could end elsewhere."""
    settings, kept = config.docids, workdir / _DOCIDS
    if settings.kind == "naive":
        digits = naive_docids(corpus.positions)
    elif kept.is_file():
        digits = json.loads(kept.read_bytes())
    else:
        embedder = load_embedder(settings.encoder, config.search.dtype)
        vector_NxD = embedder.embed_documents([document.code for document in corpus.documents])
        digits = clustered_docids(vector_NxD, settings.branches, settings.group_size, config.seed)
        kept.with_suffix(".part").write_text(json.dumps(digits), encoding="ascii")
        kept.with_suffix(".part").replace(kept)
    return [spell(docid, settings.spelling) for docid in digits]


def _self_retrieval(
    stored: retriever.DocidRetriever, corpus: Corpus, tokenizer: Tokenizer, config: ConfigDict
) -> dict[str, Any]:
    """How many documents come first when their own code is the input."""
    total = len(corpus.documents)
    numbers = np.random.default_rng(config.seed).permutation(total)[:_DOCUMENTS_CHECKED]
    texts = [corpus.documents[number].code for number in numbers]
    tokens = tokenizer.encode(texts, config.dsi.code_length, tokenizer.pieces([INDEXING_PREFIX])[0])
    found = int(np.sum(stored.search_tokens(tokens, 1)[0][:, 0] == numbers))
    distinct = len({tokens[row].tobytes() for row in range(len(tokens))})
    summary = f"{found} of {len(numbers)} documents" + (
        f" (a sample of {total})" if total > len(numbers) else ""
    )
    log.info(
        "%s retrieve their own docid: %.1f%%; chance is %.2g%%",
        summary,
        100 * found / len(numbers),
        100 / total,
    )
    if distinct < len(numbers):
        log.info("%d begin just as another does, for all of config.dsi.code_length", len(numbers) - distinct)
    if found < _SHARE_LEARNT * distinct:
        log.warning("the index was not learnt: train longer, with config.train.epochs or config.train.steps")
    return {"self_retrieval": found / len(numbers), "self_retrieval_documents": len(numbers)}

"""Builds an index."""

import dataclasses
import functools
import logging
import os
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.corpus.datasets.registered import dataset_reads
from codedsi_jax.corpus.digests import json_digest
from codedsi_jax.corpus.documents import read_documents
from codedsi_jax.corpus.fingerprint import source_digest
from codedsi_jax.corpus.queries import given_queries, with_given_queries
from codedsi_jax.corpus.records import Corpus, Document
from codedsi_jax.corpus.settings import QUERY_FILES
from codedsi_jax.corpus.source import extract
from codedsi_jax.corpus.source.extract import extract_folder
from codedsi_jax.corpus.source.files import Listing, is_code, list_files
from codedsi_jax.corpus.source.strip import stripped
from codedsi_jax.errors import InputError
from codedsi_jax.index import folder
from codedsi_jax.index.documents import write_stored
from codedsi_jax.index.estimate import estimate
from codedsi_jax.index.manifest import MANIFEST
from codedsi_jax.index.opening import WORDS
from codedsi_jax.index.origin import is_finished, origin_of
from codedsi_jax.index.rankers import open_ranker
from codedsi_jax.index.replacing import check_replaceable, let_replace, with_kept_patterns
from codedsi_jax.index.settings import index_reads
from codedsi_jax.index.sources import Sources
from codedsi_jax.methods.lexical import method as lexical
from codedsi_jax.methods.table import method_of
from codedsi_jax.parallel import hosts
from codedsi_jax.settings.load import load_config, warn_of_ignored
from codedsi_jax.settings.values import method_name, only, values_of
from codedsi_jax.storage import Place, is_bucket, is_same_place
from codedsi_jax.training import snapshot
from codedsi_jax.training.inputs import Input, KeptInput, input_key
from codedsi_jax.training.places import files_of, local_files

log = logging.getLogger(__name__)

Source = str | os.PathLike[str] | Iterable[Document]


def write_index(
    source: Source,
    out: Place,
    given: ConfigDict,
    named: Collection[str] = (),
    *,
    force: bool = False,
    is_dry: bool = False,
    snapshot_of: Place | None = None,
) -> None:
    """`named` are the settings that the user has set by name, perhaps to their defaults.

    With `snapshot_of`, the model is the one that the build in that folder has trained so far.
    """
    if given.method == "gift":
        raise InputError("this config is for `codedsi gift`, and builds no index")
    if snapshot_of is not None and is_same_place(snapshot_of, out):
        raise InputError(f"{out}: a snapshot needs another folder than its run's")
    folder.check_writable(out)
    config = settings_read(given, source)
    warn_of_ignored(given, config, f"the method {method_name(given)}", named)
    if isinstance(source, str | os.PathLike) and is_code(Path(source)):
        config = with_kept_patterns(config, named, out)
    listing = listing_of(source, config)
    sources = Sources.of(listing, Path(out)) if listing and not is_bucket(out) else None
    key = _input_key(source, listing, config)
    is_quick = "model" not in config  # Then there is no slow work to resume.
    kept = KeptInput(folder.input_folder(out), None if is_quick else key)

    given_input = functools.cache(lambda: kept.get(lambda: _read(source, listing, config)))

    @functools.cache
    def corpus() -> Corpus:
        shelves, facts = given_input()
        return Corpus(shelves["corpus"], np.array(facts["positions"], int), facts["digest"])

    if is_dry:
        _log_estimate(corpus(), config)
        return
    files = dataclasses.asdict(sources) if sources else None
    data = json_digest([key or input_key(corpus().digest), files])
    origin = None if snapshot_of else hosts.once(lambda: origin_of(data, config))
    read_files = files_read(source, listing, config)
    if sources:
        sources.remember_named(Path(out))
    if hosts.once(lambda: is_finished(out, origin)):
        folder.restrict(out, read_files)
        log.info("%s is finished already, from this source and these settings; remove it to build again", out)
        return
    check = functools.partial(check_replaceable, out, config, corpus(), is_snapshot=snapshot_of is not None)
    if not force:
        hosts.once(check)
    if listing:
        _log_estimate(corpus(), config)
    if sources and sources.digests != given_input().facts["files"]:  # A file changed before it was parsed.
        sources = dataclasses.replace(sources, digests=given_input().facts["files"])
        origin = None
    taught = _with_teacher(corpus(), config)
    with folder.draft(out, read_files) as draft:
        if not force:
            hosts.once(check)  # Again: another build may have had its turn first.
        workdir = draft.workdir(config, taught.digest, force=force)
        if force:
            hosts.once(lambda: let_replace(out, workdir))
        kept.keep()
        _build(taught, sources, draft, workdir, config, origin, snapshot_of)
    log.info("indexed %d documents with %s in %s", len(corpus().documents), method_name(config), out)


def settings_read(config: ConfigDict, source: Source) -> ConfigDict:
    """The part of the config that indexing this source reads."""
    of_source = dataset_reads([os.fspath(source)]) if isinstance(source, str | os.PathLike) else []
    return only(config, [*index_reads(config), *of_source])


def files_read(source: Source, listing: Listing | None, config: ConfigDict) -> list[Path]:
    """The local files whose text the index will hold."""
    values = values_of(config)
    files = list(local_files({key: values.get(key) for key in QUERY_FILES}))
    if listing:
        files += [file.path for file in listing.files.values()]
    elif isinstance(source, str | os.PathLike):
        files += files_of(os.fspath(source))
    return files


def _with_teacher(corpus: Corpus, config: ConfigDict) -> Corpus:
    teacher = values_of(config).get("teacher.source")
    if not teacher:
        return corpus
    return dataclasses.replace(corpus, teacher=open_ranker(teacher, given_queries(config), corpus.documents))


def _build(
    corpus: Corpus,
    sources: Sources | None,
    draft: folder.Draft,
    workdir: Place,
    config: ConfigDict,
    origin: str | None,
    snapshot_of: Place | None,
) -> None:
    if sources and hosts.is_leader():
        draft.hide_from_git()
        if "model" in config and not (draft.folder / MANIFEST).exists():
            _publish_words(corpus, sources, Path(draft.folder), config)
    step = draft.take_snapshot(snapshot_of, workdir, config, corpus.digest) if snapshot_of else None
    report = method_of(config).build(corpus, config, draft.staging, workdir)
    if step is not None:
        report |= {snapshot.STEP: step}
    if hosts.is_leader():
        write_stored(draft.staging, corpus)
        if sources:
            sources.save(draft.staging)
    keeps_checkpoints = bool(values_of(config).get("train.keep_checkpoints")) and step is None
    draft.publish(config, report, workdir, origin, keeps_workdir=keeps_checkpoints)


def _publish_words(corpus: Corpus, sources: Sources, out: Path, given: ConfigDict) -> None:
    """So that searches are answered while a first build encodes."""
    config = settings_read(load_config("bm25", {"corpus": given.corpus.to_dict()}), ())
    with folder.draft(out / WORDS) as draft:
        lexical.from_corpus(corpus, config).postings.save(draft.staging)
        write_stored(draft.staging, corpus)
        sources.seen_from_below(WORDS).save(draft.staging)
        draft.publish_alone(config, {})
    log.info("until the build is finished, `codedsi search` answers from the words alone")


def _input_key(source: Source, listing: Listing | None, config: ConfigDict) -> str | None:
    """None for a source that can be recognised only by its documents."""
    values = values_of(config)
    query_files = [source_digest(values[key]) for key in QUERY_FILES if values.get(key)]
    if None in query_files:
        return None
    if listing:
        return input_key(listing.digests, extract.VERSION, config.corpus.to_dict(), *query_files)
    digest = source_digest(os.fspath(source)) if isinstance(source, str | os.PathLike) else None
    return input_key(digest, config.corpus.to_dict(), *query_files) if digest else None


def _read(source: Source, listing: Listing | None, config: ConfigDict) -> Input:
    documents = documents_of(extract_folder(listing) if listing else source, config)
    corpus = Corpus.of(with_given_queries(documents, config))
    facts = {
        "positions": corpus.positions.tolist(),
        "digest": corpus.digest,
        "files": listing and listing.digests,
    }
    return Input({"corpus": corpus.documents}, facts)


def _log_estimate(corpus: Corpus, config: ConfigDict) -> None:
    log.info("indexing %d documents will take %s", len(corpus.documents), estimate(corpus, config))


def listing_of(source: Source, config: ConfigDict) -> Listing | None:
    """The files, if the source is code."""
    if isinstance(source, str | os.PathLike) and is_code(Path(source)):
        settings = config.corpus
        everything = not settings.strip_docs if settings.unit == "auto" else settings.unit == "everything"
        return list_files(Path(source), settings.include, settings.exclude, everything=everything)
    if config.corpus.include or config.corpus.exclude:
        raise InputError("include and exclude patterns choose among files, so the source must be a folder")
    return None


def documents_of(source: Source, config: ConfigDict) -> Iterable[Document]:
    if isinstance(source, str | os.PathLike):
        source = read_documents(source, tokens=config.corpus.tokens, config=config)
    return stripped(source, docs=config.corpus.strip_docs, comments=config.corpus.strip_comments)

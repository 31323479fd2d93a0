"""Builds an index of vectors that the user made elsewhere."""

import dataclasses
from typing import Any

from codedsi_jax.corpus.records import Corpus
from codedsi_jax.errors import InputError
from codedsi_jax.index import folder
from codedsi_jax.index.build import Source, documents_of, files_read, settings_read
from codedsi_jax.index.documents import write_stored
from codedsi_jax.index.replacing import check_replaceable
from codedsi_jax.methods import own_vectors
from codedsi_jax.settings.load import load_config
from codedsi_jax.storage import Place


def write_vector_index(source: Source, vectors: Any, out: Place, similarity: str, force: bool) -> None:
    whole_config = load_config("dense", {"encoder.similarity": similarity})
    whole_config.method = own_vectors.NAME
    config = settings_read(whole_config, source)
    corpus = Corpus.of(documents_of(source, config))
    vector_NxD = own_vectors.as_matrix(vectors, "the documents' vectors")
    if len(vector_NxD) != len(corpus.documents):
        raise InputError(f"there are {len(corpus.documents)} documents, and {len(vector_NxD)} vectors")
    corpus = dataclasses.replace(corpus, vector_NxD=vector_NxD[corpus.positions])
    with folder.draft(out, files_read(source, None, config)) as draft:
        if not force:
            check_replaceable(out, config, corpus)
        workdir = draft.workdir(config, corpus.digest, force=force)
        own_vectors.build(corpus, config, draft.staging, workdir)
        write_stored(draft.staging, corpus)
        draft.publish(config, {}, workdir)

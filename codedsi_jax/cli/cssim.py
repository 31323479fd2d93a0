"""Measure how alike two files of Python or Java are in style."""

import argparse
import dataclasses
import json
from pathlib import Path

from codedsi_jax.cli.options import add_json
from codedsi_jax.corpus.reading import read_documents
from codedsi_jax.corpus.rows import read_text
from codedsi_jax.corpus.source.languages import language_of
from codedsi_jax.errors import InputError
from codedsi_jax.generation.cssim import cssim
from codedsi_jax.storage.digests import MAX_FILE_BYTES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", type=Path, nargs=2)
    parser.add_argument("--language", help="python or java (default: by the files' suffixes, or python)")
    parser.add_argument("--corpus", metavar="SOURCE", help="more code, to tell rare names from common ones")
    parser.add_argument("--worst", action="store_true", help="take each distance's larger direction")
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    found = {each.name for each in map(language_of, options.files) if each}
    if len(found) > 1 and not options.language:
        raise InputError(f"the files are in two languages, {' and '.join(sorted(found))}")
    for path in options.files:
        if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: too large to compare: it has over {MAX_FILE_BYTES} bytes")
    first, second = map(read_text, options.files)
    corpus = (each.code for each in read_documents(options.corpus)) if options.corpus else ()
    language = options.language or next(iter(found), "python")
    result = dataclasses.asdict(cssim(first, second, language=language, corpus=corpus, worst=options.worst))
    if options.json:
        print(json.dumps(result))
        return
    for name, value in result.items():
        label = name.replace("_", " ")
        figure = "left out: a file has none" if value is None else f"{value:.4f}"
        print(f"{label:19}{figure}")

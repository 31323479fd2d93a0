import io
import logging
import os
import tempfile
from contextlib import redirect_stderr, redirect_stdout

# Before JAX is imported: a mesh of eight, and compiled programs shared within this run alone.
_cache = tempfile.TemporaryDirectory()
os.environ |= {
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "8",
    "JAX_COMPILATION_CACHE_DIR": _cache.name,
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}

import hypothesis  # noqa: E402
import pytest  # noqa: E402
from helpers import DOCUMENTS, TEXTS, TINY_BERT, TINY_T5, Result, write_corpus  # noqa: E402

from codedsi_jax.cli.main import main  # noqa: E402

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _package_logger():
    """The command line takes the logger over; give it back, so that `caplog` works."""
    log = logging.getLogger("codedsi_jax")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.INFO)


@pytest.fixture(scope="session")
def codet5(tmp_path_factory):
    from random_models import write_codet5

    folder = tmp_path_factory.mktemp("models") / "codet5-tiny"
    write_codet5(folder, TEXTS, **TINY_T5)
    return folder


@pytest.fixture(scope="session")
def codebert(tmp_path_factory):
    from random_models import write_codebert

    folder = tmp_path_factory.mktemp("models") / "codebert-tiny"
    write_codebert(folder, TEXTS, **TINY_BERT)
    return folder


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus.jsonl", DOCUMENTS)


@pytest.fixture
def cli():
    """Runs a command in this process."""

    def run(*arguments):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            status = main([str(argument) for argument in arguments])
        return Result(status, out.getvalue(), err.getvalue())

    return run

"""What a build owes to the index that it replaces: trained work is not lost, and excluded files stay out."""

import contextlib
import hashlib
from collections.abc import Collection

from ml_collections import ConfigDict

from codedsi_jax import storage
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.errors import InputError
from codedsi_jax.index.documents import DOCUMENTS
from codedsi_jax.index.folder import REPLACES, jobs
from codedsi_jax.index.manifest import MANIFEST, DamagedIndexError, Manifest, read_manifest
from codedsi_jax.index.opening import WORDS
from codedsi_jax.index.settings import stored_config
from codedsi_jax.settings.values import as_config, method_name, training_settings, values_of
from codedsi_jax.storage import Place
from codedsi_jax.training import snapshot
from codedsi_jax.training import workdir as runs
from codedsi_jax.training.settings import LENGTH

_T5_WEIGHTS = "model.safetensors"


def with_kept_patterns(config: ConfigDict, named: Collection[str], out: Place) -> ConfigDict:
    """The patterns of the index in `out`, or of its unfinished first build, hold until others are given."""
    values = values_of(config)
    for folder in (out / WORDS, out):
        with contextlib.suppress(InputError):
            old = stored_config(read_manifest(folder).values)
            for name in ("include", "exclude"):
                if not config.corpus[name] and f"corpus.{name}" not in named:
                    values[f"corpus.{name}"] = old.corpus[name]
    return as_config(values)


def check_replaceable(out: Place, config: ConfigDict, corpus: Corpus, *, is_snapshot: bool = False) -> None:
    """Refuses to replace an index that took gradient steps, but by the same run at a later step."""
    if not (out / MANIFEST).is_file():
        return
    advice = "choose another folder, or pass --force to replace it"
    try:
        manifest = read_manifest(out)
    except DamagedIndexError:
        if any(out.glob(f"data-*/{_T5_WEIGHTS}")):
            raise InputError(
                f"{out}: holds a trained model, though its manifest is damaged; {advice}"
            ) from None
        return
    if not _is_trained(manifest) or _was_let_replace(out, manifest, config, corpus):
        return
    differing = _differences(manifest, config, corpus)
    if is_snapshot and snapshot.STEP not in manifest.report:
        differing.append("being finished")
    if differing:
        method = method_name(stored_config(manifest.values))
        raise InputError(
            f"{out}: holds a trained `{method}` index, and this build differs in {', '.join(differing)}; "
            f"use `codedsi update` to keep its training, {advice}"
        )


def let_replace(out: Place, workdir: Place) -> None:
    """So that a forced build needs no flag to resume."""
    with contextlib.suppress(InputError):
        storage.write(workdir / REPLACES, read_manifest(out).fingerprint.encode())


def _is_trained(manifest: Manifest) -> bool:
    """An update's report counts only its own steps, so a T5 is known by its weights."""
    if _T5_WEIGHTS in manifest.files:
        return manifest.values.get("train.steps") != 0
    return bool(manifest.report.get("kept", manifest.report.get("steps")))


def _was_let_replace(out: Place, manifest: Manifest, config: ConfigDict, corpus: Corpus) -> bool:
    settings = training_settings(config) | {runs.DATA: corpus.digest}
    forced = [job for job in jobs(out) if (job / REPLACES).is_file()]
    same = [job for job in forced if not runs.changed_but_for_length(job, settings)]
    return any((job / REPLACES).read_bytes() == manifest.fingerprint.encode() for job in same)


def _differences(manifest: Manifest, config: ConfigDict, corpus: Corpus) -> list[str]:
    old_config = stored_config(manifest.values)
    if method_name(old_config) != method_name(config):
        return ["its method"]
    old = values_of(old_config)
    new = training_settings(config)
    differing = [key for key in new if key not in LENGTH and old.get(key) != new[key]]
    if "train.steps" in new and _is_shorter(config.train, old_config.train, manifest.report.get("steps", 0)):
        differing.append("having fewer steps")
    documents = hashlib.sha256()
    for line in corpus.documents.lines():
        documents.update(line)
    if documents.hexdigest() != manifest.files.get(DOCUMENTS):
        differing.append(runs.DATA)
    return differing


def _is_shorter(new: ConfigDict, old: ConfigDict, steps_taken: int) -> bool:
    if new.steps is not None:
        return new.steps < steps_taken
    if new.min_steps >= steps_taken:
        return False
    return old.steps is not None or new.epochs < old.epochs or new.min_steps < old.min_steps

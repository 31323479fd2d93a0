"""What a build owes to the index that it replaces.

Trained work is not lost, excluded files stay out, and a finished build is not done again.
"""

import contextlib
import hashlib
from collections.abc import Collection

from codedsi_jax import storage
from codedsi_jax.corpus.reading import source_digest
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.errors import InputError
from codedsi_jax.index.documents import DOCUMENTS
from codedsi_jax.index.manifest import MANIFEST, DamagedIndexError, Manifest, read_manifest
from codedsi_jax.index.opening import WORDS, WORK
from codedsi_jax.methods.stored_encoder import BACKBONE
from codedsi_jax.models.weights.files import model_digest
from codedsi_jax.settings import extensions
from codedsi_jax.settings.extensions import Kind
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.schema import Values, declared, naming, section, training_values
from codedsi_jax.storage import Place
from codedsi_jax.storage.digests import json_digest
from codedsi_jax.storage.kept import Kept
from codedsi_jax.training.settings import LENGTH, TrainSettings
from codedsi_jax.training.snapshot import SNAPSHOT_STEP
from codedsi_jax.training.workdir import DATA, REPLACES, changed_but_for_length, jobs

_T5_WEIGHTS = "model.safetensors"

ORIGIN = ".codedsi-origin"


def with_kept_patterns(given: Values, named: Collection[str], out: Place) -> Values:
    """The patterns of the index in `out`, or of its unfinished first build, hold until others are given."""
    unset = [key for key in ("corpus.include", "corpus.exclude") if not given[key] and key not in named]
    for folder in (out, out / WORDS):
        with contextlib.suppress(InputError):
            old = read_manifest(folder).values
            return {**given, **{key: old[key] for key in unset}}
    return given


def check_replaceable(out: Place, values: Values, corpus: Corpus, *, is_snapshot: bool = False) -> None:
    """Refuses to replace an index that took gradient steps, but by the same run at a later step."""
    if not (out / MANIFEST).is_file():
        return
    advice = "choose another folder, or pass --force to replace it"
    try:
        manifest = read_manifest(out)
    except DamagedIndexError:
        if any(any(out.glob(f"data-*/{name}")) for name in (_T5_WEIGHTS, BACKBONE)):
            raise InputError(
                f"{out}: holds a trained model, though its manifest is damaged; {advice}"
            ) from None
        return
    if not _is_trained(manifest) or _was_let_replace(out, manifest, values, corpus):
        return
    differing = _differences(manifest, values, corpus)
    if is_snapshot and SNAPSHOT_STEP not in manifest.report:
        differing.append("being finished")
    if differing:
        method = manifest.values["method"]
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
        return manifest.values["train.steps"] != 0
    return bool(manifest.report.get("kept", manifest.report.get("steps")))


def _was_let_replace(out: Place, manifest: Manifest, values: Values, corpus: Corpus) -> bool:
    settings = training_values(values) | {DATA: corpus.digest}
    forced = [job for job in jobs(out / WORK) if (job / REPLACES).is_file()]
    same = [job for job in forced if not changed_but_for_length(job, settings)]
    return any((job / REPLACES).read_bytes() == manifest.fingerprint.encode() for job in same)


def _differences(manifest: Manifest, values: Values, corpus: Corpus) -> list[str]:
    old = manifest.values
    new = training_values(values)
    if old["method"] != new["method"]:
        return ["its method"]
    differing = [key for key in new if key not in LENGTH and old.get(key) != new[key]]
    steps_taken = manifest.report.get("steps", 0)
    if "train.steps" in new and _is_shorter(read(TrainSettings, new), read(TrainSettings, old), steps_taken):
        differing.append("having fewer steps")
    documents = hashlib.sha256()
    for line in corpus.documents.lines():
        documents.update(line)
    if documents.hexdigest() != manifest.files.get(DOCUMENTS):
        differing.append(DATA)
    return differing


def _is_shorter(new: TrainSettings, old: TrainSettings, steps_taken: int) -> bool:
    if new.steps is not None:
        return new.steps < steps_taken
    if new.min_steps >= steps_taken:
        return False
    return old.steps is not None or new.epochs < old.epochs or new.min_steps < old.min_steps


def origin_of(data: str, values: Values) -> str | None:
    """A digest of the data, the settings, and the files that those name.

    None if a file is unknown, or if an extension takes part: its code may have been edited since.
    """
    deciding = training_values(values) | {key: values[key] for key in values if section(key) == "search"}
    if _has_extension(deciding):
        return None
    try:
        digests = {key: source_digest(name) for key, name in naming(deciding, "source").items()}
        digests |= {key: model_digest(name) for key, name in naming(deciding, "model").items()}
    except (InputError, OSError):
        return None  # The build will name the fault.
    return None if None in digests.values() else json_digest([data, deciding | digests])


def _has_extension(values: Values) -> bool:
    if "model" in values and extensions.registered(Kind.ENCODER):
        return True
    choosers = [key for key, setting in declared().items() if setting.extended_by and not setting.at_search]
    return any(values.get(key) in extensions.registered() for key in choosers)


def is_finished(folder: Place, origin: str | None) -> bool:
    """Whether the folder holds the whole result of that very build. An update makes it another index."""
    try:
        manifest = read_manifest(folder)
        if not origin or Kept(folder / ORIGIN, origin).read() != manifest.fingerprint:
            return False
        manifest.verify(folder)
    except (InputError, OSError):
        return False
    return True

"""What an index was built from, so that repeating a finished build does no work."""

import json
from typing import Any

from ml_collections import ConfigDict

from codedsi_jax import storage
from codedsi_jax.corpus.digests import json_digest
from codedsi_jax.corpus.fingerprint import source_digest
from codedsi_jax.errors import InputError
from codedsi_jax.index.manifest import Manifest, read_manifest
from codedsi_jax.settings import extensions
from codedsi_jax.settings.declare import ModelSetting, SourceSetting
from codedsi_jax.settings.schema import declared
from codedsi_jax.settings.values import only, training_settings, values_of
from codedsi_jax.storage import Place

ORIGIN = ".codedsi-origin"
VERSION = 1


def origin_of(data: str, config: ConfigDict) -> str | None:
    """A digest of the data, the settings, and the files that those name.

    None if a file is unknown, or if an extension takes part: its code may have been edited since.
    """
    settings = declared()
    values = training_settings(config) | values_of(only(config, ["search"]))
    if _has_extension(values):
        return None
    try:
        for key, value in values.items():
            if value and isinstance(settings[key], ModelSetting):
                values[key] = _model_digest(value)
            elif value and isinstance(settings[key], SourceSetting):
                values[key] = source_digest(value)
                if values[key] is None:
                    return None
    except (InputError, OSError):
        return None  # The build will name the fault.
    return json_digest([data, values])


def _has_extension(values: dict[str, Any]) -> bool:
    if "model" in values and extensions.registered(extensions.Kind.ENCODER):
        return True
    settings = declared()
    return any(
        isinstance(settings[key], extensions.PartSetting) and value in extensions.registered()
        for key, value in values.items()
        if not settings[key].at_search
    )


def _model_digest(name: str) -> str:
    from codedsi_jax.models.weights.files import model_digest  # The hub's client is slow to import.

    return model_digest(name)


def record_origin(folder: Place, origin: str | None, manifest: Manifest) -> None:
    if origin is None:
        (folder / ORIGIN).unlink(missing_ok=True)
    else:
        storage.write(folder / ORIGIN, json.dumps(_record(origin, manifest)).encode())


def is_finished(folder: Place, origin: str | None) -> bool:
    """Whether the folder holds the whole result of that very build. An update makes it another index."""
    try:
        manifest = read_manifest(folder)
        if origin is None or json.loads((folder / ORIGIN).read_bytes()) != _record(origin, manifest):
            return False
        manifest.verify(folder)
    except (ValueError, OSError, RecursionError):
        return False
    return True


def _record(origin: str, manifest: Manifest) -> dict[str, Any]:
    return {"version": VERSION, "origin": origin, "index": manifest.fingerprint}

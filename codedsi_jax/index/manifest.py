"""The manifest of an index: its format version, its config, and the checksums that tie its files together."""

import dataclasses
import functools
import json
from pathlib import Path, PureWindowsPath
from typing import Any

from codedsi_jax import migrate
from codedsi_jax.errors import InputError
from codedsi_jax.settings.declare import checked
from codedsi_jax.settings.schema import declared, default_values, flatten
from codedsi_jax.storage import Place, access
from codedsi_jax.storage.digests import file_digest, json_digest

FORMAT = "codedsi-index"
VERSION = 3
MANIFEST = "manifest.json"
_MOST_BYTES = 2**24


class DamagedIndexError(InputError):
    def __init__(self, path: Place, cause: str) -> None:
        super().__init__(f"{path}: damaged index: {cause}; build it again with `codedsi index`")


@dataclasses.dataclass(frozen=True)
class Manifest:
    method: str
    config: dict[str, Any]
    report: dict[str, Any]
    files: dict[str, str]  # SHA-256 of each file of the data folder.

    @functools.cached_property
    def fingerprint(self) -> str:
        return json_digest(dataclasses.asdict(self))

    @property
    def data_folder(self) -> str:
        return f"data-{self.fingerprint[:16]}"

    @property
    def paths(self) -> list[str]:
        return [f"{self.data_folder}/{name}" for name in self.files]

    @functools.cached_property
    def values(self) -> dict[str, Any]:
        """Its settings, checked. Those of extensions are taken as they are, loaded or not.

        An extension is missed only when its code is needed: a search does without the scheme of the docids.
        """
        values = migrate.index_values(flatten(self.config))
        for key, setting in declared().items():
            if key in values and not setting.extended_by:
                values[key] = checked(key, setting, values[key])
        return default_values() | values

    def to_json(self) -> str:
        header = {"format": FORMAT, "version": VERSION, "fingerprint": self.fingerprint}
        return json.dumps(header | dataclasses.asdict(self), indent=1) + "\n"

    def refuse_links(self, folder: Path) -> None:
        """But for those with a checksum, which can tell nothing new. Some caches store every file as one."""
        access.refuse_links([folder / self.data_folder], but={folder / path for path in self.paths})

    def verify(self, folder: Place, only: str | None = None) -> None:
        """Refuses a data file that is missing, cut off or from another index."""
        for name, checksum in self.files.items():
            if only and name != only:
                continue
            path = folder / self.data_folder / name
            if not path.is_file():
                raise DamagedIndexError(path, "the file is missing")
            if file_digest(path) != checksum:
                raise DamagedIndexError(path, "the file does not match the manifest")


def read_manifest(folder: Place) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        cause = f"no {MANIFEST}" if folder.is_dir() else "no such folder"
        raise InputError(f"{folder}: not an index: {cause}")
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise ValueError(len(content))
        stored = json.loads(content)
        if stored["format"] != FORMAT:
            raise ValueError(stored["format"])
        is_newer = stored["version"] > VERSION
        if not is_newer:
            manifest = Manifest(**{field.name: stored[field.name] for field in dataclasses.fields(Manifest)})
            if not _is_well_formed(manifest):
                raise ValueError(manifest.method)
            is_whole = (
                stored["version"] in migrate.READABLE_VERSIONS
                and stored["fingerprint"] == manifest.fingerprint
            )
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedIndexError(path, "not a manifest that can be read") from None
    if is_newer:
        raise InputError(
            f"{path}: the index has format version {stored['version']}, from a newer codedsi; "
            f"this one reads up to version {VERSION}: upgrade it"
        )
    if not is_whole:
        raise DamagedIndexError(path, "the manifest does not match its fingerprint")
    return manifest


def _is_well_formed(manifest: Manifest) -> bool:
    parts = (manifest.config, manifest.report, manifest.files)
    if not isinstance(manifest.method, str) or not all(isinstance(part, dict) for part in parts):
        return False
    paths = map(PureWindowsPath, manifest.files)  # It knows both separators.
    return not any(path.anchor or ".." in path.parts for path in paths)


def checksums(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}

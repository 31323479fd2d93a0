"""Which of a config's settings an index is built with and stores, and how they are read back."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from codedsi_jax.methods.table import method_of
from codedsi_jax.settings.declare import checked
from codedsi_jax.settings.extensions import PartSetting, section_of
from codedsi_jax.settings.schema import METHODS, declared
from codedsi_jax.settings.values import as_config, default_values, listed, section, values_of

_EVERY_INDEX = ("method", "corpus", "search.name_lookup", "search.repository", "search.stages")
_BEFORE_THEY_EXISTED = {"corpus.unit": "functions"}  # What an index that does not store these has.


def index_reads(config: ConfigDict) -> list[str]:
    """The keys and sections that reading the corpus, the method and the pipeline's stages read."""
    names = [*_EVERY_INDEX, *method_of(config).reads(config)]
    if config.method == "dsi":
        names.append("dsi.decoder")
    if config.method not in METHODS:
        names.append(section_of(config.method))
    stages = listed(config.search.stages)
    if stages or config.search.repository is not False:
        names += ["search.candidates", *map(section_of, stages)]
    return names


def stored_values(config: ConfigDict) -> dict[str, Any]:
    """Without the mesh, which belongs to the machine that built the index."""
    return {key: value for key, value in values_of(config).items() if section(key) != "mesh"}


def stored_config(stored: Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> ConfigDict:
    """A whole config, from an index's values and the defaults.

    The names and settings of extensions are taken as they are, loaded or not. An extension that is absent
    is missed only when its code is needed: a search does without the scheme that made the docids.
    """
    settings = declared()
    values = default_values() | _BEFORE_THEY_EXISTED
    for key, value in stored.items():
        setting = settings.get(key)
        if setting is None or isinstance(setting, PartSetting):
            values[key] = value
        elif section(key) != "mesh":  # Version 1 stored it.
            values[key] = checked(key, setting, value)
    return as_config(values | dict(changes or {}))

"""Settings as frozen dataclasses. A function takes the group that it reads, and mypy checks each access.

A field of a group declares a setting with `setting`, or takes one that is declared elsewhere with `also`.
`nested` and `only_if` bring in another group. So a group says all that its reader depends on.
"""

import dataclasses
import functools
import typing
from collections.abc import Callable
from typing import Any, TypeVar, cast, dataclass_transform

from codedsi_jax.settings import extensions
from codedsi_jax.settings.declare import Declaration, listed
from codedsi_jax.settings.schema import Values, declared, declared_in, default_values, section

Group = TypeVar("Group")

_READ = "read"  # In a field's metadata: the function from a `Reader` to its value.
_DECLARES = "declares"


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def group(cls: type[Group]) -> type[Group]:
    for name, annotation in cls.__annotations__.items():
        field = vars(cls).get(name)
        if isinstance(field, dataclasses.Field) and _DECLARES in field.metadata:
            key, declare = field.metadata[_DECLARES]
            kind, *_ = typing.get_args(annotation) or [annotation]  # Of `int | None`, that is `int`.
            declared_in[cls.__module__][key] = declare(kind)
    # Every command makes all groups. Writing a docstring and comparisons for each would double that time.
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls)


def setting(key: str, default: Group, **rules: Any) -> Group:
    """`rules` are those of `Declaration`. The docstring below the field is its text on the settings page."""
    declare = functools.partial(Declaration, default=default, meaning="", **rules)
    metadata = {_READ: lambda reader: reader[key], _DECLARES: (key, declare)}
    return dataclasses.field(default=default, metadata=metadata)


def also(key: str) -> Any:
    return computed(lambda reader: reader[key])


def nested(kind: type[Group]) -> Group:
    return computed(lambda reader: reader.group(kind))


def only_if(key: str, kind: type[Group], *, off: object = None) -> Group | None:
    """None if the setting `key` is empty, 0, false or `off`. The group's settings are then not read."""
    return computed(lambda reader: reader.group(kind) if reader[key] and reader[key] != off else None)


def for_extensions() -> Values:
    """All the values that were given, for the config that a registered part receives."""
    return dataclasses.field(
        default_factory=default_values,
        repr=False,
        metadata={_READ: lambda reader: reader.given},
    )


def computed(function: Callable[["Reader"], Group]) -> Group:
    return dataclasses.field(default_factory=lambda: function(Reader({})), metadata={_READ: function})


class Reader:
    """Makes groups from values, and keeps in `used` those that it has read. A missing one has its default."""

    def __init__(self, given: Values) -> None:
        self.given = given
        self.used: dict[str, Any] = {}
        self._declared = declared()
        self._values = default_values() | dict(given)

    def __getitem__(self, key: str) -> Any:
        """Reading the name of a registered part also reads that part's own settings."""
        value = self._values[key]
        self.used[key] = value
        declaration = self._declared.get(key)
        if declaration and declaration.extended_by and value not in declaration.choices:
            for name in listed(value):
                self.section(extensions.section_of(name))
        return value

    def section(self, name: str) -> dict[str, Any]:
        """All settings of a section by their last names; or given a whole key, that one."""
        keys = [key for key in self._values if name in (key, section(key))]
        return {key.rpartition(".")[2]: self[key] for key in keys}

    def group(self, kind: type[Group]) -> Group:
        fields = dataclasses.fields(cast(Any, kind))
        return kind(**{field.name: field.metadata[_READ](self) for field in fields})


def read(kind: type[Group], values: Values) -> Group:
    return Reader(values).group(kind)


def read_by(kind: type, values: Values) -> dict[str, Any]:
    """The part of `values` that a group depends on."""
    reader = Reader(values)
    reader.group(kind)
    return reader.used

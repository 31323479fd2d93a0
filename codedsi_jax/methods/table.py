"""The methods by name. Each is imported when it is used, so a lexical index needs no JAX."""

from collections.abc import Callable

from ml_collections import ConfigDict

from codedsi_jax.methods.protocol import Method
from codedsi_jax.settings import extensions
from codedsi_jax.settings.values import method_name


def method_of(config: ConfigDict) -> Method:
    name = method_name(config)
    if name in _BUILT_IN:
        return _BUILT_IN[name]()
    return extensions.find(extensions.Kind.METHOD, name)


def _tree() -> Method:
    from codedsi_jax.methods.tree import method

    return method


def _codedsi() -> Method:
    from codedsi_jax.methods.codedsi.index import method

    return method


def _generative() -> Method:
    from codedsi_jax.methods.generative import method

    return method


def _dense() -> Method:
    from codedsi_jax.methods.dense import method

    return method


def _hybrid() -> Method:
    from codedsi_jax.methods.hybrid import method

    return method


def _own_vectors() -> Method:
    from codedsi_jax.methods import own_vectors

    return own_vectors


def _lexical() -> Method:
    from codedsi_jax.methods.lexical import method

    return method


_BUILT_IN: dict[str, Callable[[], Method]] = {
    "tree": _tree,
    "codedsi": _codedsi,
    "generative": _generative,
    "dense": _dense,
    "hybrid": _hybrid,
    "own vectors": _own_vectors,
    "bm25": _lexical,
    "tfidf": _lexical,
}

"""The methods by name. Each step is imported when it is used, so a search loads no code that trains."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any, NamedTuple

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.lexical.settings import Bm25Settings, TfidfSettings
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.protocol import Retriever
from codedsi_jax.methods.settings import DenseSettings, HybridSettings, TreeSettings, VectorSettings
from codedsi_jax.settings import extensions
from codedsi_jax.settings.extensions import Kind
from codedsi_jax.settings.groups import Reader, read
from codedsi_jax.settings.schema import Values, as_config, default_values
from codedsi_jax.storage import Place

OWN_VECTORS = "own vectors"  # No extension's name has a space.


class _BuiltIn(NamedTuple):
    settings: type
    builder: str  # The module with its `build` and `update`,
    loader: str  # and that with its `load`.


_BUILT_IN = {
    "tree": _BuiltIn(TreeSettings, "tree", "tree"),
    "codedsi": _BuiltIn(CodeDsiSettings, "codedsi.index.build", "codedsi.index.retriever"),
    "generative": _BuiltIn(GenerativeSettings, "generative.build", "generative.retriever"),
    "dense": _BuiltIn(DenseSettings, "dense", "dense"),
    "hybrid": _BuiltIn(HybridSettings, "hybrid", "hybrid"),
    "bm25": _BuiltIn(Bm25Settings, "lexical", "lexical"),
    "tfidf": _BuiltIn(TfidfSettings, "lexical", "lexical"),
    OWN_VECTORS: _BuiltIn(VectorSettings, "own_vectors", "own_vectors"),
}


def read_method(reader: Reader) -> None:
    """Has `reader` use all that its method depends on."""
    name = reader["method"]
    if name in _BUILT_IN:
        reader.group(_BUILT_IN[name].settings)
        return
    for wanted in extensions.find(Kind.METHOD, name).reads(as_config(default_values() | dict(reader.given))):
        reader.section(wanted)


@dataclasses.dataclass(frozen=True)
class BoundMethod:
    """A method with its settings: a group for a built-in one, and a `ConfigDict` for a registered one."""

    name: str
    settings: Any

    @classmethod
    def of(cls, values: Values) -> "BoundMethod":
        name = values["method"]
        return cls(name, read(_BUILT_IN[name].settings, values) if name in _BUILT_IN else as_config(values))

    def build(self, corpus: Corpus, folder: Path, workdir: Place) -> dict[str, Any]:
        return self._code("builder").build(corpus, self.settings, folder, workdir)

    def update(self, corpus: Corpus, folder: Path, workdir: Place, changes: Changes) -> dict[str, Any]:
        return self._code("builder").update(corpus, self.settings, folder, workdir, changes)

    def load(self, folder: Path, *, for_one_query: bool = False) -> Retriever:
        if for_one_query and isinstance(self.settings, TreeSettings | GenerativeSettings | DenseSettings):
            return self._code("loader").load(folder, self.settings, for_one_query=True)
        return self._code("loader").load(folder, self.settings)

    def _code(self, role: str) -> Any:
        if self.name not in _BUILT_IN:
            return extensions.find(Kind.METHOD, self.name)
        return importlib.import_module(f"{__package__}.{getattr(_BUILT_IN[self.name], role)}")

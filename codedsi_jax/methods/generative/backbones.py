"""Chooses the backbone and the docids' encoder. If only one of them is named, it is both."""

import dataclasses

from codedsi_jax.encoding.embedder import Embedder, load_embedder
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.errors import InputError
from codedsi_jax.methods.generative.encoder import EncoderStudent
from codedsi_jax.methods.generative.settings import GenerativeSettings
from codedsi_jax.methods.generative.t5.student import T5Student
from codedsi_jax.models.families import read_architecture
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.models.t5.model import T5
from codedsi_jax.models.weights.files import model_folder
from codedsi_jax.prefix_tree.tree import Tree
from codedsi_jax.settings.common import MINILM

Student = EncoderStudent | T5Student


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """Both models, which are opened before any slow work."""

    docid_encoder: Embedder
    backbone: Embedder | tuple[T5, Tokenizer]
    is_foreign: bool

    @classmethod
    def load(cls, settings: GenerativeSettings, docid_dtype: str) -> "Pretrained":
        name = settings.model or settings.docid_encoder or MINILM
        folder = model_folder(name)
        architecture = read_architecture(folder)
        is_encoder_alone = "T5EncoderModel" in (architecture.get("architectures") or ())
        is_t5 = bool(settings.model) and architecture["model_type"] == "t5" and not is_encoder_alone
        docid_name = settings.docid_encoder or (MINILM if is_t5 else name)
        is_foreign = is_t5 or model_folder(docid_name).resolve() != folder.resolve()
        if is_foreign and settings.backbone_queries not in ("auto", "all"):
            raise InputError(
                f"config.dsi.backbone_queries is {settings.backbone_queries!r}, "
                f"but {name} must learn from all: it is not the docids' encoder"
            )
        docid_encoder = load_embedder(docid_name, docid_dtype, settings.encoder, "cosine")
        if is_t5:
            t5 = load_t5(folder, settings.train.dtype)
            return cls(docid_encoder, (t5, Tokenizer.load(folder, t5.config.vocabulary)), is_foreign)
        overruling = None if is_foreign else settings.encoder
        return cls(docid_encoder, load_embedder(name, settings.train.dtype, overruling, "cosine"), is_foreign)

    def student(self, tree: Tree, settings: GenerativeSettings, *, has_real_checks: bool) -> Student:
        """Made-up queries cannot show that a change to the docids' encoder helps with real ones."""
        if not isinstance(self.backbone, Embedder):
            return T5Student.pretrained(*self.backbone, tree, settings)
        read = settings.backbone_queries
        if self.is_foreign:  # `load` has refused any other choice.
            read = "all"
        elif read == "auto":
            read = "real" if has_real_checks else "none"
        return EncoderStudent(self.backbone, tree, settings, read, self.is_foreign)

"""How a pretrained encoder is meant to turn a text into one vector."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from codedsi_jax.errors import InputError
from codedsi_jax.models.tokenizer import Tokenizer
from codedsi_jax.models.weights.files import read_json, reading

# Each pooling, with its switch in sentence-transformers' older config files, in their order.
POOLINGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
POOLER = "pooler"  # The first token through the checkpoint's dense layer and tanh, as CodeBERT is used.

STATIC = "static-embedding"  # The model type of a folder whose first module is a table of vectors.
STATIC_TABLE = "embedding.weight"
STATIC_LENGTH = 8192

_DEFAULT_LENGTH = 256
_UNIXCODER_PROMPT = "<encoder-only></s>"


@dataclasses.dataclass(frozen=True)
class Conventions:
    """Lengths count the prompt and the special tokens. Several poolings are concatenated."""

    pooling: tuple[str, ...] = ("mean",)
    normalize: bool = True
    query_prompt: str = ""
    code_prompt: str = ""
    pools_prompt: bool = True
    lower_case: bool = False
    query_length: int = _DEFAULT_LENGTH
    code_length: int = _DEFAULT_LENGTH
    dense_folders: tuple[Path, ...] = ()  # Layers that follow the pooling.


def read_conventions(name: str, folder: Path, tokenizer: Tokenizer, max_length: int) -> Conventions:
    """A sentence-transformers folder states its conventions. Other models are known by name or vocabulary."""
    cached = re.search(r"models--([^/\\]+)", str(folder))
    label = (cached[1] if cached else Path(name).absolute().name).lower()
    settings: dict[str, Any] = {"code_length": min(_DEFAULT_LENGTH, max_length)}
    if re.search(r"\be5-", label):
        settings |= {"query_prompt": "query: ", "code_prompt": "passage: "}
    if (folder / "modules.json").is_file():
        with reading(folder / "modules.json"):
            settings |= _read_modules(folder, max_length)
    elif tokenizer.token("<encoder-only>") is not None:
        settings |= {"query_prompt": _UNIXCODER_PROMPT, "code_prompt": _UNIXCODER_PROMPT}
    elif "codebert" in label:
        settings["pooling"] = (POOLER,)
    settings["query_length"] = settings.get("query_length") or settings["code_length"]
    return Conventions(**settings)


def static_folder(folder: Path) -> Path | None:
    """Where a model of static embeddings has its table and tokenizer. None for any other model."""
    path = folder / "modules.json"
    if not path.is_file():
        return None
    with reading(path):
        first = read_json(path)[0]
        return folder / first["path"] if first["type"].endswith(".StaticEmbedding") else None


def load_tokenizer(folder: Path, vocabulary: int) -> Tokenizer:
    """Static embeddings put no special token around a text."""
    static = static_folder(folder)
    return Tokenizer.load(static or folder, vocabulary, is_bare=static is not None)


def _read_modules(folder: Path, max_length: int) -> dict[str, Any]:
    modules = read_json(folder / "modules.json")
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    is_static = kinds[0] == "StaticEmbedding"
    is_known = re.fullmatch(r"(Transformer Pooling|StaticEmbedding)( Dense)*( Normalize)?", " ".join(kinds))
    if not is_known or (modules[0]["path"] and not is_static):
        raise InputError(
            f"{folder / 'modules.json'}: the modules are {', '.join(kinds)}; supported here: "
            "Transformer (in the folder itself) and Pooling, or StaticEmbedding; then any Dense and Normalize"
        )
    paths = [folder / module["path"] for module in modules]
    pooling = {"pooling_mode": "mean"} if is_static else read_json(paths[1] / "config.json")
    switched_on = [mode for mode, switch in POOLINGS.items() if pooling.get(switch)]
    modes = pooling.get("pooling_mode") or switched_on
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or not set(modes) <= set(POOLINGS):
        raise InputError(f"{paths[1] / 'config.json'}: the pooling must be among {', '.join(POOLINGS)}")

    model = _optional(folder / "config_sentence_transformers.json")
    similarity = model.get("similarity_fn_name") or "cosine"
    if similarity not in ("cosine", "dot") and "Normalize" not in kinds:
        raise InputError(f"{folder}: the similarity {similarity!r} is not supported; cosine and dot are")
    transformer = _optional(folder / "sentence_bert_config.json")
    length = transformer.get("max_seq_length")
    if not length and not is_static:
        length = _optional(folder / "tokenizer_config.json").get("model_max_length")
    length = int(min(length or max_length, max_length))
    ours = model.get("codedsi", {})  # Format version 1 has the query's length here.
    return _prompts(model) | {
        "pooling": tuple(modes),
        "normalize": "Normalize" in kinds or similarity == "cosine",
        "pools_prompt": pooling.get("include_prompt", True),
        "lower_case": transformer.get("do_lower_case", False),
        "code_length": transformer.get("document_length") or length,
        "query_length": transformer.get("query_length") or ours.get("query_length") or length,
        "dense_folders": tuple(path for path, kind in zip(paths, kinds, strict=True) if kind == "Dense"),
    }


def _prompts(model: dict[str, Any]) -> dict[str, str]:
    prompts = model.get("prompts")
    if not prompts:
        return {}

    def first(*names: str) -> str:
        for name in (*names, model.get("default_prompt_name")):
            if prompts.get(name):
                return prompts[name]
        return ""

    return {"query_prompt": first("query"), "code_prompt": first("document", "passage", "corpus")}


def _optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}

"""A made-up corpus, and checkpoints with random weights. Neither needs a network, a parser or PyTorch."""

import functools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tokenizers
from tokenizers.processors import RobertaProcessing

from codedsi_jax import Document
from codedsi_jax.models.bert.config import BertConfig, bert_renames
from codedsi_jax.models.bert.model import Bert
from codedsi_jax.models.state import Model, assemble
from codedsi_jax.models.t5.checkpoint import t5_renames
from codedsi_jax.models.t5.model import T5, T5Config
from codedsi_jax.models.weights.files import write_json
from codedsi_jax.models.weights.names import exported_tensors, write_checkpoint
from scripts.accelerator.rows import Row

# CodeBERT and CodeT5-base have one size.
_REAL = {"width": 768, "heads": 12, "hidden_width": 3072, "layers": 12}
_SMALL = {"width": 32, "heads": 2, "hidden_width": 64, "layers": 1}
_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
_WORDS = [
    "parse",
    "write",
    "sort",
    "merge",
    "json",
    "date",
    "table",
    "graph",
    "socket",
    "value",
    "path",
    "row",
]


def is_small(folder: Path) -> bool:
    return json.loads((folder / "platform.json").read_bytes()) == "cpu"


def documents(count: int) -> list[Document]:
    """Of differing lengths, and with no string or comment, so that nothing needs stripping."""
    rng = random.Random(0)

    def words(fewest: int, most: int) -> list[str]:
        return rng.choices(_WORDS, k=rng.randint(fewest, most))

    def document(number: int) -> Document:
        lines = [f"    {name} = {'.'.join(words(1, 4))}({name})" for name in words(2, 30)]
        code = "\n".join([f"def {'_'.join(words(1, 3))}():", *lines])
        return Document(str(number), code, docstring=" ".join([*words(4, 16), str(number)]))

    return [document(number) for number in range(count)]


def random_model(make: Any) -> Model:
    rng = np.random.default_rng(0)

    def weight(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name.endswith("scale"):
            return np.ones(shape, np.float32)
        return rng.standard_normal(shape, np.float32) * (0.5 if name.endswith("table") else 0.02)

    return assemble(make, weight)


def write(folder: Path) -> Iterator[Row]:
    """`bert` and `t5` are for timing. `shallow-bert` and `shallow-t5` are as wide, and compile sooner."""
    device = jax.devices()[0]
    write_json(folder / "platform.json", device.platform)
    size = _SMALL if is_small(folder) else _REAL
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    texts = [text for each in documents(200) for text in (each.code, each.docstring)]
    tokenizer.train_from_iterator(texts, 400, special_tokens=_SPECIAL, show_progress=False)
    tokenizer.post_processor = RobertaProcessing(("</s>", 2), ("<s>", 0))
    for prefix, layers in (("", size["layers"]), ("shallow-", min(size["layers"], 2))):
        _write_bert(folder / f"{prefix}bert", size | {"layers": layers}, 400 if is_small(folder) else 50265)
        _write_t5(folder / f"{prefix}t5", size | {"layers": layers}, 400 if is_small(folder) else 32100)
        for name in ("bert", "t5"):
            tokenizer.save(str(folder / f"{prefix}{name}" / "tokenizer.json"))
    models = "small models" if is_small(folder) else "models of CodeBERT's and CodeT5-base's sizes"
    machine = f"{jax.device_count()} x {device.device_kind}, JAX {jax.__version__}"
    yield Row("Machine", f"{machine}, {models}", "", "")


def _write_bert(folder: Path, size: dict[str, int], vocabulary: int) -> None:
    config = BertConfig(
        vocabulary,
        **size,
        activation="gelu",
        epsilon=1e-12,
        positions=514,
        first_position=2,
        token_types=1,
        pooler=False,
        buckets=0,
    )
    architecture = {
        "model_type": "roberta",
        "vocab_size": vocabulary,
        "hidden_size": config.width,
        "num_attention_heads": config.heads,
        "intermediate_size": config.hidden_width,
        "num_hidden_layers": config.layers,
        "max_position_embeddings": config.positions,
        "type_vocab_size": 1,
    }
    tensors = exported_tensors(random_model(functools.partial(Bert, config)), bert_renames("roberta"))
    write_checkpoint(folder, architecture, "RobertaModel", tensors)


def _write_t5(folder: Path, size: dict[str, int], vocabulary: int) -> None:
    config = T5Config(
        vocabulary,
        **size,
        head_width=size["width"] // size["heads"],
        decoder_layers=size["layers"],
        activation="relu",
        gated=False,
        buckets=32,
        max_distance=128,
        epsilon=1e-6,
        tied=True,
        scaled=True,
        start_token=1,
        end_token=2,
    )
    architecture = {
        "model_type": "t5",
        "vocab_size": vocabulary,
        "d_model": config.width,
        "num_heads": config.heads,
        "d_kv": config.head_width,
        "d_ff": config.hidden_width,
        "num_layers": config.layers,
        "pad_token_id": 1,
        "decoder_start_token_id": 1,
        "eos_token_id": 2,
    }
    tensors = exported_tensors(random_model(functools.partial(T5, config)), t5_renames(config))
    write_checkpoint(folder, architecture, "T5ForConditionalGeneration", tensors)

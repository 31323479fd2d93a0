"""Checkpoints with random weights, in the file layout of CodeT5 and CodeBERT. They need no network."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

CODET5_BASE = {
    "vocab_size": 32100,
    "d_model": 768,
    "d_kv": 64,
    "d_ff": 3072,
    "num_layers": 12,
    "num_heads": 12,
}
CODEBERT_BASE = {"vocab_size": 50265}

_SPECIAL = ["<pad>", "<s>", "</s>", "<unk>", "<mask>"]


def write_codet5(folder: Path, texts: Iterable[str], *, zipped: bool = True, **size: Any) -> Any:
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 0}
    torch.manual_seed(0)
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**tokens, dropout_rate=0.0, **size))
    return _write(folder, model, texts, _SPECIAL, zipped)


def write_codebert(
    folder: Path, texts: Iterable[str], *, zipped: bool = True, extra_tokens: Iterable[str] = (), **size: Any
) -> Any:
    torch.manual_seed(0)
    config = transformers.RobertaConfig(max_position_embeddings=514, type_vocab_size=1, **size)
    special = ["<s>", "<pad>", *_SPECIAL[2:], *extra_tokens]
    return _write(folder, transformers.RobertaModel(config), texts, special, zipped)


def _write(folder: Path, model: Any, texts: Iterable[str], special: list[str], zipped: bool) -> Any:
    """`pytorch_model.bin`, `vocab.json` and `merges.txt`, with no safetensors and no `tokenizer.json`."""
    folder.mkdir(parents=True, exist_ok=True)
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, model.config.vocab_size, special_tokens=special, show_progress=False)
    bpe.save_model(str(folder))
    options = {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": False, "model_max_length": 512}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    return model.eval()

"""Checkpoints with random weights, in the layouts of published models. They need no network."""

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
SMOLLM_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}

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


def write_encoder(folder: Path, texts: Iterable[str], model_type: str, pooling: str, **size: Any) -> None:
    """As sentence-transformers saves it. No norm or bias has its first value, which would hide a mistake."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    tokens = dict.fromkeys(
        ["pad_token_id", "bos_token_id", "cls_token_id", "eos_token_id", "sep_token_id"], 0
    )
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(model_type, **tokens, **size)
    )
    _disturb(model)
    model.save_pretrained(folder)
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        texts, size["vocab_size"], special_tokens=["<|pad|>", "<|end|>"], show_progress=False
    )
    bpe.post_processor = tokenizers.processors.TemplateProcessing(
        "$A <|end|>", special_tokens=[("<|end|>", 1)]
    )
    bpe.save(str(folder / "tokenizer.json"))
    options = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<|pad|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    parts = [
        modules.Transformer(str(folder), max_seq_length=256),
        modules.Pooling(size["hidden_size"], pooling),
    ]
    whole = SentenceTransformer(modules=parts, prompts={"query": "find: "}, device="cpu")
    whole.save(str(folder), create_model_card=False)


def _disturb(model: Any) -> None:
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)


def write_llama(folder: Path, texts: Iterable[str], model_type: str = "llama", **size: Any) -> Any:
    """In SmolLM2's layout, with a chat template."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, bos_token_id=0, eos_token_id=1, **size)
    model = transformers.AutoModelForCausalLM.from_config(config)
    if model_type != "llama":
        _disturb(model)
    model.save_pretrained(folder)
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        texts, size["vocab_size"], special_tokens=["<turn>", "<end>"], show_progress=False
    )
    bpe.save(str(folder / "tokenizer.json"))
    template = "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<end>{% endfor %}<turn>assistant\n"
    options = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<end>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    return model.eval()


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

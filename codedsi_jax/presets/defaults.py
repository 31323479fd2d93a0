"""Every setting with its default, and the presets built on them. docs/configs.md explains each."""

from collections.abc import Callable

from ml_collections import ConfigDict, config_dict


def defaults() -> ConfigDict:
    config = ConfigDict(
        {
            "method": "dsi",
            "model": "google-t5/t5-small",
            "seed": 0,
            "corpus": {"strip_docs": False, "strip_comments": False},
            "tfidf": {"keep_case": False},
            "bm25": {"k1": 1.5, "b": 0.75},
            "docids": {
                "kind": "naive",
                "spelling": "int",
                "tokens": "symbols",
                "encoder": "sentence-transformers/all-MiniLM-L6-v2",
                "branches": 10,
                "group_size": 100,
            },
            "dsi": {"schedule": "joint", "indexing_share": 0.5, "code_length": 32, "query_length": 64},
            "train": {
                "steps": config_dict.placeholder(int),
                "epochs": 20.0,
                "min_steps": 100,
                "batch_size": 32,
                "learning_rate": 5e-4,
                "head_learning_rate": 3e-3,
                "warmup_share": 0.1,
                "weight_decay": 0.0,
                "clip_norm": 1.0,
                "dropout": 0.0,
                "dtype": "bfloat16",
                "checkpoint_every": 200,
            },
            "search": {"beams": 10, "dtype": "float32"},
        }
    )
    return config.lock()


def paper() -> ConfigDict:
    """CodeDSI as published (Nadeem et al. 2022), in its Naive-int variant."""
    config = defaults()
    config.model = "Salesforce/codet5-base-multi-sum"
    config.corpus.strip_docs = True
    config.docids.encoder = "microsoft/codebert-base"
    return config


def _lexical(method: str) -> ConfigDict:
    config = defaults()
    config.method = method
    return config


# Each method has a preset of its own name.
PRESETS: dict[str, Callable[[], ConfigDict]] = {
    "dsi": defaults,
    "paper": paper,
    "bm25": lambda: _lexical("bm25"),
    "tfidf": lambda: _lexical("tfidf"),
}

"""One iteration of GiFT and its baselines, at a size for two CPU cores. docs/papers.md has its results.

codedsi gift run --config configs/gift/small.py --workdir runs/gift --run-generated-code \\
    --config.gift.seeds=sanitized-mbpp.json@train --config.gift.tests=sanitized-mbpp.json@test
"""

from ml_collections import ConfigDict

from codedsi_jax import load_config


def get_config() -> ConfigDict:
    settings = {
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "generator.batch_size": 64,
        "gift": {"methods": "rft,rft_rd,gift,gift_uniform", "iterations": 1, "most_seeds": 64, "rounds": 6},
        "gift.draws": 4,
        "gift.code_tokens": 112,
        "gift.summary_tokens": 48,
        "gift.length": 256,
        "sandbox.seconds": 2.0,
        "train": {"batch_size": 16, "learning_rate": 5e-5, "warmup_steps": 3},
    }
    return load_config("gift", settings)

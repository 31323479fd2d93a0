"""From our names of weights to those of PyTorch transformers."""

import re

Renames = list[tuple[str, str]]  # Substitutions, applied in order, from our name to the checkpoint's.


def renamed(name: str, renames: Renames) -> str:
    for pattern, replacement in renames:
        name = re.sub(pattern, replacement, name)
    return name


def checkpoint_name(name: str, renames: Renames) -> str:
    return re.sub(r"(kernel|table|scale)$", "weight", renamed(name, renames))

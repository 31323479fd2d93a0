"""CoNaLa, MBPP, MBJP and APPS, in the splits of GAR and ReCo (Li et al. 2024)."""

import random
import re
from pathlib import Path

from codedsi_jax.corpus.datasets.split import Split, find_file
from codedsi_jax.corpus.records import Document
from codedsi_jax.corpus.rows import Row, check_new_id, is_whole_number, read_objects, read_text, read_value
from codedsi_jax.errors import InputError

_MBPP = {"train": range(602, 975), "test": range(12, 512)}  # One off the official split, as published.
_MBJP_FIRST_TEST = 404
_APPS_SAMPLE = 1000
_INPUT_SECTION = re.compile(
    r"^(-+\s*Input\s*-+|Input\s*:?|Example( \d+)?:)\s*$", re.MULTILINE | re.IGNORECASE
)


def conala(path: Path, split: str) -> Split:
    rows = read_objects(find_file(path, f"conala-{split}.json*"))
    pairs = []
    for number, row in enumerate(rows):
        query = row.required_text("rewritten_intent", "intent")
        pairs.append(_pair(f"conala-{split}/{number}", query, row.required_text("snippet")))
    return Split.of_pairs(pairs)


def mbpp(path: Path, split: str) -> Split:
    pairs = []
    for number, row in _numbered(find_file(path, "mbpp.jsonl*")):
        if number in _MBPP[split]:
            query = row.required_text("text", "prompt")
            pairs.append(_pair(f"mbpp/{number}", query, row.required_text("code")))
    return Split.of_pairs(pairs)


def mbjp(path: Path, split: str) -> Split:
    """The doc comment holds the query, so it leaves the code. Problems with no solution are no pairs."""
    pairs = []
    for number, row in _numbered(find_file(path, "mbjp*.jsonl*")):
        body = row.text("canonical_solution")
        own_split = "test" if number >= _MBJP_FIRST_TEST else "train"
        if body and own_split == split:
            head = re.sub(r"[ \t]*/\*\*.*\*/\n?", "", row.required_text("prompt"), flags=re.DOTALL)
            pairs.append(_pair(f"MBJP/{number}", row.required_text("description"), head + body, "java"))
    return Split.of_pairs(pairs)


def apps(path: Path, split: str) -> Split:
    """A fixed sample of the problems that have a solution, each with one of its solutions."""
    solutions = {folder: apps_solutions(folder) for folder in apps_folders(path / split)}
    solved = [folder for folder, codes in solutions.items() if codes]
    sample = random.Random(0).sample(solved, min(len(solved), _APPS_SAMPLE))
    pairs = []
    for folder in sorted(sample):
        statement = read_text(folder / "question.txt")
        query = _INPUT_SECTION.split(statement)[0].strip() or statement
        code = random.Random(folder.name).choice(solutions[folder])
        pairs.append(_pair(f"apps-{split}/{folder.name}", query, code))
    return Split.of_pairs(pairs)


def apps_folders(path: Path) -> list[Path]:
    if not (folders := sorted(each.parent for each in path.glob("**/question.txt"))):
        raise InputError(f"{path}: no folder with a question.txt is here")
    return folders


def apps_solutions(folder: Path) -> tuple[str, ...]:
    path = folder / "solutions.json"
    return Row(str(path), {"solutions": read_value(path)}).texts("solutions") if path.is_file() else ()


def _numbered(path: Path) -> list[tuple[int, Row]]:
    found = []
    places: dict[str, str] = {}
    for row in read_objects(path):
        number = row.id("task_id").rpartition("/")[2]
        if not is_whole_number(number):
            raise row.error("field 'task_id' must end in a number")
        check_new_id(row, number, places)
        found.append((int(number), row))
    return found


def _pair(name: str, query: str, code: str, language: str = "python") -> Document:
    return Document(name, code, docstring=" ".join(query.split()), language=language)

"""Programming problems with tests: MBPP, HumanEval and APPS."""

import ast
import dataclasses
import json
import re
import textwrap
import warnings
from pathlib import Path

from codedsi_jax.corpus.datasets.named import with_split
from codedsi_jax.corpus.datasets.reco import apps_folders, apps_solutions
from codedsi_jax.corpus.rows import Row, check_new_id, is_whole_number, read_objects, read_text, read_value
from codedsi_jax.errors import InputError

_MBPP_TEST = range(11, 511)
_SECONDS = 10.0
_APPS_SECONDS = 5.0
_APPS_TESTS = 10
_APPS_SETUP = """
import bisect, collections, functools, heapq, itertools, math, re, sys
from collections import *
from typing import *
"""
# JSON has no tuples, and no keys but text. Most answers are wrapped in a list of one.
_APPS_CALL = """
import json as _json
_function = getattr(Solution(), {name!r}) if "Solution" in globals() else globals()[{name!r}]
for _arguments, _expected in _json.loads({cases!r}):
    _answer = _json.loads(_json.dumps(_function(*_arguments)))
    assert _expected in (_answer, [_answer])
"""


@dataclasses.dataclass(frozen=True)
class Problem:
    id: str
    description: str
    header: str  # Imports and the `def` line. Empty if the answer is a whole program.
    reference: str  # A whole program.
    reference_completion: str  # The same, as it would follow `prompt()`.
    example: str = ""  # Stands below every description.
    given_prompt: str = ""  # The benchmark's own.
    setup: str = ""  # Runs before a solution,
    tests: str = ""  # and this after it.
    cases: tuple[tuple[str, str], ...] = ()  # Or the solution reads each input, and prints its output.
    seconds: float = _SECONDS

    def prompt(self, description: str | None = None) -> str:
        """The header, with a description as its docstring. The model writes the line break that follows."""
        if description in (None, self.description) and self.given_prompt:
            return self.given_prompt.rstrip()
        text = "\n".join(filter(None, [description or self.description, self.example]))
        escaped = re.sub(r'\\|"(?="")', r"\\\g<0>", text.replace("\0", ""))
        docstring = f'"""\n{escaped}\n"""'
        return f"{self.header}\n{textwrap.indent(docstring, '    ')}" if self.header else docstring

    def code(self, completion: str) -> str:
        """With no description in it."""
        body = completion.strip("\n")
        return f"{self.header}\n{body}".strip()


def task_key(name: str) -> str:
    """`Mbpp/2`, as EvalPlus writes it, is `2`."""
    return name.casefold().removeprefix("mbpp/")


def read_problems(source: str) -> list[Problem]:
    """A file of MBPP or HumanEval, or a folder of APPS. MBPP's `@test` is ids 11-510, `@train` the rest."""
    name, split = with_split(source, "")
    if split not in ("", "train", "test"):
        raise InputError(f"{source}: there is no split {split!r}; use train or test")
    path = Path(name).expanduser()
    problems = _read_apps(path / split) if path.is_dir() else _read_file(path, split)
    if not problems:
        raise InputError(f"{source}: there are no problems with tests")
    return problems


def _read_apps(root: Path) -> list[Problem]:
    problems = [_apps(folder, root) for folder in apps_folders(root)]
    return [problem for problem in problems if problem is not None]


def _read_file(path: Path, split: str) -> list[Problem]:
    problems = []
    places: dict[str, str] = {}
    for row in read_objects(path):
        problem = _humaneval(row) if "canonical_solution" in row.fields else _mbpp(row)
        key = task_key(problem.id)
        check_new_id(row, key, places)
        if split and not is_whole_number(key):
            raise row.error("only MBPP has splits")
        if not split or split == _mbpp_split(int(key)):
            problems.append(problem)
    return problems


def _mbpp_split(number: int) -> str:
    return "test" if number in _MBPP_TEST else "train"


def _mbpp(row: Row) -> Problem:
    if not (tests := row.texts("test_list")):
        raise row.error("field 'test_list' is missing or empty; expected a problem of MBPP or HumanEval")
    code = row.required_text("code")
    module = _parsed(code, row)
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    if not functions:
        raise row.error("the reference defines no function")
    tested = [each for each in functions if re.search(rf"\b{each.name}\s*\(", tests[0])]
    entry = tested[-1] if tested else functions[-1]
    imports = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    # Helpers move into the body, so that the prompt gives none of the answer away.
    body = [node for node in module.body if node is not entry and node not in imports] + entry.body
    return Problem(
        id=row.id("task_id"),
        description=row.required_text("prompt", "text").strip(),
        header="\n".join([*map(ast.unparse, imports), f"def {entry.name}({ast.unparse(entry.args)}):"]),
        reference=code,
        reference_completion="\n" + textwrap.indent(ast.unparse(ast.Module(body, [])), "    "),
        example=tests[0],
        setup="\n".join(row.texts("test_imports")),
        tests="\n".join([row.text("test_setup_code") or "", *tests]),
    )


def _humaneval(row: Row) -> Problem:
    prompt = row.required_text("prompt")
    name = row.required_text("entry_point")
    body = row.required_text("canonical_solution")
    functions = [node for node in _parsed(prompt + body, row).body if isinstance(node, ast.FunctionDef)]
    entry = next((each for each in functions if each.name == name), None)
    if entry is None:
        raise row.error(f"the prompt defines no function {name!r}")
    doc = next((node for node in entry.body if isinstance(node, ast.Expr)), entry.body[0])  # After an import.
    return Problem(
        id=row.id("task_id"),
        description=ast.get_docstring(ast.Module([doc], [])) or name,
        header="\n".join(prompt.splitlines()[: doc.lineno - 1]).strip(),
        reference=prompt + body,
        reference_completion="\n" + body.rstrip(),
        given_prompt=prompt,
        setup=prompt + "\n    pass",  # Some tests call the prompt's helpers.
        tests=f"{row.required_text('test')}\ncheck({name})",
    )


def _apps(folder: Path, root: Path) -> Problem | None:
    """None if it has no tests, as some of the training split have not."""
    path = folder / "input_output.json"
    if not path.is_file():
        return None
    row = Row.of(str(path), read_value(path))
    inputs = row.fields.get("inputs") or []
    outputs = row.fields.get("outputs") or []
    if not (isinstance(inputs, list) and isinstance(outputs, list) and len(inputs) == len(outputs)):
        raise row.error("'inputs' and 'outputs' must be lists of one length")
    cases = list(zip(inputs, outputs, strict=True))[:_APPS_TESTS]
    if not cases:
        return None
    reference = next(iter(apps_solutions(folder)), "")
    name = row.text("fn_name")
    return Problem(
        id=(folder.relative_to(root).as_posix() if folder != root else folder.name),
        description=read_text(folder / "question.txt").strip(),
        header="",
        reference=reference,
        reference_completion="\n" + reference.strip(),
        example=f"Define the function {name}." if name else "Read standard input, and print the answer.",
        setup=_APPS_SETUP if name else "",
        tests=_APPS_CALL.format(name=name, cases=json.dumps(cases)) if name else "",
        cases=() if name else tuple((_lines(given), _lines(wanted)) for given, wanted in cases),
        seconds=_APPS_SECONDS,
    )


def _lines(value: object) -> str:
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)


def _parsed(code: str, row: Row) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes in the references' regular expressions.
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise row.error(f"the reference is not Python: {error}") from None

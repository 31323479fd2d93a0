"""The tutorial's own code runs, with fewer steps and a tiny random T5 in place of the one it downloads."""

import re

import pytest
from helpers import ROOT

from codedsi_jax import evaluate, load_dsi

PAGE = ROOT / "docs" / "tutorial.md"
MODEL = '"google-t5/t5-small"'
STEPS = '"train.steps": 100'


def test_the_tutorial_runs(codet5, tmp_path, monkeypatch, capsys):
    program = "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text("utf-8")))
    assert program.count(MODEL) == 1
    assert program.count(STEPS) == 1
    program = program.replace(MODEL, repr(str(codet5))).replace(STEPS, '"train.steps": 5')
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile(program, PAGE.name, "exec"), names)
    printed = capsys.readouterr().out

    assert load_dsi("runs/tutorial/numbered").docids[names["sample"][12].id] == ("1", "2")
    named = load_dsi("runs/tutorial/named").docids
    assert {docid[0] for docid in named.values()} == {"calendar", "shutil", "statistics"}
    assert len(re.findall(r"(?m)^step 2: \[", printed)) == 3

    for name in ("numbered", "named"):
        result = evaluate(names[name], names["queries"])
        assert (result["seen"]["queries"], result["held_out"]["queries"], result["documents"]) == (40, 10, 50)
        (row,) = re.findall(rf"(?m)^{name} +(\S+) +(\S+)$", printed)
        expected = [result["seen"]["mrr"], result["held_out"]["mrr"]]
        assert list(map(float, row)) == pytest.approx(expected, abs=0.0051)

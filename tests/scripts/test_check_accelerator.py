import subprocess
import sys

import jax.numpy as jnp
import pytest
from helpers import ROOT, environment, tree

from codedsi_jax.models import attention
from scripts.accelerator import inputs, results

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "scripts" / "check_accelerator"


def test_it_runs_small_with_no_parser_and_writes_its_table(tmp_path):
    missing = {f"{name}.py": "raise ImportError" for name in ("tree_sitter", "Stemmer", "apted", "rapidfuzz")}
    variables = environment(PYTHON=sys.executable, PYTHONPATH=tree(tmp_path / "missing", missing))
    command = [SCRIPT, "--out", tmp_path / "table.md", "--only", "resuming", "contrastive", "encoding"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout == (tmp_path / "table.md").read_text()
    assert "the weights are equal bit for bit" in done.stdout
    assert done.stdout.count("x PyTorch") == 2


def test_a_wrong_mask_fails_the_check_of_results(tmp_path, monkeypatch):
    list(inputs.write(tmp_path))
    assert {row.verdict for row in results.check(tmp_path)} == {"passed"}
    plain = attention.unfused_attention

    def unmasked_in_bfloat16(bias, *rest):
        return lambda query, *others: plain(bias * (query.dtype == jnp.float32), *rest)(query, *others)

    monkeypatch.setattr(attention, "unfused_attention", unmasked_in_bfloat16)
    assert "FAILED" in {row.verdict for row in results.check(tmp_path)}

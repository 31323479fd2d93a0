"""The manual is true to the code, and what it points to exists."""

import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, environment

import codedsi_jax
from codedsi_jax import load_config
from codedsi_jax.settings.schema import values_of
from codedsi_jax.version import VERSION


@pytest.mark.parametrize(("page", "fewest"), [("papers.md", 50), ("architecture.md", 10)])
def test_a_map_names_real_code(page, fewest):
    found = re.findall(r"`([\w/]+\.py)(?:::(\w+))?`", (ROOT / "docs" / page).read_text("utf-8"))
    assert len(found) > fewest
    for name, function in found:
        places = [ROOT / folder / name for folder in (".", "codedsi_jax", "tests", "configs", "experiments")]
        (path,) = filter(Path.is_file, places)
        if function:
            assert re.search(rf"(def|class) {function}\b", path.read_text("utf-8")), (name, function)


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "settings_page.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text("utf-8") == page, "run scripts/docs"
    settings, _ = page.split("## Presets")
    assert sorted(re.findall(r"(?m)^\| `([\w.]+)`", settings)) == sorted(values_of(load_config()))


def test_the_architecture_has_the_layers_in_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    (layers,) = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    section = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## The layers")[1]
    rows = [re.findall(r"\w+", cell) for cell in re.findall(r"(?m)^\| (`[^|]*)", section)]
    assert rows == [layer.split(" | ") for layer in layers if layer != "__main__"]


def test_the_headline_is_from_the_benchmarks_rows_that_get_the_same_text():
    def figures(page, row):
        line = next(
            line for line in page.read_text("utf-8").splitlines() if line.lstrip("| *").startswith(row)
        )
        return re.findall(r"\d+\.\d", line)

    rows = {name: name for name in ("`bm25`", "`dense`", "`hybrid`")} | {"`tree`**": "`tree`, given no names"}
    for headline, measured in rows.items():
        mrr = figures(ROOT / "docs" / "benchmarks.md", measured)[2::3]
        assert len(mrr) == 3
        assert figures(ROOT / "README.md", headline) == mrr


def test_the_citation_has_the_packages_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_bytes())["version"] == VERSION


def test_the_site_has_every_public_name_and_loads_nothing_from_other_hosts(tmp_path):
    command = [
        sys.executable,
        "-m",
        "sphinx",
        "--fail-on-warning",
        "--quiet",
        "--conf-dir=docs",
        ".",
        tmp_path,
    ]
    subprocess.run(command, cwd=ROOT, env=environment(), check=True)
    reference = (tmp_path / "docs" / "api.html").read_text("utf-8")
    assert set(re.findall(r'id="codedsi_jax\.(\w+)"', reference)) == set(codedsi_jax.__all__)
    loads = re.compile(r"""(?:\bsrc=|<link[^>]*href=|url\(|@import )["']?(?:https?:)?//""")
    for path in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert not loads.search(path.read_text("utf-8")), path


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            heads = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in heads], (
                anchor
            )

"""The manual is true to the code, and what it points to exists."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
import yaml
from helpers import ROOT

from codedsi_jax.settings.schema import default_values
from codedsi_jax.version import VERSION


@pytest.mark.parametrize(("page", "fewest"), [("papers.md", 50), ("architecture.md", 10)])
def test_a_map_names_real_code(page, fewest):
    found = re.findall(r"`([\w/]+\.py)(?:::(\w+))?`", (ROOT / "docs" / page).read_text("utf-8"))
    assert len(found) > fewest
    for name, function in found:
        places = {ROOT / folder / name for folder in (".", "codedsi_jax", "configs", "experiments")}
        paths = list(filter(Path.is_file, places | set((ROOT / "tests").rglob(name))))
        assert len(paths) == 1, name
        (path,) = paths
        if function:
            assert re.search(rf"(def|class) {function}\b", path.read_text("utf-8")), (name, function)


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "settings_page.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text("utf-8") == page, "run scripts/docs"
    settings, _ = page.split("## Presets")
    assert all(row.endswith(". |") for row in re.findall(r"(?m)^\| `.*", settings))
    assert sorted(re.findall(r"(?m)^\| `([\w.]+)`", settings)) == sorted(default_values())


def test_the_architecture_has_the_layers_in_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    (layers,) = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    section = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## The layers")[1]
    rows = [re.findall(r"\w+", cell) for cell in re.findall(r"(?m)^\| (`[^|]*)", section)]
    assert rows == [layer.split(" | ") for layer in layers if layer != "__main__"]


def test_the_citation_has_the_packages_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_bytes())["version"] == VERSION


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


@pytest.mark.parametrize("method", ["bm25", "dense", "hybrid", "tree"])
def test_the_readmes_figures_are_those_of_the_page_on_quality(method):
    def figures(text):
        """Of the method's first row, which for `tree` is the one that gets the same text as the others."""
        row = re.search(rf"(?m)^\| \**`{method}`.*", text)[0]
        return re.findall(r"\d+\.\d", row)

    of_docstrings, typed = (
        (ROOT / "docs" / "quality.md").read_text("utf-8").split("## Queries that people typed")
    )
    mrr = [*figures(of_docstrings)[2::3], figures(typed)[1]]
    assert len(mrr) == 4
    assert figures((ROOT / "README.md").read_text("utf-8")) == mrr

"""Of the site that `scripts/docs` has built. `.ci/run` names this file, which `scripts/test` leaves out."""

import re

from helpers import ROOT

import codedsi_jax

SITE = ROOT / "build" / "site"


def test_the_site_has_every_public_name():
    pages = "".join(path.read_text("utf-8") for path in SITE.rglob("*.html"))
    assert set(re.findall(r'id="codedsi_jax\.(\w+)"', pages)) == set(codedsi_jax.__all__)


def test_the_site_loads_nothing_from_other_hosts():
    loads = re.compile(r"""(?:\bsrc=|<link[^>]*href=|url\(|@import )["']?(?:https?:)?//""")
    paths = [*SITE.rglob("*.html"), *SITE.rglob("*.css")]
    assert paths
    assert [path for path in paths if loads.search(path.read_text("utf-8"))] == []

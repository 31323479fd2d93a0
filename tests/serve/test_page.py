"""The search page, in Chromium."""

import re
import subprocess

import pytest
from helpers import chromium, command, environment, needs_chromium, tree
from playwright.sync_api import expect

from codedsi_jax import build_index

pytestmark = needs_chromium

MARKUP = (
    "</pre></title>\"><img src=x onerror=\"document.title='run'\"><script>document.title='run'<\\/script>"
)
FILES = {
    "app/jobs.py": "".join(f"def retry_{n}(job): return job\n" for n in range(25)),
    "app/my long.py": "def migrate():\n" + "    step()\n" * 30 + "    finish()\n",
    "lib/wait.go": "package lib\n\nfunc Retry() {}\n",
    '<img src=x>".py': f"def hostile(): '''{MARKUP}'''",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tree(tmp_path_factory.mktemp("shop"), FILES)
    build_index(folder, folder / ".codedsi", method="bm25")
    return folder


@pytest.fixture(scope="module")
def page(root):
    arguments = command("serve", "--index", root / ".codedsi", "--port=0")
    with (
        subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment()) as server,
        chromium() as browser,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            expect.set_options(timeout=30_000)
            yield browser.new_page(base_url=address, permissions=["clipboard-read", "clipboard-write"])
        finally:
            server.kill()


def search(page, query):
    page.get_by_label("Query").fill(query)
    with page.expect_navigation():
        page.get_by_label("Query").press("Enter")


@pytest.mark.slow
def test_code_is_shown_as_text(page):
    page.goto("/")
    search(page, f"hostile {MARKUP}")
    expect(page.locator("li").first).to_contain_text(MARKUP)
    expect(page.get_by_label("Query")).to_have_value(f"hostile {MARKUP}")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.title().startswith("hostile")
    expect(page.locator("li .k").first).to_have_text("def")


@pytest.mark.slow
def test_a_hit_opens_whole_and_leads_to_its_file(page, root):
    page.goto("/?q=migrate&k=1")
    expect(page.locator("h1")).to_contain_text(str(root))
    assert page.locator("option").all_text_contents() == ["Any language", "go", "python"]
    expect(page.get_by_text("finish")).to_be_hidden()
    page.get_by_text("18 more lines").click()
    expect(page.get_by_text("finish")).to_be_visible()
    page.get_by_text("Copy location").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "app/my long.py:1"
    expect(page.get_by_text("Open in editor")).to_have_attribute(
        "href", f"vscode://file{root}/app/my%20long.py:1"
    )


def test_more_hits_and_clearing_the_filters(page):
    page.goto("/?q=retry+job&path=app&language=py")
    expect(page.get_by_label("Language")).to_have_value("python")
    first = page.locator("h2").all_text_contents()
    for count in (20, 25):
        page.get_by_text("More hits").click()
        expect(page.locator("li")).to_have_count(count)
    assert page.locator("h2").all_text_contents()[:10] == first
    expect(page.get_by_text("More hits")).to_have_count(0)
    page.get_by_text("Clear the filters").click()
    expect(page.locator("li")).to_have_count(26)
    expect(page.get_by_label("Path")).to_have_value("")


def test_the_form_matches_the_results_after_back_and_forward(page):
    page.goto("/?q=migrate")
    page.get_by_label("Language").select_option("go")
    search(page, "retry")
    page.get_by_label("Query").fill("not sent")
    for move, shown in (("back", ["migrate", "", "migrate"]), ("forward", ["retry", "go", "Retry"])):
        page.evaluate(f"history.{move}()")
        expected = f"""() => {{
            const form = document.forms[0];
            const name = document.querySelector("h2")?.firstChild.data.trim();
            return [form?.q.value, form?.language.value, name].join() === {",".join(shown)!r};
        }}"""
        page.wait_for_function(expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("q=" + "x" * 5000, "the limit is 2000"),
        ("q=+++", "the query is empty"),
        ("q=retry&k=abc", "whole number"),
        ("q=retry&language=pyton", "the index has: go, python"),
        ("q=retry&path=nowhere", "No file matches the path 'nowhere'"),
    ],
    ids=["long", "blank", "k", "language", "path"],
)
def test_what_is_wrong_is_said_on_the_page(page, parameters, message):
    page.goto(f"/?{parameters}")
    expect(page.locator("[role=alert], [role=status]")).to_contain_text(message)
    expect(page.get_by_label("Query")).to_be_visible()

import math

import pytest
from helpers import tree
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax import InputError, cssim
from codedsi_jax.generation.cssim import Idf, Style, Tree, compare, name_distance, style_of, tree_distance

SORT = "def sort_matrix(M):\n    result = sorted(M, key=sum)\n    return result"


def node(name, *children):
    return Tree(name, [node(each) if isinstance(each, str) else each for each in children])


def style(variables, apis, shape=None):
    return Style(frozenset(variables.split()), frozenset(apis.split()), shape)


def test_the_oracle():
    first = style("num count", "len sorted", node("f", "a", node("b", "c")))
    second = style("nums cnt i", "len sort", node("f", *"acde"))
    idf = Idf.of([first, second, style("num i", "len")])
    assert idf.variables["num"] == pytest.approx(math.log(7 / 2))
    found = compare(first, second, idf)
    parts = found.cssim, found.variable_distance, found.api_distance, found.tree_distance
    assert parts == pytest.approx((0.577221, 0.415311, 0.253025, 0.6), abs=1e-6)
    assert compare(first, second, idf, worst=True).cssim == pytest.approx(0.552535, abs=1e-6)
    no_calls = compare(first, style("nums cnt i", "", second.tree), idf)
    assert (no_calls.cssim, no_calls.api_distance) == (pytest.approx(0.492344, abs=1e-6), None)
    scaled = Idf(*({name: 3 * weight for name, weight in each.items()} for each in (idf.variables, idf.apis)))
    assert compare(first, second, scaled).cssim == pytest.approx(found.cssim)
    assert tree_distance(node("a", node("b", node("c", "d"))), node("w", *"xyz")) == 1


def test_names_that_weigh_nothing_weigh_the_same():
    assert name_distance(frozenset(["ab", "cd"]), frozenset(["ab"]), {}, worst=True) == 0.5


@pytest.mark.parametrize(
    ("language", "code", "variables", "apis"),
    [
        ("python", SORT, "sort matrix M result key sum", "sorted"),
        (
            "python",
            "# größe 🙂\nimport os.path as p\n_x = os.path.join(a.b, f(g)(né)).strip()\nfooBar(y)",
            "x y",
            "join f strip fooBar",
        ),
        ("python", "é = '🙂'; _näme = 1", "é näme", ""),
        (
            "java",
            "package a.b; import c.D; class Sum { @Test int add_up(int n) { "
            "return list.get(abs(n)) + this.x + new E(); } }",
            "Sum add up n list",
            "get abs",
        ),
    ],
)
def test_variables_and_apis(language, code, variables, apis):
    found = style_of(code, language)
    assert (found.variables, found.apis) == (set(variables.split()), set(apis.split()))


CODE = st.lists(st.sampled_from([*SORT.split(" "), "len(x)", "a_b", "=", ")", "é", "\n"]), max_size=10).map(
    " ".join
)


@given(CODE, CODE, st.sampled_from(["python", "java"]))
def test_it_is_symmetric_and_bounded_even_for_text_that_does_not_parse(first, second, language):
    found = cssim(first, second, language=language).cssim
    assert 0 <= found <= 1
    assert found == pytest.approx(cssim(second, first, language=language).cssim)
    assert cssim(first, first, language=language).cssim == 1


def test_the_command(cli, tmp_path):
    renamed = "\ufeff" + SORT.replace("result", "out").replace("\n", "\r\n")
    files = {"a.py": SORT, "b.PY": renamed, "c.java": "class A {}", "big.py": "x = 1\n" * 5000, "d.go": ""}
    tree(tmp_path, files)
    found = cli("cssim", tmp_path / "a.py", tmp_path / "b.PY", "--json").json()
    assert (found["tree_distance"], found["api_distance"]) == (0, 0)
    assert found["cssim"] == pytest.approx(1 - found["variable_distance"] / 3) != 1
    assert "api distance       left out" in cli("cssim", *[tmp_path / "c.java"] * 2).ok().out
    cli("cssim", tmp_path / "a.py", tmp_path / "c.java").refused("two languages")
    cli("cssim", *[tmp_path / "d.go"] * 2).refused("Python and Java")
    cli("cssim", tmp_path / "a.py", tmp_path / "big.py").refused("second code is too large", "1000")
    cli("cssim", tmp_path / "a.py", tmp_path / "none.py").refused("none.py")
    with pytest.raises(InputError, match="too large"):
        cssim("x = " + "1+" * 300 + "1", "x")

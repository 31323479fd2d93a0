from pathlib import Path

import numpy as np
import pytest

from codedsi_jax import Document, InputError, Query, build_index, open_index


@pytest.mark.parametrize(
    "field",
    [
        {"rewrites": "abc"},
        {"exemplars": ["a", 1]},
        {"rewrites": 3},
        {"name": 3},
        {"docstring": b"bytes"},
        {"path": Path("a.py")},
        {"language": ["go"]},
        {"summary": float("nan")},
        {"start_line": "first"},
        {"end_line": 1.5},
        {"end_line": True},
        {"code": None},
        {"id": 7},
    ],
    ids=str,
)
def test_a_document_with_a_field_of_the_wrong_type_is_refused_at_once(field):
    with pytest.raises(InputError, match=f": {next(iter(field))} must be"):
        Document(**{"id": "a", "code": "pass"} | field)


def test_fields_as_other_libraries_give_them(tmp_path):

    given = Document("a", "pass", start_line=np.int64(3), end_line=4.0, rewrites=["x"], exemplars=None)
    assert given == Document("a", "pass", start_line=3, end_line=4, rewrites=("x",))
    build_index([given], tmp_path, method="bm25")
    assert list(open_index(tmp_path)) == [given]
    assert Query("q", "text", "a1").relevant == ("a1",)
    with pytest.raises(InputError, match="exemplars must be a list"):
        Query("q", "text", exemplars="abc")

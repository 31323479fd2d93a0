import pytest
from helpers import tree

from codedsi_jax import read_corpus
from codedsi_jax.corpus.source.extract import extract_folder
from codedsi_jax.corpus.source.files import list_files

GERMAN = (
    'def größe_berechnen(breite, höhe):\n    """Berechnet die Größe der Fläche."""\n    return breite * höhe'
)


@pytest.mark.parametrize(
    "first", ["# default encoding=utf-16-le for exports", "# Decoding: hex strings", "# coding: latin-1"]
)
def test_a_first_line_does_not_choose_the_encoding(tmp_path, caplog, first):
    (document,) = read_corpus(tree(tmp_path, {"a.py": f"{first}\n{GERMAN}\n"}))
    assert (document.code, document.start_line) == (GERMAN, 2)
    assert "not UTF-8" not in caplog.text


@pytest.mark.parametrize(
    "text", ["é" * 300, "Lamé " * 3, "→", "┌─┬─┐ ░▒▓ ╚═╝", "ア", "Ã©", "\x1b]0;x\x07\x08"]
)
def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path, text):
    code = f"def f():\n    return '{text}'"
    assert [each.code for each in read_corpus(tree(tmp_path, {"a.py": code}))] == [code]


@pytest.mark.parametrize(
    ("encoding", "code"),
    [
        ("cp1252", GERMAN),
        ("cp1252", "def créer_élève():\n    # Récupère la dernière entrée à côté\n    pass"),
        ("cp1251", "def size():\n    # Вычисляет размер файла в байтах\n    pass"),
        ("shift_jis", "def size():\n    # ファイルの大きさを計算して返します。\n    pass"),
        ("utf-16", GERMAN),
        ("utf-32", GERMAN),
    ],
)
def test_another_encoding_is_read_and_named(tmp_path, caplog, encoding, code):
    content = code.replace("\n", "\r\n").encode(encoding)
    (document,) = read_corpus(tree(tmp_path, {"a.py": content}))
    assert (document.code, document.end_line) == (code, 3)
    assert "a.py: not UTF-8, read as" in caplog.text


def test_utf_16_is_text_and_a_program_is_not(tmp_path):
    files = {
        "a.sql": "\ufeffSELECT größe FROM maße".encode("utf-16-be"),
        "a.ps1": "Get-ChildItem".encode("utf-16"),
        "a.out": b"\x7fELF" + bytes(range(256)),
    }
    listing = list_files(tree(tmp_path, files), everything=True)
    assert [each.code for each in extract_folder(listing)] == ["Get-ChildItem", "SELECT größe FROM maße"]
    assert listing.skipped == {"binary": ["a.out"]}

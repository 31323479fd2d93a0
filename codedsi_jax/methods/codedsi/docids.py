"""Docids: which digits name a document, how they are spelled, and how the model comes to see them."""

from collections.abc import Iterable, Sequence

import numpy as np

from codedsi_jax.decoding.trie import END, closed_rows
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.errors import InputError

Docid = str | tuple[str, ...]  # A sequence of symbols. Those of a text are its characters.

_DIGITS = "0123456789"
_LETTERS = "abcdefghij"
_ALPHABETS = {"int": [_DIGITS], "char": [_LETTERS], "mixed": [_DIGITS, _LETTERS]}  # Taken in turn.


def naive_docids(positions: Iterable[int]) -> list[str]:
    """The paper's other scheme, by clusters, is in `decoding/clustering.py`."""
    return [str(position) for position in positions]


def spell(digits: str, spelling: str) -> str:
    """`120` is `120` as int, `bca` as char and `1c0` as mixed."""
    alphabets = _ALPHABETS[spelling]
    return "".join(alphabets[place % len(alphabets)][int(digit)] for place, digit in enumerate(digits))


class Symbols:
    """The model's small vocabulary: `END`, and the symbols that occur in the docids, numbered from 1.

    In the mode `pieces` the symbols are the tokenizer's own pieces of each docid.
    """

    def __init__(self, docids: Sequence[Docid], tokenizer: Tokenizer, mode: str, end_token: int) -> None:
        self.rows: Sequence[Sequence[str | int]] = _pieces(docids, tokenizer) if mode == "pieces" else docids
        distinct = sorted({symbol for row in self.rows for symbol in row})
        self.numbers = {symbol: number for number, symbol in enumerate(distinct, END + 1)}
        # For each number, the pretrained token whose embeddings it starts with.
        self.tokens = [end_token, *(_token(symbol, tokenizer, end_token) for symbol in distinct)]

    def numbered(self) -> np.ndarray:
        """The docids as rows of numbers, [N, T]."""
        return closed_rows([[self.numbers[symbol] for symbol in row] for row in self.rows])


def _pieces(docids: Sequence[Docid], tokenizer: Tokenizer) -> list[list[int]]:
    rows = tokenizer.pieces([docid if isinstance(docid, str) else " ".join(docid) for docid in docids])
    if len({tuple(row) for row in rows}) < len(docids):
        raise InputError("the tokenizer gives two docids the same pieces; use config.docids.tokens=symbols")
    return rows


def _token(symbol: str | int, tokenizer: Tokenizer, otherwise: int) -> int:
    if isinstance(symbol, int):
        return symbol
    token = tokenizer.token(symbol)
    if token is not None:
        return token
    (pieces,) = tokenizer.pieces([symbol])
    return pieces[-1] if pieces else otherwise

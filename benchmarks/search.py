"""Beam search: queries a second against transformers' `generate`, and time at 1M docids against 1K."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.common import measure
from benchmarks.common.corpora import standard_library
from codedsi_jax.decoding.trie import trie_of_rows
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.methods.codedsi.docids import Symbols
from codedsi_jax.methods.codedsi.index.retriever import DocidRetriever, Stored
from codedsi_jax.methods.codedsi.model import RETRIEVAL_PREFIX, DocidT5
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.models.t5.checkpoint import load_t5

BEAMS = 10
Search = Callable[[list[str]], object]


def docids(count: int) -> list[str]:
    """All of one length, so that no beam ends early, however the untrained weights lean."""
    return [str(number).zfill(len(str(count - 1))) for number in range(count)]


def ours(folder: Path, dtype: str, documents: int) -> Search:
    t5 = load_t5(folder, dtype)
    tokenizer = Tokenizer.load(folder, t5.config.vocabulary)
    symbols = Symbols(docids(documents), tokenizer, "symbols", t5.config.end_token)
    trie = trie_of_rows(symbols.numbered())
    size = trie.first_child.nbytes + trie.symbol.nbytes + trie.document.nbytes
    print(f"  trie of {documents} docids: {size / documents:.1f} bytes a document")
    model = DocidT5.from_t5(t5, symbols.tokens)
    stored = Stored(model, symbols.tokens, tokenizer, trie, RETRIEVAL_PREFIX)
    retriever = DocidRetriever(stored, CodeDsiSettings(beams=BEAMS))
    return functools.partial(retriever.search, k=BEAMS)


def peer(folder: Path, dtype: str, documents: int, device: str) -> Search:
    """The same weights, queries and docids, with the trie as a dictionary."""
    import torch
    import transformers

    model = transformers.T5ForConditionalGeneration.from_pretrained(folder, dtype=getattr(torch, dtype))
    model = model.to(device)
    tokenizer = Tokenizer.load(folder, model.config.vocab_size)
    end = model.config.eos_token_id
    symbols = Symbols(docids(documents), tokenizer, "symbols", end)
    symbol_NxT = symbols.numbered()
    following: dict[tuple[int, ...], set[int]] = {}
    for row in np.array(symbols.tokens)[symbol_NxT].tolist():
        for place in range(row.index(end) + 1):
            following.setdefault(tuple(row[:place]), set()).add(row[place])
    allowed = {prefix: sorted(options) for prefix, options in following.items()}

    def search(queries: list[str]) -> object:
        encoded = tokenizer.encode(queries, 64, tokenizer.pieces([RETRIEVAL_PREFIX])[0])
        token_BxL, mask_BxL = encoded.padded(np.arange(len(queries)), encoded.lengths.max())
        return model.generate(
            input_ids=torch.tensor(token_BxL, dtype=torch.long, device=device),
            attention_mask=torch.tensor(mask_BxL, device=device),
            num_beams=BEAMS,
            num_return_sequences=BEAMS,
            max_new_tokens=symbol_NxT.shape[1],
            length_penalty=0.0,
            prefix_allowed_tokens_fn=lambda _, prefix: allowed.get(tuple(prefix[1:].tolist()), [end]),
        ).tolist()

    return search


def rates(searches: dict[str, Search], queries: list[str], batch: int) -> dict[str, float]:
    count = 16 if batch == 1 else len(queries)
    batches = [queries[start : start + batch] for start in range(0, count, batch)]
    runners = {name: lambda each=each: [each(part) for part in batches] for name, each in searches.items()}
    return {name: len(batches) * batch / seconds for name, seconds in measure.race(runners, 5).items()}


def main() -> None:
    parser = measure.parser(__doc__, "google-t5/t5-small")
    measure.add_dtypes(parser)
    options = parser.parse_args()
    device = measure.torch_device()
    documents = standard_library(1000)
    folder = measure.model_path(options.model, [document.code for document in documents])
    queries = [document.docstring for document in documents[:64]]
    for dtype in options.dtypes:
        print(dtype)
        searches = {"ours": ours(folder, dtype, 1000), "large": ours(folder, dtype, 10**6)}
        searches["peer"] = peer(folder, dtype, 1000, device)
        for batch in (1, 32):
            rate = rates(searches, queries, batch)
            speeds = f"{rate['ours']:.1f} queries/s, generate {rate['peer']:.1f}"
            gain = rate["ours"] / rate["peer"]
            growth = rate["ours"] / rate["large"]
            print(f"  batch {batch}: {speeds}: {gain:.1f}x; time at 1M docids: {growth:.2f}x")


if __name__ == "__main__":
    main()

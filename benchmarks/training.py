"""CodeDSI training: examples a second against a plain PyTorch loop, on real functions and docstrings."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import jax
import numpy as np

from benchmarks.common.corpora import standard_library
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.decoding.trie import END, trie_of_rows
from codedsi_jax.encoding.tokenizer import Tokenizer
from codedsi_jax.methods.codedsi.docids import Symbols, naive_docids
from codedsi_jax.methods.codedsi.index.task import DocidTask, Examples, examples
from codedsi_jax.methods.codedsi.model import DocidT5
from codedsi_jax.methods.codedsi.settings import CodeDsiSettings
from codedsi_jax.models.t5.checkpoint import load_t5
from codedsi_jax.parallel.mesh import make_mesh
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import load_values
from codedsi_jax.training.flops import peak_flops
from codedsi_jax.training.trainer import Trainer

Step = Callable[[], object]


def peer(
    folder: Path, parts: tuple[Examples, ...], label_NxT: np.ndarray, size: int, dtype: str, device: str
) -> Step:
    """One step: shuffled examples padded to the batch's longest, autocast, clipping and fused AdamW."""
    import torch
    import transformers

    model = transformers.T5ForConditionalGeneration.from_pretrained(folder, dropout_rate=0.0)
    model = model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, fused=True)
    pairs = []
    for part in parts:
        pairs += [(part.tokens[n], label_NxT[part.documents[n]]) for n in range(len(part.tokens))]
    rng = np.random.default_rng(0)

    def step() -> object:
        chosen = [pairs[n] for n in rng.choice(len(pairs), size, replace=False)]
        rows = [torch.tensor(tokens, dtype=torch.long) for tokens, _ in chosen]
        token_BxL = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1).to(device)
        label_BxT = torch.tensor(np.stack([label for _, label in chosen]), device=device)
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = model(token_BxL.clamp(0), token_BxL >= 0, labels=label_BxT).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def both(folder: Path, corpus: Corpus, size: int, dtype: str) -> tuple[Trainer, Callable[[str, str], Step]]:
    """Our trainer, and what makes the peer's step on the same examples, given its dtype and device."""
    settings = read(CodeDsiSettings, load_values("codedsi", {"train.batch_size": size, "train.dtype": dtype}))
    t5 = load_t5(folder, dtype)
    tokenizer = Tokenizer.load(folder, t5.config.vocabulary)
    symbols = Symbols(naive_docids(corpus.positions), tokenizer, "symbols", t5.config.end_token)
    symbol_NxT = symbols.numbered()
    parts = examples(corpus, tokenizer, settings)
    task = DocidTask(*parts, trie_of_rows(symbol_NxT), settings, 1)
    mesh = make_mesh(settings.train, jax.devices()[:1])
    trainer = Trainer(DocidT5.from_t5(t5, symbols.tokens), task, settings.train, mesh)
    is_padding_NxT = np.cumsum(symbol_NxT == END, axis=1) > 1
    label_NxT = np.where(is_padding_NxT, -100, np.array(symbols.tokens)[symbol_NxT])
    return trainer, functools.partial(peer, folder, parts, label_NxT, size)


def main() -> None:
    parser = measure.parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=4, help="in each timed round")
    measure.add_dtypes(parser)
    options = parser.parse_args()
    device = measure.torch_device()
    corpus = Corpus.of(standard_library(1000))
    size = options.batch_size
    folder = measure.model_path(options.model, [document.code for document in corpus.documents])
    trainer, peer_step = both(folder, corpus, size, options.dtypes[-1])
    counter = itertools.count()
    steps = {dtype: peer_step(dtype, device) for dtype in options.dtypes}
    steps["ours"] = lambda: trainer.step(next(counter)).loss
    runners = {name: measure.round_of(step, options.steps) for name, step in steps.items()}
    rate = {name: size * options.steps / seconds for name, seconds in measure.race(runners, 5).items()}
    ours = rate.pop("ours")
    peers = ", ".join(f"{value:.1f} in {dtype}" for dtype, value in rate.items())
    print(f"{ours:.1f} examples/s; PyTorch {peers}: {ours / max(rate.values()):.2f}x its best")
    if peak := peak_flops(jax.devices()[0].device_kind):
        print(f"model FLOPs utilisation: {trainer.flops(trainer.batch(0)) * ours / size / peak:.1%}")


if __name__ == "__main__":
    main()

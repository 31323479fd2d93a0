"""Training, encoding and search on one device, each beside PyTorch in the same process."""

import functools
import importlib.util
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import jax
import numpy as np

from benchmarks import search as search_benchmark
from benchmarks import training as training_benchmark
from codedsi_jax.contrastive.settings import DualEncoderSettings, LossSettings
from codedsi_jax.contrastive.task import PairTask
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.parallel import mesh
from codedsi_jax.parallel.chips import search_dtype
from codedsi_jax.training.flops import peak_flops
from codedsi_jax.training.settings import TrainSettings
from codedsi_jax.training.trainer import Trainer
from scripts.accelerator.inputs import documents, is_small
from scripts.accelerator.rows import PASSED, SLOW, Row

mesh.devices = lambda: jax.devices()[:1]  # As PyTorch has.

_STEPS = 5  # In each timed round.

# The targets, which are for an H100.
_TRAINING_RATIO = 1.3
_SEARCH_RATIO = 10.0
_SHARE_OF_PEAK = 0.45

Runner = Callable[[], Any]


def contrastive(folder: Path) -> Iterator[Row]:
    small = is_small(folder)
    size = 4 if small else 128
    query_length = 8 if small else 64
    code_length = 16 if small else 256
    train = TrainSettings(
        steps=1000, batch_size=size, learning_rate=5e-5, dropout=0.1, attention_dropout=0, dtype=_dtype()
    )
    settings = DualEncoderSettings(train=train, loss=LossSettings(similarity="dot", batch_size=size))
    query_BxL = _rows(size, query_length)
    code_BxL = _rows(size, code_length)
    task = PairTask((_tokens(query_BxL), _tokens(code_BxL)), (0, 0), None, settings, 1)
    encoder = load_embedder(str(folder / "bert"), _dtype()).encoder
    trainer = Trainer(encoder, task, train, mesh.make_mesh(train))
    name = f"CodeBERT's training, {size} pairs of {query_length} and {code_length} tokens"
    peer = functools.partial(_peer_step, folder, query_BxL, code_BxL)
    yield from _training(name, trainer, size, peer, folder)


def codedsi(folder: Path) -> Iterator[Row]:
    size = 4 if is_small(folder) else 256
    trainer, peer = training_benchmark.both(folder / "t5", Corpus.of(documents(1000)), size, _dtype())
    name = f"CodeT5's DSI training, batch {size}"
    yield from _training(name, trainer, size, functools.partial(peer, _dtype()), folder)


def encoding(folder: Path) -> Iterator[Row]:
    token_NxL = _rows(8, 16) if is_small(folder) else _rows(2048, 256)
    embedder = load_embedder(str(folder / "bert"), _dtype())
    seconds = _race(
        lambda: embedder.embed_tokens(_tokens(token_NxL), "code"),
        lambda device: _peer_encoding(folder, token_NxL, device),
    )
    yield _rate(f"Encoding texts of {token_NxL.shape[1]} tokens", len(token_NxL), seconds, None)


def search(folder: Path) -> Iterator[Row]:
    queries = [each.docstring or "" for each in documents(4 if is_small(folder) else 96)]
    ours = search_benchmark.ours(folder / "t5", _dtype(), 1000)

    def peer(device: str) -> Runner:
        generate = search_benchmark.peer(folder / "t5", _dtype(), 1000, device)
        return lambda: generate(queries)

    name = f"Beam search, {len(queries)} queries, beam 10, beside `generate`"
    seconds = _race(lambda: ours(queries), peer)
    yield _rate(name, len(queries), seconds, None if is_small(folder) else _SEARCH_RATIO)


def _training(
    name: str, trainer: Trainer, size: int, peer: Callable[[str], Runner], folder: Path
) -> Iterator[Row]:
    counter = itertools.count()
    ours = measure.round_of(lambda: trainer.step(next(counter)).loss, _STEPS)
    seconds = _race(ours, lambda device: measure.round_of(peer(device), _STEPS))
    yield _rate(name, size * _STEPS, seconds, None if is_small(folder) else _TRAINING_RATIO)
    if peak := peak_flops(jax.devices()[0].device_kind):
        share = trainer.flops(trainer.batch(0)) * _STEPS / seconds["ours"] / peak
        verdict = PASSED if share >= _SHARE_OF_PEAK else SLOW
        yield Row("Its share of the chip's peak", f"{share:.0%}", f"{_SHARE_OF_PEAK:.0%}", verdict)


def _race(ours: Runner, peer: Callable[[str], Runner]) -> dict[str, float]:
    device = _torch_device()
    return measure.race({"ours": ours, "peer": peer(device)} if device else {"ours": ours})


def _rate(name: str, count: int, seconds: dict[str, float], target: float | None) -> Row:
    ours = f"{count / seconds['ours']:.0f} a second"
    if "peer" not in seconds:
        return Row(name, f"{ours}; there is no PyTorch for this device", "", "")
    ratio = seconds["peer"] / seconds["ours"]
    measured = f"{ours}, {ratio:.2f}x PyTorch"
    if not target:
        return Row(name, measured, "", "")
    return Row(name, measured, f"{target}x", PASSED if ratio >= target else SLOW)


def _dtype() -> str:
    return search_dtype("auto")


def _rows(count: int, length: int) -> np.ndarray:
    return np.random.default_rng(length).integers(3, 400, (count, length))


def _tokens(token_NxL: np.ndarray) -> Tokens:
    return Tokens(token_NxL.ravel().astype(np.int32), np.arange(len(token_NxL) + 1) * token_NxL.shape[1], 0)


def _torch_device() -> str | None:
    """PyTorch's name for JAX's device, if it can use that."""
    if not importlib.util.find_spec("torch"):
        return None
    import torch

    platform = jax.devices()[0].platform
    if platform == "gpu" and torch.cuda.is_available():
        return "cuda"
    return "cpu" if platform == "cpu" else None


def _peer_model(folder: Path, device: str) -> Any:
    """With PyTorch's own fused attention, and like ours with no dropout in it."""
    import transformers

    options = {"add_pooling_layer": False, "attention_probs_dropout_prob": 0.0, "attn_implementation": "sdpa"}
    return transformers.RobertaModel.from_pretrained(folder / "bert", **options).to(device)


def _peer_step(folder: Path, query_BxL: np.ndarray, code_BxL: np.ndarray, device: str) -> Runner:
    """Autocast, InfoNCE, clipping and fused AdamW, on tokens that are on the device already."""
    import torch

    model = _peer_model(folder, device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    sides = [torch.tensor(each, device=device) for each in (query_BxL, code_BxL)]
    is_mixed = _dtype() == "bfloat16"

    def step() -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
            query_BxD, code_BxD = (model(each).last_hidden_state.mean(1) for each in sides)
        score_BxB = query_BxD.float() @ code_BxD.float().T
        loss = torch.nn.functional.cross_entropy(score_BxB, torch.arange(len(score_BxB), device=device))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def _peer_encoding(folder: Path, token_NxL: np.ndarray, device: str) -> Runner:
    import torch

    model = _peer_model(folder, device).to(getattr(torch, _dtype())).eval()

    @torch.inference_mode()
    def encode() -> Any:
        batches = torch.tensor(token_NxL, device=device).split(128)
        return torch.cat([model(each).last_hidden_state.mean(1) for each in batches]).float().cpu()

    return encode

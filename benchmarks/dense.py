"""The dual encoder against sentence-transformers: encoding, training, the cost of the methods, and memory."""

import itertools
import logging
import sys
from collections.abc import Callable
from typing import Any

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import jax
import numpy as np

from benchmarks.common.corpora import standard_library
from codedsi_jax import Document
from codedsi_jax.contrastive.estimators import bm25_estimator
from codedsi_jax.contrastive.objective import Objective
from codedsi_jax.contrastive.settings import AugmentSettings, DualEncoderSettings, LossSettings, SoftSettings
from codedsi_jax.contrastive.task import PairTask
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.parallel.mesh import make_mesh
from codedsi_jax.settings.common import MINILM
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import load_values
from codedsi_jax.training.trainer import Trainer

BATCH = 64
TRAINING = {"train.steps": 1000, "contrastive.similarity": "dot"}


def peer_model(name: str, device: str) -> Any:
    import sentence_transformers

    model = sentence_transformers.SentenceTransformer(name, device=device)
    model.max_seq_length = load_embedder(name).length("code")
    return model


def encoding(name: str, documents: list[Document], device: str, dtypes: list[str]) -> None:
    import torch

    texts = [document.code for document in documents[:256]]
    for dtype in dtypes:
        embedder = load_embedder(name, dtype)
        peer = peer_model(name, device).to(getattr(torch, dtype))
        runners = {"ours": lambda e=embedder: e.embed(texts, "code"), "peer": lambda p=peer: p.encode(texts)}
        seconds = measure.race(runners)
        ours = len(texts) / seconds["ours"]
        theirs = len(texts) / seconds["peer"]
        print(f"encoding, {dtype}: {ours:.0f} documents/s, the peer {theirs:.0f}: {ours / theirs:.2f}x")


def our_step(name: str, documents: list[Document], dtype: str, **overrides: Any) -> Callable[[], float]:
    settings = read(DualEncoderSettings, load_values("dense", TRAINING | {"train.dtype": dtype} | overrides))
    embedder = load_embedder(name, dtype, settings.encoder)
    queries = embedder.tokenize([each.docstring for each in documents], "query")
    code = embedder.tokenize([each.code for each in documents], "code")
    task = PairTask((queries, code), (embedder.skip("query"), embedder.skip("code")), None, settings, 1)
    trainer = Trainer(embedder.encoder, task, settings.train, make_mesh(settings.train, jax.devices()[:1]))
    counter = itertools.count()
    return lambda: float(trainer.step(next(counter)).loss)


def peer_step(name: str, documents: list[Document], dtype: str, device: str) -> Callable[[], float]:
    """What its trainer does in a step, without the trainer's own overheads."""
    import torch
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
    from sentence_transformers.util import batch_to_device

    model = peer_model(name, device).train()
    rng = np.random.default_rng(0)
    objective = MultipleNegativesRankingLoss(model)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)

    def step() -> float:
        chosen = [documents[n] for n in rng.choice(len(documents), BATCH, replace=False)]
        queries = [each.docstring for each in chosen]
        code = [each.code for each in chosen]
        features = [batch_to_device(model.preprocess(side), device) for side in (queries, code)]
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = objective(features, None)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def training(name: str, documents: list[Document], device: str, dtypes: list[str]) -> float:
    runners = {dtype: peer_step(name, documents, dtype, device) for dtype in dtypes}
    seconds = measure.race(runners | {"ours": our_step(name, documents, dtypes[-1])}, 2)
    ours = seconds["ours"]
    best = min(seconds[dtype] for dtype in dtypes)
    print(f"training: {BATCH / ours:.1f} pairs/s, the peer at best {BATCH / best:.1f}: {best / ours:.2f}x")
    return ours


def methods(name: str, documents: list[Document], step_seconds: float) -> None:
    """Times just what each method adds, since whole steps differ by less than their noise."""
    embedder = load_embedder(name)
    estimator = bm25_estimator(embedder, [document.docstring for document in documents])
    vectors = jax.random.normal(jax.random.key(0), (2, BATCH, embedder.encoder.width))
    identities = np.arange(2 * BATCH).reshape(-1, 2)
    key = jax.random.key(1)

    def runner(
        soft: SoftSettings | None = None, augment: AugmentSettings | None = None
    ) -> Callable[[], object]:
        settings = LossSettings(similarity="dot", batch_size=BATCH, soft=soft, augment=augment)
        gradient = jax.jit(jax.grad(Objective(settings).__call__))
        estimate = estimator if soft else lambda *_: None

        def run() -> object:
            rows = np.arange(BATCH)
            return gradient(vectors, identities, estimate(rows, rows), key).block_until_ready()

        return run

    runners = {"InfoNCE": runner(), "BM25 weights": runner(soft=SoftSettings(estimator="bm25"))}
    for method in ("mix", "gaussian"):
        runners[f"{method} augmentation"] = runner(augment=AugmentSettings(method=method))
    seconds = measure.race(runners, 30)
    alone = seconds.pop("InfoNCE")
    shares = [f"{label}: {(each - alone) / step_seconds:.2%} of a step" for label, each in seconds.items()]
    print("; ".join(shares))


def memory(name: str, dtype: str) -> None:
    command = ["-m", "benchmarks.dense", "--model", name, "--dtypes", dtype, "--only-steps-of"]
    _, small = measure.run_alone(*command, 64)
    _, large = measure.run_alone(*command, 1024)
    ratio = large / small
    print(f"host memory: {small:.2f} GiB at batch 64, {large:.2f} at 1,024 in 16 chunks: {ratio:.2f}x")


def main() -> None:
    parser = measure.parser(__doc__, MINILM)
    parser.add_argument("--only-steps-of", type=int, metavar="SIZE", help="take two steps at this batch size")
    parser.add_argument("--only-encoding", action="store_true")
    measure.add_dtypes(parser)
    options = parser.parse_args()
    documents = standard_library(2048)
    logging.disable(logging.WARNING)
    if size := options.only_steps_of:
        batching = {"train.batch_size": size, "train.accumulation": size // BATCH}
        step = our_step(options.model, documents, options.dtypes[-1], **batching)
        losses = [step(), step()]
        sys.exit(0 if np.isfinite(losses).all() else 1)
    name = str(measure.model_path(options.model, [document.code for document in documents], "codebert"))
    if not options.only_encoding:
        memory(name, options.dtypes[-1])
    device = measure.torch_device()
    encoding(name, documents, device, options.dtypes)
    if options.only_encoding:
        return
    step_seconds = training(name, documents, device, options.dtypes)
    methods(name, documents, step_seconds)


if __name__ == "__main__":
    main()

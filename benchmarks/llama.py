"""A Llama against PyTorch transformers: tokens sampled a second, and tokens fine-tuned on a second."""

import argparse
import functools
import itertools
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import jax
import numpy as np

from benchmarks.common.corpora import standard_library
from codedsi_jax.generation.gift.tune import CompletionTask, Example
from codedsi_jax.generation.local import Dialect
from codedsi_jax.generation.settings import GeneratorSettings, GiftSettings
from codedsi_jax.models.llama.checkpoint import load_llama
from codedsi_jax.models.llama.sampling import Job, Sampler
from codedsi_jax.parallel.mesh import make_mesh
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import load_values
from codedsi_jax.training.trainer import Trainer

BATCH = 16
SAMPLES_A_PROMPT = 4
NEW_TOKENS = 64
LONGEST = 256
Runner = Callable[[], object]


def our_sampling(folder: Path, prompts: list[list[int]], dtype: str) -> Runner:
    model = load_llama(folder, dtype, dtype)
    mesh = make_mesh(GeneratorSettings(batch_size=BATCH), jax.devices()[:1])
    sampler = Sampler(model, mesh, BATCH)
    jobs = [Job(tuple(prompt), (0, n), NEW_TOKENS) for prompt in prompts for n in range(SAMPLES_A_PROMPT)]
    return lambda: list(sampler(jobs, 1.0, 0.9, lambda _: False))


def peer_sampling(folder: Path, prompts: list[list[int]], dtype: str, device: str) -> Runner:
    """No sample ends early on either side, so taking the next sample into a free slot earns us nothing."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype)).to(device)
    rows = [torch.tensor(each) + 1 for each in prompts]  # So that only the padding is 0.
    token_BxL = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side="left").to(device)
    options = {
        "do_sample": True,
        "top_p": 0.9,
        "top_k": 0,
        "num_return_sequences": SAMPLES_A_PROMPT,
        "pad_token_id": 0,
    }
    options |= {"max_new_tokens": NEW_TOKENS, "min_new_tokens": NEW_TOKENS}

    def sample() -> object:
        mask_BxL = (token_BxL > 0).long()
        return model.generate((token_BxL - 1).clamp(0), attention_mask=mask_BxL, **options).tolist()

    return sample


def our_training(folder: Path, examples: list[Example], dtype: str, size: int) -> Runner:
    overrides = {"train": {"batch_size": size, "dtype": dtype, "steps": 1000}}
    settings = read(GiftSettings, load_values("gift", overrides))
    task = CompletionTask(examples, settings, 1)
    mesh = make_mesh(settings.train, jax.devices()[:1])
    trainer = Trainer(load_llama(folder, dtype), task, settings.train, mesh)
    counter = itertools.count()
    return measure.round_of(lambda: trainer.step(next(counter)).loss, len(examples) // size)


def peer_training(folder: Path, examples: list[Example], dtype: str, size: int, device: str) -> Runner:
    """An epoch: shuffled examples padded to the batch's longest, autocast, clipping and fused AdamW."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
    rng = np.random.default_rng(0)

    def padded(rows: list[list[int]], value: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, value).to(device)

    def epoch() -> float:
        for numbers in rng.permutation(len(examples)).reshape(-1, size):
            part = [examples[n] for n in numbers]
            labels = padded([[-100] * prompt + tokens[prompt:] for tokens, prompt in part], -100)
            with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
                loss = model(padded([tokens for tokens, _ in part], 0), labels=labels, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return epoch


def compare(part: str, ours: Runner, peers: dict[str, Runner], tokens: int) -> None:
    seconds = measure.race(peers | {"ours": ours})
    rate = {name: tokens / each for name, each in seconds.items()}
    own = rate.pop("ours")
    theirs = ", ".join(f"{value:.0f} in {name}" for name, value in rate.items())
    ratio = own / max(rate.values())
    print(f"{part}: {own:.0f} tokens/s; PyTorch {theirs}: {ratio:.2f}x its best", flush=True)


def memory(part: str, folder: Path, options: argparse.Namespace) -> None:
    flags = ["--model", folder, "--parts", part, "--dtypes", options.dtypes[-1]]
    flags += ["--batch-size", options.batch_size, "--steps", options.steps]
    _, peak = measure.run_alone("-m", "benchmarks.llama", "--only-ours", *flags)
    print(f"  peak memory: {peak:.2f} GiB")


def main() -> None:
    parser = measure.parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--parts", nargs="+", default=["sampling", "training"])
    parser.add_argument("--batch-size", type=int, default=8, help="in training")
    parser.add_argument("--steps", type=int, default=3, help="in each timed round")
    parser.add_argument("--only-ours", action="store_true", help=argparse.SUPPRESS)
    measure.add_dtypes(parser)
    options = parser.parse_args()
    documents = standard_library(1000)
    folder = measure.model_path(options.model, [each.code for each in documents], "llama")
    size = options.batch_size
    dialect = Dialect(folder)
    pairs = (dialect.example(f'"""\n{each.docstring}\n"""', f"\n{each.code}") for each in documents)
    examples = [each for each in pairs if len(each[0]) <= LONGEST][: size * options.steps]
    prompts = [dialect.encode((("user", each.docstring),)) for each in documents[: BATCH // SAMPLES_A_PROMPT]]
    for part in options.parts:
        if part == "sampling":
            ours = our_sampling(folder, prompts, options.dtypes[-1])
            peer = functools.partial(peer_sampling, folder, prompts)
            tokens = BATCH * NEW_TOKENS
        else:
            ours = our_training(folder, examples, options.dtypes[-1], size)
            peer = functools.partial(peer_training, folder, examples, size=size)
            tokens = sum(len(each) for each, _ in examples)
        if options.only_ours:
            ours()
            continue
        device = measure.torch_device()
        peers = {dtype: peer(dtype, device=device) for dtype in options.dtypes}
        compare(part, ours, peers, tokens)
        del ours, peers
        if device == "cpu":
            memory(part, folder, options)


if __name__ == "__main__":
    main()

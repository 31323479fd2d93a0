"""`gift check` against a bare interpreter's start, and CSSim's pairs a second."""

import argparse
import concurrent.futures
import itertools
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.common import measure
from codedsi_jax import cssim, read_corpus
from codedsi_jax.generation.gift.check import verdicts
from codedsi_jax.generation.gift.problems import read_problems
from codedsi_jax.generation.sandbox import PASSED, Sandbox
from codedsi_jax.generation.settings import SandboxSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds humaneval/ and mbpp/")
    data = parser.parse_args().data
    sandbox = Sandbox(SandboxSettings())
    logging.disable(logging.INFO)
    for name in ("mbpp/sanitized-mbpp.json", "humaneval/HumanEval.jsonl.gz"):
        attempts = [(each, each.reference) for each in read_problems(str(data / name))]
        print(f"{name}: {verdicts(attempts, sandbox).count(PASSED)} of {len(attempts)} references pass")

    def start(*flags: str) -> None:
        command = [os.path.realpath(sys.executable), *flags, "-c", "pass"]
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(subprocess.check_call, [command] * len(attempts)))

    peers = {"python -c pass": start, "python -S -c pass": lambda: start("-S")}
    seconds = measure.race(peers | {"ours": lambda: verdicts(attempts, sandbox)})
    ratios = ", ".join(f"{seconds['ours'] / seconds[name]:.2f}x `{name}`" for name in peers)
    print(f"checking HumanEval: {len(attempts) / seconds['ours']:.0f} samples/s; its time is {ratios}")

    codes = [each.code for each in read_corpus(f"mbpp:{data / 'mbpp'}")]
    begun = time.process_time()
    for first, second in itertools.pairwise([*codes, codes[0]]):
        cssim(first, second)
    rate = len(codes) / (time.process_time() - begun)
    print(f"CSSim: {rate:.1f} pairs/s on one core, over {len(codes)} MBPP pairs")


if __name__ == "__main__":
    main()

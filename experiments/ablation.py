"""What each part of `generative` adds, on a corpus of which four fifths give their docstrings.

Every stage reads the code alone, with no name, and is asked the other docstrings with a beam of 10.
"""

import dataclasses
import functools
import sys

from benchmarks.common.corpora import multilingual_pool
from benchmarks.common.trials import Trials, parser
from codedsi_jax.cli.options import split_overrides
from codedsi_jax.storage.digests import json_digest
from experiments.training_pays import ALONE, DEPTH, NARROW, T5, Row, measure, without_names

DEEP = {"docids.symbols": 10}
NO_STEP = {"train.steps": 0}
SHORT_T5 = {"pseudo.count": 4, "train.steps": 100, "train.validations": 1}
STAGES = {
    "Code vectors, ten symbols a level": Row("tree", at_build=DEEP | {"dsi.query_weight": 0}),
    "+ pseudo-queries' vectors": Row("tree", at_build=DEEP),
    "+ wide docids, which makes `tree`": Row("tree"),
    "+ prefixes trained on pseudo-queries": Row("generative"),
    "`tree` + a map fitted to real queries": Row("generative", True, at_build=NO_STEP),
    "+ prefixes and backbone trained, which makes `generative`": Row("generative", True),
    "t5-small, ten symbols a level, no gradient step": Row(T5, at_build=SHORT_T5 | NO_STEP | DEEP),
    "+ wide docids": Row(T5, at_build=SHORT_T5 | NO_STEP),
    "+ 100 steps": Row(T5, at_build=SHORT_T5),
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("corpus", help="what experiments.six_languages writes")
    arguments.add_argument("--size", type=int, default=10_000, help="how many functions are indexed")
    arguments.add_argument(
        "--stages", type=int, nargs="+", default=range(len(STAGES)), help="their numbers, from 0"
    )
    rest, overrides = split_overrides(sys.argv[1:])
    options = arguments.parse_args(rest)
    trials = Trials(options.out)
    documents = without_names(multilingual_pool(options.corpus, options.size))
    print(f"| Held-out MRR@{DEPTH}, pool {options.size} | Alone | With lexical planning |")
    for number in options.stages:
        name, stage = list(STAGES.items())[number]
        cells = []
        for at_search in (NARROW | ALONE, NARROW):
            row = dataclasses.replace(stage, at_search=at_search)
            job = functools.partial(measure, trials, documents, 4 * options.size // 5, row, overrides)
            label = f"ablation {json_digest([name, options.corpus, options.size, at_search, overrides])[:16]}"
            cells.append(f"{trials.get(label, job)['mrr']:.1f} |")
        print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    main()

"""`codedsi update` on the default preset against a rebuild: held-out MRR, and time."""

import functools

from benchmarks.common.corpora import TEST_PACKAGES, package, sample
from benchmarks.common.trials import Trials, parser
from codedsi_jax import Document


def one_update(trials: Trials, documents: list[Document]) -> dict[str, dict[str, float]]:
    """Of 2,000 functions, 100 go and 200 come."""
    old = documents[100:2000]
    new = documents[2000:]

    def figures(preset: str | None) -> dict[str, float]:
        seconds = trials.timed(old + new, preset)["seconds"]
        return {
            "seconds": seconds,
            "MRR, old": trials.scores(old)["mrr"],
            "MRR, new": trials.scores(new)["mrr"],
        }

    rebuild = figures("tree")
    trials.build(documents[:2000], "tree")
    return {"rebuild": rebuild, "update": figures(None)}


def twenty_updates(trials: Trials, documents: list[Document]) -> dict[str, dict[str, float]]:
    """Functions come in the order of their paths, so each update brings a part of the code that is new."""
    documents = sorted(documents, key=lambda each: each.id)
    half = len(documents) // 2
    trials.build(documents[:half], "tree")
    for step in range(1, 21):
        trials.update(documents[: half + step * half // 20])
    updated = trials.scores(documents)["mrr"]
    trials.build(documents, "tree")
    return {"rebuild": {"MRR": trials.scores(documents)["mrr"]}, "update": {"MRR": updated}}


def main() -> None:
    trials = Trials(parser(__doc__).parse_args().out)
    documents = sample([each for name in TEST_PACKAGES for each in package(name)], 2200)
    for experiment in (one_update, twenty_updates):
        label = experiment.__name__.replace("_", " ")
        for name, figures in trials.get(label, functools.partial(experiment, trials, documents)).items():
            print(f"{label}, {name}:", "; ".join(f"{key} {value:.1f}" for key, value in figures.items()))


if __name__ == "__main__":
    main()

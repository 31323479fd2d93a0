"""Fits the weights of the ranking that knows a repository, and measures it beside semble's published figures.

The weights are fitted on the validation repositories alone. The table uses those that the package has.
"""

import itertools
from pathlib import Path

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import numpy as np
import sklearn.linear_model

from benchmarks.common.repositories import TEST, VALIDATION, Repository
from benchmarks.common.trials import Trials, parser
from codedsi_jax import Index, build_index, open_index
from codedsi_jax.search import repository as stage

METHOD_ALONE = {"search.repository": False, "search.name_lookup": False}
CANDIDATES = 100
# The pairs reward finding files alone. At their fitted size, the weights would bury the right function,
# and any test or page of docs.
SHARE = 0.5
COMMIT = "commit"  # The kind of query that is a commit's subject. All others are semble's.


def differences(folder: Path, repository: Repository) -> tuple[np.ndarray, np.ndarray]:
    """Each right file's best hit, less each wrong file's: in score and signals. And each pair's weight."""
    index = open_index(folder, overrides=METHOD_ALONE)
    documents = index._documents
    number_of = {document.id: number for number, document in enumerate(documents)}
    commits = sum(query["kind"] == COMMIT for query in repository.queries)
    found = index.search_many([query["text"] for query in repository.queries], CANDIDATES)
    rows = []
    weights = []
    for query, hits in zip(repository.queries, found, strict=True):
        ranking = [(number_of[hit.document.id], hit.score) for hit in hits]
        candidates = stage.candidates(query["text"], ranking, documents.catalog, documents.get)
        feature_CxZ = np.column_stack([candidates.score_C, candidates.signal_CxZ])
        _, best_I = np.unique(candidates.file_C, return_index=True)
        right = [
            n
            for n in best_I
            if any(repository.is_in(hits[n].document, target) for target in query["targets"])
        ]
        pairs = list(itertools.product(right, np.setdiff1d(best_I, right)))
        rows += [feature_CxZ[first] - feature_CxZ[second] for first, second in pairs]
        # A repository's two kinds of query count alike, and so do all queries of a kind.
        of_its_kind = commits if query["kind"] == COMMIT else len(repository.queries) - commits
        weights += [1 / (len(pairs) * of_its_kind) for _ in pairs]
    return np.array(rows), np.array(weights)


def fitted(pair_differences: np.ndarray, pair_weights: np.ndarray) -> dict[str, float]:
    """By logistic regression on pairs. The method's own score gets the weight 1."""
    model = sklearn.linear_model.LogisticRegression(fit_intercept=False, C=100)
    labels = np.repeat([1, 0], len(pair_weights))
    model.fit(np.concatenate([pair_differences, -pair_differences]), labels, np.tile(pair_weights, 2))
    of_score, *of_signals = model.coef_[0].tolist()
    weights = [SHARE * each / of_score for each in of_signals]
    return {name: round(weight, 2) for name, weight in zip(stage.WEIGHTS, weights, strict=True)}


def means(index: Index, repository: Repository) -> list[float]:
    """NDCG on semble's queries, and on the commits' subjects."""
    score_Q = repository.ndcg(index)
    is_commit_Q = np.array([query["kind"] == COMMIT for query in repository.queries])
    return [score_Q[~is_commit_Q].mean(), score_Q[is_commit_Q].mean()]


def print_table(names: tuple[str, ...], repositories: dict[str, Repository], indexes: Path) -> None:
    print("| Repository | Pool | semble | Ours | Stage off | Commits: ours | Commits: stage off |")
    rows = []
    for name in names:
        index = open_index(indexes / name)
        ours = means(index, repositories[name])
        without = means(
            open_index(indexes / name, overrides={"search.repository": False}), repositories[name]
        )
        rows.append([repositories[name].semble, ours[0], without[0], ours[1], without[1]])
        print(f"| {name} | {len(index):,} |", *(f"{figure:.3f} |" for figure in rows[-1]), flush=True)
    print("| Mean | |", *(f"{figure:.3f} |" for figure in np.mean(rows, axis=0)))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path, help="holds repositories.json and the archives")
    arguments.add_argument("--validation", action="store_true", help="leave the test repositories alone")
    options = arguments.parse_args()
    trials = Trials(options.out)
    groups = [VALIDATION] if options.validation else [VALIDATION, TEST]
    repositories = {}
    for name in itertools.chain(*groups):
        repositories[name] = Repository.unpacked(options.data, name, measure.SCRATCH)
        build_index(repositories[name].root, trials.indexes / name)
    parts = [differences(trials.indexes / name, repositories[name]) for name in VALIDATION]
    print("Fitted:", fitted(*map(np.concatenate, zip(*parts, strict=True))))
    print("In use:", stage.WEIGHTS)
    for names in groups:
        print_table(names, repositories, trials.indexes)


if __name__ == "__main__":
    main()

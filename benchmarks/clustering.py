"""GaussianMixture's fits of a large table against scikit-learn's, and its search against mclust's.

python benchmarks/clustering.py [--blanks | TABLE.csv ...]

A table has a header and numeric columns, and a column called "label" is left out. Tables need Rscript on the
PATH, with the package mclust.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.mixture
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import gmmnet

ROWS, COLUMNS, COMPONENTS, SEEDS = 100_000, 16, 32, 5
KINDS = ("round, far apart", "round, overlapping", "stretched", "stretched, uneven", "no clusters")
MCLUST = """suppressMessages(library(mclust)); given <- commandArgs(TRUE); runs <- as.integer(given[2]);
X <- read.csv(given[1]); X$label <- NULL; fit <- Mclust(X[1:30, ], verbose = FALSE);
spent <- system.time(for (run in 1:runs) fit <- Mclust(X, verbose = FALSE));
cat(fit$modelName, fit$G, sprintf("%.4f", -fit$bic), sum(spent[1:2]) / runs)""".replace("\n", " ")


def generated(kind: str) -> np.ndarray:
    generator = np.random.default_rng(1)
    shares = generator.dirichlet(np.full(COMPONENTS, 2)) if "uneven" in kind else None
    members, rows = generator.choice(COMPONENTS, ROWS, p=shares), generator.normal(size=(ROWS, COLUMNS))
    for cluster in range(COMPONENTS) if "stretched" in kind else ():
        rows[members == cluster] @= generator.normal(size=(COLUMNS, COLUMNS)) / np.sqrt(COLUMNS)
    spread = dict(zip(KINDS, (6, 1, 3, 2, 0), strict=True))[kind]
    return rows + spread * generator.normal(size=(COMPONENTS, COLUMNS))[members]


def timed(work, *arguments):
    began = time.process_time()
    result = work(*arguments)
    return time.process_time() - began, result


def whole_fits(kind: str) -> str:
    rows, results = generated(kind), []
    for seed in range(SEEDS):
        for maker in (gmmnet.GaussianMixture, sklearn.mixture.GaussianMixture):
            seconds, model = timed(maker(COMPONENTS, random_state=seed).fit, rows)
            results.append((seconds, model.score(rows)))
    (ours, our_score), (theirs, their_score) = np.reshape(results, (SEEDS, 2, 2)).mean(axis=0)
    return (
        f"| {kind} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} | {our_score:.4f} | {their_score:.4f} |"
    )


def mclust(path: Path) -> tuple[str, float, float]:
    """Its choice, its BIC in scikit-learn's sign, and its mean CPU seconds."""
    said = subprocess.run(
        ["Rscript", "-e", MCLUST, path, str(SEEDS)], capture_output=True, text=True, check=True
    )
    model, count, bic, seconds = said.stdout.split()
    return f"{model}, {count}", float(bic), float(seconds)


def search(rows: np.ndarray, seed: int = 0) -> gmmnet.GaussianMixture:
    return gmmnet.GaussianMixture("auto", covariance_type="auto", random_state=seed).fit(rows)


def searches(path: Path) -> str:
    """The BIC is the worst over the seeds."""
    rows = pd.read_csv(path).drop(columns="label", errors="ignore").to_numpy(float)
    search(rows[:30])  # imports what it needs
    seconds, models = zip(*(timed(search, rows, seed) for seed in range(SEEDS)), strict=True)
    worst = max(models, key=lambda model: model.bic(rows))
    choice, bic, peer_seconds = mclust(path)
    ours = f"{worst.covariance_type_}, {worst.n_components_} | {worst.bic(rows):.2f}"
    times = f"{np.mean(seconds):.2f} | {np.mean(seconds) / peer_seconds:.2f}"
    return f"| {path.stem} | {ours} | {choice} | {bic:.2f} | {times} |"


def with_blanks(kind: str) -> str:
    """Four clusters in 5,000 rows of 50 columns, whole and with 40% of the cells blank."""
    generator = np.random.default_rng(0)
    members, rows = generator.integers(4, size=5000), generator.normal(size=(5000, 50))
    shared = np.eye(50) + (kind == "tied") * generator.normal(size=(50, 50)) / 7
    for cluster in range(4):
        rows[members == cluster] @= generator.normal(size=(50, 50)) / 7 if kind == "full" else shared
    rows += generator.normal(size=(4, 50))[members]
    blanked = np.where(generator.random(rows.shape) < 0.4, np.nan, rows)
    for each in rows, blanked:
        gmmnet.GaussianMixture(2, n_init=9, tol=1e9).fit(each)  # compiles the kernels
    (whole, _), (seconds, model) = timed(search, rows), timed(search, blanked)
    index = adjusted_rand_score(members, model.predict(blanked))
    return f"| {kind} | {whole:.1f} | {seconds:.1f} | {seconds / whole:.1f} | {index:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path, nargs="*", help="search these, in place of the large fits")
    parser.add_argument("--blanks", action="store_true", help="time the search with blanks and without")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # which gmmnet reads at each call
    with threadpool_limits(1):
        if options.blanks:
            print("| clusters | seconds | with blanks | ratio | Rand index with blanks |")
            lines = map(with_blanks, ("round", "tied", "full"))
        elif options.tables:
            print("| table | choice | BIC | mclust's choice | its BIC | seconds | share of mclust's |")
            lines = map(searches, options.tables)
        else:
            gmmnet.GaussianMixture(COMPONENTS).fit(generated(KINDS[0]))  # compiles the kernels
            print("| clusters | seconds | scikit-learn's | ratio | mean log-likelihood | scikit-learn's |")
            lines = map(whole_fits, KINDS)
        for line in lines:
            print(line, flush=True)


if __name__ == "__main__":
    main()

"""How much a fit to few rows depends on its seed, and how often it is sure and wrong.

    python benchmarks/small_tables.py TABLE [TABLE ...]

A TABLE is a folder as accuracy.py reads it. A sample of its training rows is fitted, and the rest judge it.
"""

import argparse
import logging
from pathlib import Path

import numpy as np

import gmmnet
from accuracy import splits

STEADY_ROWS, SURE_ROWS, SEEDS, SURE = 150, 30, 10, 0.999


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", type=Path, nargs="+")
    logging.disable(logging.WARNING)
    deviations, mistakes = [], []
    for table in parser.parse_args().tables:
        part, errors = splits(table, is_folded=True)[0], []
        X, y = part.X, part.y
        order = np.random.default_rng(0).permutation(len(y))
        for seed in range(SEEDS):
            few, rest = np.split(order, [STEADY_ROWS])
            model = gmmnet.MixtureClassifier(random_state=seed).fit(X.iloc[few], y[few])
            errors.append(100 * (1 - model.score(X.iloc[rest], y[rest])))
            few, rest = np.split(np.roll(order, SURE_ROWS * seed), [SURE_ROWS])
            model.fit(X.iloc[few], y[few])
            is_sure = (model.predict_proba(X.iloc[rest]).max(axis=1) > SURE) & np.isin(y[rest], y[few])
            mistakes += [*(model.predict(X.iloc[rest]) != y[rest])[is_sure]]
        deviations.append(np.std(errors))
        print(f"{table.name}: error {np.mean(errors):.1f}%, deviation {deviations[-1]:.2f}")
    print(f"Mean deviation: {np.mean(deviations):.2f}")
    print(f"Of {len(mistakes)} answers at over {SURE:.1%} from {SURE_ROWS} rows, {sum(mistakes)} are wrong.")


if __name__ == "__main__":
    main()

"""How much of the distance the margin proves, what counterfactuals find, and what drift names.

    python benchmarks/decisions.py TABLE..

Each TABLE is a folder with train.csv and test.csv: a header, and the label last. Times are CPU time.
"""

import argparse
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import gmmnet

MARGIN_ROWS, COUNTERFACTUAL_ROWS = 200, 50
COMMON_SHARE = 0.01  # of the training rows, from which a level is respelt


def margins(model: gmmnet.Mixture, rows: pd.DataFrame, deviations: pd.Series) -> None:
    start = time.process_time()
    found = model.robustness(rows, deviations.to_dict())
    each = 1000 * (time.process_time() - start) / len(rows)
    least, tenth, median = np.quantile(found.radius / found.distance, [0, 0.1, 0.5])
    print(f"  proved share: median {median:.2f}, tenth {tenth:.2f}, least {least:.2f}; {each:.1f} ms a row")


def counterfactuals(model: gmmnet.Mixture, rows: pd.DataFrame) -> None:
    model.counterfactual(rows[:3])  # which builds any kernel
    start = time.process_time()
    others = model.counterfactual(rows)
    each = 1000 * (time.process_time() - start) / len(rows)
    found = model.predict(others) != model.predict(rows)
    outliers = model.outlier(others)[found].mean()
    print(f"  two cells: found {found.mean():.0%}, of which outliers {outliers:.0%}; {each:.0f} ms a row")


def planted_changes(name: str, train: pd.Series, test: pd.Series, is_level: bool) -> Iterator[pd.Series]:
    yield pd.Series(np.nan, test.index, name=name)
    if is_level:
        shares = train.value_counts() / len(train)
        for level in shares.index[shares >= COMMON_SHARE][[0, -1]]:
            yield test.replace(level, f"{level} respelt")
    elif train.std() > 0:
        yield from (test + sign * train.std() / 2 for sign in (1, -1))


def drift(model: gmmnet.Mixture, train: pd.DataFrame, test: pd.DataFrame) -> None:
    right = [
        gmmnet.drift(model, test.assign(**{name: cells})).drifted == [name]
        for name in model.columns or ()
        for cells in planted_changes(name, train[name], test[name], name in model.levels)
    ]
    named = gmmnet.drift(model, test).drifted
    print(f"  drift: names {named} in the test rows, and just the right one in {sum(right)} of {len(right)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path, metavar="TABLE")
    logging.getLogger("gmmnet").setLevel(logging.ERROR)
    for folder in parser.parse_args().tables:
        train, test = (pd.read_csv(folder / name) for name in ("train.csv", "test.csv"))
        model = gmmnet.MixtureClassifier().fit(train.iloc[:, :-1], train.iloc[:, -1]).mixture_
        print(f"{folder.name}: {model!r}", flush=True)
        rows = test.sample(min(MARGIN_ROWS, len(test)), random_state=0)
        with threadpool_limits(1):
            if numbers := [name for name in model.columns or () if name not in model.levels]:
                margins(model, rows, train[numbers].std())
            counterfactuals(model, rows[:COUNTERFACTUAL_ROWS])
        drift(model, train, test)


if __name__ == "__main__":
    main()

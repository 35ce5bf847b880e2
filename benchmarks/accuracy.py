"""Error, log-loss and fit time of gmmnet's defaults beside CatBoost, LightGBM and scikit-learn's classifiers.

    python benchmarks/accuracy.py FOLDER [FOLDER ...]

A FOLDER holds one folder for each table, with train.csv and test.csv, which may be gzipped: a header, numbers
or text, and the label last. With --folds the test rows are never read, which is the way to judge a change.
Times are the processor's, so set OMP_NUM_THREADS=1 to compare them on one thread.
"""

import argparse
import itertools
import json
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import gmmnet

BLANK_SHARE = 0.1
ERROR, LOG_LOSS, SECONDS = "Error, %", "Log-loss", "Fit time, s"
BLANK_ERROR = f"Error with {BLANK_SHARE:.0%} of test cells blank, %"
PROMISES = "Share of rows, %"
# In a geometric mean, one table that is all but solved would otherwise count for more than the rest.
FLOORS = {ERROR: 0.5, BLANK_ERROR: 0.5, LOG_LOSS: 0.02, SECONDS: 0.01}
FOLDS = 5
ENOUGH_HELD_OUT = 700  # rows, after which no further fold is fitted

Figures = dict[str, float]


class MixturePerClass(ClassifierMixin, BaseEstimator):
    """What scikit-learn's users write by hand: a mixture for each class, of 1 to 5 components by BIC."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "MixturePerClass":
        self.classes_, self.counts_ = np.unique(y, return_counts=True)
        self.mixtures_ = [self._lowest_bic(X[y == label]) for label in self.classes_]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = np.column_stack([mixture.score_samples(X) for mixture in self.mixtures_])
        return self.classes_[(scores + np.log(self.counts_)).argmax(axis=1)]

    @staticmethod
    def _lowest_bic(rows: np.ndarray) -> GaussianMixture:
        fitted = [GaussianMixture(count, random_state=0).fit(rows) for count in range(1, 6)]
        return min(fitted, key=lambda mixture: mixture.bic(rows))


def prepared(classifier: Any) -> Any:
    """For the peers that cannot take text or blank cells, and depend on the columns' units."""
    flags = (
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        make_column_selector(dtype_include="category"),
    )
    return make_pipeline(
        make_column_transformer(flags, remainder="passthrough"), SimpleImputer(), StandardScaler(), classifier
    )


class CatBoost:
    """At its defaults, and told which columns are text."""

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "CatBoost":
        from catboost import CatBoostClassifier

        self.texts = list(X.select_dtypes("category"))
        self.model = CatBoostClassifier(
            random_seed=0, thread_count=1, verbose=False, allow_writing_files=False, cat_features=self.texts
        ).fit(self._with_words(X), y)
        self.classes_ = np.asarray(self.model.classes_, str)
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict_proba(self._with_words(X))

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _with_words(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.assign(**{name: X[name].astype(object).fillna("").astype(str) for name in self.texts})


def lightgbm(**settings: Any) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(random_state=0, verbose=-1, n_jobs=1, **settings)


class TunedLightGBM:
    """Random settings are tried on three folds, with early stopping, until the time is up. Then a refit."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "TunedLightGBM":
        deadline, tried = time.process_time() + self.seconds, []
        for settings in self._settings():
            tried.append(self._judged(settings, X, y))
            if time.process_time() > deadline:
                break
        model = lightgbm(**min(tried, key=lambda pair: pair[0])[1]).fit(X, y)
        self.classes_, self.predict, self.predict_proba = model.classes_, model.predict, model.predict_proba
        return self

    @staticmethod
    def _settings() -> Iterator[dict[str, Any]]:
        rng = np.random.default_rng(0)
        yield {}
        while True:
            yield {
                "learning_rate": 10 ** rng.uniform(-1.5, -0.8),
                "num_leaves": int(2 ** rng.uniform(2, 6)),
                "min_child_samples": int(2 ** rng.uniform(1, 5.5)),
                "colsample_bytree": rng.uniform(0.4, 1),
                "subsample": rng.uniform(0.6, 1),
                "subsample_freq": 1,
                "reg_lambda": 10 ** rng.uniform(-2, 1),
            }

    @staticmethod
    def _judged(settings: dict[str, Any], X: pd.DataFrame, y: np.ndarray) -> tuple[float, dict[str, Any]]:
        from lightgbm import Dataset, cv, early_stopping

        classes, codes = np.unique(y, return_inverse=True)
        goal = {"objective": "multiclass", "num_class": len(classes)} if len(classes) > 2 else {}
        parameters = {"objective": "binary", "verbose": -1, "num_threads": 1, "seed": 0, **goal, **settings}
        curves = cv(
            parameters, Dataset(X, codes), 1000, nfold=3, callbacks=[early_stopping(20, verbose=False)]
        )
        losses = next(values for name, values in curves.items() if name.endswith("mean"))
        return losses[-1], settings | {"n_estimators": len(losses)}


# Each is given the seconds that gmmnet's fit took.
PEERS: dict[str, Callable[[float], Any]] = {
    "CatBoost": lambda _: CatBoost(),
    "LightGBM": lambda _: lightgbm(),
    "TunedLightGBM": TunedLightGBM,
    "HGB": lambda _: HistGradientBoostingClassifier(random_state=0),
    "SVC": lambda _: prepared(SVC()),
    "LDA": lambda _: prepared(LinearDiscriminantAnalysis()),
    "QDA": lambda _: prepared(QuadraticDiscriminantAnalysis(reg_param=0.01)),
    "BIC": lambda _: prepared(MixturePerClass()),
}


@dataclass(frozen=True)
class Split:
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray

    def figures(self, model: Any) -> Figures:
        began = time.process_time()
        model.fit(self.X, self.y)
        seconds = time.process_time() - began
        blanked = self.X_test.mask(np.random.default_rng(1).random(self.X_test.shape) < BLANK_SHARE)
        return {
            ERROR: self.error(model, self.X_test),
            LOG_LOSS: self.log_loss(model),
            BLANK_ERROR: self.error(model, blanked),
            SECONDS: seconds,
        }

    def error(self, model: Any, X_test: pd.DataFrame) -> float:
        return 100 * float(np.mean(model.predict(X_test) != self.y_test))

    def log_loss(self, model: Any) -> float:
        if not hasattr(model, "predict_proba"):
            return np.nan
        own = (model.predict_proba(self.X_test) * (model.classes_ == self.y_test[:, None])).sum(axis=1)
        return float(-np.log(own.clip(1e-7)).mean())

    def promises(self, model: gmmnet.MixtureClassifier, leaves_out: bool) -> Figures:
        """In percent, for a fitted model. The class that is left out is the second largest."""
        mixture, (labels, sizes) = model.mixture_, np.unique(self.y, return_counts=True)
        shares = {
            "certified": gmmnet.compile(mixture).certified(self.X_test).mean(),
            "flagged": mixture.outlier(self.X_test).mean(),
        }
        if leaves_out and len(labels) > 2:
            stranger = labels[np.argsort(-sizes, kind="stable")[1]]
            rest = clone(model).fit(self.X[self.y != stranger], self.y[self.y != stranger]).mixture_
            shares["flagged of a left-out class"] = rest.outlier(self.X_test[self.y_test == stranger]).mean()
        return {name: 100 * float(share) for name, share in shares.items()}


def splits(folder: Path, is_folded: bool) -> list[Split]:
    """The table's own split, or folds of its training rows."""
    parts = [
        pd.read_csv(next(folder.glob(f"{name}.csv*")), keep_default_na=False, na_values=[""])
        for name in (["train"] if is_folded else ["train", "test"])
    ]
    whole = pd.concat(parts, ignore_index=True)
    whole.columns = whole.columns.str.replace(r"\W", "_", regex=True)  # LightGBM refuses most punctuation
    X, y = whole.iloc[:, :-1], whole.iloc[:, -1].to_numpy(str)
    X = X.astype({name: "category" if X[name].dtype.kind not in "if" else float for name in X})
    pairs: Any = [np.split(np.arange(len(y)), [len(parts[0])])]
    if is_folded:
        folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(X, y)
        pairs = itertools.islice(folds, -(-ENOUGH_HELD_OUT * FOLDS // len(y)))
    return [Split(X.iloc[train], y[train], X.iloc[test], y[test]) for train, test in pairs]


def mean_figures(runs: list[Figures]) -> Figures:
    return {title: float(np.mean([run[title] for run in runs])) for title in runs[0]}


def peer_figures(name: str, parts: list[Split], seconds: float, cached: Path | None) -> Figures:
    if cached and cached.exists():
        return json.loads(cached.read_text())
    try:
        figures = mean_figures([part.figures(PEERS[name](seconds)) for part in parts])
    except ValueError:  # the peer refuses this table
        figures = dict.fromkeys(FLOORS, np.nan)
    if cached:
        cached.parent.mkdir(parents=True, exist_ok=True)
        cached.write_text(json.dumps(figures))
    return figures


def measure(folder: Path, options: argparse.Namespace) -> dict[tuple[str, str], float]:
    parts, mode = splits(folder, options.folds), "folds" if options.folds else "test"
    models = [
        gmmnet.MixtureClassifier(random_state=seed, **options.settings) for seed in range(options.seeds)
    ]
    ours = [part.figures(model) for part in parts for model in models]
    promises = parts[-1].promises(models[0], options.leave_out)
    results = {"gmmnet": mean_figures(ours)}
    for name in options.peers:
        cached = options.cache and options.cache / f"{folder.name}-{mode}-{name}.json"
        results[name] = peer_figures(name, parts, results["gmmnet"][SECONDS], cached)
    compared = {(title, name): figures[title] for title in FLOORS for name, figures in results.items()}
    return compared | {(PROMISES, name): share for name, share in promises.items()}


def warm_up() -> None:
    """Compile or load the kernels outside the timings."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(5000, 4)))
    X = X.mask(rng.random(X.shape) < BLANK_SHARE)
    gmmnet.MixtureClassifier().fit(X, np.nansum(np.floor(2 * X), axis=1) % 2).predict(X)


def summary(figures: pd.DataFrame, floor: float) -> str:
    floored = figures.clip(lower=floor)
    ratios = floored.rdiv(floored["gmmnet"], axis=0)
    rows = {
        "geometric mean": np.exp(np.log(floored).mean(skipna=False)),
        "gmmnet over it": np.exp(np.log(ratios).mean(skipna=False)),
        "at worst": ratios.max(),
    }
    return pd.concat([figures, pd.DataFrame(rows).T]).to_string(float_format="{:.3f}".format)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--folds", action="store_true", help="cross-validate on the training rows")
    parser.add_argument("--seeds", type=int, default=3, help="gmmnet's figures are means over this many")
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=["CatBoost", "LightGBM", "TunedLightGBM"]
    )
    parser.add_argument("--settings", type=json.loads, default={}, help='for gmmnet, as in {"tune": false}')
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' figures between runs")
    parser.add_argument("--leave-out", action="store_true", help="also fit without one class, and flag it")
    options = parser.parse_args()
    tables = [path.parent for folder in options.folders for path in sorted(folder.glob("*/train.csv*"))]
    if not tables:
        parser.error("no table's folder holds a train.csv")
    warnings.filterwarnings("ignore", module="sklearn")
    logging.disable()
    warm_up()
    results = pd.DataFrame({table.name: measure(table, options) for table in tables}).T
    for title, floor in FLOORS.items():
        print(f"{title}\n{summary(results[title], floor)}\n")
    print(f"{PROMISES}\n{results[PROMISES].to_string(float_format='{:.1f}'.format)}")


if __name__ == "__main__":
    main()

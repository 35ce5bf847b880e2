"""A made-up table whose label follows a known rule, and a quick model of it."""

from functools import cache

import numpy as np
import pandas as pd

from gmmnet import MixtureClassifier


def table(count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, count),
            "calls": rng.poisson(1.5, count),
            "spend": rng.lognormal(4, 0.6, count).round(2),
            "debt": np.where(rng.random(count) < 0.8, 0, rng.lognormal(7, 1, count)),
            "score": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
            "plan": rng.choice(["basic", "family", "pro"], count, p=[0.6, 0.37, 0.03]),
        }
    )
    risk = X.calls - 2.5 + 1.5 * (X.plan == "family") - (X.age - 50) / 20 + rng.logistic(0, 0.4, count)
    return X, np.where(risk > 0, "yes", "no")


@cache
def model():
    return MixtureClassifier(1, tune=False, shrinkage=1).fit(*table(3000, 0)).mixture_

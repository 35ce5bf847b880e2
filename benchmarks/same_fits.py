"""Prints a digest of a seeded fit for every goal. Run it on two commits and compare the output, to learn
which fits a change has moved.
"""

import hashlib
import logging
import time

import numpy as np
import pandas as pd

from gmmnet import GaussianMixture, MixtureClassifier, MixtureDensity


def tables(rows=400):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    plain = rng.exponential(size=(rows, 4)) @ rng.normal(size=(4, 4)) + y[:, None]
    dirty = np.where(rng.random(plain.shape) < 0.05, np.nan, plain)
    dirty[::97, 0] = -9999
    words = np.array([*"abcd"])[np.where(rng.random(rows) < 0.5, y, 3)]
    text = pd.DataFrame(dirty).add_prefix("x").assign(word=words)
    return y, {"plain": plain, "dirty": dirty, "text": text}, rng.normal(size=(rows, 70)) + 0.3 * y[:, None]


def main():
    logging.disable()
    y, narrow, wide = tables()
    goals = {
        "classifier": MixtureClassifier(max_components=4),
        "spherical": MixtureClassifier(2, covariance_type="spherical", priors="balanced"),
        "density": MixtureDensity(max_components=4),
        "contaminated": MixtureDensity(contaminated=True),
        "clusters": GaussianMixture(3, random_state=0),
        "searched": GaussianMixture(3, covariance_type="auto", random_state=0),
    }
    jobs = [(f"{goal} {name}", model, X) for goal, model in goals.items() for name, X in narrow.items()]
    jobs += [
        ("classifier wide", MixtureClassifier(1), wide),
        ("density wide", MixtureDensity(1), wide),
        ("budget", MixtureClassifier(max_bytes=500, dtype="int8", max_components=2), narrow["plain"]),
    ]
    began = time.process_time()
    for name, model, X in jobs:
        mixture = model.fit(X, y).mixture_
        parts = mixture.weights, mixture.means, mixture.covariances, np.float64(mixture.outlier_threshold)
        print(f"{name:20}", hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16])
    print(f"{time.process_time() - began:.1f} s")


if __name__ == "__main__":
    main()

"""Which backend runs, and on how many threads."""

import numpy as np
import pytest

import gmmnet
from fitting_tables import FAMILIES, blanked, fit, skewed_classes
from gmmnet.base.threads import in_order, thread_count


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_both_backends_fit_the_same_model(family, monkeypatch):
    X, y = skewed_classes(0)
    X, probabilities = blanked(X, 0.1), []
    for name in ("numpy", "simd"):
        monkeypatch.setenv("GMMNET_BACKEND", name)
        probabilities.append(fit(X, y, covariance_type=family, n_components=2).mixture.predict_proba(X))
    np.testing.assert_allclose(*probabilities, atol=0.01)  # the descent is in float32


def test_an_unknown_backend_is_refused(monkeypatch):
    monkeypatch.setenv("GMMNET_BACKEND", "fast")
    with pytest.raises(gmmnet.RefusalError, match="auto, numpy or simd"):
        gmmnet.Mixture([1], [[0]], [[1]]).predict([[0]])


@pytest.mark.parametrize(
    ("setting", "threads"), [("1", 1), ("3,1", 3), ("99", 8), ("0", 8), ("", 8), ("x", 8)]
)
def test_the_default_number_of_threads_heeds_omp_num_threads(setting, threads, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _process: range(8), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert (thread_count(None), thread_count(2), thread_count(-1)) == (threads, 2, 8)


def test_the_ordered_map_reads_little_ahead_and_can_be_nested():
    pieces = iter(range(1000))
    results = in_order(lambda piece: sum(in_order(abs, [piece, -1], 2)), pieces, 2)
    assert [next(results) for _ in range(3)] == [1, 2, 3]
    assert next(pieces) < 10

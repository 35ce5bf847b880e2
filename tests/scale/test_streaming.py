"""A stream, an array and a tensor give one model."""

import errno
import logging
import tempfile
import time
import tracemalloc

import numpy as np
import pytest

from fitted import PLAIN, assert_same_mixture, clustered_table, fit_array, fit_stream
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table import spill
from gmmnet.fitting.table.chunks import Chunk, Coded
from gmmnet.fitting.table.streaming import Stream

pytestmark = pytest.mark.usefixtures("small_sample")


class Reader:
    def __init__(self, table, size):
        self.table, self.size, self.passes = table, size, 0

    def __call__(self):
        self.passes += 1
        return (
            self.table.take(slice(start, start + self.size)) for start in range(0, len(self.table), self.size)
        )


def untidy_table():
    X, y = clustered_table(0, 4000)
    rng = np.random.default_rng(1)
    X[rng.random(X.shape) < 0.02], y[rng.random(4000) < 0.1] = np.nan, -1
    weights = rng.poisson(2.0, 4000) * (np.arange(4000) >= 400) / 2
    return Chunk(X, Coded(["oak", "fir", "elm"], y), weights, Coded(range(40), rng.integers(40, size=4000)))


@pytest.mark.parametrize("size", [1, 7, 100, 1000])
def test_an_ordered_stream_has_the_moments_of_the_whole(size):
    mixture = fit_stream(Reader(Chunk(np.arange(1000)[:, None]), size), Settings(1, **PLAIN)).mixture
    assert (mixture.means.item(), mixture.covariances.item()) == pytest.approx((499.5, 83333.25), rel=1e-12)


@pytest.mark.parametrize(
    "settings",
    [Settings(), *(Settings(2, family, **PLAIN) for family in ("full", "diag", "tied", "spherical"))],
    ids=lambda settings: f"{settings.n_components}-{settings.covariance_type}",
)
def test_streamed_em_equals_em_in_memory(settings):
    read = Reader(untidy_table(), 333)
    assert_same_mixture(fit_stream(read, settings).mixture, fit_array(read.table, settings).mixture)
    assert read.passes == 1


def test_threads_that_share_the_batches_change_no_bit_of_the_model():
    read = Reader(untidy_table(), 333)
    alone, shared = (fit_stream(read, Settings(2, **PLAIN, n_jobs=jobs)).mixture for jobs in (1, 2))
    assert np.array_equal(alone.means, shared.means)
    assert np.array_equal(alone.covariances, shared.covariances)


def test_float32_rows_are_summed_in_float64():
    read, settings = Reader(Chunk(clustered_table(0, 4000)[0].astype(np.float32)), 333), Settings(2, **PLAIN)
    assert_same_mixture(fit_stream(read, settings).mixture, fit_array(read.table, settings).mixture, 1e-11)


def test_the_final_em_is_a_fixed_point_of_the_whole_table_and_not_of_the_sample():
    X = np.random.default_rng(0).normal(size=(6000, 1)) + np.repeat([[0], [3]], 3000, axis=0)
    mixture = fit_stream(Reader(Chunk(X), 700), Settings(2, tol=1e-13, max_iter=500, **PLAIN)).mixture
    variances = mixture.covariances.ravel()
    shares = mixture.weights * np.exp(-((X - mixture.means.T) ** 2) / variances / 2) / np.sqrt(variances)
    shares /= shares.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(shares.T @ X / shares.sum(axis=0)[:, None], mixture.means, atol=1e-5)


def test_a_column_that_varies_only_outside_the_sample_is_modelled():
    X = np.column_stack([np.random.default_rng(0).normal(size=50_000), np.zeros(50_000)])
    X[31_415, 1] = 100
    mixture = MixtureDensity(1, shrinkage=0).fit(X).mixture_
    np.testing.assert_allclose(mixture.covariances[0], np.cov(X.T, bias=True), rtol=1e-9)


def test_spellings_of_one_class_are_pooled():
    table = Chunk(np.arange(1200.0)[:, None], Coded(["10", "2", "2.0"], np.repeat([0, 1, 2], 400)))
    fit = fit_stream(
        Reader(table, 100), Settings(1, **PLAIN), class_values=lambda labels: list(map(float, labels))
    )
    assert fit.mixture.classes.tolist() == [2, 10]
    np.testing.assert_allclose(fit.mixture.means, [[799.5], [199.5]])


def test_a_full_disk_costs_only_time(monkeypatch, caplog):
    def no_room(*_arguments, **_options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spill, "_IN_MEMORY_BYTES", 50_000)
    monkeypatch.setattr(tempfile, "TemporaryFile", no_room)
    read, settings = Reader(untidy_table(), 333), Settings(2, **PLAIN)
    with caplog.at_level(logging.INFO, "gmmnet"):
        mixture = fit_stream(read, settings).mixture
    assert_same_mixture(mixture, fit_array(read.table, settings).mixture)
    assert read.passes > 1
    assert "No space left" in caplog.text


def test_memory_does_not_grow_with_the_stream(monkeypatch):
    monkeypatch.setattr(spill, "_IN_MEMORY_BYTES", 1)
    settings = Settings(1, n_jobs=1)  # with threads, the peak depends on which batches happen to overlap

    def peak(chunks):
        rng = np.random.default_rng(0)
        tracemalloc.start()
        try:
            fit_stream(lambda: (Chunk(rng.normal(size=(5000, 8))) for _ in range(chunks)), settings)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # loads the kernels
    assert peak(50) < 1.1 * peak(5)


def test_threads_hold_two_batches_each_however_long_the_stream():
    measured, held = [], []

    def read():
        for count in range(1, 201):
            held.append(count - len(measured))
            yield Chunk(np.ones((3, 2)))

    def measure(batch):
        time.sleep(0.001)  # so that a reader which did not wait would run ahead
        measured.append(len(batch.rows))
        return len(batch.rows)

    assert Stream(read, {0: 0}).sum(measure, threads=2) == 600
    assert max(held) <= 4


def test_an_empty_stream_is_refused():
    with pytest.raises(RefusalError, match="no rows"):
        fit_stream(list, Settings())


def test_a_tensor_is_fitted_and_scored_as_an_array_is():
    torch = pytest.importorskip("torch")
    table = untidy_table()
    X, y = table.rows, np.where(table.labels.codes < 0, np.nan, table.labels.codes)
    tensor, labels, weights = (
        torch.tensor(X, requires_grad=True),
        torch.tensor(y),
        torch.tensor(table.weights),
    )
    expected = MixtureClassifier(2).fit(X, y, table.weights)
    model = MixtureClassifier(2).fit(tensor, labels, weights)
    assert_same_mixture(model.mixture_, expected.mixture_)
    for method in ("predict", "predict_proba", "predict_log_proba", "score_samples", "outlier"):
        found = getattr(model, method)(tensor)
        assert isinstance(found, torch.Tensor)
        np.testing.assert_allclose(found.numpy(), getattr(expected, method)(X), atol=1e-7)
    assert model.score(tensor, labels) == expected.score(X, y)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_only_the_sample_leaves_a_tensor(monkeypatch, dtype, method):
    torch = pytest.importorskip("torch")
    tensor = (torch.arange(20_000)[:, None] % 200).to(getattr(torch, dtype))
    sizes, to_host = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda self: sizes.append(self.numel()) or to_host(self))
    model = getattr(MixtureDensity(1, shrinkage=0), method)(tensor)
    assert (model.mixture_.means.item(), model.mixture_.covariances.item()) == pytest.approx(
        (99.5, 3333.25), 1e-5
    )
    assert 500 <= sum(sizes) < 600
    assert model.predict(torch.tensor([[100.0], [900.0]])).tolist() == [1, -1]

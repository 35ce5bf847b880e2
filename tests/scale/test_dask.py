"""Dask does the sums, on a real cluster of worker processes."""

import filecmp
import os
import signal
import socket
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gmmnet
from fitted import PLAIN, assert_same_mixture, clustered_table, fit_stream
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError, cli
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table import partitions, workers
from gmmnet.fitting.table.chunks import Chunk, Coded
from gmmnet.fitting.table.reservoir import SAMPLE_ROWS

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

ROWS = SAMPLE_ROWS + 30_000
pytestmark = pytest.mark.slow
X, y = clustered_table(0, ROWS)
NAMES = ["a", "b", "c"]
FIXED = {"n_components": 2, "tol": 1e-4, **PLAIN}


@pytest.fixture(scope="module")
def local_cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    # Even without a dashboard the scheduler serves HTTP, by default on every interface.
    with distributed.LocalCluster(**options, dashboard_address="127.0.0.1:0") as started:
        yield started


@pytest.fixture
def client(local_cluster):
    with distributed.Client(local_cluster) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected


@pytest.fixture(scope="module")
def in_memory():
    return MixtureClassifier(**FIXED).fit(X, y)


@pytest.fixture
def killed(client, monkeypatch):
    """Kills a worker that holds chunks, after the first pass of EM. Holds its process id afterwards."""
    victims, passes, add_up = [], [], partitions.Partitions.sum

    def sum_after_a_loss(source, measure, *threads):
        passes.append(measure)
        if len(passes) == 2:
            address = max((held := client.has_what()), key=lambda worker: len(held[worker]))
            assert held[address]
            victims.append(client.run(os.getpid, workers=[address])[address])
            os.kill(victims[0], signal.SIGKILL)
        return add_up(source, measure, *threads)

    monkeypatch.setattr(partitions.Partitions, "sum", sum_after_a_loss)
    return victims


def read():
    table = Chunk(X, Coded([0, 1, 2], y))
    return (table.take(slice(start, start + 7000)) for start in range(0, ROWS, 7000))


def test_an_array_on_a_cluster_gives_the_model_in_memory(client, in_memory):
    rows = da.from_array(X, chunks=(7000, 2))
    model = MixtureClassifier(**FIXED).fit(rows, da.from_array(y, chunks=31_000))
    assert_same_mixture(model.mixture_, in_memory.mixture_)
    for method in ("predict", "predict_proba", "predict_log_proba", "score_samples", "outlier"):
        lazy, expected = getattr(model, method)(rows), getattr(model, method)(X)
        assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, expected.shape, expected.dtype)
        np.testing.assert_allclose(lazy.compute(), expected, atol=1e-12)
    assert model.score(rows, y) == pytest.approx(np.mean(model.predict(X) == y))


@pytest.mark.filterwarnings("ignore:Sending large graph")  # the frame is made in this process
def test_an_untidy_frame_on_a_cluster_gives_the_model_in_memory(client):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(np.where(rng.random(X.shape) < 0.01, np.nan, X), columns=NAMES).assign(
        tree=pd.Series(np.array(["oak", "fir", "elm"])[y]).mask(rng.random(ROWS) < 0.1),
        weight=rng.poisson(2.0, ROWS) * (np.arange(ROWS) > 16_000),
        plot=rng.integers(50, size=ROWS),
        row=np.arange(ROWS),
    )
    frame = dd.from_pandas(table, npartitions=11)
    table, frame = table.query("row > 8000"), frame.query("row > 8000")  # leaves one partition empty
    found, expected = (
        MixtureClassifier(max_components=2).fit(data[NAMES], data["tree"], data["weight"], data["plot"])
        for data in (frame, table)
    )
    assert_same_mixture(found.mixture_, expected.mixture_)
    assert (found.mixture_.columns, found.mixture_.metadata["target"]) == (tuple(NAMES), "tree")
    np.testing.assert_array_equal(
        found.predict(frame[["tree", *NAMES[::-1]]]).compute(), found.predict(table)
    )
    assert found.score(frame, frame["tree"]) == pytest.approx(found.score(table, table["tree"]))


def test_collections_that_are_already_on_the_workers_are_fitted(client):
    frame = dd.from_pandas(pd.DataFrame(X[::20], columns=NAMES).assign(kind=y[::20]), npartitions=4)
    expected = MixtureClassifier(1, **PLAIN).fit(X[::20], y[::20]).mixture_
    held = frame.persist()
    for arguments in (
        lambda: (held[NAMES], held["kind"]),
        lambda: (frame[NAMES].persist(), frame["kind"].persist()),
        lambda: (frame[NAMES].to_dask_array().persist(), frame["kind"].to_dask_array().persist()),
        lambda: (da.from_array(X[::20], (900, 2)).persist(), da.from_array(y[::20], 700).persist()),
    ):
        assert_same_mixture(MixtureClassifier(1, **PLAIN).fit(*arguments()).mixture_, expected)


def test_a_fit_survives_the_loss_of_a_worker(killed, in_memory):
    model = MixtureClassifier(**FIXED).fit(da.from_array(X, chunks=(7000, 3)), y)
    assert len(killed) == 1
    assert_same_mixture(model.mixture_, in_memory.mixture_)


def test_the_command_sends_a_lost_worker_s_rows_again(client, killed, in_memory):
    fit = fit_stream(read, Settings(**FIXED), survey=partial(workers.dealt, client.scheduler.address))
    assert len(killed) == 1
    assert_same_mixture(fit.mixture, in_memory.mixture_)
    assert_same_mixture(fit_stream(read, Settings(**FIXED)).mixture, in_memory.mixture_)


def test_batches_are_mapped_by_workers_in_order_and_few_at_a_time(client):
    def slow_at_first(number):
        time.sleep(0.2 * (number == 0))
        return number, os.getpid()

    batches = iter(range(30))
    results = workers.ordered_map(client.scheduler.address, slow_at_first, batches)
    first = next(results)
    assert next(batches) == 4
    numbers, processes = zip(first, *results, strict=True)
    assert numbers == (*range(4), *range(5, 30))
    assert os.getpid() not in processes


def test_infinity_on_a_worker_is_refused_by_its_place_in_the_table(client):
    rows = X[:1000].copy()
    rows[777, 1] = np.inf
    with pytest.raises(RefusalError, match="row 777, column 'b'"):
        MixtureDensity().fit(dd.from_pandas(pd.DataFrame(rows, columns=NAMES), npartitions=4))
    with pytest.raises(RefusalError, match=r"partition 3: .* row 27, column 1"):
        MixtureDensity(1).fit(X[:100]).predict(da.from_array(rows, chunks=(250, 3))).compute()


def test_the_commands_give_the_same_files_on_a_cluster(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=NAMES).assign(kind=y).to_parquet("table.parquet", row_group_size=9000)
    for name, where in {"here": [], "there": ["--scheduler", client.scheduler.address]}.items():
        fit = ["fit", "table.parquet", "--target", "kind", "--components", "2", "--no-tune"]
        assert cli.run([*fit, "-o", f"{name}.gmmnet", *where]) == 0
        assert cli.run(["predict", "here.gmmnet", "table.parquet", "-o", f"{name}.csv", *where]) == 0
    assert_same_mixture(gmmnet.load("there.gmmnet"), gmmnet.load("here.gmmnet"))
    assert filecmp.cmp("there.csv", "here.csv", shallow=False)


@pytest.mark.parametrize("others", [["deck"], ["deck", "port"]])
def test_the_commands_carry_levels_to_a_cluster(client, tmp_path, monkeypatch, others):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X[::20], columns=NAMES).assign(kind=y[::20])
    levels = {"deck": [7, 0, 1], "port": ["S", "C", None]}
    table = table.assign(**{name: np.resize(levels[name], len(table)) for name in others})
    table.to_csv("table.csv", index=False)
    for name, where in {"here": [], "there": ["--scheduler", client.scheduler.address]}.items():
        fit = "fit table.csv --target kind --categorical deck --components 1 --no-tune"
        assert cli.run([*fit.split(), "-o", f"{name}.gmmnet", *where]) == 0
        assert cli.run(["predict", "here.gmmnet", "table.csv", "-o", f"{name}.csv", *where]) == 0
    here, there = gmmnet.load("here.gmmnet"), gmmnet.load("there.gmmnet")
    assert list(there.levels) == others
    np.testing.assert_allclose(there.log_joint(table), here.log_joint(table))
    assert filecmp.cmp("there.csv", "here.csv", shallow=False)
    lazy = dd.from_pandas(table, npartitions=3)
    found, expected = (gmmnet.evaluate(here, each, each["kind"]) for each in (lazy, table))
    assert found["log_loss"] == pytest.approx(expected["log_loss"])


def test_workers_with_another_version_are_refused(client, monkeypatch):
    monkeypatch.setattr(gmmnet, "__version__", "99")
    with pytest.raises(RefusalError, match="needs gmmnet 99"):
        fit_stream(read, Settings(), survey=partial(workers.dealt, client.scheduler.address))


def test_a_scheduler_that_does_not_answer_is_refused(monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(RefusalError, match="Cannot reach a Dask scheduler"):
            fit_stream(
                read, Settings(), survey=partial(workers.dealt, f"tcp://127.0.0.1:{silent.getsockname()[1]}")
            )


@pytest.mark.parametrize(
    "labels",
    [
        y[::20],
        y[::20].tolist(),
        da.from_array(y[::20], 999),
        dd.from_pandas(pd.Series(y[::20]), npartitions=3),
    ],
    ids=["array", "list", "dask array", "dask series"],
)
def test_labels_are_cut_to_match_without_a_cluster(small_sample, labels):
    frame = dd.from_pandas(pd.DataFrame(X[::20], columns=NAMES), npartitions=5)
    expected = MixtureClassifier(**FIXED).fit(X[::20], y[::20])
    assert_same_mixture(MixtureClassifier(**FIXED).fit(frame, labels).mixture_, expected.mixture_)


def test_columns_read_from_parquet_files_stay_in_step(small_sample, tmp_path):
    """Dask joins partitions when few of the columns are read, so X and y come back cut differently."""
    table = pd.DataFrame(X[::20], columns=NAMES).assign(kind=pd.array(y[::20], "Int64"), spare=0.5)
    table.loc[::7, "kind"] = pd.NA
    dd.from_pandas(table, npartitions=9).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    found, expected = (MixtureClassifier(**FIXED).fit(data[NAMES], data["kind"]) for data in (frame, table))
    assert_same_mixture(found.mixture_, expected.mixture_)
    assert found.classes_.dtype == np.int64
    assert found.score(frame, frame["kind"]) == pytest.approx(found.score(table, table["kind"]))


def test_rows_stay_in_their_tasks(small_sample):
    from dask.callbacks import Callback

    returned = []
    with Callback(finish=lambda _graph, state, _failed: returned.extend(state["cache"].values())):
        MixtureDensity(FIXED["n_components"], shrinkage=0).fit(da.from_array(X, chunks=(7000, 3)))
    assert len(returned) > 3
    assert max(len(distributed.protocol.pickle.dumps(value)) for value in returned) < X.nbytes / 40


def test_mismatched_lengths_are_refused():
    with pytest.raises(RefusalError, match="has 99"):
        MixtureClassifier().fit(da.from_array(X[:100], chunks=(30, 3)), y[:99])

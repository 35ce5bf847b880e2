"""An exact network with `blanks` gives the mixture's marginal scores, within its certificate, everywhere."""

import logging
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
import reference
from definition_one import FAMILIES, LAYOUTS, TRAITS, hard_mixture, mixture_with, probes, violations
from gmmnet import RefusalError
from samples import random_mixture

CASES = [(trait, family) for trait in TRAITS for family in FAMILIES]
CASES += [(name, FAMILIES[turn % 3]) for turn, name in enumerate(LAYOUTS) if "text" not in name]
EXPORTED = [
    ("mixed", "full"),
    ("plain", "tied"),
    ("units", "diag"),
    ("levels", "diag"),
    ("correlated", "full"),
    ("many levels", "full"),
]


@cache
def case(name, family, dtype=None):
    """The mixture, its network, rows with up to three blanks, and rows that it must turn away."""
    seed = CASES.index((name, family))
    mixture = (
        hard_mixture(seed, 5, name, family) if name in TRAITS else mixture_with(name, seed, family=family)
    )
    level = float(np.median(mixture.score_samples(mixture.sample(50, 0)[0]))) - 2
    by_class = level - np.arange(len(mixture.classes)) if family == "full" else None
    mixture = mixture.replace(outlier_threshold=level, class_thresholds=by_class)
    network = gmmnet.compile(mixture, dtype=dtype, blanks=3, delta=0.3 if dtype == "float32" else 0.05)
    rows, numeric, rng = (
        probes(mixture, network, 200),
        mixture.header.columns.numeric,
        np.random.default_rng(0),
    )
    is_blank = rng.random((len(rows), len(numeric))).argsort(axis=1) < np.arange(len(rows))[:, None] % 4
    broken = np.tile(rows[0], (3, 1))
    rows[:, numeric] = np.where(is_blank, np.nan, rows[:, numeric])
    broken[:, numeric[:1]] = np.nan
    broken[:2, numeric[-1]], broken[2] = (np.inf, -np.inf), np.nan if len(numeric) > 3 else np.inf
    return mixture, network, rows, broken


def assert_marginal(mixture, network, rows, outputs):
    truth = reference.log_joint(mixture, rows)
    assert not violations(network.certificate, outputs["log_joint"], truth).any()
    if "certified" in outputs:
        assert (outputs["label"] == mixture.classes[truth.argmax(axis=1)])[outputs["certified"]].all()
        assert outputs["certified"][:200].mean() > 0.8


@pytest.mark.parametrize(("name", "family"), CASES)
def test_blanks_are_marginalised_within_the_certificate(name, family):
    mixture, network, rows, broken = case(name, family)
    outputs = {
        "log_joint": network.log_joint(rows),
        "label": network.predict(rows),
        "certified": network.certified(rows),
    }
    assert_marginal(mixture, network, rows, outputs)
    assert (network.log_joint(broken) == -np.inf).all()
    assert network.outlier(broken).all()
    few = rows[:200][np.isnan(rows[:200]).sum(axis=1) <= 1].astype(np.float64)
    assert (network.outlier(few) == mixture.outlier(few)).mean() > 0.98


@pytest.mark.parametrize(
    ("runtime", "dtype", "choice"),
    [
        pytest.param(
            *pair,
            choice,
            marks=[pytest.mark.slow] * ((*pair, choice) != ("onnxruntime", "float32", EXPORTED[0])),
        )
        for pair in runtimes.COMBINATIONS
        for choice in EXPORTED
    ],
    ids=str,
)
def test_every_runtime_marginalises(runtime, dtype, choice, tmp_path):
    mixture, network, rows, broken = case(*choice, dtype)
    _, outputs, refused = runtimes.RUNNERS[runtime](network, tmp_path, [rows[:0], rows, broken])
    assert_marginal(mixture, network, rows, outputs)
    assert (refused["log_joint"] == -np.inf).all()
    if "outlier" in outputs:
        assert (outputs["outlier"] == network.outlier(rows)).mean() > 0.99
        assert refused["outlier"].all()


@pytest.mark.slow
def test_the_browser_runtime_marginalises(tmp_path):
    mixture, network, rows, _ = case(*EXPORTED[0], "float32")
    assert_marginal(mixture, network, rows, runtimes.onnxruntime_web([(network, [rows])], tmp_path)[0][0])


@pytest.mark.slow
def test_a_blank_gives_no_nan_to_the_gradients():
    torch = pytest.importorskip("torch")
    _, network, rows, _ = case("plain", "full")
    module = gmmnet.to_torch(network)
    module(torch.tensor(rows[:40])).sum().backward()
    assert all(weights.grad.isfinite().all() for weights in module.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".gmmnet", ".onnx", ".h"])
def test_verify_tries_blanks(suffix, tmp_path):
    mixture, network, rows, _ = case("mixed", "full")
    path, write = tmp_path / f"model{suffix}", gmmnet.save if suffix == ".gmmnet" else gmmnet.export
    write(pickle.loads(pickle.dumps(network)), path)
    assert gmmnet.verify(mixture, path, rows[:200]).passed
    assert gmmnet.verify(network, path).passed
    write(network.replace(blanks=replace(network.blanks, gains=network.blanks.gains + 0.1)), path)
    assert not gmmnet.verify(mixture, path).passed


def test_a_network_with_fewer_blanks_than_training_had_earns_a_hint(caplog):
    mixture = random_mixture(0, metadata={"fit": {"missing_cells": 4}})
    with caplog.at_level(logging.INFO, "gmmnet"):
        assert (gmmnet.compile(mixture).most_blanks, gmmnet.compile(random_mixture(0)).most_blanks) == (1, 0)
        assert not caplog.records
        gmmnet.compile(mixture, "sigmoid")
    assert "blanks set to 1" in caplog.text


def test_a_model_with_text_from_an_earlier_release_takes_a_blank_if_training_had_any():
    with open(Path(__file__).parents[1] / "released/98247e5/text-classifier.pickle", "rb") as file:
        mixture = pickle.load(file).mixture_
    assert mixture.levels
    record = mixture.metadata["fit"]
    networks = [
        gmmnet.compile(mixture.replace(metadata={"fit": record | {"missing_cells": cells}}))
        for cells in (0, 4)
    ]
    assert [network.most_blanks for network in networks] == [0, 1]


@pytest.mark.parametrize(
    "options", [{"network": "sigmoid"}, {"dtype": "int16"}, {"blanks": -1}, {"blanks": 1.5}, {"blanks": True}]
)
def test_what_cannot_marginalise_is_refused(options):
    with pytest.raises(RefusalError, match="blanks"):
        gmmnet.compile(random_mixture(0), **{"blanks": 2} | options)


def test_a_plain_chain_is_that_of_complete_rows(tmp_path):
    mixture, network, rows, _ = case("plain", "full", "float64")
    gmmnet.export(network, tmp_path / "model.onnx", plain=True)
    assert gmmnet.verify(mixture, tmp_path / "model.onnx").passed
    assert "cannot be scored" in str(gmmnet.verify(mixture, tmp_path / "model.onnx", rows))

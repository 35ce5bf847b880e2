"""With costs, every form of a model gives the label of least expected cost."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone

import customers
import export_runtimes
import gmmnet
import reference
from gmmnet import MixtureClassifier, RefusalError
from samples import mixed_mixture, random_mixture

COSTS = {0: 6.0, 2: 0.3}


def cheapest(mixture, rows, costs):
    """By the definition: each label's cost, summed over the classes that it would miss."""
    missed = softmax(reference.log_joint(mixture, rows), axis=1) * [costs.get(c, 1) for c in mixture.classes]
    return mixture.classes[(missed @ (1 - np.eye(len(mixture.classes)))).argmin(axis=1)]


@pytest.mark.parametrize("family", ["full", "diag", "low-rank"])
def test_costs_change_the_label_and_nothing_else(family, tmp_path):
    plain = mixed_mixture(0, family=family, outlier_threshold=-12.0)
    rows = plain.sample(400, 0)[0]
    rows[:40, plain.header.columns.numeric[0]] = np.nan
    before, mixture, expected = plain.predict(rows), plain.with_costs(COSTS), cheapest(plain, rows, COSTS)
    gmmnet.save(mixture, tmp_path / "m.gmmnet")
    for copy in (mixture, gmmnet.load(tmp_path / "m.gmmnet"), pickle.loads(pickle.dumps(mixture))):
        assert copy.costs == {0: 6, 1: 1, 2: 0.3}
        assert (copy.predict(rows) == expected).all()
    assert (before != expected).sum() > 20
    assert (mixture.with_costs({1: 3}).predict(rows) == cheapest(plain, rows, {1: 3})).all()
    assert (mixture.with_costs(None).predict(rows) == before).all()
    for method in ("predict_proba", "log_joint", "outlier"):
        np.testing.assert_array_equal(getattr(mixture, method)(rows), getattr(plain, method)(rows))


@pytest.mark.parametrize("runtime", ["python", "onnxruntime", "c", "litert"])
@pytest.mark.parametrize("kind", ["exact", pytest.param("relu", marks=pytest.mark.slow)])
def test_every_certified_row_of_an_export_has_the_cheapest_label(runtime, kind, tmp_path):
    plain = random_mixture(1, outlier_threshold=-9.0)
    network = gmmnet.compile(plain.with_costs(COSTS), kind, dtype="float32")
    rows = plain.sample(600, 0)[0].astype(np.float32)
    rows[:200] *= 2.5  # some of which fall below the certificate's threshold
    if runtime == "python":
        found = {"label": network.predict(rows), "certified": network.certified(rows)}
    else:
        found = export_runtimes.run(runtime, network, tmp_path, rows)
        assert np.abs(found["probabilities"] - plain.predict_proba(rows))[200:].mean() < 0.02
    assert (found["label"] == cheapest(plain, rows, COSTS))[found["certified"]].all()
    assert found["certified"][200:].mean() > 0.85
    # The rule of the manual, on the scores times the costs over the greatest.
    promise = network.certificate
    *_, second, best = np.sort(network.log_joint(rows) + np.log([1, 1 / 6, 0.05]), axis=1).T
    room = (
        best - np.log1p(promise.delta) - np.maximum(promise.log_threshold, second - np.log1p(-promise.delta))
    )
    assert (found["certified"] == (room > 0))[np.abs(room) > 1e-3].all()


@pytest.mark.parametrize("costs", [COSTS, {1: 1e5}])
def test_an_integer_network_and_its_header_have_the_cheapest_label(costs, tmp_path):
    mixture = random_mixture(1, gap=7).with_costs(costs)
    network, rows = gmmnet.compile(mixture, dtype="int16"), mixture.sample(600, 0)[0]
    right, certified = network.predict(rows) == cheapest(mixture, rows, costs), network.certified(rows)
    assert right[certified].all()
    assert certified.mean() > 0.97
    gmmnet.export(network, tmp_path / "m.h", verify=False)
    assert gmmnet.verify(network, tmp_path / "m.h", rows).passed  # which holds it to the network's bits
    assert gmmnet.verify(mixture, tmp_path / "m.h", rows).passed


@pytest.mark.parametrize("suffix", [".gmmnet", ".onnx", pytest.param(".h", marks=pytest.mark.slow)])
def test_a_file_verifies_only_against_its_own_costs(suffix, tmp_path):
    mixture, path = random_mixture(1).with_costs(COSTS), tmp_path / f"n{suffix}"
    network = gmmnet.compile(mixture)
    gmmnet.save(network, path) if suffix == ".gmmnet" else gmmnet.export(network, path)
    assert gmmnet.verify(mixture, path).passed
    verdict = gmmnet.verify(mixture.with_costs(None), path)
    assert not verdict.passed
    assert "costs" in str(verdict)


@pytest.mark.slow
def test_pytorch_has_the_cheapest_label():
    import torch

    mixture = random_mixture(1).with_costs(COSTS)
    rows = mixture.sample(300, 0)[0]
    module, expected = (
        gmmnet.to_torch(gmmnet.compile(mixture, dtype="float64")),
        cheapest(mixture, rows, COSTS),
    )
    assert (module.predict(torch.tensor(rows)).numpy() == expected).all()
    assert (mixture.predict(torch.tensor(rows)).numpy() == expected).all()


def test_the_estimator_fits_the_same_probabilities_and_labels_by_its_costs():
    (X, y), plain = customers.table(3000, 0), customers.model()
    estimator = clone(MixtureClassifier(1, tune=False, shrinkage=1, costs={"yes": 4})).fit(X, y)
    np.testing.assert_array_equal(estimator.predict_proba(X), plain.predict_proba(X))
    assert ((estimator.predict(X) == "yes") == (plain.predict_proba(X)[:, 1] > 1 / 5)).all()
    with pytest.raises(RefusalError, match="'maybe'"):
        MixtureClassifier(1, tune=False, costs={"maybe": 4}).fit(X, y)


def test_a_partial_fit_takes_costs_for_classes_that_are_yet_to_come():
    rows, labels = random_mixture(1).sample(300, 0)
    estimator = MixtureClassifier(1, tune=False, costs=COSTS)
    assert estimator.partial_fit(rows[labels < 2], labels[labels < 2]).mixture_.costs == {0: 6, 1: 1}
    assert estimator.partial_fit(rows, labels).mixture_.costs == {0: 6, 1: 1, 2: 0.3}


@pytest.mark.parametrize(
    ("costs", "words"),
    [
        ({7: 1}, "classes are"),
        ({0: 0}, "above 0"),
        ({0: np.inf}, "finite"),
        ({0: 1e13}, "times another"),
        ({0: 2, "0": 3}, "two costs"),
        ([1, 2, 3], "dict"),
    ],
)
def test_bad_costs_are_refused(costs, words):
    with pytest.raises(RefusalError, match=words):
        random_mixture(0).with_costs(costs)

"""Small models whose answers are known by hand, and which other converters have got wrong."""

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

import export_runtimes as runtimes
import gmmnet
import reference
from samples import random_mixture

FILES = ["onnxruntime", "openvino", "c", "litert"]
HOSTILE = ["=1+1", "<script>", '*/"\\', "??/", "two\nlines", "é1", "%s{{ x }}", "long " * 900]


def exact(means, labels=None, variance=1.0, **fields):
    means = np.reshape(means, (len(means), -1))
    weights, variances = np.full(len(means), 1 / len(means)), np.full(means.shape, variance)
    return gmmnet.compile(gmmnet.Mixture(weights, means, variances, labels, **fields), dtype="float32")


@pytest.mark.parametrize("runtime", FILES)
def test_a_standard_normal_gives_its_density_and_flags_its_tails(runtime, tmp_path):
    network = exact([0], outlier_threshold=-0.918939 - 2.5758**2 / 2)
    outputs = runtimes.run(runtime, network, tmp_path, [[0], [3], [2.57], [-2.58]])
    np.testing.assert_allclose(outputs["log_joint"][:2, 0], [-0.918939, -5.418939], atol=2e-6)
    assert outputs["outlier"].tolist() == [False, True, False, True]


@pytest.mark.parametrize("runtime", FILES)
def test_two_classes_give_their_probabilities_and_survive_an_enormous_row(runtime, tmp_path):
    outputs = runtimes.run(runtime, exact([-1, 1], [0, 1], outlier_threshold=-9), tmp_path, [[0.5], [1e30]])
    np.testing.assert_allclose(outputs["probabilities"], [[0.268941, 0.731059], [0.5, 0.5]], atol=1e-6)
    assert (outputs["log_joint"][1] < -1e37).all()
    assert (outputs["outlier"].tolist(), outputs["certified"].tolist()) == ([False, True], [True, False])


@pytest.mark.parametrize("runtime", [*FILES, "torch"])
def test_a_density_past_the_largest_float_does_not_overflow(runtime, tmp_path):
    outputs = runtimes.run(runtime, exact(np.zeros((2, 100)), variance=1e-4), tmp_path, np.zeros((1, 100)))
    assert outputs["log_joint"].item() == pytest.approx(368.6232, abs=1e-4)


@pytest.mark.parametrize("runtime", FILES)
@pytest.mark.parametrize(
    "labels", [HOSTILE, [False, True], [0.5, -1.25], [2**40, 3]], ids=lambda ls: str(ls[0])
)
def test_labels_come_back_as_they_went_in(labels, runtime, tmp_path):
    means = 5.0 * np.arange(len(labels))
    if runtime == "openvino" and labels[0] == 2**40:
        labels = [2**31 - 1, 3]  # it narrows every integer to 32 bits
    network = exact(means, labels, columns=[HOSTILE[2]])
    assert runtimes.run(runtime, network, tmp_path, means[::-1, None])["label"].tolist() == labels[::-1]


@pytest.mark.parametrize("runtime", [*FILES, "torch"])
@pytest.mark.parametrize(("family", "components"), [("diag", 12), ("full", 12), ("full", 40)])
def test_an_offset_costs_no_clear_label(family, components, runtime, tmp_path):
    mixture = random_mixture(3, columns=8, components=components, classes=5, family=family, offset=1e4)
    rows = mixture.sample(2000, random_state=0)[0].astype(np.float32)
    truth = reference.log_joint(mixture, rows)
    clear = np.diff(np.sort(truth)[:, -2:])[:, 0] > 0.01
    logs = runtimes.run(runtime, gmmnet.compile(mixture, dtype="float32"), tmp_path, rows)["log_joint"]
    assert clear.mean() > 0.95
    assert (logs.argmax(axis=1) == truth.argmax(axis=1))[clear].all()
    np.testing.assert_allclose(logs.max(axis=1), truth.max(axis=1), atol=2e-4)  # the centre is not folded in


@pytest.mark.parametrize("runtime", [*FILES, "torch"])
@pytest.mark.parametrize(
    ("sizes", "family"),
    [
        ([1], "full"),
        ([1, 1], "diag"),
        ([2, 2], "tied"),
        ([30, 7, 1], "full"),
        ([20, *[1] * 9], "diag"),
        ([50, 60, 70], "diag"),
        ([90, *[1] * 9], "full"),
    ],
)
def test_classes_of_any_sizes_score_rightly_and_turn_away_broken_rows(sizes, family, runtime, tmp_path):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    mixture = random_mixture(0, 2, len(labels), family=family, labels=labels)
    rows = np.array([[0.5, -1], [9, 9], [np.nan, 0], [0, np.nan], [0, np.inf], [-np.inf, 0], [0, 1e30]])
    logs = runtimes.run(runtime, gmmnet.compile(mixture, dtype="float32"), tmp_path, rows)["log_joint"]
    np.testing.assert_allclose(logs[:2], reference.log_joint(mixture, rows[:2]), rtol=2e-6)
    assert (logs[2:] < -1e37).all()


@pytest.mark.parametrize("family", ["full", "diag", "tied", "spherical"])
def test_an_imported_mixture_scores_the_same_in_torch(family, tmp_path):
    rows = random_mixture(0).sample(300, random_state=0)[0]
    source = GaussianMixture(2, covariance_type=family, random_state=0).fit(rows)
    network = gmmnet.compile(gmmnet.from_sklearn(source), dtype="float64")
    logs = runtimes.run("torch", network, tmp_path, rows)["log_joint"]
    np.testing.assert_allclose(
        np.logaddexp.reduce(logs, axis=1), source.score_samples(rows), rtol=0, atol=1e-10
    )

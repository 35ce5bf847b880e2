"""The PyTorch path, on CPU tensors, and on a GPU too where there is one."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import gmmnet
import reference
from gmmnet.base import spaces
from gmmnet.scoring.e_step import expectation
from samples import random_mixture

torch = pytest.importorskip("torch")

FAMILIES = ["full", "diag", "tied"]
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(spaces, "CPU_CHUNK_VALUES", 125)


def rows_with_gaps(mixture, count=100):
    rows, labels = mixture.sample(count, 0)
    rows[np.random.default_rng(1).random(rows.shape) < 0.2] = np.nan
    rows[3] = np.nan
    return rows, labels


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
@pytest.mark.parametrize("family", FAMILIES)
def test_scores_match_the_reference_and_stay_on_the_device(family, dtype, tolerance, device):
    mixture = random_mixture(0, family=family, offset=1e4, outlier_threshold=-9)
    X = torch.tensor(rows_with_gaps(mixture)[0], dtype=dtype, device=device)
    expected = reference.log_joint(mixture, X.cpu().numpy())
    for method, wanted in [
        (mixture.log_joint, expected),
        (mixture.predict_proba, softmax(expected, axis=1)),
        (mixture.score_samples, logsumexp(expected, axis=1)),
    ]:
        result = method(X)
        assert (result.device, result.dtype) == (X.device, dtype)
        np.testing.assert_allclose(result.cpu().numpy(), wanted, rtol=tolerance, atol=tolerance)
    assert mixture.predict(X).tolist() == expected.argmax(axis=1).tolist()
    assert mixture.outlier(X).tolist() == mixture.outlier(X.cpu().numpy()).tolist()


def test_text_labels_and_odd_rows():
    mixture = gmmnet.Mixture([0.5, 0.5], [[0.0], [2.0]], [[1.0], [1.0]], ["a", "b"])
    assert mixture.predict(torch.tensor([[3], [-1]])).tolist() == ["b", "a"]
    assert mixture.log_joint(torch.empty(0, 1)).shape == (0, 2)
    assert mixture.log_joint(torch.tensor([[1e30]])).tolist() == [[-np.inf, -np.inf]]
    assert mixture.predict_proba(torch.tensor([[1e30]], requires_grad=True)).tolist() == [[0.5, 0.5]]
    with pytest.raises(gmmnet.RefusalError, match="row 1, column 0"):
        mixture.predict(torch.tensor([[0], [np.inf]]))
    with pytest.raises(gmmnet.RefusalError, match=r"shape \(rows, 1\)"):
        mixture.predict(torch.zeros(3, 2))


def test_reduced_precision_is_off_inside_and_restored_after():
    mixture = random_mixture(1, columns=32)
    X = torch.tensor(mixture.sample(50, 0)[0], dtype=torch.float32)
    torch.set_float32_matmul_precision("medium")
    try:
        with spaces.space_of(X).computing():
            assert torch.backends.cuda.matmul.fp32_precision == "ieee"
        with torch.autocast("cpu"):
            log_joint = mixture.log_joint(X)
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    finally:
        torch.set_float32_matmul_precision("highest")
    np.testing.assert_allclose(log_joint.numpy(), reference.log_joint(mixture, X.numpy()), rtol=1e-5)


def test_reduced_precision_stays_off_until_the_last_of_two_calls_ends():
    first, second = (spaces.space_of(torch.zeros(1)).computing() for _ in range(2))
    products = torch.backends.cuda.matmul
    torch.set_float32_matmul_precision("high")
    try:
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert (products.fp32_precision, products.allow_tf32) == ("ieee", False)
        assert (products.fp32_precision, torch.get_float32_matmul_precision()) == ("tf32", "high")
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_e_step_equals_the_compiled_one(family, device):
    """The two share no code, and the compiled one is held to the textbook formulas by its own tests."""
    mixture = random_mixture(2, family=family)
    rows, classes = rows_with_gaps(mixture)
    classes[::4] = -1
    weights = np.random.default_rng(2).uniform(0.5, 3, len(rows))
    for extra in ((), (classes, weights)):
        expected = expectation(mixture.components, rows, *extra)
        moments = expectation(mixture.components, torch.tensor(rows, device=device), *extra)
        for name in ("mass", "first", "second", "log_likelihood"):
            np.testing.assert_allclose(getattr(moments, name), getattr(expected, name), rtol=1e-9, atol=1e-9)


@pytest.mark.slow
def test_a_precision_that_was_inherited_is_still_inherited_after_scoring():
    script = """
import torch, gmmnet
torch.backends.fp32_precision = "tf32"
gmmnet.Mixture([1], [[0]], [[1]]).log_joint(torch.zeros(1, 1))
print(torch.backends.cuda.matmul.fp32_precision)
torch.backends.fp32_precision = "ieee"
print(torch.backends.cuda.matmul.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision)
"""  # a process of its own, since a setting that has been made cannot be unmade
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["tf32", "ieee", "ieee"]


def test_bfloat16_weights_and_rows_count_as_their_values():
    X, weights = torch.tensor([[0.0], [4.0]]).bfloat16(), torch.tensor([3.0, 1.0]).bfloat16()
    density = gmmnet.MixtureDensity(1, shrinkage=0).fit(X, sample_weight=weights)
    assert (density.mixture_.means.item(), density.mixture_.covariances.item()) == pytest.approx((1, 3))


def test_a_network_takes_a_tensor_that_requires_grad():
    network = gmmnet.compile(gmmnet.Mixture([0.5, 0.5], [[0.0], [2.0]], [[1.0], [1.0]], ["a", "b"]))
    assert network.predict(torch.tensor([[3.0], [-1.0]], requires_grad=True)).tolist() == ["b", "a"]


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize("layout", ["to_sparse", "to_sparse_csr"])
def test_a_sparse_tensor_is_refused_everywhere(layout):
    mixture, X = random_mixture(0), getattr(torch.eye(4), layout)()
    for call in (mixture.predict, gmmnet.compile(mixture).predict, gmmnet.MixtureDensity().fit):
        with pytest.raises(gmmnet.RefusalError, match="must be dense"):
            call(X)
    with pytest.raises(gmmnet.RefusalError, match="must be dense"):
        gmmnet.MixtureDensity().fit(torch.eye(4), sample_weight=torch.ones(4).to_sparse())

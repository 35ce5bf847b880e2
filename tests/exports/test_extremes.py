"""Components that overflow, and labels that a narrower type would change."""

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
import reference
from gmmnet.exporters.graphs import lowering, segments
from samples import mixed_mixture

ROWS = np.linspace(-1, 1, 100)[:, None]


def with_a_needle(rivals):
    """The second component is so narrow that its square overflows float32 on most of ROWS."""
    weights = np.r_[0.25, 0.25, np.full(rivals, 0.5 / rivals)]
    means, variances = np.r_[0, 0, np.linspace(3, 5, rivals)], np.r_[1, 1e-40, np.ones(rivals)]
    return gmmnet.Mixture(weights, means[:, None], variances[:, None], [0, 0] + [1] * rivals)


@pytest.mark.parametrize("runtime", runtimes.RUNNERS)
@pytest.mark.parametrize("rivals", [2, 3, 49])  # which are reshaped, padded by a matrix, and gathered
def test_a_component_that_overflows_scores_zero_and_spoils_nothing(rivals, runtime, tmp_path):
    mixture = with_a_needle(rivals)
    network = gmmnet.compile(mixture, dtype="float32")
    outputs = runtimes.run(runtime, network, tmp_path, np.vstack([ROWS, [[np.inf], [np.nan], [1e30]]]))
    np.testing.assert_allclose(outputs["log_joint"][:100], reference.log_joint(mixture, ROWS), atol=1e-3)
    assert (outputs["log_joint"][100:] == -np.inf).all()
    if runtime != "torch":
        assert outputs["certified"].tolist() == [True] * 100 + [False] * 3


@pytest.mark.parametrize("rivals", [1, 49])
def test_verification_tries_rows_on_which_one_component_overflows(rivals, tmp_path, monkeypatch):
    def unguarded(logs, bounds):
        return segments._reduce(logs, bounds, segments._row_log_sum_exp, float(np.finfo(logs.dtype).min))

    mixture = with_a_needle(rivals)
    network = gmmnet.compile(mixture, dtype="float32")
    for passes in (True, False):
        path = runtimes.exported(network, tmp_path / "model.onnx")
        for origin in (mixture, network):
            tally = next(tally for name, tally in gmmnet.verify(origin, path).tallies if "probes" in name)
            assert (not tally.faults) == passes
        monkeypatch.setattr(lowering, "segment_log_sum_exp", unguarded)


@pytest.mark.parametrize("runtime", ["onnxruntime", "litert"])
@pytest.mark.parametrize(
    "labels",
    [[20240101.0, 20240102.0], [0.1, 0.2], [1.0, 1e300], [0.5, 2.0], [2**63, 2**64 - 1], [-1, 2**62 + 1]],
)
def test_labels_come_back_as_they_were_given(labels, runtime, tmp_path):
    network = gmmnet.compile(gmmnet.Mixture([0.5, 0.5], [[0.0], [4.0]], [[1.0], [1.0]], labels))
    assert runtimes.run(runtime, network, tmp_path, [[0], [4]])["label"].tolist() == labels


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_a_code_that_only_rounds_to_a_true_one_is_false(dtype):
    mixture = mixed_mixture(0, 0, (3,), gap=8)
    network, rows = gmmnet.compile(mixture, dtype=dtype), np.array([[0], [1], [1 + 1e-9], [1e-60]])
    assert np.isfinite(network.log_joint(rows)).all(axis=1).tolist() == [True, True, False, False]
    assert not network.certified(rows)[2:].any()

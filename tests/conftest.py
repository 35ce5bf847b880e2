"""Settings for the whole suite."""

import os
import sys

import numpy as np
import pytest

import gmmnet
from gmmnet.scoring import choice
from samples import mixed_mixture

# Both runtimes report usage by default. OpenVINO falls back to a stub if its telemetry cannot be imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None


@pytest.fixture(scope="session", autouse=True)
def scoring_kernels():
    """Built first, or one could be earned between two results whose digits a test compares."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GMMNET_BACKEND", "simd")
        for dtype in (np.float32, np.float64):
            gmmnet.Mixture([1], [[0, 0]], [[1, 1]]).predict(np.array([[0, np.nan]], dtype))
        mixed_mixture(0).predict([[0, 0, 0, 0, 0]])
    yield
    assert choice.simd("backend"), "A kernel failed to build, so tests that asked for it ran on NumPy."


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    """CI installs every runtime, so there a skip means that something went untested."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("GMMNET_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped while GMMNET_FORBID_SKIPS is set: {report.longrepr}"
    return report

"""A byte budget is kept, as a C compiler counts it, and is spent on the family that suits the table."""

import logging
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

import export_runtimes as runtimes
import gmmnet
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError
from gmmnet.fitting import sizes

QUICK = {"tune": False, "shrinkage": 1.0, "n_jobs": 1}


def table(shape, rows=600, seed=0):
    """Two classes in six columns, which only the family `shape` can tell apart cheaply."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(rows, 6)), np.arange(rows) % 2
    if shape == "full":  # opposite correlations
        X[:, 1:] = 0.4 * X[:, 1:] + (2 * y - 1)[:, None] * X[:, :1]
    elif shape == "tied":  # a small gap across one strong correlation
        X[:, 1:] = 0.1 * X[:, 1:] + X[:, :1]
        X[:, 1] += 0.5 * y
    else:  # different spreads
        X *= (1 + 2 * y)[:, None]
    return X, y


def dirty_table():
    X, y = table("full")
    frame = pd.DataFrame({"skewed": np.exp(2 * X[:, 0]), "rounded": X[:, 1].round(), "same": 3.0})
    frame["colour"] = np.where(X[:, 2] > 0, "red", np.where(X[:, 3] > 0, "green", "blue"))
    frame.loc[::9, "rounded"], frame.loc[5, "skewed"] = np.nan, 9999.0
    kept = (y == 0) | (np.arange(len(y)) % 10 == 1)
    return frame[kept], y[kept]


def device(classifier):
    return classifier.mixture_.metadata["fit"]["device"]


def compiled_bytes(network, folder):
    """The sum of `sizeof` over the header's arrays of numbers."""
    runtimes.exported(network, folder / "model.h")
    names = re.findall(r"^static const \w+ (model_\w+)\[", (folder / "model.h").read_text(), re.M)
    total = " + ".join(f"sizeof {name}" for name in names)
    program = f'#include <stdio.h>\n#include "model.h"\nint main(void) {{ printf("%zu", {total}); }}'
    (folder / "main.c").write_text(program)
    subprocess.run([runtimes.program("cc"), "main.c", "-o", "main"], cwd=folder, check=True)
    return int(subprocess.run([folder / "main"], capture_output=True, check=True).stdout)


@pytest.mark.parametrize(
    "shape", ["diag", *(pytest.param(each, marks=pytest.mark.slow) for each in ("full", "tied"))]
)
def test_the_budget_goes_to_the_family_that_suits(shape):
    fitted = MixtureClassifier(max_bytes=350, **QUICK).fit(*table(shape))
    tried = device(fitted)["tried"]
    assert fitted.mixture_.covariance_type == shape
    assert fitted.score(*table(shape, seed=1)) > 0.8
    assert {each["covariance_type"] for each in tried} == {"full", "tied", "diag"}
    assert [each["loss"] for each in tried if each["chosen"]] == [min(each["loss"] for each in tried)]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "int8"])
@pytest.mark.parametrize(("make", "most"), [(lambda: table("full"), 900), (dirty_table, 4000)])
def test_the_constants_fit(make, most, dtype, tmp_path):
    X, y = make()
    fitted = MixtureClassifier(max_bytes=most, dtype=dtype, max_components=4, **QUICK).fit(X, y)
    size = compiled_bytes(gmmnet.compile(fitted, dtype=dtype), tmp_path)
    assert 0.7 * device(fitted)["bytes"] < size <= device(fitted)["bytes"] <= most
    assert gmmnet.compare(fitted, dtype=dtype)[0].bytes <= most


@pytest.mark.parametrize(
    ("make", "dtype"),
    [(lambda: table("full"), "int16"), pytest.param(dirty_table, None, marks=pytest.mark.slow)],
)
def test_a_refusal_names_the_least_that_will_do(make, dtype):
    def fit(most):
        return MixtureClassifier(max_bytes=most, dtype=dtype, **QUICK).fit(*make())

    with pytest.raises(RefusalError, match="No model fits in 10 bytes") as refusal:
        fit(10)
    least = int(re.search(r"smallest takes ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert device(fit(least))["bytes"] == least
    with pytest.raises(RefusalError, match=f"smallest takes {least:,}"):
        fit(least - 1)


@pytest.mark.slow
def test_a_model_that_proves_too_large_is_cut_down(monkeypatch):
    # Only a finished model, which has real thresholds, grows.
    size_of = sizes.size_of
    monkeypatch.setattr(
        sizes, "size_of", lambda model, dtype: size_of(model, dtype) + 100 * (model.outlier_threshold < 1e30)
    )
    fitted = MixtureClassifier(covariance_type="diag", max_bytes=600, **QUICK).fit(*table("full"))
    assert 400 < device(fitted)["bytes"] <= 600


@pytest.mark.slow
def test_what_the_user_fixes_stays_fixed():
    X, y = table("full")
    named = MixtureClassifier(covariance_type="diag", max_bytes=2000, max_components=2, **QUICK).fit(X, y)
    assert {each["covariance_type"] for each in device(named)["tried"]} == {"diag"}
    assert len(named.mixture_.weights) <= 4
    counted = MixtureClassifier(3, max_bytes=500, contamination=None, **QUICK).fit(X, y)
    assert np.bincount(counted.mixture_.labels).tolist() == [3, 3]
    assert counted.mixture_.covariance_type != "full"


@pytest.mark.slow
def test_partial_fit_goes_on_within_the_budget():
    fitted = MixtureClassifier(max_bytes=220, n_jobs=1).fit(*table("diag"))
    fitted.partial_fit(*table("diag", seed=1))
    assert fitted.mixture_.covariance_type == "diag"
    assert device(fitted)["bytes"] <= 220


@pytest.mark.slow
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0.0, 1], [2, 0]], [0, 1]),
        (np.ones((30, 2)), np.arange(30) % 2),
        (table("full", 60)[0], np.zeros(60)),
        (pd.DataFrame({"a": list("xyzx") * 20, "b": list("ppqqq") * 16}), np.arange(80) % 2),
    ],
    ids=["two rows", "constant", "one class", "only text"],
)
@pytest.mark.parametrize("dtype", [None, "int8"])
def test_awkward_tables_keep_the_budget(X, y, dtype):
    assert device(MixtureClassifier(max_bytes=700, dtype=dtype, tune=False).fit(X, y))["bytes"] <= 700


@pytest.mark.parametrize(
    ("dtype", "contaminated"),
    [
        ("int16", False),
        ("int16", True),
        *(pytest.param(each, False, marks=pytest.mark.slow) for each in ("int8", None)),
    ],
)
def test_a_density_keeps_its_budget_and_still_flags(dtype, contaminated, tmp_path):
    X, fresh = table("tied")[0], table("tied", seed=1)[0]
    options = {"dtype": dtype, "contaminated": contaminated, "contamination": 0.05, "shrinkage": 1.0}
    fitted = MixtureDensity(max_bytes=420, **options).fit(X)
    network = gmmnet.compile(fitted, dtype=dtype)
    assert compiled_bytes(network, tmp_path) <= device(fitted)["bytes"] <= 420
    assert 0.01 < network.outlier(fresh).mean() < 0.12
    assert network.outlier(fresh * [1, 1, -1, 1, -1, 1]).mean() > 0.7  # only the correlations are wrong


def test_the_table_of_a_budget_has_each_models_error_on_held_out_rows():
    """Only full covariances can see a correlation, and the sign of the product is nearly the best rule."""
    X, y = table("full", 1500)
    tried = device(MixtureClassifier(1, max_bytes=900, **QUICK).fit(X[:, :2], y))["tried"]
    errors = {each["covariance_type"]: each["error"] for each in tried}
    assert errors["full"] == pytest.approx(np.arctan(0.4) / np.pi, abs=0.03)
    assert errors["diag"] == pytest.approx(0.5, abs=0.06)


def test_a_small_budget_is_not_spent_on_warps():
    frame, y = dirty_table()
    small, large = (
        MixtureClassifier(1, max_bytes=most, dtype="int16", **QUICK).fit(frame, y) for most in (600, 9000)
    )
    assert (bool(small.mixture_.header.columns.warps), bool(large.mixture_.header.columns.warps)) == (
        False,
        True,
    )


def test_level_names_count_towards_the_budget(tmp_path):
    codes = np.arange(800) % 20
    sizes = []
    for prefix in ("s", "weather station number "):
        frame = pd.DataFrame({"place": [f"{prefix}{code}" for code in codes]})
        fitted = MixtureClassifier(1, max_bytes=2000, dtype="int16", **QUICK).fit(frame, codes % 2)
        sizes.append(device(fitted)["bytes"])
    assert sizes[1] - sizes[0] == 20 * 22
    assert sizes[1] == compiled_bytes(gmmnet.compile(fitted, dtype="int16"), tmp_path)


def test_int8_gives_the_snapped_mixture_and_its_change_in_error(tmp_path):
    X, y = table("tied")
    plain, own = (MixtureClassifier(2, dtype=dtype, **QUICK).fit(X, y) for dtype in (None, np.int8))
    errors = {"error_before": 1 - plain.score(X, y), "error": 1 - own.score(X, y)}
    assert device(own)["snap"] == pytest.approx(errors)
    gmmnet.save(own.mixture_, tmp_path / "own.gmmnet")
    before, after = (
        gmmnet.compile(each, dtype="int8") for each in (plain, gmmnet.load(tmp_path / "own.gmmnet"))
    )
    assert after.certificate.relative < before.certificate.relative / 2


def test_compiling_a_larger_network_earns_a_notice(caplog):
    fitted = MixtureClassifier(1, dtype="int16", **QUICK).fit(*table("diag"))
    with caplog.at_level(logging.INFO, "gmmnet"):
        assert gmmnet.compile(fitted).dtype == "int16"
        assert "sized for" not in caplog.text
        gmmnet.compile(fitted, dtype="float32")
    assert "dtype int16" in caplog.text


@pytest.mark.parametrize(
    "option", [{"max_bytes": 0}, {"max_bytes": 2.5}, {"max_bytes": "1k"}, {"dtype": "int4"}, {"dtype": bool}]
)
def test_a_bad_budget_is_refused(option):
    with pytest.raises(RefusalError, match=f"{next(iter(option))} must be"):
        MixtureClassifier(**option).fit(*table("diag"))

"""An export is run before it is put in place, and its certificate states every condition that it has."""

from functools import cache

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
import reference
from gmmnet import exporters
from gmmnet.columns.warp import Warp, between_float32s
from gmmnet.exporters.runtime import open_file
from samples import mixed_mixture, random_mixture

MIXTURE = random_mixture(0, 2, 3)


def words(certificate):
    return " ".join(str(certificate).split())


@pytest.mark.parametrize("suffix", [".onnx", ".h"])
def test_export_refuses_a_file_that_fails_unless_told_not_to_verify(suffix, tmp_path, monkeypatch):
    runtimes.program("cc")
    network, path, write = gmmnet.compile(MIXTURE), tmp_path / f"model{suffix}", exporters.write
    gmmnet.export(network, path)
    right, shifted = path.read_bytes(), gmmnet.compile(MIXTURE.replace(means=MIXTURE.means + 0.01))
    monkeypatch.setattr(exporters, "write", lambda _network, path, plain: write(shifted, path, plain))
    with pytest.raises(gmmnet.RefusalError, match=r"(?s)was not written.*off by more than the bound"):
        gmmnet.export(network, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [right]
    gmmnet.export(network, path, verify=False)
    assert path.read_bytes() != right


def test_export_writes_with_a_warning_where_nothing_can_run_the_file(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    gmmnet.export(gmmnet.compile(MIXTURE), tmp_path / "model.h")
    assert (tmp_path / "model.h").exists()
    assert "was written, but not verified" in caplog.text


def test_a_cross_compiler_in_cc_is_passed_over(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CC", f"{runtimes.program('avr-gcc')} -mmcu=atmega328p")
    gmmnet.export(gmmnet.compile(MIXTURE), tmp_path / "model.h")
    assert not caplog.text


@cache
def warped_far_from_zero():
    rows = np.random.default_rng(0).normal(size=(5000, 3)) + 1000
    return rows, gmmnet.MixtureDensity(1, warp=True).fit(rows).mixture_


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_no_cell_is_rounded_across_a_fitted_knot(dtype, tmp_path):
    rows, mixture = warped_far_from_zero()
    knots = np.column_stack([np.resize(warp.knots[2:-2], 20) for warp in mixture.header.columns.warps])
    steps = np.r_[0, np.outer([-1, 1], 10.0 ** np.arange(-13, -3)).ravel()]
    rows = np.vstack([rows, *(knots + step for step in steps)])
    network, truth = gmmnet.compile(mixture, dtype=dtype), reference.log_joint(mixture, rows)
    assert "knot" not in words(network.certificate)
    with open_file(runtimes.exported(network, tmp_path / ("m.h" if dtype == "int16" else "m.onnx"))) as file:
        outputs = file.run(rows.astype(np.float32))
    if dtype == "int16":
        assert ((outputs["low"] <= truth) & (truth <= outputs["high"])).all()
    else:
        assert np.abs(np.expm1(outputs["log_joint"] - truth)).max() <= network.certificate.delta


@pytest.mark.parametrize("scale", [1e-30, 1e-3, 1, 1024, 1e9, -1e30])
def test_knots_move_little_and_keep_a_float32_step_from_their_values(scale):
    rng = np.random.default_rng(0)
    values = np.sort(scale * np.r_[1, 2, np.arange(3, 40) + rng.random(37) / 2])
    given = values + rng.choice([-1, 1], 39) * np.abs(values) * 10 ** rng.uniform(-12, -5, 39)
    knots, steps = between_float32s(given, values), np.abs(np.spacing(values.astype(np.float32)))
    assert ((knots - values) * np.sign(given - values) >= steps).all()
    assert (np.abs(knots - given) <= 4 * steps).all()
    for cells in (knots, np.nextafter(knots, -np.inf), np.nextafter(knots, np.inf)):
        assert ((cells.astype(np.float32) >= knots) == (cells >= knots)).all()
    assert Warp(knots, np.arange(39.0)).survives_float32


def test_knots_that_float32_cannot_tell_apart_stay_where_they_are():
    stamps = 1.7e9 + np.arange(5.0)
    assert between_float32s(stamps - 0.1, stamps).tolist() == (stamps - 0.1).tolist()


@pytest.mark.parametrize(("dtype", "is_stated"), [("float32", True), ("int16", True), ("float64", False)])
def test_a_knot_that_a_cell_can_be_rounded_across_is_stated(dtype, is_stated, tmp_path):
    network = gmmnet.compile(mixed_mixture(0), dtype=dtype)
    gmmnet.save(network, tmp_path / "model.gmmnet")
    runtimes.exported(network, tmp_path / "model.h")
    header = (tmp_path / "model.h").read_text().partition("*/")[0].replace(" * ", " ")
    for text in (network.certificate, gmmnet.load(tmp_path / "model.gmmnet").certificate, header):
        assert ("carries across a knot" in words(text)) == is_stated


def test_a_label_is_promised_outright_only_where_rounding_is_bounded():
    bounded, estimated = (
        words(gmmnet.Certificate(0.05, 0.01, -9, 0.06, each)) for each in ("bounded", "estimated")
    )
    assert ". A row marked certified has the mixture's label" in bounded
    assert "as small as estimated, a row marked certified has the mixture's label" in estimated

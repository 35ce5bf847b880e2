"""Every export reads missing codes and wild cells as its mixture does, or does not certify the row."""

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
import reference
from fenced import spoilt_rows, with_fences
from samples import mixed_mixture, random_mixture

MIXTURES = {
    "plain": random_mixture(0, outlier_threshold=-45),
    "mixed": mixed_mixture(3, marked=1, outlier_threshold=-45),
}
QUICK = ("onnxruntime", "c")
RUNTIMES = [
    pytest.param(*each, marks=() if each[0] in QUICK and each[1] == "float32" else pytest.mark.slow)
    for each in runtimes.COMBINATIONS
]


@pytest.mark.parametrize(("runtime", "dtype"), RUNTIMES)
@pytest.mark.parametrize(("name", "blanks"), [("plain", 0), ("mixed", 1)])
def test_spoilt_cells_are_marginalised_or_turned_away(name, blanks, runtime, dtype, tmp_path):
    mixture = with_fences(MIXTURES[name])
    rows, blanked, wild = spoilt_rows(mixture, 60)
    rows[0, mixture.header.columns.numeric[0]] = np.inf
    is_scored = (np.arange(60) > 0) & (np.isnan(blanked).sum(axis=1) <= blanks)
    network = gmmnet.compile(mixture, dtype=dtype, blanks=blanks, delta=0.3)
    outputs, truth = (
        runtimes.run(runtime, network, tmp_path, rows),
        reference.log_joint(MIXTURES[name], blanked),
    )
    np.testing.assert_allclose(outputs["log_joint"], np.where(is_scored[:, None], truth, -np.inf), atol=0.02)
    if runtime != "torch":
        assert (outputs["outlier"] == (wild | ~is_scored)).all()
        assert not outputs["certified"][~is_scored].any()


@pytest.mark.parametrize("suffix", [".gmmnet", pytest.param(".h", marks=pytest.mark.slow)])
def test_an_integer_network_certifies_no_spoilt_row(suffix, tmp_path):
    mixture = with_fences(MIXTURES["plain"])
    rows, blanked, _ = spoilt_rows(mixture, 60)
    network, is_spoilt = gmmnet.compile(mixture, dtype="int16"), np.isnan(blanked).any(axis=1)
    assert network.certified(rows)[~is_spoilt].any()
    assert not network.certified(rows)[is_spoilt].any()
    assert network.outlier(rows)[is_spoilt].all()
    (gmmnet.save if suffix == ".gmmnet" else gmmnet.export)(network, tmp_path / f"model{suffix}")
    assert gmmnet.verify(mixture, tmp_path / f"model{suffix}").passed


def test_an_integer_network_spends_no_bytes_on_fences_beyond_its_grid():
    plain = MIXTURES["plain"]
    blanking = {"declared": [], "codes": [], "fences": [[at, -100, 100] for at in range(4)]}
    network = gmmnet.compile(
        plain.replace(described=plain.header.columns.to_fields() | {"blanking": blanking}), dtype="int16"
    )
    assert network.tables.keys() == gmmnet.compile(plain, dtype="int16").tables.keys()
    assert (network.certified([[101, 0, 0, 0]]), network.outlier([[101, 0, 0, 0]])) == (False, True)


@pytest.mark.parametrize("name", MIXTURES)
def test_verify_holds_a_file_to_the_codes_and_fences(name, tmp_path):
    mixture, path = with_fences(MIXTURES[name]), tmp_path / "model.onnx"
    gmmnet.export(gmmnet.compile(mixture, blanks=1), path)
    assert gmmnet.verify(mixture, path, spoilt_rows(mixture, 30)[0]).passed
    runtimes.exported(gmmnet.compile(MIXTURES[name], blanks=1), path)
    assert "missing codes" in str(gmmnet.verify(mixture, path))


@pytest.mark.parametrize("step", ["kept_cells", "are_tame"])
def test_verify_finds_a_file_that_only_claims_to_read_them(step, tmp_path, monkeypatch):
    from gmmnet.exporters.graphs import lowering

    broken = {"kept_cells": lambda *_: None, "are_tame": lambda _, rows: rows.row_max().map("abs") > -1}
    monkeypatch.setattr(lowering, step, broken[step])
    mixture = with_fences(MIXTURES["plain"])
    assert not gmmnet.verify(
        mixture, runtimes.exported(gmmnet.compile(mixture, blanks=1), tmp_path / "m.onnx")
    ).passed


def test_verify_fails_a_file_that_cannot_score_the_blanks_in_the_rows_given(tmp_path):
    mixture = with_fences(MIXTURES["plain"])
    path = runtimes.exported(gmmnet.compile(mixture, blanks=1), tmp_path / "model.onnx")
    verdict = gmmnet.verify(mixture, path, [[0, 0, 0, 0], [np.nan, 0, 0, 0], [np.nan, -999.9, 0.25, 0]])
    (fault,) = verdict.faults
    assert fault.startswith("1 of 3 rows have blanks and cannot be scored")
    assert "--blanks 3" in fault

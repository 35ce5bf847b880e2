"""What a fit learnt about blanks, codes and its number type reaches the network without being asked for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmmnet
from samples import random_mixture

QUICK = "--components 1 --no-tune"


@pytest.fixture
def table(command):
    """Saved as t.csv. Its text has blanks, and so do two of its numbers, though never in the first rows."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    frame = pd.DataFrame(rng.normal(size=(200, 3)) + 3 * y[:, None], columns=[*"abc"])
    frame.loc[100::10, "b"], frame.loc[100::20, "c"] = np.nan, np.nan
    frame.assign(agent=rng.choice(["p", "q", ""], 200), y=y).to_csv("t.csv", index=False)
    return frame


@pytest.mark.usefixtures("table")
def test_the_default_network_labels_the_training_blanks_as_its_mixture_does(command):
    command(f"fit t.csv --target y {QUICK} -o m.gmmnet")
    assert gmmnet.compile(gmmnet.load("m.gmmnet")).most_blanks == 2
    command("compile m.gmmnet -o n.gmmnet")
    own, compiled = (command(f"predict {name}.gmmnet t.csv").rows for name in "mn")
    assert [row["label"] for row in compiled] == [row["label"] for row in own]


@pytest.mark.slow
@pytest.mark.usefixtures("table")
def test_verify_fails_a_file_that_cannot_score_the_table(command):
    command(f"fit t.csv --target y {QUICK} -o m.gmmnet")
    assert "with blanks set to 2" in command("compile m.gmmnet --blanks 0 -o m.onnx").err
    printed = command("verify m.gmmnet m.onnx --data t.csv", status=1).out
    assert "10 of 200 rows have blanks and cannot be scored" in printed
    command("compile m.gmmnet --blanks auto --raw -o m.onnx")
    command("verify m.gmmnet m.onnx --data t.csv")
    command("compile m.gmmnet --plain --dtype float64 -o m.onnx")


@pytest.mark.usefixtures("table")
def test_blank_text_asks_for_no_blank_numbers(command, caplog):
    command(f"fit t.csv --target y --ignore b --ignore c {QUICK} -o m.gmmnet")
    with caplog.at_level("INFO", "gmmnet"):
        caplog.clear()
        assert gmmnet.compile(gmmnet.load("m.gmmnet")).most_blanks == 0
    assert "blank" not in caplog.text


def test_a_declared_code_is_blank_in_python_and_beside_another(command, table):
    table.fillna({"b": 2.5}).assign(y=table["a"] > 1.5).to_csv("t.csv", index=False)
    command(f"fit t.csv --target y --missing 2.5 {QUICK} -o m.gmmnet")
    model = gmmnet.load("m.gmmnet")
    assert np.isnan(model.encode([[2.5, 2.5, 0]])).tolist() == [[True, True, False]]
    Path("q.csv").write_text("a,b,c\n1,2.5,-1\n")
    (row,) = command("predict m.gmmnet q.csv --missing -1").rows
    assert float(row["log_density"]) == pytest.approx(model.score_samples([[1, np.nan, np.nan]])[0])


def test_a_wild_cell_is_announced_with_its_place(command, table):
    command(f"fit t.csv --target y --ignore agent {QUICK} -o m.gmmnet")
    Path("q.csv").write_text("a,b,c\n3,3,3\n3,-9999,3\n")
    outcome = command("predict m.gmmnet q.csv")
    assert "1 row has a wild cell, such as -9999 in row 3, column 'b'" in outcome.err
    assert [(row["label"], row["outlier"]) for row in outcome.rows] == [("1", "false"), ("1", "true")]


def test_the_fits_number_type_is_kept_wherever_it_can_be(command):
    mixture = random_mixture(0, metadata={"fit": {"device": {"dtype": "int16", "max_bytes": 999}}})
    assert gmmnet.compile(mixture).dtype == "int16"
    assert gmmnet.compile(mixture, "deep-relu").dtype == gmmnet.compile(mixture, blanks=1).dtype == "float32"
    gmmnet.save(mixture, "m.gmmnet")
    assert "sized for a smaller network" in command("compile m.gmmnet -o m.onnx").err


def test_an_earlier_release_keeps_its_declared_codes_and_drops_its_wild_cell():
    table, fit = {"width": None, "missing": ["-999"]}, {"wild_cells": [{"column": 0, "value": 78051120}]}
    old = {"weights": [1], "means": [[0, 0]], "covariances": [[1, 1]], "labels": [0]}
    mixture = gmmnet.Mixture.__new__(gmmnet.Mixture)
    mixture.__setstate__(old | {"metadata": {"table": table, "fit": fit}})
    assert mixture.score_samples([[0, -999]]) == pytest.approx(-np.log(2 * np.pi) / 2)
    assert "78051120" not in str(mixture.metadata)

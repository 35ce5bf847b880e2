"""gmmnet predict, evaluate and show, on every kind of model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import gmmnet
import reference
from gmmnet import regions
from gmmnet.tasks import predictions

XYZ = ["x", "y", "z"]


def table(name="t.csv"):
    return pyarrow.csv.read_csv(name).to_pandas()  # which, unlike some parsers, rounds correctly


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_a_plain_chain_is_not_said_to_apply_the_costs(command, mixture):
    compiled = command(f"compile m.gmmnet --plain --cost {mixture.classes[0]}=5 -o p.onnx").out
    for printed in (compiled, command("show p.onnx").out):
        assert "weigh each score by its class's cost" in " ".join(printed.split())


def test_predictions_match_the_reference_and_read_back_exactly(command, mixture):
    assert command("predict m.gmmnet t.csv -o p.csv").out == ""
    written, log_joint = table("p.csv"), reference.log_joint(mixture, table()[XYZ])
    assert list(written) == ["label", "p_a", "p_b", "p_c", "log_density", "outlier"]
    assert_array_equal(written["label"], mixture.classes[log_joint.argmax(axis=1)])
    assert_allclose(written[["p_a", "p_b", "p_c"]], softmax(log_joint, axis=1), rtol=1e-9)
    assert_array_equal(written["outlier"], logsumexp(log_joint, axis=1) < -6)
    assert_array_equal(written["log_density"], mixture.score_samples(table()))
    assert command("predict m.gmmnet t.csv").out == Path("p.csv").read_text()


@pytest.mark.usefixtures("mixture")
@pytest.mark.parametrize("jobs", [1, 3])
def test_batches_come_out_in_order(command, monkeypatch, jobs):
    whole = command("predict m.gmmnet t.csv --keep x").out
    monkeypatch.setattr(predictions, "_CELLS_AT_ONCE", 100)
    assert command(f"predict m.gmmnet t.csv --keep x --jobs {jobs}").out == whole


@pytest.mark.usefixtures("mixture")
def test_columns_come_in_any_order_and_missing_ones_are_named(command):
    expected = command("predict m.gmmnet t.csv").out
    table().assign(note="text")[["note", "z", "x", "y"]].rename(columns=str.upper).to_csv("other.csv")
    assert command("predict m.gmmnet other.csv").out == expected
    table()[["x"]].to_csv("short.csv")
    assert "lacks these columns of the model: 'y', 'z'" in command("predict m.gmmnet short.csv", status=2).err


@pytest.mark.usefixtures("mixture")
def test_kept_columns_stay_as_typed(command):
    Path("k.csv").write_text("id,label,x,y,z\n007,b,1.50,2,3\n")
    (row,) = command("predict m.gmmnet k.csv --keep id --keep label --keep x").rows
    assert list(row.items())[:3] == [("id", "007"), ("input_label", "b"), ("x", "1.50")]


@pytest.mark.usefixtures("mixture")
def test_row_names_can_be_kept(command):
    Path("k.csv").write_text(",x,y,z\nMazda,1,2,3\n")
    assert command("predict m.gmmnet k.csv --keep column1").rows[0]["column1"] == "Mazda"


@pytest.mark.usefixtures("mixture")
def test_a_table_without_rows_gives_only_the_header(command):
    Path("none.csv").write_text("x,y,z,kind\n")
    assert command("predict m.gmmnet none.csv").out == "label,p_a,p_b,p_c,log_density,outlier\n"
    assert "no rows" in command("evaluate m.gmmnet none.csv", status=2).err


@pytest.mark.parametrize("labels", [[1, 2], ["a", "b"]])
@pytest.mark.parametrize("output", ["p.csv", "p.parquet"])
def test_a_row_that_overflows_gets_no_label(command, labels, output):
    gmmnet.save(gmmnet.Mixture([0.5, 0.5], [[0], [4]], [[1], [2]], labels, columns=["x"]), "m.gmmnet")
    Path("t.csv").write_text("x\n5\n1e200\n")
    command(f"predict m.gmmnet t.csv -o {output}")
    written = (pd.read_csv if output == "p.csv" else pd.read_parquet)(output)
    assert written["label"][0] == labels[1]
    assert written.iloc[1, :3].isna().all()


def test_a_network_says_which_rows_are_certified(command, mixture):
    gmmnet.save(network := gmmnet.compile(mixture, "sigmoid"), "n.gmmnet")
    table().assign(x=lambda frame: frame["x"].mask(frame.index == 4)).to_csv("t.csv", index=False)
    assert "such as row 6, so it gets no label" in command("predict n.gmmnet t.csv -o p.csv").err
    assert list(table("p.csv"))[-3:] == ["log_density", "outlier", "certified"]
    assert_array_equal(table("p.csv")["certified"], network.certified(table()))
    assert_array_equal(table("p.csv")["outlier"], network.outlier(table()))
    assert_array_equal(table("p.csv")["label"].drop(4), network.predict(table().drop(4)))
    assert Path("p.csv").read_text().splitlines()[5] == ",,,,-inf,true,false"
    assert strict_json(command("evaluate n.gmmnet t.csv --json").out)["certified"] > 200


def test_evaluate_matches_the_reference(command, mixture):
    log_joint = reference.log_joint(mixture, table()[XYZ])
    truth = np.searchsorted(mixture.classes, table()["kind"].to_numpy(str))
    result = strict_json(command("evaluate m.gmmnet t.csv --json").out)
    assert result["error"] == pytest.approx(np.mean(log_joint.argmax(axis=1) != truth))
    assert result["log_loss"] == pytest.approx(
        np.mean(logsumexp(log_joint, axis=1) - log_joint[range(300), truth])
    )
    assert result["confusion"] == pd.crosstab(truth, log_joint.argmax(axis=1)).to_numpy().tolist()
    assert f"{result['error']:.2%}" in command("evaluate m.gmmnet t.csv").out


@pytest.mark.usefixtures("mixture")
def test_evaluate_with_blank_and_unseen_labels(command):
    table().head(4).assign(kind=["", "", "zebra", "zebra"]).to_csv("odd.csv")
    result = strict_json(command("evaluate m.gmmnet odd.csv --json").out)
    assert [result[key] for key in ("rows", "labelled", "unseen", "error", "log_loss")] == [4, 2, 2, 1, None]
    assert "'zebra'" in command("evaluate m.gmmnet odd.csv").out
    table()[XYZ].to_csv("bare.csv")
    assert "no column 'kind'" in command("evaluate m.gmmnet bare.csv", status=2).err


def test_a_model_from_python_is_matched_by_position(command):
    gmmnet.save(gmmnet.Mixture([0.5, 0.5], [[0, 0], [9, 0]], [[1, 1], [1, 1]], [1, 2]), "m.gmmnet")
    Path("t.csv").write_text("u,truth,v\n0,1.0,0\n9,2,0\n9,1,0\n")
    assert "3 columns for the model's 2" in command("evaluate m.gmmnet t.csv", status=2).err
    assert strict_json(command("evaluate m.gmmnet t.csv --target truth --json").out)["confusion"] == [
        [1, 1],
        [0, 1],
    ]
    outcome = command("predict m.gmmnet t.csv --keep truth")
    assert [row["label"] for row in outcome.rows] == ["1", "2", "2"]
    assert "In order, the model gets 'u', 'v'" in outcome.err


def test_evaluate_a_density(command):
    gmmnet.save(gmmnet.Mixture([1], [[0]], [[1]], outlier_threshold=-2), "m.gmmnet")
    Path("t.csv").write_text("x\n0\n2\n")
    result = strict_json(command("evaluate m.gmmnet t.csv --json").out)
    assert (result["error"], result["outliers"]) == (None, 1)
    assert result["mean_log_density"] == pytest.approx(-0.918939 - 1)


def test_many_classes_show_their_largest_mistakes(command):
    gmmnet.save(
        gmmnet.Mixture(np.full(40, 0.025), np.arange(40)[:, None], np.ones((40, 1)), range(40)), "m.gmmnet"
    )
    Path("t.csv").write_text("x,label\n3,3\n5,7\n5,7\n")
    assert command("evaluate m.gmmnet t.csv").out.splitlines()[-1].split() == ["7", "5", "2"]


def test_show(command, mixture):
    fields = strict_json(command("show m.gmmnet --json").out)
    assert (fields["classes"], fields["columns"], fields["components"]) == ([*"abc"], XYZ, [2, 2, 2])
    assert fields["priors"][0] == pytest.approx(mixture.weights[[0, 3]].sum())
    assert "3 classes: 6 full components in 3 columns" in command("show m.gmmnet").out
    gmmnet.save(gmmnet.compile(mixture, "sigmoid", delta=0.1), "n.gmmnet")
    fields = strict_json(command("show n.gmmnet --json").out)
    assert (fields["hidden_units"], fields["certificate"]["delta"]) == ([36, 6], 0.1)
    assert "within 10%" in command("show n.gmmnet").out


@pytest.mark.parametrize("text", ["y,x\n1,3\n", "id,Lat,Lon\n7,1,3\n", "first,second\n3,1\n"])
def test_a_map_finds_its_coordinates_by_name(command, text):
    gmmnet.save(regions.compile(regions.box([0, 0], [4, 2])), "map.gmmnet")
    Path("points.csv").write_text(text)
    assert [row["label"] for row in command("predict map.gmmnet points.csv").rows] == ["inside"]


@pytest.mark.usefixtures("mixture")
def test_predictions_are_not_written_under_another_formats_name(command):
    assert "End it in .csv" in command("predict m.gmmnet t.csv -o p.xlsx", status=2).err
    assert not Path("p.xlsx").exists()


@pytest.mark.parametrize("line", ["evaluate m.gmmnet t.csv", "report m.gmmnet t.csv -o r.html"])
@pytest.mark.usefixtures("mixture")
def test_a_target_that_is_an_input_of_the_model_is_refused(command, line):
    assert "--target names 'y', but the model's inputs" in command(f"{line} --target y", status=2).err

"""The commands on tables and models that have categorical columns."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import gmmnet
import reference
from gmmnet.tables import text
from report_cases import Page
from samples import mixed_mixture
from table_forms import npy, workbook

FIT = "fit t --components 1 --no-tune -o m.gmmnet"


def filled(frame):
    return frame.fillna({name: "" for name in frame if not pd.api.types.is_numeric_dtype(frame[name])})


def records(frame, kind):
    columns = [np.array(cells.tolist()) for _, cells in filled(frame).items()]
    columns = [cells.astype(kind) if cells.dtype.kind == "U" else cells for cells in columns]
    return npy(np.rec.fromarrays(columns, names=list(frame)))


def as_categories(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))


FORMATS = {
    "CSV": lambda frame: frame.to_csv(index=False).encode(),
    "decimal commas": lambda frame: frame.to_csv(index=False, sep="\t", decimal=",").encode(),
    "xlsx": lambda frame: workbook(
        data=[list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]
    ),
    "Parquet": lambda frame: frame.to_parquet(),
    "Parquet dictionaries": lambda frame: as_categories(frame).to_parquet(),
    "npy": lambda frame: records(frame, "U"),
    "npy bytes": lambda frame: records(frame, "S"),
}
formats = pytest.mark.parametrize("form", FORMATS)


def write(frame, form="CSV"):
    Path("t").write_bytes(FORMATS[form](frame))


def saved(*levels, numbers=2):
    """A model with these levels, 60 of its encoded rows, and the same rows as a table."""
    state = mixed_mixture(0, numbers, sizes=[*map(len, levels)], labels=[*"ababab"]).arguments
    for entry, values in zip(state["described"]["levels"], levels, strict=True):
        entry.update(values=values, pools=False)
    model = gmmnet.Mixture.of(**state | {"columns": [*"uvwxyz"][: numbers + len(levels)]})
    gmmnet.save(model, "m.gmmnet")
    rows, labels = model.sample(60, 0)
    frame = pd.DataFrame(np.asarray(rows), columns=model.columns)
    for name, values in model.levels.items():
        frame[name] = [values[int(code)] for code in frame[name]]
    return model, np.asarray(rows), frame.assign(label=labels)


def assert_predicts(outcome, model, rows):
    expected = softmax(reference.log_joint(model, rows), axis=1)[:, 1]
    assert_allclose([float(row["p_b"]) for row in outcome.rows], expected, rtol=1e-7)


@formats
@pytest.mark.parametrize(
    "levels",
    [(["red", "007", None], ["Yes", "No"]), ([7, 0, 1], [False, True], [2.5, 0.1])],
    ids=["text", "numbers"],
)
def test_levels_are_read_from_every_format(command, form, levels):
    model, rows, frame = saved(*levels)
    write(frame[frame.columns[::-1]], form)
    outcome = command("predict m.gmmnet t")
    assert_predicts(outcome, model, rows)
    assert outcome.err == ""


def test_levels_that_are_numbers_match_by_value(command):
    model, rows, frame = saved([1.0, 0.0], [float(np.float32(0.1)), 2.0], numbers=0)
    write(frame.astype({"u": bool, "v": np.float32}), "Parquet")
    assert_predicts(command("predict m.gmmnet t"), model, rows)


def test_other_values_are_announced_once(command, monkeypatch):
    monkeypatch.setattr(text, "PIECE_BYTES", 256)
    model, rows, frame = saved(["red", "blue"], ["big", "small"], numbers=0)
    frame.loc[[0, 30, 59], "u"], frame.loc[5, "v"] = ["pink", "grey", "pink"], None
    rows[[0, 30, 59], 0] = rows[5, 1] = -1
    write(frame)
    outcome = command("predict m.gmmnet t --keep u")
    assert_predicts(outcome, model, rows)
    assert [row["u"] for row in outcome.rows] == frame["u"].tolist()
    assert (
        "column 'u' in 3 rows, such as 'pink', 'grey'; column 'v' in 1 row, such as a blank." in outcome.err
    )
    assert outcome.err.count("\n") == 1


def test_the_command_evaluates_as_python_does(command):
    model, _, frame = saved([7, 0, 1])
    write(frame, "Parquet")
    assert json.loads(command("evaluate m.gmmnet t --json").out) == gmmnet.evaluate(
        model, frame, frame["label"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("levels", [["red", "blue", None], [7, 0, 1]])
def test_a_network_reads_the_same_table(command, levels):
    model, rows, frame = saved(levels, list(range(100, 160)))
    write(frame)
    command("compile m.gmmnet --dtype float64 -o n.gmmnet")
    assert_predicts(command("predict n.gmmnet t"), model, rows)
    assert command("verify m.gmmnet n.gmmnet --data t").out != command("verify m.gmmnet n.gmmnet").out
    for name in "mn":
        command(f"report {name}.gmmnet t -o {name}.html")
        assert len(Page(Path(f"{name}.html").read_text("utf-8")).figures) == 3


def test_show_gives_the_levels_and_the_warp(command):
    model, _, _ = saved(["red", None], [3, 1])
    first, second = model.levels
    words, fields = command("show m.gmmnet").out, json.loads(command("show m.gmmnet --json").out)
    assert f"Levels of '{first}': 'red', blank\nLevels of '{second}': 3, 1\nWarped" in words
    assert "in 4 columns (2 categorical)" in words
    assert (fields["levels"], fields["warped"]) == ({first: ["red", None], second: [3, 1]}, True)


def passengers(count=120):
    rng = np.random.default_rng(0)
    sex = rng.choice(["male", "female"], count)
    return pd.DataFrame(
        {
            "sex": sex,
            "age": np.where(rng.random(count) < 0.2, np.nan, rng.integers(2, 160, count) / 2),
            "port": rng.choice(np.array(["S", "C", "Q", None]), count),
            "member": rng.choice(["Yes", "No"], count),
            "alone": rng.random(count) < 0.5,
            "deck": rng.integers(1, 4, count),
            "lived": np.where((sex == "female") ^ (rng.random(count) < 0.2), "y", "n"),
        }
    )


@formats
@pytest.mark.parametrize("columns", [slice(None), ["sex", "port", "lived"]], ids=["mixed", "text alone"])
def test_the_command_fits_what_the_estimator_fits(command, form, columns):
    frame = passengers().loc[:, columns]
    write(frame, form)
    command(f"{FIT} --target lived")
    X, model = frame.drop(columns="lived"), gmmnet.load("m.gmmnet")
    expected = gmmnet.MixtureClassifier(1, tune=False).fit(X, frame["lived"]).mixture_
    assert model.levels == expected.levels
    assert set(model.levels) == {"sex", "port", "member"} & set(frame)
    assert_allclose(model.log_joint(X), expected.log_joint(X), rtol=1e-9)


@pytest.mark.parametrize("form", ["CSV", "xlsx", "Parquet"])
def test_names_tickets_and_dates_are_left_out(command, form):
    frame = passengers().assign(
        name=[f"Doe, J. {row}" for row in range(120)],
        ticket=[f"{'' if row % 4 else 'PC '}{1000 + 7 * row}" for row in range(120)],
        sailed=[datetime.date(1912, 4, 10 + row // 40) for row in range(120)],
    )
    write(frame, form)
    notices = command(f"{FIT} --target lived").err
    assert all(f"'{name}'" in notices for name in ("name", "ticket", "sailed"))
    assert gmmnet.load("m.gmmnet").columns == tuple(passengers().columns[:-1])


def test_options_choose_levels_and_warps(command):
    write(passengers()[["age", "deck", "lived"]])
    found = []
    for options in ("", "--warp", "--categorical DECK", "--categorical deck --no-warp"):
        command(f"{FIT} --target lived {options}")
        fields = json.loads(command("show m.gmmnet --json").out)
        found.append((sorted(fields["levels"].get("deck", [])), fields["warped"]))
    assert found == [([], False), ([], True), ([1, 2, 3], True), ([1, 2, 3], False)]


@pytest.mark.parametrize("early", ["", "2", "TRUE"])
def test_text_may_start_after_the_first_batch(command, monkeypatch, early):
    monkeypatch.setattr(text, "PIECE_BYTES", 256)
    write(passengers().assign(late=[early] * 90 + ["5more"] * 30))
    command(f"{FIT} --target lived")
    model = gmmnet.load("m.gmmnet")
    assert (set(model.levels["late"]), model.metadata["fit"]["rows"]) == ({early or None, "5more"}, 120)


@pytest.mark.parametrize("row", [0, 110])
def test_a_typo_among_measurements_is_refused_by_its_cell(command, monkeypatch, row):
    monkeypatch.setattr(text, "PIECE_BYTES", 1024)
    frame = passengers().astype({"deck": object})
    frame.loc[row, "deck"] = "l"
    write(frame)
    assert f"row {row + 2}, column 'deck': 'l' is not a number" in command(FIT, status=2).err
    command(f"{FIT} --categorical deck")
    assert {"1", "2", "3"} <= set(gmmnet.load("m.gmmnet").levels["deck"])


def test_levels_that_look_alike_are_pointed_out(command):
    write(passengers().assign(tea=["green", "Green", "black"] * 40))
    assert "levels of 'tea' look alike, and are kept apart: 'Green', 'green'." in command(FIT).err


def test_a_forgotten_target_is_pointed_out(command):
    write(passengers())
    assert "If 'lived' holds the labels, name it with --target" in command(FIT).err
    assert "--target" not in command(f"{FIT} --target lived").err

"""The commands explain and impute."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import gmmnet
import reference
import reference_cells
from gmmnet import Mixture
from gmmnet.header import FLAGS_NOTHING
from gmmnet.tables import reader
from gmmnet.tasks import explanations

# Height and weight go together, and so do a tall row and the colour blue.
PEOPLE = Mixture.of(
    weights=[0.5, 0.5],
    means=[[150, 50], [190, 90]],
    covariances=[[[16, 12], [12, 16]]],
    labels=["short", "tall"],
    columns=["height", "colour", "weight"],
    outlier_threshold=-12,
    metadata={"target": "kind"},
    described={"levels": [{"column": 1, "values": ["red", "blue"]}], "warps": [], "marked": []},
    log_levels=np.log([[0.9, 0.1], [0.1, 0.9]]),
)


@pytest.fixture
def people(tmp_path):
    gmmnet.save(PEOPLE, tmp_path / "p.gmmnet")
    return tmp_path / "p.csv"


def test_explain_names_the_label_its_runner_up_and_the_deciding_cells(command, mixture):
    X = pd.read_csv("t.csv")[["x", "y", "z"]].to_numpy()
    lines = command("explain m.gmmnet t.csv --row 300 --row 7 --row 300").out.splitlines()
    assert [line.split(":")[0] for line in lines if line.startswith("Row")] == ["Row 300", "Row 7"]
    row = np.where(np.eye(4, 3, -1), np.nan, X[-1])
    known, *without = softmax(reference.log_joint(mixture, row), axis=1)
    first, second, _ = np.argsort(-known)
    label, runner_up = (f"{'abc'[at]} ({known[at]:.1%})" for at in (first, second))
    assert lines[0].startswith(f"Row 300: {label}, with runner-up {runner_up}.")
    priors, *alone = softmax(reference.log_joint(mixture, np.where(np.eye(4, 3, -1), X[-1], np.nan)), axis=1)
    gains = 50 * (known - without + alone - priors)[:, first]
    name = "xyz"[gains.argmax()]
    assert lines[1].startswith(
        f"  +{gains.max():.0f} points for {'abc'[first]}: {name} = {X[-1, gains.argmax()]:.7g} is"
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_explain_writes_every_row_s_reasons_as_python_gives_them(command, mixture, monkeypatch, suffix):
    frame = pd.read_csv("t.csv").drop(columns="kind").assign(customer_id=[f"={at}+1" for at in range(300)])
    frame.to_csv("t.csv", index=False)
    monkeypatch.setattr(explanations, "CELLS_AT_ONCE", 400)
    command(f"explain m.gmmnet t.csv -o why.{suffix}")
    written = pd.read_csv("why.csv", na_filter=False) if suffix == "csv" else pd.read_parquet("why.parquet")
    written = written.astype(object).where(written.notna(), "")
    assert written.pop("row").tolist() == [*range(1, 301)]
    assert written.pop("customer_id").tolist() == ("'" * (suffix == "csv") + frame.customer_id).tolist()
    pd.testing.assert_frame_equal(written, pd.DataFrame(gmmnet.reasons(mixture, frame)), check_dtype=False)
    assert (written.label == mixture.predict(frame)).all()
    assert ((written.odd_cells != "") == mixture.outlier(frame)).all()
    assert (written.reason_1 != "").all()


def test_explain_writes_chosen_rows_and_names_them_by_a_kept_column(command, people):
    people.write_text("height,colour,weight,who\n150,red,50,Ann\n170,green,70,Bo\n171,blue,70,Cy\n")
    assert [row["who"] for row in command("explain p.gmmnet p.csv --keep who").rows] == ["Ann", "Bo", "Cy"]
    (row,) = command("explain p.gmmnet p.csv --row 3 -o -").rows
    assert (row["row"], row["label"], "who" in row) == ("3", "tall", False)
    assert command("explain p.gmmnet p.csv --row 2 --keep who").out.startswith("Row 2 (who = Bo): ")
    people.write_text("height,colour,weight\n")
    assert command("explain p.gmmnet p.csv").out.startswith(
        "row,label,probability,column_1,reason_1,favours_1"
    )


def test_explain_gives_a_proved_margin_and_a_row_with_another_label(command):
    model = Mixture([0.5, 0.5], [[0, 0], [2, 2]], np.ones((2, 2)), ["low", "high"], columns=["a", "b"])
    gmmnet.save(model, "l.gmmnet")  # the boundary is a + b = 2
    Path("l.csv").write_text("a,b\n0.5,0.5\n")
    text = command("explain l.gmmnet l.csv --row 1 --tolerance a=0.1 --tolerance b=0.3 --fixed a").out
    proved, found = map(float, re.findall(r"within ([\d.]+) times", text))
    assert 2.4 < proved <= 2.5 <= found < 2.6
    assert 1.5 <= float(re.search("It would be high with b = (.*) instead of 0.5[.]", text)[1]) < 1.7
    assert "is not advice" in " ".join(text.split())
    (row,) = command("explain l.gmmnet l.csv --tolerance a=0.1").rows
    assert 9.5 < float(row["radius"]) <= 10 <= float(row["distance"]) < 10.1


def test_a_threshold_that_flags_nothing_does_not_pass_for_a_clean_table(command, mixture):
    gmmnet.save(mixture.replace(outlier_threshold=FLAGS_NOTHING), "few.gmmnet")
    for line in ("show few.gmmnet", "evaluate few.gmmnet t.csv"):
        assert re.search("Outliers:? +never flagged", command(line).out)


def test_explain_blames_the_mistyped_cell_and_not_its_neighbour(command, people):
    people.write_text("height,colour,weight,kind\n150,red,50,short\n\n154,red,5300,short\n,green,90,\n")
    text = command("explain p.gmmnet p.csv --row 2 --row 1 --row 3").out
    mistyped, plain, blank = re.split("^Row ", text, flags=re.M)[1:]
    assert mistyped.startswith("2: tall (100%), with runner-up short (0%). The table says short.")
    assert re.findall("Surprising: (.*)", mistyped) == ["weight = 5300, where 53 was expected"]
    assert "An outlier" in mistyped
    assert not re.search("Surprising|outlier|table says", plain + blank)
    assert "Blank or unknown: height, colour" in blank


def test_explain_speaks_of_no_label_for_a_density_and_shows_the_digits_that_differ(command):
    gmmnet.save(Mixture([1], [[51.500001]], [[1e-10]], columns=["a\nb"], outlier_threshold=0), "d.gmmnet")
    Path("d.csv").write_text('"a\nb"\n51.500001\n51.500101\n')
    assert command("explain d.gmmnet d.csv --row 1 --row 2").out.splitlines() == [
        "Row 1: not an outlier.",
        "Row 2: an outlier.",
        r"  Surprising: a\nb = 51.500101, where 51.500001 was expected",
    ]


def test_rows_are_counted_and_filled_across_batches(command, mixture, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_CELLS", 1)
    frame = pd.read_csv("t.csv")
    frame.loc[::7, "y"] = np.nan
    frame.to_parquet("t.parquet"), frame.to_csv("t.csv", index=False)
    texts = [command(f"explain m.gmmnet t.{kind} --row 257 --row 256").out for kind in ("parquet", "csv")]
    assert texts[0] == texts[1]
    filled = pd.read_csv(io.StringIO(command("impute m.gmmnet t.parquet").out))
    pd.testing.assert_frame_equal(filled, mixture.impute(frame))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain m.gmmnet t.csv --row 301", "has 300 rows of data, so it has no row 301"),
        (f"explain m.gmmnet t.csv --row {10**30}", "has 300 rows of data"),
        ("explain m.gmmnet t.csv --row 0", "--row"),
        ("explain m.gmmnet t.csv -o t.csv", "would overwrite the input"),
        ("explain m.gmmnet t.csv --tolerance x", "as in temp=0.5"),
        ("explain m.gmmnet t.csv --tolerance w=1", "no column of the model"),
        ("explain m.gmmnet t.csv --tolerance x=1 --tolerance x=2", "twice"),
        ("explain m.gmmnet t.csv --fixed x", "Give --row"),
        ("explain n.gmmnet t.csv --row 1", "Give explain the mixture"),
        ("impute n.gmmnet t.csv", "Give impute the mixture"),
        ("impute m.gmmnet t.csv -o t.csv", "would overwrite the input"),
        ("impute m.gmmnet t.csv -o t.xlsx", "impute writes Parquet or plain CSV"),
    ],
)
def test_refusals(command, mixture, line, message):
    gmmnet.save(gmmnet.compile(mixture), "n.gmmnet")
    outcome = command(line, status=2)
    assert message in outcome.err
    assert not outcome.out


def cells_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_impute_fills_the_blanks_and_keeps_every_other_cell_as_typed(command, people):
    people.write_text(
        ",id,weight,colour,height,note\n"
        '0,007,50.00,red,NA,"a, ""b"""\n'
        "1,1e3,9.0e1,,190,NA\n"
        "2,,?,green,0194,\n"
        "3,x,50,red,150.10,=1+1\n"
    )
    outcome = command("impute p.gmmnet p.csv -o filled.csv")
    expected, found = cells_of(people.read_text()), cells_of(Path("filled.csv").read_text())
    assert (float(found[1][4]), float(found[3][2])) == pytest.approx((150, 93))
    expected[1][4], expected[2][3], expected[3][2] = found[1][4], "blue", found[3][2]
    expected[4][5] = "'=1+1"
    assert found == expected
    assert "Filled 3 blank cells in 3 rows" in outcome.err
    assert "apostrophe: 1" in outcome.err


def test_impute_writes_a_number_with_the_table_s_decimal_mark(command, people):
    people.write_text("height;colour;weight\n150,5;red;\n")
    assert cells_of(command("impute p.gmmnet p.csv").out)[1] == ["150,5", "red", "50,375"]


def test_impute_writes_a_flag_as_the_column_does_so_that_the_table_can_be_read_again(command):
    gmmnet.save(Mixture([1], [[0.5, 0]], [[[0.25, 0.4], [0.4, 1]]], columns=["paid", "x"]), "f.gmmnet")
    Path("f.csv").write_text("paid,x\nTRUE,1\n,0.2\n,-0.2\n")
    assert command("impute f.gmmnet f.csv").out == "paid,x\nTRUE,1\nTRUE,0.2\nFALSE,-0.2\n"


def test_impute_adds_no_header_and_loses_none(command, mixture):
    Path("bare.csv").write_text("1.5,2,3\n4,,6\n7,8,9.0\n")
    rows = cells_of(command("impute m.gmmnet bare.csv").out)
    assert (rows[0], rows[2]) == (["1.5", "2", "3"], ["7", "8", "9.0"])
    assert float(rows[1][1]) == pytest.approx(
        reference_cells.expected_and_surprise(mixture, [[4, 0, 6]])[0, 0, 1]
    )
    Path("empty.csv").write_text("x,y,z\n")
    assert command("impute m.gmmnet empty.csv").out == "x,y,z\n"


def test_a_refused_row_leaves_no_output(command, people):
    people.write_text("height,colour,weight\n150,red,\n150,red,5O\n")
    assert "row 3, column 'weight'" in command("impute p.gmmnet p.csv -o out.csv", status=2).err
    assert not Path("out.csv").exists()

"""Tables that are easy to misread give the right result, or say what was guessed."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gmmnet

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(40, 2)).round(2), columns=["a", "b"]).assign(y=np.arange(40) % 2)
TABLE["a"] += 6 * TABLE.y
QUICK = "-o m.gmmnet --components 1 --no-tune"


def model():
    return gmmnet.load("m.gmmnet")


def assert_fitted_to_table(columns=("a", "b")):
    assert model().columns == columns
    np.testing.assert_allclose(model().means, TABLE.groupby("y").mean(), atol=1e-6)


def test_a_first_row_that_happens_to_rise_is_not_eaten(command):
    rows = RNG.normal(50, 10, (30, 5)).round(1)
    np.savetxt("train.csv", rows, "%.1f", ",")
    rows[0] = [39.3, 43.0, 45.5, 46.5, 49.9]
    np.savetxt("t.csv", rows, "%.1f", ",")
    command(f"fit train.csv {QUICK}")
    assert len(command("predict m.gmmnet t.csv").rows) == 30
    assert len(command("predict m.gmmnet t.csv --header").rows) == 29


def test_columns_without_names_are_never_shifted(command):
    table = TABLE[["y", "a", "b"]].assign(serial=RNG.integers(9999, size=40))
    table.to_csv("train.csv", header=False, index=False)
    command(f"fit train.csv --target column1 --ignore column4 {QUICK}")
    table.drop(columns="y").to_csv("t.csv", header=False, index=False)
    assert "not certain" in command("predict m.gmmnet t.csv", status=2).err
    TABLE[["a", "b"]].to_csv("t.csv", header=False, index=False)
    for name in ("t.csv", "train.csv"):
        assert [int(row["label"]) for row in command(f"predict m.gmmnet {name}").rows] == [*TABLE.y]


@pytest.mark.parametrize("index", [pd.Index(RNG.permutation(40) * 3), pd.Index(range(100, 140), name="key")])
def test_a_parquet_index_is_no_input(command, index):
    TABLE.set_axis(index).to_parquet("t.parquet", index=True)
    command(f"fit t.parquet --target y {QUICK}")
    assert_fitted_to_table()


def test_a_folder_of_parts_is_one_table(command):
    TABLE.to_parquet("parts", partition_cols=["y"])
    command(f"fit parts --target y {QUICK}")
    assert_fitted_to_table()


def test_a_column_of_lists_is_many_columns(command):
    pq.write_table(pa.table({"v": TABLE[["a", "b"]].to_numpy().tolist(), "y": TABLE.y}), "t.parquet")
    command(f"fit t.parquet --target y {QUICK}")
    assert_fitted_to_table(("v[0]", "v[1]"))
    pq.write_table(pa.table({"v": [[1.0, 2.0], [3.0]]}), "t.parquet")
    assert "row 2" in command("predict m.gmmnet t.parquet", status=2).err


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_durations_are_seconds(command, unit):
    TABLE.assign(b=pd.to_timedelta(TABLE.y + 5, "s").astype(f"timedelta64[{unit}]")).to_parquet("t.parquet")
    command(f"fit t.parquet --target y {QUICK}")
    np.testing.assert_allclose(model().means[:, 1], [5, 6])


def test_predictions_and_imputations_are_parquet_when_the_suffix_says_so(command):
    TABLE.assign(b=TABLE.b.mask(TABLE.index == 3)).to_parquet("t.parquet")
    command(f"fit t.parquet --target y {QUICK}")
    command("predict m.gmmnet t.parquet -o p.parquet")
    command("impute m.gmmnet t.parquet -o i.parquet")
    assert pd.read_parquet("p.parquet").label.tolist() == [*TABLE.y]
    filled = pd.read_parquet("i.parquet")
    pd.testing.assert_frame_equal(filled.drop(3), TABLE.drop(3))
    assert abs(filled.b[3]) < 2


def test_an_fcs_file_is_read_and_a_warp_suggested(command):
    flowio = pytest.importorskip("flowio")
    with open("t.fcs", "wb") as file:
        flowio.create_fcs(file, TABLE.to_numpy(np.float32).ravel().tolist(), [*TABLE])
    assert "--warp" in command(f"fit t.fcs --target y {QUICK}").err
    assert_fitted_to_table()
    Path("t.fcs").write_bytes(Path("t.fcs").read_bytes()[:-50])
    assert "cannot be read as an FCS file" in command(f"fit t.fcs {QUICK}", status=2).err


def workbook(table=TABLE):
    book = openpyxl.Workbook()
    for row in [[*table], *table.to_numpy().tolist()]:
        book.active.append(row)
    return book


def test_merged_labels_are_filled_down(command):
    book = workbook(TABLE.sort_values("y"))
    for cells in ("C2:C21", "C22:C41"):
        book.active.merge_cells(cells)
    book.save("t.xlsx")
    command(f"fit t.xlsx --target y {QUICK}")
    assert model().metadata["fit"]["unlabelled_rows"] == 0
    assert_fitted_to_table()


def test_a_formula_that_was_never_worked_out_is_refused(command):
    book = workbook()
    book.active["B7"] = "=A7*2"
    book.save("t.xlsx")
    assert "B7: its formula has no saved value" in command(f"fit t.xlsx {QUICK}", status=2).err


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.r_[1:20, 21:42]),
        ("User ID", RNG.permutation(40)),
        ("row.names", RNG.permutation(40)),
        ("t", RNG.random(40).cumsum()),
    ],
)
def test_ids_are_left_out_and_clocks_pointed_out(command, name, values):
    TABLE.assign(**{name: values}).to_csv("t.csv", index=False)
    notices = command(f"fit t.csv --target y {QUICK}").err
    assert repr(name) in notices
    assert ("--ignore" in notices, name in model().columns) == (name == "t",) * 2


def test_a_code_for_missing_is_found_or_else_pointed_out_and_remembered(command):
    TABLE.assign(b=TABLE.b.mask(TABLE.index % 9 == 4, -999)).to_csv("t.csv", index=False)
    assert "Read as blank" in command(f"fit t.csv --target y {QUICK}").err
    TABLE.assign(b=TABLE.b.abs().mask(TABLE.index % 9 == 4, -1)).to_csv("doubtful.csv", index=False)
    assert "--missing -1." in command(f"fit doubtful.csv --target y {QUICK}").err
    command(f"fit t.csv --target y --missing -999 {QUICK}")
    assert model().metadata["fit"]["missing_cells"] == 4
    assert sum(row["outlier"] == "true" for row in command("predict m.gmmnet t.csv").rows) == 0


def test_a_class_called_na_is_pointed_out(command):
    TABLE.assign(y=np.array(["fir", "oak", "NA"])[np.arange(40) % 3]).to_csv("t.csv", index=False)
    assert "--missing" in command(f"fit t.csv --target y {QUICK}").err
    command(f"fit t.csv --target y --missing NA {QUICK}")
    assert model().classes.tolist() == ["fir", "oak"]


ROWS = TABLE.to_numpy().tolist()


@pytest.mark.parametrize(
    "lines",
    [
        ["# a b y", *(" ".join(f"{cell:.18e}" for cell in row) for row in ROWS)],
        ["# a,b,y", *(",".join(f"{cell:.18e}" for cell in row) for row in ROWS)],
        ['"a" "b" "y"', *(f'"{at + 1}" {a} {b} "{y:.0f}"' for at, (a, b, y) in enumerate(ROWS))],
        ["      a       b  y", *(f"{a:7.2f} {b:7.2f} {y:2.0f}" for a, b, y in ROWS)],
        ["a\t\tb\ty", *(f"{a}\t{b}\t\t{y}" if y else f"{a}\t{b}\t{y}" for a, b, y in ROWS)],
    ],
    ids=["savetxt", "savetxt with commas", "write.table", "aligned", "tabs"],
)
def test_what_numpy_and_r_write_is_read(command, lines):
    Path("t.txt").write_text("\n".join(lines))
    command(f"fit t.txt --target y {QUICK}")
    assert_fitted_to_table()
    TABLE.to_csv("plain.csv", index=False)
    assert json.loads(command("evaluate m.gmmnet plain.csv --json").out)["error"] == 0


@pytest.mark.parametrize(
    ("text", "options"), [("NA,1.5\n2.5,3.5\n4,5\n", ""), ("1,5;2\n2,5;3\n4;5\n", "--decimal comma")]
)
def test_a_first_row_with_a_mark_is_data(command, text, options):
    Path("t.csv").write_text(text)
    command(f"fit t.csv {QUICK} {options}")
    assert model().metadata["fit"]["rows"] == 3


@pytest.mark.parametrize(
    ("text", "name"),
    [("% iris\n@relation r\n@attribute a real\n@data\n1\n", "ARFF"), ("1 1:0.5 2:3\n0 1:2 2:4\n", "LIBSVM")],
)
def test_other_formats_are_refused_by_name(command, text, name):
    Path("t.txt").write_text(text)
    assert name in command(f"fit t.txt {QUICK}", status=2).err


def test_a_version_3_array_is_read(command):
    with open("t.npy", "wb") as file:
        np.lib.format.write_array(file, TABLE.to_numpy(), version=(3, 0))
    command(f"fit t.npy --target column3 {QUICK}")
    np.testing.assert_allclose(model().means, TABLE.groupby("y").mean())


def test_every_bad_column_is_named_at_once(command):
    TABLE.assign(c=0, d=1).to_csv("t.csv", index=False)
    command(f"fit t.csv --target y --ignore c,d {QUICK}")
    Path("bad.csv").write_text("a,b\n1,2\n0X1F,3\n4,five\n")
    refusal = command("predict m.gmmnet bad.csv", status=2).err
    assert all(text in refusal for text in ("'a'", "0X1F", "'b'"))


@pytest.mark.parametrize("width", range(1, 9))
def test_no_row_is_lost_or_gained_and_no_column_shifted_without_a_notice(command, width):
    rng, names = np.random.default_rng(width), [*"abcdefgh"][:width]
    for _ in range(6):
        rows = (rng.normal(size=(rng.integers(3, 30), width)) * 10 ** rng.integers(3) + 50).round(
            rng.integers(3)
        )
        # Eight numbers that rise are taken for wavelengths, which a model with names then refuses.
        rows[0] = np.sort(rows[0]) if rng.random() < 0.5 and width < 8 else rows[0]
        rows[1:-1, 1:][rng.random(rows[1:-1, 1:].shape) < 0.1] = np.nan
        has_header, separator = rng.random() < 0.5, rng.choice([*",;\t "])
        pd.DataFrame(rows, columns=names).to_csv(
            "t.csv", sep=separator, header=has_header, index=False, na_rep="NA"
        )
        means = 50 + np.arange(width)
        gmmnet.save(gmmnet.Mixture([1], [means], [np.ones(width)], columns=names), "m.gmmnet")
        outcome = command("predict m.gmmnet t.csv")
        wanted = np.nansum(-((rows - means) ** 2 + np.log(2 * np.pi)) / 2, axis=1)
        scores = pd.read_csv(io.StringIO(outcome.out)).log_density
        np.testing.assert_allclose(scores, wanted)


CAPPED = (
    "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)); "
    "from gmmnet import cli; sys.exit(cli.run(sys.argv[1:]))"
)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_oversized_inputs_end_within_a_gigabyte(command):
    def run(line):
        return subprocess.run([sys.executable, "-c", CAPPED, *line.split()], capture_output=True, text=True)

    book = workbook()
    book.active["AZ1048576"] = " "
    book.save("t.xlsx")
    assert run(f"fit t.xlsx --target y {QUICK}").returncode == 0
    assert_fitted_to_table()
    Path("t.geojson").write_text('{"type":"Polygon","coordinates":[[' + "[0,1]," * 18_000_000 + "[0,1]]]}")
    refused = run("regions t.geojson -o r.gmmnet")
    assert (refused.returncode, "past the limit" in refused.stderr) == (2, True)

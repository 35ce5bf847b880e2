"""The commands read a file as it was really saved, keep its rows in place, and agree with Python."""

import decimal
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import gmmnet
from gmmnet.tables import text
from table_forms import npy, workbook

FIT = "-o m.gmmnet --components 1 --no-tune"
RNG = np.random.default_rng(0)
Y = np.arange(90) % 2
TABLE = pd.DataFrame(
    {"x": RNG.normal(Y, 1).round(2), "z": RNG.normal(size=90).round(2), "y": np.array([*"ab"])[Y]}
)
PRICES = RNG.lognormal(7 + Y, 0.5).round(2)
THIRDS = np.arange(90) % 3


def model():
    return gmmnet.load("m.gmmnet")


def log_densities(outcome):
    return [float(row["log_density"]) for row in outcome.rows]


def as_workbook(frame):
    return workbook(data=[list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()])


@pytest.mark.parametrize("columns", [["x"], ["x", "z"]])
@pytest.mark.parametrize("form", [lambda frame: frame.to_csv(index=False).encode(), as_workbook])
def test_a_row_of_blanks_keeps_its_place(command, columns, form):
    TABLE[columns].to_csv("t.csv", index=False)
    command(f"fit t.csv {FIT}")
    rows = TABLE[columns][:5].copy()
    rows.iloc[[0, 2]] = np.nan
    Path("q").write_bytes(form(rows))
    assert_allclose(log_densities(command("predict m.gmmnet q")), model().score_samples(rows), atol=1e-12)
    assert_allclose(pd.read_csv(io.StringIO(command("impute m.gmmnet q").out)), model().impute(rows))


@pytest.mark.parametrize("piece", [4, 2**20])
@pytest.mark.parametrize(
    ("content", "blanks"),
    [
        ("x\n1\n\n\n2\n\n\n", [False, True, True, False]),
        ('x,note\n1,"a\n\nb"\n\n,\n# a comment\n"",""\n2,\n,\n\n', [False, True, True, False, True]),
    ],
)
def test_an_empty_line_is_a_row_only_amid_a_single_column(command, monkeypatch, content, blanks, piece):
    monkeypatch.setattr(text, "PIECE_BYTES", piece)
    gmmnet.save(gmmnet.Mixture([1], [[0]], [[1]], columns=["x"]), "m.gmmnet")
    Path("q.csv").write_text(content)
    outcome = command("predict m.gmmnet q.csv")
    assert [value == 0 for value in log_densities(outcome)] == blanks
    assert outcome.err.count("wholly blank rows") == 1


def test_what_impute_writes_reads_back_as_it_was(command):
    table = TABLE.assign(test=np.array(["-ve", "+ve"])[Y], y=np.array(["-", "@ill"])[Y])
    table = table.assign(price=[f"-${price:,.2f}" for price in PRICES], x=TABLE.x.mask(THIRDS == 0))
    table.assign(price=table.price.mask(THIRDS == 1)).to_csv("t.csv", index=False)
    command(f"fit t.csv --target y {FIT}")
    command("impute m.gmmnet t.csv -o filled.csv")
    assert '"error": 0.0' in command("evaluate m.gmmnet filled.csv --json").out
    assert_allclose(
        model().encode(pd.read_csv("filled.csv")), model().encode(model().impute(pd.read_csv("t.csv")))
    )


def test_impute_copies_parquet_with_its_types(command):
    gaps = THIRDS == 0
    frame = TABLE.set_axis(pd.Index(np.arange(90) * 7, name="key")).assign(
        count=pd.array(np.where(gaps, None, Y + THIRDS), "Int64"),
        big=2**53 + 1 + 2**40 * THIRDS,
        member=pd.array(np.where(gaps, None, Y == 1), "boolean"),
        wait=pd.to_timedelta(np.where(gaps, np.nan, 5 + Y), "s"),
        plan=pd.Categorical(np.where(gaps, None, np.array(["10001", "02134"])[Y])),
        cost=[
            None if gap else decimal.Decimal(f"{price:.2f}") for gap, price in zip(gaps, PRICES, strict=True)
        ],
        pair=[None if gap else [x, -x] for gap, x in zip(gaps, RNG.normal(size=90), strict=True)],
    )
    frame.to_parquet("t.parquet")
    command(f"fit t.parquet --target y --covariance diag {FIT}")
    assert model().levels == {"plan": ["02134", "10001", None]}
    spare = {
        "blob": [b"\xff"] * 90,
        "tags": [["a"]] * 90,
        "span": pd.Timedelta(3, "ns"),
        "more": [[1, 2]] * 90,
    }
    frame.assign(**spare).to_parquet("q.parquet")
    command("impute m.gmmnet q.parquet -o filled.parquet")
    given, filled = pq.read_table("q.parquet"), pq.read_table("filled.parquet")
    assert filled.schema == given.schema
    assert filled.filter(pa.array(~gaps)).to_pylist() == given.filter(pa.array(~gaps)).to_pylist()
    found = pd.read_parquet("filled.parquet")
    assert (found.index.name, found.isna().sum().sum()) == ("key", 0)
    assert set(found["count"]) <= {1, 2, 3}


def test_a_level_called_na_is_pointed_out(command):
    TABLE.assign(grade=np.array(["NA", "low", "high"])[THIRDS]).to_csv("t.csv", index=False)
    for line in (f"fit t.csv --target y {FIT}", "impute m.gmmnet t.csv"):
        assert re.search("'NA' is a level of column 'grade'.*--missing NA", command(line).err)


@pytest.mark.parametrize(
    ("codes", "levels"),
    [
        (["3.1", "3.10", "3.9"], ["3.1", "3.10", "3.9"]),
        ([f"910000000000000000{last}" for last in "123"], [f"910000000000000000{last}" for last in "123"]),
        (["01", "02", "03"], ["01", "02", "03"]),
        (["10", "2", "2.5"], [2, 2.5, 10]),
    ],
)
def test_declared_codes_stay_as_typed(command, codes, levels):
    table = TABLE.assign(code=np.array(codes)[THIRDS], y=THIRDS)
    table.to_csv("t.csv", index=False)
    command(f"fit t.csv --target y --categorical code {FIT}")
    assert model().levels == {"code": levels}
    assert (model().predict(table) == THIRDS).all()


@pytest.mark.parametrize(
    ("form", "saving"),
    [
        ("${:,.2f}".format, {}),
        ("{:,.2f}".format, {}),
        (lambda price: f"{price:_.2f} €".replace(".", ",").replace("_", "."), {"sep": ";", "decimal": ","}),
        (lambda price: f"{price:_.2f}".replace("_", "'"), {}),
        ("CHF {:.2f}".format, {"header": False}),
        ("{:.2f} kg".format, {"sep": "\t"}),
    ],
)
def test_amounts_give_the_fit_of_their_numbers(command, form, saving):
    clean, dirty = (TABLE.assign(z=prices) for prices in (PRICES, [*map(form, PRICES)]))
    dirty.to_csv("t.csv", index=False, **saving)
    command(f"fit t.csv --target {'column3' if 'header' in saving else 'y'} {FIT}")
    assert_allclose(model().means, clean.groupby("y").mean())
    expected = model().score_samples(clean[["x", "z"]].to_numpy())
    assert_allclose(log_densities(command("predict m.gmmnet t.csv")), expected)
    assert_allclose(model().score_samples(dirty[["x", "z"]].to_numpy()), expected)


def test_a_sheets_fractions_are_not_taken_for_percentages(command):
    TABLE.assign(z=[f"{row}.5%" for row in range(90)]).to_csv("t.csv", index=False)
    command(f"fit t.csv --target y {FIT}")
    Path("q").write_bytes(as_workbook(TABLE[:3].assign(z=[0, 0.383, 0.9])))
    assert "row 3, column 'z': 0.383 could be 0.383% or 38.3%" in command("predict m.gmmnet q", status=2).err


def test_whole_thousands_are_read_where_the_table_shows_its_decimal_mark(command):
    TABLE.assign(z=[f"{price:,.0f}" for price in PRICES]).to_csv("t.csv", index=False)
    command(f"fit t.csv --target y {FIT}")
    assert model().encode({"x": 0, "z": "1,200"}).tolist() == [[0, 1200]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            np.where(THIRDS == 2, "512k", [f"{price}M" for price in PRICES]),
            "row 4, column 'z': '512k' is in 'k', .*'M'",
        ),
        (
            np.where(THIRDS == 2, "Free", [f"${price}" for price in PRICES]),
            "row 4, column 'z'.*--missing Free",
        ),
        (np.where(THIRDS == 2, "-", PRICES), "row 4, column 'z'.*--missing -\\."),
    ],
)
def test_a_cell_that_is_not_in_the_columns_unit_is_refused_by_name(command, cells, message):
    TABLE.assign(z=cells).to_csv("t.csv", index=False)
    assert re.search(message, command(f"fit t.csv --target y {FIT}", status=2).err)


@pytest.mark.parametrize("target", [PRICES, [f"${price}" for price in PRICES], 0.5 + THIRDS])
def test_a_fractional_target_is_refused(command, target):
    TABLE.assign(y=target).to_csv("t.csv", index=False)
    assert "does not do regression" in command(f"fit t.csv --target y {FIT}", status=2).err


def test_a_file_without_names_may_hold_an_id(command):
    np.savetxt("t.csv", np.c_[np.arange(90), TABLE.x], delimiter=",")
    command(f"fit t.csv {FIT}")
    assert_allclose(
        log_densities(command("predict m.gmmnet t.csv")), model().score_samples(TABLE[["x"]].to_numpy())
    )


def test_an_hour_that_keeps_coming_back_is_no_id(command):
    TABLE.assign(hour=np.arange(90) % 24).to_csv("t.csv", index=False)
    assert "hour" not in command(f"fit t.csv --target y {FIT}").err
    assert "hour" in model().columns


@pytest.mark.parametrize("header", ["who,Do you cycle?,Age,Member", "who,Do you cycle?,,Member"])
def test_a_second_header_is_refused_by_its_row(command, header):
    rows = [
        f"{5000 + 7 * row % 41},{'yn'[row % 2]},{'ab'[row % 3 > 0]},{'uv'[row % 5 > 1]}" for row in range(60)
    ]
    Path("t.csv").write_text("\n".join([header, ",Response,Young,Response", *rows]))
    assert re.search("row 2: .* second header", command(f"fit t.csv --target Member {FIT}", status=2).err)


def test_rows_may_leave_off_their_last_empty_cell(command):
    rows = [
        f"{x};{z}" + ";checked" * (row % 9 == 0) for row, (x, z) in enumerate(TABLE[["x", "z"]].to_numpy())
    ]
    Path("t.csv").write_text("\n".join(["x;z;note", *rows]))
    assert "end early" in command(f"fit t.csv --ignore note {FIT}").err
    assert_allclose(model().means, [TABLE[["x", "z"]].mean()])


@pytest.mark.parametrize("below", ["Source: yearly survey,\n", "Totals by year\nyear,total\n2020,5\n"])
def test_a_note_below_the_table_is_named(command, below):
    Path("t.csv").write_text(TABLE[["x", "z"]].to_csv(index=False) + ",\n" + below)
    assert re.search("row 93: .* looks like a footnote", command(f"fit t.csv {FIT}", status=2).err)


@pytest.mark.parametrize("line", ["0\t1:2\t2:3\n", "0 1:2E-1 2:3E-1\n"])
def test_any_libsvm_file_is_refused_by_name(command, line):
    Path("t").write_text(line * 5)
    assert "LIBSVM" in command(f"fit t {FIT}", status=2).err


def test_an_array_may_have_many_named_fields(command):
    Path("t").write_bytes(npy(np.ones(3, [(f"a long name for field {at}", float) for at in range(600)])))
    gmmnet.save(gmmnet.Mixture([1], [[1]], [[1]], columns=["a long name for field 599"]), "m.gmmnet")
    assert_allclose(log_densities(command("predict m.gmmnet t")), [-np.log(2 * np.pi) / 2] * 3)


def edited(content, *edits):
    with zipfile.ZipFile(io.BytesIO(content)) as given, zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for name in given.namelist():
            part = given.read(name)
            for pattern, replacement in edits:
                part = re.sub(pattern, replacement, part)
            archive.writestr(name, part)
    return copy.getvalue()


@pytest.mark.parametrize(
    "edits",
    [
        [(rb"<v\s*/>|<v></v>", b"<v>0</v>"), (b'fullCalcOnLoad="1"', b'fullCalcOnLoad="true"')],
        [(rb'(<c|<row) r="\w+"', rb"\1")],
        [(rb'Target="(/xl/)?worksheets', b'Target="./worksheets')],
    ],
    ids=["true", "no places", "relative"],
)
def test_a_formula_without_a_value_is_found_in_any_valid_workbook(command, edits):
    content = workbook(data=[["x", "z"], [1, 2], [3, "=2+3"], [4, 5]])
    Path("t").write_bytes(changed := edited(content, *edits))
    assert changed != edited(content)
    assert "cell B3: its formula has no saved value" in command(f"fit t {FIT}", status=2).err


def fcs(events, bits, has_more=False):
    """One data set of big-endian whole numbers."""
    data = b"".join(int(value).to_bytes(bits // 8, "big") for value in events.ravel())
    keys = {"BYTEORD": "4,3,2,1", "DATATYPE": "I", "MODE": "L", "PAR": 2, "TOT": len(events)}
    keys["NEXTDATA"] = 512 + len(data) if has_more else 0
    for at in (1, 2):
        keys |= {f"P{at}N": f"FL{at}", f"P{at}B": bits, f"P{at}R": 2**bits, f"P{at}E": "0,0"}
    described = "/" + "".join(f"${key}/{value}/" for key, value in keys.items())
    offsets = (58, 57 + len(described), 512, 511 + len(data), 0, 0)
    return ("FCS2.0    " + "".join(f"{at:8}" for at in offsets) + described).ljust(512).encode() + data


@pytest.mark.parametrize(("bits", "has_more"), [(16, True), (24, False)])
def test_fcs_files_of_two_data_sets_or_three_bytes_are_read(command, bits, has_more):
    pytest.importorskip("flowio")
    events = RNG.integers(2**bits, size=(30, 2))
    Path("t").write_bytes(fcs(events, bits, has_more) + fcs(events[:9], bits) * has_more)
    assert ("Reading the first, of 30 events" in command(f"fit t {FIT}").err) == has_more
    assert_allclose(model().means, [events.mean(axis=0)])

"""gmmnet compile, verify, regions, report, theory and demo."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import gmmnet
from gmmnet import exporters
from gmmnet.cli import descriptions, fit, showcase
from gmmnet.compiler import NETWORK_KINDS
from gmmnet.covariance import FAMILIES
from gmmnet.report.theory_figures import FIGURE_NAMES


@pytest.mark.usefixtures("mixture")
@pytest.mark.parametrize(
    "options", ["-o n.gmmnet", "-o n.onnx --network sigmoid", "-o n.onnx --network relu --plain"]
)
def test_compile_verifies_what_it_writes(command, options):
    printed = command(f"compile m.gmmnet {options}").out.lower()
    assert "worst" in printed
    assert "bound" in printed
    command(f"verify m.gmmnet {options.split()[1]} --data t.csv")


def test_compile_gives_its_verdict_and_show_the_file_s_whole_certificate(command, mixture):
    printed, network = command("compile m.gmmnet -o n.onnx").out, gmmnet.compile(mixture)
    assert "Proved, with rounding error included: a row marked certified has the mixture's label." in printed
    assert "error rate exceeds" not in printed
    assert str(network.certificate) in command("show n.onnx").out
    estimated = network.replace(certificate=replace(network.certificate, rounding="estimated"))
    assert "with rounding error only estimated" in descriptions.network_summary(estimated)[1]


@pytest.mark.usefixtures("mixture")
def test_options_reach_the_compiler_and_a_saved_network_exports(command):
    command("compile m.gmmnet -o n.gmmnet --network softplus --delta 0.2 --q 0.05 --dtype float64")
    network = gmmnet.load("n.gmmnet")
    assert (network.kind, network.dtype) == ("softplus", "float64")
    assert (network.certificate.delta, network.certificate.q) == (0.2, 0.05)
    command("compile n.gmmnet -o n.onnx")
    command("verify m.gmmnet n.onnx")
    assert "already a network" in command("compile n.gmmnet -o n.onnx --delta 0.1", status=2).err


@pytest.mark.usefixtures("mixture")
def test_a_budget_reaches_the_fit_and_show_gives_the_trade_off(command):
    line = "fit t.csv -o small.gmmnet --no-tune --components 1 --dtype int8 --max-bytes"
    printed = command(f"{line} 900 --target kind").out
    assert "of the 900 allowed" in printed
    assert "training error" in printed
    table = command("show small.gmmnet").out.partition("error  held-out loss\n")[2].splitlines()
    assert sorted(row.split()[0] for row in table) == ["diag", "full", "tied"]
    assert sum(row.endswith("chosen") for row in table) == 1
    assert "the smallest takes" in command(f"{line} 9 --target kind", status=2).err
    assert "more for its code" in command(f"{line} 900 --ignore kind").out
    assert "chosen" in command("show small.gmmnet").out.partition("bytes  held-out loss\n")[2]


@pytest.mark.usefixtures("mixture")
def test_blanks_reach_the_network_and_its_predictions(command):
    Path("gaps.csv").write_text("x,y,z\n0.5,,1\n,2,\n")
    assert "up to 1 blank number" in command("compile m.gmmnet -o n.gmmnet --blanks 1").out
    own, truth = command("predict n.gmmnet gaps.csv"), command("predict m.gmmnet gaps.csv")
    assert own.rows[0]["label"] == truth.rows[0]["label"]
    assert "more than 1 blank or wild numbers, such as row 3" in own.err
    assert "blanks" in command("compile m.gmmnet -o n.h --blanks 1 --dtype int16", status=2).err


@pytest.mark.usefixtures("mixture")
def test_an_integer_network_goes_through_every_command(command):
    assert "interval" in command("compile m.gmmnet -o n.gmmnet --dtype int16").out
    assert "Verified" in command("compile n.gmmnet -o n.h").out
    assert json.loads(command("show n.gmmnet --json").out)["dtype"] == "int16"
    pairs = zip(command("predict n.gmmnet t.csv").rows, command("predict m.gmmnet t.csv").rows, strict=True)
    assert sum(ours["label"] == own["label"] and ours["certified"] == "true" for ours, own in pairs) > 290
    assert "C header" in command("compile m.gmmnet -o n.onnx --dtype int8", status=2).err


def test_a_file_that_fails_is_not_put_in_place(command, mixture, monkeypatch):
    shifted, export = gmmnet.compile(mixture.replace(means=mixture.means + 0.3)), exporters.write
    monkeypatch.setattr(exporters, "write", lambda _network, path, plain: export(shifted, path, plain))
    Path("n.onnx").write_text("old")
    assert "was not written" in command("compile m.gmmnet -o n.onnx", status=1).err
    assert Path("n.onnx").read_text() == "old"
    export(shifted, "n.onnx")
    command("verify m.gmmnet n.onnx", status=1)


@pytest.mark.usefixtures("mixture")
def test_compare_lists_every_network_and_writes_nothing(command):
    rows = {
        line.split()[0]: line.split()
        for line in command("compile m.gmmnet --compare").out.splitlines()
        if line
    }
    assert set(NETWORK_KINDS) <= set(rows)
    assert (rows["exact"][2], rows["sigmoid"][2]) == ("24", "42")
    assert len(list(Path().iterdir())) == 2


@pytest.mark.usefixtures("mixture")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compile m.gmmnet", "-o"),
        ("compile m.gmmnet -o n.txt", ".gmmnet, .onnx, .h, .tflite"),
        ("compile m.gmmnet -o n.h --plain", "--plain"),
        ("compile m.gmmnet -o n.onnx --network gelu", "sigmoid"),
        ("compile m.gmmnet -o n.onnx --network sigmoid --delta nan", "delta"),
        ("compile t.csv -o n.onnx", "t.csv is not a gmmnet model"),
        ("verify m.gmmnet absent.onnx", "absent.onnx"),
        ("fit t.csv --target kind -o n.onnx", "gmmnet compile"),
        ("theory depth -o figure.csv", ".png"),
        ("predict m.gmmnet .", "is a folder with no Parquet parts"),
        ("show", "MODEL"),
    ],
)
def test_refusals(command, line, message):
    assert message in command(line, status=2).err


@pytest.mark.usefixtures("mixture")
def test_a_refusal_says_that_tflite_cannot_take_float64(command):
    pytest.importorskip("ai_edge_litert")
    refusal = command("compile m.gmmnet -o n.tflite --network sigmoid --delta 0.001", status=2).err
    assert "A .tflite file holds only float32." in refusal


def test_regions_predict_and_export(command):
    square = {"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [4, 2], [0, 2], [0, 0]]]}
    feature = {"type": "Feature", "properties": {"zone": "park"}, "geometry": square}
    Path("zones.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    Path("t.csv").write_text("x,y,zone\n3,1,park\n1,3,outside\n")
    command("regions zones.geojson -o z.gmmnet --label zone --network sigmoid --margin 0.1 --error 0.01")
    assert gmmnet.load("z.gmmnet").certificate.margin == 0.1
    rows = command("predict z.gmmnet t.csv").rows
    assert [row["label"] for row in rows] == ["park", "outside"]
    assert float(rows[0]["score_park"]) == pytest.approx(1, abs=0.01)
    assert json.loads(command("evaluate z.gmmnet t.csv --json").out)["error"] == 0
    assert "boundary" in command("show z.gmmnet").out
    command("regions zones.geojson -o z.onnx --label zone")


@pytest.mark.slow
def test_theory_writes_a_figure_and_its_numbers(command):
    command("theory fixed-width -o figure.svg")
    assert "<svg" in Path("figure.svg").read_text()
    assert len({line.count(",") for line in Path("figure.csv").read_text().splitlines()}) == 1


def test_the_choices_are_the_library_s():
    assert tuple(choice.value for choice in fit.Covariance) == tuple(FAMILIES)
    assert tuple(choice.value for choice in showcase.FigureName) == FIGURE_NAMES


def test_version(command):
    assert command("--version").out == f"gmmnet {gmmnet.__version__}\n"


@pytest.mark.slow
def test_demo_runs_every_step(command):
    printed = command("demo here").out
    steps = [line.split()[2] for line in printed.splitlines() if line.startswith("$ gmmnet")]
    assert set(steps) == {"fit", "evaluate", "predict", "compile", "verify", "report"}
    assert "Alpaydin" in printed
    assert json.loads(command("evaluate here/digits.gmmnet here/test.csv --json").out)["error"] < 0.04
    assert "<html" in Path("here/report.html").read_text("utf-8")


def test_demo_replaces_its_own_files_but_not_the_user_s(command, monkeypatch):
    monkeypatch.setattr(showcase, "_STEPS", ())
    command("demo .")
    command("demo .")
    Path("test.csv").write_text("mine")
    assert "would replace your test.csv" in command("demo .", status=2).err
    assert Path("test.csv").read_text() == "mine"

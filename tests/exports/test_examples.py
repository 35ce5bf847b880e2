"""The programs in examples/, run as their own instructions say."""

import re
import runpy
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
import intervals
import reference
from samples import mixed_mixture, random_mixture

pytestmark = pytest.mark.slow
EXAMPLES = runtimes.ROOT / "examples"
MIXTURE = random_mixture(0, columns=3, gap=8, labels=list("abcabc"), outlier_threshold=-12.0).replace(
    columns=["x", "y", "z"]
)


def output_of(script, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    return capsys.readouterr().out


def board_runner(name):
    for program in ("avr-gcc", "simavr") if name == "avr" else ("arm-none-eabi-gcc", "qemu-system-arm"):
        runtimes.program(program)
    return partial(runpy.run_path(str(EXAMPLES / "microcontroller/run.py"))["run_on_board"], name=name)


def test_the_microcontrollers_give_the_hosts_labels_and_their_costs(tmp_path, monkeypatch, capsys):
    board_runner("m0")
    files = [tmp_path / "model.gmmnet", tmp_path / "rows.csv"]
    gmmnet.save(MIXTURE, files[0])
    np.savetxt(files[1], MIXTURE.sample(300, 0)[0][:, ::-1], delimiter=",", header="z,y,x", comments="")
    printed = output_of("microcontroller/run.py", files, monkeypatch, capsys)
    assert printed.count("300 of 300 labels are the host's; 300 are certified.") == 4
    found = re.findall(r"(.*): [\d,]+ bytes of flash, \d+ of stack, ([\d,]+) instructions a row", printed)
    work = {title: int(count.replace(",", "")) for title, count in found}
    assert 6 * 6 < work["Cortex-M4F, int16"] < work["Cortex-M0, int16"] < work["Cortex-M0, float32"] / 5


def test_the_microcontroller_takes_a_table_with_text(tmp_path, monkeypatch, capsys):
    board_runner("m4")
    files = [tmp_path / "model.gmmnet", tmp_path / "rows.csv"]
    mixture = mixed_mixture(0, numbers=1, sizes=(3,)).replace(columns=["a", "b"])
    gmmnet.save(mixture, files[0])
    (text,), number = mixture.levels, mixture.arguments["described"]["warps"][0]["knots"][1]
    header = "a,b" if text == "a" else "b,a"
    files[1].write_text("\n".join([header, *(f"{level},{number}" for level in ("v0", "v1", "", "new"))]))
    printed = output_of("microcontroller/run.py", [*files, "--board", "m4"], monkeypatch, capsys)
    assert printed.count("4 of 4 labels are the host's; 4 are certified.") == 2


@pytest.mark.parametrize("board", ["m0", "m4", "avr"])
@pytest.mark.parametrize(("family", "dtype"), [("full", "int16"), ("tied", "int8"), ("diag", "int16")])
def test_an_integer_header_gives_the_same_bits_on_every_board(board, family, dtype):
    """The AVR's int has 16 bits, and these constants would not fit in its 8 kB of RAM."""
    mixture = mixed_mixture(0, 6, (3, 90), family=family, components=45, gap=8, outlier_threshold=-30.0)
    network = gmmnet.compile(mixture, dtype=dtype)
    rows = intervals.hard_rows(mixture, np.asarray(mixture.sample(20, 0)[0]), 10)[:60]
    rows[0, mixture.header.columns.numeric[0]] = np.nan
    outcome, (best, certified, _, _, scores, _) = (
        board_runner(board)(network, rows),
        intervals.in_python(network, rows),
    )
    assert outcome.flash > 8192
    assert (outcome.best.tolist(), outcome.certified.tolist()) == (best.tolist(), certified.tolist())
    assert outcome.score[1:].tolist() == scores.max(axis=1)[1:].tolist()


@pytest.mark.parametrize("kind", ["exact", "deep-relu"])
def test_a_float_header_keeps_its_certificate_on_an_avr(kind):
    mixture = mixed_mixture(0, 2)
    network, rows = gmmnet.compile(mixture, kind, dtype="float32"), np.asarray(mixture.sample(60, 0)[0])
    outcome, truth = board_runner("avr")(network, rows), reference.log_joint(mixture, rows)
    assert outcome.certified.mean() > 0.8
    assert (outcome.best == truth.argmax(axis=1))[outcome.certified].all()
    errors = np.abs(outcome.score / intervals.PER_NAT - truth.max(axis=1))[outcome.certified]
    assert errors.max() < -np.log1p(-network.certificate.delta) + 1 / intervals.PER_NAT


@pytest.mark.parametrize(("board", "optimise"), [("m0", "-O0"), ("m0", "-O2"), ("m4", "-O2"), ("m4", "-Os")])
@pytest.mark.parametrize(
    ("mixture", "kind", "dtype"),
    [
        (random_mixture(0, 20), "exact", "float32"),
        (mixed_mixture(0), "sigmoid", "float32"),
        (random_mixture(0, 20, family="tied"), "exact", "int16"),
    ],
    ids=["plain", "mixed", "integer"],
)
def test_a_header_states_its_stack(mixture, kind, dtype, board, optimise, tmp_path):
    runtimes.exported(network := gmmnet.compile(mixture, kind, dtype=dtype), tmp_path / "model.h")
    stated = int(re.search(r"at most about (\d+) bytes", (tmp_path / "model.h").read_text())[1])
    used = board_runner(board)(network, mixture.sample(5, 0)[0], optimise=optimise).stack
    assert used <= stated
    assert used > stated / 3 or optimise != "-O0"  # the figure allows for a build that inlines nothing


def in_node(network, path, table, **form):
    gmmnet.export(network, path, verify=False, **form)
    command = [*runtimes.node(), EXAMPLES / "browser/node.js", path]
    return subprocess.run(command, input=table, text=True, capture_output=True)


def test_the_browser_module_classifies_bare_numbers(tmp_path):
    network, file = gmmnet.compile(MIXTURE), tmp_path / "model.onnx"
    rows = "\n".join([*(",".join(map(str, mean)) for mean in MIXTURE.means[:2]), "", "0,,0"])
    first, second = MIXTURE.classes[reference.log_joint(MIXTURE, MIXTURE.means[:2]).argmax(axis=1)]
    answers = [f"Row 1: {first} certified", f"Row 2: {second} certified", "Row 4: cannot be scored"]
    assert in_node(network, file, rows).stdout.splitlines() == answers
    refused = in_node(network, file, "1,2,3\n\n1,0x1F,3\n1e999,2,3\n1,2")
    assert (refused.returncode, refused.stdout) == (2, "")
    places = [line.partition(":")[0] for line in refused.stderr.splitlines()]
    assert places == ['Row 3, column "y"', 'Row 4, column "x"', "Row 5"]


def test_the_browser_module_words_a_density_and_a_plain_file(tmp_path):
    network = gmmnet.compile(gmmnet.Mixture([1], [[0, 0]], [[1, 1]], outlier_threshold=-5))
    printed = in_node(network, tmp_path / "model.onnx", "0,0\n3,3").stdout
    assert printed.splitlines() == ["Row 1: log-density -1.84", "Row 2: log-density -10.84 outlier"]
    assert "--plain" in in_node(network, tmp_path / "model.onnx", "0,0", plain=True).stderr


@pytest.mark.parametrize(
    ("radius", "answer"), [(1, "Proved: every point of the box is oak"), (2, "Not constant")]
)
def test_the_box_is_proved_or_refuted(radius, answer, monkeypatch, capsys):
    assert output_of("prove_box.py", ["--radius", radius], monkeypatch, capsys).startswith(answer)


def test_the_proved_lead_is_what_a_grid_finds():
    network = gmmnet.compile(random_mixture(1, columns=2, components=2, classes=2), "deep-relu", delta=0.2)
    centre, steps = np.array([0.5, 0.5]), np.linspace(-0.7, 0.7, 201)
    scores = network.scores(centre + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2))
    best = network.scores([centre])[0].argmax()
    lead, _ = runpy.run_path(str(EXAMPLES / "prove_box.py"))["least_lead"](network, centre, 0.7)
    assert lead == pytest.approx((scores[:, best] - scores[:, 1 - best]).min(), abs=0.01)

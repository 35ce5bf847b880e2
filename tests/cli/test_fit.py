"""gmmnet fit, and the forms of table through the whole command."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmmnet
import table_forms
from gmmnet.base import limits
from table_forms import CLASSES, CLEAN, FORMS, HEADER, NAMES, cells, lines

QUICK = "--components 1 --no-tune"


def write(text, name="t.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)


@pytest.mark.slow
def test_every_form_gives_the_clean_file_s_model_and_predictions(command):
    named_empty_column = lines(header=["notes", *HEADER], rows=[["", *row] for row in cells()])
    results = {}
    for form, content in (FORMS | {"named empty column": named_empty_column}).items():
        write(content, "table")
        command(f"fit table --target KIND -o m.gmmnet {QUICK}")
        results[form] = Path("m.gmmnet").read_bytes(), command("predict m.gmmnet table").out
    # A line of separators is a row of blanks, which keeps its place among the predictions.
    model_bytes, answers = results.pop("rows of separators")
    clean_answers = results["clean"][1].splitlines()
    (of_blanks,) = set(answers.splitlines()) - set(clean_answers)
    assert [line for line in answers.splitlines() if line != of_blanks] == clean_answers
    assert model_bytes == results["clean"][0]
    assert [form for form in results if results[form] != results["clean"]] == []
    model = gmmnet.load("m.gmmnet")
    assert (model.classes.tolist(), model.columns, model.metadata["target"]) == (CLASSES, (*NAMES,), "kind")


def test_the_command_fits_what_the_estimator_fits(command):
    write(CLEAN)
    command("fit t.csv --target kind -o m.gmmnet --covariance diag --max-components 2 --seed 3 --jobs 1")
    estimator = gmmnet.MixtureClassifier(covariance_type="diag", max_components=2, random_state=3)
    expected = estimator.fit(table_forms.NUMBERS, table_forms.LABELS).mixture_
    assert_allclose(gmmnet.load("m.gmmnet").covariances, expected.covariances)


def test_weights_groups_and_ignored_columns_are_no_inputs(command):
    write("id,x,w,site\nA,0,3,p\nB,4,1,q\nC,100,0,r\n")
    command(f"fit t.csv --ignore id --weight w --group site -o m.gmmnet {QUICK}")
    model = gmmnet.load("m.gmmnet")
    assert model.columns == ("x",)
    assert_allclose(model.means, [[1]])


def test_a_density_flags_the_given_share_of_rows(command):
    Path("t.npy").write_bytes(table_forms.npy(np.random.default_rng(0).normal(size=(3000, 2))))
    command(f"fit t.npy -o m.gmmnet --contamination 0.2 {QUICK}")
    rows = command("predict m.gmmnet t.npy").rows
    assert list(rows[0]) == ["log_density", "outlier"]
    assert np.mean([row["outlier"] == "true" for row in rows]) == pytest.approx(0.2, abs=0.02)


def test_fit_prints_its_figures_beside_the_baseline_s_and_leaves_the_rest_to_show(command):
    rng = np.random.default_rng(0)
    is_rare = np.arange(1500) < 300
    write("x,kind\n" + "".join(f"{rng.normal(2 * rare):.4f},{rare}\n" for rare in is_rare))
    printed = command(f"fit t.csv --target kind -o m.gmmnet {QUICK}").out
    figures = {
        name: (float(own), float(base))
        for name, own, base in re.findall(r"^(\D+?) +([\d.]+)%? +([\d.]+)%?$", printed, re.M)
    }
    # Gaussians two deviations apart, with these shares, have this Bayes error and ROC area.
    assert figures["Error"] == (pytest.approx(11.2, abs=2), 20)
    assert figures["ROC area"] == (pytest.approx(0.921, abs=0.02), 0.5)
    assert figures["Log-loss"][1] == pytest.approx(-0.2 * np.log(0.2) - 0.8 * np.log(0.8), abs=0.002)
    assert "Shrinkage" not in printed
    assert "Shrinkage" in command("show m.gmmnet").out


def test_a_fit_is_not_blamed_for_the_error_that_its_priors_ask_for(command):
    rng = np.random.default_rng(0)
    write("x,kind\n" + "".join(f"{rng.normal(rare):.4f},{rare}\n" for rare in np.arange(400) < 40))
    printed = " ".join(command(f"fit t.csv --target kind --priors balanced -o m.gmmnet {QUICK}").out.split())
    assert "go by the ROC area" in printed
    assert "no better" not in printed


def test_blank_labels_are_counted_as_unlabelled_rows(command):
    write(CLEAN.replace(",NA\n", ",\n", 5))
    assert "5 " in next(
        line
        for line in command(f"fit t.csv --target kind -o m.gmmnet {QUICK}").out.splitlines()
        if "label" in line
    )
    assert gmmnet.load("m.gmmnet").classes.tolist() == CLASSES


@pytest.mark.parametrize(
    ("labels", "classes"), [(["10", "-1", "2"], [-1, 2, 10]), (["7", "007", "1"], ["007", "1", "7"])]
)
def test_labels_become_integers_only_if_nothing_is_lost(command, labels, classes):
    write("x,kind\n" + "".join(f"{row * 1.5},{labels[row % 3]}\n" for row in range(12)))
    command(f"fit t.csv --target kind -o m.gmmnet {QUICK}")
    assert gmmnet.load("m.gmmnet").classes.tolist() == classes


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (CLEAN, "--target knid", "Did you mean 'kind'?"),
        ("x\n1\n2\noops\n", "", "row 4, column 'x': 'oops' is not a number"),
        ("x\n1\n2\noops\n", "", "name it with --target"),
        ("x,y\n1,a\n2,a\noops,a\n", "--target y", "with --ignore"),
        (CLEAN, "--target kind --categorical kind", "--categorical names 'kind', which the model will not"),
        (CLEAN, "--priors balanced", "Name the column of labels with --target"),
        (CLEAN, "--target kind --priors balanced --prior NA=0.5", "only one of them"),
        (CLEAN, "--target kind --prior NA", "--prior must be a label and a share"),
        (CLEAN, "--target kind --prior NA=nan", "--prior must be a label and a share"),
        (CLEAN, "--target kind --prior tea=0.5", "no row has that label. The labels are '007', '1.10'"),
        (CLEAN, "--target kind --prior NA=0.5 --prior NA=0.1", "'NA' twice"),
        (CLEAN, "--target kind --prior NA=0.5 --prior 007=0.5", "leave some of 1 for the other classes"),
        ("x,y\n1,a\n2,b\n", "--target y --prior a=0.5 --prior b=0.4", "sum to 0.9, but they must sum to 1"),
        (CLEAN, "--target kind --ignore nothing", "no column 'nothing' (--ignore)"),
        (CLEAN, "--target kind --group kind", "--target and --group both name"),
        (CLEAN, "--target kind --components 0", "--components must be"),
        (CLEAN, "--target kind --contamination 2", "contamination must be"),
        (CLEAN, "--target length --ignore kind", "does not do regression"),
        ("y,x\na,1\na,2\nTotal,3\n", "--target y", "row 4: 'Total' looks like a row of totals"),
        ("x,y\n", "", "has a header but no rows"),
        ("x,y\n1,\n2,\n", "--target y", "every label is blank"),
        ("y\na\nb\n", "--target y", "no column to fit"),
    ],
    ids=lambda value: value[:25],
)
def test_refusals(command, table, options, message):
    write(table)
    outcome = command(f"fit t.csv -o m.gmmnet {options}", status=2)
    assert message in outcome.err
    assert (outcome.out, [path.name for path in Path().iterdir()]) == ("", ["t.csv"])


@pytest.mark.parametrize(
    ("labels", "options", "priors"),
    [
        ("abbbbccc", "--priors balanced", [1 / 3] * 3),
        ("abbbbccc", "--prior a=0.3", [0.3, 0.4, 0.3]),
        ([10, 2, 2, 2], "--prior 10=0.9 --prior 2=0.1", [0.1, 0.9]),
        (["<=50K", ">50K"], "--prior <=50K=0.8", [0.8, 0.2]),
    ],
)
def test_priors_are_given_by_the_labels_as_typed(command, labels, options, priors):
    write("x,y\n" + "".join(f"{row % 7},{label}\n" for row, label in enumerate([*labels] * 6)))
    command(f"fit t.csv --target y -o m.gmmnet {QUICK} {options}")
    model = gmmnet.load("m.gmmnet")
    assert_allclose(model.weights[np.argsort(model.labels)], priors)


def test_many_classes_can_be_confirmed_but_not_past_the_limit(command):
    write("x,y\n" + "".join(f"{row % 7},c{row}\n" for row in range(30)))
    command(f"fit t.csv --target y -o m.gmmnet --many-classes {QUICK}")
    assert len(gmmnet.load("m.gmmnet").classes) == 30
    write("x,y\n" + "".join(f"{row % 7},c{row}\n" for row in range(limits.MAX_CLASSES + 1)))
    assert "past the limit" in command("fit t.csv --target y -o m.gmmnet --many-classes", status=2).err


def test_too_many_columns_are_refused(command):
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [[f"x{n}" for n in range(limits.MAX_COLUMNS + 1)], [1] * limits.MAX_COLUMNS]
        )
    assert "past the limit of 16,384" in command("fit t.csv -o m.gmmnet", status=2).err


def test_likely_mistakes_are_pointed_out(command):
    write("id,x,y\n" + "".join(f"{row},{row % 7},{['cat', 'Cat', 'dog'][row % 3]}\n" for row in range(30)))
    notices = command(f"fit t.csv --target y -o m.gmmnet {QUICK}").err
    assert "Left out, as names, IDs or dates: 'id'" in notices
    assert "look alike, and are kept as separate classes: 'Cat', 'cat'" in notices

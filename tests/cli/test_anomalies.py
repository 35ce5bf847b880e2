"""A density, scored against a column of known anomalies."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import metrics

import gmmnet
from gmmnet.report.evaluation import evaluate
from report_cases import coded

DENSITY = gmmnet.Mixture([1], [[0]], [[0.01]], columns=["x"], outlier_threshold=-1)
IS_ANOMALY = np.arange(400) >= 360
X = (np.random.default_rng(0).normal(size=400) * np.where(IS_ANOMALY, 0.4, 0.1)).round(2)[:, None]
SCORES = norm.logpdf(X[:, 0], scale=0.1)  # of both signs, and with ties
EXPECTED = {
    "roc_auc": pytest.approx(metrics.roc_auc_score(IS_ANOMALY, -SCORES), abs=1e-12),
    "precision": pytest.approx(metrics.precision_score(IS_ANOMALY, SCORES < -1)),
    "recall": pytest.approx(metrics.recall_score(IS_ANOMALY, SCORES < -1)),
    "anomalies": 40,
    "labelled": 400,
    "unseen": 0,
} | dict.fromkeys(["error", "balanced_error", "log_loss", "confusion"])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "marks",
    [(1, 0), (1.0, 0.0), (True, False), (-1, 1), (-1, 0), ("Yes", "no"), ("attack", "normal")],
    ids=str,
)
def test_the_figures_are_scikit_learn_s_however_anomalies_are_marked(marks, order):
    found = gmmnet.evaluate(DENSITY, X[::order], np.where(IS_ANOMALY, *marks)[::order])
    assert {key: found[key] for key in EXPECTED} == EXPECTED


def test_a_mark_may_first_appear_in_a_later_batch():
    marks = np.where(IS_ANOMALY, -1, 1)
    found = evaluate(DENSITY, zip(np.split(X, 8), map(coded, np.split(marks, 8)), strict=True)).as_fields()
    assert {key: found[key] for key in EXPECTED} == EXPECTED


def test_a_figure_that_does_not_apply_is_none():
    def figures(model, y):
        found = gmmnet.evaluate(model, [[0], [9], [0.1]], y)
        return [found[key] for key in ("labelled", "anomalies", "roc_auc", "precision", "recall")]

    assert figures(DENSITY, None) == figures(DENSITY, [None] * 3) == [0, None, None, None, None]
    assert figures(DENSITY, [0, 0, 0]) == [3, 0, None, 0, None]
    assert figures(DENSITY, [0, None, 1]) == [2, 1, 1, None, 0]
    assert figures(DENSITY.replace(outlier_threshold=None), [0, 1, 0]) == [3, 1, 1, None, None]
    assert figures(gmmnet.compile(DENSITY), [0, 1, 0]) == [3, 1, 1, 1, 1]


@pytest.mark.parametrize("y", [[0, 1, 2], [1, 2, 1], [*"aba"], [*"aaa"], ["yes", "true", "yes"]], ids=str)
def test_labels_that_do_not_say_which_rows_are_anomalies_are_refused(y):
    with pytest.raises(gmmnet.RefusalError, match="Mark each anomaly 1"):
        gmmnet.evaluate(DENSITY, [[0], [9], [0.1]], y)


def test_the_command_prints_them_and_no_error_rate(command):
    gmmnet.save(DENSITY, "d.gmmnet")
    pd.DataFrame({"x": X[:, 0], "anomaly": 1 * IS_ANOMALY}).to_csv("t.csv", index=False)
    found = json.loads(command("evaluate d.gmmnet t.csv --target anomaly --json").out)
    assert {key: found[key] for key in EXPECTED} == EXPECTED
    lines = command("evaluate d.gmmnet t.csv --target anomaly").out.splitlines()
    printed = {name: figure.strip() for name, _, figure in (line.partition("  ") for line in lines)}
    assert list(printed) == [
        "Rows",
        "ROC area",
        "Known anomalies",
        "Precision",
        "Recall",
        "Mean log-density",
        "Outliers",
    ]
    caught = (SCORES[IS_ANOMALY] < -1).sum()
    assert printed["Recall"] == f"{caught / 40:.2%} ({caught} of 40)"
    assert printed["Precision"].endswith(f"({caught} of {(SCORES < -1).sum()})")


def test_the_flag_is_moved_for_predict_evaluate_and_compile(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"]).to_csv(
        "t.csv", index=False
    )
    command("fit t.csv --contaminated -o m.gmmnet")
    assert json.loads(command("evaluate m.gmmnet t.csv --contamination 0.1 --json").out)["outliers"] == 40
    command("compile m.gmmnet --contamination 0.1 -o n.gmmnet")
    for line in ("predict m.gmmnet t.csv --contamination 0.1", "predict n.gmmnet t.csv"):
        assert sum(row["outlier"] == "true" for row in command(line).rows) == 40

"""The comparison with a baseline, and the curve and lift of a rare class."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import dummy, metrics

import gmmnet
import reference
from gmmnet import Mixture
from gmmnet.report.evaluation import evaluate
from gmmnet.report.page import render
from gmmnet.report.worth import in_words
from report_cases import Page, coded
from samples import mixed_mixture

pytestmark = pytest.mark.filterwarnings("error")


def rare(gap, labels=("no", "yes")):
    return Mixture([0.98, 0.02], [[0, 0], [gap, 0]], np.ones((2, 2)), labels, columns=["a", "b"])


@pytest.mark.parametrize(
    ("believed", "true", "rows", "worth"),
    [
        (4, 4, 3000, "useful"),
        (1, 1, 3000, "ranks"),
        (1, 0, 3000, "useless"),
        (4, 0, 3000, "useless"),
        (4, 4, 20, "unsure"),
    ],
)
def test_the_verdict_against_the_baseline(believed, true, rows, worth):
    X, y = rare(true).sample(rows, 0)
    assert evaluate(rare(believed), [(X, coded(y))]).worth == worth


def test_costs_are_suggested_only_to_a_model_without_them():
    X, y = rare(1).sample(3000, 0)
    verdicts = [
        in_words(evaluate(rare(1).with_costs(costs), [(X, coded(y))]), repr)[1]
        for costs in (None, {"yes": 1.1})
    ]
    assert all("do rank the rows" in verdict for verdict in verdicts)
    assert ["--cost" in verdict for verdict in verdicts] == [True, False]


def test_noise_is_seldom_called_useful():
    rng, model = np.random.default_rng(0), Mixture([0.5, 0.5], [[0], [1]], [[1], [1]], [0, 1])
    tables = [(rng.normal(0.5, 1, (80, 1)), coded(rng.integers(2, size=80))) for _ in range(60)]
    assert sum(evaluate(model, [table]).worth != "useless" for table in tables) <= 3


def test_a_model_that_finds_none_of_a_rare_class_is_not_flattered():
    X, y = rare(0).sample(3000, 0)
    text, baseline = (
        Page(render(rare(0.6), [(X, coded(y))], title="m")).text,
        dummy.DummyClassifier().fit(X, y),
    )
    loss = metrics.log_loss(y, baseline.predict_proba(X))
    lead = text.partition("The columns that matter")[0]
    assert "The model is no use on this table." in lead
    assert f"It finds 0 of the {(y == 'yes').sum()} rows labelled" in lead
    assert f"Baseline: {1 - baseline.score(X, y):.1%}" in lead
    assert f"Baseline: {loss:.3g}" in lead
    assert "well calibrated" not in text
    assert gmmnet.evaluate(rare(0.6), X, y)["baseline_log_loss"] == pytest.approx(loss)


@pytest.mark.parametrize("labels", [("no", "yes"), ("well", "ill")])
def test_precision_recall_and_lift_are_those_of_the_rare_class_across_batches(labels):
    model = rare(2, labels)
    X, y = model.sample(3000, 0)
    is_rare, index = y == labels[1], model.classes.tolist().index(labels[1])
    chances = softmax(reference.log_joint(model, X), axis=1)[:, index]
    gains = evaluate(model, [(X[:999], coded(y[:999])), (X[999:], coded(y[999:]))]).gains
    assert gains.average_precision == pytest.approx(metrics.average_precision_score(is_rare, chances))
    for line in gains.lifts:
        top = is_rare[np.argsort(-chances)[: round(3000 * line.depth)]]
        assert (line.lift, line.recall) == pytest.approx(
            (top.mean() / is_rare.mean(), top.sum() / is_rare.sum())
        )
    assert len(gains.lifts) == 5


def test_an_even_table_has_no_rare_class():
    model = Mixture([0.5, 0.5], [[0], [1]], [[1], [1]], [0, 1])
    X, y = model.sample(200, 0)
    assert evaluate(model, [(X, coded(y))]).gains is None


def test_rows_without_labels_get_reasons_under_their_ids_and_show_a_level_as_typed(tmp_path):
    model = mixed_mixture(0, 1, sizes=(2,), warped=False)
    (position,) = model.levels
    model = model.replace(columns=np.roll(["plan", "spend"], position))
    frame = pd.DataFrame({"spend": [0.0, 1], "plan": ["Y", None], "customer_id": ["<C-1>", "C-2"]})
    gmmnet.write_report(model, tmp_path / "page.html", frame)
    text = Page((tmp_path / "page.html").read_text()).text.partition("Why rows got their labels")[2]
    assert "Row 1 (customer_id = <C-1>) was given" in text
    assert "points for" in text
    assert "plan = Y (other)" in text


def test_labels_that_are_all_blank_or_all_unknown_are_worded_truly():
    model = rare(4).replace(metadata={"target": "label"})
    X = model.sample(100, 0)[0]
    blank, other = (
        Page(
            render(model, [(X, coded([label] * 100))], title="m", table="t.csv", spare_columns=["label"])
        ).text
        for label in ("", "0")
    )
    assert "Every cell in the column of labels is blank." in blank
    assert "does not read" not in blank
    assert f"Predicted no 98.0% 1 {(model.predict(X) == 'no').sum()}" in other


def test_a_network_without_a_table_speaks_of_no_picture():
    model = rare(4).replace(outlier_threshold=-9, class_thresholds=[-9, -12])
    assert "The picture " not in Page(render(gmmnet.compile(model), title="m")).text


def test_costs_move_the_labels_and_the_baseline_but_not_the_calibration():
    plain, (X, y) = rare(2), rare(2).sample(3000, 0)
    model, chances = plain.with_costs({"yes": 100}), softmax(reference.log_joint(plain, X), axis=1)
    is_wrong = (100 * chances[:, 1] > chances[:, 0]) != (y == "yes")
    totals = evaluate(model, [(X, coded(y))])
    assert totals.cost == pytest.approx((is_wrong * np.where(y == "yes", 100, 1)).mean())
    assert (totals.baseline.answer, totals.baseline.cost) == (1, pytest.approx((y == "no").mean()))
    assert (totals.calibration == evaluate(plain, [(X, coded(y))]).calibration).all()
    assert (gmmnet.reasons(model, X[:50])["label"] == model.predict(X[:50])).all()
    text = Page(render(model, [(X, coded(y))], title="m")).text
    assert f"The model beats the baseline. Its mistakes cost {totals.cost:.3g} a row." in text


@pytest.mark.slow
def test_a_respelt_column_is_announced_on_the_page_and_marked_in_the_ranking(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"plan": rng.choice(["yes", "no"], 400), "spend": rng.normal(size=400)})
    y = (frame.plan == "yes") ^ (rng.random(400) < 0.1)
    model = gmmnet.MixtureClassifier(n_components=1, tune=False).fit(frame, y)
    texts = []
    for table in (frame, frame.replace({"yes": "on", "no": "off"})):
        gmmnet.write_report(model, tmp_path / "page.html", table, y)
        texts.append(Page((tmp_path / "page.html").read_text()).text)
    assert "drifted" not in texts[0]
    assert "1 column is not as in training" in texts[1]
    assert "plan drifted" in texts[1]

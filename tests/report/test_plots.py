import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import logsumexp
from scipy.stats import binomtest, norm
from sklearn.metrics import confusion_matrix

import gmmnet
import reference
from gmmnet import Mixture, RefusalError, plots
from gmmnet.report.score_figures import wilson_interval
from gmmnet.report.style import class_colours, shorten
from samples import random_mixture

MIXTURE = random_mixture(0, outlier_threshold=-9)
X, Y = MIXTURE.sample(400, 1)


@pytest.mark.parametrize("family", ["full", "diag", "tied"])
@pytest.mark.parametrize("columns", [2, 6])
def test_an_ellipse_holds_86_percent_of_its_components_rows(family, columns):
    mixture = random_mixture(0, columns, 1, 1, family)
    ax = plots.classes(mixture, mixture.sample(4000, 2)[0])
    (ellipse,) = ax.patches
    inside = ellipse.get_path().contains_points(ax.collections[0].get_offsets())
    assert inside.sum() / 4000 == pytest.approx(0.865, abs=0.02)


def test_a_tuned_model_is_shown_where_its_rows_lie():
    means = np.zeros((3, 6))
    means[1, 0] = means[2, 1] = 8
    rows, labels = Mixture([0.3, 0.3, 0.4], means, np.ones((3, 6)), [0, 1, 2]).sample(900, 0)
    means[1, 4] = means[2, 5] = 400  # far off, in columns where the rows do not differ
    tuned = Mixture(
        [0.3, 0.3, 0.4], means, np.full((3, 6), 9), [0, 1, 2], metadata={"fit": {"tuning": {"steps": 9}}}
    )
    ax = plots.classes(tuned, rows, labels)
    assert {ax.get_xlabel()[-5:-1], ax.get_ylabel()[-5:-1]} == {"x[0]", "x[1]"}
    inside = np.array(
        [patch.get_path().contains_points(ax.collections[0].get_offsets()) for patch in ax.patches]
    )
    assert inside.sum(axis=0).max() == 1
    assert inside.sum() / 900 == pytest.approx(0.865, abs=0.04)


def test_one_column_shows_each_classs_joint_density():
    ax = plots.classes(Mixture([0.25, 0.75], [[0], [5]], [[1], [4]], ["a", "b"]))
    x, y = ax.lines[1].get_data()
    assert y == pytest.approx(0.75 * norm.pdf(x, 5, 2))
    assert {text.get_text() for text in ax.texts} == {"a", "b"}


def test_confusion_writes_each_count_at_its_true_row_and_predicted_column():
    expected = confusion_matrix(Y, reference.log_joint(MIXTURE, X).argmax(axis=1))
    written = {text.get_position()[::-1]: text.get_text() for text in plots.confusion(MIXTURE, X, Y).texts}
    assert written == {cell: str(count or "·") for cell, count in np.ndenumerate(expected)}


def test_calibration_tells_a_true_model_from_an_overconfident_one():
    rows, labels = MIXTURE.sample(50_000, 2)
    overconfident = Mixture(MIXTURE.weights, MIXTURE.means, MIXTURE.covariances / 4, MIXTURE.labels)
    (confidence, right), (claimed, earned) = (
        plots.calibration(model, rows, labels).lines[1].get_data() for model in (MIXTURE, overconfident)
    )
    assert right == pytest.approx(confidence, abs=0.04)
    assert (claimed - earned).max() > 0.15


@pytest.mark.parametrize(("right", "rows"), [(0, 10), (3, 10), (500, 500)])
def test_intervals_are_wilsons(right, rows):
    centre, radius = wilson_interval(right / rows, rows)
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert (centre - radius, centre + radius) == pytest.approx(tuple(expected), abs=1e-4)


def test_every_row_is_in_a_bar_on_its_own_side_of_the_threshold():
    rows = np.vstack([X, np.full((2, 4), 1e9)])
    outliers = (logsumexp(reference.log_joint(MIXTURE, rows), axis=1) < -9).sum()
    (bars,) = plots.outliers(MIXTURE, rows).containers
    assert sum(bar.get_height() for bar in bars) == 402
    assert sum(bar.get_height() for bar in bars if bar.get_center()[0] < -9) == outliers


def test_an_estimator_and_a_frame_are_drawn_on_the_given_axes():
    frame = pd.DataFrame(X, columns=["$a_$", "b", "c", "d"])
    labels = pd.Series(np.array(["$x_$", "_hidden", "\\"])[Y], dtype="string")
    clf = gmmnet.MixtureClassifier(n_components=1, tune=False).fit(frame, labels)
    labels[:10] = pd.NA
    figure = Figure()
    axes = figure.subplots(1, 3)
    for plot, ax in zip([plots.classes, plots.confusion, plots.calibration], axes, strict=True):
        assert plot(clf, frame.iloc[:, ::-1], labels, ax=ax) is ax
    figure.savefig(io.BytesIO())  # malformed mathematics would raise here
    assert figure.axes == list(axes)
    assert sum(int(text.get_text().replace("·", "0")) for text in axes[1].texts) == 390


@pytest.mark.slow
def test_plotting_leaves_pyplot_and_the_settings_alone():
    program = """
import sys, matplotlib, gmmnet
before = matplotlib.rcParams.copy()
gmmnet.plots.classes(gmmnet.Mixture([1], [[0]], [[1]]))
assert "matplotlib.pyplot" not in sys.modules
assert all(matplotlib.rcParams[key] == before[key] for key in before if key != "backend")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.classes(gmmnet.MixtureClassifier()), "is not fitted"),
        (lambda: plots.classes(gmmnet.compile(MIXTURE)), "Give X"),
        (lambda: plots.classes(MIXTURE, X[:, :2]), "2 columns"),
        (lambda: plots.outliers(MIXTURE, X[:0]), "no rows"),
        (lambda: plots.outliers(MIXTURE, np.vstack([X, np.full(4, np.inf)])), "row 400"),
        (lambda: plots.confusion(MIXTURE, X, Y[:5]), "400 and 5"),
        (lambda: plots.calibration(MIXTURE, X, Y + 10), "No label"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(RefusalError, match=message):
        call()


def test_a_hundred_classes_have_a_hundred_colours():
    assert len(set(class_colours(100))) == 100


def test_shortened_names_keep_the_end_at_which_they_differ():
    assert shorten("a long name, number 17", 10) == "a long… 17"
    assert shorten("日本語のとても長い名前", 10) == "日本語…前"


@pytest.mark.parametrize(("classes", "ellipses"), [(7, 7), (26, 0)])
def test_many_components_do_not_tangle_and_every_class_has_a_tag(classes, ellipses):
    model = random_mixture(0, 4, 2 * classes + 14, classes, "diag", gap=1)
    ax = plots.classes(model, *model.sample(500, 0))
    assert len(ax.patches) == ellipses
    assert sorted(int(tag.get_text()) for tag in ax.texts) == [*range(classes)]
    assert ax.get_xlabel().partition("follows")[2] != ax.get_ylabel().partition("follows")[2]

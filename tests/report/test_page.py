import json
import re

import matplotlib
import numpy as np
import pytest

import gmmnet
import reference
from gmmnet.compiler import NETWORK_KINDS
from gmmnet.fitting.description import describe
from gmmnet.report.page import render
from report_cases import AWKWARD, Page, coded, extreme_page, labelled_page
from samples import random_mixture

pytestmark = pytest.mark.filterwarnings("error")

MIXTURE = random_mixture(0, labels=list("abcabc"), outlier_threshold=-9.5)


def page_of(model, X=None, y=None):
    return Page(render(model, None if X is None else [(X, y if y is None else coded(y))], title="model"))


def test_the_page_states_the_tables_figures():
    X, y = MIXTURE.sample(300, 1)
    log_joint = reference.log_joint(MIXTURE, X)
    mistakes = (MIXTURE.classes[log_joint.argmax(axis=1)] != y).sum()
    outliers = (np.exp(log_joint).sum(axis=1) < np.exp(-9.5)).sum()
    page = page_of(MIXTURE, X, y)
    assert f"Error {mistakes / 3:.1f}% {mistakes} of 300 rows" in page.text
    assert f"Outliers {outliers / 3:.1f}% {outliers} of 300 rows" in page.text
    assert len(page.figures) == 3
    assert "threshold −9.5" in page.figures[2]
    assert all(kind in page.text for kind in NETWORK_KINDS)
    assert "24 + 6" in page.text.split("Networks and their certificates")[1]  # the exact one's nk and k units


@pytest.mark.parametrize("batches", [None, []])
def test_without_rows_the_page_draws_from_the_model_and_claims_no_accuracy(batches):
    page = Page(render(MIXTURE, batches, title="model"))
    assert "drawn from the model itself" in page.text
    assert len(page.figures) == 2
    assert not any(word in page.text for word in ("Error", "Log-loss", "Recall", "wrong on"))


def test_a_listed_promise_is_never_tighter_than_the_certificate():
    certificate = gmmnet.compile(MIXTURE).certificate
    line = re.search(r"float\d\d ([\d.]+)% ≤ ([\d.]+)%", page_of(MIXTURE).text)
    for printed, proved in zip(line.groups(), (certificate.delta, certificate.excess_risk), strict=True):
        assert proved <= float(printed) / 100 < 1.1 * proved


def test_without_labels_rows_are_coloured_by_prediction():
    page = page_of(MIXTURE, MIXTURE.sample(40, 1)[0])
    assert "coloured by predicted class" in page.text
    assert "Error" not in page.text


def test_blanks_unseen_labels_and_distant_rows_are_accounted_for():
    X, y = MIXTURE.sample(60, 1)
    X[0], X[1, 2], X[2], X[3] = np.nan, np.nan, 1e300, -1e6
    y[4:7], y[7:9] = "", "z"
    text = page_of(MIXTURE, X, y).text
    assert "2 rows with a label that the model does not know, such as “z”" in text
    assert "of 57 labelled rows" in text
    assert "blank cells in 2 rows" in text
    assert "Outside the frame: 2 rows" in text


def test_only_unseen_labels_give_no_accuracy():
    text = page_of(MIXTURE, MIXTURE.means, list("uvwxyz")).text
    assert "6 rows with a label that the model does not know" in text
    assert "Error" not in text


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("cell", [0.0, np.nan, 1e300])
@pytest.mark.slow
def test_one_row_is_enough(columns, cell):
    mixture = random_mixture(0, columns, family="tied")
    assert "of 1 labelled row." in page_of(mixture, np.full((1, columns), cell), [1]).text


@pytest.mark.parametrize("columns", [1, 3])
def test_a_network_copes_with_equal_rows_whose_labels_it_does_not_know(columns):
    network = gmmnet.compile(random_mixture(0, columns))
    assert "9 rows with a label that" in page_of(network, np.zeros((9, columns)), ["z"] * 9).text


def test_a_mixture_that_no_network_can_hold_still_has_a_page():
    flat = np.ones((5, 5)) + 1e-14 * np.eye(5)
    text = page_of(gmmnet.Mixture([0.5, 0.5], [[0] * 5, [1] * 5], [flat, 2 * flat], [0, 1])).text
    assert "The exact network" in text
    assert "What each certificate promises" not in text


def test_awkward_names_stay_text_in_the_page_and_its_figures():
    page = Page(extreme_page("awkward"))
    assert not any(tag == "script" for tag, _ in page.elements)
    headings = [attributes["title"] for tag, attributes in page.elements if "title" in attributes]
    for name in AWKWARD:
        assert name in page.text
        assert name in page.figures[0]
        assert headings.count(name) == 2  # a row and a column of the confusion matrix
    assert "W" * 121 not in page.text


def test_control_characters_break_neither_the_figures_nor_the_encoding():
    mixture = random_mixture(0, 2, 2, labels=["a\x00\x1bb", "c\nd"]).replace(columns=["\ufffe", "x\ty"])
    html = labelled_page(mixture, title="\udcff.gmmnet").encode().decode()
    assert {"a  b", "c d", "x y"} <= set(Page(html).figures[0])


def test_the_page_refers_to_nothing_outside_itself():
    html = extreme_page("narrow")
    page = Page(html)
    attributes = [attributes for _, attributes in page.elements]
    attributes += [node.attrib for image in page.images for node in image.iter()]
    links = [value for named in attributes for key, value in named.items() if key.endswith(("src", "href"))]
    assert len(links) > 4
    assert all(link.startswith(("data:", "#")) for link in links)
    assert not any(mark in html for mark in ("url(", "@import", "://"))


def test_the_page_is_the_same_whatever_matplotlibs_settings():
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert extreme_page.__wrapped__("single") == extreme_page("single")
        assert matplotlib.rcParams["font.size"] == 30


def test_a_density_has_outliers_but_no_accuracy():
    page = Page(extreme_page("single"))
    assert "Gaussian-mixture density" in page.text
    assert "Red ones are outliers" in page.text
    assert "Confusion" not in page.text


@pytest.mark.slow
def test_a_hundred_classes_in_500_columns_make_a_page_small_enough_to_mail():
    html = extreme_page("wide")
    assert "100 classes, reading 500 columns" in Page(html).text
    assert len(html) < 2_000_000


def test_a_fitted_model_says_what_was_chosen_and_suspects_its_training_table():
    X, y = MIXTURE.sample(90, 0)
    mixture = gmmnet.MixtureClassifier(n_components=1, tune=False).fit(X, y).mixture_
    sentences, text = describe(mixture.metadata), page_of(mixture, X).text
    assert "may be the table that the model was fitted to" in text
    assert "may be the table" not in page_of(mixture, X[1:]).text
    assert sentences
    assert all(sentence in text for sentence in sentences)


def test_only_the_rows_that_a_network_turns_away_are_called_unscored():
    network = gmmnet.compile(MIXTURE, blanks=1)
    X, y = MIXTURE.sample(200, 1)
    X[:20, 0] = np.nan
    assert "cannot score" not in page_of(network, X, y).text
    X[:3, 1] = np.nan
    assert "3 rows with too many blank or wild numbers" in page_of(network, X, y).text
    assert [gmmnet.evaluate(model, X, y)["unscored"] for model in (network, MIXTURE)] == [3, 0]


@pytest.mark.parametrize("kind", ["exact", "relu"])
def test_a_compiled_network_gives_its_own_certificate(kind):
    network = gmmnet.compile(MIXTURE, kind)
    X, y = MIXTURE.sample(200, 1)
    X[0, 0], X[1] = np.nan, 1e300
    page, bare = page_of(network, X, y), page_of(network)
    assert f"Certified {network.certified(X).sum() / 2:.1f}%" in page.text
    assert "1 row with blank or wild numbers" in page.text
    assert (len(page.figures), len(bare.figures)) == (3, 0)
    assert " ".join(str(network.certificate).split()) in bare.text


def test_a_region_network_is_mapped_with_or_without_rows(tmp_path):
    pytest.importorskip("shapely")
    geometry = {"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [0, 4], [0, 0]]]}
    path = tmp_path / "field.geojson"
    path.write_text(json.dumps({"type": "Feature", "properties": {"name": "field"}, "geometry": geometry}))
    network = gmmnet.regions.from_geojson(path)
    assert {"field", "outside"} <= set(page_of(network).figures[0])
    page = page_of(network, np.array([[1.0, 1], [3, 3], [5, 5]]), ["field", "field", "outside"])
    assert "wrong on 1 of 3 labelled rows" in page.text
    assert "from every boundary" in page.text
    assert "Calibration" not in page.text

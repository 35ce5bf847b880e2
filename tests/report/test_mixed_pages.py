"""The page and the plots of models with levels, warps and marks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gmmnet
from gmmnet import plots
from gmmnet.report.coordinates import Coordinates
from gmmnet.report.page import render
from gmmnet.report.sample import drawn_sample
from gmmnet.report.scene import compose
from report_cases import AWKWARD, Page, coded
from samples import mixed_mixture

TUNED = {"fit": {"tuning": {"steps": 1}}}
MODELS = {
    "everything": lambda: mixed_mixture(0, marked=1, metadata=TUNED),
    "text alone": lambda: mixed_mixture(0, 0, metadata=TUNED),
    "one flag": lambda: mixed_mixture(0, 0, sizes=(2,)),
    "a number and a flag": lambda: mixed_mixture(0, 1, sizes=(2,), family="spherical"),
    "many levels": lambda: mixed_mixture(0, sizes=(90, 4), family="tied"),
    "wide": lambda: mixed_mixture(0, 70, family="diag"),
    "wide and tied": lambda: mixed_mixture(0, 70, family="tied"),
}


def with_levels(model, values):
    state = model.arguments
    state["described"]["levels"][0].update(values=values, pools=False)
    return gmmnet.Mixture.of(**state)


@pytest.mark.slow
@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_has_its_pictures(name, has_table):
    model = MODELS[name]()
    X, y = model.sample(200, 1)
    X[::9], X[1, list(model.levels)] = np.nan, -1
    page = Page(render(model, [(X, coded(y))] if has_table else None, title="m"))
    assert len(page.figures) == (3 + ("Finding the rows" in page.text) if has_table else 2)
    assert ("warped units" in page.text) == bool(model.means.size)
    assert ("ROC area" in page.text) == has_table


@pytest.mark.parametrize("name", ["everything", "text alone", "many levels"])
def test_the_outlines_have_the_moments_of_the_model_s_rows(name):
    model = MODELS[name]()
    rows, _ = model.sample(40_000, 0)
    coordinates = Coordinates.of(model, rows)
    spots, (drawn, _) = coordinates.locate(rows), coordinates.gaussians(model).sample(40_000, 1)
    assert_allclose(spots.mean(axis=0), drawn.mean(axis=0), atol=0.03)
    assert_allclose(np.cov(spots.T), np.cov(drawn.T), atol=0.02, rtol=0.15)


def test_two_warped_columns_are_drawn_and_shaded_in_warped_units():
    model = mixed_mixture(0, 2, sizes=(), gap=8).replace(columns=["mass", "span"])
    ax = plots.classes(model)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mass, warped", "span, warped")
    plain = plots.classes(gmmnet.Mixture(model.weights, model.means, model.covariances, model.labels))
    assert_allclose(ax.collections[0].get_offsets(), plain.collections[0].get_offsets(), atol=1e-9)
    assert (ax.images[0].get_array() == plain.images[0].get_array()).mean() > 0.999


def test_levels_that_are_numbers_are_not_taken_for_codes():
    model = with_levels(mixed_mixture(0, 1, sizes=(2,), warped=False), [1, 0])
    (place,), values = model.levels, np.ones((50, 2))
    assert plots.classes(model, values).get_ylabel() == f"x[{place}] = 0"
    assert not plots.classes(model, values).collections[0].get_offsets()[:, 1].any()
    sample = drawn_sample(model)
    assert (compose(model, sample).points[:, 1] == sample.rows[:, place]).all()


def test_levels_stay_text():
    model = with_levels(mixed_mixture(0, 0, sizes=(len(AWKWARD), 3)), AWKWARD)
    page = Page(render(model, title="m"))
    assert " ".join(AWKWARD) in page.text
    assert "values too rare to keep" in page.text
    assert "script" not in [tag for tag, _ in page.elements]

"""The proved margin, against known answers, dense grids and an attack that shares no code with it."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import reference
from gmmnet import Mixture, RefusalError
from samples import mixed_mixture, random_mixture

FAMILIES = ["full", "tied", "diag", "spherical", "low-rank"]


def leads(mixture, rows, label):
    """Of the best other class, by the reference's scores and the definition of expected cost."""
    scores = reference.log_joint(mixture, rows) + np.log(list((mixture.costs or {0: 1}).values()))
    return np.delete(scores, label, axis=1).max(axis=1) - scores[:, label]


def case(seed, family, numbers, count):
    """A mixture with warps, levels, a marked column and costs; rows with blanks; and tolerances."""
    rng = np.random.default_rng(seed)
    mixture = mixed_mixture(seed, numbers, warped=seed % 3 > 0, marked=1, family=family, components=9)
    mixture = mixture.with_costs({0: rng.uniform(0.2, 5)}) if seed % 2 else mixture
    rows, numeric = np.asarray(mixture.sample(count, seed)[0]), mixture.header.columns.numeric
    tolerances = {index: rows[:, index].std() * rng.lognormal() for index in numeric}
    rows[:, numeric] = np.where(rng.random((count, numbers)) < 0.15, np.nan, rows[:, numeric])
    return mixture, rows, tolerances


def amounts(rows, tolerances):
    return np.array([tolerances.get(index, 0) for index in range(rows.shape[1])])


def check_witnesses(mixture, rows, tolerances, result):
    found, nearest = np.isfinite(result.distance), np.asarray(result.nearest)
    assert (result.radius <= result.distance).all()
    assert ((mixture.predict(nearest) != mixture.predict(rows)) == found).all()
    assert (np.isnan(nearest) == np.isnan(rows)).all()
    limits = np.where(found, result.distance, 0)[:, None] * amounts(rows, tolerances)
    assert (np.nan_to_num(np.abs(nearest - rows)) <= limits * (1 + 1e-9)).all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))])
def test_no_point_of_a_dense_grid_changes_a_proved_label(family, seed):
    mixture, rows, tolerances = case(seed, family, numbers=3, count=12)
    del tolerances[[*tolerances][seed % 3]]
    result = mixture.robustness(rows, tolerances)
    check_witnesses(mixture, rows, tolerances, result)
    grid = np.zeros((41 * 41, rows.shape[1]))
    grid[:, [*tolerances]] = np.stack(np.meshgrid(*[np.linspace(-1, 1, 41)] * 2), -1).reshape(-1, 2)
    for row, label, radius in zip(rows, mixture.predict(rows), result.radius, strict=True):
        assert leads(mixture, row + grid * min(radius, 1e6) * amounts(rows, tolerances), label).max() < 0
    assert np.median((result.radius / result.distance)[np.isfinite(result.distance)]) > 0.9


def worst_lead(mixture, row, label, reaches, rng):
    """By L-BFGS from the best of many corners and inner points, with differences for a gradient."""

    def loss(point):
        values = -leads(mixture, row + np.vstack([point, point + 1e-6 * np.eye(len(row))]) * reaches, label)
        return values[0], (values[1:] - values[0]) / 1e-6

    starts = np.vstack([rng.choice([-1.0, 1.0], (200, len(row))), rng.uniform(-1, 1, (200, len(row)))])
    best = starts[np.argsort(-leads(mixture, row + starts * reaches, label))[:2]]
    box, options = [(-1, 1)] * len(row), {"maxfun": 12}
    return max(-minimize(loss, start, jac=True, bounds=box, options=options).fun for start in best)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", [5, 6])
def test_an_independent_attack_fails_inside_the_radius_and_wins_just_outside(family, seed):
    mixture, rows, tolerances = case(seed, family, numbers=7, count=12)
    result, rng, wins = mixture.robustness(rows, tolerances), np.random.default_rng(seed), 0
    check_witnesses(mixture, rows, tolerances, result)
    for row, label, radius in zip(rows, mixture.predict(rows), result.radius, strict=True):
        reaches = radius * amounts(rows, tolerances)
        assert worst_lead(mixture, row, label, reaches, rng) < 0
        wins += worst_lead(mixture, row, label, 1.2 * reaches, rng) > 0
    assert wins >= 9


def test_a_linear_boundary_is_at_its_known_distance_and_moves_with_the_costs():
    # The log-odds of "b" are 2x + 4y, and a cost of e² adds 2.
    mixture = Mixture([0.5, 0.5], [[-1, -2, 0], [1, 2, 0]], np.ones((2, 3)), ["a", "b"], columns=[*"xyz"])
    X = pd.DataFrame({"id": ["p", "q"], "y": [-1, 2], "x": [-1.0, np.nan], "z": [7, 8]})
    for model, distances in [
        (mixture, [6 / 3, 8 / 2]),
        (mixture.with_costs({"b": np.e**2}), [4 / 3, 10 / 2]),
    ]:
        result = model.robustness(X, {"x": 0.5, "y": 0.5, "z": 100})
        assert result.distance == pytest.approx(distances, rel=1e-3)
        assert result.radius == pytest.approx(0.99 * np.array(distances), rel=1e-3)
        assert result.nearest[["id", "z"]].equals(X[["id", "z"]])
        assert (model.predict(result.nearest) != model.predict(X)).all()


def test_a_label_that_cannot_change_has_no_distance():
    mixture = Mixture([0.5, 0.5], [[0, 0, 0], [4, 0, 1]], [[1, 1, 1], [1, 1, 1]], [0, 1])
    rows = np.array([[0, 0, np.nan]])
    result = mixture.robustness(rows, {1: 1, 2: 1})
    assert (result.radius, result.distance) == (np.inf, np.inf)
    np.testing.assert_array_equal(result.nearest, rows)
    assert mixture.robustness(rows[:0], {0: 1}).radius.shape == (0,)


def test_ties_and_overflows_prove_nothing():
    mixture = Mixture([0.5, 0.5], [[-1.0], [1.0]], [[1.0], [1.0]], [0, 1])
    assert (mixture.robustness([[0.0], [1e200]], {0: 1}).radius == 0).all()


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_and_float32_change_nothing(scale):
    mixture = random_mixture(0)
    rows = mixture.sample(8, 0)[0]
    scaled = Mixture(mixture.weights, mixture.means * scale, mixture.covariances * scale**2, mixture.labels)
    single = (rows * scale).astype(np.float32)
    result = scaled.robustness(single, dict.fromkeys(range(4), scale))
    assert result.distance == pytest.approx(
        mixture.robustness(rows, dict.fromkeys(range(4), 1)).distance, rel=0.02
    )
    assert (scaled.predict(result.nearest) != scaled.predict(single)).all()


@pytest.mark.parametrize(
    ("tolerances", "words"),
    [
        ({"w": 1}, "no column"),
        ({"a": -1}, "negative"),
        ({"a": np.nan}, "finite"),
        ({"a": 0}, "above 0"),
        ({"b": 1}, "categorical"),
        ([1, 1], "dict"),
    ],
)
def test_bad_tolerances_are_refused(tolerances, words):
    mixture = mixed_mixture(0, numbers=1, sizes=(3,))
    mixture = mixture.replace(columns=["a", "b"] if mixture.header.columns.numeric == [0] else ["b", "a"])
    with pytest.raises(RefusalError, match=words):
        mixture.robustness(mixture.sample(1, 0)[0], tolerances)


def with_blanking(mixture, codes=(), fences=()):
    blanking = {"declared": [], "codes": [*codes], "fences": [*fences]}
    return mixture.replace(described=mixture.header.columns.to_fields() | {"blanking": blanking})


@pytest.mark.parametrize(
    ("blanking", "edge"), [({"fences": [[0, -9, 4]]}, 1), ({"codes": [{"code": 3.5, "columns": [0]}]}, 0.5)]
)
def test_the_radius_stops_where_a_cell_turning_blank_would_change_the_label(blanking, edge):
    # The log-odds of class 1 are 2x + 2y, or 2y where x is blank.
    mixture = with_blanking(Mixture([0.5, 0.5], [[-1, -1], [1, 1]], np.ones((2, 2)), [0, 1]), **blanking)
    result = mixture.robustness(np.array([[3.0, -1], [3, 2]]), {0: 1, 1: 0.1})
    assert result.distance == pytest.approx([edge, 5 / 1.1], rel=1e-3)
    assert result.radius == pytest.approx([edge, 0.99 * 5 / 1.1], rel=1e-3)
    assert (result.radius < result.distance).all()
    assert mixture.predict(result.nearest).tolist() == [0, 0]
    assert mixture.robustness(np.array([[3.5, 2]]), {1: 1}).nearest[0, 0] == 3.5


def test_a_wild_cell_is_proved_only_until_it_comes_back_inside_its_fences():
    plain = Mixture([0.5, 0.5], [[-1, -1], [1, 1]], np.ones((2, 2)), [0, 1])
    mixture = with_blanking(plain, fences=[[0, -9, 9]])
    assert mixture.predict([[11, -3], [9, -3]]).tolist() == [0, 1]
    assert 1.99 < mixture.robustness([[11, -3]], {0: 1, 1: 0.1}).radius[0] < 2


@pytest.mark.parametrize("seed", range(3))
def test_no_grid_point_changes_a_proved_label_among_close_fences_and_codes(seed):
    rng = np.random.default_rng(seed)
    fences, codes = [[0, -1.5, 1.2], [1, -1, 2]], [{"code": 0.5, "columns": [0, 1]}]
    mixture = with_blanking(random_mixture(seed, columns=3, classes=2), codes, fences)
    rows = rng.normal(size=(40, 3))
    result = mixture.robustness(rows, {0: 1, 1: 1})
    check_witnesses(mixture, rows, {0: 1, 1: 1}, result)
    for row, label, radius in zip(rows, mixture.predict(rows), result.radius, strict=True):
        axes = [np.append(cell + radius * np.linspace(-1, 1, 25), 0.5) for cell in row[:2]]
        axes = [axis[np.abs(axis - cell) <= radius] for axis, cell in zip(axes, row, strict=False)]
        assert (mixture.predict(np.stack(np.meshgrid(*axes, row[2]), -1).reshape(-1, 3)) == label).all()
    assert np.median(result.radius) > 0.2

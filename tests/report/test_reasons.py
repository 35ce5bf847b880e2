"""The reasons for a row, and the ranking of the columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm

import reference
from gmmnet import Mixture, MixtureClassifier, explaining
from gmmnet.report import importance
from gmmnet.report.absence import Absences
from gmmnet.report.reasons import Reasoner
from samples import mixed_mixture, random_mixture

pytestmark = pytest.mark.filterwarnings("error")

# The charge repeats the minutes, and the two say more about the class than the calls do.
_LINKED = np.array([[1, 0.999, 0, 0], [0.999, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
_UNITS = np.array([50, 1e-3, 1e6, 1])
PHONES = Mixture(
    [0.8, 0.2],
    (np.array([[0, 0, 0, 0], [1.5, 1.5, -0.8, 0]]) + 4) * _UNITS,
    [_LINKED * np.outer(_UNITS, _UNITS)],
    ["no", "yes"],
    columns=["minutes", "charge", "calls", "noise"],
    outlier_threshold=-19,
)


def phone_rows(*deviations):
    return (np.array(deviations, float) + 4) * _UNITS


def probabilities(model, rows):
    return softmax(reference.log_joint(model, rows), axis=1)


@pytest.mark.parametrize("family", ["full", "tied", "diag"])
def test_leaving_a_group_out_gives_the_probabilities_of_the_other_cells(family):
    model, groups = mixed_mixture(0, 3, (3,), family=family), [(0, 3), (1,), (2,)]
    rows = np.array(model.sample(30, 1)[0])
    numbers = model.header.columns.numeric
    rows[::4, numbers[0]], rows[1, numbers[1]] = np.nan, 1e30
    ((known, without),) = Absences(model, groups).log_probabilities(rows)
    assert_allclose(np.exp(known[2:]), probabilities(model, rows[2:]), atol=1e-9)
    unknown = np.where(np.isin(range(4), numbers), np.nan, -1)
    for place, group in enumerate(groups):
        hidden = np.where(np.isin(range(4), group), unknown, rows)
        is_sound = ~(hidden > 1e20).any(axis=1)
        assert_allclose(np.exp(without[is_sound, place]), probabilities(model, hidden[is_sound]), atol=1e-7)


def test_a_reason_says_high_or_low_for_which_class_and_by_how_many_points():
    row = phone_rows([3.5, 3.5, 1.2, 0])
    (reason,) = Reasoner(PHONES).reasons(row)
    usage, calls = reason.drivers
    assert f"{usage.cell}{usage.company}" == "minutes = 375 is very high (typically 210), counted with charge"
    assert (calls.cell.column, calls.cell.grade, usage.favours, calls.favours) == ("calls", "very high", 1, 0)
    known, *without = probabilities(PHONES, row * [[1, 1, 1, 1], [np.nan, np.nan, 1, 1], [1, 1, np.nan, 1]])
    alone = probabilities(PHONES, np.where(np.eye(4)[[0, 2]], row, np.nan)) - [0.8, 0.2]
    assert_allclose([usage.points, -calls.points], 50 * (alone + known - without)[:, 1])


def test_two_causes_of_which_either_is_enough_both_get_points():
    model = Mixture([0.5, 0.5], [[0, 0, 0], [9, 12, 0]], [np.eye(3) * 9], [0, 1])
    (reason,) = Reasoner(model).reasons(np.array([[-9.0, -9, 0]]))
    assert [(each.cell.column, each.cell.grade, each.amount) for each in reason.drivers] == [
        (name, "very low", "+25 points") for name in ("x[1]", "x[0]")
    ]


def test_a_cell_alone_gives_the_probabilities_of_a_row_that_has_no_other():
    model = mixed_mixture(0, 3, sizes=(), marked=1)
    rows, (marked,) = np.array(model.sample(20, 1)[0]), model.header.columns.marked
    rows[::3, marked] = np.nan
    moves = explaining.moves_alone(model.components, model.header.columns, rows)
    priors = np.bincount(model.labels, model.weights)
    only = np.where(np.arange(3) == marked, rows, np.nan)
    assert_allclose(moves[:, marked], probabilities(model, only) - priors, atol=1e-9)


def test_a_cell_against_the_label_names_the_class_that_it_favours_though_that_is_no_runner_up():
    model = Mixture([1 / 3] * 3, [[0, 0, 0], [0.3, 0, 0], [2, 2, 0]], np.ones((3, 3)), [*"abc"])
    (reason,) = Reasoner(model).reasons(np.array([[-0.5, 2, 0]]))
    assert (reason.label, reason.runner_up) == (0, 1)
    assert [(each.cell.column, each.favours) for each in reason.drivers] == [("x[0]", 0), ("x[1]", 2)]


def test_two_wrong_cells_are_both_found():
    linked = Mixture([1], [[0, 0, 0]], [0.9 + 0.1 * np.eye(3)])
    (found,) = Reasoner(linked).reasons(np.array([[1, 9000, -70]]))
    cells = [(cell.column, cell.value, cell.expected) for cell in found.surprising]
    assert cells == [("x[1]", "9000", "0.9"), ("x[2]", "-70", "0.9")]


def test_an_outlier_with_no_odd_cell_is_told_which_are_odd_together():
    rows = phone_rows([-3.1, -3.1, 0.3, 3], [0, 0, 0, 0])
    assert PHONES.outlier(rows).tolist() == [True, False]
    odd, ordinary = Reasoner(PHONES).reasons(rows)
    assert odd.surprising == ordinary.odd_together == ()
    assert {(cell.column, cell.grade) for cell in odd.odd_together} == {
        ("minutes", "very low"),
        ("noise", "very high"),
    }


def test_columns_repeat_one_another_whether_numbers_or_levels_and_not_by_chance():
    rng, model = np.random.default_rng(0), mixed_mixture(0, 3, sizes=(60, 4, 2), warped=False)
    (skewed, plain, noise), (many, band, flag) = model.header.columns.numeric, model.header.columns.levels
    rows = rng.normal(size=(300, 6))
    rows[:, skewed], rows[:, band] = np.exp(-5 * rows[:, plain]), np.digitize(rows[:, plain], [-1, 0, 1])
    rows[:, many], rows[:, flag] = rng.integers(60, size=300), rng.integers(2, size=300)
    rows[0, noise], rows[0, plain], rows[1:9, skewed] = 1e12, 1e12, np.nan
    expected = sorted([tuple(sorted([skewed, plain, band])), (noise,), (many,), (flag,)])
    assert explaining.repeating_groups(model.header.columns, rows) == expected


def test_columns_that_repeat_one_another_are_ranked_as_one_whatever_their_units_and_one_absurd_cell():
    X = PHONES.sample(2000, 0)[0]
    X[0, 3] = 1e12
    usage, calls, noise = importance.by_points(PHONES, X).groups
    assert [each.names for each in (usage, calls, noise)] == [("minutes", "charge"), ("calls",), ("noise",)]
    moves = probabilities(PHONES, X[1:]) - probabilities(PHONES, X[1:] * [np.nan, np.nan, 1, 1])
    assert usage.last == pytest.approx(np.sqrt((moves**2).mean()), rel=0.01)
    by_calls = probabilities(PHONES, X * [np.nan, np.nan, 1, np.nan])[:, 1]
    assert calls.alone == pytest.approx(by_calls.std(), rel=0.15)
    assert (noise.size < 0.01, noise.leaning) == (True, None)
    side, edge = usage.leaning.band.split()
    tails = [0.8, 0.2] * norm.sf(float(edge) / _UNITS[PHONES.columns.index(usage.leaning.column)] - [4, 5.5])
    assert (side, usage.leaning.label) == ("above", 1)
    assert usage.leaning.probability == pytest.approx(tails[1] / tails.sum(), abs=0.04)


def test_a_column_gets_no_rank_from_a_blank_that_no_row_has():
    described = {"levels": [], "warps": [], "marked": [0]}
    marks = np.log([[0.999, 0.001], [0.99, 0.01]])
    arguments = {"weights": [0.5, 0.5], "means": [[0, 0], [0, 1]], "covariances": np.ones((2, 2))}
    model = Mixture.of(**arguments, labels=[0, 1], described=described, log_levels=marks)
    useless = importance.by_points(model, model.sample(50, 0)[0]).groups[1]
    assert useless.names == ("x[0]",)
    assert useless.last < 0.003


def test_a_row_has_the_same_reasons_alone_as_in_a_table():
    model = random_mixture(0, outlier_threshold=-8)
    rows = model.sample(40, 1)[0]
    together, (alone,) = Reasoner(model).reasons(rows, is_bulk=True), Reasoner(model).reasons(rows[7:8])
    assert [(each.cell, each.amount) for each in together[7].drivers] == [
        (each.cell, each.amount) for each in alone.drivers
    ]


def test_a_new_level_is_surprising_once_as_typed_and_a_wild_cell_is_no_reason():
    rng = np.random.default_rng(0)
    minutes, plan = rng.normal(200, 50, 3000), rng.choice(["yes", "no"], 3000)
    frame = pd.DataFrame({"minutes": minutes, "charge": minutes / 6 + rng.normal(size=3000), "plan": plan})
    model = MixtureClassifier(n_components=1, tune=False).fit(frame, minutes > 250).mixture_
    rows = model.encode(pd.DataFrame({"minutes": [1e7, 200], "charge": [20, 33], "plan": ["no", "maybe"]}))
    wild, new = Reasoner(model).reasons(rows, [{}, {"plan": "maybe"}])
    assert [(each.cell.column, each.favours) for each in wild.drivers[:1]] == [("charge", 0)]
    assert [cell.value for cell in (*wild.surprising, *new.surprising)] == ["10000000", "maybe (other)"]

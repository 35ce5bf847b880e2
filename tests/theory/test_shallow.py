import numpy as np
import pytest
from scipy.integrate import quad_vec

from gmmnet import RefusalError, regions, theory
from gmmnet.network.activations import COS, RELU, SIGMOID
from gmmnet.theory import Bump, shallow

UNEQUAL = Bump(2, input_variance=1.7, target_variance=0.8)


def plane_quadrature(bump, net):
    """E (f − μ)² by Gauss–Legendre along each ray, cut at every kink, and adaptively over the angle."""
    (weights, biases, _), _ = net.dense_layers()
    nodes, node_weights = np.polynomial.legendre.leggauss(24)
    s_x, s_f = bump.input_variance, bump.target_variance

    def along_ray(angle):
        ray = np.array([np.cos(angle), np.sin(angle)])
        with np.errstate(all="ignore"):
            kinks = np.nan_to_num(-(biases - weights @ net.centre) / (weights @ ray))
        cuts = np.unique(np.clip(np.r_[kinks, 0:14], 0, 13))
        halves = np.diff(cuts)[:, None] / 2
        radii = (cuts[:-1, None] + halves * (nodes + 1)).ravel()
        target = np.sqrt(1 + 2 * s_x / s_f) * np.exp(-(radii**2) / (2 * s_f))
        density = np.exp(-(radii**2) / (2 * s_x)) / (2 * np.pi * s_x)
        misses = net.scores(radii[:, None] * ray)[:, 0] - target
        return (halves * node_weights).ravel() @ (misses**2 * density * radii)

    return quad_vec(along_ray, 0, 2 * np.pi, epsabs=1e-10, epsrel=0)[0]


def hand_made(unit):
    """Units of any length, among them parallel and opposite pairs, zero biases and a zero weight."""
    weights = np.array([[1, 2], [1, 2], [2, 4], [-1, -2], [0.3, -0.1], [-0.6, 0.2], [0, 1], [0, 0]])
    biases = np.array([0.5, 0.5, -0.2, -0.5, 0, 0, 0, 0.7])
    outputs = np.array([0.2, -0.1, 0.05, 0.3, -0.8, 0.4, 0.1, 0.6])
    return shallow.shallow_network("test", weights, biases, unit, outputs, constant=0.25)


@pytest.mark.parametrize(
    "build",
    [
        lambda: theory.cosine_network(UNEQUAL, 20),
        lambda: theory.cosine_network(UNEQUAL, 10, "optimal", frequency_scale=0.7),
        lambda: theory.relu_network(UNEQUAL, 10),
        lambda: hand_made(COS).replace(centre=[0.3, -0.2]),
        lambda: hand_made(RELU),
    ],
    ids=["plain", "optimal", "relu", "phases", "limits"],
)
def test_closed_forms_match_quadrature_in_the_plane(build):
    net = build()
    assert theory.exact_error(UNEQUAL, net) == pytest.approx(plane_quadrature(UNEQUAL, net), abs=1e-9, rel=0)


def test_optimal_weights_are_a_minimum():
    bump, rng = Bump(3, 1.3), np.random.default_rng(0)
    for net, unit in (
        (theory.cosine_network(bump, 30, "optimal"), COS),
        (theory.relu_network(bump, 30), RELU),
    ):
        (weights, biases, _), (outputs, constant, _) = net.dense_layers()
        for step in 1e-4 * rng.normal(size=(5, 31)):
            for nudge in (step, -step):
                moved = outputs[0] + nudge[1:], constant[0] + nudge[0] * (unit == RELU)
                other = shallow.shallow_network("test", weights, biases, unit, *moved)
                assert theory.exact_error(bump, other) > theory.exact_error(bump, net)


def test_the_errors_of_all_widths_at_once_are_those_of_the_networks():
    bump = Bump(5)
    cosines, rectifiers = shallow.random_cosines(bump, 700, 3), shallow.random_rectifiers(bump, 100, 3)
    for errors, net in [
        (shallow.plain_errors(cosines), theory.cosine_network(bump, 600, random_state=3)),
        (shallow.optimal_errors(cosines), theory.cosine_network(bump, 60, "optimal", random_state=3)),
        (shallow.optimal_errors(rectifiers, free_bias=True), theory.relu_network(bump, 60, random_state=3)),
    ]:
        assert errors[net.hidden_units[0] - 1] == pytest.approx(theory.exact_error(bump, net), abs=1e-7)


def test_theorem_3s_networks_have_the_expected_error_and_its_width_suffices():
    bump = Bump(4, 0.6, 1.1)
    units = theory.sufficient_width(bump, 0.1)
    errors = [
        theory.exact_error(bump, theory.cosine_network(bump, units, random_state=s)) for s in range(400)
    ]
    standard_error = np.std(errors) / 20
    assert abs(np.mean(errors) - theory.expected_cosine_error(bump, units)) < 3 * standard_error
    assert np.mean(errors) < 0.1


@pytest.mark.parametrize("bump", [Bump(2), Bump(3, 3), Bump(8), Bump(20, 0.5), Bump(60)], ids=str)
@pytest.mark.parametrize("units", [1, 3, 20, 150])
def test_no_network_beats_a_lower_bound(bump, units):
    cosines = [theory.cosine_network(bump, units, "optimal", scale) for scale in (0.1, 0.4, 0.7, 1)]
    for net in [*cosines, theory.cosine_network(bump, units), theory.relu_network(bump, units)]:
        error = theory.exact_error(bump, net)
        assert error >= theory.rank_error_bound(bump, units)
    for net in cosines:
        error = theory.exact_error(bump, net)
        (frequencies, _, _), (outputs, _, _) = net.dense_layers()
        mean_squares = (1 + np.exp(-2 * bump.input_variance * (frequencies**2).sum(axis=1))) / 2
        norm = np.sqrt(outputs[0] ** 2 @ mean_squares)
        assert error >= theory.error_bound(bump, units, norm)
        if error > 0:
            assert units >= theory.width_bound(bump, error, norm / np.sqrt(units))
            assert units >= theory.correlation_width_bound(bump, error, norm / np.sqrt(units))


def test_theorem_2_and_equation_13_are_one_statement():
    bump = Bump(100)
    rms_weight = theory.width_bound(bump, 0.3) / 400
    assert theory.error_bound(bump, 400, 20 * rms_weight) == pytest.approx(0.3)


def test_the_rank_bound_starts_from_the_variance_and_is_exact_on_the_line():
    assert theory.rank_error_bound(Bump(7, 2), 0) == pytest.approx(1 - (9 / 5) ** -3.5, abs=1e-10)
    assert theory.rank_error_bound(Bump(1), 1) == 0


def test_the_rank_bound_grows_past_a_billion_units():
    assert theory.rank_width_bound(Bump(48), 0.1) == pytest.approx(2.6e7, rel=0.02)
    assert theory.rank_width_bound(Bump(64), 0.1) == pytest.approx(7.8e9, rel=0.01)
    assert 1e100 < theory.rank_width_bound(Bump(1000), 0.1) < theory.sufficient_width(Bump(1000), 0.1)


@pytest.mark.parametrize(("dtype", "first"), [("float32", 237), ("float64", 516)])
def test_remark_9_makes_theorem_2_rule_out_one_unit_only_in_hundreds_of_dimensions(dtype, first):
    norm = theory.precision_limit(0.1, dtype)
    assert theory.error_bound(Bump(first - 1), 1, norm) <= 0.1 < theory.error_bound(Bump(first), 1, norm)


def test_sampling_sees_through_the_zero_network_where_plain_monte_carlo_does_not():
    bump = Bump(128)
    assert np.mean(bump(np.random.default_rng(0).normal(size=(10_000, 128))) ** 2) < 0.01
    assert theory.sampled_error(bump, lambda rows: np.zeros(len(rows))) == pytest.approx(1, abs=0.02)


def test_sampling_agrees_with_the_closed_form():
    net = theory.relu_network(Bump(6), 50)
    sampled = theory.sampled_error(Bump(6), net.scores, 100_000)
    assert sampled == pytest.approx(theory.exact_error(Bump(6), net), rel=0.03)


@pytest.mark.parametrize("distance", [10, 1e6])
def test_one_hidden_layer_is_large_somewhere_far_away(distance):
    net = theory.relu_network(Bump(2), 8)
    point = theory.distant_point(net, [0, 0], distance)
    assert np.linalg.norm(point) >= distance
    assert abs(net.scores([point])) >= abs(net.scores([[0, 0]])) / 255 > 0


def test_a_strip_is_found_again_along_its_length():
    strip = shallow.shallow_network(
        "test", np.array([[9.0, 3], [9, 3]]), np.array([2, -2.0]), SIGMOID, np.array([1, -1.0])
    )
    point = theory.distant_point(strip, [0, 0], 1e4)
    assert np.linalg.norm(point) >= 1e4
    assert strip.scores([point]) == pytest.approx(strip.scores([[0, 0]]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Bump(0), "dimensions"),
        (lambda: Bump(2, -1), "input_variance"),
        (lambda: Bump(5000), "overflow"),
        (lambda: theory.width_bound(Bump(2), 1.5), "between 0 and 1"),
        (lambda: theory.precision_limit(0.1, "int8"), "floating-point"),
        (lambda: theory.cosine_network(Bump(2), 3, "best"), "plain"),
        (lambda: theory.cosine_network(Bump(2), 10**12), "limit"),
        (lambda: theory.cosine_network(Bump(2), 10**5, "optimal"), "limit"),
        (lambda: theory.exact_error(Bump(3), hand_made(COS)), "2 inputs"),
        (lambda: theory.exact_error(Bump(2), hand_made(SIGMOID)), "no closed form"),
        (lambda: theory.exact_error(Bump(1), regions.compile(regions.box([0], [1]))), "one hidden layer"),
        (lambda: theory.distant_point(theory.relu_network(Bump(1), 3), [0], 5), "two or more"),
    ],
)
def test_bad_requests_are_refused(call, cause):
    with pytest.raises(RefusalError, match=cause):
        call()

import io

import numpy as np
import pytest

from gmmnet import RefusalError
from gmmnet.report.theory_figures import draw, fixed_width

BOUNDS = ("equation_13", "correlation_bound", "rank_bound", "theorem_3", "expected_plain_cosine")
KNOWN_BOUNDS = {
    2: (0.44, 0.73, 2, 31, 8),
    4: (0.50, 0.85, 4, 91, 37),
    6: (0.58, 0.98, 7, 271, 127),
    8: (0.67, 1.13, 23, 811, 396),
    10: (0.78, 1.31, 45, 2431, 1206),
    12: (0.90, 1.51, 76, 7291, 3636),
    16: (1.20, 2.01, 527, 65611, 3.28e4),
    24: (2.13, 3.58, 1.02e4, 5.31e6, 2.66e6),
    32: (3.78, 6.36, 1.78e5, 4.3e8, 2.15e8),
}


def columns_of(name):
    """A figure's numbers by column, once the figure has been rendered."""
    drawn = draw(name)
    drawn.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return dict(zip(drawn.header, np.array(drawn.rows, float).T, strict=True))


@pytest.mark.slow
def test_the_depth_figure_separates_one_hidden_layer_from_two():
    columns = columns_of("depth")
    n, rank = columns["n"], columns["rank_bound"]
    for dimensions, known in KNOWN_BOUNDS.items():
        found = [columns[name][n == dimensions][0] for name in BOUNDS]
        assert found == pytest.approx(known, rel=0.004, abs=0.006)
    for name in ("plain_cosine", "optimal_cosine", "optimal_cosine_0.7", "optimal_relu"):
        measured = ~np.isnan(columns[name])
        assert measured.sum() >= 4
        assert (columns[name] >= rank)[measured].all()
    np.testing.assert_array_equal(columns["two_layers"], 2 * n + 1)
    assert (columns["two_layers_error"] < 1e-3).all()
    assert (rank > columns["two_layers"])[n >= 8].all()


@pytest.mark.slow
def test_the_separation_figure_has_three_lines_in_order():
    columns = columns_of("separation")
    n, shallow, bound, deep = columns.values()
    assert (deep == 2 * n + 1).all()
    assert (shallow > bound)[n <= 12].all()
    assert (bound > deep)[n >= 8].all()


@pytest.mark.slow
def test_the_localisation_figure_shows_only_two_layers_vanishing():
    columns = columns_of("localisation")
    far, arrow_area = columns["radius"] > 2, 1.9 * 1.1 + 1.6 * 1.4
    np.testing.assert_allclose(columns["two_layer_integral"][far], arrow_area, rtol=0.05)
    assert not columns["two_layer_largest"][far].any()
    for name in ("relu", "sigmoid"):
        assert columns[f"{name}_integral"][far][0] == pytest.approx(arrow_area, rel=0.1)
        assert columns[f"{name}_integral"][-1] > 1e4 * arrow_area


@pytest.mark.slow
def test_the_fixed_width_figure_shows_bits_growing_at_one_width(monkeypatch):
    monkeypatch.setattr(fixed_width, "ERRORS", (0.3, 0.1))
    columns = {name: values.reshape(3, 2) for name, values in columns_of("fixed-width").items()}
    assert (columns["sampled_error"] <= columns["error"]).all()
    assert (np.diff(columns["bits"]) > 0).all()
    assert not np.diff([columns["first_layer"], columns["second_layer"]]).any()


def test_an_unknown_figure_is_refused():
    with pytest.raises(RefusalError, match="depth, localisation, fixed-width"):
        draw("width")

"""A network takes the tables that its mixture takes, and keeps its levels wherever it goes."""

import pickle

import numpy as np
import pandas as pd
import pytest

import gmmnet
import reference
from gmmnet import storage
from samples import mixed_mixture

MIXTURE = mixed_mixture(0, numbers=2, marked=1, outlier_threshold=-12.0).replace(columns=list("abcd"))
NETWORK = gmmnet.compile(MIXTURE, dtype="float64")
FIRST, SECOND = MIXTURE.levels


def table():
    frame = pd.DataFrame(MIXTURE.sample(4, 0)[0], columns=MIXTURE.columns)
    text = {FIRST: ["v1", None, "unheard of", " v0"], SECOND: ["odd", "v3", "v0", None]}
    return frame.assign(**text).iloc[:, ::-1]


def test_a_frame_with_text_is_scored_as_the_mixture_scores_it():
    encoded = NETWORK.encode(table())
    assert NETWORK.levels == MIXTURE.levels
    assert encoded[:, ["abcd".index(FIRST), "abcd".index(SECOND)]].tolist() == [
        [1, -1],
        [2, 3],
        [-1, 0],
        [0, -1],
    ]
    np.testing.assert_allclose(NETWORK.log_joint(table()), reference.log_joint(MIXTURE, encoded))
    assert NETWORK.certified(table()).all()


def test_the_outlier_flag_is_in_the_user_s_units():
    rows = MIXTURE.sample(500, 1)[0]
    mixture = MIXTURE.replace(outlier_threshold=np.median(MIXTURE.score_samples(rows)))
    assert (gmmnet.compile(mixture, dtype="float64").outlier(rows) == mixture.outlier(rows)).all()


def test_nan_among_the_codes_is_a_blank_and_any_other_false_code_is_turned_away():
    rows = np.tile(MIXTURE.sample(1, 0)[0], (7, 1))
    rows[0, "abcd".index(SECOND)] = np.nan
    rows[1:, "abcd".index(FIRST)] = np.nan, 1 + 1e-12, -2, 3, 0.5, np.inf
    network = gmmnet.compile(MIXTURE, dtype="float32")
    np.testing.assert_allclose(network.log_joint(rows[:2]), reference.log_joint(MIXTURE, rows[:2]), rtol=1e-5)
    assert network.certified(rows).tolist() == [True] * 2 + [False] * 5
    assert network.outlier(rows[2:]).all()
    assert np.isnan(network.scores(rows[2:])).all()


def test_levels_that_are_numbers_are_read_as_values(tmp_path):
    levels = [{"column": 0, "values": [10, 0, 1]}]
    mixture = mixed_mixture(0, 0, (3,)).replace(described={"levels": levels, "warps": [], "marked": []})
    network, values = gmmnet.compile(mixture), np.array([[0.0], [1], [10], [2]])
    expected = reference.log_joint(mixture, [[1], [2], [0], [-1]])
    for rows in (values, network.encode(values)):
        np.testing.assert_allclose(network.log_joint(rows), expected, rtol=1e-5)
    gmmnet.save(network, tmp_path / "model.gmmnet")
    for model in (mixture, network):
        verdict = gmmnet.verify(model, tmp_path / "model.gmmnet", values)
        assert verdict.passed, verdict
        assert dict(verdict.tallies)["rows given"].certified == 4


def test_it_comes_back_whole_from_a_file_and_a_pickle(tmp_path):
    gmmnet.save(NETWORK, tmp_path / "model.gmmnet")
    for copy in (gmmnet.load(tmp_path / "model.gmmnet"), pickle.loads(pickle.dumps(NETWORK))):
        np.testing.assert_array_equal(copy.log_joint(table()), NETWORK.log_joint(table()))
        assert (copy.levels, str(copy.certificate)) == (NETWORK.levels, str(NETWORK.certificate))


@pytest.mark.parametrize("change", [{"count": 5}, {"branches": []}, {"branches": [[]]}, {"branches": 3}])
def test_an_impossible_parallel_factor_is_refused(tmp_path, change):
    path = tmp_path / "model.gmmnet"
    gmmnet.save(NETWORK, path)
    description, tensors = storage.unseal(path)
    description["layers"][3]["factors"][0] |= change
    path.write_bytes(storage.seal(description, tensors))
    with pytest.raises(gmmnet.RefusalError, match="impossible model"):
        gmmnet.load(path)

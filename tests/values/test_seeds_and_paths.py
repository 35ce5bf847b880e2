"""Every public function that takes a seed or a path refuses what is not one."""

import io

import pytest

import gmmnet
from gmmnet import RefusalError, regions, theory

MIXTURE = gmmnet.Mixture([1], [[0]], [[1]])
BUMP = theory.Bump(dimensions=2, input_variance=1, target_variance=1)
SEEDED = {
    "sample": lambda seed: MIXTURE.sample(2, seed),
    "cosine_network": lambda seed: theory.cosine_network(BUMP, 2, random_state=seed),
    "relu_network": lambda seed: theory.relu_network(BUMP, 2, seed),
    "sampled_error": lambda seed: theory.sampled_error(BUMP, lambda x: x[:, 0], random_state=seed),
}
WITH_PATH = {
    "save": lambda path: gmmnet.save(MIXTURE, path),
    "load": gmmnet.load,
    "export": lambda path: gmmnet.export(gmmnet.compile(MIXTURE), path),
    "from_geojson": regions.from_geojson,
}


@pytest.mark.parametrize("call", SEEDED.values(), ids=SEEDED)
@pytest.mark.parametrize("seed", ["x", -1, 1.5])
def test_what_is_no_seed_is_refused(call, seed):
    with pytest.raises(RefusalError, match="random_state must be"):
        call(seed)


@pytest.mark.parametrize("count", [True, -1, 2.0])
def test_what_is_no_count_of_samples_is_refused(count):
    with pytest.raises(RefusalError, match="whole number of rows"):
        MIXTURE.sample(count)


@pytest.mark.parametrize("call", WITH_PATH.values(), ids=WITH_PATH)
@pytest.mark.parametrize("path", [None, io.BytesIO()], ids=["None", "open file"])
def test_what_is_no_path_is_refused(call, path):
    with pytest.raises(RefusalError, match="path must be"):
        call(path)


def test_save_does_not_pass_its_file_off_as_an_export(tmp_path):
    with pytest.raises(RefusalError, match=r"gmmnet\.export"):
        gmmnet.save(gmmnet.compile(MIXTURE), tmp_path / "net.onnx")
    assert list(tmp_path.iterdir()) == []

"""An integer network as a model file and as a header, what verify makes of them, and what is refused."""

import logging
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
import intervals
from definition_one import FAMILIES, hard_mixture, mixture_with
from gmmnet import RefusalError, storage
from samples import random_mixture

MIXED = mixture_with("mixed", outlier_threshold=-12.0).replace(class_thresholds=[-12, -15, -10])
FIXTURES = Path(__file__).parents[1] / "values" / "formats" / "v2"


@pytest.mark.parametrize(
    "mixture", [MIXED, mixture_with("text"), *(random_mixture(0, family=each) for each in FAMILIES)]
)
def test_it_comes_back_whole(mixture, tmp_path):
    network, rows = gmmnet.compile(mixture, dtype=np.int8), mixture.sample(50, 0)[0]
    gmmnet.save(network, tmp_path / "model.gmmnet")
    for again in (gmmnet.load(tmp_path / "model.gmmnet"), pickle.loads(pickle.dumps(network))):
        assert isinstance(again, gmmnet.Network)
        assert (again.dtype, again.certificate, again.levels) == ("int8", network.certificate, mixture.levels)
        for found, expected in zip(
            *(intervals.in_python(each, rows) for each in (again, network)), strict=True
        ):
            np.testing.assert_array_equal(found, expected)
        assert again.predict(rows[:0]).shape == (0,)


def test_a_saved_file_still_keeps_its_promise():
    mixture, network = (gmmnet.load(FIXTURES / f"colours-{name}.gmmnet") for name in ("mixture", "int16"))
    rows = np.asarray(mixture.sample(200, 0)[0])
    assert intervals.violations(mixture, rows, intervals.in_python(network, rows)) == (0, 0)
    assert network.certified(rows).mean() > 0.95


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("whiteners.weights", 32767),
        ("whiteners.shifts", 31),
        ("components.owners", 7),
        ("components.peaks", 2**31 - 1),
        ("components.margins", 4097),
        ("components.square_shifts", 11),
        ("grid.bounds", 0),
        ("grid.firsts", 0),
        ("grid.starts", 0),
        ("grid.scales", 2),
        ("grid.log_slopes", -(2**31)),
    ],
)
def test_a_file_that_could_overflow_or_stray_is_refused(name, value, tmp_path):
    gmmnet.save(gmmnet.compile(MIXED, dtype="int16"), path := tmp_path / "model.gmmnet")
    description, tensors = storage.unseal(path)
    tensors[f"integers.{name}"] = np.full_like(tensors[f"integers.{name}"], value)
    path.write_bytes(storage.seal(description, tensors))
    with pytest.raises(RefusalError, match="impossible"):
        gmmnet.load(path)


@pytest.mark.parametrize(("family", "entries"), [("full", 20 * 528), ("tied", 528), ("diag", 20 * 32)])
def test_weights_are_packed_and_the_header_states_its_bytes(family, entries, tmp_path):
    runtimes.exported(
        gmmnet.compile(random_mixture(0, 32, 20, family=family), dtype="int8"), tmp_path / "model.h"
    )
    text = (tmp_path / "model.h").read_text()
    assert f"int8_t model_weights[{entries}]" in text
    tables = re.findall(r"static const (?:u?int(\d+)_t|float) \w+\[(\d+)\]", text)
    assert f"take {sum(int(bits or 32) // 8 * int(size) for bits, size in tables)} bytes" in text


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_scoring_needs_no_float_and_no_library(family, tmp_path):
    runtimes.exported(
        gmmnet.compile(mixture_with("mixed", family=family), dtype="int16"), tmp_path / "model.h"
    )
    source = (
        '#include "model.h"\nint run(const int16_t *q, model_result *r) { return model_predict(q, r); }\n'
    )
    (tmp_path / "main.c").write_text("#define model_NO_FLOAT\n#define float forbidden\n" + source)
    compiler = [runtimes.program("arm-none-eabi-gcc"), *runtimes.STRICT_C, "-mcpu=cortex-m0", "-O2"]
    subprocess.run([*compiler, "-ffreestanding", "-c", "main.c"], cwd=tmp_path, check=True)
    needed = subprocess.check_output(["arm-none-eabi-nm", "--undefined-only", "-j", tmp_path / "main.o"])
    assert set(needed.split()) <= {b"memset"}  # which gcc may call from any program
    (tmp_path / "main.cpp").write_text(source)
    subprocess.run(
        [runtimes.program("c++"), "-Wall", "-Werror", "-O2", "-c", "main.cpp"], cwd=tmp_path, check=True
    )


@pytest.mark.parametrize("suffix", [".gmmnet", pytest.param(".h", marks=pytest.mark.slow)])
def test_verify_passes_the_network_and_fails_a_looser_one(suffix, tmp_path):
    network, path = gmmnet.compile(MIXED, dtype="int8"), tmp_path / f"model{suffix}"
    write = gmmnet.export if suffix == ".h" else gmmnet.save
    write(network, path)
    assert gmmnet.verify(MIXED, path).passed
    assert gmmnet.verify(network, path).passed
    assert not gmmnet.verify(gmmnet.compile(MIXED), path).passed
    write(intervals.with_a_tenth_of_the_bound(network), path)
    assert "outside its interval" in str(gmmnet.verify(MIXED, path))
    assert "The output low is not the network's" in str(gmmnet.verify(network, path))


def test_evaluate_counts_the_flags_that_the_network_gives():
    network = gmmnet.compile(random_mixture(0, 2, outlier_threshold=-200.0), dtype="int16")
    figures = gmmnet.evaluate(network, np.array([[0, 0], [0, 15.0]]))
    assert (figures["outliers"], figures["certified"]) == (1, 1)


def test_few_certificates_are_announced(caplog):
    with caplog.at_level(logging.INFO, "gmmnet"):
        gmmnet.compile(random_mixture(0), dtype="int16")
        assert not caplog.records
        gmmnet.compile(random_mixture(0, offset=1e7), dtype="int16")
    assert "rows are certified" in caplog.text


def test_what_cannot_hold_integers_is_refused_by_name(tmp_path):
    mixture = random_mixture(0)
    network, narrow = gmmnet.compile(mixture, dtype="int16"), np.array([[1, 1], [1, 1e-14]])
    refused = {
        r"\.onnx file cannot hold an int16": lambda: gmmnet.export(network, tmp_path / "model.onnx"),
        r"\.tflite file cannot hold an int16": lambda: gmmnet.export(network, tmp_path / "model.tflite"),
        "PyTorch module cannot": lambda: gmmnet.to_torch(network),
        "no layers of floats": network.dense_layers,
        "Only the exact": lambda: gmmnet.compile(mixture, "sigmoid", dtype="int8"),
        "narrow in column 1": lambda: gmmnet.compile(
            gmmnet.Mixture([0.5, 0.5], np.eye(2), narrow), dtype="int16"
        ),
        "too extreme": lambda: gmmnet.compile(gmmnet.Mixture([1], [[0]], [[1e-90]]), dtype="int16"),
        "1,025 numbers": lambda: gmmnet.compile(hard_mixture(0, 1025, "plain", "diag", [0]), dtype="int16"),
    }
    for message, attempt in refused.items():
        with pytest.raises(RefusalError, match=message):
            attempt()
    assert [option.dtype for option in gmmnet.compare(mixture, dtype="int8")] == ["int8", *[None] * 6]

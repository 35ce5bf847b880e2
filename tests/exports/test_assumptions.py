"""A certified label is the mixture's for the row that the user holds, in the arithmetic that really runs."""

import subprocess

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
import reference
from definition_one import mixture_with
from gmmnet.base.factors import Diagonal
from gmmnet.base.targets import TARGETS
from gmmnet.compiler.arithmetic import FUNCTION_ROUNDINGS
from gmmnet.network.activations import ACTIVATIONS
from gmmnet.network.layer import Layer
from gmmnet.tasks.delivery import compile_for
from samples import random_mixture

AVR = ["avr-gcc", "-mmcu=atmega328p", "-Os"]


def two_sites(gap):
    return gmmnet.Mixture([0.5, 0.5], [[51.5, -110.1], [51.5, -110.1 + gap]], np.full((2, 2), gap**2), [0, 1])


def wrongly_certified(mixture, network, folder, rows):
    outputs = runtimes.run("onnxruntime", network, folder, rows)
    assert outputs["certified"].mean() > 0.9
    return (
        outputs["certified"] & (outputs["label"] != reference.log_joint(mixture, rows).argmax(axis=1))
    ).sum()


@pytest.mark.parametrize(("gap", "dtype"), [(1e-4, "float64"), (1e-3, "float32"), (1e-2, "float32")])
def test_a_default_export_certifies_the_float64_row(gap, dtype, tmp_path):
    mixture = two_sites(gap)
    network = gmmnet.compile(mixture)
    assert (network.dtype, network.certificate.float64_rows) == (dtype, True)
    assert wrongly_certified(mixture, network, tmp_path, mixture.sample(200_000, 0)[0]) == 0


def test_verify_judges_the_rows_as_given(tmp_path):
    mixture = two_sites(1e-4)
    network, rows = gmmnet.compile(mixture, dtype="float32"), mixture.sample(20_000, 0)[0]
    assert "not any digits that it lost" in " ".join(str(network.certificate).split())
    wrong = wrongly_certified(mixture, network, tmp_path, rows)
    assert wrong > 20
    faults = gmmnet.verify(mixture, tmp_path / "model.onnx", rows).faults
    assert f"A certified label is wrong, on {wrong} of the rows given." in faults
    assert gmmnet.verify(mixture, tmp_path / "model.onnx", rows.astype(np.float32)).passed


def test_a_float32_target_does_not_drop_the_cast_unasked():
    with pytest.raises(gmmnet.RefusalError, match="covers only rows that are already float32"):
        compile_for(TARGETS[".tflite"], ".tflite", two_sites(1e-4), None)


def test_the_cast_is_counted_through_a_steep_warp(tmp_path):
    mixture = mixture_with("warps", numbers=1)
    warps = [{"knots": [0, 1000, 1000.5, 2000], "heights": [-3, -1, 1, 3]}]
    mixture = mixture.replace(described={"levels": [], "warps": warps, "marked": []})
    network, rows = gmmnet.compile(mixture), np.linspace(1000.001, 1000.499, 5000)[:, None]
    found = runtimes.run("onnxruntime", network, tmp_path, rows)["log_joint"]
    errors = np.abs(np.expm1(found - reference.log_joint(mixture, rows)))
    assert network.dtype == np.float32
    assert network.certificate.delta / 100 < errors.max() <= network.certificate.delta


def test_an_onnx_file_warns_of_tf32(tmp_path):
    runtimes.exported(gmmnet.compile(two_sites(1)), tmp_path / "model.onnx")
    assert b"TF32" in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(("runtime", "dtype"), runtimes.COMBINATIONS)
@pytest.mark.parametrize("name", ["exp", "sigmoid", "softplus", "tanh"])
def test_each_runtimes_functions_are_as_accurate_as_the_proof_assumes(name, runtime, dtype, tmp_path):
    one, zero = np.ones(1, dtype), np.zeros(1, dtype)
    layers = [Layer((Diagonal(one),), zero, ACTIVATIONS[each]) for each in (name, "identity")]
    network = gmmnet.Network(kind=name, centre=zero, layers=layers, output="raw", classes=[0])
    inputs = np.linspace(-85, 85, 2001 if runtime == "c" else 200_001).astype(dtype)[:, None]
    truth = reference.ACTIVATIONS[name](inputs.astype(np.longdouble))
    errors = np.abs(runtimes.run(runtime, network, tmp_path, inputs)["scores"] - truth)
    assert (errors / (1 if name == "tanh" else truth)).max() <= FUNCTION_ROUNDINGS * np.finfo(dtype).eps / 2


def build(folder, command, kind="exact", dtype="float32"):
    """The compiler's complaints, if it refuses."""
    runtimes.exported(gmmnet.compile(random_mixture(0), kind, dtype=dtype), folder / "model.h")
    real = "float" if dtype == "float32" else "double"
    source = f'#include "model.h"\nint run(const {real} *x, {real} *s) {{ return model_predict(x, s); }}\n'
    (folder / "main.c").write_text(source)
    command = [runtimes.program(command[0]), *command[1:], "-c", "main.c"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stderr if done.returncode else None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "kind", "dtype", "complaint"),
    [
        (AVR, "exact", "float64", "64-bit double"),
        (AVR, "softplus", "float32", "avr-libc"),
        (AVR, "sigmoid", "float32", "avr-libc"),
        (["clang", "-O2", "-fno-honor-nans"], "exact", "float32", "voids the certificate"),
        (["clang", "-O1", "-fno-honor-infinities"], "exact", "float64", "voids the certificate"),
        (["clang", "-Os", "-funsafe-math-optimizations"], "relu", "float32", "voids the certificate"),
        (["gcc", "-O2", "-funsafe-math-optimizations"], "exact", "float32", "voids the certificate"),
        (["gcc", "-fsingle-precision-constant"], "exact", "float64", "double_precision_constants"),
    ],
)
def test_a_header_refuses_arithmetic_that_the_proof_does_not_cover(command, kind, dtype, complaint, tmp_path):
    assert complaint in build(tmp_path, command, kind, dtype)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [["clang", "-O0"], ["clang", "-O3"], ["gcc", "-O3", "-ffp-contract=fast"]]
)
def test_a_header_accepts_sound_arithmetic(command, tmp_path):
    assert build(tmp_path, [*command, *runtimes.STRICT_C]) is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["exact", "deep-relu"])
def test_an_avr_keeps_no_constant_in_ram(kind, tmp_path):
    assert build(tmp_path, AVR, kind) is None
    sections = subprocess.check_output([runtimes.program("avr-size"), "-A", tmp_path / "main.o"], text=True)
    assert ".progmem" in sections
    assert ".rodata" not in sections

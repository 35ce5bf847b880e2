"""What is in the files, how large they are, and what is refused."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import onnx
import pytest

import export_runtimes as runtimes
import gmmnet
from gmmnet import RefusalError
from gmmnet.exporters.onnx import writer as onnx_file
from gmmnet.network.activations import Activation
from samples import random_mixture


def compiled(kind="exact", dtype="float32", **shape):
    return gmmnet.compile(random_mixture(0, **shape), kind, delta=0.2, dtype=dtype)


def onnx_model(network, folder, plain=False):
    model = onnx.load(runtimes.exported(network, folder / "model.onnx", plain))
    onnx.checker.check_model(model, full_check=True)
    return model


def header_floats(network, folder):
    runtimes.exported(network, folder / "model.h")
    return sum(map(int, re.findall(r"static const float \w+\[(\d+)\]", (folder / "model.h").read_text())))


def run_c(folder, source, compiler=("cc", *runtimes.STRICT_C)):
    (folder / "main.c").write_text(source)
    command = [runtimes.program(compiler[0]), *compiler[1:], "-O2", "main.c", "-o", "main", "-lm"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return subprocess.run([folder / "main"], check=True, capture_output=True).stdout.decode()


def test_onnx_describes_itself(tmp_path):
    network = compiled("sigmoid", columns=2, outlier_threshold=-8.0).replace(columns=['*/"\\', "<script>"])
    model = onnx_model(network, tmp_path)
    stated = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (7, [13])
    assert (stated["columns"], stated["classes"]) == (['*/"\\', "<script>"], [0, 1, 2])
    assert (stated["certificate"]["delta"], stated["outlier_threshold"]) == (0.2, -8)
    assert [port.name for port in model.graph.output] == [
        "label",
        "probabilities",
        "log_joint",
        "certified",
        "outlier",
    ]
    assert len({node.name for node in model.graph.node} - {""}) == len(model.graph.node)


def test_the_number_of_nodes_does_not_grow_with_the_components(tmp_path):
    few, many = (len(onnx_model(compiled(components=count), tmp_path).graph.node) for count in (6, 600))
    assert many <= few < 45


@pytest.mark.parametrize("kind", ["relu", "deep-relu"])
def test_plain_is_one_chain_of_gemm_and_relu(kind, tmp_path):
    nodes = onnx_model(compiled(kind, columns=2), tmp_path, plain=True).graph.node
    assert {node.op_type for node in nodes} == {"Gemm", "Relu"}
    assert [node.input[0] for node in nodes] == ["X", *(node.output[0] for node in nodes[:-1])]
    assert nodes[-1].output == ["scores"]


@pytest.mark.parametrize("classes", [1, 3, 10, 15, 16, 24, 64])
def test_a_diagonal_model_stays_small(classes, tmp_path):
    network = compiled(columns=128, components=64, classes=classes, family="diag")
    assert onnx_model(network, tmp_path).ByteSize() < 100_000
    assert 64 * 128 * 8 <= 4 * header_floats(network, tmp_path) < 100_000


def test_triangles_are_packed(tmp_path):
    assert 0.5 < header_floats(compiled(columns=32, components=8), tmp_path) / (8 * 32**2) <= 0.6


@pytest.mark.parametrize("compiler", [("cc", *runtimes.STRICT_C), ("c++", "-std=c++17", "-Wall", "-Werror")])
def test_two_headers_share_a_program_and_keep_their_text(compiler, tmp_path):
    runtimes.exported(compiled(columns=1).replace(columns=['*/"\\??/%d é']), tmp_path / "first.h")
    runtimes.exported(compiled("sigmoid", "float64", columns=1), tmp_path / "2nd model.h")
    source = r"""
        #include <stdio.h>
        #include "first.h"
        #include "2nd model.h"
        #include "first.h"
        int main(void) {
            float x[1] = {9}, scores[first_CLASSES];
            double y[1] = {(double)NAN}, others[3];
            printf("%d %d ", first_predict(x, scores), model_2nd_model_predict(y, others));
            fputs(first_column_name(0), stdout);
            return 0;
        }"""
    assert run_c(tmp_path, source, compiler) == f'{compiled(columns=1).predict([[9]])[0]} -1 */"\\??/%d é'


def test_a_header_states_its_working_memory_which_is_far_below_its_units(tmp_path):
    network = compiled("relu", columns=8, components=60)
    runtimes.exported(network, tmp_path / "model.h")
    stated = re.search(r"keeps (\d+) bytes", (tmp_path / "model.h").read_text())[1]
    source = (
        '#include <stdio.h>\n#include "model.h"\nint main(void) { printf("%d", (int)sizeof(model_work)); }\n'
    )
    assert run_c(tmp_path, source) == stated
    assert int(stated) < 200 < sum(network.hidden_units) / 50


def test_a_header_will_not_build_with_fast_math(tmp_path):
    runtimes.exported(compiled(), tmp_path / "model.h")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_c(tmp_path, '#include "model.h"\nint main(void) { return 0; }\n', ("cc", "-ffast-math"))
    assert b"voids the certificate" in failure.value.stderr


def own_activation():
    first, *rest = (network := compiled()).layers
    return network.replace(layers=[replace(first, activation=Activation("cube", lambda z: z**3)), *rest])


@pytest.mark.parametrize(
    ("make", "name", "plain", "message"),
    [
        (compiled, "model.pt", False, r"\.onnx, \.h, \.tflite"),
        (compiled, "model.h", True, "Only ONNX"),
        (lambda: random_mixture(0), "model.onnx", False, "gmmnet.compile"),
        (own_activation, "model.onnx", False, "cube"),
        (lambda: compiled(dtype="float64"), "model.tflite", False, "dtype float32"),
        (lambda: compiled("softplus"), "model.onnx", True, "sigmoid network"),
        (lambda: compiled(columns=300, components=3, family="diag"), "model.onnx", True, "underflow"),
        (lambda: compiled("relu", "float64", columns=24, components=150), "model.onnx", True, "bytes in one"),
    ],
)
def test_a_refusal_leaves_the_old_file(make, name, plain, message, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(RefusalError, match=message):
        gmmnet.export(make(), tmp_path / name, plain=plain)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_factored_graph_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "MAX_BYTES", 100)
    with pytest.raises(RefusalError, match="past the limit"):
        gmmnet.export(compiled(), tmp_path / "model.onnx")


def test_importing_loads_no_runtime():
    heavy = {"onnx", "onnxruntime", "torch", "ai_edge_litert", "jinja2"}
    script = f"import sys, gmmnet.exporters, gmmnet.verification; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"

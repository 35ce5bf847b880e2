"""Runs exported files as their users would, with none of gmmnet's own loading code.

Each runner takes a network, a folder and a list of batches, and gives one dictionary of outputs a batch.
"""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import gmmnet

ROOT = Path(__file__).parent.parent
STRICT_C = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wdouble-promotion"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def exported(network, path, plain=False):
    gmmnet.export(network, path, plain=plain, verify=False)  # the caller runs it
    return str(path)


def onnxruntime(network, folder, batches, plain=False):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported(network, folder / "model.onnx", plain), options)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, {"X": rows}), strict=True)) for rows in batches]


def openvino(network, folder, batches, plain=False):
    core = pytest.importorskip("openvino").Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = core.compile_model(exported(network, folder / "model.onnx", plain), "CPU", settings)
    return [{port.any_name: np.array(value) for port, value in model(rows).items()} for rows in batches]


_WEB_SCRIPT = """
import fs from "node:fs";
import * as ort from "onnxruntime-web";
ort.env.wasm.numThreads = 1;
const answers = [];
for (const { file, type, width, batches } of JSON.parse(fs.readFileSync(0, "utf8"))) {
  const session = await ort.InferenceSession.create(fs.readFileSync(file));
  for (const cells of batches) {
    const data = (type === "float32" ? Float32Array : Float64Array).from(cells, Number);
    const outputs = await session.run({ X: new ort.Tensor(type, data, [data.length / width, width]) });
    const plain = (tensor) => [tensor.type, tensor.dims, Array.from(tensor.data, String)];
    const entries = Object.entries(outputs).map(([name, tensor]) => [name, plain(tensor)]);
    answers.push(Object.fromEntries(entries));
  }
}
console.log(JSON.stringify(answers));
"""


def node():
    if not (ROOT / "node_modules" / "onnxruntime-web").exists():
        pytest.skip("onnxruntime-web is not installed: run npm install")
    return [program("node"), "--liftoff-only"]  # optimising the WebAssembly takes longer than the tests


def onnxruntime_web(jobs, folder):
    """Takes every (network, batches) at once, because the runtime is slow to start."""
    requests = [
        {
            "file": exported(network, folder / f"{index}.onnx"),
            "type": network.dtype.name,
            "width": len(network.centre),
            "batches": [[json.dumps(cell) for cell in rows.ravel().tolist()] for rows in batches],
        }
        for index, (network, batches) in enumerate(jobs)
    ]
    command = [*node(), "--input-type=module", "-e", _WEB_SCRIPT]
    done = subprocess.run(command, input=json.dumps(requests).encode(), capture_output=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr[-1000:]
    answers = iter(json.loads(done.stdout))
    return [
        [{name: _web_tensor(*tensor) for name, tensor in next(answers).items()} for _ in batches]
        for _, batches in jobs
    ]


def _web_tensor(kind, shape, texts):
    cells = np.array(texts, str).reshape(shape)
    return cells if kind == "string" else cells == "1" if kind == "bool" else cells.astype(kind)


def litert(network, folder, batches):
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter
    runner = interpreter(exported(network, folder / "model.tflite")).get_signature_runner()
    results = [runner(X=rows) for rows in batches]
    if network.classes.dtype.kind == "U":
        for outputs in results:
            outputs["label"] = np.array([label.decode() for label in outputs["label"]], str)
    return results


def torch(network, _folder, batches):
    torch = pytest.importorskip("torch")
    module, name = gmmnet.to_torch(network), "scores" if network.output == "raw" else "log_joint"
    with torch.no_grad():
        return [{name: module(torch.tensor(rows)).numpy()} for rows in batches]


def c_library(network, folder):
    """The header as a shared library, with its static functions opened up."""
    exported(network, folder / "model.h")
    source, library = folder / "library.c", folder / "library.so"
    source.write_text(
        '#include <math.h>\n#include <stdint.h>\n#define static\n#define inline\n#include "model.h"\n'
    )
    subprocess.run(
        [program("cc"), *STRICT_C, "-O1", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True
    )
    return ctypes.CDLL(str(library))


def c_header(network, folder, batches):
    library = c_library(network, folder)
    library.model_class_name.restype = ctypes.c_char_p
    labels = {str(label): label for label in network.classes.tolist()}

    def call(function, *arrays):
        return getattr(library, f"model_{function}")(
            *(ctypes.c_void_p(array.ctypes.data) for array in arrays)
        )

    def run(rows):
        scores, shares = np.empty((2, len(rows), len(labels)), network.dtype)
        index = np.array([call("predict", *pair) for pair in zip(rows, scores, strict=True)], int)
        blank = np.isnan(network.header.blanking.without_wild(rows))
        valid = ~np.isinf(rows).any(axis=1) & (blank.sum(axis=1) <= network.most_blanks)
        for column, levels in network.header.columns.levels.items():
            valid &= np.isin(rows[:, column], np.arange(-1, len(levels.values)))
        assert ((index == -1) == ~valid).all()
        names = [library.model_class_name(max(best, 0)).decode() for best in index.tolist()]
        outputs = {"label": np.array([labels[name] for name in names])}
        if network.output == "raw":
            return outputs | {"scores": scores}
        for pair in zip(scores, shares, strict=True):
            call("probabilities", *pair)
        for test in ["certified"] + ["outlier"] * (network.outlier_threshold is not None):
            outputs[test] = np.array([call(test, row) for row in scores], bool)
        if network.most_blanks:
            outputs["outlier"] = np.array(
                [call("row_outlier", *pair) for pair in zip(rows, scores, strict=True)], bool
            )
        return outputs | {"log_joint": scores, "probabilities": shares}

    return [run(rows) for rows in batches]


RUNNERS = {"onnxruntime": onnxruntime, "openvino": openvino, "c": c_header, "litert": litert, "torch": torch}
FLOAT32_ONLY = ("openvino", "litert")
COMBINATIONS = [
    (name, dtype)
    for name in RUNNERS
    for dtype in ("float32", "float64")
    if dtype == "float32" or name not in FLOAT32_ONLY
]


def run(name, network, folder, rows):
    return RUNNERS[name](network, folder, [np.array(rows, network.dtype)])[0]

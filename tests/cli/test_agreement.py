"""A raw row means the same to the command, to Python and to every export.

Each table is written from known cells, so what a row means comes from here, and its scores from `reference`.
"""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax

import export_runtimes as runtimes
import gmmnet
import reference

INPUTS = ["price", "town", "age", "member", "load"]
TOWNS = ["Zürich", "New York", "a,b", 'the "old" one']


def dirty_table(rng, count, is_later):
    """Rows of text, what each cell means, and which rows are wild. A meant level is its text, or None."""
    y = rng.integers(3, size=count)
    price = (rng.lognormal(6 + 0.4 * y, 0.6)).round(2)
    age, load = rng.normal(40 + 6 * y, 8).round(), rng.normal(y, 1).round(3)
    towns, members = np.array(TOWNS)[(y + rng.integers(2, size=count)) % 4], rng.random(count) < 0.3 + 0.2 * y
    rows, meanings, wild = [], [], np.zeros(count, bool)
    for row in range(count):
        cells = [
            f"${price[row]:,.2f}",
            towns[row],
            f"{age[row]:g}",
            "yes" if members[row] else "no",
            load[row],
        ]
        meant = [price[row], towns[row], age[row], cells[3], load[row]]
        dirt = [
            (0, rng.choice(["", "NA"]), np.nan),
            (1, rng.choice(["", "unsure"]), None),
            (1, f"hamlet {rng.integers(10**9)}", "rare"),
            (1, f" {towns[row]} ", towns[row]),
            (2, rng.choice(["-1", "-1.0", "unsure"]), np.nan),  # declared
            (4, "-999.9", np.nan),  # for the fit to find
        ]
        if is_later:
            dirt += [(3, "maybe", "unseen"), (3, "", None), (rng.choice([2, 4]), "123456789", np.nan)]
        for column, text, meaning in dirt:
            if rng.random() < 0.08 or (row == 0 and text == "-999.9"):
                cells[column], meant[column] = text, meaning
                wild[row] = text == "123456789"
        if row == 1:
            cells, meant, wild[row] = [""] * 5, [np.nan, None, np.nan, None, np.nan], False
        rows.append(dict(zip([*INPUTS, "grade"], map(str, [*cells, "ABC"[y[row]]]), strict=True)))
        meanings.append(meant)
    return rows, meanings, wild


def write(name, rows, order):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, order)
        writer.writeheader()
        writer.writerows(rows)


def code_of(level, levels):
    return levels.index(level) if level in levels else -1


def number_in(text):
    """All that a server must do to a numeric cell: take off its unit, and know a word from a number."""
    digits = text.replace("$", "").replace(",", "")
    return float(digits) if digits[-1:].isdigit() else np.nan


def in_onnx(path, rows):
    session = onnxruntime.InferenceSession(path)
    stated = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    columns = {name: [row[name] for row in rows] for name in stated["columns"]}
    for name, texts in columns.items():
        if name not in stated["levels"]:
            columns[name] = np.array([*map(number_in, texts)], stated["dtype"])
        elif not stated["raw"]:
            plain = ("" if text in stated["missing"] else text.strip() for text in texts)
            columns[name] = np.array(
                [code_of(text, stated["levels"][name]) for text in plain], stated["dtype"]
            )
    if stated["raw"]:
        feeds = {name: np.array(cells)[:, None] for name, cells in columns.items()}
    else:
        feeds = {"X": np.column_stack([*columns.values()])}
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds), strict=True))


def in_c(network, rows):
    library = runtimes.c_library(network, Path.cwd())
    encoded = [
        [
            library.model_level_code(at, row[name].encode())
            if name in network.levels
            else number_in(row[name])
            for at, name in enumerate(INPUTS)
        ]
        for row in rows
    ]
    return runtimes.run("c", network, Path.cwd(), encoded)


def in_python(model, X):
    return {"label": model.predict(X), "probabilities": model.predict_proba(X), "outlier": model.outlier(X)}


def from_command(rows):
    return {
        "label": [row["label"] for row in rows],
        "probabilities": [[float(row[f"p_{label}"]) for label in "ABC"] for row in rows],
        "outlier": [row["outlier"] == "true" for row in rows],
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_every_route_reads_a_dirty_table_alike(seed, command):
    rng = np.random.default_rng(seed)
    write("train.csv", dirty_table(rng, 300, is_later=False)[0], [*INPUTS, "grade"])
    rows, meanings, wild = dirty_table(rng, 150, is_later=True)
    write("later.csv", rows, rng.permutation([*INPUTS, "grade"]))
    quickly = "--components 2 --no-tune" if seed else ""
    command(f"fit train.csv --target grade --missing -1 --missing unsure {quickly} -o m.gmmnet")
    for options in ("-o n.gmmnet", "--raw -o raw.onnx"):
        command(f"compile m.gmmnet {options}")
    command("compile n.gmmnet -o codes.onnx")
    mixture, network = gmmnet.load("m.gmmnet"), gmmnet.load("n.gmmnet")

    levels = [mixture.levels.get(name) for name in INPUTS]
    meant = [
        [code_of(*pair) if pair[1] else pair[0] for pair in zip(row, levels, strict=True)] for row in meanings
    ]
    truth = softmax(reference.log_joint(mixture, np.array(meant, float)), axis=1)
    singly = [in_python(mixture, row) for row in rows]
    answers = {
        "the command": from_command(command("predict m.gmmnet later.csv").rows),
        "the command's network": from_command(command("predict n.gmmnet later.csv").rows),
        "pandas": in_python(mixture, pd.read_csv("later.csv")),
        "polars": in_python(mixture, pl.read_csv("later.csv", infer_schema_length=None)),
        "dicts": in_python(mixture, rows),
        "one dict": {name: np.concatenate([each[name] for each in singly]) for name in singly[0]},
        "the network": in_python(network, rows),
        "raw ONNX": in_onnx("raw.onnx", rows),
        "ONNX with codes": in_onnx("codes.onnx", rows),
        "C": in_c(network, rows),
    }
    is_clear = np.diff(np.sort(truth)[:, -2:])[:, 0] > 0.005
    # A network's allowance for several blanks is the sum of each one's, so its flag can differ on such rows.
    is_comparable = wild | (np.isnan(np.array(meant, float)).sum(axis=1) <= 1)
    flags = np.array(answers["the command"]["outlier"])
    assert flags[wild].all()
    assert wild.any()
    assert flags[~wild].mean() < 0.25
    for route, answer in answers.items():
        np.testing.assert_allclose(answer["probabilities"], truth, atol=2e-3, err_msg=route)
        assert (np.array(answer["label"]) == mixture.classes[truth.argmax(axis=1)])[is_clear].all(), route
        assert (np.array(answer["outlier"]) == flags)[is_comparable].all(), route

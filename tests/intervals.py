"""Rows that strain an integer network, its header under UBSan, and its contract against the reference."""

import subprocess

import numpy as np

import export_runtimes as runtimes
import reference
from definition_one import at_knots, log_jacobian

NOTHING, PER_NAT = -(2**29), 1024 / np.log(2)
SANITISED = ["-O1", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

_PROGRAM = """
#include <stdio.h>
#include "model.h"
int main(void) {
    float x[model_COLUMNS];
    int16_t q[model_COLUMNS];
    model_result r;
    while (fread(x, sizeof x, 1, stdin) == 1) {
        model_quantise(x, q);
        const int32_t best = model_predict(q, &r), flags[] = {best, r.certified, r.outlier};
        fwrite(flags, sizeof flags, 1, stdout);
        fwrite(r.low, sizeof r.low, 1, stdout);
        fwrite(r.score, sizeof r.score, 1, stdout);
        fwrite(r.high, sizeof r.high, 1, stdout);
    }
    return 0;
}
"""


def in_c(network, folder, rows, options=SANITISED, compiler="cc"):
    """Each row's index, certified and outlier, and then (rows, classes) of low, score and high."""
    runtimes.exported(network, folder / "model.h")
    (folder / "main.c").write_text(_PROGRAM)
    command = [runtimes.program(compiler), *runtimes.STRICT_C, *options, "main.c", "-o", "main"]
    subprocess.run(command, cwd=folder, check=True)
    with np.errstate(over="ignore"):
        given = np.asarray(rows, np.float32).tobytes()
    written = subprocess.run([folder / "main"], input=given, stdout=subprocess.PIPE, check=True).stdout
    answers = np.frombuffer(written, np.int32).reshape(len(rows), -1)
    return *answers[:, :3].T, *np.hsplit(answers[:, 3:], 3)


def in_python(network, rows):
    """The same, but for the outlier flag where there is no threshold."""
    found = network.intervals(rows)
    best = np.where(found.score[0] == NOTHING, -1, np.searchsorted(network.classes, network.predict(rows)))
    outlier = found.high[0] == -NOTHING if network.outlier_threshold is None else network.outlier(rows)
    return best, network.certified(rows), outlier, found.low.T, found.score.T, found.high.T


def hard_rows(mixture, rows, count=300):
    """The float64 rows given, and others on boundaries, on knots, far out, and past the edge of any grid."""
    rng, numeric = np.random.default_rng(0), mixture.header.columns.numeric
    is_number = np.isin(np.arange(rows.shape[1]), numeric)
    start, end = rows[rng.integers(len(rows), size=(2, count))]
    end = np.where(is_number, end, start)
    far = start + 10 ** rng.uniform(-1, 1.5, (count, 1)) * (start - end)
    spoilt, side = start.copy(), mixture.predict(start)
    if numeric:
        spoilt[np.arange(count), rng.choice(numeric, count)] += rng.choice(
            [-1, 1], count
        ) * 10 ** rng.uniform(-3, 38, count)
    for _ in range(30):
        half = (start + end) / 2
        same = (mixture.predict(half) == side)[:, None]
        start, end = np.where(same, half, start), np.where(same, end, half)
    return np.vstack([rows, start, far, spoilt, *at_knots(mixture, rows, np.float32, rng)])


def violations(mixture, rows, answers):
    """How many scores lie outside their interval, and how many certified labels are wrong."""
    best, certified, _, low, _, high = answers
    truth = reference.log_joint(mixture, rows)
    # The Jacobian is that of the cell as float32, which may lie across a knot.
    truth = PER_NAT * (truth + log_jacobian(mixture, rows.astype(np.float32)) - log_jacobian(mixture, rows))
    outside = ((truth < low) & (low != NOTHING)) | ((truth > high) & (high != -NOTHING))
    return int(outside.sum()), int(((certified > 0) & (best != truth.argmax(axis=1))).sum())


def with_a_tenth_of_the_bound(network):
    state = vars(network.components)
    return network.replace(components=type(network.components)(**state | {"margins": state["margins"] // 10}))

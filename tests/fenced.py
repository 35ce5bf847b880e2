"""Hand-built models with missing codes and fences, and rows that have both."""

import numpy as np

CODES = (-999.9, 0.25)  # float32 cannot hold the first, and the second lies among ordinary cells


def with_fences(mixture):
    """Every numeric column has both codes, and fences some way outside its samples."""
    rows, numeric = mixture.sample(500, random_state=0)[0], mixture.header.columns.numeric
    lows, highs = rows.min(axis=0), rows.max(axis=0)
    blanking = {
        "declared": ["0.25", "unsure"],
        "codes": [{"code": CODES[0], "columns": numeric}],
        "fences": [
            [at, 1.2 * lows[at] - 0.2 * highs[at], 1.2 * highs[at] - 0.2 * lows[at]] for at in numeric
        ],
    }
    return mixture.replace(described=mixture.header.columns.to_fields() | {"blanking": blanking})


def spoilt_rows(mixture, count, seed=0):
    """Rows, the same with NaN for each spoilt cell, and which have a wild one. A third have a code."""
    rng, columns = np.random.default_rng(seed), mixture.header.columns
    rows = np.array(mixture.sample(count, random_state=0)[0], order="C")
    for at, (low, high) in columns.blanking.fences.items():
        rows[:, at] = rows[:, at].clip(0.99 * low + 0.01 * high, 0.01 * low + 0.99 * high)
    blanked, kinds = rows.copy(), np.arange(count) % 3
    for row in np.flatnonzero(kinds):
        at = rng.choice(columns.numeric)
        low, high = columns.blanking.fences[at]
        beyond = (high - low) * rng.choice([1e-3, 10, 1e20])
        rows[row, at] = rng.choice(CODES if kinds[row] == 1 else [low - beyond, high + beyond])
        blanked[row, at] = np.nan
    return rows, blanked, kinds == 2

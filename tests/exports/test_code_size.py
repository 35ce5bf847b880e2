"""The code that a header says to allow for, against real builds."""

import re
import subprocess

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
from samples import mixed_mixture, random_mixture

pytestmark = pytest.mark.slow
ARM = "arm-none-eabi-gcc -mthumb --specs=nano.specs --specs=nosys.specs"
BOARDS = ["avr-gcc -mmcu=atmega2560", f"{ARM} -mcpu=cortex-m0"]
CALLS = {
    "int16": "int16_t q[model_COLUMNS]; model_result r; model_quantise(x, q); "
    "return model_predict(q, &r) + r.certified + r.outlier;",
    "float32": "float s[model_CLASSES]; int best = model_predict(x, s); "
    "return best + model_certified(s) + model_outlier(s);",
}
PLAIN, MIXED = random_mixture(0, 12, outlier_threshold=-20.0), mixed_mixture(0, outlier_threshold=-20.0)
MANY = random_mixture(0, 4, 30, 30, outlier_threshold=-20.0).replace(class_thresholds=-20 - np.arange(30) / 7)


def flash(board, source, folder):
    (folder / "main.c").write_text(source)
    compiler, *options = f"{board} -Os -ffunction-sections -fdata-sections -Wl,--gc-sections".split()
    subprocess.run(
        [runtimes.program(compiler), *options, "main.c", "-lm", "-o", "main"], cwd=folder, check=True
    )
    sizes = subprocess.check_output([compiler.replace("gcc", "size"), folder / "main"], text=True)
    return sum(map(int, sizes.splitlines()[1].split()[:2]))


@pytest.mark.parametrize(
    ("mixture", "dtype", "blanks"),
    [
        *((each, dtype, 0) for each in (PLAIN, MIXED) for dtype in CALLS),
        (MIXED, "float32", 2),
        (MANY, "int16", 0),
    ],
)
def test_a_header_states_the_flash_that_it_adds(mixture, dtype, blanks, tmp_path):
    runtimes.exported(gmmnet.compile(mixture, dtype=dtype, blanks=blanks), tmp_path / "model.h")
    stated = re.search(r"constants take (\d+) bytes.* Allow (\d+) more", (tmp_path / "model.h").read_text())
    body = "x[0] = model_level_code(x[1], text);" * bool(mixture.levels) + CALLS[dtype]
    source = f'#include "model.h"\nfloat x[model_COLUMNS];\nchar text[9];\nint main(void) {{ {body} }}\n'
    added = [flash(each, source, tmp_path) - flash(each, "int main(void) {}", tmp_path) for each in BOARDS]
    assert 0.65 * int(stated[2]) < max(added) - int(stated[1]) <= int(stated[2])

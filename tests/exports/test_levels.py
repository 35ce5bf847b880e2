"""Exports say what their codes stand for."""

import ctypes
import json

import onnx

import export_runtimes as runtimes
import gmmnet
from samples import mixed_mixture

TEXTS = ['*/ "%s" \\', "??/", "élm oak", "élm", None, "odd"]
LEVELS = [
    {"column": 0, "values": TEXTS, "pools": False, "other_log": -1.0},
    {"column": 1, "values": [True, 7], "pools": False, "other_log": 0.0},
]
MIXTURE = mixed_mixture(0, 0, (6, 2)).replace(
    described={"levels": LEVELS, "warps": [], "marked": []}, columns=["tree", "flag"]
)


def test_an_onnx_file_lists_the_levels(tmp_path):
    model = onnx.load(runtimes.exported(gmmnet.compile(MIXTURE), tmp_path / "model.onnx"))
    stated = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert stated["levels"] == {"tree": [text or "" for text in TEXTS], "flag": [True, 7]}
    assert stated["described"]["levels"] == LEVELS


def test_a_header_finds_the_codes_that_encode_finds(tmp_path):
    look_up = runtimes.c_library(gmmnet.compile(MIXTURE), tmp_path).model_level_code
    look_up.argtypes = ctypes.c_int, ctypes.c_char_p
    texts = [
        *TEXTS,
        "",
        "  ",
        "NA",
        " odd\r\n",
        "od",
        "odd one",
        "x",
        "Élm",
        "élm  oak",
        "True",
        "true",
        "7",
        "7.0",
        *("tRUE", "TRUE\u2003", "truer", "T", "\x14rue", "e\u0301lm", "élm\u200b", "élm\U00082000"),
        *(f"{space}élm{space * 2}" for space in map(chr, range(1, 2**14)) if space.isspace()),
        *(f"élm{chr(point)}" for point in (8, 14, 27, 33, 0x84, 0x86, 0xA1, 0x180E, 0x1FFF, 0x202A, 0xFEFF)),
    ]
    found = [[look_up(column, text.encode() if text else None) for column in (0, 1)] for text in texts]
    assert found == MIXTURE.encode([[text, text] for text in texts]).tolist()
    assert {code for code, _ in found} == set(range(-1, 6))
    assert (look_up(0, b""), look_up(2, b"odd")) == (4, -1)

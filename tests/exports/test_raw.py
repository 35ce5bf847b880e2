"""The ONNX file that takes each column as it comes."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import gmmnet
import reference
from fenced import with_fences
from samples import mixed_mixture, random_mixture


def with_levels(mixture, *values):
    described = mixture.header.columns.to_fields()
    for entry, own in zip(described["levels"], values, strict=True):
        entry["values"] = own
    return mixture.replace(described=described, columns=["x", "y", "z"])


BARE = with_levels(
    mixed_mixture(0, numbers=2, sizes=(4,), outlier_threshold=-50), ["café", "New York", True, None]
)
MIXTURE = with_fences(BARE)
(TEXT,) = MIXTURE.levels
CODES = {"café": 0, "cafe\u0301": 0, " New York ": 1, "tRuE": 2, "": 3, "  ": 3, "NA": 3, "unsure": 3}
CODES |= {"New  York": -1, "Café": -1, "never seen": -1}


def session_of(network, path, **form):
    gmmnet.export(network, path, **form)
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    path = tmp_path_factory.mktemp("raw") / "model.onnx"
    return session_of(gmmnet.compile(MIXTURE, dtype="float64", blanks=1), path, raw=True), path


def run(session, texts, numbers):
    feeds = {name: np.full((len(texts), 1), number) for name, number in numbers.items()}
    outputs = session.run(None, feeds | {TEXT: np.array(texts, object).reshape(-1, 1)})
    return dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))


def test_each_column_is_an_input_and_the_outputs_are_the_usual_ones(raw):
    inputs = [(each.name, each.type, each.shape) for each in raw[0].get_inputs()]
    assert inputs == [
        (name, f"tensor({'string' if name == TEXT else 'double'})", ["rows", 1]) for name in "xyz"
    ]
    names = [each.name for each in raw[0].get_outputs()]
    assert names == ["label", "probabilities", "log_joint", "certified", "outlier"]


@pytest.mark.parametrize("texts", [[*CODES], ["  "], []])
def test_text_finds_its_level_as_in_python(raw, texts):
    coded, plain = "xyz".replace(TEXT, "")
    rows = np.tile(MIXTURE.sample(1, random_state=0)[0], (len(texts) + 1, 1))
    found = run(raw[0], texts, {coded: -999.9, plain: rows[0, "xyz".index(plain)]})["log_joint"]
    rows[1:, "xyz".index(coded)], rows[1:, "xyz".index(TEXT)] = np.nan, [CODES[text] for text in texts]
    np.testing.assert_allclose(found, reference.log_joint(BARE, rows)[1:], atol=1e-7)


def test_text_in_padding_that_onnx_cannot_trim_is_turned_away(raw):
    typical = dict(zip("xyz", MIXTURE.sample(1, random_state=0)[0][0], strict=True))
    del typical[TEXT]
    outputs = run(raw[0], ["café", "café\t", "\u00a0café"], typical)
    assert np.isfinite(outputs["log_joint"]).all(axis=1).tolist() == [True, False, False]
    assert not outputs["certified"][1:].any()


def test_verify_finds_a_level_with_the_wrong_code(raw, tmp_path):
    assert gmmnet.verify(MIXTURE, raw[1]).passed
    model = onnx.load(raw[1])
    (encoder,) = (node for node in model.graph.node if node.op_type == "LabelEncoder")
    attributes = {each.name: each for each in encoder.attribute}
    attributes["values_floats"].floats[[*attributes["keys_strings"].strings].index(b"unsure")] = 0
    onnx.save(model, tmp_path / "wrong.onnx")
    assert not gmmnet.verify(MIXTURE, tmp_path / "wrong.onnx").passed


def test_the_form_that_takes_codes_spells_the_blank_level_as_a_csv_file_does(tmp_path):
    session = session_of(gmmnet.compile(MIXTURE), tmp_path / "model.onnx", verify=False)
    assert json.loads(session.get_modelmeta().custom_metadata_map["levels"]) == {
        TEXT: ["café", "New York", True, ""]
    }


@pytest.mark.parametrize(
    ("columns", "inputs"),
    [
        (None, ["column1", "column2", "column3", "column4"]),
        (["X", "label", "input_label", ""], ["X", "input_input_label", "input_label", "input_"]),
    ],
)
def test_every_column_gets_a_name_that_onnx_allows(columns, inputs, tmp_path):
    network = gmmnet.compile(random_mixture(0, columns=4).replace(columns=columns))
    assert [each.name for each in session_of(network, tmp_path / "m.onnx", raw=True).get_inputs()] == inputs


@pytest.mark.parametrize(
    ("name", "plain", "message"), [("m.h", False, "Only ONNX"), ("m.onnx", True, "plain")]
)
def test_no_other_file_has_a_raw_form(name, plain, message, tmp_path):
    with pytest.raises(gmmnet.RefusalError, match=message):
        gmmnet.export(gmmnet.compile(MIXTURE), tmp_path / name, plain=plain, raw=True)

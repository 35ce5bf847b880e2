"""A right file passes. A file that is wrong in any one way fails, and says how."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest

import export_runtimes as runtimes
import gmmnet
import reference
from definition_one import mixture_with
from gmmnet import RefusalError, regions
from gmmnet.exporters.runtime import MissingRuntimeError
from gmmnet.verification import verify_export, verify_file
from samples import random_mixture

MIXTURE = random_mixture(0, 3, 5, labels=["a", '*/"\\', "=1+1", "a", "a"], outlier_threshold=-9.0).replace(
    columns=["x", "y", "z"]
)
FORMS = [(".gmmnet", False), (".onnx", False), (".onnx", True), (".h", False), (".tflite", False)]


@cache
def compiled(kind="sigmoid"):
    return gmmnet.compile(MIXTURE, kind, delta=0.1, dtype="float32")


def written(network, folder, suffix=".gmmnet", plain=False):
    path = folder / f"model{suffix}"
    if suffix == ".tflite":
        pytest.importorskip("ai_edge_litert")
    if suffix == ".h":
        runtimes.program("cc")
    gmmnet.save(network, path) if suffix == ".gmmnet" else runtimes.exported(network, path, plain)
    return path


def with_changed_weight(network, index, change):
    first, *rest = network.layers
    weights = first.factors[0].weights.copy()
    weights[index] *= change
    changed = replace(first, factors=(replace(first.factors[0], weights=weights), *first.factors[1:]))
    return network.replace(layers=[changed, *rest])


def assert_fails(verdict, fault):
    assert not verdict.passed
    assert str(verdict).startswith("FAILED")
    assert any(fault in sentence for sentence in verdict.faults), verdict


@pytest.mark.parametrize(("suffix", "plain"), FORMS)
def test_a_right_file_passes_and_one_changed_weight_fails(suffix, plain, tmp_path):
    rows = np.vstack([MIXTURE.sample(50, random_state=3)[0], [[np.inf, 0, 0]]])
    path = written(compiled(), tmp_path, suffix, plain)
    verdict = verify_file(MIXTURE, path, iter([rows[:20], rows[20:]]))
    given = dict(verdict.tallies)["rows given"]
    assert verdict.passed, verdict
    assert verify_export(compiled(), path, rows).passed
    assert (given.rows, given.skipped, given.certified) == (51, 1, compiled().certified(rows).sum())
    assert f"worst error {given.worst_error:.3g} (bound 0.1)" in str(verdict)

    path = written(with_changed_weight(compiled(), (2, 1, 1), 1.05), tmp_path, suffix, plain)
    assert_fails(verify_file(MIXTURE, path), "off by more than the bound")
    assert_fails(verify_export(compiled(), path), "off by more than the bound")


@pytest.mark.parametrize("kind", ["sigmoid", "relu", "deep-relu"])
def test_every_change_that_many_more_rows_can_expose_is_found(kind, tmp_path):
    network, rng = compiled(kind), np.random.default_rng(0)
    rows = (MIXTURE.means[rng.integers(5, size=30_000)] + rng.uniform(-5, 5, (30_000, 3))).astype(np.float32)
    truth = reference.log_joint(MIXTURE, rows)
    above, broken = truth >= network.certificate.log_threshold, 0
    for _ in range(8):
        index = rng.integers(5), *np.sort(rng.integers(3, size=2))[::-1]
        changed = with_changed_weight(network, index, 1 + rng.choice([-1, 1]) * 10 ** rng.uniform(-2.5, -0.7))
        if np.abs(np.expm1((changed.log_joint(rows) - truth)[above])).max() > 0.1:
            broken += 1
            assert not verify_file(MIXTURE, written(changed, tmp_path)).passed
    assert broken >= 2


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"means": MIXTURE.means + 0.1}, "off by more than the bound"),
        ({"means": MIXTURE.means + 1e3, "covariances": MIXTURE.covariances * 1e6}, "score below the certif"),
        ({"labels": list("abcaa")}, "classes"),
        ({"columns": ["y", "x", "z"]}, "list of columns"),
        ({"outlier_threshold": -8.0}, "outlier threshold"),
        (
            {"means": np.zeros((5, 1)), "covariances": np.ones((5, 1, 1)), "columns": None},
            "number of columns",
        ),
    ],
)
def test_another_models_file_fails(changes, fault, tmp_path):
    assert_fails(verify_file(MIXTURE.replace(**changes), written(compiled(), tmp_path, ".onnx")), fault)


@pytest.mark.parametrize(
    ("output", "operator", "fault"),
    [
        ("certified", "Not", "certified does"),
        ("outlier", "Not", "outlier does"),
        ("probabilities", "Sqrt", "probab"),
    ],
)
def test_a_wrong_decision_fails_although_the_scores_are_right(output, operator, fault, tmp_path):
    path = written(compiled(), tmp_path, ".onnx")
    model = onnx.load(path)
    next(node for node in model.graph.node if node.output == [output]).output[0] = "right"
    model.graph.node.append(onnx.helper.make_node(operator, ["right"], [output]))
    onnx.save(model, path)
    assert_fails(verify_file(MIXTURE, path), fault)


def test_a_header_that_picks_the_wrong_class_fails(tmp_path):
    path = written(compiled(), tmp_path, ".h")
    path.write_text(path.read_text().replace("finite ? model_best(log_joint) : -1", "finite ? 0 : -1"))
    assert_fails(verify_file(MIXTURE, path), "label is not that of the best score")


@pytest.mark.parametrize("suffix", [".gmmnet", ".onnx", ".h", ".tflite"])
def test_an_unreadable_file_is_refused(suffix, tmp_path):
    path = written(compiled(), tmp_path, suffix)
    for content in (path.read_bytes()[: path.stat().st_size // 2], b"", b"\xff not a model"):
        path.write_bytes(content)
        with pytest.raises(RefusalError, match=path.name):
            verify_file(MIXTURE, path)
    with pytest.raises(RefusalError, match="Cannot read"):
        verify_file(MIXTURE, tmp_path / f"absent{suffix}")


def test_a_missing_compiler_is_not_the_files_fault(tmp_path, monkeypatch):
    path = written(compiled(), tmp_path, ".h")
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    with pytest.raises(MissingRuntimeError, match="C compiler"):
        verify_file(MIXTURE, path)


@pytest.mark.parametrize(("suffix", "plain"), FORMS)
@pytest.mark.parametrize("kind", regions.NETWORK_KINDS)
@pytest.mark.slow
def test_a_region_file_is_checked_against_its_network(kind, suffix, plain, tmp_path):
    def network(right):
        shapes = {"far": regions.box([50, 50], [right, 52]), "wedge": regions.hull([[3, 0], [5, 0], [3, 2]])}
        return regions.compile(shapes, network=kind, margin=0.02, dtype="float32")

    path = written(network(52), tmp_path, suffix, plain)
    assert verify_export(network(52), path).passed
    assert_fails(verify_export(network(52.3), path), "off by more than the bound")
    assert_fails(verify_file(random_mixture(0, columns=2), path), "kind of output")


MIXED = mixture_with("spikes", marked=1, outlier_threshold=-20.0)


def redescribed(network, change):
    described = network.arguments["described"]
    change(described)
    return network.replace(described=described)


@pytest.mark.parametrize(("suffix", "plain"), FORMS)
def test_a_file_with_levels_and_warps_passes_unless_its_levels_are_other_ones(suffix, plain, tmp_path):
    network = gmmnet.compile(MIXED, "deep-relu" if plain else "exact", dtype="float32")
    path = written(network, tmp_path, suffix, plain)
    for verdict in (verify_file(MIXED, path), verify_export(network, path)):
        assert verdict.passed, verdict
        assert all(tally.covered > tally.rows / 4 for _, tally in verdict.tallies), verdict
    reordered = redescribed(MIXED, lambda described: described["levels"][0]["values"].reverse())
    assert_fails(verify_file(reordered, path), "the file has the levels ['v0', 'v1', None]")


@pytest.mark.parametrize("layout", ["text", "levels", "warps", "marks"])
def test_every_layout_of_columns_can_be_verified(layout, tmp_path):
    mixture = mixture_with(layout)
    network = gmmnet.compile(mixture)
    for verdict in (
        verify_file(mixture, written(network, tmp_path)),
        verify_export(network, tmp_path / "model.gmmnet"),
    ):
        assert verdict.passed, verdict
        assert all(tally.covered > tally.rows / 4 for _, tally in verdict.tallies), verdict


def test_a_jacobian_that_steps_just_beside_its_knot_is_found(tmp_path):
    def nudge(described):
        described["warps"][1]["knots"][4] += 1e-5

    network = gmmnet.compile(MIXED, dtype="float32")
    path = written(redescribed(network, nudge), tmp_path)
    assert_fails(verify_file(MIXED, path), "off by more than the bound")
    assert_fails(verify_export(network, path), "off by more than the bound")


def test_a_wrong_probability_for_a_level_that_is_never_drawn_is_found(tmp_path):
    def with_rare_level(log):
        logs = np.log([[0.5, 0.5, 1], [0.3, 0.7, 1]]) + np.array([0, 0, log])
        return mixture_with("text", sizes=(3,), components=2, labels=[0, 1]).replace(log_levels=logs)

    path = written(gmmnet.compile(with_rare_level(-31)), tmp_path)
    assert_fails(verify_file(with_rare_level(-30), path), "off by more than the bound")


def test_a_file_that_scores_a_false_code_is_found(tmp_path):
    path = written(gmmnet.compile(MIXED), tmp_path, ".h")
    path.write_text(path.read_text().replace("code == floorf(code)", "1"))
    assert_fails(verify_file(MIXED, path), "not finite has a score")

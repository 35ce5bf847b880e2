"""What earlier releases made and offered still works. Each folder here was written by that release itself."""

import json
import pickle
import pickletools
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmmnet
from gmmnet import cli

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/rows.csv"))
PICKLES = [path for release in RELEASES for path in sorted(release.glob("*.pickle"))]
FLAG = r"--[a-z][a-z-]*"
ESTIMATORS = [path for path in PICKLES if not path.stem.endswith(("network", "mixture", "module"))]
releases = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def table_of(release, model=None):
    """With the columns that the model was fitted to, or else with the numeric ones."""
    frame = pd.read_csv(release / "rows.csv")
    names = getattr(model, "feature_names_in_", getattr(model, "columns", None))
    return frame.select_dtypes("number") if names is None else frame[list(names)], frame["tree"]


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def unpickled(path):
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("path", PICKLES, ids=name_of)
def test_a_pickle_gives_the_scores_that_it_gave_and_can_be_pickled_again(path):
    expected = json.loads((path.parent / "log_joint.json").read_text())[path.stem]
    torch = pytest.importorskip("torch") if "torch" in path.stem else None
    for value in (unpickled(path), pickle.loads(pickle.dumps(unpickled(path)))):
        rows = table_of(path.parent, value)[0][:5]
        if torch:
            found = value(torch.tensor(rows.to_numpy(np.float32))).tolist()
        else:
            found = getattr(value, "mixture_", value).log_joint(rows)
        is_float32 = torch or isinstance(value, gmmnet.Network)
        np.testing.assert_allclose(found, expected, rtol=1e-4 if is_float32 else 1e-10)


@releases
def test_a_checkpoint_goes_on_to_the_model_of_all_the_rows(release):
    X, y = table_of(release)
    mixture = unpickled(release / "checkpoint.pickle").partial_fit(X[80:], y[80:]).mixture_
    np.testing.assert_allclose(mixture.means, X.groupby(y).mean())
    np.testing.assert_allclose(mixture.covariances[1], X[y == "elm"].cov(ddof=0))


@pytest.mark.parametrize("path", ESTIMATORS, ids=name_of)
def test_a_pickled_estimator_can_be_shown_continued_and_fitted_again(path):
    estimator = unpickled(path)
    X, y = table_of(path.parent, estimator)
    assert type(estimator).__name__ in repr(estimator)
    kind = "clusters" if "clusters" in path.stem else "density" if "density" in path.stem else "classifier"
    assert estimator.mixture_.header.kind == kind
    if kind == "clusters":
        assert estimator.bic(X[:80]) > estimator.aic(X[:80]) > -160 * estimator.score(X[:80])
    else:
        assert estimator.partial_fit(X[80:], y[80:]).mixture_.metadata["fit"]["rows"] == 120
    assert estimator.fit(X[:50], y[:50]).mixture_.metadata["fit"]["rows"] == 50


@pytest.mark.parametrize("path", [path for path in PICKLES if "torch" not in path.stem], ids=name_of)
def test_a_new_pickle_names_only_its_own_class(path):
    value = unpickled(path)
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(value)) if isinstance(text, str)}
    assert {text for text in texts if "gmmnet" in text} == {type(value).__module__}


@pytest.mark.slow
def test_every_pickle_opens_before_anything_else_is_imported():
    script = "import pickle, sys; print(len([pickle.load(open(path, 'rb')) for path in sys.argv[1:]]))"
    for paths in (ESTIMATORS, [path for path in PICKLES if path.stem.endswith(("network", "mixture"))]):
        opened = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, check=True)
        assert int(opened.stdout) == len(paths)


def test_a_lone_certificate_opens():
    certificate = unpickled(Path(__file__).parent / "98247e5" / "certificate.pkl")
    assert type(certificate) is gmmnet.Certificate
    assert (certificate.q, certificate.rounding, certificate.float64_rows) == (0.01, "bounded", True)
    assert pickle.loads(pickle.dumps(certificate)) == certificate


@releases
@pytest.mark.parametrize("name", ["mixture", "exact-network", "sigmoid-network"])
def test_a_pickled_value_can_be_saved(release, name, tmp_path):
    value = unpickled(release / f"{name}.pickle")
    X = table_of(release, value)[0]
    gmmnet.save(value, tmp_path / "model.gmmnet")
    np.testing.assert_allclose(gmmnet.load(tmp_path / "model.gmmnet").log_joint(X), value.log_joint(X))


def test_every_name_and_flag_that_a_manual_has_shown_still_exists(capsys):
    """`shown.txt` has those of the releases' manuals."""
    root = Path(__file__).parents[2]
    pages = [Path(__file__).parent / "shown.txt", root / "README.md", *root.glob("docs/*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    for name in set(re.findall(r"(?<![\w/.-])gmmnet\.([\w.]*\w)", text)):
        pkgutil.resolve_name(f"gmmnet:{name}")

    def flags_of(*command):
        assert cli.run([*command, "--help"]) == 0
        return set(re.findall(FLAG, capsys.readouterr().out))

    typed = "\n".join([pages[0].read_text("utf-8"), *re.findall(r"```sh\n(.*?)```", text, re.DOTALL)])
    lines = re.findall(r"^gmmnet ([a-z]+) (.*)", typed, re.MULTILINE)
    offered = {command: flags_of(command) for command in {command for command, _ in lines}}
    for command, rest in lines:
        assert set(re.findall(FLAG, rest)) <= offered[command], command
    of_examples = re.findall(FLAG, "".join(path.read_text("utf-8") for path in root.glob("examples/**/*.py")))
    assert set(re.findall(f"`({FLAG})", text)) <= flags_of().union(of_examples, *offered.values())

"""verify, compare, evaluate and write_report, and what they accept as a model."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import gmmnet
from gmmnet import MixtureClassifier, MixtureDensity, RefusalError, cli, plots, theory

X, y = load_wine(return_X_y=True, as_frame=True)
NOISY = X + np.random.default_rng(0).normal(size=X.shape) * X.std().to_numpy()
QUICK = {"n_components": 1, "tune": False, "contamination": 0.1}


@pytest.fixture(scope="module", params=["estimator", "pipeline", "sphere"])
def model(request):
    scalers = [] if request.param == "estimator" else [StandardScaler(), MinMaxScaler()]
    classifier = MixtureClassifier(
        covariance_type="spherical" if request.param == "sphere" else "full", **QUICK
    )
    return (make_pipeline(*scalers, classifier) if scalers else classifier).fit(X, y)


def test_evaluate_agrees_with_scikit_learn_s_metrics(model):
    figures = gmmnet.evaluate(model, NOISY, y)
    assert figures["error"] == pytest.approx(1 - model.score(NOISY, y))
    assert figures["log_loss"] == pytest.approx(-model.predict_log_proba(NOISY)[y.index, y].mean())
    assert figures["confusion"] == confusion_matrix(y, model.predict(NOISY)).tolist()


def test_a_pipeline_keeps_its_scalers_and_its_outliers(tmp_path):
    pipeline = make_pipeline(StandardScaler(), MixtureDensity(1, contamination=0.1)).fit(X)
    gmmnet.save(pipeline, tmp_path / "m.gmmnet")
    mixture, flagged = gmmnet.load(tmp_path / "m.gmmnet"), pipeline.predict(X) < 0
    assert flagged.any()
    np.testing.assert_array_equal(mixture.outlier(X), flagged)
    assert (mixture.columns, mixture.metadata["fit"]["rows"]) == (tuple(X.columns), len(X))


def test_a_model_compiles_exports_and_verifies(model, tmp_path):
    network, path = gmmnet.compile(model), tmp_path / "n.onnx"
    np.testing.assert_array_equal(network.predict(X), model.predict(X))
    gmmnet.export(network, path)
    verdict = gmmnet.verify(model, path, X)
    assert verdict.passed
    assert "178 rows given" in str(verdict)
    assert gmmnet.verify(network, path).passed
    assert not gmmnet.verify(MixtureClassifier(**QUICK).fit(NOISY, y), path).passed


def test_compare_gives_the_sizes_that_compile_does(model):
    options = {option.kind: option for option in gmmnet.compare(model)}
    assert len(options) == 7
    assert options["sigmoid"].parameters == gmmnet.compile(model, "sigmoid").parameters


def test_plots_and_theory_take_it_too(model):
    assert plots.confusion(model, X, y).images
    assert theory.classification_error_bound(model, 0.1, 0.01, -100, samples=100).q == 0.01


def test_python_gives_what_the_command_prints(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    classifier, labels = MixtureClassifier(**QUICK).fit(X, y), y.mask(y.index % 9 == 0).replace(2, 7)
    gmmnet.save(classifier, "m.gmmnet")
    gmmnet.save(gmmnet.compile(classifier), "n.gmmnet")
    NOISY.assign(target=labels).to_csv("t.csv", index=False)
    cli.run(["evaluate", "m.gmmnet", "t.csv", "--json"])
    printed, figures = json.loads(capsys.readouterr().out), gmmnet.evaluate(classifier, NOISY, labels)
    assert printed == figures
    cli.run(["verify", "m.gmmnet", "n.gmmnet", "--data", "t.csv"])
    assert capsys.readouterr().out == f"{gmmnet.verify(classifier, 'n.gmmnet', NOISY)}\n"


def test_evaluate_takes_no_labels_and_a_dask_frame():
    frames, classifier = pytest.importorskip("dask.dataframe"), MixtureClassifier(**QUICK).fit(X, y)
    unlabelled = gmmnet.evaluate(classifier, X)
    assert (unlabelled["error"], unlabelled["rows"]) == (None, 178)
    assert unlabelled["mean_log_density"] == pytest.approx(classifier.score_samples(X).mean())
    lazy = frames.from_pandas(NOISY.assign(kind=y), npartitions=3)
    assert gmmnet.evaluate(classifier, lazy, lazy["kind"])["error"] == pytest.approx(
        1 - classifier.score(NOISY, y)
    )


def test_the_report_states_the_error(tmp_path):
    pipeline = make_pipeline(StandardScaler(), MixtureClassifier(**QUICK)).fit(X, y)
    gmmnet.write_report(pipeline, tmp_path / "wine.html", NOISY, y)
    page = (tmp_path / "wine.html").read_text("utf-8")
    assert f"{1 - pipeline.score(NOISY, y):.1%}" in page
    assert "None" not in page


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: gmmnet.compile(MixtureClassifier()), "not fitted"),
        (lambda _: gmmnet.compile(make_pipeline(PCA(2), MixtureClassifier(**QUICK)).fit(X, y)), "PCA"),
        (lambda _: gmmnet.evaluate("m.gmmnet", X), "not a str"),
        (lambda model: gmmnet.compare(gmmnet.compile(model)), "not a Network"),
        (lambda model: gmmnet.evaluate(model, X[:0]), "no rows"),
        (lambda model: gmmnet.evaluate(model, X, y[1:]), "inconsistent numbers"),
        (lambda model: gmmnet.evaluate(model, X.drop(columns="ash")), "'ash'"),
        (lambda model: gmmnet.write_report(model, "r.csv"), "End it in .html"),
        (lambda model: gmmnet.write_report(model, "r.html", y=y), "there is no X"),
        (lambda model: gmmnet.verify(model, "absent.onnx"), "Cannot read"),
    ],
)
def test_refusals(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RefusalError, match=message):
        call(MixtureClassifier(**QUICK).fit(X, y))
    assert not list(tmp_path.iterdir())


def test_a_frame_backed_by_pyarrow_may_have_blanks():
    blanked = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    backed, classifier = blanked.convert_dtypes(dtype_backend="pyarrow"), MixtureClassifier(**QUICK)
    assert isinstance(backed["ash"].dtype, pd.ArrowDtype)
    expected = classifier.fit(blanked, y).predict_proba(blanked)
    np.testing.assert_allclose(classifier.fit(backed, y).predict_proba(backed), expected)

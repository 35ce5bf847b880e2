"""gmmnet cluster, and the other commands on its model."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import gmmnet
from cluster_tables import birds, blobs
from gmmnet import cli
from gmmnet.report.agreement import KnownGroups

BIRDS = birds().rename(columns={"bill": "<b>bill"})


@pytest.fixture(scope="module")
def clustered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("birds")
    BIRDS.to_csv(folder / "t.csv", index=False)
    assert (
        cli.run(["cluster", str(folder / "t.csv"), "--ignore", "kind", "-o", str(folder / "m.gmmnet")]) == 0
    )
    return folder


@pytest.fixture
def on_birds(command, clustered, monkeypatch):
    monkeypatch.chdir(clustered)
    return command


def test_the_command_gives_python_s_model(on_birds):
    rows = BIRDS.drop(columns="kind")
    model = gmmnet.GaussianMixture("auto", covariance_type="auto", random_state=0).fit(rows)
    np.testing.assert_allclose(gmmnet.load("m.gmmnet").means, model.means_)
    assert [int(row["label"]) for row in on_birds("predict m.gmmnet t.csv").rows] == model.predict(
        rows
    ).tolist()


def test_show_gives_sizes_profiles_and_scores(on_birds):
    shown = on_birds("show m.gmmnet").out
    terns = BIRDS.groupby(BIRDS["kind"] == "tern")["mass"].mean()
    profile = shown[shown.index("Cluster 1") : shown.index("Cluster 2")]
    assert "33.3% of the rows (about 100)" in profile
    assert re.search(rf"mass +high +{terns[True]:,.0f} +against +{terns[False]:,.0f}", profile)
    assert re.search(r"island +mostly south", profile)
    assert "noise" not in shown[shown.index("Cluster 0") :]
    assert re.search(r"\n +3 .*\d\*", shown)
    assert "\x1b" not in shown
    fields = json.loads(on_birds("show m.gmmnet --json").out)
    assert [cluster["rows"] for cluster in fields["clusters"]] == [140, 100, 60]


def test_a_terminal_shows_each_cluster_s_colour(on_birds, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert len(set(re.findall(r"\x1b\[38;2;([\d;]+)m●\x1b\[0m Cluster", on_birds("show m.gmmnet").out))) == 3


def test_evaluate_compares_with_any_known_column(on_birds):
    groups = np.arange(len(BIRDS)) // 70  # numbers, which are not to be taken for the clusters' own
    BIRDS.assign(group=pd.array([None, *groups[1:]], "Int64")).to_csv("g.csv", index=False)
    clusters = gmmnet.load("m.gmmnet").predict(BIRDS)
    wanted = adjusted_rand_score(groups[1:], clusters[1:])
    on_birds("compile m.gmmnet -o n.gmmnet")
    for model in ("m", "n"):
        fields = json.loads(on_birds(f"evaluate {model}.gmmnet g.csv --target group --json").out)
        assert fields["adjusted_rand_index"] == pytest.approx(wanted)
        assert fields["confusion"] == pd.crosstab(groups[1:], clusters[1:]).to_numpy().tolist()
        assert (fields["error"], fields["labelled"]) == (None, 299)
    assert f"{wanted:.4f}, on the 299 labelled rows" in on_birds("evaluate m.gmmnet g.csv --target group").out
    unlabelled = on_birds("evaluate m.gmmnet t.csv")
    assert "Rand" not in unlabelled.out
    assert "--target" in unlabelled.err


def test_explain_speaks_of_clusters_and_sets_no_label_against_them(on_birds):
    BIRDS.assign(label=2).to_csv("l.csv", index=False)
    first, second, *_ = on_birds("explain m.gmmnet l.csv --row 1").out.splitlines()
    assert re.fullmatch(r"Row 1: cluster 0 \(.*\), with runner-up cluster [12] \([^)]*\)\.", first)
    assert "for cluster 0: " in second


def test_the_index_holds_for_many_rows_in_batches():
    groups, clusters = np.random.default_rng(0).integers(3, size=(2, 400_000))
    clusters[::2] = groups[::2]
    known = KnownGroups(3)
    known.add([0, 1, 2], groups[:1000], clusters[:1000])
    known.add([2, 1, 0], 2 - groups[1000:], clusters[1000:])
    assert known.adjusted_rand_index == pytest.approx(adjusted_rand_score(groups, clusters))


@pytest.mark.slow
def test_a_table_goes_on_to_a_report_and_a_verified_file(on_birds, clustered):
    assert "Verified" in on_birds("compile m.gmmnet -o m.onnx").out
    on_birds("report m.gmmnet t.csv --target kind -o r.html")
    page = (clustered / "r.html").read_text("utf-8")
    assert all(f'id="{section}"' in page for section in ("profiles", "bic", "groups", "uncertain"))
    assert len(set(re.findall(r'border-color: (#\w+)"></i><b>Cluster', page))) == 3
    assert "<b>bill" not in page
    assert re.search(r"Too far behind to draw: [\w, ]*spherical", page)  # since mass is in grams


@pytest.mark.slow
def test_the_report_lists_the_least_sure_rows_first(tmp_path):
    rows = blobs(gap=3)[0]
    model = gmmnet.GaussianMixture(3, random_state=0).fit(rows)
    sureness = model.predict_proba(rows).max(axis=1)
    gmmnet.write_report(model, tmp_path / "r.html", rows)
    section = (
        (tmp_path / "r.html").read_text("utf-8").partition('id="uncertain"')[2].partition("</section>")[0]
    )
    wanted = np.argsort(sureness)[: (sureness < 0.8).sum()] + 1
    assert [*map(int, re.findall(r"<b>Row (\d+)</b>", section))] == wanted.tolist() != []
    for bare in (model, gmmnet.compile(model)):
        gmmnet.write_report(bare, tmp_path / "bare.html")
        assert "3 clusters" in (tmp_path / "bare.html").read_text("utf-8")


def test_one_cluster_still_labels_its_rows(command):
    BIRDS.to_csv("t.csv", index=False)
    done = command("cluster t.csv --clusters 1 --covariance diag -o m.gmmnet")
    assert "follow 'kind' too" in done.err
    assert "A mixture of 1 cluster: 1 diag component" in done.out
    assert {row["label"] for row in command("predict m.gmmnet t.csv").rows} == {"0"}


def test_weights_and_codes_are_read(command):
    pd.DataFrame({"x": [0, 1, 2, 50, 51, 52], "code": [7, 7, 9, 9, 9, 9], "w": [1, 1, 1, 3, 3, 3]}).to_csv(
        "t.csv", index=False
    )
    command("cluster t.csv --clusters 2 --weight w --categorical code -o m.gmmnet")
    mixture = gmmnet.load("m.gmmnet")
    assert mixture.levels == {"code": [7, 9]}
    np.testing.assert_allclose(mixture.weights, [0.75, 0.25])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--clusters 0 -o m.gmmnet", "--clusters must be"),
        ("--clusters 301 -o m.gmmnet", "there are 300"),
        ("-o m.onnx", "gmmnet compile"),
    ],
)
def test_a_bad_request_writes_nothing(command, tmp_path, options, complaint):
    BIRDS.to_csv("t.csv", index=False)
    assert complaint in command(f"cluster t.csv {options}", status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_range_a_model_and_a_criterion_are_taken(on_birds):
    said = on_birds(
        "cluster t.csv --ignore kind --clusters 2-4 --covariance VEI --criterion icl -o icl.gmmnet"
    ).out
    assert "Chosen by ICL from 3 candidates: 3 VEI clusters" in said
    assert "ICL of the leading models" in on_birds("show icl.gmmnet").out

"""--cost, drift, and what predict says of a table that has changed."""

import json

import numpy as np
import pytest

import customers
import gmmnet
from gmmnet.tasks.drift import DriftNotice


def cheapest(rows, costs):
    return [max(costs, key=lambda label: costs[label] * float(row[f"p_{label}"])) for row in rows]


def test_a_cost_moves_the_labels_of_every_command_and_no_probability(command, mixture):
    plain, costs = command("predict m.gmmnet t.csv").rows, {"a": 1, "b": 8, "c": 0.5}
    options = "--cost b=8 --cost c=0.5"
    costed = command(f"predict m.gmmnet t.csv {options} --keep kind").rows
    assert [row["p_b"] for row in costed] == [row["p_b"] for row in plain]
    assert [row["label"] for row in costed] == cheapest(plain, costs) != [row["label"] for row in plain]

    error = json.loads(command(f"evaluate m.gmmnet t.csv --json {options}").out)["error"]
    assert error == pytest.approx(np.mean([row["label"] != row["kind"] for row in costed]))

    assert "'b' costs 8" in command(f"compile m.gmmnet -o n.gmmnet {options}").out
    assert [row["label"] for row in command("predict n.gmmnet t.csv").rows] == cheapest(plain, costs)
    command(f"verify m.gmmnet n.gmmnet {options}")
    assert "costs" in command("verify m.gmmnet n.gmmnet", status=1).out


def test_fit_keeps_costs_in_the_file_and_the_option_replaces_them(command, mixture):
    command("fit t.csv --target kind --components 1 --no-tune --cost b=8 -o c.gmmnet")
    assert gmmnet.load("c.gmmnet").costs == {"a": 1, "b": 8, "c": 1}
    rows = command("predict c.gmmnet t.csv --cost a=2").rows
    assert [row["label"] for row in rows] == cheapest(rows, {"a": 2, "b": 1, "c": 1})


@pytest.mark.parametrize(
    ("option", "words"),
    [("d=2", "classes are"), ("b", "as in yes=5"), ("b=-1", "above 0"), ("b=2 --cost b=3", "twice")],
)
def test_a_bad_cost_is_refused(command, mixture, option, words):
    for line in ("predict m.gmmnet t.csv", "fit t.csv --target kind -o c.gmmnet"):
        assert words in command(f"{line} --cost {option}", status=2).err


def test_drift_prints_as_python_does_and_predict_announces_a_column_that_arrives_blank(command):
    model, X = customers.model(), customers.table(400, 1)[0]
    gmmnet.save(model, "c.gmmnet")
    X.to_csv("same.csv", index=False)
    (changed := X.assign(spend=np.nan, age=X.age + 10)).to_csv("new.csv", index=False)
    assert command("drift c.gmmnet same.csv").out.startswith("No column has drifted")
    assert "drifted" not in command("predict c.gmmnet same.csv").err
    assert command("drift c.gmmnet new.csv").out == f"{gmmnet.drift(model, changed)}\n"
    assert json.loads(command("drift c.gmmnet new.csv --json").out)["drifted"] == ["spend", "age"]
    assert "'spend' has drifted: blank in 100% of rows, against 0%" in command("predict c.gmmnet new.csv").err


def test_the_notice_samples_a_long_table_to_its_end(caplog):
    model, X = customers.model(), customers.table(20_000, 1)[0]
    notice = DriftNotice(model.header)
    for batch in [X] * 6 + [X.assign(spend=np.nan)] * 4:
        notice.add(model.encode(batch))
    with caplog.at_level("INFO", "gmmnet"):
        notice.announce()
    assert caplog.messages == ["Column 'spend' has drifted: blank in 40% of rows, against 0% in training."]


def test_predict_speaks_of_rare_values_only_when_they_have_become_common(command):
    X, y = customers.table(600, 0)
    X.loc[:11, "plan"] = [f"old {letter}" for letter in "abcdefghijkl"]
    gmmnet.save(gmmnet.MixtureClassifier(1, tune=False).fit(X, y).mixture_, "c.gmmnet")
    X.to_csv("same.csv", index=False)
    X.replace("family", "families").to_csv("new.csv", index=False)
    assert command("predict c.gmmnet same.csv").err == ""
    assert "'plan' has drifted: 'family' in 0% of rows" in command("predict c.gmmnet new.csv").err

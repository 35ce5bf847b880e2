import csv
import io
from dataclasses import dataclass

import pytest

import gmmnet
from gmmnet import cli
from samples import random_mixture


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more, status=0):
        outcome = Outcome(cli.run([*line.split(), *more]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        assert "Traceback" not in outcome.err
        return outcome

    return command


@pytest.fixture
def mixture(tmp_path):
    """Saved as m.gmmnet, with 300 of its rows in t.csv."""
    model = random_mixture(
        0,
        columns=3,
        labels=[*"abcabc"],
        outlier_threshold=-6.0,
        metadata={"target": "kind"},
    ).replace(columns=["x", "y", "z"])
    gmmnet.save(model, tmp_path / "m.gmmnet")
    rows, labels = model.sample(300, random_state=1)
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["x", "y", "z", "kind"], *zip(*rows.T.tolist(), labels, strict=True)])
    return model

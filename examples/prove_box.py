"""Proves with a mixed-integer program that a ReLU network gives one label on a whole box.

    python examples/prove_box.py [--centre X Y] [--radius R] [--network relu|deep-relu]

It reads only `dense_layers()`, so `least_lead` works for any ReLU network that is small enough. The proof
is of the network in exact arithmetic, up to the solver's tolerances.
"""

import argparse
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

import gmmnet


@dataclass
class Program:
    """Variables in boxes, and linear constraints on them. An affine form ends in its constant."""

    size: int  # the most variables that there can be
    boxes: list[tuple[float, float, bool]] = field(default_factory=list)  # low, high, is it whole
    non_negative: list[np.ndarray] = field(default_factory=list)

    def variable(self, low: float, high: float, whole: bool = False) -> np.ndarray:
        self.boxes.append((low, high, whole))
        return np.eye(1, self.size + 1, len(self.boxes) - 1)[0]

    def range_of(self, form: np.ndarray) -> tuple[float, float]:
        ends = form[: len(self.boxes), None] * np.array(self.boxes)[:, :2]
        return form[-1] + ends.min(axis=1).sum(), form[-1] + ends.max(axis=1).sum()

    def relu(self, z: np.ndarray) -> np.ndarray:
        """Only a unit that can take both signs on the box needs a binary variable."""
        low, high = self.range_of(z)
        if low >= 0 or high <= 0:
            return z * (low >= 0)
        value, active = self.variable(0, high), self.variable(0, 1, whole=True)
        inactive = np.eye(1, self.size + 1, self.size)[0] - active
        self.non_negative += [value - z, z - low * inactive - value, high * active - value]
        return value

    def minimum(self, form: np.ndarray) -> tuple[float, np.ndarray]:
        """A proved lower bound on the form, and the best values found for the variables."""
        low, high, whole = np.array(self.boxes).T
        rows = np.reshape(self.non_negative, (-1, self.size + 1))
        constraints = LinearConstraint(rows[:, : len(low)], lb=-rows[:, -1])
        result = milp(form[: len(low)], constraints=constraints, integrality=whole, bounds=Bounds(low, high))
        if not result.success:
            raise SystemExit(f"The solver stopped: {result.message}")
        return form[-1] + (result.mip_dual_bound if whole.any() else result.fun), result.x


def least_lead(network: gmmnet.Network, centre: np.ndarray, radius: float) -> tuple[float, np.ndarray]:
    """The least by which the centre's class leads any other on the box, and where that happens."""
    program = Program(len(centre) + 2 * sum(network.hidden_units))
    forms = np.array([program.variable(x - radius, x + radius) for x in centre - network.centre])
    for weights, bias, activation in network.dense_layers():
        forms = weights @ forms
        forms[:, -1] += bias
        if activation == "relu":
            forms = np.array([program.relu(z) for z in forms])
        elif activation != "identity":
            raise SystemExit(f"A {activation} unit is not piecewise linear.")
    best = network.scores([centre])[0].argmax()
    leads = [program.minimum(forms[best] - rival) for rival in np.delete(forms, best, axis=0)]
    lead, variables = min(leads, key=lambda found: found[0])
    return lead, variables[: len(centre)] + network.centre


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--centre", type=float, nargs=2, default=[0.0, 0.0])
    parser.add_argument("--radius", type=float, default=1.0)
    parser.add_argument("--network", choices=["relu", "deep-relu"], default="deep-relu")
    options = parser.parse_args()

    mixture = gmmnet.Mixture(
        weights=[0.4, 0.3, 0.3],
        means=[[0, 0], [3, 1], [-1, 4]],
        covariances=[[[1, 0.3], [0.3, 1]], [[1, 0], [0, 0.5]], [[1.5, -0.4], [-0.4, 1]]],
        labels=["oak", "elm", "fir"],
    )
    network = gmmnet.compile(mixture, options.network, delta=0.2, dtype="float64")
    centre = np.array(options.centre)
    lead, where = least_lead(network, centre, options.radius)
    label = network.predict([centre])[0]
    if lead > 0:
        print(f"Proved: every point of the box is {label}, which leads by at least {lead:.4f}.")
    else:
        print(f"Not constant: the centre is {label}, but {where.round(4)} is {network.predict([where])[0]}.")


if __name__ == "__main__":
    main()

"""Rows with missing cells: marginalised in scoring, and replaced by their conditional moments in EM."""

import numpy as np

from gmmnet.components import Components
from gmmnet.kernels.scattered import Conditioner
from gmmnet.kernels.sharing import runs_of
from gmmnet.kernels.summing import Sums


class Marginals:
    def __init__(self, components: Components) -> None:
        self._components = components
        self._conditioner = Conditioner(components)

    def log_joint(self, rows: np.ndarray) -> np.ndarray:
        order = np.argsort(np.isnan(rows).sum(axis=1), kind="stable")
        joint = np.empty((len(rows), len(self._components.class_bounds) - 1))
        joint[order] = self._conditioner.log_joint(rows[order])
        return joint

    def add_to(self, sums: Sums, rows: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> float:
        order = np.lexsort((np.isnan(rows).sum(axis=1), classes))
        runs = runs_of(classes[order], self._components.class_bounds)
        return self._conditioner.add_to(sums, rows[order], runs, weights[order])

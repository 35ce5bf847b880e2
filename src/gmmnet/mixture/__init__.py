"""The mixture: its value, its plain form, and its import from scikit-learn."""

from gmmnet.mixture.value import Mixture

__all__ = ["Mixture"]

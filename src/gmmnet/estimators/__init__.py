"""The scikit-learn face: two estimators, and an importer for scikit-learn's own models."""

from gmmnet.estimators.classifier import MixtureClassifier
from gmmnet.estimators.density import MixtureDensity
from gmmnet.estimators.importers import from_sklearn

__all__ = ["MixtureClassifier", "MixtureDensity", "from_sklearn"]

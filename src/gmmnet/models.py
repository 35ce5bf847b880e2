"""What a caller may pass as a model, and the questions that hold for both a mixture and a network."""

from typing import Any

from gmmnet.base.errors import RefusalError
from gmmnet.mixture import Mixture
from gmmnet.network import Network

Model = Mixture | Network


def as_model(model: Any) -> Model:
    """A mixture or a network as it is. A fitted estimator or pipeline gives its mixture, scalers included."""
    if isinstance(model, Model):
        return model
    if not hasattr(model, "get_params") or isinstance(model, type):
        raise RefusalError(
            f"This takes a Mixture, a Network or a fitted estimator, not a {type(model).__name__}."
        )
    from gmmnet.mixture.importers import (
        from_sklearn,  # whoever holds an estimator has loaded scikit-learn already
    )

    return from_sklearn(model)


def as_mixture(model: Any) -> Mixture:
    mixture = as_model(model)
    if not isinstance(mixture, Mixture):
        raise RefusalError("This takes a Mixture, not a Network. Give the one that it was compiled from.")
    return mixture


def has_class_scores(model: Model) -> bool:
    return isinstance(model, Mixture) or model.output != "raw"


def recorded_target(model: Model) -> str | None:
    target = model.metadata.get("target")
    return target if isinstance(target, str) else None


def fit_record(model: Model) -> dict[str, Any]:
    """What fitting noted in the metadata. Empty for a model that came from elsewhere."""
    record = model.metadata.get("fit")
    return record if isinstance(record, dict) else {}

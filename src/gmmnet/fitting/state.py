"""What an estimator has learnt, to and from the built-in types and arrays that its pickle holds.

A value of ours becomes a dictionary of its fields, with its name under `TYPE_KEY`. A field that is missing
takes its default, and one that is unknown is dropped.
"""

import dataclasses
from typing import Any

from gmmnet import migration
from gmmnet.columns import Columns
from gmmnet.covariance import FAMILIES, LOW_RANK, Family
from gmmnet.fitting.frontier import Frontier
from gmmnet.fitting.incremental import Pending, StreamSummary
from gmmnet.fitting.likelihood.low_rank import Sketched
from gmmnet.fitting.likelihood.statistics import Prior, Statistics
from gmmnet.fitting.prepare.encoder import Encoder, Lookup
from gmmnet.fitting.prepare.scaling import Scaling
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.batches import Census
from gmmnet.fitting.table.reservoir import Reservoir
from gmmnet.fitting.table.survey import Survey
from gmmnet.fitting.values import Fit
from gmmnet.migration import TYPE_KEY
from gmmnet.mixture import Mixture

_OF_A_FIT = (Census, Encoder, Fit, Lookup, Prior, Scaling, Sketched, Statistics)
_OF_A_STREAM = (Frontier, Pending, Reservoir, Settings, StreamSummary, Survey)
_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (*_OF_A_FIT, *_OF_A_STREAM)}


def to_plain(value: Any) -> Any:
    """Anything that is not ours, such as a user's generator, stays as it is."""
    if isinstance(value, Mixture):
        return {TYPE_KEY: "Mixture", "plain": value.to_plain()}
    if isinstance(value, Columns):
        return {
            TYPE_KEY: "Columns",
            "width": value.width,
            "names": value.names,
            "described": value.to_fields(),
        }
    if isinstance(value, Family):
        return {TYPE_KEY: "Family", "name": value.name}
    if _TYPES.get(type(value).__name__) is type(value):
        held = {field.name: to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {TYPE_KEY: type(value).__name__, **held}
    return migration.mapped(to_plain, value)


def from_plain(held: Any) -> Any:
    if not (isinstance(held, dict) and TYPE_KEY in held):
        return migration.mapped(from_plain, held)
    name = held[TYPE_KEY]
    if name == "Mixture":
        return Mixture.from_plain(*migration.upgrade_plain(*held["plain"]))
    if name == "Columns":
        return Columns(held["width"], held["names"]).with_fields(held["described"])
    if name == "Family":
        return FAMILIES.get(held["name"], LOW_RANK)
    names = {field.name for field in dataclasses.fields(_TYPES[name])}
    return _TYPES[name](**{key: from_plain(value) for key, value in held.items() if key in names})

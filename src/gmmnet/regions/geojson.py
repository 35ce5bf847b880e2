"""Labelled regions from a GeoJSON file."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError, import_extra
from gmmnet.base.files import StrPath, as_path
from gmmnet.network import Network
from gmmnet.regions.assembly import DEFAULT_ERROR, compile
from gmmnet.regions.labels import UNLABELLED
from gmmnet.regions.layout import MAX_EDGES
from gmmnet.regions.shapes import Region, as_region, union

MAX_FILE_BYTES = 2**28
MAX_VERTICES = 3 * MAX_EDGES  # with room for the borders that joining the features removes

_USUAL_LABELS = ("label", "name")


def from_geojson(
    path: StrPath,
    network: str = "relu",
    margin: float | None = None,
    error: float = DEFAULT_ERROR,
    label: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    background: Any = None,
    columns: Iterable[str] | None = None,
) -> Network:
    """Compile a file's polygons. Rows are (x, y), so longitude comes before latitude.

    label: the property that names each feature's region. Features with the same name are joined. None is
    "label" or "name" if every feature has it, and otherwise all the features are one region, "inside".
    The other arguments are those of `compile`.
    """
    import_extra("shapely", "regions")
    features = _read_features(path)
    label = _usual_label(features) if label is None else label
    shapes: dict[Any, list[Region]] = defaultdict(list)
    for number, feature in enumerate(features, 1):
        try:
            shapes[UNLABELLED if label is None else feature.label(label)].append(feature.region())
        except RefusalError as refusal:
            raise RefusalError(f"{path}, feature {number}{feature.title(label)}: {refusal}") from refusal
    if len({isinstance(name, str) for name in shapes}) > 1:
        raise RefusalError(f"{path}: the property {label!r} mixes text and numbers. Use one or the other.")
    regions = {name: union(*parts) for name, parts in shapes.items()}
    compiled = compile(regions, network, margin, error, dtype=dtype, background=background, columns=columns)
    return compiled if label is None else compiled.replace(metadata=compiled.metadata | {"target": label})


@dataclass(frozen=True)
class _Feature:
    geometry: Any
    properties: dict[str, Any]  # without those that are null

    @staticmethod
    def of(member: dict[str, Any]) -> "_Feature":
        if member["type"] != "Feature":
            return _Feature(member, {})
        properties = {"id": member.get("id")} | (member.get("properties") or {})
        given = {name: value for name, value in properties.items() if value is not None}
        return _Feature(member.get("geometry"), given)

    def region(self) -> Region:
        if not isinstance(self.geometry, dict):
            raise RefusalError("It has no geometry. Give it a polygon, or leave it out.")
        return as_region(self.geometry)

    def label(self, name: str) -> str | float:
        if name not in self.properties:
            present = ", ".join(map(repr, self.properties)) or "none"
            raise RefusalError(f"It has no property {name!r} to take a label from. It has: {present}.")
        value = self.properties[name]
        if isinstance(value, bool):
            return json.dumps(value)
        if (
            isinstance(value, list | dict)
            or value == ""
            or (isinstance(value, float) and not math.isfinite(value))
        ):
            raise RefusalError(f"Its property {name!r} must hold some text or a number to be a label.")
        return value

    def title(self, label: str | None) -> str:
        name = self.properties.get(label or "name")
        return f" ({name!r})" if name and isinstance(name, str) else ""


def _read_features(path: StrPath) -> list[_Feature]:
    try:
        limits.check_limit(as_path(path).stat().st_size, MAX_FILE_BYTES, f"bytes in {path}", "Simplify it.")
        content = Path(path).read_bytes()
    except OSError as error:
        raise RefusalError(f"Cannot read {path}: {error.strerror}.") from error
    # A vertex takes twenty times more memory once it is parsed, so they are counted by their brackets.
    limits.check_limit(content.count(b"["), MAX_VERTICES, f"vertices and rings in {path}", "Simplify it.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise RefusalError(f"{path} is not GeoJSON, because it is not JSON in UTF-8: {error}.") from error
    try:
        members = document["features"] if document["type"] == "FeatureCollection" else [document]
        features = [_Feature.of(member) for member in members]
    except (KeyError, TypeError) as error:
        raise RefusalError(
            f"{path} is not GeoJSON: it must hold a FeatureCollection, a Feature or a geometry, each with "
            "its 'type'."
        ) from error
    if not features:
        raise RefusalError(f"{path} is empty: it has no features. Add a polygon.")
    return features


def _usual_label(features: list[_Feature]) -> str | None:
    for name in _USUAL_LABELS:
        if all(name in feature.properties for feature in features):
            return name
    if len(features) > 1:
        logging.getLogger("gmmnet").info(
            "No label property was named, so all %d features form one region, %r.", len(features), UNLABELLED
        )
    return None

"""Whether a file is even about the same columns and classes as a model, and gives what it should."""

import reprlib
from typing import Any

import numpy as np

from gmmnet.columns import Columns, Levels
from gmmnet.exporters.description import Description
from gmmnet.exporters.runtime import Runtime
from gmmnet.integer.network import INTEGER_DTYPES
from gmmnet.models import Model, has_class_scores
from gmmnet.network import Network


def mismatches(runtime: Runtime, model: Model) -> tuple[str, ...]:
    stated = runtime.description
    width, is_raw = model.header.columns.width, not has_class_scores(model)
    pairs: dict[str, Any] = {
        "number of columns": (stated.inputs, width),
        "list of columns": (stated.columns, model.columns) if stated.columns and model.columns else ((), ()),
        "list of classes": (stated.classes.tolist(), model.classes.tolist()),
        "list of costs": (stated.costs, model.costs and [*model.costs.values()]),
        "kind of output": tuple("raw" if raw else "class scores" for raw in (stated.output == "raw", is_raw)),
    }
    own, theirs = model.header.blanking, stated.header.blanking
    pairs["table of missing codes"] = theirs.codes, own.codes
    # An integer network may leave out a fence that lies beyond its grid.
    fenced = theirs.fences if stated.dtype in INTEGER_DTYPES else own.fences
    pairs["table of fences"] = theirs.fences, {index: own.fences.get(index) for index in fenced}
    if isinstance(model, Network) and not stated.plain:
        pairs["number of blanks"] = stated.blanks, model.most_blanks
    if isinstance(model, Network) and {stated.dtype, model.dtype.name} & {*INTEGER_DTYPES}:
        pairs["dtype"] = stated.dtype, model.dtype.name
    return (
        _differences(pairs)
        or _level_mismatches(stated.layout, model.header.columns)
        or _missing_outputs(runtime)
    )


def threshold_mismatches(stated: Description, model: Model) -> tuple[str, ...]:
    by_class = None if model.header.class_thresholds is None else model.header.class_thresholds.tolist()
    pairs = {
        "outlier threshold": (stated.outlier_threshold, model.outlier_threshold),
        "list of the classes' outlier thresholds": (stated.class_thresholds, by_class),
    }
    return _differences(pairs)


def _differences(pairs: dict[str, tuple[Any, Any]]) -> tuple[str, ...]:
    return tuple(
        f"The file's {what} is {reprlib.repr(theirs)}, but the model's is {reprlib.repr(ours)}."
        for what, (theirs, ours) in pairs.items()
        if theirs != ours
    )


def _level_mismatches(theirs: Columns, ours: Columns) -> tuple[str, ...]:
    """The same codes would give the same scores, but stand for other text."""
    pairs = {index: (theirs.levels.get(index), ours.levels.get(index)) for index in range(ours.width)}
    return tuple(
        f"In column {ours.name(index)!r} the file has {_listed(stated)}, but the model has {_listed(own)}."
        for index, (stated, own) in pairs.items()
        if (stated and stated.spellings) != (own and own.spellings)
    )


def _listed(levels: Levels | None) -> str:
    if levels is None:
        return "numbers"
    return f"the levels {reprlib.repr(list(levels.values))}"


def _missing_outputs(runtime: Runtime) -> tuple[str, ...]:
    stated = runtime.description
    outputs = runtime.run(np.zeros((2, stated.inputs), stated.row_dtype))
    table, column = (2, len(stated.classes)), (2,)
    shapes = {name: np.shape(output) for name, output in outputs.items()}
    expected = {
        name: table if name in ("scores", "probabilities", "low", "high") else column for name in outputs
    }
    expected["scores" if stated.plain or stated.output == "raw" else "log_joint"] = table
    return tuple(
        f"The file has no output {name} of shape {shape} for 2 rows."
        for name, shape in expected.items()
        if shapes.get(name) != shape
    )

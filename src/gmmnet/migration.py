"""All that gmmnet knows of the files and pickles that earlier releases wrote.

Old pickles name private classes, and `pickle.loads` looks for those before any `__setstate__` runs. So
`RetiredModules` serves the modules that are gone. One rule keeps such hooks out of live code: a class that
old pickles name keeps its module and name, or else its whole module is retired here.

Nothing of gmmnet's is imported at the top, because `import gmmnet` loads this file.
"""

import json
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Their classes live on, with the same attributes.
_MOVED = {
    "gmmnet.activations": "gmmnet.network.activations",
    "gmmnet.blanks": "gmmnet.network.blanks",
    "gmmnet.certificate": "gmmnet.network.certificate",
    "gmmnet.errors": "gmmnet.base.errors",
    "gmmnet.factors": "gmmnet.base.factors",
    "gmmnet.layer": "gmmnet.network.layer",
    "gmmnet.level_tables": "gmmnet.columns.level_tables",
}
# Their classes are gone or have changed, so each name in them is a class that only keeps what it is given.
_RETIRED = {
    "gmmnet.estimators.base",
    *(f"gmmnet.fitting.{name}" for name in ("census", "em", "families", "low_rank", "partial", "recipe")),
    *(f"gmmnet.fitting.{name}" for name in ("reservoir", "scaling", "statistics", "survey")),
    *(f"gmmnet.fitting.{name}" for name in ("clustering", "clustering.recipe", "columns", "columns.encoder")),
}
_RENAMED = {"Clustering": "Fit", "Digest": "StreamSummary", "_Pending": "Pending"}
TYPE_KEY = "__type__"  # in the plain form of what an estimator has learnt


class _Relic:
    def __new__(cls, *arguments: Any) -> "_Relic":
        relic = super().__new__(cls)
        if arguments:  # only `Lookup` was a named tuple
            vars(relic).update(zip(("keys", "codes"), arguments, strict=True))
        return relic


class RetiredModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_served = name in _MOVED or name in _RETIRED
        return ModuleSpec(name, self, is_package=True) if is_served else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            if home := _MOVED.get(module.__name__):
                return getattr(import_module(home), name)
            return type(name, (_Relic,), {})

        vars(module)["__getattr__"] = find


def upgrade_description(description: dict[str, Any]) -> dict[str, Any]:
    """The description of a model file or a pickled model, of any format, as today's."""
    if description["format"] >= 3:
        return description
    is_mixture = description["model"] == "mixture"
    upgraded = description | _header_fields(description, description["labels" if is_mixture else "classes"])
    if (certificate := description.get("certificate")) and certificate["type"] == "mixture":
        certificate = {"float64_rows": False} | certificate
    if certificate:
        upgraded["certificate"] = certificate | {"crossable_knots": False}  # the network works it out again
    return upgraded


def upgrade_arguments(state: dict[str, Any]) -> dict[str, Any]:
    """A model's arguments, from a pickled state that has no version."""
    if "_layers" in state:  # the first release pickled a network's attributes
        state = {name.lstrip("_"): value for name, value in state.items()}
        state["metadata"] = json.loads(state["metadata"])
    return state | _header_fields(state, state["labels" if "labels" in state else "classes"])


def _header_fields(old: dict[str, Any], labels: Any) -> dict[str, Any]:
    """Those that formats 1 and 2 lacked or held otherwise. They did not record the kind, so it is guessed."""
    metadata = dict(old["metadata"])
    is_clustered = metadata.pop("clustered", None) is True
    described, table = old.get("described"), metadata.get("table")
    if isinstance(table, dict) and isinstance(table.get("missing"), list | tuple) and table["missing"]:
        blanking = {"declared": [*table["missing"]], "codes": [], "fences": []}
        described = (described or {"levels": [], "warps": [], "marked": []}) | {"blanking": blanking}
    return {
        "kind_of_model": "clusters" if is_clustered else "density" if set(labels) == {0} else "classifier",
        "metadata": metadata,
        "described": described,
        "class_thresholds": old.get("class_thresholds"),
        "costs": None,
        "profile": None,
    }


def upgrade_estimator(state: dict[str, Any], estimator: Any) -> dict[str, Any]:
    """An estimator's attributes in the form that `fitting/state.py` reads, from an unversioned state."""
    attributes = type(estimator)().get_params() | mapped(_plain, state)
    if type(estimator).__name__ == "MixtureDensity":
        attributes = {name: value for name, value in attributes.items() if name not in ("tune", "priors")}
    return attributes


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """A dictionary, list or tuple with the function applied to each item. Anything else is left as it is."""
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value


def _plain(old: Any) -> Any:
    name, home = type(old).__name__, type(old).__module__
    if name.endswith("Family") and home.startswith("gmmnet."):
        return {TYPE_KEY: "Family", "name": old.name}
    if name == "Columns" and home.startswith("gmmnet."):
        return _plain_columns(**vars(old))
    if not (isinstance(old, _Relic) or home.startswith("gmmnet.fitting.")):
        return mapped(_plain, old)
    fields = mapped(_plain, vars(old))
    upgrade = {"Fit": _fit, "Clustering": _clustering, "_Pending": _pending}.get(name)
    return {TYPE_KEY: _RENAMED.get(name, name), **(upgrade(fields) if upgrade else fields)}


def _plain_columns(
    width: int, names: Any = None, levels: Any = None, warps: Any = (), marked: Any = (), **_cached: Any
) -> dict[str, Any]:
    described = {
        "levels": [
            {"column": index, "values": [*each.values], "pooled": [*vars(each)["pooled"]]}
            for index, each in (levels or {}).items()
        ],
        "warps": [{"knots": warp.knots.tolist(), "heights": warp.heights.tolist()} for warp in warps],
        "marked": [*marked],
    }
    return {TYPE_KEY: "Columns", "width": width, "names": names, "described": described}


def _fit(old: dict[str, Any]) -> dict[str, Any]:
    """It kept in the mixture's record what are now its own fields."""
    mixture, scaling = old["mixture"], old["state"]["scaling"]
    record, width = mixture.metadata["fit"], mixture.header.columns.width
    if "encoder" not in scaling:  # the first release took every column as a number, in the order given
        columns = _plain_columns(width, mixture.columns)
        scaling["order"] = scaling["varying"].nonzero()[0]
        scaling["encoder"] = {
            TYPE_KEY: "Encoder",
            "source": columns,
            "columns": columns,
            "kept": [*range(width)],
        }
    blank = record.get("blank_columns", ())
    return (
        old
        | {name: old["state"][name] for name in ("scaling", "statistics", "prior")}
        | {
            "census": {
                TYPE_KEY: "Census",
                **{name: record[name] for name in ("rows", "unlabelled_rows", "missing_cells")},
            },
            "blank_columns": tuple(
                index for index in range(width) if mixture.header.columns.name(index) in blank
            ),
            "contamination": record["contamination"],
            "requested_family": record.get("device", {}).get("asked_for", mixture.covariance_type),
            "search": record["clusters"]["scores"] if "clusters" in record else record["search"],
        }
    )


def _clustering(old: dict[str, Any]) -> dict[str, Any]:
    """It kept only its encoder, so its units are taken to be the user's."""
    import numpy as np

    columns, record = old["mixture"].header.columns, old["mixture"].metadata["fit"]
    unmodelled = [*record["constant_columns"], *record["blank_columns"]]
    varying = np.array([columns.name(index) not in unmodelled for index in columns.numeric], bool)
    units = {"centres": np.zeros(len(varying)), "scales": np.ones(len(varying))}
    scaling = {
        TYPE_KEY: "Scaling",
        **units,
        "varying": varying,
        "order": varying.nonzero()[0],
        "encoder": old["encoder"],
    }
    return _fit(old | {"state": {"scaling": scaling, "statistics": None, "prior": None}})


def _pending(old: dict[str, Any]) -> dict[str, Any]:
    survey = old["digest"]["survey"]
    if "columns" in old:  # the first release kept the names here
        survey |= {"columns": _plain_columns(len(survey["lowest"]), old["columns"]), "words": {}}
    kind = "density" if survey["is_density"] else "classifier"
    return old | {"summary": old["digest"], "kind": kind, "fitted": [old["fit"]] if "fit" in old else []}

"""All that gmmnet knows of the files and pickles that earlier releases wrote.

Old pickles name private classes, and `pickle.loads` looks for those before any `__setstate__` runs. So
`RetiredModules` serves the modules that are gone. One rule keeps such hooks out of live code: a class that
old pickles name keeps its module and name, or else its whole module is retired here.

Nothing of gmmnet's is imported at the top, because `import gmmnet` loads this file.
"""

import json
from collections.abc import Callable, Iterable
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
_RARE = "(rare)"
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


def upgrade_plain(
    description: dict[str, Any], tensors: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The description and the tensors of a model file or a pickled model, of any format, as today's."""
    if description["format"] >= 3:
        return description, tensors
    is_mixture = description["model"] == "mixture"
    upgraded = description | _header_fields(description, description["labels" if is_mixture else "classes"])
    if (certificate := description.get("certificate")) and certificate["type"] == "mixture":
        certificate = {"float64_rows": False} | certificate
    if certificate:
        upgraded["certificate"] = certificate | {"crossable_knots": False}  # the network works it out again
    if untuned := description.get("untuned"):
        upgraded["untuned"] = untuned | {"described": _without_pooled(untuned["described"])}
    old, tensors = _OldLevels(description.get("described")), dict(tensors)
    for name, tensor in tensors.items():
        if name.endswith("log_levels"):
            tensors[name] = old.tables(tensor)
        elif name == "integers.components.costs":
            tensors[name] = old.costs(tensor)
        elif old.pools and name == "layers.0.bias":
            tensors[name] = old.hinge_biases(tensor)
        elif old.pools and name.startswith("layers.1.") and name.endswith(".indices"):
            tensors[name] = old.neighbours(tensor)
    return upgraded, tensors


def upgrade_arguments(state: dict[str, Any]) -> dict[str, Any]:
    """A model's arguments, from a pickled state that has no version."""
    if "_layers" in state:  # the first release pickled a network's attributes
        state = {name.lstrip("_"): value for name, value in state.items()}
        state["metadata"] = json.loads(state["metadata"])
    old = _OldLevels(state.get("described"))
    state = state | _header_fields(state, state["labels" if "labels" in state else "classes"])
    if state.get("log_levels") is not None:
        state["log_levels"] = old.tables(state["log_levels"])
    if (untuned := state.get("untuned")) and "log_levels" in untuned:
        own = {
            "described": _without_pooled(untuned["described"]),
            "log_levels": old.tables(untuned["log_levels"]),
        }
        state["untuned"] = untuned | own
    # The parts have only just been unpickled, so nothing else holds them yet.
    if components := state.get("components"):
        vars(components)["costs"] = old.costs(components.costs)
    elif old.pools and (layers := state.get("layers")):
        first = layers[1].factors[0]  # beside any ramps, the codes' branch comes last
        gather = first.branches[-1][0] if hasattr(first, "branches") else first
        vars(gather)["indices"] = old.neighbours(gather.indices)
        vars(layers[0])["bias"] = old.hinge_biases(layers[0].bias)
    return state


class _OldLevels:
    """Format 2 listed a column's rare values, and gave them the code of a level called "(rare)".

    That level is now the other level, of code -1, so the values keep their scores though their text is gone.
    Where there was none, -1 still adds nothing to a score.
    """

    def __init__(self, described: dict[str, Any] | None) -> None:
        entries = described["levels"] if described else ()
        self.sizes = [len(entry["values"]) for entry in entries]
        self.rare = [entry["values"].index(_RARE) if _pools(entry) else None for entry in entries]
        self.pools = any(rare is not None for rare in self.rare)

    def tables(self, table: Any, columns: Iterable[int] | None = None) -> Any:
        """(k, L), with the other level moved to the end of its column. The marks' `columns` count last."""
        order: list[int] = []
        for column in range(len(self.sizes)) if columns is None else columns:
            size, rare = (self.sizes[column], self.rare[column]) if column < len(self.sizes) else (2, None)
            order += [len(order) + code for code in sorted(range(size), key=lambda code: code == rare)]
        return table[:, [*order, *range(len(order), table.shape[1])]]

    def costs(self, costs: Any) -> Any:
        """An integer network's, in which each column now starts with the other level."""
        import numpy as np

        order, first = [], 0
        for size, rare in zip(self.sizes, self.rare, strict=True):
            order += [
                -1 if rare is None else first + rare,
                *(first + code for code in range(size) if code != rare),
            ]
            first += size
        return np.pad(costs, ((0, 0), (0, 1)))[:, np.array(order, int)]

    def hinge_biases(self, biases: Any) -> Any:
        """The first layer ends in each column's hinges, which must now start from a code one lower."""
        shifts = [
            rare is not None
            for size, rare in zip(self.sizes, self.rare, strict=True)
            for _ in range(size + 1)
        ]
        biases = biases.copy()
        biases[len(biases) - len(shifts) :] += shifts
        return biases

    def neighbours(self, indices: Any) -> Any:
        """The two hinges that make each one-hot unit of the second layer."""
        order: list[int] = []
        for size, rare in zip(self.sizes, self.rare, strict=True):
            order += [len(order) + code + (rare is not None) for code in _new_codes(size, rare)]
        return indices.reshape(-1, 2)[order].ravel()


def _pools(entry: dict[str, Any]) -> bool:
    return bool(entry["pooled"]) and len(entry["values"]) > 1


def _new_codes(size: int, rare: int | None) -> list[int]:
    return [-1 if code == rare else code - (rare is not None and code > rare) for code in range(size)]


def _without_pooled(described: dict[str, Any] | None) -> dict[str, Any] | None:
    """A column whose only level is "(rare)" keeps it as a word, since it says nothing either way."""
    return described and described | {
        "levels": [
            {
                "column": entry["column"],
                "values": [value for value in entry["values"] if value != _RARE or not _pools(entry)],
                "pools": _pools(entry),
            }
            for entry in described["levels"]
        ]
    }


def _header_fields(old: dict[str, Any], labels: Any) -> dict[str, Any]:
    """Those that formats 1 and 2 lacked or held otherwise. They did not record the kind, so it is guessed."""
    metadata = dict(old["metadata"])
    is_clustered = metadata.pop("clustered", None) is True
    if isinstance(fit := metadata.get("fit"), dict) and isinstance(cells := fit.get("wild_cells"), list):
        unquoted = [{key: cell[key] for key in cell if key != "value"} for cell in cells]
        metadata["fit"] = fit | {"wild_cells": unquoted}
    described, table = _without_pooled(old.get("described")), metadata.get("table")
    if isinstance(table, dict) and isinstance(table.get("missing"), list | tuple) and table["missing"]:
        blanking = {"declared": [*table["missing"]], "codes": [], "fences": []}
        described = (described or {"levels": [], "warps": [], "marked": []}) | {"blanking": blanking}
    return {
        "kind_of_model": "clusters" if is_clustered else "density" if set(labels) == {0} else "classifier",
        "metadata": metadata,
        "described": described,
        "class_thresholds": old.get("class_thresholds"),
        "threshold_curve": None,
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
    if name == "Encoder":
        fields = _encoder(fields, old.columns)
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
    return {TYPE_KEY: "Columns", "width": width, "names": names, "described": _without_pooled(described)}


def _encoder(old: dict[str, Any], columns: Any) -> dict[str, Any]:
    """Its lookups lose the rare values' fingerprints. `_fit` needs the old levels, and drops them."""
    import numpy as np

    entries = [{"values": [*each.values], "pooled": vars(each)["pooled"]} for each in columns.levels.values()]
    levels, lookups = _OldLevels({"levels": entries}), {}
    for (index, lookup), entry, rare in zip(old["lookups"].items(), entries, levels.rare, strict=True):
        values, codes = entry["values"], lookup["codes"].astype(int)
        kept = [not entry["pooled"] or values[code] != _RARE for code in codes]
        pairs = lookup["keys"][kept], np.array(_new_codes(len(values), rare), float)[codes[kept]]
        keys, codes = pairs if any(kept) else (np.zeros(1), -np.ones(1))  # a lookup needs one key
        lookups[index] = lookup | {"keys": keys, "codes": codes}
    return old | {"lookups": lookups, "old_levels": levels}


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
    if (levels := scaling["encoder"].pop("old_levels", None)) and levels.pools and old["state"]["statistics"]:
        statistics, numbers = old["state"]["statistics"], len(scaling["varying"])
        in_order = [at - numbers for at in scaling["order"] if at >= numbers]
        statistics["levels"] = levels.tables(statistics["levels"], in_order)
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

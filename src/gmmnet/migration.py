"""All that gmmnet knows of the files and pickles that earlier releases wrote.

Old pickles name private classes, and `pickle.loads` looks for those before any `__setstate__` runs. So
`RetiredModules` serves the modules that are gone. One rule keeps such hooks out of live code: a class that
old pickles name keeps its module and name, or else its whole module is retired here.

Nothing of gmmnet's is imported at the top, because `import gmmnet` loads this file.
"""

import json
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
_RETIRED: set[str] = set()


class RetiredModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_served = name in _MOVED or name in _RETIRED
        return ModuleSpec(name, self, is_package=True) if is_served else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = _MOVED[module.__name__]
        vars(module)["__getattr__"] = lambda name: getattr(import_module(home), name)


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

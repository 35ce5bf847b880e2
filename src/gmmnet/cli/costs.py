"""The option --cost, which several subcommands share, and how it and --contamination change a model."""

from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gmmnet.base.errors import RefusalError

if TYPE_CHECKING:
    from gmmnet.header import HasHeader

Costed = TypeVar("Costed", bound="HasHeader")

CostOption = Annotated[
    list[str] | None,
    typer.Option(
        "--cost", metavar="LABEL=C", help="The cost of missing a class, 1 where not given. May be repeated."
    ),
]


def by_label(given: list[str] | None) -> dict[str, float]:
    costs: dict[str, float] = {}
    for text in given or ():
        label, _, cost = text.rpartition("=")  # a label such as <=50K has a sign of its own
        if label in costs:
            raise RefusalError(f"--cost names the class {label!r} twice. Give it once.")
        try:
            costs[label] = float(cost if label else "")
        except ValueError:
            raise RefusalError(f"--cost must be a label and a number, as in yes=5, not {text!r}.") from None
    return costs


def applied(model: Costed, given: list[str] | None, contamination: float | None) -> Costed:
    """Each option replaces what the model has. Without it, that stays."""
    model = model if contamination is None else model.with_contamination(contamination)
    return model.with_costs(by_label(given)) if given else model

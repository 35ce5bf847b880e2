"""Whether a classifier does better on a table than a baseline that reads no column."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from gmmnet.report.wording import percent

if TYPE_CHECKING:
    from gmmnet.report.evaluation import Evaluation

_FEWEST_ROWS = 30  # to call a model useless
_Z_ONE_SIDED = 1.645  # 95%
_LEAST_LOSS_GAIN = 0.02  # as a share of the baseline's log-loss
_LEAST_ROC_AREA = 0.6  # the least that the area must surely be, for the order of the rows to be worth having
_VERDICTS = {
    "useful": "The model beats the baseline.",
    "unsure": "These rows are too few, or too alike, to show that the model beats the baseline.",
    "ranks": "The model's labels are not clearly better than the baseline's.",
    "useless": "The model is no use on this table.",
}


@dataclass(frozen=True)
class Baseline:
    """It gives every row the same label, the cheapest, and the classes' shares of the table as probabilities.

    No rule that ignores the columns does better on that table, whatever priors the model was given.
    """

    answer: int  # a class index
    error: float
    balanced_error: float
    log_loss: float
    cost: float  # for each row; the error, unless the model has costs

    @staticmethod
    def of(sizes: np.ndarray, unseen: int, costs: np.ndarray) -> "Baseline":
        """From (c,) rows in each class, and the count of those whose label is no class."""
        answer, shares = int((sizes * costs).argmax()), sizes[sizes > 0] / sizes.sum()
        return Baseline(
            answer,
            error=float(1 - sizes[answer] / (sizes.sum() + unseen)),
            balanced_error=1 - 1 / len(shares),
            log_loss=float(shares @ np.log(1 / shares)),
            cost=float((sizes @ costs - sizes[answer] * costs[answer]) / sizes.sum()),
        )


def worth(
    confusion: np.ndarray, costs: np.ndarray, baseline: Baseline, log_loss: float | None, area: float | None
) -> Literal["useful", "unsure", "ranks", "useless"]:
    """Where the labels do not beat the baseline's, the probabilities may still rank the rows."""
    sizes = confusion.sum(axis=1)
    # Only the rows that one of the two gets right and the other wrong count, as in McNemar's test.
    leads = confusion.diagonal() - sizes * (np.arange(len(sizes)) == baseline.answer)
    if leads @ costs > _Z_ONE_SIDED * math.sqrt(np.abs(leads) @ costs**2):
        return "useful"
    if sizes.sum() < _FEWEST_ROWS or np.count_nonzero(sizes) < 2:
        return "unsure"
    if log_loss is None or area is None:
        return "useless"
    # The deviation of the area under chance, from the Mann-Whitney test.
    noise = math.sqrt((1 / sizes.max() + 1 / (sizes.sum() - sizes.max())) / 12)
    is_beyond_chance = area - _Z_ONE_SIDED * noise > 0.5
    has_lower_loss = log_loss < (1 - _LEAST_LOSS_GAIN) * baseline.log_loss
    is_telling = area - _Z_ONE_SIDED * noise > _LEAST_ROC_AREA
    return "ranks" if is_telling or (has_lower_loss and is_beyond_chance) else "useless"


def in_words(totals: "Evaluation", spell: Callable[[object], str]) -> tuple[str, str]:
    """A verdict, and the figures behind it. `spell` makes a label safe to show."""
    baseline, confusion = totals.baseline, totals.confusion
    assert baseline
    always = f"Always answering {spell(totals.classes[baseline.answer].item())}"
    if totals.cost is None:
        facts = [
            f"It is wrong on {percent(totals.error)} of the rows.",
            f"{always} would be wrong on {percent(baseline.error)}.",
        ]
    else:
        facts = [f"Its mistakes cost {totals.cost:.3g} a row. {always} would cost {baseline.cost:.3g}."]
    if gains := totals.gains:
        found, members = confusion[gains.index, gains.index], confusion[gains.index].sum()
        alarms, label = confusion[:, gains.index].sum() - found, spell(totals.classes[gains.index].item())
        facts.append(
            f"It finds {found:,} of the {members:,} rows labelled {label}, "
            f"with {alarms:,} false alarm{'s' * int(alarms != 1)}."
        )
    if totals.worth == "ranks":
        remedy = ", or say what missing each class costs (--cost)" if totals.cost is None else ""
        facts.append(f"Its probabilities do rank the rows, so go by those{remedy}.")
    return _VERDICTS[str(totals.worth)], " ".join(facts)

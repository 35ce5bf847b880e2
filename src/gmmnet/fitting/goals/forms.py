"""The families and ranks that a classifier or a density tries."""

from collections.abc import Iterator

from gmmnet.base import limits
from gmmnet.covariance import FAMILIES, LOW_RANK, Family
from gmmnet.fitting.goals.ladder import count_ladder
from gmmnet.fitting.prepare.prepared import Prepared, check_size
from gmmnet.fitting.settings import is_auto
from gmmnet.fitting.values import Candidate

# Whole matrices are tried beside low rank where a pass takes few multiplications, or rows are ample.
_CHEAP_WORK, _AMPLE_ROWS = 5e8, 4  # the second for each column
_CHEAPER_FAMILIES = ("tied", "diag")  # than "full"
_RANKS, _COLUMNS_PER_RANK = (2, 8, 32), 8
_MOST_CHEAP_COMPONENTS = 64  # in a class: it takes more of them to follow its shape


def candidates(data: Prepared, whole_margin: float) -> Iterator[Candidate]:
    """Low rank stands unless whole matrices, where they have a chance, beat it by `whole_margin`."""
    settings, width = data.settings, len(data.scaling.modelled)
    is_integer = settings.device_dtype.startswith("int")
    # A size must be known before its model is searched, and an integer network holds whole matrices.
    is_rank_open = is_auto(settings.rank) and settings.max_bytes is None and not is_integer
    if not settings.is_low_rank(width) or (is_auto(settings.rank) and not is_rank_open):
        yield _candidate(data, data.family)
    elif not is_rank_open:
        yield _candidate(data, LOW_RANK, int(settings.rank or 0))
    else:
        yield _candidate(data, LOW_RANK)
        if _may_hold_whole_matrices(data):
            yield _candidate(data, data.family, margin=whole_margin)
    # A user who names a rank, or another family than the default, gets that.
    if (
        settings.max_bytes
        and width
        and settings.covariance_type == "full"
        and settings.rank in ("auto", None)
    ):
        if is_auto(settings.rank) and not is_integer:
            yield from (
                _candidate(data, LOW_RANK, rank) for rank in _RANKS if _COLUMNS_PER_RANK * rank <= width
            )
        for name in _CHEAPER_FAMILIES:
            yield _candidate(data, FAMILIES[name], most=_MOST_CHEAP_COMPONENTS)


def _candidate(
    data: Prepared, family: Family, rank: int | None = None, margin: float = 0.0, most: int | None = None
) -> Candidate:
    classes, counts = len(data.classes), data.settings.component_counts(data.classes)
    check_size(family, classes, classes if counts is None else int(counts.sum()), len(data.shapes), rank or 0)
    bare = Candidate(data.in_family(family), counts, rank=rank)
    return Candidate(
        bare.data, counts, count_ladder(bare, data.settings.max_components or most), rank, margin
    )


def _may_hold_whole_matrices(data: Prepared) -> bool:
    rows, width = data.class_rows, len(data.scaling.modelled)
    is_cheap = rows.sum() * len(rows) * width**2 * (1 + data.blanks_in_a_row / 4) <= _CHEAP_WORK
    pairs = rows.mean() * (1 - data.blanks_in_a_row / width) ** 2  # the rows that have both of two columns
    return is_cheap or (pairs >= _AMPLE_ROWS * width and 8 * len(rows) * width**2 <= limits.MAX_MODEL_BYTES)

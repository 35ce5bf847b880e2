"""The compiler's pipeline: check the request, plan, judge the rounding, and only then build."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_number
from gmmnet.compiler import deep_relu, defaults, exact, relu, smooth, staircase
from gmmnet.compiler.arithmetic import FLOAT32, FLOAT32_ROWS, FLOAT64, Arithmetic
from gmmnet.compiler.budget import LARGEST_WORKING_DELTA
from gmmnet.compiler.integer.build import integer_network
from gmmnet.compiler.marginals import blank_tables
from gmmnet.compiler.plan import Construction, Specification
from gmmnet.compiler.ruling import Ruling, judge
from gmmnet.covariance import LOW_RANK
from gmmnet.integer.network import INTEGER_DTYPES, IntegerNetwork
from gmmnet.mixture import Mixture
from gmmnet.models import as_mixture
from gmmnet.network import Network
from gmmnet.network.certificate import AnyCertificate


@dataclass(frozen=True)
class _Kind:
    construction: Construction
    purpose: str


_KINDS = {
    "exact": _Kind(exact.plans, "The mixture itself, for any runtime that has square and exp."),
    "sigmoid": _Kind(smooth.SIGMOID.plans, "The smallest with one activation: 2n + 1 units a component."),
    "softplus": _Kind(smooth.SOFTPLUS.plans, "As small as sigmoid, with a tail that runtimes compute well."),
    "tanh": _Kind(smooth.TANH.plans, "For runtimes that have only tanh. It suits few columns."),
    "relu": _Kind(relu.plans, "Two piecewise-linear hidden layers, for solvers and verifiers."),
    "deep-relu": _Kind(deep_relu.plans, "ReLU alone, giving log-scores. It never underflows."),
    "staircase": _Kind(staircase.LOGISTIC.plans, "The network of the paper's Theorem 1, for comparison."),
}
NETWORK_KINDS = tuple(_KINDS)

# Every number of two digits, so that a suggestion is printed just as it was tried.
_ROUND_DELTAS = [float(f"{digits}e{exponent}") for exponent in range(-17, -1) for digits in range(10, 100)]

_ONLY_EXACT = "Only the exact network runs in {}. Use that, or compile {} in float32 or float64."
_TRIAL_ROWS, _USUAL_SHARE = 500, 0.9  # an integer network that certifies fewer of them is announced

_notify = logging.getLogger("gmmnet").info


@dataclass(frozen=True)
class Option:
    """What `compile` would give for one kind of network. If it would refuse, `refusal` is its message."""

    kind: str
    purpose: str  # one sentence on when to choose it
    hidden_units: tuple[int, ...] | None = None
    parameters: int | None = None
    bytes: int | None = None  # of the weights and biases
    dtype: str | None = None
    certificate: AnyCertificate | None = None
    refusal: str | None = None

    @property
    def rounding(self) -> str | None:
        return self.certificate.rounding if self.certificate else None


def compile(
    mixture: Any,
    network: str = "exact",
    delta: float = 0.05,
    q: float = 0.01,
    dtype: DTypeLike | None = None,
    blanks: int | Literal["auto"] = "auto",
) -> Network:
    """Write down a network whose class scores are within a factor 1 ± delta of the mixture's.

    That holds wherever a score is above the certificate's threshold, as it is for all but a share `q` of
    the mixture's own rows. `network` is "exact", "sigmoid", "softplus", "tanh", "relu", "deep-relu" or
    "staircase". For "exact", `delta` is only a ceiling, and the certificate gives the rounding bound.
    Without a `dtype`, "exact" has the fit's, if there was one. Or else the network is float32 if that can
    keep the promise for float64 rows and certify nearly all of a fit's, and otherwise float64.
    With "int16" or "int8", "exact" runs in whole
    numbers, and bounds its error row by row in place of `delta` and `q`. In floats, it marginalises up to
    `blanks` blank numbers a row: by default, as many as any training row had.

    `mixture` may be a fitted estimator, or a pipeline of scalers and one. A request that cannot hold is
    refused, with the precision, delta or network that would.
    """
    return compile_within(mixture, network, delta, q, dtype, blanks)


def compile_within(
    model: Any,
    kind: str = "exact",
    delta: float = 0.05,
    q: float = 0.01,
    dtype: DTypeLike | None = None,
    blanks: int | Literal["auto"] = "auto",
    float64_barred: str = "",
    takes_integers: bool = True,
) -> Network:
    """As `compile`, for a destination that may not take float64, or integers."""
    mixture, is_exact = as_mixture(model), _checked_kind(kind) == "exact"
    is_auto = isinstance(blanks, str) and blanks == "auto"
    asked: Any = 0 if is_auto else blanks
    if dtype is None and is_exact and (fitted := defaults.fitted_dtype(mixture)):
        if fitted in INTEGER_DTYPES:
            dtype = fitted if takes_integers and not asked else None
        elif fitted == "float32" or not float64_barred:
            dtype = fitted
    whole = _integer_dtype(dtype)
    request_for = partial(Request.of, mixture, delta, q, None if whole else dtype, float64_barred)
    request = request_for(asked)
    if whole and not is_exact:
        raise RefusalError(_ONLY_EXACT.format(whole, kind))
    if asked and (whole or not is_exact):
        raise RefusalError(
            f"Only the exact network in floats can marginalise blanks, not {kind} in {whole or 'any type'}. "
            "Use that, or leave out blanks."
        )
    if is_auto and is_exact and not whole:
        request = _with_most_blanks(request_for, defaults.blank_counts(mixture)) or request
    if (whole or request.blanks) and mixture.family is LOW_RANK:
        _notify(
            "A network %s holds whole matrices, so it is larger than this low-rank model's float network.",
            f"in {whole}" if whole else "that marginalises blanks",
        )
    network = _announced_integers(mixture, whole) if whole else request.compile(kind)
    defaults.announce_departures(mixture, network)
    return network


def _with_most_blanks(request_for: Callable[[int], "Request"], counts: Iterable[int]) -> "Request | None":
    with suppress(RefusalError):  # whole matrices may be past the limit on a model's size
        return next((request for request in map(request_for, counts) if request._holds(exact.plans)), None)
    return None


def _announced_integers(mixture: Mixture, whole: str) -> IntegerNetwork:
    network = in_integers(mixture, whole)
    share = network.certified(mixture.sample(_TRIAL_ROWS, random_state=0)[0]).mean()
    if share < _USUAL_SHARE:
        remedy = (
            "Use int16"
            if whole == "int8"
            else "Leave out columns that others nearly determine, subtract any large offset"
        )
        _notify(
            "In %s only about %.0f%% of the mixture's own rows are certified. %s, or use float32.",
            whole,
            100 * share,
            remedy,
        )
    return network


def exact_network(mixture: Mixture, dtype: str) -> Network:
    """As `compile` would give it, but with no notices."""
    if dtype in INTEGER_DTYPES:
        return in_integers(mixture, dtype)
    request = Request.of(mixture, dtype=dtype)
    return request._network("exact", exact.plans, request._ruling(exact.plans))


def in_integers(mixture: Mixture, dtype: str) -> IntegerNetwork:
    return integer_network(mixture.with_whole_matrices(), np.dtype(dtype), **_inherited(mixture))


def compare(
    mixture: Any, delta: float = 0.05, q: float = 0.01, dtype: DTypeLike | None = None
) -> list[Option]:
    """The size and precision of every kind of network for this mixture. None of them is built."""
    whole = _integer_dtype(dtype)
    request = Request.of(mixture, delta, q, None if whole else dtype)
    return [
        _integer_option(request.mixture, kind, whole) if whole else request.option(kind) for kind in _KINDS
    ]


def _integer_option(mixture: Mixture, kind: str, dtype: str) -> Option:
    """This one is built, since its bound follows from its weights."""
    option = Option(kind, _KINDS[kind].purpose)
    if kind != "exact":
        return replace(option, refusal=_ONLY_EXACT.format(dtype, kind))
    try:
        network = in_integers(mixture, dtype)
    except RefusalError as refusal:
        return replace(option, refusal=str(refusal))
    size = sum(table.nbytes for table in network.tables.values())
    return Option(
        kind, option.purpose, network.hidden_units, network.parameters, size, dtype, network.certificate
    )


@dataclass(frozen=True, eq=False)
class Request:
    """A caller's checked arguments. The mixture is prepared once for each float type that is tried."""

    mixture: Mixture
    delta: float
    precisions: tuple[Arithmetic, ...]  # to be tried in this order
    problem_in: Callable[[Arithmetic], Specification]
    float64_barred: str = ""  # why the destination cannot take it, if it cannot
    blanks: int = 0

    @staticmethod
    def of(
        model: Any,
        delta: float = 0.05,
        q: float = 0.01,
        dtype: DTypeLike | None = None,
        float64_barred: str = "",
        blanks: int = 0,
    ) -> "Request":
        mixture = as_mixture(model)
        delta, q = checked_fraction(delta, "delta"), checked_fraction(q, "q")
        if isinstance(blanks, bool) or not isinstance(blanks, int | np.integer) or blanks < 0:
            raise RefusalError(f'blanks must be "auto" or a whole number from 0 up, not {blanks!r}.')
        blanks = min(int(blanks), len(mixture.header.columns.numeric))
        mixture = mixture.with_whole_matrices() if blanks else mixture

        @cache
        def problem_in(arithmetic: Arithmetic) -> Specification:
            with np.errstate(all="ignore"):  # extreme units give an infinite bound, and so a refusal
                return Specification.of(mixture, delta, q, arithmetic, blanks)

        precisions = (FLOAT32,) if dtype is None and float64_barred else _checked_precisions(dtype)
        return Request(mixture, delta, precisions, problem_in, float64_barred, blanks)

    def compile(self, kind: str = "exact") -> Network:
        return self.build(kind, _KINDS[_checked_kind(kind)].construction)

    def build(self, kind: str, construction: Construction) -> Network:
        ruling = self._ruling(construction)
        network, arithmetic = self._network(kind, construction, ruling), ruling.problem.arithmetic
        if arithmetic == FLOAT32_ROWS:
            _notify(
                "This certificate covers only rows that are already float32. For float64 rows %s. "
                "Subtract any large offset before fitting, or use float64.",
                self._judge(construction, FLOAT32).obstacle,
            )
        elif arithmetic != self.precisions[0]:
            obstacle = self._judge(construction, self.precisions[0]).obstacle
            _notify("The %s network uses float64. In float32 %s.", kind, obstacle)
        return network

    def _network(self, kind: str, construction: Construction, ruling: Ruling) -> Network:
        plan, arithmetic = ruling.plan, ruling.problem.arithmetic
        if plan is None or ruling.certificate is None:
            raise RefusalError(self._refusal(kind, construction, ruling))
        return Network.of(
            kind=kind,
            centre=ruling.problem.whitening.centre,
            layers=[layer.astype(arithmetic.dtype) for layer in plan.layers()],
            output=plan.output,
            log_scale=plan.log_scale,
            certificate=ruling.certificate,
            blanks=blank_tables(self.mixture, self.blanks, arithmetic.dtype) if self.blanks else None,
            **_inherited(self.mixture),
        )

    def option(self, kind: str) -> Option:
        construction = _KINDS[kind].construction
        ruling = self._ruling(construction)
        plan, certificate, dtype = ruling.plan, ruling.certificate, ruling.problem.arithmetic.dtype
        option = Option(kind, _KINDS[kind].purpose)
        if plan is not None:
            option = replace(option, hidden_units=plan.hidden_units, parameters=plan.parameters)
        if plan is None or certificate is None:
            return replace(option, refusal=self._refusal(kind, construction, ruling))
        return replace(
            option, bytes=plan.parameters * dtype.itemsize, dtype=dtype.name, certificate=certificate
        )

    @property
    def _kinds(self) -> tuple[str, ...]:
        """Those that could do what is asked."""
        return ("exact",) if self.blanks else NETWORK_KINDS

    def _ruling(self, construction: Construction) -> Ruling:
        for arithmetic in self.precisions:
            ruling = self._judge(construction, arithmetic)
            if ruling.certificate:
                break
        return ruling

    def _judge(self, construction: Construction, arithmetic: Arithmetic) -> Ruling:
        ruling = judge(construction, replace(self.problem_in(arithmetic), delta=self.delta))
        is_free = construction is exact.plans and arithmetic == FLOAT32 and FLOAT64 in self.precisions
        return defaults.unless_too_coarse(ruling, self.mixture) if is_free else ruling

    def _holds(self, construction: Construction) -> bool:
        return self._ruling(construction).certificate is not None

    def _refusal(self, kind: str, construction: Construction, ruling: Ruling) -> str:
        """Says what is in the way. Each remedy has been tried, with the rest of the request unchanged."""
        remedies = []
        if not self.float64_barred and self._needs_float64(construction):
            remedies.append("dtype float64")
        if self.precisions == (FLOAT32,) and replace(self, precisions=(FLOAT32_ROWS,))._holds(construction):
            remedies.append("dtype float32, which then covers only rows that are already float32")
        if delta := self._smallest_delta(construction):
            remedies.append(f"delta {delta:g} (the smallest that holds)")
        if others := [name for name in self._kinds if self._holds(_KINDS[name].construction)]:
            remedies.append(f"another network ({', '.join(others)})")
        units = f" of {sum(ruling.plan.hidden_units):,} hidden units" if ruling.plan else ""
        return (
            f"The {kind} network{units} cannot hold delta {self.delta:g} for this mixture in "
            f"{ruling.problem.arithmetic.dtype}: {ruling.obstacle}. "
            + (f"Use {', or '.join(remedies)}." if remedies else self._last_resort())
            + (f" {self.float64_barred}" if self.float64_barred else "")
        )

    def _needs_float64(self, construction: Construction) -> bool:
        return FLOAT64 not in self.precisions and replace(self, precisions=(FLOAT64,))._holds(construction)

    def _smallest_delta(self, construction: Construction) -> float | None:
        larger = [delta for delta in _ROUND_DELTAS if self.delta < delta <= LARGEST_WORKING_DELTA]
        found = bisect_left(larger, True, key=lambda delta: replace(self, delta=delta)._holds(construction))
        return larger[found] if found < len(larger) else None

    def _last_resort(self) -> str:
        """For a request that no single change can mend."""
        in_float64 = replace(self, precisions=(FLOAT64,))
        for kind in self._kinds:
            construction = _KINDS[kind].construction
            delta = (
                self.delta if in_float64._holds(construction) else in_float64._smallest_delta(construction)
            )
            if delta:
                return f"Use network {kind} with dtype float64 and delta {delta:g}."
        return "No network can. Score with the mixture itself, or fit a smaller or better conditioned one."


def _inherited(mixture: Mixture) -> dict[str, Any]:
    """What every network keeps of its mixture."""
    metadata = {key: value for key, value in mixture.metadata.items() if key in ("target", "table")}
    return mixture.header.to_fields() | {"classes": mixture.classes, "metadata": metadata}


def _checked_kind(kind: str) -> str:
    if not isinstance(kind, str) or kind not in _KINDS:
        raise RefusalError(f"network must be one of {', '.join(NETWORK_KINDS)}, not {kind!r}.")
    return kind


def _integer_dtype(dtype: DTypeLike | None) -> str | None:
    with suppress(SyntaxError, TypeError, ValueError):
        if (name := np.dtype(dtype).name) in INTEGER_DTYPES:
            return name
    return None


def checked_fraction(value: float, name: str) -> float:
    if not 0 < finite_number(value, name) < 1:
        raise RefusalError(f"{name} must lie strictly between 0 and 1, not {value!r}.")
    return float(value)


def _checked_precisions(dtype: DTypeLike | None) -> tuple[Arithmetic, ...]:
    if dtype is None:
        return FLOAT32, FLOAT64
    try:
        # A caller who names float32 may have rows that are already in it.
        return {FLOAT32.dtype: (FLOAT32, FLOAT32_ROWS), FLOAT64.dtype: (FLOAT64,)}[np.dtype(dtype)]
    except (KeyError, SyntaxError, TypeError, ValueError) as error:
        raise RefusalError(
            f"dtype must be float32 or float64 (or, for exact, int16 or int8), not {dtype!r}."
        ) from error

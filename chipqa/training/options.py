"""What the user asks of training. Checking it needs no data, so mistakes are refused at once."""

from dataclasses import field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic.dataclasses import dataclass

from chipqa.core.errors import InputError, parameter
from chipqa.core.options import Checked, Names, Text
from chipqa.core.text import printable

MAX_DEGREE = 30  # beyond it, powers of one test cannot be told apart in double precision
DEFAULT_ITERS = 100_000


def _must_be(wanted: str, **bounds: Any) -> Any:
    return Field(description=wanted, **bounds)


_AUTO = BeforeValidator(lambda given: None if str(given).lower() == "auto" else given)
Degree = Annotated[
    int | None, _must_be(f"a whole number from 1 to {MAX_DEGREE}, or auto", ge=1, le=MAX_DEGREE)
]
Lambda = Annotated[float | None, _must_be("a number from 0 to 1e100, or auto", ge=0, le=1e100)]
AboveZero = Annotated[float | None, _must_be("a number above 0", gt=0)]
Sigmas = Annotated[float | None, _must_be("a number above 0, such as 6", gt=0)]
EscapeRate = Annotated[
    float | None, _must_be("a share above 0 and below 1, such as 0.05 for 5%", ge=1e-9, lt=1)
]
Budget = Annotated[float | None, _must_be("a share from 0 to 0.2, such as 0.005", ge=0, le=0.2)]


@dataclass(frozen=True)
class Options(Checked):
    degree: Annotated[Degree, _AUTO] = None  # None asks for a search
    regularization: Annotated[Lambda, _AUTO] = None  # likewise
    l1_ratio: Annotated[float, _must_be("from 0 to 1", ge=0, le=1)] = 0.0
    scale: Annotated[Literal["auto", "none"], _must_be("auto or none")] = "auto"
    solver: Annotated[Literal["newton", "gd"], _must_be("newton or gd")] = "newton"
    alpha: AboveZero = None
    iters: Annotated[int | None, _must_be("from 1 to 10,000,000", ge=1, le=10**7)] = None
    threshold: Annotated[float | None, _must_be("above 0 and below 1", gt=0, lt=1)] = None
    escape_cost: AboveZero = None
    max_escape_rate: EscapeRate = None
    retest_band: Annotated[float, _must_be("at least 0 and below 1", ge=0, lt=1)] = 0.0
    pat: Sigmas = None  # static part average testing
    pat_tests: Names = field(default_factory=list)  # for `pat` and `dpat`; all by default
    screen: Budget = None  # the share of good dies that the wafer step's outliers may cost
    dpat: Sigmas = None  # dynamic part average testing
    unmeasured: Literal["accept", "reject"] | None = None  # None leaves it to the kind of model
    product: Text = None  # None leaves it to the datalogs' part type, or the model's name
    fits_all_tests: bool = False  # where the user named them

    def __post_init__(self) -> None:
        if self.product is not None:
            object.__setattr__(self, "product", printable(self.product.strip()))
            if not self.product:
                raise InputError(f"{parameter('product')} is empty; give the product's name")
        if self.pat_tests and (self.pat, self.dpat) == (None, None):
            raise InputError(
                f"{parameter('pat_tests')} needs {parameter('pat')} or {parameter('dpat')}"
            )
        if self.solver != "gd" and (self.alpha, self.iters) != (None, None):
            raise InputError(
                f"{parameter('alpha')} and {parameter('iters')} steer gradient descent; add "
                f"{parameter('solver', 'gd')}"
            )
        if [self.threshold, self.escape_cost, self.max_escape_rate].count(None) < 2:
            raise InputError(
                f"{parameter('threshold')}, {parameter('escape_cost')} and "
                f"{parameter('max_escape_rate')} each set the threshold; give only one"
            )
        if self.max_escape_rate is None:
            self.check_room_above(self.stated_threshold)

    @property
    def leaves_all_open(self) -> bool:
        """Whether the search is free to choose the tests and the feature map too."""
        asked = self.degree, self.regularization, self.l1_ratio, self.scale, self.solver
        return asked == (None, None, 0.0, "auto", "newton")

    @property
    def asks_for_a_fit(self) -> bool:
        return self.degree is not None or self.regularization is not None

    @property
    def screens_wafers(self) -> bool:
        return self.screen is not None or self.dpat is not None

    @property
    def stated_threshold(self) -> float:
        if self.escape_cost is not None:
            # Accepting risks (1 - p) R, and rejecting risks p: they are equal at this p.
            return self.escape_cost / (1 + self.escape_cost)
        return 0.5 if self.threshold is None else self.threshold

    def check_room_above(self, threshold: float) -> None:
        if threshold + self.retest_band >= 1:
            mend = f"narrow the {parameter('retest_band')} or " if self.retest_band else ""
            raise InputError(
                f"no chip could be accepted at the threshold {threshold:.6g} with a retest band "
                f"of {self.retest_band:g}; {mend}ask for a lower threshold"
            )

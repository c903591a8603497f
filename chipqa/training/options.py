"""What the user asks of training. Checking it needs no data, so mistakes are refused at once."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import inf
from numbers import Integral, Real
from typing import Literal

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import printable

MAX_DEGREE = 30  # beyond it, powers of one test cannot be told apart in double precision
DEFAULT_ITERS = 100_000

_COUNTS = ("degree", "iters")
_CHOICES = {
    "scale": ("auto", "none"),
    "solver": ("newton", "gd"),
    "unmeasured": ("accept", "reject", None),
}


@dataclass(frozen=True)
class Options:
    degree: int | None = None  # None asks for a search
    regularization: float | None = None  # lambda; None asks for a search
    l1_ratio: float = 0.0
    scale: Literal["auto", "none"] = "auto"
    solver: Literal["newton", "gd"] = "newton"
    alpha: float | None = None
    iters: int | None = None
    threshold: float | None = None
    escape_cost: float | None = None
    max_escape_rate: float | None = None
    retest_band: float = 0.0
    pat: float | None = None  # part average testing, in robust standard deviations
    pat_tests: Sequence[str] = ()  # the only tests for `pat` and `dpat`; all by default
    screen: float | None = None  # the share of good dies that the wafer step's outliers may cost
    dpat: float | None = None  # dynamic part average testing, in robust standard deviations
    unmeasured: Literal["accept", "reject"] | None = None  # None leaves it to the kind of model
    product: str | None = None  # None leaves it to the datalogs' part type, or the model's name
    fits_all_tests: bool = False  # where the user named them

    def __post_init__(self) -> None:
        self._check_ranges()
        if self.product is not None:
            object.__setattr__(self, "product", printable(str(self.product).strip()))
            if not self.product:
                raise InputError(f"{parameter('product')} is empty; give the product's name")
        # The version is a hash of the options too, in which 10 and 10.0 would differ.
        for name, value in asdict(self).items():
            if isinstance(value, Real) and name != "fits_all_tests":
                object.__setattr__(self, name, (int if name in _COUNTS else float)(value))  # type: ignore[call-overload]
        names = [self.pat_tests] if isinstance(self.pat_tests, str) else self.pat_tests or ()
        object.__setattr__(self, "pat_tests", list(map(str, names)))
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
        """Whether nothing ties the model to one plain fit, so that it may be a blend."""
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

    def _check_ranges(self) -> None:
        # Each rule is written so that NaN breaks it.
        rules = (
            ("degree", self.degree, lambda x: 1 <= x <= MAX_DEGREE, f"from 1 to {MAX_DEGREE}"),
            ("regularization", self.regularization, lambda x: 0 <= x <= 1e100, "from 0 to 1e100"),
            ("l1_ratio", self.l1_ratio, lambda x: 0 <= x <= 1, "from 0 to 1"),
            ("alpha", self.alpha, lambda x: 0 < x < inf, "a number above 0"),
            ("iters", self.iters, lambda x: 1 <= x <= 10**7, "from 1 to 10,000,000"),
            ("threshold", self.threshold, lambda x: 0 < x < 1, "above 0 and below 1"),
            ("escape_cost", self.escape_cost, lambda x: 0 < x < inf, "a number above 0"),
            (
                "max_escape_rate",
                self.max_escape_rate,
                lambda x: 1e-9 <= x < 1,
                "a share above 0 and below 1, such as 0.05 for 5%",
            ),
            ("pat", self.pat, lambda x: 0 < x < inf, "a number above 0, such as 6"),
            ("dpat", self.dpat, lambda x: 0 < x < inf, "a number above 0, such as 6"),
            (
                "screen",
                self.screen,
                lambda x: 0 <= x <= 0.2,
                "a share from 0 to 0.2, such as 0.005",
            ),
            ("retest_band", self.retest_band, lambda x: 0 <= x < 1, "at least 0 and below 1"),
        )
        for name, value, holds, wanted in rules:
            is_number = isinstance(value, Integral if name in _COUNTS else Real)
            if value is not None and not (is_number and holds(value)):  # type: ignore[no-untyped-call]
                raise InputError(f"{parameter(name)} must be {wanted}, not {value}")
        for name, choices in _CHOICES.items():
            if (choice := getattr(self, name)) not in choices:
                raise InputError(
                    f"{parameter(name)} must be {choices[0]} or {choices[1]}, not {choice}"
                )

"""The limits that a test's records state, which may change from one record to the next."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chipqa.core.arrays import Flags
from chipqa.files.formats.stdf.records import Integers, flags

_ALL_DEFAULTS = 0b0011_1111  # OPT_FLAG, where it is left out
# By field, the bits of OPT_FLAG that mean "as in the first record of this number", and "none".
_FIELDS = {
    "LO_LIMIT": (0x10, 0x40),
    "HI_LIMIT": (0x20, 0x80),
    "LO_SPEC": (0x04, 0),
    "HI_SPEC": (0x08, 0),
}


class StatedLimits:
    """Each test's limits, by field: that of its first record, and the least and greatest."""

    def __init__(self) -> None:
        self._first, self._least, self._greatest = np.empty((3, len(_FIELDS), 0), np.float32)

    def add(
        self, records: pa.RecordBatch, test: Integers, run: Flags, firsts: Integers
    ) -> list[NDArray[np.float32]]:
        """Returns each record's low and high limit: infinite for none, and NaN for the default.

        `firsts` are the records that are the first of their tests.
        """
        self._make_room(int(test.max()))
        options = flags(records, "OPT_FLAG", _ALL_DEFAULTS)
        # A record of a test that was not run can set the defaults, but applies no limit itself.
        idle = np.setdiff1d(np.flatnonzero(~run), firsts, assume_unique=True)
        stated = []
        for n, (name, (default, none)) in enumerate(_FIELDS.items()):
            limits, is_given = np.full(len(records), np.nan, np.float32), options & default == 0
            if records[name].null_count < len(records):
                np.copyto(limits, np.asarray(records[name]), where=is_given)
            limits[options & none > 0] = -np.inf if name.startswith("LO") else np.inf
            self._first[n, test[firsts]] = limits[firsts]
            limits[idle] = np.nan
            if not np.isnan(limits).all():
                new = np.flatnonzero((limits != self._least[n].take(test)) & ~np.isnan(limits))
                new = new[run[new] | np.isfinite(limits[new])]
                np.fmin.at(self._least[n], test[new], limits[new])
                np.fmax.at(self._greatest[n], test[new], limits[new])
            stated.append(limits)
        return stated[:2]

    def widest(self, tests: Sequence[int], default: int) -> tuple[float | None, float | None, bool]:
        """The limits that the tester applied, or else the data sheet's; and whether they vary.

        Where their first records state none, those of the `default` test's first record hold.
        """
        inherits = np.isnan(self._first[:, tests]).all(axis=1)
        inherited = np.where(inherits, self._first[:, default], np.nan)
        least = np.fmin(np.fmin.reduce(self._least[:, tests], axis=1), inherited)
        greatest = np.fmax(np.fmax.reduce(self._greatest[:, tests], axis=1), inherited)
        low, high = (
            next((float(str(limit)) for limit in limits if np.isfinite(limit)), None)
            for limits in (least[::2], greatest[1::2])
        )
        return low, high, bool((least[:2] < greatest[:2]).any())

    def _make_room(self, test: int) -> None:
        if (more := test + 1 - self._least.shape[1]) > 0:
            self._first, self._least, self._greatest = (
                np.pad(each, ((0, 0), (0, more)), constant_values=np.nan)
                for each in (self._first, self._least, self._greatest)
            )

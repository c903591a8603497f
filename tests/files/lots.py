"""A simulated lot with limits, whose tester stops at a chip's first failure."""

import numpy as np

from tests.files.samples import save, to_train

CHIPS = 60
CHIP = np.arange(CHIPS)
FAILS_VREF, FAILS_IDD = CHIP % 12 == 3, CHIP % 12 == 8
BAD = FAILS_VREF | FAILS_IDD
NOISE = np.random.default_rng(0).uniform(size=(3, CHIPS)).round(4)
COLUMNS = {
    "chip_id": (CHIP + 1, "", ""),
    "result": (np.where(BAD, "fail", "pass"), "", ""),
    "vref": ((1.15 + NOISE[0] / 10 + FAILS_VREF).round(5), 1.1, 1.3),
    "idd": (np.where(FAILS_VREF, np.nan, 300 + NOISE[1] + 300 * FAILS_IDD).round(5), 100, 520),
}


def lot(filler=None, **columns):
    """As CSV. A column is its values, or those with its low and high limit; None removes one.

    `filler` is the pair that stands in the rows of limits wherever a column has none.
    """
    cells = []
    for name, column in (COLUMNS | columns).items():
        if column is not None:
            values, *limits = column if isinstance(column, tuple) else (column, "", "")
            limits = filler if filler and limits == ["", ""] and name != "result" else limits
            texts = [str(value).replace("nan", "") for value in np.broadcast_to(values, CHIPS)]
            cells.append([name, *map(str, limits), *texts])
    cells[0][1:3] = "LSL", "USL"
    return "".join(",".join(row) + "\n" for row in zip(*cells, strict=True))


def read_lots(folder, *texts, limits=None, **options):
    paths = [save(folder, text, f"lot{n}.csv") for n, text in enumerate(texts)]
    given = None if limits is None else save(folder, limits, "limits.csv")
    return to_train(paths, limits=given, **options)


def limits_of(chips):
    return {test.name: (test.low_limit, test.high_limit) for test in chips.tests}

"""The reference chips, read without chipqa, and ways to save them."""

import csv
from pathlib import Path

import numpy as np

from chipqa.files.options import ReadOptions
from chipqa.files.reading import read_to_train
from chipqa.training.inputs import usable

INPUTS = Path(__file__).parent / "inputs"
HEADER, *ROWS = csv.reader((INPUTS / "clean.csv").read_text().splitlines())
SCORES = np.array([row[1:3] for row in ROWS], float)
GOOD = np.array([row[3] == "pass" for row in ROWS])


def lines(form):
    """The chips, a line each, by a format string."""
    return "".join(
        form.format(
            n=int(n),
            vref=vref,
            idd=idd,
            vref_de=vref.replace(".", ","),
            idd_de=idd.replace(".", ","),
            result=result,
            good=int(result == "pass"),
            bad=int(result == "fail"),
            bin=1 if result == "pass" else 2 + int(n) % 3,
            site=int(n) % 4,
            scrambled=int(n) * 7919 % 10007,
        )
        + "\n"
        for n, vref, idd, result in ROWS
    )


BODY = lines("{n},{vref},{idd},{result}")
CLEAN = "chip_id,vref,idd,result\n" + BODY


def save(folder, content, name="chips.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def to_train(paths, **options):
    """The chips that training would use."""
    return usable(read_to_train(paths, ReadOptions(**options)))[0]


def read(folder, content, **options):
    return to_train([save(folder, content)], **options)


def names(chips):
    return [test.name for test in chips.tests]


def assert_reference(chips):
    np.testing.assert_array_equal(chips.scores, SCORES)
    np.testing.assert_array_equal(chips.good, GOOD)

"""Wafer maps, as images of one pixel a die, so that their size does not grow with the dies."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.image import imsave

from chipqa.core.arrays import Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.text import counted
from chipqa.training.report.markup import Html, fill, image, joined, legend, section
from chipqa.training.report.results import RESULT_COLOURS, RESULT_NAMES

_MOST_WAFERS = 25  # a lot
_MOST_PIXELS = 300  # along a side; beyond it, dies share a pixel
_WIDEST_GAP = 5  # in dies, so that one stray coordinate cannot shrink the wafer to a dot
_MOST_OBLONG_DIE = 3  # a map more oblong than this is of a strip, and not of a round wafer


def wafer_sections(chips: Chips, results: Indices, how: str, unmeasured: int) -> Iterator[Html]:
    """None without coordinates."""
    x, y = (chips.identity[axis].numbers() for axis in "xy")
    placed = np.flatnonzero(np.isfinite(x + y))
    if not len(placed) or not (np.ptp(x[placed]) or np.ptp(y[placed])):
        return
    fields = (
        ("lot", "wafer")
        if chips.identity["wafer"].given[placed].all()
        else ("lot", "wafer", "datalog")
    )
    wafer = np.unique(chips.identity.numbered_by(*fields)[placed], return_inverse=True)[1]
    yields = np.bincount(wafer, chips.good[placed]) / np.bincount(wafer)
    columns, rows = _pixels(x[placed]), _pixels(y[placed])

    # What all the wafers share, such as their lot, is said once.
    shared = [field for field in fields if not np.ptp(chips.identity.numbered_by(field)[placed])]
    named_by = [field for field in fields if field not in shared]
    cards = []
    for number in np.sort(np.argsort(yields, kind="stable")[:_MOST_WAFERS]):
        own = wafer == number
        dies = np.full((rows.max() + 1, columns.max() + 1), -1)
        np.maximum.at(dies, (rows[own], columns[own]), results[placed[own]])
        detail = f"{yields[number]:.1%} good of {own.sum():,}"
        cards.append(_card(_name(chips, named_by, placed[own][0]), detail, dies))

    caption = f"{how} The x coordinate grows to the right, and y downward."
    if of_all := _name(chips, shared, placed[0]):
        caption = f"Of {of_all}. {caption}"
    if len(yields) > _MOST_WAFERS:
        caption = f"The {_MOST_WAFERS} wafers of lowest yield, of {len(yields):,}. {caption}"
    if unplaced := len(x) - len(placed):
        caption += f" Not drawn, for want of coordinates: {counted(unplaced, 'chip')}."
    if unmeasured:
        caption += f" Not drawn, for want of any score: {counted(unmeasured, 'chip')}."
    key = legend(zip(RESULT_COLOURS, RESULT_NAMES, strict=True))
    grid = fill('<div class="wafers">{}</div>', joined(cards))
    yield section("Wafer maps", caption, key, grid, wide=True)


def _pixels(coordinates: Floats) -> Indices:
    """Coordinates may count dies or micrometres; their usual step is one die."""
    values, of_chip = np.unique(coordinates, return_inverse=True)
    gaps = np.diff(values)
    steps = np.rint(gaps / np.quantile(gaps, 0.5, method="lower")) if len(gaps) else gaps
    places = np.append(0, steps.clip(1, _WIDEST_GAP).cumsum()).astype(np.intp)
    pixels: Indices = places[of_chip] // (places[-1] // _MOST_PIXELS + 1)
    return pixels


def _name(chips: Chips, fields: list[str], chip: int) -> str:
    values = ((field, chips.identity[field][chip]) for field in fields)
    return ", ".join(f"file {v.name}" if f == "datalog" else f"{f} {v}" for f, v in values if v)


def _card(name: str, detail: str, dies: Indices) -> Html:
    """`dies` are Results by y and x, with -1 for no die."""
    file, (height, width) = BytesIO(), dies.shape
    colours = to_rgba_array([*RESULT_COLOURS, "none"])
    imsave(file, colours[dies], format="png", origin="upper")
    is_round = max(height, width) <= _MOST_OBLONG_DIE * min(height, width)
    return fill(
        '<figure class="{}">{}<figcaption><b>{}</b>{}</figcaption></figure>',
        "round" if is_round else "strip",
        image(f"Wafer map: {name or detail}", "image/png", file.getvalue()),
        name,
        detail,
    )

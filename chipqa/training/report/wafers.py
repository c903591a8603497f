"""Wafer maps, as images of one pixel a die, so that their size does not grow with the dies."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.image import imsave

from chipqa.core.arrays import Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.identity import Geometry
from chipqa.core.text import counted, listed
from chipqa.training.report.markup import Html, fill, image, joined, legend, section
from chipqa.training.report.results import RESULT_COLOURS, RESULT_NAMES, ChipResult
from chipqa.wafer.groups import in_dies

_MOST_WAFERS = 25  # a lot
_MOST_PIXELS = 300  # along a side; beyond it, dies share a pixel
_WIDEST_GAP = 5  # in dies, so that one stray coordinate cannot shrink the wafer to a dot
_MOST_OBLONG_DIE = 3  # a map more oblong than this is of a strip, and not of a round wafer


def wafer_sections(chips: Chips, results: Indices, how: str) -> Iterator[Html]:
    """The section of wafer maps, unless the chips have no coordinates."""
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
    judged = np.bincount(wafer, chips.truth.given[placed]).astype(int)
    yields = np.bincount(wafer, chips.good[placed]) / np.where(judged, judged, np.nan)
    columns, rows = _pixels(x[placed]), _pixels(y[placed])

    # What all the wafers share, such as their lot, is said once.
    shared = [field for field in fields if not np.ptp(chips.identity.numbered_by(field)[placed])]
    named_by = [field for field in fields if field not in shared]
    cards, views = [], dict[str, list[str]]()
    for number in np.sort(np.argsort(yields, kind="stable")[:_MOST_WAFERS]):
        own = wafer == number
        dies = np.full((rows.max() + 1, columns.max() + 1), -1)
        np.maximum.at(dies, (rows[own], columns[own]), results[placed[own]])
        detail = f"{yields[number]:.1%} good of {judged[number]:,}" if judged[number] else ""
        name, geometry = _name(chips, named_by, placed[own][0]), _geometry(chips, placed[own])
        dies = dies[:: -1 if geometry.y_grows == "up" else 1]
        dies = dies[:, :: -1 if geometry.x_grows == "left" else 1]
        cards.append(_card(name, detail or "no verdicts", dies))
        views.setdefault(_view(geometry), []).append(name)

    caption = how
    for view, names in views.items():
        caption += f" On {listed(names, _MOST_WAFERS) if len(views) > 1 else 'every map'}, {view}."
    if of_all := _name(chips, shared, placed[0]):
        caption = f"Of {of_all}. {caption}"
    if len(yields) > _MOST_WAFERS:
        caption = f"The {_MOST_WAFERS} wafers of lowest yield, of {len(yields):,}. {caption}"
    if unplaced := len(x) - len(placed):
        caption += f" Not drawn, for want of coordinates: {counted(unplaced, 'chip')}."
    if unmeasured := int(np.count_nonzero(~chips.measured[placed])):
        caption += (
            f" They include {counted(unmeasured, 'chip')} with no score at all, which the table "
            "of decisions leaves out."
        )
    key = list(zip(RESULT_COLOURS, RESULT_NAMES, strict=True))
    if chips.truth.given.all():
        del key[ChipResult.no_verdict]
    grid = fill('<div class="wafers">{}</div>', joined(cards))
    yield section("Wafer maps", caption, legend(key), grid, wide=True)


def _geometry(chips: Chips, rows: Indices) -> Geometry:
    """A retest's file may not state what the first one did."""
    datalogs = chips.identity["datalog"].take(rows)
    stated = (datalogs.values[code].geometry for code in np.unique(datalogs.codes[datalogs.given]))
    return next((each for each in stated if each.x_grows or each.y_grows), Geometry())


def _view(geometry: Geometry) -> str:
    x, y = geometry.x_grows, geometry.y_grows
    text = f"x grows to the {x or 'right'} and y {y or 'down'}ward"
    text += f", and the flat faces {geometry.flat}" if geometry.flat else ""
    if unknown := " or ".join(axis for axis, way in (("x", x), ("y", y)) if not way):
        text += f"; the files do not say which way {unknown} grows, so it may be mirrored"
    return text


def _pixels(coordinates: Floats) -> Indices:
    values, of_chip = np.unique(in_dies(coordinates), return_inverse=True)
    places = np.append(0, np.diff(values).clip(1, _WIDEST_GAP).cumsum())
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

"""The look that all pictures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from chipqa.training.report.markup import Html, image, section

GOOD, BAD, INK, FAINT = "#1f6fb2", "#d1581b", "#1c2430", "#8b94a1"

_LABEL_WIDTH, _DIGIT_WIDTH = 0.4, 0.08  # in inches: an axis's label with its ticks, and one digit
_BOTTOM, _LINE_HEIGHT = 0.55, 0.17
_TICK_CHARACTERS = 32  # as many as fit along a short axis, with room between the labels
_TICK_MARGIN = 0.03  # of an axis: a label nearer to its end would overhang

_STYLE = {
    "axes.edgecolor": FAINT,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser has fonts for any test's name
    "svg.hashsalt": "chipqa",
    "text.parse_math": False,  # a test may be called $x$
    "xtick.color": "#566070",
    "ytick.color": "#566070",
}


@contextmanager
def house_style() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def figure(width: float = 5.2, height: float = 3.7, right: float = 0.25) -> Figure:
    """Margins are fixed, in inches, since a layout engine would draw everything twice."""
    drawing = Figure(figsize=(width, height))
    drawing.subplots_adjust(None, _BOTTOM / height, 1 - right / width, 1 - 0.3 / height, 0.08)
    return drawing


def round_ticks(low: float, high: float) -> dict[float, str]:
    """Round values with their labels, and fewer of them where the labels are long."""
    margin = _TICK_MARGIN * (high - low)
    for bins in (7, 5, 3):
        values = MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
        shown = [float(value) for value in values if low + margin <= value <= high - margin]
        # A sum of steps may miss 0 by a rounding error.
        ticks = {at: f"{at:.10g}" if abs(at) > 1e-9 * (high - low) else "0" for at in shown}
        if len(ticks) * (1 + max(map(len, ticks.values()), default=0)) <= _TICK_CHARACTERS:
            break
    return ticks


def plot_section(title: str, caption: str, drawing: Figure, wide: bool = False) -> Html:
    axis = drawing.axes[0].yaxis
    labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    left = _LABEL_WIDTH + _DIGIT_WIDTH * max(map(len, labels), default=0)
    left += _LINE_HEIGHT * axis.get_label_text().count("\n")
    bottom = _BOTTOM + _LINE_HEIGHT * max(axes.get_xlabel().count("\n") for axes in drawing.axes)
    drawing.subplots_adjust(left / drawing.get_figwidth(), bottom / drawing.get_figheight())
    file = BytesIO()
    drawing.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return section(title, caption, image(title, "image/svg+xml", file.getvalue()), wide=wide)

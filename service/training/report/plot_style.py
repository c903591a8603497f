"""The look that all pictures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from matplotlib import style
from matplotlib.figure import Figure

GOOD, BAD, INK, FAINT = "#1f6fb2", "#d1581b", "#1c2430", "#8b94a1"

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


def figure(width: float = 5.2, height: float = 3.7, right: float = 0.15) -> Figure:
    """Margins are fixed, in inches, since a layout engine would draw everything twice."""
    drawing = Figure(figsize=(width, height))
    drawing.subplots_adjust(0.75 / width, 0.5 / height, 1 - right / width, 1 - 0.3 / height, 0.08)
    return drawing


def as_svg(drawing: Figure) -> bytes:
    file = BytesIO()
    drawing.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return file.getvalue()

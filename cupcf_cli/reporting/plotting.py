"""The style that all figures share, and the plotting functions that several of them use."""

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cupcf_cli.evaluation.significance import Estimate
from cupcf_cli.text.escaping import escape_control_characters

COLUMN_WIDTH = 3.3
"""The width of one column of a two-column article, in inches."""
PAGE_WIDTH = 6.8
"""The width of both columns, in inches."""
MAX_HEIGHT = 100
PANELS_PER_ROW = 3
LEGEND_ENTRIES_PER_COLUMN = 15

BLUE = "#0072B2"
RED = "#D55E00"
GRAY = "#777777"
_COLORS = ("#000000", BLUE, "#E69F00", "#009E73", "#CC79A7", RED, "#56B4E9", GRAY, "#8C6D31", "#5E3C99", "#B22222")
"""Mostly the Okabe-Ito palette, which is safe for color-blind readers."""
_MARKERS = "os^vDP<>X*hp"
_DASH_PATTERNS = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_RC_PARAMS = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 8,
    "font.size": 7.5,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.handlelength": 3,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # Journals reject the default, Type 3.
    "text.parse_math": False,  # Labels are user input.
}


@dataclass
class Chart:
    """A figure with its caption. The PNG includes the caption, and the PDF leaves it to LaTeX."""

    title: str
    notes: Sequence[str]
    figure: Figure

    @classmethod
    def from_size(cls, title: str, notes: Sequence[str], width: float, height: float) -> Chart:
        """Create an empty chart. `width` and `height` are in inches."""
        return cls(title, notes, Figure((width, min(height, MAX_HEIGHT)), layout="constrained"))

    def add_panels(self, panel_count: int = 1, share_rows: bool = False) -> list[Axes]:
        """Add a grid of axes. With `share_rows`, they share the y-axis."""
        row_count = math.ceil(panel_count / PANELS_PER_ROW)
        column_count = min(panel_count, PANELS_PER_ROW)
        grid = self.figure.subplots(row_count, column_count, squeeze=False, sharey=share_rows).ravel()
        for unused_axes in grid[panel_count:]:
            unused_axes.remove()
        return list(grid[:panel_count])

    def add_legend(self, panels: Sequence[Axes]) -> None:
        """Add one legend to the right of `panels`, unless it has a single entry or needs over two columns."""
        handles = {
            label: handle for axes in panels for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        column_count = math.ceil(len(handles) / LEGEND_ENTRIES_PER_COLUMN)
        if len(handles) > 1 and column_count <= 2:
            self.figure.legend(handles.values(), handles, loc="outside right center", ncols=column_count, fontsize=7)

    def render_pdf(self) -> bytes:
        """Render the figure without its caption."""
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
        return buffer.getvalue()

    def render_png(self) -> bytes:
        """Render the figure with its title and notes. This modifies the figure, so render the PDF first."""
        title = textwrap.fill(escape_control_characters(self.title), 95)
        notes = textwrap.fill(escape_control_characters(" ".join(self.notes)), 135)
        height = self.figure.get_figheight() + 0.5 + 0.15 * title.count("\n") + 0.11 * notes.count("\n")
        self.figure.set_size_inches(PAGE_WIDTH, height)
        self.figure.suptitle(title, fontweight="bold", fontsize=8.5)
        self.figure.supxlabel(notes, fontsize=6.5, color="#555555")
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
        return buffer.getvalue()


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Replace the caller's matplotlib settings with ours, while figures are drawn and rendered."""
    font_logger = logging.getLogger("fontTools")
    previous_level = font_logger.level
    with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # A glyph that the font lacks is drawn as a box.
        font_logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            font_logger.setLevel(previous_level)


def iterate_line_styles() -> Iterator[dict[str, Any]]:
    """Yield the keywords of `Axes.plot` for successive curves. Markers and dashes distinguish them in grayscale."""
    for index, color, marker, dashes in zip(count(), cycle(_COLORS), cycle(_MARKERS), cycle(_DASH_PATTERNS)):
        face_color = "white" if index % 2 else color
        yield {"color": color, "marker": marker, "linestyle": dashes, "markerfacecolor": face_color}


def shorten_label(label: str) -> str:
    """Escape `label`, and elide its middle if it has over 36 characters."""
    text = escape_control_characters(label)
    if len(text) > 36:
        text = f"{text[:17]}…{text[-18:]}"
    # A legend omits labels that start with an underscore, so a zero-width space goes first.
    return f"\u200b{text}" if text.startswith("_") else text


def set_row_labels(axes: Axes, labels: Sequence[str]) -> None:
    """Label the y-axis with one row for each method, from the top down."""
    axes.set_yticks(range(len(labels)), list(map(shorten_label, labels)))
    axes.set(ylim=(len(labels) - 0.5, -0.5), ylabel="Method")


def plot_intervals(axes: Axes, estimates: Sequence[Estimate], label: str | None = None) -> None:
    """Plot each estimate in its own row, as a point with its confidence interval."""
    values, lower_bounds, upper_bounds, _ = np.array(estimates).T
    row_indices = range(len(estimates))
    axes.hlines(row_indices, lower_bounds, upper_bounds, color=BLUE)
    axes.plot(values, row_indices, "o", color=BLUE, label=label)

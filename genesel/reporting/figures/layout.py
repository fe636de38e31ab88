"""Labels, colours, and a fixed layout for one row of axes, which draws faster than constrained layout."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from unicodedata import east_asian_width

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from genesel.reporting.theme import CLASS_COLOURS, method_colour, new_figure

type Legend = Mapping[str, Mapping[str, Any]]  # each label's `Line2D` properties

ACCENT = method_colour("stable")
MARKERS = "osD^vPX<>*"
REFERENCE_STYLE: dict[str, Any] = {"color": "0.35", "linestyle": "--", "linewidth": 0.8, "zorder": 1.8}
MAX_LABEL_LENGTH = 30
LINE_HEIGHT = 0.2  # in inches, like every length here
_GROUP_COLOURS = (*CLASS_COLOURS, "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933", "#555555")


def shorten_labels(labels: Iterable[object], length: int = MAX_LABEL_LENGTH) -> list[str]:
    """Elide the middle of long labels, since names often differ only at their end."""
    texts, half = (" ".join(str(label).split()) for label in labels), length // 2
    return [text if len(text) <= length else f"{text[:half]}…{text[1 - half :]}" for text in texts]


def get_group_colours(count: int) -> list[str]:
    """One colour for each class, batch or cohort."""
    if count <= len(_GROUP_COLOURS):
        return list(_GROUP_COLOURS[:count])
    return [to_hex(colour) for colour in colormaps["turbo"](np.linspace(0, 1, count))]


def create_axes(count: int = 1, width: float = 6.5) -> tuple[Figure, list[Axes]]:
    """A figure with one row of axes. `arrange_axes`, or a plot on the last of them, completes it."""
    figure, axes = new_figure(1, count, (width, 3.5), squeeze=False)
    figure.set_layout_engine("none")
    return figure, list(axes[0])


def set_row_labels(axes: Axes, labels: Sequence[object], length: int = MAX_LABEL_LENGTH) -> None:
    """Label the rows 0, 1, ... from the top."""
    axes.set_yticks(range(len(labels)), shorten_labels(labels, length))
    axes.set_ylim(len(labels) - 0.5, -0.5)


def set_column_labels(axes: Axes, positions: Sequence[float], labels: Sequence[object], room: float) -> None:
    """Label the x axis, at an angle if a label is wider than `room`."""
    texts = shorten_labels(labels, 22)
    style: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(positions, texts, **(style if measure_width(texts) > room else {}))


def measure_width(texts: Iterable[str]) -> float:
    """An upper estimate of the widest line's width, in the font of tick labels."""
    return max((sum(map(_measure_character, line)) for text in texts for line in text.split("\n")), default=0)


def _measure_character(character: str) -> float:
    if east_asian_width(character) in "WF" or character in "MWm…%":
        return 0.128
    return 0.048 if character in " .,:-()fijlrtI" else 0.094 if character.isupper() else 0.08


def arrange_axes(figure: Figure, height: float, legend: Legend | None = None) -> Figure:
    """Give each axes `height` and an equal width, with margins for its labels, and put `legend` on top."""
    lefts, bottom, top, width = [], 0.0, 0.12, figure.get_figwidth()
    for axes in figure.axes:
        row_labels = [label.get_text() for label in axes.get_yticklabels()]
        lefts.append(0.2 + measure_width(row_labels) + 0.24 * len(axes.get_ylabel().splitlines()))
        rotated = [label.get_text() for label in axes.get_xticklabels() if label.get_rotation()]
        lefts[-1] = max(lefts[-1], 0.77 * measure_width(rotated[:1]))
        label_height = LINE_HEIGHT * len(axes.get_xlabel().splitlines())
        bottom = max(bottom, 0.33 + 0.65 * measure_width(rotated) + label_height)
        top = max(top, 0.12 + LINE_HEIGHT * len(axes.get_title().splitlines()))
    if legend:
        labels = shorten_labels(legend, 48)
        column_count = int(np.clip(width // (measure_width(labels) + 0.6), 1, len(labels)))
        top += 0.12 + LINE_HEIGHT * -(-len(labels) // column_count)
        handles = [Line2D([], [], **style) for style in legend.values()]
        figure.legend(handles, labels, loc="upper center", ncols=column_count, handlelength=1.6, frameon=True)
    total_height, start = bottom + height + top, 0.0
    captions = [text for axes in figure.axes for text in (axes.get_xlabel(), axes.get_title())]
    axes_width = max((width - sum(lefts) - 0.2) / len(lefts), measure_width(captions), 1.2)
    width = sum(lefts) + axes_width * len(lefts) + 0.2
    figure.set_size_inches(width, total_height)
    for axes, left in zip(figure.axes, lefts, strict=True):
        bounds = np.array([start + left, bottom, axes_width, height]) / ([width, total_height] * 2)
        axes.set_position(tuple(bounds))
        start += left + axes_width
    return figure


def draw_cells(
    axes: Axes, table: pd.DataFrame, shades: np.ndarray, spec: str, cmap: str, limits: tuple
) -> None:
    """A small table: its numbers in the format `spec`, on the colours of `shades` between `limits`."""
    values = table.to_numpy(dtype=float)
    set_row_labels(axes, list(table.index))
    set_column_labels(axes, range(table.shape[1]), list(table.columns), 2.5 / table.shape[1])
    rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
    mesh = axes.pcolormesh(
        columns, rows, shades, cmap=cmap, vmin=limits[0], vmax=limits[1], edgecolors="white"
    )
    is_dark = np.asarray(mesh.to_rgba(shades))[..., :3] @ (0.3, 0.6, 0.1) < 0.5
    for row, column in np.argwhere(np.isfinite(values)) if values.size <= 400 else ():
        colour, size = "white" if is_dark[row, column] else "0.1", 9 if values.shape[1] < 6 else 7
        text = format(values[row, column], spec)
        axes.text(column, row, text, color=colour, size=size, ha="center", va="center")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def finish_axes(axes: Any, height: float = 3.0) -> Figure:
    """The axes' figure, which is arranged if these are its last axes."""
    return arrange_axes(axes.figure, height) if axes is axes.figure.axes[-1] else axes.figure

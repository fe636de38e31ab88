"""Figures of results: estimates with intervals, curves, and scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from genesel._utils.frames import format_gene_labels
from genesel.outcomes.metrics import format_metric
from genesel.reporting.figures import layout
from genesel.reporting.figures.layout import MARKERS, REFERENCE_STYLE
from genesel.reporting.theme import CLASS_COLOURS, method_colour

OVERLAP_MEASURES = ("stability", "replicability")


def plot_estimates(
    table: pd.DataFrame,
    measures: str | Sequence[str],
    *,
    rows: str = "method",
    series: str | None = None,
    chance: float | None = 0.5,
) -> Figure:
    """A forest plot of each measure: a point for each row, with a line from `<measure>_low` to `_high`.

    The marker follows `series`, and the colour the method or else the series. The dashed line is `chance`.
    """
    measures = [measures] if isinstance(measures, str) else measures
    figure, panels = layout.create_axes(len(measures), max(6.5, 2 + 1.6 * len(measures)))
    row_codes, labels = pd.factorize(table[rows])
    codes, names = pd.factorize(table.get(series, table[rows].isna()))
    positions = row_codes + 0.7 * (codes - (len(names) - 1) / 2) / len(names)
    palette = ["0.3"] * len(names) if "method" in table else layout.get_group_colours(len(names))
    colours = np.array(table["method"].map(method_colour) if "method" in table else np.array(palette)[codes])
    legend = {
        str(name): {
            "marker": MARKERS[code % len(MARKERS)],
            "color": palette[code],
            "mfc": [None, "white"][code % 2],
            "ls": "",
        }
        for code, name in enumerate(names)
    }
    for axes, measure in zip(panels, measures, strict=True):
        values, lows, highs = (
            table.reindex(columns=[measure, f"{measure}_low", f"{measure}_high"]).to_numpy(float).T
        )
        axes.hlines(positions, lows, highs, list(colours))
        for style, mask in zip(legend.values(), codes == np.arange(len(names))[:, None], strict=True):
            axes.scatter(
                values[mask],
                positions[mask],
                25,
                style["mfc"] or colours[mask],
                marker=style["marker"],
                ec=colours[mask],
                zorder=3,
            )
        if measure in OVERLAP_MEASURES:  # a narrow axis would make noise look like a ranking
            axes.set(xlim=(min(0, table[measure].min()) - 0.04, 1.04))
        elif chance is not None:
            axes.axvline(chance, **REFERENCE_STYLE)
        layout.set_row_labels(axes, list(labels) if axes is panels[0] else [""] * len(labels), 44)
        axes.locator_params("x", nbins=4)
        axes.grid(color="0.92")
        axes.set_xlabel(format_metric(measure, capital=True))
    return layout.arrange_axes(
        figure, 0.3 + len(labels) * (0.13 + 0.1 * len(names)), legend if series else None
    )


def plot_curves(
    table: pd.DataFrame,
    x: str,
    y: str,
    *,
    panels: str | None = None,
    chance: float | None = 0.5,
    log: bool = False,
) -> Figure:
    """One line for each method, with a band from `<y>_low` to `_high`, for each value of `panels`."""
    parts = list(table.groupby(panels, sort=False)) if panels else [("", table)]
    figure, all_axes = layout.create_axes(len(parts), max(6.2, 2.7 * len(parts)))
    legend: dict[str, dict] = {}
    for axes, (title, part) in zip(all_axes, parts, strict=True):
        for method, line in part.groupby("method", sort=False):
            name, _, qualifier = method.partition(" (")
            legend[method] = {
                "color": method_colour(name),
                "ls": ":" if qualifier else "-",
                "marker": "o",
                "ms": 3,
            }
            axes.plot(line[x], line[y], **legend[method])
            if f"{y}_low" in line and not qualifier:
                axes.fill_between(
                    line[x], line[f"{y}_low"], line[f"{y}_high"], color=method_colour(name), alpha=0.08, lw=0
                )
        if chance is not None:
            axes.axhline(chance, **REFERENCE_STYLE)
        axes.sharey(all_axes[0])
        axes.set(title=title, xlabel=format_metric(x, capital=True), xscale="log" if log else "linear")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
    all_axes[0].set_ylabel(format_metric(y, capital=True))
    return layout.arrange_axes(figure, 2.6, legend)


def plot_gene_scores(
    genes: pd.DataFrame,
    column: str = "score",
    classes: Sequence[str] = ("the negative class", "the positive class"),
) -> Figure:
    """The first 40 genes of a ranking as bars, coloured by the class in which each is higher."""
    genes, (figure, (axes,)) = genes.head(40), layout.create_axes()
    colours = [CLASS_COLOURS[int(direction > 0)] for direction in genes["direction"]]
    axes.barh(range(len(genes)), genes[column].replace([np.inf, -np.inf], np.nan), color=colours)
    layout.set_row_labels(axes, format_gene_labels(genes))
    axes.set_xlabel(format_metric(column, capital=True))
    legend = {
        f"Higher in {name}": {"color": c, "lw": 6} for name, c in zip(classes, CLASS_COLOURS, strict=True)
    }
    return layout.arrange_axes(figure, 0.2 + 0.2 * len(genes), legend)


def plot_matrix(
    table: pd.DataFrame, label: str, number_format: str = ".0f", *, signed: bool = False
) -> Figure:
    """A small table of numbers as a heat map. If `signed`, the colours diverge from 0."""
    figure, (axes,) = layout.create_axes(width=max(5.2, 2.5 + 0.55 * table.shape[1]))
    values = table.to_numpy(dtype=float)
    extent = np.nanmax(np.abs(values))
    limits = (-extent, extent) if signed else (np.nanmin(values), np.nanmax(values))
    layout.draw_cells(axes, table, values, number_format, "RdBu_r" if signed else "Blues", limits)
    axes.set_title(label)
    return layout.arrange_axes(figure, 0.25 * len(table))

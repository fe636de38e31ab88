"""Figures of a study's samples."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genesel._utils.frames import format_gene_labels
from genesel.reporting.figures import layout
from genesel.reporting.theme import new_figure
from genesel.study import Study

MAX_GENE_ROWS = 40


def _sort_samples(study: Study, axes: Axes) -> np.ndarray:
    """Return the sample indices by outcome, and label the x axis accordingly."""
    groups = study.outcome.get_display_groups()
    sizes = np.bincount(groups.codes, minlength=len(groups.categories))
    centers = sizes.cumsum() - sizes / 2 - 0.5
    room = 4.5 * np.diff(centers).min(initial=len(groups)) / len(groups)
    layout.set_column_labels(axes, list(centers), list(groups.categories), room)
    axes.vlines(sizes.cumsum()[:-1] - 0.5, 0, 1, "0.1", transform=axes.get_xaxis_transform())
    axes.set_xlabel(f"Samples, by {study.outcome.to_frame().columns[0]}")
    return np.lexsort((study.outcome.codes, groups.codes))


def standardize_genes(study: Study, genes: pd.DataFrame) -> pd.DataFrame:
    """Samples x the first 40 features of `genes`, each with mean 0 and SD 1."""
    values = study.X[genes.index[:MAX_GENE_ROWS]]
    return ((values - values.mean()) / values.std()).set_axis(
        format_gene_labels(genes)[:MAX_GENE_ROWS], axis=1
    )


def plot_distributions(study: Study) -> Figure:
    """Each sample's median, quartiles and 5th to 95th percentile, before and after preprocessing."""
    figure, panels = new_figure(2, 1, (6.5, 4.2), sharex=True)
    order, groups = _sort_samples(study, panels[1]), study.outcome.get_display_groups()
    colours = np.array(layout.get_group_colours(len(groups.categories)))[groups.codes[order]]
    positions = np.arange(len(order))
    for axes, values, name in zip(panels, (study.raw, study.X), ("Raw value", "Analysed value"), strict=True):
        low, lower, median, upper, high = np.nanpercentile(
            values.to_numpy()[order], [5, 25, 50, 75, 95], axis=1
        )
        axes.vlines(positions, low, high, colours, linewidth=0.5)
        axes.vlines(positions, lower, upper, colours, linewidth=min(4, 250 / len(order)))
        axes.plot(positions, median, ".", color="0.1", markersize=2.5)
        axes.set_ylabel(name)
    return figure


def plot_heat_map(study: Study, genes: pd.DataFrame) -> Figure:
    """The first 40 genes of a ranking x all samples; each gene is scaled to mean 0 and SD 1."""
    genes = genes.head(MAX_GENE_ROWS)
    values = standardize_genes(
        study, genes.sort_values([key for key in ("class", "direction") if key in genes])
    )
    figure, (axes,) = layout.create_axes()
    rows = values.to_numpy()[_sort_samples(study, axes)].T
    image = axes.imshow(rows, "RdBu_r", aspect="auto", vmin=-2.5, vmax=2.5, interpolation="none")
    layout.set_row_labels(axes, list(values.columns))
    colours = {f"{z:+} SD" if z else "Mean": image.cmap(0.5 + z / 5) for z in (-2, -1, 0, 1, 2)}
    legend = {
        label: {"color": colour, "linewidth": 8, "solid_capstyle": "butt"}
        for label, colour in colours.items()
    }
    return layout.arrange_axes(figure, 0.3 + 0.17 * len(genes), legend)


def plot_genes_by_class(study: Study, genes: pd.DataFrame) -> Figure:
    """Box plots of the first 40 genes in each class: median, quartiles, and 5th to 95th percentile."""
    values, groups = standardize_genes(study, genes), study.outcome.get_display_groups()
    figure, (axes,) = layout.create_axes(width=5.8)
    count, legend = len(groups.categories), {}
    for code, colour in enumerate(layout.get_group_colours(count)):
        low, lower, median, upper, high = (
            values[groups.codes == code].quantile([0.05, 0.25, 0.5, 0.75, 0.95]).to_numpy()
        )
        positions = np.arange(values.shape[1]) + 0.7 * (code - (count - 1) / 2) / count
        axes.hlines(positions, low, high, colour, linewidth=0.8)
        axes.hlines(positions, lower, upper, colour, linewidth=5.5)
        axes.plot(median, positions, "|", color="0.1", markersize=5.5, mew=1.2)
        legend[str(groups.categories[code])] = {"color": colour, "linewidth": 5.5}
    layout.set_row_labels(axes, list(values.columns))
    axes.locator_params("x", nbins=6)
    axes.set_xlabel("Expression, in SDs from the gene's mean")
    return layout.arrange_axes(figure, 0.2 + 0.125 * count * values.shape[1], legend)

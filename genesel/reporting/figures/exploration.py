"""The samples on their principal components, and one gene in every sample."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from genesel._utils.columns import MAX_CATEGORIES, format_cells
from genesel._utils.errors import InputError, format_items
from genesel.design import quality
from genesel.design.factors import is_nested
from genesel.outcomes import Survival
from genesel.ranking import find_features
from genesel.reporting.figures import layout
from genesel.reporting.figures.performance import draw_kaplan_meier
from genesel.reporting.theme import NEUTRAL, SAMPLE_NAME, new_figure
from genesel.study import Study

MAX_LEGEND_LEVELS = 12
MAX_NAMED_OUTLIERS = 10


def get_column(study: Study, name: str) -> pd.Series:
    """An annotation, a part of the design or a gene: floats for a measurement, and otherwise categories."""
    design = {"batch": study.batches, "subject": study.groups, "cohort": study.cohorts}
    outcome = study.outcome.to_frame().set_axis(study.X.index)
    columns = {key: labels.astype(str) for key, labels in design.items() if labels is not None}
    columns = {
        **outcome,
        study.outcome.name: outcome.iloc[:, 0],
        **columns,
        **study.samples,
        **study.covariates,
    }
    if name not in columns and name in (
        quality.DEPTH,
        quality.LEVEL,
        quality.DETECTION_RATE,
        "distance",
        "is_outlier",
    ):
        columns |= {**study.quality}
    if name not in columns:
        return _get_gene(study, name, f" Nor is it one of the columns {format_items(columns, 30)}.")
    return _convert_column(columns[name].rename(name), study.classes if name == study.outcome.name else ())


def _convert_column(column: pd.Series, classes: tuple[str, ...]) -> pd.Series:
    if column.dtype.kind == "M":  # many dates become years
        is_many = column.nunique() > MAX_CATEGORIES
        column = (
            (column.dt.year + column.dt.day_of_year / 366).rename(column.name) if is_many else column.dt.date
        )
    if column.dtype == float and column.nunique() > MAX_CATEGORIES:
        return column
    codes, levels = pd.factorize(column, sort=True)
    labels = np.array([*format_cells(levels), "missing"], dtype=object)
    order = classes or labels[np.unique(codes % len(labels))]
    return pd.Series(
        pd.Categorical(labels[codes], pd.unique(np.array(order, dtype=object))),
        column.index,
        name=column.name,
    )


def _get_gene(study: Study, name: str, advice: str = "") -> pd.Series:
    indices = find_features(study, [str(name)], one_per_gene=True)[0]
    if not len(indices):
        raise InputError(f"{name!r} is not a gene or feature of {study.name}.{advice}")
    feature, symbol = study.X.columns[indices[0]], study.features["symbol"].iloc[indices[0]]
    return study.X[feature].rename(feature if symbol in ("", feature) else f"{symbol} ({feature})")


def plot_principal_components(study: Study, color: str | None = None) -> Figure:
    """See `Study.plot`."""
    groups = pd.Series(study.outcome.get_display_groups(), name="outcome")
    strata = [
        name for name, labels in (("cohort", study.cohorts), ("batch", study.batches)) if labels is not None
    ]
    columns = (
        [groups, *(get_column(study, name) for name in strata[:1])]
        if color is None
        else [get_column(study, color)]
    )
    centered = quality.center_variable_features(study.X.to_numpy())
    points, shares = _compute_components(centered)
    distances, is_outlier = quality.measure_distances(centered)
    (figure, panels), legend = layout.create_axes(len(columns), 2.4 + 2.2 * len(columns)), dict[str, Any]()
    for axes, column in zip(panels, columns, strict=True):
        styles = _scatter_samples(axes, points, column, len(legend))
        if len(styles) <= MAX_LEGEND_LEVELS:
            legend |= {
                f"{column.name} {level}" if legend else level: style for level, style in styles.items()
            }
        axes.scatter(
            points[is_outlier, 0], points[is_outlier, 1], s=110, c="none", edgecolors="0.2", linewidths=0.8
        )
        for index in np.argsort(-distances)[: min(is_outlier.sum(), MAX_NAMED_OUTLIERS)]:
            text, side = layout.shorten_labels([study.X.index[index]], 22)[0], int(points[index, 0] > 0)
            offset: dict[str, Any] = {
                "xytext": ((7, -7)[side], 3),
                "textcoords": "offset points",
                "ha": ("left", "right")[side],
            }
            axes.annotate(text, tuple(points[index]), size=7.5, gid=SAMPLE_NAME, **offset)
        axes.set(
            xlabel=f"PC 1 ({shares[0]:.0%} of the variance)",
            title=f"By {layout.shorten_labels([column.name])[0]}",
        )
        axes.locator_params(nbins=4)
    panels[0].set_ylabel(f"PC 2 ({shares[1]:.0%})")
    layout.arrange_axes(figure, 2.8, legend)
    for key in figure.legends if _names_samples(study, columns[0]) else []:
        key.set_gid(SAMPLE_NAME)
    return figure


def _names_samples(study: Study, column: pd.Series) -> bool:
    """Whether the categories are the subjects, or so many that they may be ids."""
    if column.dtype == float:
        return False
    return is_nested(column.cat.codes.to_numpy(int), study.get_group_codes()) or 2 * column.nunique() > len(
        column
    )


def _compute_components(centered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scores on the first two components, and their shares of the variance."""
    centered = np.pad(centered, ((0, 0), (0, 1)))
    basis = centered @ np.random.default_rng(0).normal(size=(centered.shape[1], 20))
    for _ in range(5):  # randomised subspace iteration
        basis = np.linalg.qr(centered @ (centered.T @ basis))[0]
    vectors, singular_values, _ = np.linalg.svd(basis.T @ centered, full_matrices=False)
    return basis @ vectors[:, :2] * singular_values[:2], singular_values**2 / (
        np.vdot(centered, centered) or 1
    )


def _scatter_samples(
    axes: Axes, points: np.ndarray, column: pd.Series, offset: int
) -> dict[str, dict[str, Any]]:
    """Colour the points by `column`, skipping the first `offset` styles of categories. Returns the legend."""
    style: dict[str, Any] = {"marker": "o", "ms": 4.5 if len(points) < 300 else 2.5, "ls": "", "mew": 0}
    if column.dtype == float:
        colours = colormaps["viridis"].with_extremes(bad=NEUTRAL)
        dots = axes.scatter(
            points[:, 0],
            points[:, 1],
            s=style["ms"] ** 2,
            c=column,
            cmap=colours,
            linewidths=0,
            plotnonfinite=True,
        )
        return {
            f"{value:g}": style | {"color": dots.to_rgba(np.array([value]))[0]}
            for value in MaxNLocator(4, prune="both").tick_values(column.min(), column.max())
        }
    levels, legend = column.cat.categories, dict[str, dict[str, Any]]()
    for code, colour in enumerate(layout.get_group_colours(offset + len(levels))[offset:]):
        legend[str(levels[code])] = style | {
            "color": colour,
            "marker": layout.MARKERS[(offset + code) % len(layout.MARKERS)],
        }
        axes.plot(*points[column.cat.codes == code].T, **legend[str(levels[code])])
    return legend


def plot_gene(study: Study, name: str, by: str | None = None) -> Figure:
    """See `Study.plot_gene`."""
    import seaborn as sns

    y, x = _get_gene(study, name), get_column(study, study.outcome.name if by is None else by)
    groups = study.outcome.get_display_groups()
    has_curves = by is None and isinstance(study.outcome, Survival)
    figure, panels = new_figure(1, 1 + has_curves, (7.6 if has_curves else 5.2, 3.6), squeeze=False)
    axes, positions = panels[0, 0], x.to_numpy() if x.dtype == float else x.cat.codes.to_numpy(float)
    if x.dtype != float:
        sns.boxplot(
            x=positions,
            y=y.to_numpy(),
            native_scale=True,
            color="0.5",
            fill=False,
            showfliers=False,
            width=0.6,
            ax=axes,
        )
        layout.set_column_labels(
            axes, range(len(x.cat.categories)), list(x.cat.categories), 3.6 / x.nunique()
        )
        axes.xaxis.set_gid(SAMPLE_NAME if _names_samples(study, x) else None)
        positions = positions + np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
    elif not has_curves:
        sns.regplot(x=positions, y=y.to_numpy(), scatter=False, ci=None, color="0.5", ax=axes)
    for rows in [] if study.groups is None else study.groups.groupby(study.groups).indices.values():
        if x.iloc[rows].nunique() > 1:
            rows = rows[np.argsort(positions[rows])]
            axes.plot(positions[rows], y.iloc[rows], color=NEUTRAL, linewidth=0.6, zorder=1)
    palette = layout.get_group_colours(len(groups.categories))
    sns.scatterplot(
        x=positions,
        y=y.to_numpy(),
        hue=groups,
        palette=palette,
        s=24,
        zorder=3,
        legend=False,
        ax=axes,
    )
    if has_curves or by is not None:
        handles = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in palette]
        axes.legend(handles, layout.shorten_labels(groups.categories), frameon=True)
    axes.set(xlabel=x.name, ylabel="Normalised expression", title=y.name)
    if has_curves:
        halves = np.where(y > y.median(), "high expression", "low expression")
        draw_kaplan_meier(
            panels[0, 1], study.outcome.to_frame().assign(call=halves)[y.notna().to_numpy()], str(x.name)
        )
    return figure

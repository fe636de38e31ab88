"""Figures of predictions against outcomes, and of a null distribution. Each draws on the given axes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from genesel._utils.text import format_p_value
from genesel.outcomes.metrics import format_metric
from genesel.outcomes.survival import compute_kaplan_meier
from genesel.reporting.figures import layout
from genesel.reporting.figures.layout import ACCENT, REFERENCE_STYLE
from genesel.reporting.theme import CLASS_COLOURS, NEUTRAL
from genesel.validation.performance import Performance
from genesel.validation.permutation import PermutationTest
from genesel.validation.signatures import RandomSignatureTest

BLUE = CLASS_COLOURS[0]
RATE_AXES = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02), "xticks": (0, 0.5, 1), "yticks": (0, 0.5, 1)}


def plot_predictions(performance: Performance, axes: Axes, title: str | None = None) -> Figure:
    """The outcome's main figure. By default its title is the estimate that it shows."""
    metric = performance.outcome.wording.cover_metric
    default = f"{format_metric(metric, capital=True)}\n{performance.estimates[metric]}"
    axes.set_title((title or "{}").replace("{}", default))
    return PREDICTION_PLOTS[performance.outcome.kind](performance, axes)


def plot_roc(performance: Performance, axes: Axes) -> Figure:
    """The ROC curve with its band, and the point of the calls."""
    curve, estimates = performance.roc_curve, performance.estimates
    rates = curve["false_positive_rate"]
    axes.fill_between(rates, curve["low"], curve["high"], color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(np.r_[0, rates], np.r_[0, curve["true_positive_rate"]], color=BLUE, linewidth=1.8)
    axes.plot([0, 1], [0, 1], **REFERENCE_STYLE)
    axes.plot(
        1 - estimates["specificity"].value, estimates["sensitivity"].value, "o", c="0.15", clip_on=False
    )
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", **RATE_AXES)
    return layout.finish_axes(axes)


def plot_calibration(performance: Performance, axes: Axes, event: str) -> Figure:
    """Observed against predicted rates of `event`."""
    bins = performance.calibration_bins
    axes.vlines(bins["predicted"], bins["low"], bins["high"], BLUE, linewidth=0.9)
    axes.plot(bins["predicted"], bins["observed"], "o-", color=BLUE)
    axes.plot([0, 1], [0, 1], **REFERENCE_STYLE)
    label = f"Probability of {layout.shorten_labels([event], 20)[0]}"
    axes.set(xlabel=label, ylabel="Observed proportion", **RATE_AXES)
    return layout.finish_axes(axes)


def plot_decision_curve(performance: Performance, axes: Axes) -> Figure:
    """The net benefit of the panel and of the alternatives, by the risk at which one would act."""
    curve = performance.decision_curve
    styles = {
        "Panel": (ACCENT, "-"),
        "Covariates alone": (BLUE, "-"),
        "Treat all": ("0.5", "--"),
        "Treat none": ("0.15", ":"),
    }
    for name, values in curve.items():
        axes.plot(
            values, color=styles[name][0], linestyle=styles[name][1], label=name, zorder=2 + (name == "Panel")
        )
    top = max(curve.max(axis=None), 0.01)
    axes.set(xlabel="Risk threshold", ylabel="Net benefit", ylim=(-0.2 * top, 1.5 * top))
    axes.locator_params(nbins=4)
    axes.legend(loc="upper right", handlelength=1.4, labelspacing=0.2, borderaxespad=0, fontsize=8)
    return layout.finish_axes(axes)


def plot_confusion_matrix(performance: Performance, axes: Axes) -> Figure:
    """Counts by true class (rows) and call (columns), shaded by their share of the row."""
    counts = performance.confusion_matrix
    shares = counts.div(counts.sum(axis=1).clip(1e-9), axis=0).to_numpy()
    layout.draw_cells(axes, counts, shares, ".1f" if np.any(counts % 1) else ".0f", "Blues", (0, 1))
    axes.set(xlabel="Predicted class", ylabel="True class")
    return layout.finish_axes(axes)


def plot_kaplan_meier(performance: Performance, axes: Axes) -> Figure:
    """One curve for each risk group."""
    draw_kaplan_meier(axes, performance.samples, performance.outcome.name)
    return layout.finish_axes(axes)


def draw_kaplan_meier(axes: Axes, table: pd.DataFrame, time_name: str) -> None:
    """One curve for each `call`, with marks for censored samples and the numbers at risk."""
    groups, end = table.groupby("call"), table["time"].max()
    ticks = [tick for tick in MaxNLocator(5).tick_values(0, end) if 0 <= tick <= end]
    for row, (name, samples) in enumerate(groups):
        colour = ACCENT if str(name).startswith("high") else BLUE
        curve = pd.DataFrame(compute_kaplan_meier(samples["time"], samples["event"]))
        axes.step(
            np.r_[0, curve["time"]], np.r_[1, curve["survival"]], where="post", c=colour, lw=1.5, label=name
        )
        censored = curve[curve["censored"] > 0]
        censored = censored.iloc[:: 1 + len(censored) // 150]
        axes.plot(censored["time"], censored["survival"], "|", color=colour, markersize=4, mew=0.6)
        for tick in ticks:
            axes.text(
                tick,
                -0.19 - 0.09 * row,
                str(np.sum(samples["time"] >= tick)),
                c=colour,
                size=8.5,
                ha="center",
            )
    axes.axhline(0, color="0.15", linewidth=0.8)
    axes.text(-0.04 * end, -0.1, "Number at risk", size=8.5)
    axes.legend(loc="best", bbox_to_anchor=(0, 0, 1, 1), bbox_transform=axes.get_yaxis_transform())
    label = layout.shorten_labels([time_name])[0]
    axes.set(xlabel=label, ylabel="Event-free probability", xticks=ticks, yticks=(0, 0.5, 1))
    axes.set(xlim=(-0.09 * end, 1.06 * end), ylim=(-0.14 - 0.09 * len(groups), 1.02))


def plot_values(performance: Performance, axes: Axes) -> Figure:
    """Predicted against observed values, with the line on which they are equal."""
    points = performance.samples[["value", "score"]].to_numpy().T
    axes.scatter(points[0], points[1], 18 if points.shape[1] < 300 else 5, BLUE, alpha=0.75, linewidths=0)
    axes.plot(limits := [np.nanmin(points), np.nanmax(points)], limits, **REFERENCE_STYLE)
    axes.locator_params(nbins=5)
    label = layout.shorten_labels([performance.outcome.name], 24)[0]
    axes.set(xlabel=f"Observed {label}", ylabel=f"Predicted {label}")
    return layout.finish_axes(axes)


PREDICTION_PLOTS = {
    "binary": plot_roc,
    "multiclass": plot_confusion_matrix,
    "survival": plot_kaplan_meier,
    "continuous": plot_values,
}


def plot_null(
    test: PermutationTest | RandomSignatureTest,
    axes: Axes | None = None,
    title: str = "",
    label: str = "Permutations",
) -> Figure:
    """A histogram of a test's metric under its null hypothesis, and the observed value."""
    axes, null = axes or layout.create_axes(width=5.2)[1][0], test.null[np.isfinite(test.null)]
    # Accuracies are discrete, and a bin width that is no multiple of their step would leave bins empty.
    steps = np.diff(np.unique(null.round(9)))
    width = np.ptp(np.nan_to_num([*null, test.observed])) / 25 or 0.02
    step = float(np.median(steps)) if len(steps) else width
    width = step * np.ceil(width / step)
    counts, edges = np.histogram(null, np.arange(null.min() - step / 2, null.max() + width, width))
    axes.stairs(counts, edges, fill=True, color=NEUTRAL, label=label)
    axes.axvline(test.observed, ymax=0.8, color=ACCENT, linewidth=2, label="Observed")
    axes.locator_params(nbins=5)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(xlabel=format_metric(test.metric, capital=True), ylabel="Count", ylim=(0, 1.3 * counts.max()))
    axes.set_title(f"{title} {format_p_value(test.p_value)}".strip())
    axes.legend(loc="upper left", handlelength=1, borderaxespad=0.2)
    return layout.finish_axes(axes)

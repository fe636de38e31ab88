"""The validation report: a frozen panel on an independent cohort."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genesel._utils.errors import get_public_text
from genesel.datasets import load
from genesel.inputs import load_study
from genesel.outcomes import Predictions, compute_confusion_matrix
from genesel.panel import Panel, Validation
from genesel.reporting import figures
from genesel.reporting.figures import format_axis_label, format_metric
from genesel.reporting.report import Report
from genesel.study import Study
from genesel.validation import format_intervals

TITLES = {"frozen": "Frozen", "recentered": "Recentred"}


def load_validation_inputs(parameters: Mapping[str, Any]) -> tuple[Panel, Study]:
    """The panel and the cohort that the parameters of the notebook `external` describe."""
    dataset, external = parameters["dataset"], parameters["external"] or parameters["dataset"]
    panel = Panel.load(parameters["panel"]) if parameters["panel"] else None
    cohort = load_study({**parameters, "dataset": external})
    if panel is None:
        if external == dataset and not parameters["expression"]:
            codes = cohort.get_group_codes()
            subjects = pd.unique(codes[np.argsort(cohort.outcome.strata, kind="stable")])
            is_training = np.isin(codes, subjects[::2])
            training, cohort = cohort[is_training], cohort[~is_training]
            cohort.notes.append("The panel comes from this cohort's other half, so this is only an example.")
        else:
            training = load(dataset)
        panel = Panel.fit(training, parameters["method"], parameters["n_genes"], seed=parameters["seed"])
    if base := parameters["external_log_base"]:
        cohort = cohort.replace(raw=float(base) ** cohort.raw)  # its preprocessed values stay as they are
    return panel, cohort


def show_validation(report: Report, validation: Validation) -> None:
    """Discrimination: the figure, the estimates, and what they rest on."""
    study, metric = validation.study, validation.outcome.primary_metric
    if modes := _get_predictions(validation):
        figure, panels = figures.create_axes(len(modes), 3.6 * len(modes) + 0.3)
        captions = [
            _draw_predictions(validation, *item, axes)
            for item, axes in zip(modes.items(), panels, strict=True)
        ]
        caption = f"{captions[0]} Withheld calls count by their score."
        if validation.structure.strata is not None and validation.outcome.kind == "binary":
            caption += " The curve averages those of the batches, so the point can lie off it."
        report.figure("overview", figure, caption, cover=True)
    report.say(
        "The cohort {} has {} samples: {}. **Frozen** is what `genesel predict` gives, one sample at a time. "
        "Between platforms the ranking of samples transfers but the threshold often does not, so "
        "**recentred** first standardises each gene within this cohort, without its labels. That assumes a "
        "mix of outcomes like that of the training samples. {}",
        study.name,
        len(study.outcome),
        study.outcome.describe(),
        " ".join(map(get_public_text, study.notes)),
    )
    summary = validation.summary.rename(TITLES)
    table = format_intervals(summary, [], validation.metrics).rename(columns=format_axis_label).T
    table.loc["Samples"], table.loc["Withheld calls"] = (
        summary["samples"].map(str),
        summary["withheld"].map(str),
    )
    table.loc[f"{format_axis_label(metric)} among calls"] = summary["among_calls"].map(_format_number)
    caption = "Estimates with 95% intervals."
    if validation.outcome.kind == "survival":
        caption += f" The time-dependent AUC is at time {vars(validation.outcome)['horizon']:,g}."
    if metric in (about := validation.panel.about):
        caption += (
            f" In the training cohort, the cross-validated {format_metric(metric)} was {about[metric]:z.2f}."
        )
    report.table(
        "performance",
        table.rename_axis("Metric").rename_axis(columns=None).reset_index(),
        caption,
        rows=len(table),
    )
    report.table("summary", validation.summary.reset_index(), "All estimates as numbers.", rows=0)


def show_validation_calibration(report: Report, validation: Validation) -> None:
    """Whether the scores mean in this cohort what they meant in training."""
    modes, outcome = _get_predictions(validation), validation.outcome
    if not modes:
        report.say("There are no independent samples to assess.")
        return
    caption = {
        "survival": "",
        "continuous": " Bias is the mean error, and coverage that of the 95% prediction intervals.",
    }.get(
        outcome.kind,
        " Confidence is the mean probability of the call, and should be near the balanced accuracy.",
    )
    if "slope" in validation.calibration:
        caption = f"A slope of 1 means calibrated scores, and a lower one overconfident scores.{caption}"
    table = validation.calibration.rename(TITLES).round(2).rename_axis("Result").reset_index()
    report.table("calibration", table.rename(columns=str.capitalize), caption.strip())
    if outcome.classes:
        figure, panels = figures.create_axes(len(modes), 3.6 * len(modes) + 0.3)
        for (mode, predictions), axes in zip(modes.items(), panels, strict=True):
            y, is_binary = outcome.codes[predictions.indices], outcome.kind == "binary"
            bins = figures.compute_calibration_bins(
                y if is_binary else predictions.calls == y,
                validation.panel.calibration.apply(predictions.scores)["score"],
                y,
                validation.structure.groups[predictions.indices],
                cross_validated=False,
            )
            figures.plot_calibration(bins, outcome.classes[1] if is_binary else "a correct call", axes=axes)
            axes.set_title(TITLES[mode])
        caption = "Observed against predicted rates, with 95% intervals and equally weighted classes."
        report.figure("calibration", figure, caption)


def show_random_panels(report: Report, validation: Validation) -> None:
    """The rank of the panel's genes among random ones."""
    if (test := validation.random_panels) is None:
        report.say("Random panels were not compared: that needs more independent samples or more genes.")
        return
    title = f"Rank {test.rank:,} among {len(test.null):,}, p = {test.p_value:.3f}"
    report.figure(
        "random_panels",
        figures.plot_permutations(
            test.null, test.observed, test.metric, title, ("Random panels", "These genes")
        ),
        "The panel's genes among random ones of the same number and expression level. Random genes have no "
        "weights from the training data, so every set, the panel's too, gets its weights by cross-validation "
        "in this cohort, on the same folds and without covariates. It tests the genes, not the model.",
    )


def show_validation_inputs(report: Report, validation: Validation) -> None:
    """The genes that were found, the withheld samples, and each sample's result."""
    genes, predictions = validation.genes, validation.predictions
    counts = genes["matched"].value_counts()
    report.say(
        "Panel genes: {}. Matched by feature id: {}; by gene: {}; missing: {}. {}",
        len(genes),
        *(counts.get(name, 0) for name in ("id", "gene", "missing")),
        f"Of the {len(predictions) - validation.unchecked_count} samples that could be checked, "
        f"{len(validation.training_samples)} were also in training.",
    )
    with report.details("Notes on genes and checks"):
        for note in validation.notes:
            report.say("{}", note)
    columns = ["gene", *genes.columns[genes.columns.str.startswith("weight")], "matched"]
    with report.details("The panel's genes"):
        report.table("panel", genes[columns], "Each gene's weight, and how it was found in this cohort.")
    rows = [
        (TITLES[mode], reason, len(samples))
        for mode, result in validation.results.items()
        for reason, samples in result.table.groupby("note").groups.items()
        if reason
    ]
    if rows:
        table = pd.DataFrame(rows, columns=["Result", "Reason", "Count"])
        report.table("withheld", table, "The samples whose call is withheld.")
    report.table("predictions", predictions, "Each sample's outcome and results.", private=True)


def _get_predictions(validation: Validation) -> dict[str, Predictions]:
    results = {mode: validation.get_predictions(mode) for mode in TITLES}
    return {mode: predictions for mode, predictions in results.items() if predictions is not None}


def _format_number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:z.2f}"


def _draw_predictions(validation: Validation, mode: str, predictions: Predictions, axes: Axes) -> str:
    """Draw the outcome's main figure, and return its caption."""
    outcome = validation.outcome
    metric = {"binary": "auc", "survival": "hazard_ratio"}.get(outcome.kind, outcome.primary_metric)
    estimate = format_intervals(validation.summary, [], [metric]).loc[mode, metric]
    title, truth = (
        f"{TITLES[mode]}\n{format_axis_label(metric)} {estimate}",
        outcome.to_frame().iloc[predictions.indices],
    )
    match outcome.kind:
        case "binary":
            curve = figures.compute_roc_band(
                outcome.codes, predictions, validation.structure, cross_validated=False
            )
            figures.plot_roc(curve, title, axes=axes)
            row = validation.summary.loc[mode]
            axes.plot(1 - row["specificity"], row["sensitivity"], "o", color="0.15", clip_on=False, zorder=5)
            return f"The ROC curve for {outcome.classes[1]} with a 95% band; the point is the threshold."
        case "multiclass":
            counts = compute_confusion_matrix(
                outcome.codes[predictions.indices], predictions.calls, outcome.classes
            )
            figures.plot_confusion_matrix(counts, title, axes=axes)
            return "The calls for each true class."
        case "survival":
            groups = validation.panel.calibration.apply(predictions.scores)["call"]
            figures.plot_kaplan_meier(
                truth["time"], truth["event"], groups, title, time_name=outcome.name, axes=axes
            )
            return "Kaplan-Meier curves of the risk groups, cut at the training median; marks are censored."
        case "continuous":
            figures.plot_predictions(truth["value"], predictions.scores, title, name=outcome.name, axes=axes)
            return "Each sample's predicted against its observed value."

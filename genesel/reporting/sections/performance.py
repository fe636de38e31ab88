"""How well the panel predicts, and what it is compared with. Every estimate is cross-validated."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genesel._utils.errors import format_items
from genesel.analysis import Analysis
from genesel.analysis.verdict import BIASED, COVARIATES_ALONE, GENES_ALONE
from genesel.cohorts import estimate_by_cohort, estimate_gene_effects
from genesel.outcomes import compute_confusion_matrix
from genesel.reporting import figures
from genesel.reporting.figures import format_axis_label, format_metric
from genesel.reporting.report import Report
from genesel.validation import format_intervals

PREVALENCES = (0.5, 0.1, 0.01)
MIN_REPEATS_FOR_LABEL_CHECK = 3
MAX_FOREST_GENES = 20


def show_summary(report: Report, analysis: Analysis) -> None:
    """The page's first figure: the out-of-fold predictions, and the permutation test."""
    test, class_count = analysis.permutation, len(analysis.study.classes)
    figure, (left, right) = figures.create_axes(2, max(6.6, 4.2 + 0.45 * class_count))
    caption = _draw_predictions(analysis, left)
    is_confounded = analysis.confounders["explains_signal"].any()
    title = f"{'Uncontrolled' if is_confounded else 'Permutation'} p = {test.p_value:.3f}"
    figures.plot_permutations(test.null, test.observed, test.metric, title, axes=right)
    caption += (
        f" Right: the whole procedure, selection included, with {len(test.null):,} permuted outcomes and "
        "with the observed one. The test has its own folds, so its statistic can differ from the estimate."
    )
    caption += " The model includes the covariates; the test is of what the genes add." * bool(
        analysis.added_value
    )
    caption += " Both may reflect the confounder and not the outcome." * bool(is_confounded)
    report.figure("overview", figure, caption, cover=True)


def _draw_predictions(analysis: Analysis, axes: Axes) -> str:
    """Draw the outcome's main figure, and return its caption."""
    outcome, samples, evaluation = analysis.study.outcome, analysis.samples, analysis.evaluation
    match outcome.kind:
        case "binary":
            curve = figures.compute_roc_band(
                outcome.codes, evaluation.get_predictions(analysis.method), evaluation.structure
            )
            figures.plot_roc(curve, f"AUC {_format_estimate(analysis, 'auc')}", axes=axes)
            return (
                f"Left: the out-of-fold ROC curve for {outcome.classes[1]}, averaged over the folds (small "
                "folds give large steps), with a pointwise 95% band."
            )
        case "multiclass":
            title = f"Balanced accuracy\n{_format_estimate(analysis, 'balanced_accuracy')}"
            figures.plot_confusion_matrix(_count_calls(analysis), title, axes=axes)
            return f"Left: {_describe_calls(analysis)}"
        case "survival":
            title = "Hazard ratio" + " with covariates" * bool(analysis.added_value)
            title += f"\n{_format_estimate(analysis, 'hazard_ratio')}"
            figures.plot_kaplan_meier(
                samples["time"], samples["event"], samples["call"], title, time_name=outcome.name, axes=axes
            )
            return (
                "Left: Kaplan-Meier curves of the out-of-fold risk groups, cut at each training fold's "
                "median; marks are censored samples. Their p-value is that of the permutations, since a "
                "log-rank test is invalid for cross-validated groups." + _note_pooling(analysis)
            )
        case "continuous":
            title = f"R² {_format_estimate(analysis, 'r2')}"
            figures.plot_predictions(samples["value"], samples["score"], title, name=outcome.name, axes=axes)
            return "Left: each sample's mean out-of-fold prediction against its value." + _note_pooling(
                analysis
            )


def show_performance(report: Report, analysis: Analysis) -> None:
    """The panel's estimates, with what applies of covariates, random signatures, cohorts and calls."""
    outcome = analysis.study.outcome
    table = pd.DataFrame(
        [
            (format_axis_label(name), _format_estimate(analysis, name), round(chance, 2))
            for name, chance in outcome.chance_levels.items()
        ],
        columns=["Metric", "Estimate (95% interval)", "Chance"],
    )
    caption = "Out-of-fold: on samples that neither selection nor the model had seen."
    if analysis.random_signatures:
        caption = "Out-of-fold for the model, but too high if the signature was chosen on these samples."
    if outcome.classes and np.ptp(sizes := np.bincount(outcome.codes)):
        caption += f" Always calling the largest class has an accuracy of {sizes.max() / sizes.sum():.2f}."
    if outcome.kind == "survival":
        caption += (
            f" The time-dependent AUC is at time {vars(outcome)['horizon']:,g}, and the hazard ratio is of "
            "high against low risk."
        )
    report.table("performance", table, caption, rows=len(table))
    _show_added_value(report, analysis)
    _show_random_signatures(report, analysis)
    _show_cohorts(report, analysis)
    samples = analysis.samples
    if outcome.classes:
        predictions = analysis.evaluation.get_predictions(analysis.method)
        tests = pd.Series(predictions.calls).groupby(predictions.indices)
        if outcome.kind == "binary":
            samples = samples.copy()
            samples.insert(2, "called_positive", tests.mean().to_numpy())
        is_always_wrong = (
            pd.Series(predictions.calls != outcome.codes[predictions.indices])
            .groupby(predictions.indices)
            .all()
        )
        with report.details(
            "Calibration" + ", confusion matrix and predictive values" * (outcome.kind == "binary")
        ):
            _show_calls(report, analysis)
            if (
                analysis.signal
                and is_always_wrong.any()
                and tests.size().min() >= MIN_REPEATS_FOR_LABEL_CHECK
            ):
                report.say(
                    "Misclassified in every repeat, so worth checking for a wrong label: {} samples.",
                    is_always_wrong.sum(),
                )
    report.table(
        "samples",
        samples,
        "Each sample's out-of-fold result; the score is that of genesel predict.",
        private=True,
    )


def _show_calls(report: Report, analysis: Analysis) -> None:
    outcome, evaluation = analysis.study.outcome, analysis.evaluation
    predictions, is_binary = evaluation.get_predictions(analysis.method), outcome.kind == "binary"
    y = outcome.codes[predictions.indices]
    bins = figures.compute_calibration_bins(
        y if is_binary else predictions.calls == y,
        analysis.calibration.apply(predictions.scores)["score"],
        y,
        evaluation.structure.groups[predictions.indices],
    )
    figure, axes = figures.create_axes(1 + is_binary, 6.6 if is_binary else 3.9)
    figures.plot_calibration(bins, outcome.classes[1] if is_binary else "a correct call", axes=axes[0])
    caption = (
        "calibration of the out-of-fold probabilities, with 95% intervals and equally weighted classes. "
        "Their slope was fitted on these same predictions, so only the shape is an independent check."
    )
    if not is_binary:
        report.figure("calibration", figure, f"The {caption}{_note_pooling(analysis)}")
        report.table("confusion", _count_calls(analysis), "The confusion matrix.", rows=0)
        return
    figures.plot_confusion_matrix(_count_calls(analysis), axes=axes[1])
    prevalence = outcome.codes.mean()
    report.figure("calibration", figure, f"Left: {caption} Right: {_describe_calls(analysis)}")
    report.table(
        "predictive_values",
        compute_predictive_values(
            analysis.summary.iloc[0],
            [prevalence, *(other for other in PREVALENCES if abs(other / prevalence - 1) > 0.2)],
        ),
        f"Predictive values for {outcome.classes[1]}, from the cross-validated sensitivity and specificity "
        "and their bounds. The first prevalence is this study's.",
    )


def compute_predictive_values(estimates: pd.Series, prevalences: Sequence[float]) -> pd.DataFrame:
    """The positive and negative predictive value at each prevalence, from a row of a summary."""
    shares = np.array(prevalences)
    table = pd.DataFrame({"Prevalence": [f"{share:.0%}" for share in shares]})
    for end in ("", "_low", "_high"):
        sensitivity, specificity = estimates[f"sensitivity{end}"], estimates[f"specificity{end}"]
        true_positives, true_negatives = (
            pd.Series(shares * sensitivity),
            pd.Series((1 - shares) * specificity),
        )
        table[f"PPV{end}"] = true_positives / (true_positives + (1 - shares) * (1 - specificity))
        table[f"NPV{end}"] = true_negatives / (true_negatives + shares * (1 - sensitivity))
    return format_intervals(table, ["Prevalence"], ["PPV", "NPV"])


def _show_added_value(report: Report, analysis: Analysis) -> None:
    if (gain := analysis.added_value) is None:
        return
    metric = analysis.study.outcome.primary_metric
    rows = analysis.summary.loc[[COVARIATES_ALONE, GENES_ALONE, analysis.method]]
    rows = rows.assign(Model=["Covariates alone", "Genes alone", "Both"])
    rows.loc["difference", ["Model", metric, f"{metric}_low", f"{metric}_high"]] = [
        "Added by the genes",
        *gain[:3],
    ]
    report.table(
        "added_value",
        format_intervals(rows.reset_index(drop=True), ["Model"], [metric]).rename(columns=format_axis_label),
        f"What the genes add to {format_items(analysis.study.covariates.columns)}, on the same folds, with "
        f"95% intervals (permutation p = {gain.p_value:.3f}).",
    )


def _show_random_signatures(report: Report, analysis: Analysis) -> None:
    if test := analysis.random_signatures:
        title, names = (
            f"Rank {test.rank:,} among {len(test.null):,}, p = {test.p_value:.3f}",
            ("Random signatures", "This signature"),
        )
        report.figure(
            "random_signatures",
            figures.plot_permutations(test.null, test.observed, test.metric, title, names),
            "The signature among random ones of the same size and expression level, on one round of the "
            "same folds.",
        )


def _show_cohorts(report: Report, analysis: Analysis) -> None:
    study, metric = analysis.study, analysis.study.outcome.primary_metric
    if study.cohorts is None:
        return
    cohorts = estimate_by_cohort(analysis.evaluation, analysis.method)
    table = format_intervals(cohorts, ["cohort", "samples"], _list_main_metrics(analysis))
    caption = "Each cohort, predicted by the genes and the model of the others, with 95% intervals."
    report.table("cohorts", table.rename(columns=format_axis_label), caption)
    with report.details("Forest plots of the cohorts and of each gene"):
        rows = pd.concat([cohorts, analysis.summary.head(1).assign(cohort="All cohorts")])
        figure = figures.plot_forest(rows, metric, "cohort", reference=study.outcome.chance_levels[metric])
        report.figure("cohorts", figure, f"{caption} Dashed: chance.")
        effects = estimate_gene_effects(study, analysis.panel.genes.index)
        names = effects["gene"] + (" (" + effects["class"] + ")" if "class" in effects else "")
        displayed = effects.assign(gene=names).head(MAX_FOREST_GENES * len(cohorts))
        target = study.classes[1] if len(study.classes) == 2 else "the outcome"
        report.figure(
            "gene_effects",
            figures.plot_forest(
                displayed, "effect", "gene", series="cohort", label=f"Correlation with {target}"
            ),
            "Each gene in each cohort, with 95% intervals. All samples are used, so this is not out-of-fold.",
        )
        report.table("gene_effects", effects, "The genes' correlations as numbers.", rows=0)


def _list_main_metrics(analysis: Analysis) -> list[str]:
    names = analysis.study.outcome.chance_levels
    return [name for name in names if name != "accuracy" and not name.startswith(("recall_", "auc_"))]


def show_comparisons(report: Report, analysis: Analysis) -> None:
    """The baseline methods and controls, replicability, and the metric by the number of genes."""
    metric, summary = analysis.study.outcome.primary_metric, analysis.summary
    if analysis.random_signatures is None:
        report.say(
            "Split-half replicability is {:.0%}: the share of selected genes that two halves of the "
            "subjects have in common, beyond that under permutation. Selecting the genes on all samples "
            "before cross-validation, a common mistake, would report {:z.2f} instead of {:z.2f}.",
            max(0, summary["replicability"].iloc[0]),
            summary.loc[BIASED, metric],
            summary[metric].iloc[0],
        )
    with report.details("Baseline methods and controls"):
        report.figure(
            "methods",
            analysis.plot(),
            "The panel's method (top), baseline methods and controls on the same folds, with 95% "
            "intervals; dashed: chance. Stability is the overlap of two folds' genes. Replicability is "
            "that of two halves of the subjects, less the overlap under permutation.",
        )
        table = (
            format_intervals(summary, ["n_genes"], _list_main_metrics(analysis))
            .join(summary[["stability", "replicability"]])
            .round(2)
        )
        caption = "Choosing the best row afterwards would make its estimate optimistic."
        caption += f" The row “{BIASED}” is not out-of-fold, and is biased." * (BIASED in summary.index)
        table = table.reset_index().rename(columns=lambda name: format_axis_label(name.removeprefix("n_")))
        report.table(
            "methods",
            table,
            caption,
            columns=table.columns.difference(["Sensitivity", "Specificity"], sort=False),
        )
        report.table("summary", summary.drop(columns="asked"), "All estimates as numbers.", rows=0)
    if analysis.signal and analysis.random_signatures is None:
        _show_size_curve(report, analysis)


def _show_size_curve(report: Report, analysis: Analysis) -> None:
    curve, outcome = analysis.size_curve, analysis.study.outcome
    metric, reference, sufficient = (
        outcome.primary_metric,
        curve.iloc[-1],
        curve.iloc[:-1].query("is_sufficient"),
    )
    finding = "No panel of the sizes tried comes within 0.02 of that."
    if len(sufficient):
        smallest = sufficient.iloc[0]
        finding = (
            f"The smallest panel within 0.02 of the best result has {smallest['n_genes']:.0f} "
            f"gene{'s' * int(smallest['n_genes'] > 1)} ({smallest[metric]:z.2f})."
        )
    report.say(
        "With {}, the {} is {:z.2f}. {}",
        reference["method"],
        format_metric(metric),
        reference[metric],
        finding,
    )
    with report.details("Performance by the number of genes"):
        report.figure(
            "sizes",
            figures.plot_size_curve(curve, metric, outcome.chance_levels[metric]),
            "Out-of-fold, on up to three repeats of the folds, with a 95% band. A size that is picked from "
            "this curve has an optimistic estimate; -n auto chooses it inside the folds.",
        )
        report.table("sizes", curve.drop(columns="asked"), "The curve as numbers.", rows=0)


def _format_estimate(analysis: Analysis, metric: str) -> str:
    return format_intervals(analysis.summary.head(1), [], [metric]).iloc[0, 0] or "undefined"


def _count_calls(analysis: Analysis) -> pd.DataFrame:
    """The confusion matrix, averaged over the repeats."""
    outcome, predictions = analysis.study.outcome, analysis.evaluation.get_predictions(analysis.method)
    counts = compute_confusion_matrix(outcome.codes[predictions.indices], predictions.calls, outcome.classes)
    return counts / count_repeats(analysis)


def count_repeats(analysis: Analysis) -> int:
    """How often cross-validation tested each sample."""
    return sum(len(test) for _, test in analysis.evaluation.splits) // len(analysis.study.outcome)


def _describe_calls(analysis: Analysis) -> str:
    repeats = count_repeats(analysis)
    return (
        "the out-of-fold "
        f"calls{f', as mean counts over {repeats} repeats' * (repeats > 1)}.{_note_pooling(analysis)}"
    )


def _note_pooling(analysis: Analysis) -> str:
    strata = "batches" if analysis.study.cohorts is None else "cohorts"
    has_strata = analysis.evaluation.structure.strata is not None
    return f" The figure pools the {strata}, whereas the estimates compare samples within them." * has_strata

"""What was analysed, and what else could explain the result."""

from contextlib import nullcontext

import numpy as np
import pandas as pd

from genesel._utils.errors import format_command_options, format_items
from genesel.analysis import Analysis
from genesel.preprocessing.recipe import is_in_ct_range
from genesel.reporting.figures.samples import group_by_outcome
from genesel.reporting.report import Report
from genesel.study import Study

MAX_LEVELS = 8  # an annotation with more is numeric, or else left out
MAX_CHARACTERISTICS = 25


def show_study(report: Report, analysis: Analysis) -> None:
    """What was read and inferred, the samples' characteristics, and their principal components."""
    study, recipe = analysis.study, analysis.pipeline.preprocessor.recipe
    facts = study.describe(public=True) | ({} if recipe == study.recipe else {"Transform": str(recipe)})
    if study.cohorts is not None:
        facts["Transform"] = "that of each cohort"
    facts |= {name: format_command_options(text) for name, text in facts.items() if name.startswith("Note")}
    table = pd.Series(facts, name="value").rename_axis("fact").to_frame()
    report.table("study", table, f"What was read from {study.name}. Check that it is what you meant.")
    if recipe.transform == "none" and is_in_ct_range(study.raw.to_numpy()):
        report.say("If these are qPCR Ct values, every direction is reversed: pass `--transform ct`.")
    with report.details("Sample characteristics and principal components"):
        table = tabulate_characteristics(study)
        caption = "The samples by outcome: count (share), or median (quartiles)."
        report.table("characteristics", table, caption, rows=len(table))
        caption = "The first two principal components. Clusters that ignore the outcome may be batches."
        report.figure("components", study.plot(), caption)


def tabulate_characteristics(study: Study) -> pd.DataFrame:
    """The covariates, cohorts and batches of all samples and of each outcome group."""
    groups = group_by_outcome(study)
    masks = [np.ones(len(groups), dtype=bool), *(groups == name for name in groups.categories)]
    design = {"cohort": study.cohorts, "batch": study.batches}
    columns = [*study.covariates.items(), *design.items()]
    rows, partitions = (
        [["Samples", *(str(mask.sum()) for mask in masks)]],
        {pd.factorize(groups)[0].tobytes()},
    )
    for name, values in columns:
        if values is None or values.nunique() < 2 or len(partitions) > MAX_CHARACTERISTICS:
            continue
        numbers = pd.to_numeric(values.astype(object), errors="coerce")
        if values.nunique() <= MAX_LEVELS:
            if (partition := pd.factorize(values)[0].tobytes()) in partitions:  # a recoding of an earlier row
                continue
            partitions.add(partition)
            for level in sorted(values.dropna().unique(), key=str):
                matches = values.isin([level])
                cells = [f"{matches[mask].sum()} ({matches[mask].mean():.0%})" for mask in masks]
                rows.append([f"{name}: {format(level, 'g' if isinstance(level, float) else '')}", *cells])
        elif numbers.nunique() > MAX_LEVELS and name not in design:
            if (partition := numbers.to_numpy(dtype=float).tobytes()) in partitions:
                continue
            partitions.add(partition)
            rows.append([str(name), *(_format_quartiles(numbers[mask].dropna()) for mask in masks)])
            values = numbers
        else:
            continue
        if values.isna().any():
            rows.append([f"{name}: missing", *(str(values[mask].isna().sum()) for mask in masks)])
    return pd.DataFrame(rows, columns=["Characteristic", "All", *groups.categories])


def _format_quartiles(values: pd.Series) -> str:
    if values.empty:
        return ""
    quartiles = values.quantile([0.5, 0.25, 0.75])
    return "{} ({} to {})".format(
        *(format(value, ",.0f" if abs(value) >= 100 else ".3g") for value in quartiles)
    )


def show_confounders(report: Report, analysis: Analysis) -> None:
    """Each annotation's association with the outcome, and whether the signal holds with it held fixed."""
    table, study = analysis.confounders, analysis.study
    associated = table[table["is_associated"] & (table["role"] != "consequence")]
    explaining = format_items(table["annotation"][table["explains_signal"]])
    report.say(
        "Sample properties tested: {}. Associated with the outcome at p < 0.05{}: {}.{}",
        len(table),
        ", other than its consequences" * bool((table["role"] == "consequence").any()),
        format_items(associated["annotation"]) or "none",
        f" The result cannot be separated from {explaining}." * bool(explaining),
    )
    with nullcontext() if explaining else report.details("The test of each property"):
        report.table(
            "confounders",
            table.round({"strength": 3}),
            "Strength runs from 0 to 1. The controlled p-value is that of the signal at equal values of "
            "the property: from permutations or, where that is decisive, an F-test of the scores. A "
            "consequence or recoding of the outcome is not controlled for.",
        )
        if study.batches is not None:
            counts = pd.crosstab(study.batches.rename("batch"), np.asarray(group_by_outcome(study)))
            report.table(
                "batches", counts, "Samples by batch. Ranking, permutations and estimates are within batches."
            )

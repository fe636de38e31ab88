"""Run the stages of an analysis on one prepared study."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, check_integer
from genesel._utils.parallel import show_progress
from genesel.analysis.result import Analysis
from genesel.analysis.signal import SignalAssessment, run_signal_tests
from genesel.methods import GeneCounts, Method, fix_features, get_baselines, resolve_methods
from genesel.pipeline.fitting import Pipeline
from genesel.ranking import SIGNATURE, GeneConstraints, GeneList, Selection
from genesel.study import Study
from genesel.validation.clinical import IntendedUse
from genesel.validation.evaluation import COVARIATES_ALONE, add_covariate_model, cross_validate
from genesel.validation.replicability import compute_replicability
from genesel.validation.signatures import compare_with_random_signatures

SINGLE, BIASED, GENES_ALONE = "best single gene", "selected on all samples", "genes alone"
MIN_PERMUTATIONS = 19
MAX_BASELINE_GENES = 200


def analyze(
    study: Study,
    method: str = "stable",
    n_genes: GeneCounts = None,
    *,
    genes: GeneList | None = None,
    candidates: GeneList | None = None,
    include: GeneList | None = None,
    exclude: GeneList | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    prevalence: float | None = None,
    horizon: float | None = None,
    permutations: int = 199,
    random_signatures: int = 1000,
    repeats: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Analysis:
    """Fit a panel, and test how far it can be trusted.

    Parameters
    ----------
    study : Study
    method : str
    n_genes : int or "auto", optional
        By default 15, of which `stable` keeps those that the training data support. "auto" chooses a number
        in an inner loop.
    genes : list of str or path, optional
        A fixed signature, such as a published one. It becomes the panel, and `method` a baseline of its size.
    candidates, include, exclude : list of str or path, optional
        The genes to select from, to always select, and to never select. Like `genes`, they act after the
        whole matrix has been normalised.
    sensitivity, specificity : float, optional
        For two classes: the cut-off is chosen from the out-of-fold scores, to reach one of these on new
        samples.
    prevalence : float, optional
        The share of positives in the intended population, for probabilities and predictive values.
    horizon : float, optional
        For survival: the time of the absolute risk and of the time-dependent AUC. By default the median
        event's.
    permutations : int
        At least 19, or no p-value could reach 0.05.
    random_signatures : int
        How many random signatures `genes` is ranked among.
    repeats : int, optional
        Of the five folds. By default enough for about 500 predictions, and at most 10.
    seed, jobs
        As in `evaluate`.
    """
    check_integer("permutations", permutations, MIN_PERMUTATIONS)
    check_integer("seed", seed, 0)
    if not isinstance(method, str):
        raise InputError("analyze takes the name of a method. For other selectors, use evaluate.")
    use = IntendedUse(sensitivity, specificity, prevalence, horizon)
    study = use.apply(study)
    constraints = GeneConstraints(study, genes, candidates, include, exclude)
    build_pipeline = partial(_build_pipeline, method, n_genes, constraints)
    pipeline = build_pipeline(study)
    selection, folds = Selection(study, pipeline, seed), pipeline.preprocessor.fold_count
    repeats = int(np.clip(round(500 / len(study.outcome)), 1, 10)) if repeats is None else repeats
    check_integer("repeats", repeats, 1)
    label, features, random_test = selection.fitted.label, selection.fitted.features, None
    methods = [
        *pipeline.methods,
        *_resolve_baselines(study, method, pipeline.methods[0], len(features), constraints),
    ]
    with show_progress("Analysis", permutations + (2 * folds + 4) * repeats):
        run = partial(cross_validate, folds=folds, repeats=repeats, seed=seed, jobs=jobs)
        evaluation = run(study, add_covariate_model(replace(pipeline, methods=methods)))
        summaries, predictions = [evaluation.summary], evaluation.get_predictions(label)
        if study.covariates.shape[1]:
            unadjusted = study.replace(covariates=study.covariates.iloc[:, :0])
            summaries.append(run(unadjusted, build_pipeline(unadjusted)).summary.assign(method=GENES_ALONE))
        if genes is None:
            summaries.append(run(study, replace(pipeline, methods=[fix_features(BIASED, features)])).summary)
        else:
            random_test = compare_with_random_signatures(
                pipeline, features, folds, random_signatures, seed, jobs
            )
        summary = pd.concat(summaries).set_index("method")
        selecting = [
            m._replace(counts=(len(features),), prunes=False) if m.counts == "auto" or m.prunes else m
            for m in methods
            if m.label != SIGNATURE
        ]
        summary["replicability"] = compute_replicability(
            replace(pipeline, methods=selecting), 2 * repeats, seed, jobs
        )
        is_constant = summary.index.isin([BIASED, COVARIATES_ALONE, SIGNATURE])
        summary.loc[is_constant, ["stability", "stability_low", "stability_high"]] = np.nan
        assessment = run_signal_tests(study, pipeline, build_pipeline, predictions, permutations, seed, jobs)
    return Analysis(
        study, pipeline, constraints, selection, evaluation, summary, assessment, random_test, use, seed, jobs
    )


def assess_signal(
    study: Study,
    method: str = "stable",
    n_genes: GeneCounts = None,
    *,
    permutations: int = 199,
    seed: int = 0,
    jobs: int | None = None,
) -> SignalAssessment:
    """The permutation test and the confounder tests of `analyze`, without its baselines and panel."""
    check_integer("permutations", permutations, MIN_PERMUTATIONS)
    build_pipeline = partial(_build_pipeline, method, n_genes, GeneConstraints(study))
    pipeline = build_pipeline(study)
    evaluation = cross_validate(study, pipeline, pipeline.preprocessor.fold_count, 2, seed, jobs)
    predictions = evaluation.get_predictions(method)
    return run_signal_tests(study, pipeline, build_pipeline, predictions, permutations, seed, jobs)


def _build_pipeline(method: str, n_genes: GeneCounts, constraints: GeneConstraints, study: Study) -> Pipeline:
    return constraints.apply(Pipeline.build(study, method, n_genes, as_panel=True))


def _resolve_baselines(
    study: Study, name: str, own: Method, size: int, constraints: GeneConstraints
) -> list[Method]:
    """The selectors to compare with, under the same rule for the gene count, and then the two controls."""
    selectors = {name: name, "stable": "stable"} | get_baselines(study.outcome.kind, len(study.outcome))
    selectors.pop(own.label, None)
    count: GeneCounts = "auto" if own.counts == "auto" else min(size, MAX_BASELINE_GENES)
    methods = [*map(constraints.restrict, resolve_methods(study, selectors, count))]
    controls = [*resolve_methods(study, "random", size), *resolve_methods(study, {SINGLE: "univariate"}, 1)]
    return methods + [control for control in controls if control.label != own.label]

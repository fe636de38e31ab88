"""Decide whether there is a signal: the permutation test, repeated within each confounder's strata."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genesel._utils.arrays import center_blocks, compute_basis, fill_missing
from genesel._utils.errors import InputError
from genesel.outcomes import Predictions
from genesel.pipeline.fitting import Pipeline
from genesel.study import Study
from genesel.validation.evaluation import average_scores
from genesel.validation.permutation import PermutationTest, run_permutations

SIGNIFICANCE = 0.05
SCREENING_PERMUTATIONS = 59  # if none does as well, more would not change the decision
MAX_SCORE_DEPENDENCE_P = 0.02
MAX_PARTIAL_P = 1e-5  # strict, since out-of-fold scores are not independent: 3% of null runs reach 0.001
MAX_SYSTEMATIC_P = 0.005  # an association with the outcome that chance rarely produces
COLUMNS = [
    "annotation",
    "role",
    "strength",
    "p_value",
    "is_associated",
    "controlled_p_value",
    "explains_signal",
]

type PipelineBuilder = Callable[[Study], Pipeline]


@dataclass(frozen=True)
class SignalAssessment:
    """The permutation test, and what else could explain its result.

    Attributes
    ----------
    permutation : PermutationTest
    is_significant : bool
        Whether the test rejects, with a statistic above chance.
    confounders : DataFrame
        Each annotation's association with the outcome. `controlled_p_value` is that of the signal
        with the annotation held fixed, and `explains_signal` says that it rules out a claim.
    """

    permutation: PermutationTest
    is_significant: bool
    confounders: pd.DataFrame

    @property
    def signal(self) -> bool:
        return self.is_significant and not self.confounders["explains_signal"].any()


def run_signal_tests(
    study: Study,
    pipeline: Pipeline,
    build_pipeline: PipelineBuilder,
    predictions: Predictions,
    permutations: int,
    seed: int,
    jobs: int | None,
) -> SignalAssessment:
    """Test `pipeline`, whose out-of-fold `predictions` are given, and then control for each confounder."""
    test = run_permutations(pipeline, pipeline.preprocessor.fold_count, permutations, seed, jobs)
    is_significant = bool(
        test.p_value <= SIGNIFICANCE and test.observed > study.outcome.chance_levels[test.metric]
    )
    scores, rows = average_scores(predictions, len(study.outcome)), []
    for confounder in study.confounders:
        p_value, explains_signal = np.nan, False
        if confounder.needs_control:
            dependence_p, partial_p = _test_scores(pipeline, scores, confounder.values)
            # A controlled test also fails for lack of power. That counts only against an annotation that
            # is systematically associated with the outcome, or that the scores measure.
            can_veto = confounder.p_value < MAX_SYSTEMATIC_P or dependence_p < MAX_SCORE_DEPENDENCE_P
            controlled = study.control_for(confounder)
            if controlled is study:  # the batches hold it fixed already
                p_value = test.p_value
            elif is_significant and confounder.role == "demographic" and partial_p < MAX_PARTIAL_P:
                p_value = partial_p  # small strata would cost a permutation test most of its power
            elif is_significant and controlled is not None:
                count = permutations if can_veto else min(permutations, SCREENING_PERMUTATIONS)
                p_value = _run_controlled_test(controlled, build_pipeline, count, seed, jobs)
            explains_signal = (
                can_veto and (is_significant or controlled is None) and not p_value <= SIGNIFICANCE
            )
        rows.append((*confounder[:4], confounder.is_associated, p_value, explains_signal))
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"is_associated": bool, "explains_signal": bool})
    return SignalAssessment(
        test, is_significant, table.sort_values("p_value", ignore_index=True, kind="stable")
    )


def _run_controlled_test(
    study: Study, build_pipeline: PipelineBuilder, permutations: int, seed: int, jobs: int | None
) -> float:
    """The p-value, or NaN if the controlled study leaves nothing to test."""
    try:
        pipeline = build_pipeline(study)
        for count in sorted({min(permutations, SCREENING_PERMUTATIONS), permutations}):
            test = run_permutations(pipeline, pipeline.preprocessor.fold_count, count, seed, jobs)
            if (test.null < test.observed).all() or test.p_value > 5 * SIGNIFICANCE:
                break
    except InputError:
        return np.nan
    return test.p_value


def _test_scores(pipeline: Pipeline, scores: np.ndarray, values: pd.Series) -> tuple[float, float]:
    """F-tests of the scores: against an annotation at equal outcome, and the outcome at equal annotation.

    Both hold the batches and covariates fixed. The second counts each subject once.
    """
    from scipy.special import fdtrc

    source, rows = pipeline.preprocessor, np.flatnonzero(values.notna())
    (outcome, covariates), (groups, strata) = source.target, source.structure
    blocks = np.zeros_like(rows) if strata is None else strata[rows]
    if pd.api.types.is_float_dtype(values):
        ranks = values.rank(pct=True).to_numpy() - 0.5
        annotation = np.column_stack([ranks, ranks**2, ranks**3, values])[rows]
    else:
        annotation = pd.get_dummies(values).to_numpy(dtype=float)[rows]
    residuals, fixed = outcome.compute_residuals()[rows], fill_missing(covariates, source.order)[rows]
    centered = center_blocks(scores.reshape(len(values), -1)[rows], np.arange(len(rows)), blocks)

    def fit_columns(*columns: np.ndarray) -> tuple[np.ndarray, int]:
        basis = compute_basis(np.hstack([fixed, *columns]), blocks)
        return np.sum((centered - basis @ (basis.T @ centered)) ** 2, axis=0), basis.shape[1]

    full_error, full_rank = fit_columns(residuals, annotation)

    def compute_p_value(held: np.ndarray, unit_count: int) -> float:
        error, rank = fit_columns(held)
        added, remaining = full_rank - rank, unit_count - full_rank - len(np.unique(blocks))
        if min(added, remaining) < 1 or not full_error.all():
            return 1.0
        statistics = np.maximum(error / full_error - 1, 0) * remaining / added
        return float(fdtrc(added, remaining, statistics).min() * len(statistics))

    return compute_p_value(residuals, len(rows)), compute_p_value(annotation, len(np.unique(groups[rows])))

"""Statistics of each gene alone. Larger is better."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from genesel._utils.arrays import compute_ratio
from genesel._utils.jit import kernel, vector_range
from genesel.outcomes import Survival
from genesel.selection.training import BinaryRanker, Ranker, Ranking, TrainingData

type Statistic = Callable[[TrainingData], np.ndarray]


def compute_median(values: np.ndarray) -> float:
    """The median by a single partition, which is vectorised and several times as fast as `np.median`."""
    middle = len(values) // 2
    partitioned = np.partition(values, middle)
    return float(
        partitioned[middle] if len(values) % 2 else (partitioned[:middle].max() + partitioned[middle]) / 2
    )


def compute_snr(data: TrainingData) -> np.ndarray:
    """Signal-to-noise ratio: the absolute difference of the means over the sum of the SDs."""
    _, _, variances, difference = data.moments
    return compute_ratio(np.abs(difference), np.sqrt(variances[0]) + np.sqrt(variances[1]))


def compute_welch_t(data: TrainingData) -> np.ndarray:
    """The absolute value of Welch's t statistic."""
    sizes, _, variances, difference = data.moments
    return compute_ratio(np.abs(difference), np.sqrt(variances[0] / sizes[0] + variances[1] / sizes[1]))


def compute_fisher_score(data: TrainingData) -> np.ndarray:
    """Fisher's criterion, which Chen calls LSD: the squared difference over the summed variances."""
    _, _, variances, difference = data.moments
    return compute_ratio(difference**2, variances[0] + variances[1])


def partition_squares(data: TrainingData) -> tuple[np.ndarray, np.ndarray, int]:
    """Regress each gene on the null model's residuals.

    Returns the explained and the unexplained sums of squares, and the rank of the residuals.
    """
    return data.get_cached("squares", lambda: _partition_squares(data))


def _partition_squares(data: TrainingData) -> tuple[np.ndarray, np.ndarray, int]:
    eigenvalues, axes = np.linalg.eigh(data.residuals @ data.residuals.T)
    spanned = eigenvalues > 1e-10 * eigenvalues[-1]
    coordinates = (axes[:, spanned] / np.sqrt(eigenvalues[spanned])).T @ data.cross_products
    total = data.totals[1]
    explained = np.minimum(np.einsum("kg,kg->g", coordinates, coordinates), total)
    explained[explained < 1e-20 * total] = 0.0  # rounding error
    unexplained = total - explained
    unexplained[unexplained < 1e-12 * total] = 0.0
    return explained, unexplained, int(spanned.sum())


def compute_f_statistic(data: TrainingData) -> np.ndarray:
    """The F statistic of a one-way analysis of variance; with a design, the partial F statistic."""
    explained, unexplained, rank = partition_squares(data)
    return compute_ratio(explained * max(1, data.degrees_of_freedom - rank), unexplained * rank)


def compute_correlation(data: TrainingData) -> np.ndarray:
    """The absolute Pearson correlation with the outcome; with a design, the partial correlation."""
    return np.sqrt(compute_ratio(partition_squares(data)[0], data.totals[1]))


def compute_cox_score(data: TrainingData) -> np.ndarray:
    """The chi-squared statistic of the Cox score test, with Efron's approximation for tied times.

    With a design, the score uses the design's martingale residuals, and the information equal hazards.
    """
    outcome = cast(Survival, data.outcome)
    # Descending time, and censored samples first among ties: every risk set is then a prefix.
    order = np.lexsort([outcome.event, -outcome.time])
    time, event = outcome.time[order], outcome.event[order].astype(bool)
    indices = np.flatnonzero(event)
    first = indices[np.searchsorted(-time[indices], -time[indices])]
    last = indices[np.searchsorted(-time[indices], -time[indices], "right") - 1]
    # Efron's risk set of an event holds all samples before `first`, and a fraction of the tied events.
    fractions = (indices - first + 1) / (last - first + 1)
    sizes = first + fractions * (last - first + 1)

    def sum_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(keys, values, len(time) + 1).astype(np.float64)

    hazards = np.cumsum(sum_by(first, 1 / sizes)[::-1])[::-1][1:]
    hazards[indices] += sum_by(first, fractions / sizes)[first]
    coefficients = np.column_stack([sum_by(last, fractions**power / sizes**2)[:-1] for power in range(3)])
    means, information = data.totals[0], np.zeros(data.matrix.shape[1])
    sums = np.zeros((2, len(means)))
    _accumulate_information(
        data.materialized.matrix, data.rows[order], means, event, hazards, coefficients, sums, information
    )
    is_informative = information > 1e-10 * data.totals[1]
    return compute_ratio(data.cross_products[0] ** 2 * is_informative, information * is_informative)


@kernel
def _accumulate_information(
    matrix: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    event: np.ndarray,
    hazards: np.ndarray,
    coefficients: np.ndarray,
    sums: np.ndarray,
    information: np.ndarray,
) -> None:
    """Sum each gene's variance in the risk set over all events.

    `sums[0]` covers the samples before the current tied events, and `sums[1]` those events. `coefficients`
    is nonzero at the last of them, and expands their squared risk-set means as a quadratic form.
    """
    for i in range(len(rows)):
        row, hazard, part = rows[i], hazards[i], int(event[i])
        for j in vector_range(len(means)):
            value = matrix[row, j] - means[j]
            information[j] += hazard * value * value
            sums[part, j] += value
        a, b, c = coefficients[i, 0], 2 * coefficients[i, 1], coefficients[i, 2]
        if a > 0:
            for j in vector_range(len(means)):
                earlier, tied = sums[0, j], sums[1, j]
                information[j] -= a * earlier * earlier + b * earlier * tied + c * tied * tied
                sums[0, j], sums[1, j] = earlier + tied, 0.0


def compute_univariate_statistic(data: TrainingData) -> np.ndarray:
    """The standard single-gene test statistic for the outcome."""
    if data.is_binary:
        return np.sqrt(compute_f_statistic(data)) if data.is_adjusted else compute_welch_t(data)
    tests = {
        "multiclass": compute_f_statistic,
        "survival": compute_cox_score,
        "continuous": compute_correlation,
    }
    return tests[data.outcome.kind](data)


@dataclass(kw_only=True, eq=False, repr=False)
class ScoreRanker(BinaryRanker):
    """Rank genes by a two-class statistic of each gene alone."""

    statistic: Statistic = compute_snr

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        scores = np.asarray(self.statistic(data), dtype=np.float64)
        return Ranking(data, scores, (np.where(np.isnan(scores), -np.inf, scores),))


class UnivariateRanker(Ranker):
    """Rank genes by Welch's t, the F statistic, the Cox score test or the correlation, by outcome."""

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        scores = compute_univariate_statistic(data)
        return Ranking(data, scores, (scores,))

"""What each gene's effect is worth, by empirical Bayes over all genes (Stephens 2017).

The z-scores are taken as a mixture of zero-mean normal effects plus unit noise, fitted to their histogram.
"""

import math

import numpy as np

from genesel._utils.jit import kernel, vector_range
from genesel.selection.training import Ranking, TrainingData

BIN_WIDTH, BIN_COUNT = 0.125, 96  # of |z|; the last bin takes all larger values
EM_STEPS = 60
NULL_PSEUDOCOUNT = 10  # genes without an effect that the prior adds, so that doubt counts as no effect
# A gene stays in a panel if its posterior z-score is this large, or else this share of the panel's largest.
MIN_POSTERIOR_Z, MIN_POSTERIOR_SHARE = 1.2, 0.35

_CENTERS = (np.arange(BIN_COUNT) + 0.5) * BIN_WIDTH
_VARIANCES = np.array([0, *(2.0 ** np.arange(-1, 8))])[:, None]  # of the components' effects
_FACTORS = _VARIANCES / (1 + _VARIANCES)
_DENSITIES = np.exp(-(_CENTERS**2) / (2 * (1 + _VARIANCES))) / np.sqrt(1 + _VARIANCES)
_SIGN_PROBABILITIES = (1 + np.vectorize(math.erf)(_CENTERS * np.sqrt(_FACTORS / 2))) / 2 * (_VARIANCES > 0)


def _fit_memberships(counts: np.ndarray) -> np.ndarray:
    """Components x bins: each component's posterior probability, from the number of z-scores in each bin."""
    weights = 0.25 ** np.arange(len(_VARIANCES))
    _run_em(
        counts.astype(float),
        _DENSITIES,
        np.ascontiguousarray(_DENSITIES.T),
        weights,
        np.zeros(BIN_COUNT),
        np.zeros(len(weights)),
    )
    return weights[:, None] * _DENSITIES / (weights @ _DENSITIES)


@kernel
def _run_em(
    counts: np.ndarray,
    densities: np.ndarray,
    transposed: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    gains: np.ndarray,
) -> None:
    for _ in range(EM_STEPS):
        for k in range(len(weights)):
            for b in vector_range(len(counts)):
                totals[b] += weights[k] * densities[k, b]
        for b in range(len(counts)):
            if counts[b] > 0:
                for k in vector_range(len(weights)):
                    gains[k] += transposed[b, k] * (counts[b] / totals[b])
            totals[b] = 0.0
        for k in vector_range(len(weights)):
            weights[k] *= gains[k]
            gains[k] = 0.0
        weights[0] += NULL_PSEUDOCOUNT


def _count_bins(z_scores: np.ndarray) -> np.ndarray:
    return np.bincount(np.minimum(z_scores / BIN_WIDTH, BIN_COUNT - 1).astype(np.intp), minlength=BIN_COUNT)


def estimate_shrinkage(z_scores: np.ndarray, all_z_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For absolute z-scores among `all_z_scores`: the posterior over the observed effect, and P(sign)."""
    memberships = _fit_memberships(_count_bins(all_z_scores))
    factors, probabilities = (
        np.interp(z_scores, _CENTERS, np.sum(memberships * table, axis=0))
        for table in (_FACTORS, _SIGN_PROBABILITIES)
    )
    return factors, probabilities


def _compute_z_scores(data: TrainingData) -> np.ndarray:
    """Components x features: each correlation with the null model's residuals, as an absolute z-score."""
    squares = np.zeros(data.cross_products.shape, dtype=np.float32)
    _fill_unexplained(data.cross_products, np.sum(data.residuals**2, axis=1), data.totals[1], squares)
    np.log(squares, out=squares)
    squares *= -max(data.degrees_of_freedom - 1.5, 0.5)
    return np.sqrt(squares, out=squares)


@kernel
def _fill_unexplained(
    products: np.ndarray, lengths: np.ndarray, totals: np.ndarray, shares: np.ndarray
) -> None:
    """One less each squared correlation; 1 for a constant feature."""
    for k in range(len(lengths)):
        for g in vector_range(len(totals)):
            shares[k, g] = np.maximum(
                1 - products[k, g] * products[k, g] / (lengths[k] * totals[g] + 1e-300), 1e-6
            )


def find_supported(ranking: Ranking, features: np.ndarray) -> np.ndarray:
    """A mask of the `features` that add more signal than noise to a panel. It is never empty."""
    data = ranking.data
    z_scores = _compute_z_scores(data)
    own = z_scores[:, features].max(axis=0)
    usable = z_scores if data.usable.all() else z_scores.compress(data.usable, axis=1)
    effects = own * estimate_shrinkage(own, usable.ravel())[0]
    limit = min(MIN_POSTERIOR_Z, MIN_POSTERIOR_SHARE * effects.max())
    return (effects >= limit) | np.isin(features, ranking.required)

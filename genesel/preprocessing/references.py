"""Normalise a sample by a few reference genes, so that a panel does not need the whole array."""

import numpy as np

from genesel.preprocessing.normalizer import Normalizer
from genesel.preprocessing.recipe import Recipe

MIN_FEATURES_FOR_REFERENCES = 100  # of log-scale values whose recipe has no baseline
REFERENCE_COUNTS = (10, 25, 50, 100)  # the larger ones are for data without stable genes
SHORTLIST_FACTOR = 3
NOISE_TOLERANCE = 0.05  # as a share of the 90th percentile of the genes' variances


def compute_target_factors(recipe: Recipe, raw: np.ndarray) -> np.ndarray:
    """Each sample's log size factor from the whole matrix, which the references approximate."""
    if recipe.has_size_factors:
        return recipe.compute_log_size_factors(raw)
    logs = (recipe.scale.compute_logs(sample) for sample in raw)
    return np.array([np.nansum(values) / max(np.isfinite(values).sum(), 1) for values in logs])


def choose_references(
    raw: np.ndarray,
    rows: np.ndarray,
    recipe: Recipe,
    targets: np.ndarray,
    candidates: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> Normalizer:
    """The genes that vary least in the training `rows`. The outcome plays no part.

    They come from the recipe's baseline, so that they are unchanged genes, and named housekeeping genes are
    all used. Without a baseline they come from the best-expressed 3% of `candidates`, and log-scale values
    get references only if these remove more noise than they add.
    """
    empty, baseline = Normalizer(recipe.transform), recipe.baseline
    is_optional = not recipe.has_size_factors
    if not len(candidates) or (is_optional and raw.shape[1] < MIN_FEATURES_FOR_REFERENCES):
        return empty
    targets, cut = targets[rows], 9 * len(candidates) // 10
    tolerance = NOISE_TOLERANCE * np.partition(variances[candidates], cut)[cut]
    counts: tuple[int, ...] = REFERENCE_COUNTS
    if baseline is None:
        count = min(len(candidates), max(len(candidates) // 30, 10 * counts[0]))
        pool = candidates[means[candidates] >= np.partition(means[candidates], -count)[-count]]
        counts = counts[:1]
    else:
        pool, tolerance = candidates[np.isin(candidates, baseline.indices)], tolerance / 2
        if baseline.is_housekeeping or not len(pool):
            pool, counts = np.array(baseline.indices), (len(baseline.indices),)
    pool = pool[np.argsort(variances[pool], kind="stable")]
    for count in counts:
        shortlist = pool[: SHORTLIST_FACTOR * count]
        values = raw.take(shortlist, axis=1)[rows]
        residuals = recipe.scale.compute_logs(values) - targets[:, None]
        # Imputed values make a gene look stable, so genes that are often missing are ranked last.
        detected_shares = np.maximum(np.isfinite(residuals).mean(axis=0), 1e-3)
        best = np.argsort(variances[shortlist] / detected_shares**4, kind="stable")[:count]
        offsets = np.nansum(residuals[:, best], axis=0) / (detected_shares[best] * len(rows))
        references = Normalizer(recipe.transform, tuple(shortlist[best].tolist()), tuple(offsets.tolist()))
        # The least variable of many genes look more stable than they are, the more so with few samples.
        noise = np.nanvar(references.compute_factors(values[:, best]) - targets) * (1 + 40 / len(rows))
        if noise < targets.var() + tolerance:
            return references
    return empty if is_optional else references

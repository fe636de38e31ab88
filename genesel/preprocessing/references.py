"""Normalise a sample by a few reference genes, so that a panel does not need the whole array."""

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_means, standardize_features
from genesel.knowledge.genes import get_human_symbols
from genesel.knowledge.snapshot import load_expressed_genes
from genesel.preprocessing.normalizer import Normalizer
from genesel.preprocessing.recipe import Recipe

MIN_FEATURES_FOR_REFERENCES = 100  # of log-scale values whose recipe has no baseline
REFERENCE_COUNTS = (5, 10, 25, 50, 100)  # the larger ones are for data without stable genes
MIN_POOL_SIZE, MAX_POOL_SIZE = 15, 300
EXPRESSED_SHARE = 0.25  # of the features, by mean
SELECTION_BIAS = 40  # in samples
MAX_ASSOCIATION_Z = 2.0
NOISE_TOLERANCE = 0.05  # as a share of the 90th percentile of the genes' variances


def compute_target_factors(recipe: Recipe, raw: np.ndarray) -> np.ndarray:
    """Each sample's log size factor from the whole matrix, which the references approximate."""
    if recipe.has_size_factors:
        return recipe.compute_log_size_factors(raw)
    logs = (recipe.scale.compute_logs(sample) for sample in raw)
    return np.array([np.nansum(values) / max(np.isfinite(values).sum(), 1) for values in logs])


def rank_reference_candidates(features: pd.DataFrame) -> np.ndarray:
    """3 for a gene that many tissues express, 2 for any other with a current symbol, and else 1."""
    is_expressed = pd.Index(get_human_symbols(features)).isin(load_expressed_genes())
    return 1 + (features["symbol"] != "").to_numpy() + is_expressed.astype(int)


def list_reference_candidates(
    ranks: np.ndarray, means: np.ndarray, baseline: Normalizer | None
) -> np.ndarray:
    """The features that meet each preference in turn, as far as enough of them remain.

    A probe that does not respond is stable too, so a reference must be known, or seen, to be expressed.
    The means of log ratios and of z-scores say nothing about that, and do no harm.
    """
    pool = np.flatnonzero(ranks)
    cutoff = np.quantile(means[:: 1 + len(means) // 2000], 1 - EXPRESSED_SHARE)
    is_unchanged = np.zeros(len(ranks), dtype=bool)
    is_unchanged[list(baseline.indices) if baseline else []] = True
    for is_preferred in (ranks > 1, ranks > 2, is_unchanged, means >= cutoff):
        pool = (
            pool[is_preferred[pool]]
            if is_preferred[pool].sum() >= min(MIN_POOL_SIZE, len(pool) / 4)
            else pool
        )
    return pool


def drop_associated(pool: np.ndarray, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The features of `pool` whose `values` are not associated with the outcome; at least two."""
    products = standardize_features(residuals.T).T @ standardize_features(values)
    z_scores = np.abs(products).max(axis=0) / np.sqrt(len(values))
    return pool[z_scores <= max(MAX_ASSOCIATION_Z, np.sort(z_scores)[:2].max())]


def fit_references(
    recipe: Recipe,
    pool: np.ndarray,
    raw: np.ndarray,
    targets: np.ndarray,
    variances: np.ndarray,
    tolerance: float,
) -> tuple[Normalizer, bool]:
    """The fewest stable features of `pool` that give the `targets`, and whether they do so precisely enough.

    That is, they remove more noise than they add. Named housekeeping genes are all used.
    """
    residuals = recipe.scale.compute_logs(raw) - targets[:, None]
    # Imputed values make a gene look stable, so genes that are often missing are ranked last.
    detected_shares = np.maximum(np.isfinite(residuals).mean(axis=0), 1e-3)
    order, offsets = np.argsort(variances / detected_shares**4, kind="stable"), compute_means(residuals)
    counts: tuple[int, ...] = REFERENCE_COUNTS[:2]
    if recipe.baseline:
        counts = (len(pool),) if recipe.baseline.is_housekeeping else REFERENCE_COUNTS
        tolerance = tolerance / 2
    for best in (order[:count] for count in counts):
        references = Normalizer(recipe.transform, tuple(pool[best].tolist()), tuple(offsets[best].tolist()))
        # The least variable of many genes look more stable than they are, the more so with few samples.
        noise = np.nanvar(references.compute_factors(raw[:, best]) - targets) * (
            1 + SELECTION_BIAS / len(raw)
        )
        if noise < targets.var() + tolerance:
            return references, True
    return references, False

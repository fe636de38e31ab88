"""Each sample's depth, detection rate and distance from the others, and values with the first two equal."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from genesel._utils.arrays import compute_means, get_row_blocks
from genesel.preprocessing.recipe import Recipe
from genesel.preprocessing.transforms import CT_LIMIT, TRANSFORMS

DEPTH, LEVEL, DETECTION_RATE = "sequencing depth", "overall expression level", "detection rate"
MIN_FEATURES = TRANSFORMS["none"].min_features  # with fewer, these measures are the signal itself
MIN_COMPLETE_FEATURES = 10
MAX_COMPARED_FEATURES, MAX_NEIGHBOUR_POOL = 2000, 500
NEIGHBOUR_RANK = 3  # a nearer sample may be a replicate
OUTLIER_Z = 3.5  # robust SDs of the log distance, as Iglewicz and Hoaglin advise
MIN_DISTANCE_SD = 0.05  # among very similar samples, a trivial distance is no outlier
MAX_RESIDUAL_STRENGTH = 0.5  # real markers also move the detection rate a little


def find_detected(raw: np.ndarray, recipe: Recipe) -> np.ndarray:
    """A mask of the values that are not missing, zero, or tied at their sample's minimum."""
    if recipe.transform == "ct":
        return raw < CT_LIMIT
    is_minimum = raw == np.fmin.reduce(raw, axis=1, keepdims=True)
    is_floor = is_minimum & (is_minimum.sum(axis=1, keepdims=True) > 2)
    return ~(np.isnan(raw) | (raw == 0) | (is_floor & (recipe.transform != "counts")))


def measure_samples(raw: np.ndarray, values: np.ndarray, recipe: Recipe) -> dict[str, np.ndarray]:
    """The technical measures that vary between the samples. `values` is `raw` after the recipe."""
    blocks, measures = get_row_blocks(raw), {}
    if recipe.has_size_factors:
        measures[DEPTH if recipe.transform == "counts" else LEVEL] = recipe.compute_log_size_factors(raw)
    elif raw.shape[1] >= MIN_FEATURES:
        unscaled = raw if recipe.standardise else values
        measures[LEVEL] = np.concatenate([compute_means(unscaled[rows], axis=1) for rows in blocks])
    if raw.shape[1] >= MIN_FEATURES:
        rates = np.concatenate([find_detected(raw[rows], recipe).mean(axis=1) for rows in blocks])
        measures[DETECTION_RATE] = np.where(rates.min() < 0.99, rates, 1.0)
    return {name: measure for name, measure in measures.items() if np.ptp(measure) > 1e-6}


def equalize_samples(
    measure: str,
    raw: np.ndarray,
    recipe: Recipe,
    order: np.ndarray,
    measure_strength: Callable[[np.ndarray], float],
) -> tuple[np.ndarray, Recipe]:
    """Raw values and their recipe, in which `measure` no longer differs with the outcome.

    `order` sorts the rows by sample id, and `measure_strength` correlates detection rates with the outcome.
    """
    if measure == LEVEL:
        is_normalised = recipe.has_size_factors or recipe.standardise
        return (recipe if is_normalised else recipe.fit_baseline(raw)).apply(raw), Recipe()
    if recipe.transform == "counts":
        raw = thin_counts(raw, recipe, order)
    if measure == DEPTH:
        return raw, recipe
    is_detected = find_detected(raw, recipe)
    if recipe.transform == "counts" and measure_strength(is_detected.mean(axis=1)) < MAX_RESIDUAL_STRENGTH:
        return raw, recipe
    # A sample's z-score and size factor depend on which features it detects, so it is normalised again.
    values = np.where(is_detected, replace(recipe, standardise=False).apply(raw), np.nan)
    censored = center_censored(values) if recipe.changes_values else values
    limit = np.nanmax(np.fmin.reduce(censored, axis=1))
    is_above = censored > limit
    if measure_strength(is_above.mean(axis=1)) <= MAX_RESIDUAL_STRENGTH:
        return np.where(is_above, censored, limit), Recipe()
    # There is no sharp limit.
    values = Recipe().fit_baseline(values).apply(values) if recipe.changes_values else values
    return drop_undetected(values, is_detected), Recipe()


def center_censored(values: np.ndarray) -> np.ndarray:
    """Subtract each sample's median residual in the abundant features. NaN counts as a low value."""
    filled = np.where(np.isnan(values), np.nanmin(values), values)
    medians = np.median(filled, axis=0)
    is_abundant = medians >= np.median(medians[medians > filled.min()] if np.ptp(medians) else medians)
    return values - np.median(filled[:, is_abundant] - medians[is_abundant], axis=1, keepdims=True)


def thin_counts(raw: np.ndarray, recipe: Recipe, order: np.ndarray) -> np.ndarray:
    """Subsample the reads to a common, low depth. `order` is the sequence in which the rows are drawn."""
    factors = recipe.compute_log_size_factors(raw)
    shares = np.exp(np.minimum(np.quantile(factors, 0.05) - factors, 0))
    rng, thinned = np.random.default_rng(0), np.empty(raw.shape)
    for row in order:
        thinned[row] = rng.binomial(np.nan_to_num(raw[row]).round().astype(np.int64), shares[row])
    return np.where(np.isnan(raw), np.nan, thinned)


def drop_undetected(values: np.ndarray, is_detected: np.ndarray) -> np.ndarray:
    """Make undetected values missing. If detection depends on abundance, blank the incomplete features."""
    values, rates = np.where(is_detected, values, np.nan), is_detected.mean(axis=0)
    is_complete, means = rates >= 0.97, compute_means(values, axis=0)
    order = np.flatnonzero(rates)[np.argsort(means[rates > 0])]
    scarce_missing, abundant_missing = (np.sum(1 - rates[half]) for half in np.array_split(order, 2))
    if scarce_missing > 1.3 * abundant_missing and is_complete.sum() >= MIN_COMPLETE_FEATURES:
        values[:, ~is_complete] = 0.0
    return values


def center_variable_features(values: np.ndarray) -> np.ndarray:
    """The most variable features less their means, with 0 for a missing value."""
    subset = values[:: max(1, len(values) // 200)]
    variances = np.concatenate(
        [
            compute_means((part - compute_means(part)) ** 2)
            for part in (subset[:, block] for block in get_row_blocks(subset.T))
        ]
    )
    values = values.take(np.argsort(-variances, kind="stable")[:MAX_COMPARED_FEATURES], axis=1)
    return np.nan_to_num(values - compute_means(values), copy=False)


def measure_distances(centered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's distance from its near neighbours, over the typical one; and a mask of the outliers."""
    others = slice(None, None, 1 + len(centered) // MAX_NEIGHBOUR_POOL)
    squares = np.einsum("ij,ij->i", centered, centered)
    distances = squares[:, None] + squares[others] - 2 * centered @ centered[others].T
    distances[np.arange(len(centered))[others], np.arange(distances.shape[1])] = np.inf
    nearest = np.sort(distances)[:, np.clip(len(centered) // 4, 1, NEIGHBOUR_RANK) - 1].clip(1e-9)
    logs = np.log(nearest / np.median(nearest)) / 2
    return np.exp(logs), logs > OUTLIER_Z * max(1.4826 * np.median(np.abs(logs)), MIN_DISTANCE_SD)

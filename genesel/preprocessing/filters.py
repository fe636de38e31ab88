"""Feature filters on raw values. After per-sample scaling, an unexpressed gene would seem to vary."""

import numpy as np

from genesel.preprocessing.recipe import Recipe

MIN_READ_COUNT = 10
MIN_EXPRESSED_SHARE = 0.7  # of as many samples as the smallest stratum has


def find_variable_features(raw: np.ndarray, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """A mask of the `candidates` that have two different values in these rows."""
    is_variable = candidates & (np.abs(raw[rows[0]] - raw[rows[-1]]) > 0)
    undecided = np.flatnonzero(candidates & ~is_variable)
    low = high = raw[rows[0], undecided]
    for start in range(0, len(rows), 16):
        if not len(undecided):
            break
        block = raw[rows[start : start + 16, None], undecided]
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        is_variable[undecided] = differs = high > low
        undecided, low, high = undecided[~differs], low[~differs], high[~differs]
    return is_variable


class CountFilter:
    """Finds the features that would have enough reads at the lower quartile of the samples' depths."""

    def __init__(self, counts: np.ndarray, recipe: Recipe, id_ranks: np.ndarray) -> None:
        self.depths = np.exp(recipe.compute_log_size_factors(counts))
        subset = counts[:, id_ranks % max(1, len(id_ranks) // 2000) == 0]
        self._typical_counts = np.exp(Recipe("intensities").compute_log_size_factors(subset))  # medians

    def find_expressed(self, counts: np.ndarray, rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """A mask of the features, learnt from `rows`. Of their `strata`, only the smallest size matters."""
        depths, min_count = self.depths[rows], min(MIN_READ_COUNT, np.median(self._typical_counts[rows]))
        expressed_counts = np.zeros(counts.shape[1], dtype=np.int32)
        for row, threshold in zip(rows, min_count * depths / np.quantile(depths, 0.25), strict=True):
            expressed_counts += counts[row] >= threshold
        return expressed_counts >= MIN_EXPRESSED_SHARE * np.unique_counts(strata).counts.min()

"""The scales that values come in: how each becomes a log, and how to recognise it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_means

MAX_LOG_VALUE = 40  # log-scale measurements rarely exceed this
MAX_GRADE = 20  # integers up to this are grades or rounded logs, not counts
CT_LIMIT = 40
UNDETECTED_CT = 999  # what Biomark instruments export for a well without amplification
MAX_CT_FEATURES = 1000  # the largest qPCR cards have about 750 assays
DETECTION_LIMIT_QUANTILE = 0.01  # of the detected protein intensities
ABUNDANCE_WINDOW = 51  # proteins of similar abundance, which give the expected number of undetected values


class Transform(NamedTuple):
    """One scale of raw values."""

    description: str
    compute_logs: Callable[[np.ndarray], np.ndarray]  # unnormalised, with NaN where undetected
    min_features: float = np.inf  # fewer do not identify a size factor
    max_baseline_features: float = np.inf  # from this many on, a sample's own values give its size factor
    is_ratio_scale: bool = False  # the size factor divides the raw values; otherwise its log is subtracted

    def normalize(self, raw: np.ndarray, log_size_factors: np.ndarray) -> np.ndarray:
        """Normalised log-scale values of any features, given each sample's log size factor."""
        if self.is_ratio_scale:
            return np.arcsinh(raw / np.exp(log_size_factors)[:, None])
        values = self.compute_logs(raw) - log_size_factors[:, None]
        return np.where(raw >= CT_LIMIT, 0.0, values) if self == TRANSFORMS["ct"] else values


def _mask_zeros(raw: np.ndarray) -> np.ndarray:
    return np.where(raw > 0, raw, np.nan)


# fmt: off
TRANSFORMS = {
    "none": Transform("values used as given", lambda raw: raw, 30),
    "log10": Transform("log10 of each value", lambda raw: np.log10(_mask_zeros(raw))),
    "asinh": Transform("asinh of each value", np.arcsinh),
    "intensities": Transform(
        "unlogged values, such as intensities or TPM: asinh(value / the sample's size factor)",
        lambda raw: np.log(_mask_zeros(raw)), 30, 500, is_ratio_scale=True),
    "counts": Transform(
        "read counts: asinh(count / the sample's size factor), low counts filtered inside each fold",
        lambda raw: np.log(_mask_zeros(raw)), 10, 2000, is_ratio_scale=True),
    "proteins": Transform(
        "protein intensities: log2 of each value, with zeros as missing values",
        lambda raw: np.log2(_mask_zeros(raw)), 30),
    "ct": Transform(
        "qPCR Ct values: 40 - Ct, so that a lower Ct is more expression; 40 and above is undetected",
        lambda raw: np.where(raw < CT_LIMIT, CT_LIMIT - raw, np.nan), 10),
}
# fmt: on


def infer_transform(raw: np.ndarray) -> str:
    """Tell counts, intensities, protein intensities and Ct values from log-scale values ("none")."""
    rows = raw[:: max(1, min(raw.size // 200_000, len(raw) // 8))]
    values = rows[np.isfinite(rows) & (rows != 0)]
    if not len(values) or not np.ptp(values):
        return "none"
    if _has_undetected_ct(raw, rows, values) or (is_in_ct_range(rows) and _has_ct_variance_trend(raw)):
        return "ct"
    if np.nanmin(raw) >= 0:
        # Counts with zeros also have ones and twos. A mass spectrometer's smallest values are far from 0.
        zero_count = np.sum(rows[:, (rows > 0).any(axis=0)] == 0)
        has_zero_gap = zero_count > 20 * np.sum(values <= 10) + 0.005 * len(values)
        if (has_zero_gap and np.median(values) > 1000) or np.quantile(values, 0.01) > 10_000:
            return "proteins"
        # Tools that share reads between genes leave only some counts integer. A floor value is not counted.
        if values.max() > MAX_GRADE and np.mean(values[values > values.min()] % 1 == 0) > 0.25:
            return "counts"
    return "intensities" if np.quantile(np.abs(values), 0.999) > MAX_LOG_VALUE else "none"


def _has_undetected_ct(raw: np.ndarray, rows: np.ndarray, values: np.ndarray) -> bool:
    """Whether the values are censored at a number of cycles, or have Biomark's code for that."""
    for limit in (CT_LIMIT, 45, 50):
        detected = values[values < limit]
        is_censored = np.sum(values == limit) >= max(2, np.sum(values > limit)) and values.max() < limit + 6
        if is_censored and values.min() > 3 and np.mean(detected % 1 > 0) > 0.5 and np.median(detected) > 15:
            return True
    # Biomark samples are preamplified, which lowers their Ct values.
    return is_in_ct_range(np.where(rows == UNDETECTED_CT, np.nan, rows), 10) and UNDETECTED_CT in raw


def find_dropouts(raw: np.ndarray, transform: str) -> tuple[tuple[int, ...], float | None]:
    """The features whose undetected values are not what `transform` assumes, and their raw value instead."""
    if transform == "proteins" and (absent := _find_absent_proteins(raw)):
        return absent, float(np.quantile(raw[raw > 0], DETECTION_LIMIT_QUANTILE))
    return _find_failed_reactions(raw) if transform == "ct" else (), None


def is_in_ct_range(raw: np.ndarray, min_median: float = 15) -> bool:
    """Whether the size and the values of `raw` fit a qPCR assay. Log2 protein intensities can fit too."""
    if raw.shape[1] > MAX_CT_FEATURES or not len(values := raw[np.isfinite(raw) & (raw != 0)]):
        return False
    is_in_range = values.min() > 3 and values.max() <= CT_LIMIT and np.median(values) > min_median
    return bool(is_in_range and np.any(values % 1))


def _has_ct_variance_trend(raw: np.ndarray) -> bool:
    """Whether higher values are noisier, as Ct values are. In log intensities, the lower ones are."""
    is_detected = np.isfinite(raw) & (raw != 0)
    if len(raw) < 3 or not (values := raw[:, is_detected.all(axis=0)]).size:
        return False
    means, variances = values.mean(axis=0), (values - values.mean(axis=1, keepdims=True)).var(axis=0, ddof=1)
    # A detection limit also lowers the variance of low intensities, so the lowest features are left out.
    is_used = means > np.quantile(raw[is_detected], 0.01) + 3 * np.sqrt(np.median(variances))
    if is_used.sum() < TRANSFORMS["ct"].min_features:
        return False
    ranks = np.argsort(np.argsort([means[is_used], variances[is_used]]))
    return bool(np.min(np.corrcoef(ranks)) > max(0.3, 3 / np.sqrt(is_used.sum())))


def _find_failed_reactions(raw: np.ndarray) -> tuple[int, ...]:
    """The abundant features that are undetected no more often than reactions fail across the assay."""
    is_undetected = raw >= CT_LIMIT
    is_abundant = compute_means(np.where(is_undetected, np.nan, raw), axis=0) < CT_LIMIT - 7
    counts = is_undetected.sum(axis=0)
    expected = float(np.median(counts[is_abundant])) if is_abundant.any() else 0.0
    is_dropout = is_abundant & (counts > 0) & ~_exceeds_chance(counts, expected)
    return tuple(np.flatnonzero(is_dropout).tolist())


def _find_absent_proteins(raw: np.ndarray) -> tuple[int, ...]:
    """The proteins that are undetected far more often than others of the same abundance."""
    means = compute_means(TRANSFORMS["proteins"].compute_logs(raw), axis=0)
    counts, order = len(raw) - np.sum(raw > 0, axis=0), np.argsort(means, kind="stable")
    expected = pd.Series(counts[order], order).rolling(ABUNDANCE_WINDOW, 1, center=True).median().sort_index()
    is_frequent = (counts >= len(raw) / 5) & (len(raw) - counts >= max(3, len(raw) / 5))
    return tuple(np.flatnonzero(is_frequent & _exceeds_chance(counts, expected.to_numpy())).tolist())


def _exceeds_chance(counts: np.ndarray, expected: np.ndarray | float) -> np.ndarray:
    return counts > expected + 3 * np.sqrt(expected) + 1

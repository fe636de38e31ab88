"""Normalise a sample by a few stable features. The outcome plays no part in choosing them."""

from dataclasses import dataclass, field

import numpy as np

from genesel._utils.arrays import compute_means, get_row_blocks
from genesel._utils.errors import InputError
from genesel.preprocessing.transforms import TRANSFORMS

MIN_CANDIDATES, MAX_CANDIDATES = 6, 1000
MIN_DETECTION_RATE = 0.98
STABLE_SHARE = 0.4  # of the candidates; below a half, so that half of the features may change
TRIMMED_SHARE = 0.2
MAX_ITERATIONS = 10


@dataclass(frozen=True)
class Normalizer:
    """The features that normalise each sample, and their log values at a log size factor of 0."""

    transform: str
    indices: tuple[int, ...] = field(default=(), repr=False)
    offsets: tuple[float, ...] = field(default=(), repr=False)
    trimmed_share: float = 0.5  # of the log ratios, at each end; a half gives their median
    feature_count: int = 0  # of the matrix that `indices` refer to
    is_housekeeping: bool = False

    def compute_factors(self, raw: np.ndarray) -> np.ndarray:
        """Each sample's log size factor from its raw values of these features; 0 if there are none."""
        if not self.offsets:
            return np.zeros(len(raw))
        return compute_trimmed_means(
            TRANSFORMS[self.transform].compute_logs(raw) - self.offsets, self.trimmed_share
        )

    def apply(self, raw: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The normalised log-scale values of any features."""
        return TRANSFORMS[self.transform].normalize(raw, factors)


def fit_baseline(raw: np.ndarray, transform: str, housekeeping: np.ndarray | None) -> Normalizer | None:
    """All `housekeeping` features, or else the most stable ones. None if too few are well detected.

    This is a least trimmed squares fit. It starts from the features that vary least before any
    normalisation, which decides between two equally large sets that each keep their ratios.
    """
    indices = _choose_candidates(raw, transform) if housekeeping is None else housekeeping
    logs = TRANSFORMS[transform].compute_logs(raw.take(indices, axis=1))
    if housekeeping is not None and np.isnan(logs).all():
        raise InputError("No gene of `housekeeping=` is detected in any sample.")
    if not (is_varying := np.fmax.reduce(logs) > np.fmin.reduce(logs)).any():
        return None
    logs, indices = logs[:, is_varying], indices[is_varying]
    stable, factors = np.arange(len(indices)), np.zeros(len(logs))
    for _ in range(MAX_ITERATIONS):
        residuals = logs - factors[:, None]
        offsets = compute_means(residuals)
        if housekeeping is None:
            count = max(round(STABLE_SHARE * len(indices)), MIN_CANDIDATES - 1)
            stable = np.sort(np.argsort(compute_means((residuals - offsets) ** 2), kind="stable")[:count])
        previous = factors
        factors = np.nan_to_num(compute_trimmed_means(logs[:, stable] - offsets[stable], TRIMMED_SHARE))
        if np.std(factors - previous) < 0.005:
            break
    features, levels = tuple(indices[stable].tolist()), tuple(offsets[stable].tolist())
    return Normalizer(transform, features, levels, TRIMMED_SHARE, raw.shape[1], housekeeping is not None)


def _choose_candidates(raw: np.ndarray, transform: str) -> np.ndarray:
    """The indices of well-detected features; of many, an even spread over the more abundant half."""
    totals, counts = np.zeros((2, raw.shape[1]))
    for rows in get_row_blocks(raw):
        logs = TRANSFORMS[transform].compute_logs(raw[rows])
        # A sample's minimum may be a detection limit, such as the 0 of log2(TPM + 1).
        is_detected = logs > np.fmin.reduce(logs, axis=1, keepdims=True)
        totals += logs.sum(axis=0, where=is_detected)
        counts += is_detected.sum(axis=0)
    means, rates = totals / np.maximum(counts, 1), counts / len(raw)
    candidates = np.flatnonzero(rates >= min(MIN_DETECTION_RATE, max(np.quantile(rates, 0.75), 0.5)))
    candidates = candidates[np.argsort(-means[candidates], kind="stable")]
    candidates = candidates[: max(len(candidates) // 2, MAX_CANDIDATES)]
    candidates = candidates[:: max(1, -(-len(candidates) // MAX_CANDIDATES))]
    return candidates if len(candidates) >= MIN_CANDIDATES else candidates[:0]


def compute_trimmed_means(values: np.ndarray, share: float) -> np.ndarray:
    """Each row's mean without its lowest and its highest `share`; NaN for a row without values.

    >>> compute_trimmed_means(np.array([[1, 2, 3, 4, 100, np.nan]]), 0.2)
    array([3.])
    """
    counts, ranks = (~np.isnan(values)).sum(axis=1)[:, None], np.arange(values.shape[1])
    cuts = np.minimum((share * counts + 1e-9).astype(int), (counts - 1) // 2)
    is_kept = (ranks >= cuts) & (ranks < counts - cuts)
    totals = np.sum(np.sort(values, axis=1), axis=1, where=is_kept)  # NaN sorts last
    return totals / np.maximum(is_kept.sum(axis=1), 1)

"""The scales that values come in: how each becomes a log, and how to recognise it."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_means
from genesel._utils.errors import InputError

MAX_LOG_VALUE = 40  # log-scale measurements rarely exceed this
MAX_GRADE = 20  # integers up to this are grades or rounded logs, not counts
CT_LIMIT = 40
UNDETECTED_CT = 999  # what Biomark instruments export for a well without amplification
MAX_CT_FEATURES = 1000  # the largest qPCR cards have about 750 assays
CT_MEASURE = r"c[tqp\N{CYRILLIC SMALL LETTER TE}](value)?|crt"
_DELTA_CT = r"(?i)(?<![a-z])(d|delta|[Δ∆])[ _.]?(d|delta|[Δ∆])?[ _.]?c[tq](?![a-z])"
MAX_FAILURE_RATE = 0.2  # of an assay's reactions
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


def _compute_logits(raw: np.ndarray) -> np.ndarray:
    shares = raw.clip(0.001, 0.999)
    return np.log2(shares / (1 - shares))


# fmt: off
TRANSFORMS = {
    "none": Transform("values used as given", lambda raw: raw, 30),
    "log10": Transform("log10 of each value", lambda raw: np.log10(_mask_zeros(raw))),
    "natural-logs": Transform("natural logs, converted to log2", lambda raw: raw / np.log(2), 30),
    "betas": Transform("methylation betas or other proportions: log2(b / (1 - b))", _compute_logits),
    "delta-ct": Transform("delta Ct values, negated so that a higher value is more expression", np.negative),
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
    if _has_undetected_ct(raw, rows, values) or (is_in_ct_range(rows) and _measure_noise_trend(raw) > 0):
        return "ct"
    if np.nanmin(raw) >= 0 and (name := _infer_positive_scale(rows, values)):
        return name
    return "intensities" if np.quantile(np.abs(values), 0.999) > MAX_LOG_VALUE else "none"


def _infer_positive_scale(rows: np.ndarray, values: np.ndarray) -> str | None:
    if values.max() <= 1 and np.quantile(values, 0.99) < 1 and np.median(values) > 0.05:
        return "betas"
    # Counts with zeros also have ones and twos. A mass spectrometer's smallest values are far from 0.
    zero_count = np.sum(rows[:, (rows > 0).any(axis=0)] == 0)
    has_zero_gap = zero_count > 20 * np.sum(values <= 10) + 0.005 * len(values)
    if (has_zero_gap and np.median(values) > 1000) or np.quantile(values, 0.01) > 10_000:
        return "proteins"
    # Tools that share reads between genes leave only some counts integer. A floor value is not counted.
    if values.max() > MAX_GRADE and np.mean(values[values > values.min()] % 1 == 0) > 0.25:
        return "counts"
    return None


def interpret_unit(unit: str, file_name: str, raw: np.ndarray) -> str:
    """The transform that a file's name for its values implies, or else "auto"."""
    if re.fullmatch(_DELTA_CT, unit):
        return "delta-ct"
    if re.fullmatch(rf"(?i){CT_MEASURE}", unit.replace(" ", "")):
        return "ct"
    if re.search(_DELTA_CT, file_name):
        raise InputError(
            f"Does {file_name} hold delta Ct values? Pass `transform='delta-ct'`, or else `transform='none'`."
        )
    return (
        "natural-logs"
        if unit == "log1p" and infer_transform(raw) == "none" and np.nanmin(raw) >= 0
        else "auto"
    )


def check_direction(raw: np.ndarray) -> None:
    """Refuse to take values for logs if they may be Ct values, whose every sign would then be reversed."""
    if is_in_ct_range(raw) and _measure_noise_trend(raw) == 0:
        raise InputError(
            f"The values (median {np.nanmedian(raw):.0f}) may be qPCR Ct values, where lower means more, or "
            "log2 intensities, where higher does. Pass `transform='ct'` or `transform='logs'`."
        )


def _has_undetected_ct(raw: np.ndarray, rows: np.ndarray, values: np.ndarray) -> bool:
    """Whether the values are censored at a number of cycles, or have Biomark's code for that."""
    for limit in (CT_LIMIT, 45, 50):
        detected = values[values < limit]
        is_censored = np.sum(values == limit) >= max(2, np.sum(values > limit)) and values.max() < limit + 6
        if is_censored and values.min() > 3 and np.mean(detected % 1 > 0) > 0.5 and np.median(detected) > 10:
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


def _measure_noise_trend(raw: np.ndarray) -> int:
    """1 if higher values are noisier or more often missing, as Ct values are; -1 if lower ones are."""
    is_detected = np.isfinite(raw) & (raw != 0)
    if len(raw) < 3:
        return 0
    means = compute_means(np.where(is_detected, raw, np.nan))
    is_seen, is_complete = is_detected.any(axis=0), is_detected.all(axis=0)
    variances = (raw[:, is_complete] - compute_means(raw[:, is_complete], axis=1)[:, None]).var(
        axis=0, ddof=1
    )
    # A detection limit also lowers the variance of low intensities, so the lowest features are left out.
    limit = np.quantile(raw[is_detected], 0.01) + 3 * np.sqrt(np.median(variances) if len(variances) else 0)
    is_used = means[is_complete] > limit
    missing_trend = _test_trend(means[is_seen], (~is_detected).sum(axis=0)[is_seen])
    return _test_trend(means[is_complete][is_used], variances[is_used]) or missing_trend


def _test_trend(first: np.ndarray, second: np.ndarray) -> int:
    """The sign of a clear rank correlation, or else 0."""
    if len(first) < TRANSFORMS["ct"].min_features or not np.ptp(second):
        return 0
    trend = pd.DataFrame(np.column_stack([first, second])).corr("spearman").iloc[0, 1]
    return int(np.sign(trend)) if abs(trend) > max(0.3, 3 / np.sqrt(len(first))) else 0


def _find_failed_reactions(raw: np.ndarray) -> tuple[int, ...]:
    """The abundant features that are undetected no more often than reactions fail across the assay."""
    is_undetected = raw >= CT_LIMIT
    is_abundant = compute_means(np.where(is_undetected, np.nan, raw), axis=0) < CT_LIMIT - 7
    counts = is_undetected.sum(axis=0)
    expected = float(np.median(counts[is_abundant])) if is_abundant.any() else 0.0
    if expected > MAX_FAILURE_RATE * len(raw):  # as in single cells, where no product means no transcript
        return ()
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

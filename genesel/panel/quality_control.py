"""Compare a new sample with the training samples, to decide whether its call is withheld."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from genesel.preprocessing.transforms import MAX_LOG_VALUE

SENTINEL_COUNT = 100
MIN_SENTINELS_FOR_TISSUE, MIN_SENTINELS_FOR_SHIFT = 40, 5
UNDETECTED_DROP = 2.5  # on the log scale: about twelvefold for natural logs, sixfold for base 2
MAX_SILENCED_SHARE = 0.14
MIN_CEILING_COUNT = 500  # fewer genes are unlikely to include another tissue's markers
EXCESS_COUNT = 30  # one sample can have a few high genes, but another tissue has dozens
MIN_EXCESS_LIMIT = 2.4  # on the asinh scale: elevenfold
MAX_LEVEL_CHANGE = 10  # of log-scale values: no normalisation differs a thousandfold, but Ct values do
CROSS_PLATFORM_FACTOR = 1.6  # of the limits, for other probes of the same genes
OUTLIER = "unlike the training samples"


class QCMetrics(NamedTuple):
    """How each sample compares with the training samples. NaN where too few genes have a value."""

    distance: np.ndarray  # in SDs, from the nearest mixture of two centroids
    silenced: np.ndarray  # the share of the sentinel genes that it has lost
    shift: np.ndarray  # the absolute median change of its sentinel genes
    spread: np.ndarray  # the SD of their changes
    excess: np.ndarray  # the mean of its largest excesses over the genes' ceilings
    peak: np.ndarray  # its largest raw value
    fractional: np.ndarray  # the share of its nonzero raw values that are not integers
    level: np.ndarray  # its log size factor

    @classmethod
    def compute(
        cls,
        distances: np.ndarray,
        changes: np.ndarray,
        excesses: np.ndarray,
        raw: np.ndarray,
        factors: np.ndarray,
    ) -> Self:
        """From the sentinels' changes, all genes' excesses, and the raw panel and reference genes."""
        sentinels = pd.DataFrame(changes)
        counts, shift = sentinels.count(axis=1), sentinels.median(axis=1).astype(float)
        silenced = sentinels.lt(shift - UNDETECTED_DROP, axis=0).sum(axis=1) / counts
        excess = np.full(len(raw), np.nan)
        is_testable = np.isfinite(excesses).sum(axis=1) >= MIN_CEILING_COUNT
        for row in np.flatnonzero(is_testable):
            excess[row] = -np.sort(np.partition(-excesses[row], EXCESS_COUNT)[:EXCESS_COUNT]).mean()
        return cls(
            distances,
            silenced.where(counts >= MIN_SENTINELS_FOR_TISSUE).to_numpy(),
            shift.abs().where(counts >= MIN_SENTINELS_FOR_SHIFT).to_numpy(),
            sentinels.std(axis=1).astype(float).where(counts >= MIN_SENTINELS_FOR_TISSUE / 4).to_numpy(),
            excess,
            np.fmax.reduce(raw, axis=1),
            ((raw % 1 > 0) & (raw > 0)).sum(axis=1) / np.maximum((raw > 0).sum(axis=1), 1),
            factors,
        )


@dataclass(frozen=True)
class Limits:
    """The bounds on the `QCMetrics` of a sample that gets a call. None if the training data gave none."""

    distance: float
    silenced: float
    shift: float
    lowest_peak: float
    spread: float | None = None
    excess: float | None = None
    fractional: float | None = None
    level: float | None = None  # the typical log size factor

    @classmethod
    def fit(cls, metrics: QCMetrics, deviations: np.ndarray, transform: str) -> Self:
        """Allow what normal noise gives 999 of 1,000 samples, and what nearly all training samples show."""
        typical = QCMetrics(*(1.1 * np.quantile(np.nan_to_num(values), 0.98) for values in metrics))
        sample_count, is_counts = len(metrics.distance), transform == "counts"
        return cls(
            float(np.maximum(typical.distance, compute_chance_distance(len(deviations), sample_count))),
            float(np.maximum(typical.silenced, MAX_SILENCED_SHARE)),
            float(max(1.5 * typical.shift, np.median(deviations) / 2)),
            float(min(MAX_LOG_VALUE, np.nanmin(metrics.peak) / 4)),
            float(typical.spread * (1.25 + 8 / sample_count)) if typical.spread else None,
            float(max(1.2 * typical.excess, MIN_EXCESS_LIMIT)) if typical.excess else None,
            float(typical.fractional + 0.5) if is_counts and typical.fractional < 0.45 else None,
            float(np.nanmedian(metrics.level)) if transform == "none" else None,
        )

    def get_qc_failures(
        self, metrics: QCMetrics, transform: str, cross_platform_share: float, *, checks_shift: bool
    ) -> dict[str, np.ndarray]:
        """Each reason to withhold a call, with a mask of the samples that it applies to."""
        factor = 1 + (CROSS_PLATFORM_FACTOR - 1) * cross_platform_share
        is_logged = transform in ("none", "ct")
        level = np.nan if self.level is None else self.level
        is_far = metrics.distance > self.distance * factor
        failures = {
            ": far lower values, logged or too few reads?": (metrics.peak < self.lowest_peak)
            & (not is_logged),
            ": far higher values, not logged?": is_far & (metrics.peak > MAX_LOG_VALUE) & is_logged,
            ": not read counts, but TPM or normalised values?": metrics.fractional > (self.fractional or 1),
            ": another scale, such as Ct values?": np.abs(metrics.level - level) > MAX_LEVEL_CHANGE,
            "": is_far,
            ": their strongest genes are silent": metrics.silenced > self.silenced,
            ": genes that they hardly express are high": metrics.excess > (self.excess or np.inf) * factor,
            ": their strongest genes have other ratios": metrics.spread > (self.spread or np.inf) * factor,
            ": all genes are shifted, so normalise it as they were": (metrics.shift > self.shift)
            & checks_shift,
        }
        return {OUTLIER + reason: mask for reason, mask in failures.items()} | {
            "too few sentinel genes have a value to rule out a shift": np.isnan(metrics.shift) & checks_shift
        }

    def list_skipped_checks(self, metrics: QCMetrics, transform: str, *, is_normalized: bool) -> list[str]:
        """A note on the checks that could not be run, if there are any."""
        masks = {
            f"lost tissue genes (needs {MIN_SENTINELS_FOR_TISSUE} sentinel genes)": np.isnan(
                metrics.silenced
            ),
            f"another tissue's genes (needs {MIN_CEILING_COUNT} genes in the panel file and the samples)": (
                np.isnan(metrics.excess) | (self.excess is None)
            ),
            f"a shift of all genes (needs {MIN_SENTINELS_FOR_SHIFT} sentinel genes)": (
                np.isnan(metrics.shift) & (not is_normalized)
            ),
            "values that are not counts": (
                (np.isnan(metrics.spread) | (self.spread is None))
                & (transform == "counts" and self.fractional is None)
            ),
        }
        skipped = [
            name if mask.all() else f"{name} in {mask.sum()} of {len(mask)} samples"
            for name, mask in masks.items()
            if mask.any()
        ]
        return [f"Not checked for: {'; '.join(skipped)}."] if skipped else []


def compute_chance_distance(gene_count: int, sample_count: int) -> float:
    """The distance that normal noise exceeds in about 1 of 1,000 samples."""
    return float((1 + 3.1 / np.sqrt(2 * gene_count)) * (1 + 4 / sample_count))


def compute_distances(values: np.ndarray, centroids: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Each sample's root mean square distance, in SDs, from the nearest segment between two centroids."""
    deviations = np.maximum(deviations, 0.25 * np.median(deviations) + 1e-9)  # no gene decides alone
    is_observed, squares = ~np.isnan(values), np.full(len(values), np.inf)
    for start, end in combinations(centroids, 2):
        offsets = np.ascontiguousarray(np.where(is_observed, (values - start) / deviations, 0.0))
        axis = np.ascontiguousarray(is_observed * (end - start) / deviations)
        position = np.clip((offsets * axis).sum(axis=1) / ((axis**2).sum(axis=1) + 1e-12), -0.25, 1.25)
        squares = np.minimum(squares, ((offsets - position[:, None] * axis) ** 2).sum(axis=1))
    return np.sqrt(squares / np.maximum(is_observed.sum(axis=1), 1))

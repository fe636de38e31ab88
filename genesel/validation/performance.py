"""One model's predictions against the outcome, as tables. Analysis and validation share this."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel.outcomes import Estimate, Outcome
from genesel.outcomes.calibration import Calibration
from genesel.outcomes.metrics import (
    Predictions,
    SampleStructure,
    compute_effective_size,
    estimate_rate,
    format_metric,
    take_codes,
)

PREVALENCES = (0.5, 0.1, 0.01)
ROC_GRID = np.linspace(0, 1, 201)
MAX_CALIBRATION_BINS = 10


@dataclass
class Performance:
    """Out-of-fold or external predictions. The tables of calls need classes, and some of them two."""

    outcome: Outcome
    predictions: Predictions
    structure: SampleStructure
    calibration: Calibration
    cross_validated: bool = True

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return self.outcome.estimate_metrics(
            self.predictions, self.structure, cross_validated=self.cross_validated
        )

    @property
    def table(self) -> pd.DataFrame:
        """Each metric's estimate as text, and its value without a signal."""
        rows = [
            (format_metric(name, capital=True), str(self.estimates[name]) or "undefined", round(chance, 2))
            for name, chance in self.outcome.chance_levels.items()
        ]
        return pd.DataFrame(rows, columns=["Metric", "Estimate (95% interval)", "Chance"])

    @cached_property
    def samples(self) -> pd.DataFrame:
        """By sample index: the outcome, and what `Panel.predict` makes of the mean linear predictor."""
        scores = pd.DataFrame(self.predictions.scores).groupby(self.predictions.indices).mean()
        results = self.calibration.apply(scores.squeeze(axis="columns").to_numpy()).set_axis(scores.index)
        return self.outcome.to_frame().join(results, how="inner")

    @property
    def repeat_count(self) -> int:
        """How often each sample was tested."""
        return len(self.predictions.indices) // len(self.samples)

    @property
    def error_rates(self) -> pd.Series:
        """By sample index: the share of its calls that are wrong."""
        return pd.Series(self.predictions.calls != self._y).groupby(self.predictions.indices).mean()

    @property
    def confusion_matrix(self) -> pd.DataFrame:
        """Counts by true class (rows) and call (columns), averaged over the repeats."""
        names = self.outcome.classes
        counts = np.zeros((len(names), len(names)))
        np.add.at(counts, (self._y, self.predictions.calls), 1 / self.repeat_count)
        return pd.DataFrame(counts.round(9), pd.Index(names, name="class"), pd.Index(names, name="call"))

    @property
    def roc_curve(self) -> pd.DataFrame:
        return compute_roc_band(self.outcome.codes, self.predictions, self.structure, self.cross_validated)

    @property
    def calibration_bins(self) -> pd.DataFrame:
        """The observed against the predicted rate of the positive class or, with more, of a correct call."""
        scores, groups = self.predictions.scores, self.structure.groups[self.predictions.indices]
        is_event = self._y if scores.ndim == 1 else self.predictions.calls == self._y
        probabilities = self.calibration.apply(scores)["score"].to_numpy()
        return compute_calibration_bins(is_event, probabilities, self._y, groups, self.cross_validated)

    @property
    def predictive_values(self) -> pd.DataFrame:
        """PPV and NPV at this study's prevalence and at others, from sensitivity and specificity."""
        own = self.outcome.codes.mean()
        shares = np.array([own, *(other for other in PREVALENCES if abs(other / own - 1) > 0.2)])[:, None]
        sensitivity, specificity = (np.array(self.estimates[name]) for name in ("sensitivity", "specificity"))
        true_positives, true_negatives = shares * sensitivity, (1 - shares) * specificity
        with np.errstate(invalid="ignore"):
            values = {
                "PPV": true_positives / (true_positives + 1 - shares - true_negatives),
                "NPV": true_negatives / (true_negatives + shares - true_positives),
            }
        table = pd.DataFrame({"Prevalence": [f"{share:.0%}" for share in shares[:, 0]]})
        return table.assign(**{name: [str(Estimate(*row)) for row in rows] for name, rows in values.items()})

    @property
    def _y(self) -> np.ndarray:
        return self.outcome.codes[self.predictions.indices]


class AddedValue(NamedTuple):
    """The primary metric of genes and covariates less that of the covariates alone, and its test."""

    difference: float
    low: float
    high: float
    p_value: float

    @property
    def estimate(self) -> Estimate:
        return Estimate(*self[:3])


def compute_roc_band(
    y: ArrayLike, predictions: Predictions, structure: SampleStructure, cross_validated: bool
) -> pd.DataFrame:
    """The ROC curve whose area is the `auc` of `Outcome.estimate_metrics`, with a pointwise 95% band.

    Like that AUC, it compares scores only within a fold and a stratum, and averages the curves.
    `y` says whether each sample of the outcome is positive.
    """
    is_positive = np.asarray(y, dtype=bool)[predictions.indices]
    above, tied, weights = _compute_placements(is_positive, predictions, structure)
    # A positive enters the curve at the share of negatives that score above it; ties give a diagonal.
    progress = (ROC_GRID[:, None] - above[is_positive] + 1e-9) / (tied[is_positive] + 1e-12)
    rates = np.clip(progress, 0, 1) @ weights[is_positive] / (weights[is_positive].sum() or np.nan)
    groups = structure.groups[predictions.indices]
    specificities, sensitivities = (
        np.array([estimate_rate(value, size, cross_validated=cross_validated) for value in values]).T
        for values, size in (
            (1 - ROC_GRID, compute_effective_size(weights * ~is_positive, groups)),
            (rates, compute_effective_size(weights * is_positive, groups)),
        )
    )
    table = pd.DataFrame({"false_positive_rate": ROC_GRID, "true_positive_rate": rates})
    # The band is the envelope of the ellipses that both rates' intervals span around each point.
    for name, end, combine in (("low", 1, np.min), ("high", 2, np.max)):
        x_shift, y_shift = specificities[0] - specificities[end], sensitivities[end] - rates
        curves = [
            np.interp(ROC_GRID, ROC_GRID + np.cos(angle) * x_shift, rates + np.sin(angle) * y_shift, 0, 1)
            for angle in np.linspace(0, np.pi / 2, 9)
        ]
        table[name] = combine(curves, axis=0)
    return table


def _compute_placements(
    is_positive: np.ndarray, predictions: Predictions, structure: SampleStructure
) -> np.ndarray:
    """Each positive's shares of negatives that score higher and equal, and each prediction's weight.

    The pairs and their weights are those of `metrics.compute_concordance`.
    """
    strata, groups = take_codes(structure.strata, predictions), structure.groups[predictions.indices]
    fold_strata, scores = predictions.folds * (strata.max() + 1) + strata, predictions.scores
    for blocks, units in ((fold_strata, groups), (strata, groups), (strata, predictions.indices)):
        above, tied, weights = result = np.zeros((3, len(scores)))
        for rows in pd.Series(blocks).groupby(blocks).indices.values():
            cases, controls = rows[is_positive[rows]], rows[~is_positive[rows]]
            pairs = units[cases, None] != units[controls]
            counts = pairs.sum(axis=1)
            divisor = max(pairs.sum(), 1) if structure.strata is None else len(rows)
            above[cases] = (pairs & (scores[controls] > scores[cases, None])).sum(axis=1) / counts.clip(1)
            tied[cases] = (pairs & (scores[controls] == scores[cases, None])).sum(axis=1) / counts.clip(1)
            weights[cases], weights[controls] = counts / divisor, pairs.sum(axis=0) / divisor
        if np.count_nonzero(weights) > len(scores) / 4:
            break
    return result


def compute_calibration_bins(
    is_event: np.ndarray,
    probabilities: np.ndarray,
    codes: np.ndarray,
    groups: np.ndarray,
    cross_validated: bool,
) -> pd.DataFrame:
    """In quantile bins of `probabilities`: their mean, and the observed rate with its 95% interval.

    All class `codes` get the same total weight, as a panel's probabilities assume. Predictions with the same
    code in `groups` count as one subject.
    """
    weights = 1 / np.bincount(codes)[codes]
    bin_count = int(np.clip(len(np.unique(groups)) // 15, 3, MAX_CALIBRATION_BINS))
    edges = np.quantile(
        probabilities, np.arange(1, bin_count) / bin_count, weights=weights, method="inverted_cdf"
    )
    bins, rows = np.searchsorted(edges, probabilities), []
    for bin_weights in (weights * (bins == code) for code in np.unique(bins)):
        predicted, observed = (
            np.average(values, weights=bin_weights) for values in (probabilities, is_event)
        )
        # A bin that happens to lack the rare class must not look more precise for it.
        expected_size = compute_effective_size(weights, groups) * bin_weights.sum() / weights.sum()
        size = min(compute_effective_size(bin_weights, groups), expected_size)
        rows.append((predicted, *estimate_rate(observed, size, cross_validated=cross_validated)))
    return pd.DataFrame(rows, columns=["predicted", "observed", "low", "high"])

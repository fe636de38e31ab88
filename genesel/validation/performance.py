"""One model's predictions against the outcome, as tables. Analysis and validation share this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel.outcomes import Estimate, Outcome, Survival
from genesel.outcomes.calibration import BinaryCalibration, Calibration, compute_softmax
from genesel.outcomes.metrics import (
    Predictions,
    SampleStructure,
    Z,
    compute_effective_size,
    estimate_rate,
    format_metric,
    take_codes,
)
from genesel.outcomes.survival import estimate_risk
from genesel.preprocessing.covariates import Covariate
from genesel.validation.clinical import compute_cox_table

PREVALENCES = (0.5, 0.1, 0.01)
ROC_GRID = np.linspace(0, 1, 201)
MAX_CALIBRATION_BINS = 10
# Of an added value, which has two decimals. Nearly equal models differ by less, yet significantly.
MIN_HALF_WIDTH = 0.005
THRESHOLDS = np.arange(1, 50) / 50  # of a decision curve; for a rare event, up to four times its rate


@dataclass
class Performance:
    """Out-of-fold or external predictions. The tables of calls need classes, and some of them two."""

    outcome: Outcome
    predictions: Predictions
    structure: SampleStructure
    calibration: Calibration
    cross_validated: bool = True
    baseline: Performance | None = None  # of the covariates alone, on the same samples
    terms: pd.DataFrame | None = None  # by sample index: the genes' score, and then the encoded covariates

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return self.outcome.estimate_metrics(
            self.predictions, self.structure, cross_validated=self.cross_validated
        )

    @property
    def table(self) -> pd.DataFrame:
        """Each metric's estimate as text, and its value without a signal."""
        levels = dict(self.outcome.chance_levels)
        if self.calibration.threshold:  # chance then depends on the cut-off
            levels |= dict.fromkeys(("accuracy", "sensitivity", "specificity"), np.nan)
        rows = [
            (format_metric(name, capital=True), str(self.estimates[name]) or "undefined", round(chance, 2))
            for name, chance in levels.items()
        ]
        return pd.DataFrame(rows, columns=["Metric", "Estimate (95% interval)", "Chance"])

    @cached_property
    def samples(self) -> pd.DataFrame:
        """By sample index: the outcome, and what `Panel.predict` makes of the mean linear predictor."""
        results = self.calibration.apply(self._mean_scores.to_numpy()).set_axis(self._mean_scores.index)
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
        """The observed against the predicted rate of the positive class or a correct call, or the risk."""
        if "risk" in self.samples:
            return self._compute_risk_bins()
        scores, groups = self.predictions.scores, self.structure.groups[self.predictions.indices]
        is_event = self._y if scores.ndim == 1 else self.predictions.calls == self._y
        probabilities = compute_softmax(self.calibration.slope * scores)
        probabilities = probabilities[:, 1] if scores.ndim == 1 else probabilities.max(axis=1)
        return compute_calibration_bins(is_event, probabilities, self._y, groups, self.cross_validated)

    @property
    def predictive_values(self) -> pd.DataFrame:
        """PPV and NPV at `prevalence` and at others, from sensitivity and specificity."""
        own = self.prevalence
        shares = np.array([own, *(other for other in PREVALENCES if abs(other / own - 1) > 0.2)])[:, None]
        sensitivity, specificity = (np.array(self.estimates[name]) for name in ("sensitivity", "specificity"))
        true_positives, true_negatives = shares * sensitivity, (1 - shares) * specificity
        with np.errstate(invalid="ignore"):
            values = {
                "PPV": true_positives / (true_positives + 1 - shares - true_negatives),
                "NPV": true_negatives / (true_negatives + shares - true_positives),
            }
        table = pd.DataFrame({"Prevalence": [f"{100 * share:.3g}%" for share in shares[:, 0]]})
        return table.assign(**{name: [str(Estimate(*row)) for row in rows] for name, rows in values.items()})

    @property
    def prevalence(self) -> float:
        """Of the positive class: the one that was given, or else the observed one."""
        return vars(self.calibration).get("prevalence") or float(self._y.mean())

    @cached_property
    def added_value(self) -> AddedValue | None:
        """The paired difference from `baseline`, with a normal p-value."""
        if self.baseline is None:
            return None
        pair = self.predictions, self.baseline.predictions
        value, low, high = self.outcome.estimate_difference(
            *pair, self.structure, self.outcome.primary_metric
        )
        low, high = min(low, value - MIN_HALF_WIDTH), max(high, value + MIN_HALF_WIDTH)
        return AddedValue(value, low, high, math.erfc(abs(value) / ((high - value) / Z) / 2**0.5))

    @property
    def cox_table(self) -> pd.DataFrame:
        """For survival: the hazard ratios of the genes' score and of the covariates, in one model."""
        if not isinstance(self.outcome, Survival) or self.terms is None:
            return pd.DataFrame()
        rows = self.terms.index.to_numpy()
        rows = rows[np.unique(self.structure.groups[rows], return_index=True)[1]]  # one for each subject
        terms, strata = self.terms.loc[rows], self.structure.strata
        terms.iloc[:, 0] /= terms.iloc[:, 0].std() or 1
        return compute_cox_table(self.outcome.take(rows), terms, None if strata is None else strata[rows])

    @property
    def decision_curve(self) -> pd.DataFrame:
        """Net benefit by risk threshold, for two classes or by the horizon. Empty for other outcomes."""
        if not ("risk" in self.samples or isinstance(self.calibration, BinaryCalibration)):
            return pd.DataFrame()
        risks = {"Panel": self._get_risks(), "Treat all": np.ones(len(self.samples))}
        risks |= {"Covariates alone": self.baseline._get_risks()} if self.baseline else {}
        thresholds = THRESHOLDS * min(1, max(4 * self._compute_net_benefit(risks["Treat all"], 0), 0.1))
        columns = {
            name: [self._compute_net_benefit(values, cut) for cut in thresholds]
            for name, values in risks.items()
        }
        return pd.DataFrame(columns | {"Treat none": 0.0}, pd.Index(thresholds.round(6), name="threshold"))

    def _get_risks(self) -> np.ndarray:
        if "risk" in self.samples:
            return self.samples["risk"].to_numpy()
        calibration = replace(self.calibration, prevalence=self.prevalence)  # type: ignore[call-arg]
        return calibration.apply(self._mean_scores.to_numpy())["score"].to_numpy()

    def _compute_net_benefit(self, risks: np.ndarray, threshold: float) -> float:
        """The true positives for each patient, less the false ones weighted by the odds of the threshold."""
        if not (is_treated := risks >= threshold).any():
            return 0.0
        if "risk" in self.samples:
            true = is_treated.mean() * self._estimate_risk(is_treated).value
            false = is_treated.mean() - true
        else:
            is_positive = self.outcome.codes[self.samples.index] == 1
            true = self.prevalence * is_treated[is_positive].mean()
            false = (1 - self.prevalence) * is_treated[~is_positive].mean()
        return float(true - false * threshold / (1 - threshold))

    def _estimate_risk(self, mask: np.ndarray) -> Estimate:
        return estimate_risk(
            self._follow_up[0, mask], self._follow_up[1, mask], vars(self.calibration)["horizon"]
        )

    @cached_property
    def _follow_up(self) -> np.ndarray:
        return self.samples[["time", "event"]].to_numpy(dtype=float).T

    def _compute_risk_bins(self) -> pd.DataFrame:
        """In quantile bins of the predicted risk: its mean, and the Kaplan-Meier risk with its interval."""
        risks = self.samples["risk"]
        count = np.clip(self.samples["event"].sum() // 15, 3, MAX_CALIBRATION_BINS)
        bins = (risks.rank(method="first").to_numpy() - 1) * count // len(risks)
        rows = [(risks[bins == code].mean(), *self._estimate_risk(bins == code)) for code in np.unique(bins)]
        return pd.DataFrame(rows, columns=["predicted", "observed", "low", "high"])

    @cached_property
    def _mean_scores(self) -> pd.Series | pd.DataFrame:
        return (
            pd.DataFrame(self.predictions.scores)
            .groupby(self.predictions.indices)
            .mean()
            .squeeze(axis="columns")
        )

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


def tabulate_terms(
    gene_scores: np.ndarray, covariates: Sequence[Covariate], encoded: np.ndarray
) -> pd.DataFrame | None:
    """The `terms` of a `Performance`; None with a score for each class."""
    names = ["gene score (1 SD)", *(term for covariate in covariates for term in covariate.terms)]
    values = np.where(np.isfinite(encoded), encoded, np.nan)
    return (
        pd.DataFrame(np.column_stack([gene_scores, values]), columns=names) if gene_scores.ndim == 1 else None
    )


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

"""A continuous outcome."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel._utils.errors import InputError
from genesel.models.solver import LinearModel, fit_ridge
from genesel.outcomes import metrics
from genesel.outcomes.base import MetricFunctions, Outcome, Wording, convert_column, get_heading, parse_values
from genesel.outcomes.calibration import Calibration, ContinuousCalibration
from genesel.outcomes.metrics import Estimate, Predictions, SampleStructure, Statistic

MIN_SUBJECT_COUNT = 6


class Continuous(Outcome):
    """One number for each sample, such as a dose response. A Series is joined to a study by its index.

    `name` labels a figure's axes. By default, it is the name of the Series `values`.

    >>> Continuous(["1.5", "2", "4", "4.5", "7", "9"]).describe()
    'values from 1.5 to 9, with median 4.25'
    """

    kind, primary_metric, array_names = "continuous", "r2", ("values",)
    wording = Wording(
        "continuous",
        "the continuous outcome",
        "ridge regression, with the penalty of the smallest leave-one-out error",
        "predicted value",
        "log2 change for one unit of the outcome",
        "slope",
        "r2",
    )

    def __init__(self, values: ArrayLike, *, name: str | None = None) -> None:
        column = convert_column(values, "The continuous outcome")
        self.values = parse_values(column, "The continuous outcome")
        self.sample_ids = column.index if isinstance(values, pd.Series | pd.DataFrame) else None
        self.name = name or get_heading(column, "value")
        if np.ptp(self.values) == 0:
            raise InputError(
                f"The continuous outcome is constant ({self.values[0]:g}). Choose another column."
            )

    @property
    def codes(self) -> np.ndarray:
        return np.unique(self.values, return_inverse=True)[1]

    @property
    def strata(self) -> np.ndarray:
        """Up to four quantile bins of at least ten samples."""
        return self.values.argsort(kind="stable").argsort() * min(len(self) // 10, 4) // len(self)

    @property
    def chance_levels(self) -> dict[str, float]:
        return {"r2": 0.0, "rmse": float(self.values.std()), "spearman": 0.0}

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"value": self.values})

    def describe(self) -> str:
        low, median, high = np.quantile(self.values, [0, 0.5, 1])
        return f"values from {low:.4g} to {high:.4g}, with median {median:.4g}"

    def check_groups(self, groups: np.ndarray) -> None:
        if (count := len(np.unique(groups))) < MIN_SUBJECT_COUNT:
            raise InputError(
                f"A continuous outcome needs at least {MIN_SUBJECT_COUNT} subjects, not {count}."
            )

    def fit_model(self, inputs: np.ndarray, covariate_count: int = 0) -> LinearModel:
        return fit_ridge(inputs, self.values, covariate_count)

    def make_calls(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def estimate_metrics(
        self, predictions: Predictions, structure: SampleStructure, *, cross_validated: bool = True
    ) -> dict[str, Estimate]:
        y, groups = self.values[predictions.indices], structure.groups[predictions.indices]
        subject_count = metrics.compute_effective_size(np.ones(len(y)), groups)
        size = max(metrics.count_subjects(np.ones(len(y)), predictions, structure), 1)
        squares = np.maximum((y - predictions.scores) ** 2, 1e-30 * (y.var() or 1))
        r2, influence = self._compute_r2(predictions, structure)
        unexplained = np.maximum(1 - r2, 1e-15)
        # R2 and RMSE are close to normal on a log scale. Their empirical variances are too small in small
        # samples, so each has a floor: for RMSE, that of errors with kurtosis 4.
        r2_variance = max(
            metrics.compute_subject_variance(influence / unexplained, groups), 4 * np.clip(r2, 0.15, 1) / size
        )
        error_influence = squares / squares.sum() - 1 / len(y)
        error_variance = max(metrics.compute_subject_variance(error_influence, groups), 3 / subject_count)
        fisher_z = np.arctanh(np.clip(self._compute_spearman(predictions, structure), -1 + 1e-15, 1 - 1e-15))
        intervals: dict[str, tuple[float, float, float, Callable[..., np.ndarray]]] = {
            "r2": (-np.log(unexplained), r2_variance, size, lambda value: 1 - np.exp(-value)),
            "rmse": (
                -np.log(squares.mean()),
                error_variance,
                subject_count,
                lambda value: np.exp(-value / 2),
            ),
            "spearman": (fisher_z, 1.06 / max(size - 3, 1), np.inf, np.tanh),
        }
        return {
            name: metrics.estimate_normal(name, *arguments, cross_validated=cross_validated)
            for name, arguments in intervals.items()
        }

    def get_metric_functions(self) -> MetricFunctions:
        return {"r2": self._compute_r2}

    def get_display_groups(self) -> pd.Categorical:
        cut = min(np.median(self.values), self.values[self.values < self.values.max()].max())
        return pd.Categorical.from_codes((self.values > cut).astype(int), [f"≤ {cut:.3g}", f"> {cut:.3g}"])

    def assess_calibration(self, calibration: Calibration, scores: np.ndarray) -> dict[str, float]:
        bounds = calibration.apply(scores)
        coverage = np.mean((bounds["low"] <= self.values) & (self.values <= bounds["high"]))
        errors = {"bias": np.mean(scores - self.values), "coverage": coverage}
        return super().assess_calibration(calibration, scores) | errors

    def fit_calibration(self, predictions: Predictions, structure: SampleStructure) -> ContinuousCalibration:
        """The wider of the t interval and the errors' 95th percentile. Errors between strata count too."""
        errors = np.abs(self.values[predictions.indices] - predictions.scores)
        size = len(np.unique(structure.groups[predictions.indices]))
        normal_width = metrics.compute_t_quantile(size) * np.sqrt(np.mean(errors**2))
        return ContinuousCalibration(half_width=float(max(normal_width, np.quantile(errors, 0.95))))

    def adapt_calibration(
        self, calibration: ContinuousCalibration, scores: np.ndarray, factor: float
    ) -> tuple[ContinuousCalibration, float]:
        """The mean error is removed. The interval widens for that, and with these samples' errors."""
        errors = self.values - scores
        half_width = max(calibration.half_width, metrics.Z * errors.std(ddof=1)) * np.sqrt(
            1 + 1 / len(errors)
        )
        return ContinuousCalibration(half_width=float(half_width)), float(errors.mean())

    def _compute_r2(self, predictions: Predictions, structure: SampleStructure) -> Statistic:
        y, strata = self.values[predictions.indices], metrics.take_codes(structure.strata, predictions)
        errors, deviations = y - predictions.scores, _center_within(y, strata)
        if structure.strata is not None:
            errors = _center_within(errors, strata)
        if (total := deviations @ deviations) <= 1e-24 * (y @ y):
            return Statistic(np.nan, np.zeros(len(y)))
        unexplained = errors @ errors / total
        return Statistic(float(1 - unexplained), (unexplained * deviations**2 - errors**2) / total)

    def _compute_spearman(self, predictions: Predictions, structure: SampleStructure) -> float:
        strata = metrics.take_codes(structure.strata, predictions)
        frame = pd.DataFrame({"y": self.values[predictions.indices], "score": predictions.scores})
        y, scores = (
            _center_within(ranks, strata) for ranks in frame.groupby(strata).rank(pct=True).to_numpy().T
        )
        norm = np.sqrt((y @ y) * (scores @ scores))
        return float(y @ scores / norm) if norm > 1e-9 else 0.0


def _center_within(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return values - np.bincount(strata, values)[strata] / np.bincount(strata)[strata]

"""The base class of the outcome types. Other packages use this interface, and do not ask for the type."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel._utils.arrays import compute_basis
from genesel._utils.columns import find_missing, parse_column, parse_numbers
from genesel._utils.errors import InputError, format_items
from genesel.models.solver import LinearModel, regress_out
from genesel.outcomes.calibration import Calibration
from genesel.outcomes.metrics import (
    Estimate,
    Predictions,
    SampleStructure,
    Statistic,
    estimate_paired_difference,
)

type OutcomeKind = Literal["binary", "multiclass", "survival", "continuous"]
type MetricFunctions = Mapping[str, Callable[[Predictions, SampleStructure], Statistic]]


class Wording(NamedTuple):
    """What reports call an outcome and its results."""

    kind: str  # "The outcome was ..."
    task: str  # "A panel for ..."
    model: str
    score: str  # the unit of the linear predictor
    effect: str  # what `differential_expression` estimates
    effect_column: str
    cover_metric: str  # the estimate that the main figure shows


class Outcome(ABC):
    """What is predicted.

    Attributes
    ----------
    name : str
        What was measured, as the label of an axis.
    sample_ids : Index or None
        Set if the outcome was built from Series, so that `Study` can join it.
    classes : tuple of str
        The class names by code; empty for an outcome without classes.
    codes : array
        Integers from 0 that are equal exactly where the outcome is; for classes, the class index.
    strata : array
        Integers from 0 by which folds are stratified.
    chance_levels : dict
        Each metric's value without a signal, in the order of `estimate_metrics`.
    """

    kind: ClassVar[OutcomeKind]
    primary_metric: ClassVar[str]
    array_names: ClassVar[tuple[str, ...]]  # the attributes with a value for each sample
    title: ClassVar[str] = "Outcome"
    name: str = "class"
    sample_ids: pd.Index | None = None
    classes: tuple[str, ...] = ()
    codes: Any  # a subclass has these as attributes or as properties
    strata: Any
    chance_levels: Any
    wording: Any

    def __len__(self) -> int:
        return len(getattr(self, self.array_names[0]))

    def take(self, indices: np.ndarray) -> Self:
        """A subset or a permutation of the samples. It is not validated again."""
        subset = object.__new__(type(self))
        arrays = {name: getattr(self, name)[indices] for name in self.array_names}
        vars(subset).update(vars(self), sample_ids=None, **arrays)
        return subset

    def drop_absent_classes(self) -> Outcome:
        """The outcome of a subset as that of a study of its own."""
        return self

    def align(self, kind: str, classes: Sequence[str], renamed: Mapping[str, str]) -> Outcome:
        """This outcome in the terms of another cohort's or a panel's."""
        if kind != self.kind:
            raise InputError(f"A {kind} outcome is needed, but this one is {self.kind}: {self.describe()}.")
        return self

    def concat(self, outcomes: Sequence[Outcome]) -> Outcome:
        """The samples of all `outcomes`, in the terms of this one."""
        parts = [outcome.align(self.kind, self.classes, {}) for outcome in outcomes]
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in self.array_names)
        return self._rebuild(*arrays)

    def _rebuild(self, *arrays: np.ndarray) -> Outcome:
        return type(self)(*arrays, name=self.name)  # type: ignore[call-arg]

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The outcome as users read it, one row for each sample."""

    def to_y(self) -> pd.Series | pd.DataFrame:
        """The outcome as numbers."""
        return self.to_frame().squeeze(axis="columns")

    def encode_columns(self) -> np.ndarray:
        """Samples x the independent numeric columns that determine the outcome."""
        return self.to_frame().to_numpy(dtype=float)

    def compute_residuals(
        self, design: np.ndarray | None = None, blocks: np.ndarray | None = None
    ) -> np.ndarray:
        """Samples x components: the residuals of the null model with `design` and a level for each block."""
        return regress_out(self.encode_columns(), design, blocks)

    def group_by_score(self, scores: np.ndarray) -> np.ndarray:
        """Each sample's centroid in a panel: its class, or else its half of the scores."""
        return 2 * scores.argsort(kind="stable").argsort() // len(scores)

    def get_centroid_weights(self) -> np.ndarray:
        """Samples x centroids: the mixture that each sample is expected at. Without classes, the middle."""
        return np.eye(len(self.classes))[self.codes] if self.classes else np.full((len(self), 2), 0.5)

    def adapt_calibration(self, calibration: Any, scores: np.ndarray, factor: float) -> tuple[Any, float]:
        """The calibration and a shift for these samples' `scores`, which are `factor` times as spread."""
        return calibration, 0.0

    def make_calls(self, scores: np.ndarray) -> np.ndarray:
        """Each score's class code, risk group or value."""
        return (scores > 0).astype(int)

    def compute_statistic(self, predictions: Predictions, strata: np.ndarray | None = None) -> float:
        """The primary metric alone, fast enough for permutations and inner loops."""
        structure = SampleStructure(np.arange(len(self)), strata)
        value = self.get_metric_functions()[self.primary_metric](predictions, structure).value
        return self.chance_levels[self.primary_metric] if np.isnan(value) else value

    def estimate_difference(
        self, first: Predictions, second: Predictions, structure: SampleStructure, metric: str
    ) -> Estimate:
        """The paired difference in a metric between two methods on the same folds."""
        return estimate_paired_difference(self.get_metric_functions(), metric, first, second, structure)

    @abstractmethod
    def get_metric_functions(self) -> MetricFunctions:
        """The metrics whose differences can be estimated."""

    @abstractmethod
    def describe(self) -> str:
        """One line, such as `AML (11, positive) against ALL (27)`."""

    @abstractmethod
    def get_display_groups(self) -> pd.Categorical:
        """The groups by which figures and tables show the samples."""

    @abstractmethod
    def check_groups(self, groups: np.ndarray) -> None:
        """Raise `InputError` if these subjects are too few to both train and test on."""

    @abstractmethod
    def fit_model(self, inputs: np.ndarray, covariate_count: int = 0) -> LinearModel:
        """Fit the ridge model. The last `covariate_count` columns are (nearly) unpenalised."""

    def fit_across_cohorts(
        self, inputs: np.ndarray, covariate_count: int, cohorts: np.ndarray
    ) -> LinearModel:
        """Give each cohort an intercept, so that its mix of outcomes does not distort the weights.

        The model is that of an average cohort.
        """
        indicators = compute_basis((cohorts[:, None] == np.unique(cohorts)).astype(float))
        model = self.fit_model(np.hstack([inputs, indicators]), covariate_count + indicators.shape[1])
        return LinearModel(model.weights[: inputs.shape[1]], model.intercept)

    @abstractmethod
    def estimate_metrics(
        self, predictions: Predictions, structure: SampleStructure, *, cross_validated: bool = True
    ) -> dict[str, Estimate]:
        """Every metric, with an interval for the final model's performance on new subjects."""

    @abstractmethod
    def fit_calibration(self, predictions: Predictions, structure: SampleStructure) -> Calibration:
        """Learn from out-of-fold predictions what a score means."""

    def assess_calibration(self, calibration: Calibration, scores: np.ndarray) -> dict[str, float]:
        """How well calibrated `scores` are for these samples. A slope of 1 is ideal."""
        return {"slope": self.fit_model(calibration.slope * scores[:, None], 1).weights.item()}


def convert_column(values: ArrayLike, name: str) -> pd.Series:
    """One complete column. Its index holds the sample ids or positions."""
    if isinstance(values, pd.DataFrame):
        values = values.squeeze(axis="columns")
    if np.ndim(values) != 1 or not np.size(values):
        raise InputError(f"{name} must have one value for each sample, not the shape {np.shape(values)}.")
    column = pd.Series(values)
    if (is_missing := find_missing(column)).any():
        raise InputError(
            f"{name} is missing for the samples {format_items(column.index[is_missing])}. "
            "Remove those samples, or fill in their values."
        )
    return column


def parse_values(column: pd.Series, name: str) -> np.ndarray:
    """Finite numbers that are not dates. Durations become days."""
    if parse_column(column).dtype.kind == "M":
        raise InputError(
            f"{name} holds dates, such as {column.iloc[0]}. Give the time since the start instead."
        )
    values = parse_numbers(column, name).to_numpy(copy=True)
    if np.isinf(values).any():
        raise InputError(
            f"{name} is infinite for the samples {format_items(column.index[np.isinf(values)])}."
        )
    return values


def get_heading(column: pd.Series, default: str) -> str:
    """The column's name if that is text, or else `default`."""
    return column.name if isinstance(column.name, str) and column.name.strip() else default

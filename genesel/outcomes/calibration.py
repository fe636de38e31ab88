"""From a model's scores to what users read. Panels store these; they hold no sample's values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, check_positive

RISK_GROUPS = ("low risk", "high risk")
MIN_SLOPE = 0.01  # without a signal, scores still keep their order and their calls


@dataclass(frozen=True)
class Calibration(ABC):
    """What a linear predictor means."""

    classes: tuple[str, ...] = ()
    slope: float = 1.0

    threshold = 0.0  # of the linear predictor, for the call
    # The columns of a panel's genes. Without classes, the centroids are those of low and of high scores.
    weight_columns = ("weight",)
    centroid_columns = ("low_mean", "high_mean")

    @abstractmethod
    def apply(self, scores: np.ndarray) -> pd.DataFrame:
        """The columns of `Panel.predict` for these linear predictors."""

    def set_horizon(self, horizon: float) -> Calibration:
        """A copy that gives the risk by another time."""
        raise InputError("`horizon=` needs a survival outcome.")

    def check(self, score_count: int) -> None:
        """Raise `ValueError` unless this fits a model with `score_count` scores."""
        expected_count = {BinaryCalibration: 2, MulticlassCalibration: max(3, score_count)}.get(type(self), 0)
        if not len(self.classes) == len(set(self.classes)) == expected_count:
            raise ValueError(f"'classes' must hold {expected_count} different names")
        fields = vars(self)
        if not (
            min(self.slope, fields.get("half_width", 1)) > 0 and 0 <= (fields.get("prevalence") or 0) < 1
        ):
            raise ValueError("'calibration' holds a number outside its range")
        if len(fields.get("times", ())) != len(fields.get("hazards", ())) or (
            fields.get("horizon") and not fields["times"]
        ):
            raise ValueError("'calibration' must hold one hazard for each time")


@dataclass(frozen=True)
class BinaryCalibration(Calibration):
    """`score` is the probability of the positive class at `prevalence`, by default 0.5."""

    threshold: float = 0.0
    prevalence: float | None = None
    kind: Literal["binary"] = "binary"
    centroid_columns = ("negative_mean", "positive_mean")

    def apply(self, scores: np.ndarray) -> pd.DataFrame:
        prior = np.log(self.prevalence / (1 - self.prevalence)) if self.prevalence else 0.0
        calls = _name_calls(self.classes, scores > self.threshold, scores)
        return pd.DataFrame({"score": compute_softmax(self.slope * scores + prior)[:, 1], "call": calls})


@dataclass(frozen=True)
class MulticlassCalibration(Calibration):
    """Each class's probability, if all were equally common. `score` is that of the call."""

    kind: Literal["multiclass"] = "multiclass"

    @property
    def weight_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"weight_{name}" for name in self.classes)

    @property
    def centroid_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"mean_{name}" for name in self.classes)

    def apply(self, scores: np.ndarray) -> pd.DataFrame:
        probabilities = compute_softmax(self.slope * scores)
        frame = pd.DataFrame(probabilities, columns=[f"probability_{name}" for name in self.classes])
        calls = _name_calls(self.classes, scores.argmax(axis=1), scores.sum(axis=1))
        return frame.assign(score=probabilities.max(axis=1), call=calls)


@dataclass(frozen=True)
class SurvivalCalibration(Calibration):
    """`score` is the log hazard relative to the median training sample, and `risk` is by `horizon`.

    `hazards` holds that sample's cumulative hazard at `times`. A panel before version 3 has neither.
    """

    horizon: float | None = None
    times: tuple[float, ...] = ()
    hazards: tuple[float, ...] = ()
    kind: Literal["survival"] = "survival"

    def apply(self, scores: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(
            {"score": self.slope * scores, "call": _name_calls(RISK_GROUPS, scores > 0, scores)}
        )
        if self.horizon is None:
            return table
        hazard = np.interp(self.horizon, self.times, self.hazards)
        return table.assign(risk=-np.expm1(-hazard * np.exp(table["score"])))

    def set_horizon(self, horizon: float) -> Calibration:
        check_positive("horizon", horizon)
        if not self.times:
            raise InputError("This panel stores no baseline survival. Fit it again to get risks.")
        if horizon > self.times[-1]:
            raise InputError(
                f"`horizon={horizon:g}` lies beyond the follow-up, which ends at {self.times[-1]:g}."
            )
        return replace(self, horizon=horizon)


@dataclass(frozen=True)
class ContinuousCalibration(Calibration):
    """`score` is the predicted value, and `low` to `high` its 95% prediction interval."""

    half_width: float = 0.0
    kind: Literal["continuous"] = "continuous"

    def apply(self, scores: np.ndarray) -> pd.DataFrame:
        bounds = {"low": scores - self.half_width, "high": scores + self.half_width}
        return pd.DataFrame({"score": scores, **bounds})


type AnyCalibration = BinaryCalibration | MulticlassCalibration | SurvivalCalibration | ContinuousCalibration


def compute_softmax(scores: np.ndarray) -> np.ndarray:
    """Samples x classes scores, or the log odds of two classes, to samples x classes probabilities."""
    scores = scores if scores.ndim == 2 else scores[:, None] * [0, 1]
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def shrink_slope(slope: float, information: float) -> float:
    """James-Stein shrinkage: a slope that is hardly distinguishable from 0 must not give confident scores."""
    if not (slope > 0 and information > 0):
        return MIN_SLOPE
    return float(max(slope - 2 / (slope * information), MIN_SLOPE))


def fit_softmax_slope(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray, size: float, strata: np.ndarray
) -> float:
    """Temperature scaling, for `weights` that sum to 1 and stand for `size` independent subjects.

    The targets are smoothed as if one more subject were misclassified, which keeps the slope finite.
    The true class gets no credit for what its stratum's mean scores predict.
    """
    totals = np.maximum(np.bincount(strata, weights), 1e-300)
    levels = np.column_stack([np.bincount(strata, weights * column) / totals for column in scores.T])
    credits = scores[np.arange(len(y)), y] - levels[strata, y] + levels.mean(axis=1)[strata]
    smoothing = 2 / (size + 2)
    target = weights @ ((1 - smoothing) * credits + smoothing * scores.mean(axis=1))
    low, high = MIN_SLOPE, 1 / MIN_SLOPE
    for _ in range(20):  # bisection: the expected score increases with the slope
        slope = np.sqrt(low * high)
        probabilities = compute_softmax(slope * scores)
        expected = (probabilities * scores).sum(axis=1)
        low, high = (slope, high) if weights @ expected < target else (low, slope)
    return shrink_slope(slope, size * weights @ ((probabilities * scores**2).sum(axis=1) - expected**2))


def _name_calls(names: tuple[str, ...], codes: np.ndarray, scores: np.ndarray) -> pd.Series:
    return pd.Series(np.array(names)[codes.astype(int)], dtype="str").mask(np.isnan(scores))

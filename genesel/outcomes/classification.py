"""Outcomes with classes: two, or more."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from genesel._utils.columns import normalize_text
from genesel._utils.errors import InputError, format_items
from genesel.models.logistic import PENALTY, fit_logistic, fit_multinomial
from genesel.models.solver import LinearModel, regress_out
from genesel.outcomes import metrics
from genesel.outcomes.base import MetricFunctions, Outcome, Wording
from genesel.outcomes.calibration import (
    MIN_SLOPE,
    BinaryCalibration,
    Calibration,
    MulticlassCalibration,
    compute_softmax,
    fit_softmax_slope,
)
from genesel.outcomes.metrics import Estimate, Predictions, SampleStructure, Statistic

MIN_CLASS_SIZE = 3
_MODEL = f"ridge logistic regression (C = {1 / PENALTY:g}, balanced class weights)"


class _ClassRates:
    """Rates of correct calls that differences between strata cannot inflate.

    Each pair of classes is compared within each stratum, with the weight n1 x n2 / (n1 + n2). Without
    strata, these are the ordinary rates.
    """

    def __init__(
        self, codes: np.ndarray, class_count: int, predictions: Predictions, strata: np.ndarray | None
    ) -> None:
        self.y, self.calls = codes[predictions.indices], predictions.calls.astype(int)
        self.class_count, self.correct = class_count, self.calls == self.y
        cells = metrics.take_codes(strata, predictions) * class_count + self.y
        sizes = np.bincount(cells, minlength=(cells.max() // class_count + 1) * class_count)
        rows, columns = sizes.reshape(-1, class_count, 1), sizes.reshape(-1, 1, class_count)
        information = rows * columns / np.maximum(rows + columns, 1) * (1 - np.eye(class_count))
        totals = information.sum(axis=0)
        self.pair_count, self.is_compared = np.count_nonzero(totals), totals.any(axis=0)
        shares = (information / np.where(totals > 0, totals, 1) / np.maximum(rows, 1)).reshape(
            -1, class_count
        )
        self._error_weights, self._pair_weights = shares[cells, self.calls], shares.sum(axis=1)[cells]
        weights = np.ones(len(cells)) if strata is None else self._pair_weights
        class_totals = self._sum_by_class(weights)
        self.weights = weights / np.where(class_totals > 0, class_totals, 1)[self.y]  # sum to 1 in a class
        self.recalls = np.where(class_totals > 0, self._sum_by_class(self.weights * self.correct), np.nan)

    def _sum_by_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.y, values, self.class_count)

    def _sum_terms(self, terms: np.ndarray, offset: float = 0.0) -> Statistic:
        influence = terms - self.weights * self._sum_by_class(terms)[self.y]
        return Statistic(float(terms.sum() + offset), influence)

    def compute_balanced_accuracy(self) -> Statistic:
        """Chance, plus the mean over pairs of P(call is k | class k) - P(call is k | another class)."""
        if not self.pair_count:
            return Statistic(np.nan, np.zeros(len(self.y)))
        count = self.is_compared.sum()
        contrasts = (self.correct * self._pair_weights - self._error_weights) / self.pair_count
        chance = self.weights @ self.is_compared[self.calls] / count**2
        return self._sum_terms(contrasts * (count - 1) / count, chance)

    def get_prevalence_weights(self) -> np.ndarray:
        """Weights that sum to 1, and give each class its observed share."""
        weights = self.weights * np.bincount(self.y)[self.y]
        return weights / (weights.sum() or np.nan)

    def compute_accuracy(self) -> Statistic:
        return self._sum_terms(self.get_prevalence_weights() * self.correct)

    def compute_class_sizes(self, groups: np.ndarray) -> np.ndarray:
        """Each class's effective number of subjects."""
        masks = self.y == np.arange(self.class_count)[:, None]
        return np.array([metrics.compute_effective_size(self.weights * mask, groups) for mask in masks])

    def compute_balanced_size(self, groups: np.ndarray) -> float:
        """The number of subjects whose plain accuracy is as precise as the balanced accuracy of these."""
        sizes = self.compute_class_sizes(groups)[self.is_compared]
        return min(len(sizes) ** 2 / np.sum(1 / sizes), len(np.unique(groups))) if len(sizes) else 0.0


class _Classification(Outcome):
    title, primary_metric, array_names = "Classes", "balanced_accuracy", ("codes", "strata")

    def __init__(self, codes: np.ndarray, classes: Sequence[str] = ("0", "1")) -> None:
        self.codes, self.strata, self.classes = codes, codes, tuple(classes)

    def align(self, kind: str, classes: Sequence[str], renamed: Mapping[str, str]) -> Outcome:
        """Classes are matched by name. Case, the spelling of "tumour" and True for 1 do not matter."""
        if not classes:
            return super().align(kind, classes, renamed)
        codes = {_normalize_class(name): code for code, name in enumerate(classes)}
        codes |= {name: code for code, name in enumerate(classes)}
        names = [renamed.get(name, name) for name in self.classes]
        recoded = np.array([codes.get(name, codes.get(_normalize_class(name), -1)) for name in names])
        if unknown := [name for name, code in zip(names, recoded, strict=True) if code < 0]:
            raise InputError(
                f"The classes {format_items(unknown)} are not among {format_items(classes)}. "
                "Give them the same class names, or leave those samples out."
            )
        return make_classes(recoded[self.codes], classes)

    def _rebuild(self, *arrays: np.ndarray) -> Outcome:
        return make_classes(arrays[0], self.classes)

    def drop_absent_classes(self) -> Outcome:
        present, codes, sizes = np.unique(self.codes, return_inverse=True, return_counts=True)
        classes = [self.classes[code] for code in present]
        check_class_sizes(dict(zip(classes, sizes, strict=True)))
        return make_classes(codes, classes)

    def to_y(self) -> pd.Series:
        return pd.Series(self.codes, name="class")

    def encode_columns(self) -> np.ndarray:
        return np.eye(len(self.classes))[self.codes, 1:]

    def get_display_groups(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, self.classes)

    def group_by_score(self, scores: np.ndarray) -> np.ndarray:
        return self.codes

    def get_metric_functions(self) -> MetricFunctions:
        return {
            "balanced_accuracy": lambda p, s: self._compute_rates(p, s.strata).compute_balanced_accuracy(),
            "accuracy": lambda p, s: self._compute_rates(p, s.strata).compute_accuracy(),
        }

    def assess_calibration(self, calibration: Calibration, scores: np.ndarray) -> dict[str, float]:
        probabilities = compute_softmax(calibration.slope * scores)
        errors = ((probabilities - np.eye(len(self.classes))[self.codes]) ** 2).sum(axis=1) / 2
        weights = 1 / np.bincount(self.codes)[self.codes]
        return (super().assess_calibration(calibration, scores) if scores.ndim == 1 else {}) | {
            "confidence": np.average(probabilities.max(axis=1), weights=weights),
            "brier": np.average(errors, weights=weights),
        }

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"class": np.array(self.classes, dtype=object)[self.codes]})

    def check_groups(self, groups: np.ndarray) -> None:
        counts = {name: len(np.unique(groups[self.codes == code])) for code, name in enumerate(self.classes)}
        if rare := [name for name, count in counts.items() if count < 2]:
            raise InputError(
                f"All samples of one class ({format_items(rare)}) come from one subject, or are duplicates. "
                "Cross-validation needs two subjects in each class."
            )

    def compute_statistic(self, predictions: Predictions, strata: np.ndarray | None = None) -> float:
        if strata is not None:
            return super().compute_statistic(predictions, strata)
        y = self.codes[predictions.indices]
        sizes = np.bincount(y)
        return float(np.mean(np.bincount(y, predictions.calls == y)[sizes > 0] / sizes[sizes > 0]))

    def _compute_rates(self, predictions: Predictions, strata: np.ndarray | None) -> _ClassRates:
        return _ClassRates(self.codes, len(self.classes), predictions, strata)

    def _measure_calls(
        self, predictions: Predictions, structure: SampleStructure
    ) -> list[tuple[float, float]]:
        """The value and effective size of balanced accuracy, accuracy, and each class's recall."""
        rates = self._compute_rates(predictions, structure.strata)
        groups = structure.groups[predictions.indices]
        # The strata's weights are estimates too, which adds variance where recall differs between strata.
        class_sizes = rates.compute_class_sizes(groups) * (1 if structure.strata is None else 0.75)
        return [
            (rates.compute_balanced_accuracy().value, rates.compute_balanced_size(groups)),
            (
                rates.compute_accuracy().value,
                metrics.compute_effective_size(rates.get_prevalence_weights(), groups),
            ),
            *zip(rates.recalls, class_sizes, strict=True),
        ]

    def _measure_auc(
        self, code: int, scores: np.ndarray, predictions: Predictions, structure: SampleStructure
    ) -> tuple[float, float]:
        """The AUC of one class against the rest, and its effective size."""
        is_member = self.codes == code
        predictions = predictions._replace(scores=scores, calls=scores > 0)
        y = is_member[predictions.indices]
        rates = _ClassRates(is_member.astype(int), 2, predictions, structure.strata)
        # At chance, an AUC has 4/3 of the variance of a balanced accuracy.
        size = 0.75 * rates.compute_balanced_size(structure.groups[predictions.indices])
        return metrics.compute_concordance(predictions, ~y, y, structure).value, size

    def _fit_slope(self, scores: np.ndarray, predictions: Predictions, structure: SampleStructure) -> float:
        groups, strata = structure
        rates = self._compute_rates(predictions, strata)
        if not rates.pair_count:
            return MIN_SLOPE
        size = rates.compute_balanced_size(groups[predictions.indices])
        weights = rates.weights / rates.weights.sum()
        return fit_softmax_slope(scores, rates.y, weights, size, metrics.take_codes(strata, predictions))


class Binary(_Classification):
    """Two classes: `codes` is 1 for the positive class, which is the second of `classes`."""

    kind = "binary"

    @property
    def chance_levels(self) -> dict[str, float]:
        return dict.fromkeys(["balanced_accuracy", "accuracy", "sensitivity", "specificity", "auc"], 0.5)

    @property
    def wording(self) -> Wording:
        negative, positive = self.classes
        effect = f"log2 fold change of {positive} over {negative}"
        return Wording(
            "binary", f"{positive} against {negative}", _MODEL, "log odds", effect, "log2_fold_change", "auc"
        )

    def describe(self) -> str:
        (negative, positive), sizes = self.classes, np.bincount(self.codes, minlength=2)
        return f"{positive} ({sizes[1]}, positive) against {negative} ({sizes[0]})"

    def fit_model(self, inputs: np.ndarray, covariate_count: int = 0) -> LinearModel:
        return fit_logistic(inputs, self.codes, covariate_count)

    def estimate_metrics(
        self, predictions: Predictions, structure: SampleStructure, *, cross_validated: bool = True
    ) -> dict[str, Estimate]:
        *overall, specificity, sensitivity = self._measure_calls(predictions, structure)
        rates = [
            *overall,
            sensitivity,
            specificity,
            self._measure_auc(1, predictions.scores, predictions, structure),
        ]
        return metrics.estimate_rates(self.chance_levels, rates, cross_validated=cross_validated)

    def fit_calibration(self, predictions: Predictions, structure: SampleStructure) -> BinaryCalibration:
        slope = self._fit_slope(predictions.scores[:, None] * [0, 1], predictions, structure)
        return BinaryCalibration(self.classes, slope)

    def adapt_calibration(
        self, calibration: BinaryCalibration, scores: np.ndarray, factor: float
    ) -> tuple[BinaryCalibration, float]:
        return replace(calibration, threshold=calibration.threshold * factor), 0.0


class Multiclass(_Classification):
    """Three or more classes: `codes` indexes `classes`."""

    kind = "multiclass"

    @property
    def chance_levels(self) -> dict[str, float]:
        rates = ["balanced_accuracy", "accuracy", *(f"recall_{name}" for name in self.classes)]
        areas = [f"auc_{name}" for name in self.classes]
        return dict.fromkeys(rates, 1 / len(self.classes)) | dict.fromkeys(areas, 0.5)

    @property
    def wording(self) -> Wording:
        task, model = f"{len(self.classes)} classes", f"multinomial {_MODEL}"
        effect = "log2 fold change over the other classes, of the class that differs most"
        return Wording(
            "categorical", task, model, "log odds", effect, "log2_fold_change", self.primary_metric
        )

    def describe(self) -> str:
        sizes = np.bincount(self.codes, minlength=len(self.classes))
        return ", ".join(f"{name} ({size})" for name, size in zip(self.classes, sizes, strict=True))

    def compute_residuals(
        self, design: np.ndarray | None = None, blocks: np.ndarray | None = None
    ) -> np.ndarray:
        return regress_out(np.eye(len(self.classes))[self.codes], design, blocks)

    def fit_model(self, inputs: np.ndarray, covariate_count: int = 0) -> LinearModel:
        return fit_multinomial(inputs, self.codes, len(self.classes), covariate_count)

    def make_calls(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1)

    def estimate_metrics(
        self, predictions: Predictions, structure: SampleStructure, *, cross_validated: bool = True
    ) -> dict[str, Estimate]:
        columns = enumerate(compute_softmax(predictions.scores).T)
        areas = [self._measure_auc(code, column, predictions, structure) for code, column in columns]
        rates = self._measure_calls(predictions, structure) + areas
        return metrics.estimate_rates(self.chance_levels, rates, cross_validated=cross_validated)

    def fit_calibration(self, predictions: Predictions, structure: SampleStructure) -> MulticlassCalibration:
        return MulticlassCalibration(
            self.classes, self._fit_slope(predictions.scores, predictions, structure)
        )


def make_classes(codes: np.ndarray, classes: Sequence[str]) -> Binary | Multiclass:
    """The outcome whose `codes` index `classes`."""
    return (Binary if len(classes) == 2 else Multiclass)(codes, classes)


def _normalize_class(name: str) -> str:
    text = normalize_text(name).replace("tumour", "tumor")
    return {"true": "1", "false": "0"}.get(text, text)


def check_class_sizes(sizes: Mapping[str, int]) -> None:
    """Raise `InputError` unless there are two classes, and all are large enough."""
    counts = format_items(f"{label} ({size})" for label, size in sizes.items())
    rare = [label for label, size in sizes.items() if size < MIN_CLASS_SIZE]
    if len(sizes) < 2 or (rare and len(sizes) == 2):
        raise InputError(f"Two classes of at least {MIN_CLASS_SIZE} samples are needed. Found: {counts}.")
    if rare:
        raise InputError(
            f"Each class needs at least {MIN_CLASS_SIZE} samples; too rare: {format_items(rare)}. Merge or "
            f"remove the rare classes, or compare two with `positive=` and `negative=`. Found: {counts}."
        )

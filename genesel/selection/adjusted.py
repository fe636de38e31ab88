"""Training data that spare passes over the matrix: adjusted without a copy, or summed for many folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genesel._utils.arrays import make_read_only, remove_components
from genesel.outcomes import Outcome
from genesel.selection.moments import GroupMoments, Moments
from genesel.selection.training import TrainingData

ROUNDING_SHARE = 1e-12  # a sum of squares that shrinks to this share of itself is 0


@dataclass(kw_only=True)
class AdjustedData(TrainingData):
    """`unadjusted` with `design`, a centred orthonormal basis, projected out. `matrix` stays unadjusted."""

    unadjusted: TrainingData
    design: np.ndarray

    @classmethod
    def from_data(cls, data: TrainingData, basis: np.ndarray) -> AdjustedData:
        return cls(**data.get_arguments(design=basis), unadjusted=data)

    @cached_property
    def materialized(self) -> TrainingData:
        matrix = make_read_only(remove_components(self.matrix, self.rows, self.design))
        return TrainingData(**self.get_arguments(matrix=matrix))

    @cached_property
    def moments(self) -> Moments:
        sizes, means, variances, _ = self.unadjusted.moments
        parts = [self.design[self.y == code] for code in (0, 1)]
        centers = np.array([part.sum(axis=0) / max(len(part), 1) for part in parts])
        parts = [part - center for part, center in zip(parts, centers, strict=True)]
        products = [
            self.unadjusted.subset(np.flatnonzero(self.y == code)).project(parts[code].T) for code in (0, 1)
        ]
        coefficients = products[0] + products[1] + np.dot(centers.T * sizes, means)
        changes = [
            np.einsum("kg,kg->g", np.dot(part.T @ part, coefficients) - 2 * product, coefficients) / degrees
            for part, product, degrees in zip(parts, products, np.maximum(sizes - 1, 1), strict=True)
        ]
        squares = self.unadjusted.totals[1]
        floors = np.where(squares > 0, squares * (ROUNDING_SHARE / len(self.rows)), np.inf)
        variances, means = variances + changes, means - np.dot(centers, coefficients)
        variances[variances <= floors] = 0.0
        difference = means[1] - means[0]
        difference[difference**2 <= floors] = 0.0
        return Moments(sizes, means, variances, difference)

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        if self.is_binary:
            return super().totals
        (means, squares), coefficients = self.unadjusted.totals, self.unadjusted.project(self.design.T)
        remaining = squares - np.einsum("kg,kg->g", coefficients, coefficients)
        return means, np.where(remaining > ROUNDING_SHARE * squares, remaining, 0.0)

    def take_values(self, features: np.ndarray) -> np.ndarray:
        values = self.unadjusted.take_values(features)
        return values - np.dot(self.design, self.design.T @ values)

    def project(self, weights: np.ndarray) -> np.ndarray:
        return self.unadjusted.project(weights - np.dot(weights @ self.design, self.design.T))


def share_passes(
    folds: list[TrainingData], tests: Sequence[tuple[np.ndarray, Outcome]], fold_count: int
) -> Iterator[TrainingData]:
    """Pop and yield each of `folds`, with its moments and cross products cached.

    The folds are whole rounds of `fold_count` on one matrix, so a fold's training samples are the other test
    sets of its round. `tests` has each fold's test indices, and the outcome of all samples.
    """
    matrix, is_binary = folds[0].matrix, folds[0].is_binary
    groups = [test[outcome.codes[test] * is_binary == code] for test, outcome in tests for code in (0, 1)]
    group_moments = GroupMoments(matrix, groups)
    if not is_binary:
        weights = np.zeros((len(folds), len(folds[0].residuals), len(matrix)))
        for data, fold_weights in zip(folds, weights, strict=True):
            fold_weights[:, data.rows] = data.residuals  # orthogonal to the covariates already
        products = (weights.reshape(-1, len(matrix)) @ matrix).reshape(*weights.shape[:2], -1)
        for data, fold_products in zip(folds, products, strict=True):
            data.cross_products = fold_products
    for numbers in np.arange(len(groups)).reshape(-1, fold_count, 2):
        for index in range(fold_count):
            data, moments = folds.pop(0), group_moments.moments(np.delete(numbers, index, axis=0).T)
            unadjusted = data.unadjusted if isinstance(data, AdjustedData) else data
            if is_binary:
                unadjusted.moments = moments
            else:
                unadjusted.totals = moments.means[0], moments.variances[0] * (len(data.rows) - 1)
            yield data

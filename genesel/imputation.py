"""Impute missing values from fuzzy clusters of genes, in the style of FCM-GO-impute."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from genesel._utils.arrays import make_stratified_folds
from genesel._utils.errors import InputError, check_integer

MAX_GO_GENES = 2000  # their similarity matrix is held in memory


class FuzzyGOImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Cluster the genes by fuzzy c-means, and impute from the sample's values in the gene's clusters.

    This is a reconstruction: Mohammadi names the method but does not describe it. Memberships are learnt
    in `fit`; a new sample is filled from its own observed genes, whatever the other samples are.

    Parameters
    ----------
    clusters : int
    fuzziness : float
        Above 1; the larger, the more a gene is shared between clusters.
    go_weight : float
        From 0 to below 1: how much GO similarity to a cluster's genes shrinks the distance to it.
    similarity : callable, optional
        Feature indices -> their square matrix of GO similarities, NaN where not annotated.
    iterations : int
        The maximum; iteration stops when the centres converge.

    Examples
    --------
    >>> X = [[1, 1, 5], [2, 2, 3], [3, 3, 9], [4, np.nan, 2]]
    >>> bool(FuzzyGOImputer(clusters=2).fit_transform(X)[3, 1] > 2)
    True
    """

    def __init__(
        self,
        *,
        clusters: int = 40,
        fuzziness: float = 1.2,
        go_weight: float = 0.5,
        similarity: Callable[[np.ndarray], np.ndarray] | None = None,
        iterations: int = 15,
    ) -> None:
        self.clusters = clusters
        self.fuzziness = fuzziness
        self.go_weight = go_weight
        self.similarity = similarity
        self.iterations = iterations

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn each gene's mean, spread and memberships."""
        check_integer("clusters", self.clusters, 1)
        check_integer("iterations", self.iterations, 1)
        if self.fuzziness <= 1 or not 0 <= self.go_weight < 1:
            raise InputError("fuzziness must be above 1, and go_weight from 0 to below 1.")
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        missing_mask = np.isnan(X)
        counts = np.maximum(len(missing_mask) - missing_mask.sum(axis=0), 1)
        self.means_ = np.where(missing_mask, 0.0, X).sum(axis=0) / counts
        centered = np.where(missing_mask, 0.0, X - self.means_)
        self.spreads_ = np.sqrt(np.einsum("ij,ij->j", centered, centered) / counts)
        values, observed = self._standardize(centered), (~missing_mask).astype(np.float32)
        # Starting genes are spread evenly over the spreads, so the order of the columns does not matter.
        by_spread = np.argsort(-self.spreads_, kind="stable")
        starts = np.linspace(0, len(counts), min(self.clusters, len(counts)), endpoint=False).astype(int)
        centers = values[:, by_spread[starts]]
        guided = by_spread[np.argsort(counts[by_spread], kind="stable")[:MAX_GO_GENES]]
        go_similarity = self._make_go_similarity(guided)
        lengths, per_count = np.einsum("ij,ij->j", values, values), (1 / counts).astype(np.float32)
        for iteration in range(self.iterations):
            distances = (lengths - 2 * centers.T @ values + (centers**2).T @ observed) * per_count
            if go_similarity and iteration:
                distances[:, guided] *= (1 - self.go_weight * go_similarity(self.memberships_)) ** 2
            distances = np.maximum(distances, 1e-6)
            closeness = np.maximum((distances.min(axis=0) / distances) ** (1 / (self.fuzziness - 1)), 1e-12)
            self.memberships_: np.ndarray = closeness / closeness.sum(axis=0)
            previous, centers = centers, self._compute_centers(values, observed)
            if np.abs(centers - previous).max() < 0.01:
                break
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Impute the missing values; observed values stay as they are."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        missing_mask = np.isnan(X)
        values = self._standardize(np.where(missing_mask, 0.0, X - self.means_))
        estimates = self._compute_centers(values, (~missing_mask).astype(np.float32)) @ self.memberships_
        return np.where(missing_mask, self.means_ + self.spreads_ * estimates, X)

    def _standardize(self, centered: np.ndarray) -> np.ndarray:
        return (centered / np.where(self.spreads_ > 0, self.spreads_, np.inf)).astype(np.float32)

    def _compute_centers(self, values: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Samples x clusters: the weighted mean of each sample's observed genes."""
        weights = (self.memberships_**self.fuzziness).T
        return (values @ weights) / (observed @ weights + 1e-6)

    def _make_go_similarity(self, genes: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
        """Memberships -> each gene's weighted mean GO similarity to each cluster's other genes."""
        if self.similarity is None or not self.go_weight:
            return None
        similarity = np.array(self.similarity(genes), dtype=np.float32)
        np.fill_diagonal(similarity, np.nan)
        is_known, similarity = np.isfinite(similarity).astype(np.float32), np.nan_to_num(similarity)
        return lambda shares: (shares[:, genes] @ similarity) / (shares[:, genes] @ is_known + 1e-6)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def compare_imputers(
    values: np.ndarray, strata: np.ndarray, groups: np.ndarray, seed: int = 0
) -> pd.DataFrame:
    """Mask 5% of the values, and impute each of five folds from the others. Returns each imputer's errors."""
    rng = np.random.default_rng(seed)
    mask = (rng.random(values.shape) < 0.05) & ~np.isnan(values)
    masked, splits, rows = np.where(mask, np.nan, values), make_stratified_folds(strata, groups, 5, rng), []
    for name, imputer in (
        ("fuzzy clusters", FuzzyGOImputer()),
        ("gene means", SimpleImputer(keep_empty_features=True)),
        ("KNNImputer", KNNImputer(keep_empty_features=True)),
    ):
        imputed = np.empty(values.shape)
        for train, test in splits:
            imputed[test] = imputer.fit(masked[train]).transform(masked[test])
        error = np.sqrt(np.mean((imputed - values)[mask] ** 2))
        rows.append((name, error, np.corrcoef(imputed[mask], values[mask])[0, 1]))
    return pd.DataFrame(rows, columns=["imputer", "error", "correlation"])

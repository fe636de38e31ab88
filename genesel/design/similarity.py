"""Test whether the samples of a block resemble each other more than their outcome explains."""

from typing import NamedTuple

import numpy as np

from genesel._utils.arrays import compute_basis, compute_block_means, compute_means

PROBE_SIZE = 256


class Similarity(NamedTuple):
    """The result of `SimilarityTest.measure`."""

    correlation: float  # the intraclass correlation, averaged over features
    p_value: float


def subsample_features(values: np.ndarray) -> np.ndarray:
    """The most variable of an even spread of features, centred. Silent genes agree in any two samples."""
    probe = values[:, :: max(1, values.shape[1] // (2 * PROBE_SIZE))]
    probe = probe - compute_means(probe, axis=0)
    variances = np.einsum("ij,ij->j", probe, probe) / len(probe)
    if np.isnan(variances).any():
        variances = compute_means(probe**2, axis=0)
    return probe.take(np.argsort(-variances)[: min(PROBE_SIZE, np.count_nonzero(variances))], axis=1)


class SimilarityTest:
    """Dempster's analysis of variance for many features: one F ratio of sums over the features.

    Its degrees of freedom are multiplied by the effective number of independent features.
    """

    def __init__(self, probe: np.ndarray, design: np.ndarray) -> None:
        self.basis = np.column_stack([np.full(len(probe), len(probe) ** -0.5), compute_basis(design)])
        self.degrees = degrees = len(probe) - self.basis.shape[1]
        residuals = self._remove_design(np.nan_to_num(probe))
        for axis in (0, 1):  # so that no feature and no outlying sample dominates
            residuals /= np.linalg.norm(residuals, axis=axis, keepdims=True) + 1e-9
        self.residuals = residuals = self._remove_design(residuals)
        gram = residuals @ residuals.T if len(probe) < probe.shape[1] else residuals.T @ residuals
        self.total = total = np.trace(gram)
        excess = np.sum(gram**2) - total**2 / max(degrees, 1)
        self.dimension = np.clip(total**2 / max(excess, 1e-9), 1, max(probe.shape[1], 1))

    def _remove_design(self, values: np.ndarray) -> np.ndarray:
        return values - self.basis @ (self.basis.T @ values)

    def measure(self, blocks: np.ndarray) -> Similarity:
        """The similarity within blocks, given as codes from 0."""
        from scipy.special import fdtrc

        means, sizes = compute_block_means(self.residuals, blocks), np.bincount(blocks)
        basis = compute_basis(self.basis[:, 1:], blocks)
        between = sizes @ np.sum(means**2, axis=1) + np.sum((basis.T @ self.residuals) ** 2)
        within_degrees = len(blocks) - len(sizes) - basis.shape[1]
        between_degrees = self.degrees - within_degrees
        if min(within_degrees, between_degrees) < 1 or self.total < 1e-6:
            return Similarity(0.0, 1.0)
        ratio = between / between_degrees / (max(self.total - between, 1e-9) / within_degrees)
        p_value = fdtrc(between_degrees * self.dimension, within_degrees * self.dimension, ratio)
        return Similarity(float((ratio - 1) / (ratio - 1 + sizes.mean())), float(p_value))

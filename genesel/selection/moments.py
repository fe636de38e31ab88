"""Each gene's class means and variances, for one training set or for many from one pass over the matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genesel._utils.jit import kernel, vector_range

CACHED_VALUES = 500_000  # the size of a column block that stays in the CPU cache while every group is summed


class Moments(NamedTuple):
    """Each class's size, and each gene's means and variances (ddof=1). Row 0 is the negative class."""

    sizes: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    difference: np.ndarray  # the positive mean minus the negative mean


class GroupMoments:
    """The means and centred sums of squares (groups x genes) of row groups, to be pooled into classes."""

    def __init__(self, matrix: np.ndarray, groups: Sequence[np.ndarray]) -> None:
        self.sizes = np.array([len(group) for group in groups], dtype=np.int64)
        rows, shape = np.concatenate(groups, dtype=np.int64), (len(groups), matrix.shape[1])
        block_width = max(256, CACHED_VALUES // len(matrix)) if len(rows) > len(matrix) else shape[1]
        self.means, self.squares = np.zeros(shape), np.zeros(shape)
        _accumulate_groups(matrix, rows, self.sizes, block_width, self.means, self.squares)

    def moments(self, groups: np.ndarray) -> Moments:
        """Pool the groups indexed by row 0 into the negative class, and those of row 1 into the positive."""
        groups, gene_count = np.array(groups, dtype=np.int64, order="C"), self.means.shape[1]
        sizes = self.sizes[groups].sum(axis=1)
        pooled = Moments(sizes, np.zeros((2, gene_count)), np.zeros((2, gene_count)), np.empty(gene_count))
        _pool_groups(self.sizes, self.means, self.squares, groups, *pooled)
        return pooled


def compute_class_moments(matrix: np.ndarray, rows: np.ndarray, y: np.ndarray) -> Moments:
    """The moments of `rows`, given their 0/1 labels."""
    return GroupMoments(matrix, [rows[y == 0], rows[y == 1]]).moments(np.array([[0], [1]]))


@kernel
def _accumulate_groups(
    matrix: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    block_width: int,
    all_means: np.ndarray,
    all_squares: np.ndarray,
) -> None:
    """Sums are taken about each group's first sample, so a constant gene has a variance of exactly 0."""
    for start in range(0, matrix.shape[1], block_width):
        end, first = start + block_width, 0
        for group in range(len(sizes)):
            size = sizes[group]
            if size == 0:
                continue
            origin = matrix[rows[first], start:end]
            sums, squares = all_means[group, start:end], all_squares[group, start:end]
            for i in range(1, size, 4):
                # Unrolled by four samples. An index past the end is replaced by the origin, which adds 0.
                a = matrix[rows[first + i], start:end]
                b = matrix[rows[first + (i + 1) * (i + 1 < size)], start:end]
                c = matrix[rows[first + (i + 2) * (i + 2 < size)], start:end]
                d = matrix[rows[first + (i + 3) * (i + 3 < size)], start:end]
                for j in vector_range(len(sums)):
                    p, q, r, s = a[j] - origin[j], b[j] - origin[j], c[j] - origin[j], d[j] - origin[j]
                    sums[j] += (p + q) + (r + s)
                    squares[j] += (p * p + q * q) + (r * r + s * s)
            for j in vector_range(len(sums)):
                shift = sums[j] / size
                centered = squares[j] - sums[j] * shift
                squares[j], sums[j] = np.maximum(centered, 0.0), origin[j] + shift
            first += size


@kernel
def _pool_groups(
    group_sizes: np.ndarray,
    group_means: np.ndarray,
    group_squares: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    difference: np.ndarray,
) -> None:
    """Chan's update, which keeps a variance of 0 exact."""
    for label in range(2):
        count, scale = 0, 1 / (sizes[label] - 1) if sizes[label] > 1 else 1.0
        for index in range(groups.shape[1]):
            group = groups[label, index]
            fraction = group_sizes[group] / (count + group_sizes[group]) if group_sizes[group] else 0.0
            weight = count * fraction
            for j in vector_range(len(difference)):
                step = group_means[group, j] - means[label, j]
                means[label, j] += step * fraction
                variances[label, j] += (group_squares[group, j] + weight * step * step) * scale
            count += group_sizes[group]
    # Equal means can differ by rounding, which depends on the sample order. Adding 0.0 removes a sign.
    for j in vector_range(len(difference)):
        step, magnitude = means[1, j] - means[0, j], means[0, j] * means[0, j] + variances[0, j]
        difference[j] = step * (step * step > 1e-26 * (magnitude + variances[1, j])) + 0.0

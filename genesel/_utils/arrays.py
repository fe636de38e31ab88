"""Array operations that several packages share. NaN is a missing value, and rows are samples."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

type Split = tuple[np.ndarray, np.ndarray]  # training and test indices

BLOCK_SIZE = 1_000_000  # temporary arrays hold about this many values
CACHED_VALUES = 65_536  # how many values one step works on, so that they stay in the CPU cache


def center_blocks(values: np.ndarray, rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Subtract from each of `rows` the mean of its block. The other rows of the result are undefined."""
    centered, order = np.empty(values.shape), np.argsort(blocks, kind="stable")
    _, starts, sizes = np.unique(blocks[order], return_index=True, return_counts=True)
    for size in set(sizes.tolist()):
        members = rows[order[starts[sizes == size, None] + np.arange(size)]]  # blocks x samples
        step = max(1, CACHED_VALUES // max(1, size * values[0].size))
        for start in range(0, len(members), step):
            part = values[members[start : start + step]].astype(float, copy=False)
            part -= part[:, :1].copy()  # exact for a feature that is constant in the block
            part -= part.mean(axis=1, keepdims=True)
            centered[members[start : start + step]] = part
    return centered


def compute_means(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Means of the observed values; 0 where there is none."""
    if not np.isnan(totals := values.sum(axis)).any():
        return totals / max(values.shape[axis], 1)
    is_observed = ~np.isnan(values)
    return np.sum(values, axis, where=is_observed) / np.maximum(is_observed.sum(axis), 1)


def compute_basis(columns: np.ndarray, blocks: np.ndarray | None = None) -> np.ndarray:
    """An orthonormal basis of what `columns` add to an intercept for each block."""
    scales = np.linalg.norm(columns - columns.mean(axis=0), axis=0)
    rows = np.arange(len(columns))
    centered = center_blocks(columns, rows, np.zeros_like(rows) if blocks is None else blocks)
    vectors, singular_values, _ = np.linalg.svd(
        centered / np.where(scales > 0, scales, 1), full_matrices=False
    )
    return vectors[:, singular_values > 1e-7]


def remove_components(values: np.ndarray, rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Project `basis` out of `rows`. The other rows of the result are undefined."""
    adjusted, step = np.empty(values.shape), max(64, CACHED_VALUES // len(rows))
    for start in range(0, values.shape[1], step):
        block = values[rows, start : start + step]
        block -= np.dot(basis, basis.T @ block)  # with one column, `dot` is several times as fast as `@`
        adjusted[rows, start : start + step] = block
    return adjusted


def compute_block_means(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Blocks x columns, for codes from 0 that all occur."""
    sizes = np.bincount(blocks)
    return np.add.reduceat(values[np.argsort(blocks)], np.cumsum(sizes) - sizes) / sizes[:, None]


def get_row_blocks(values: np.ndarray) -> list[slice]:
    """Slices that cover the rows in blocks small enough to copy."""
    step = max(1, BLOCK_SIZE // max(1, values.shape[1]))
    return [slice(start, start + step) for start in range(0, len(values), step)]


def make_read_only(matrix: np.ndarray) -> np.ndarray:
    """A read-only view, so that kernels are compiled for one matrix type only."""
    view = matrix.view()
    view.flags.writeable = False
    return view


def compute_ratio(signal: np.ndarray, noise: np.ndarray | np.floating) -> np.ndarray:
    """Divide, with 0 / 0 = 0 and x / 0 = infinity."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient = signal / noise
    quotient[np.isnan(quotient)] = 0.0
    return quotient


def fill_missing(values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Replace each missing value by its column's mean over `rows`."""
    is_missing = np.isnan(values)
    return np.where(is_missing, compute_means(values[rows]), values) if is_missing.any() else values


def standardize_features(values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Give each column mean 0 and SD 1 in `rows`. A constant column becomes 0."""
    centered = values - compute_means(values[rows])
    deviations = np.sqrt(compute_means(centered[rows] ** 2))
    return centered / np.where(deviations > 1e-9, deviations, np.inf)


def encode_levels(*columns: ArrayLike | None) -> np.ndarray | None:
    """A code from 0 for each combination of the given columns' values; None without a column."""
    codes = [pd.factorize(column, sort=True)[0] for column in columns if column is not None]
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1] if codes else None


def adjust_p_values(p_values: np.ndarray, test_count: int | None = None) -> np.ndarray:
    """Benjamini-Hochberg adjustment, over `test_count` tests or else the p-values that are not NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * (test_count or len(order)) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1)
    return adjusted


def make_stratified_folds(
    strata: np.ndarray, groups: np.ndarray, fold_count: int, rng: np.random.Generator
) -> list[Split]:
    """Assign whole groups to the folds in turn, ordered by their strata and then by size."""
    sizes = np.bincount(groups)
    present = np.flatnonzero(sizes)
    lowest, highest = np.full(len(sizes), strata.max()), np.zeros(len(sizes), dtype=strata.dtype)
    np.minimum.at(lowest, groups, strata)
    np.maximum.at(highest, groups, strata)
    order = np.lexsort((rng.random(len(present)), -sizes[present], (lowest + highest)[present]))
    group_folds = np.empty(len(sizes), dtype=int)
    group_folds[present[order]] = np.arange(len(order)) % fold_count
    return split_by_code(group_folds[groups])


def split_by_code(codes: np.ndarray) -> list[Split]:
    return [((codes != code).nonzero()[0], (codes == code).nonzero()[0]) for code in range(codes.max() + 1)]

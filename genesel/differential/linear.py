"""The design of the per-feature models, and linear models with variances moderated by empirical Bayes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from genesel._utils.arrays import center_blocks, compute_basis, encode_levels, fill_missing
from genesel._utils.errors import InputError
from genesel.outcomes.base import Outcome
from genesel.outcomes.survival import Survival
from genesel.preprocessing.covariates import encode_covariates, infer_covariates
from genesel.study import Study

CHUNK_SIZE = 2_000_000  # values in the temporary design matrices of incomplete features


@dataclass(frozen=True)
class Design:
    """What is tested and what is adjusted for. Each row is a sample, or the mean of dependent samples."""

    weights: sparse.csr_array  # rows x samples: 1 where a sample contributes to a row
    outcome: np.ndarray  # rows x columns: indicators of all classes but the first, a value, or time and event
    blocks: np.ndarray  # codes from 0; each block has its own intercept or baseline hazard
    nuisance: np.ndarray  # an orthonormal basis of the other adjustments, centred within the blocks

    def average_rows(self, values: np.ndarray) -> np.ndarray:
        """The mean of each row's observed values in a samples x features matrix."""
        if self.weights.shape[0] == self.weights.shape[1]:
            return values
        is_observed = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return self.weights @ np.where(is_observed, values, 0) / (self.weights @ is_observed)


def build_design(study: Study) -> Design:
    """Compare within subjects if the outcome varies within at least half of them, else between subjects.

    A subject's samples with one outcome are averaged, so that replicates add no degrees of freedom.
    """
    subjects, codes = pd.factorize(study.get_group_codes())[0], study.outcome.codes
    cells = pd.factorize(subjects * (codes.max() + 1) + codes)[0]
    cell_counts = np.bincount(subjects[np.unique(cells, return_index=True)[1]])
    batches = encode_levels(study.batches, study.cohorts)
    batches = np.zeros_like(codes) if batches is None else batches
    is_survival = isinstance(study.outcome, Survival)
    candidates = [(cells, subjects)] if np.mean(cell_counts > 1) >= 0.5 else []
    if is_survival:  # times cannot be averaged, so a subject has its first outcome only
        first_cells = cells[np.unique(subjects, return_index=True)[1]]
        candidates.append((np.where(cells == first_cells[subjects], subjects, -1), batches))
    else:
        candidates.append((subjects, batches))
    for rows, blocks in candidates:
        design = _build_candidate(study, rows, blocks, batches)
        if is_survival or _is_estimable(design):
            return design
    raise InputError(
        "The outcome's effect cannot be estimated: it is confounded with subjects, batches or covariates, "
        "or they leave no residual degrees of freedom. Remove a covariate, or merge batches."
    )


def build_indicators(codes: np.ndarray) -> sparse.csr_array:
    """Codes x samples: 1 where a sample has that code. A sample with code -1 has none."""
    samples = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(samples)), (codes[samples], samples)), (codes.max() + 1, len(codes)))


def _build_candidate(study: Study, rows: np.ndarray, blocks: np.ndarray, batches: np.ndarray) -> Design:
    weights = build_indicators(rows)
    sizes, first_samples = weights.sum(axis=1)[:, None], weights.indices[weights.indptr[:-1]]
    covariates = encode_covariates(infer_covariates(study.covariates), study.covariates)
    columns = [fill_missing(covariates), np.isnan(covariates)]
    if (blocks[first_samples][rows] != blocks)[rows >= 0].any():  # a row spans batches
        blocks = np.zeros_like(blocks)
    if blocks is not batches:
        columns.append(build_indicators(batches).T.toarray())
    outcome = study.outcome.encode_columns()
    # A row whose samples agree takes their exact value, so that tied times stay tied.
    outcome = outcome[first_samples] + weights @ (outcome - outcome[first_samples][rows]) / sizes
    blocks = pd.factorize(blocks[first_samples])[0]
    nuisance = weights @ np.hstack(columns) / sizes
    nuisance = nuisance[:, np.ptp(nuisance, axis=0) > 1e-12 * np.abs(nuisance).max(axis=0)]
    return Design(weights, outcome, blocks, compute_basis(nuisance, blocks))


def _is_estimable(design: Design) -> bool:
    rank = compute_basis(np.hstack([design.nuisance, design.outcome]), design.blocks).shape[1]
    has_full_rank = rank == design.nuisance.shape[1] + design.outcome.shape[1]
    return has_full_rank and len(design.blocks) > rank + design.blocks.max() + 1


class _Fits(NamedTuple):
    """Least-squares results, with features on the first axis."""

    coefficients: np.ndarray  # of the outcome's columns
    covariances: np.ndarray  # of the coefficients, for a residual variance of 1
    model_squares: np.ndarray  # the sum of squares that the outcome explains
    residual_squares: np.ndarray
    residual_df: np.ndarray
    means: np.ndarray


def compute_moderated_statistics(
    values: np.ndarray, design: Design, outcome: Outcome
) -> dict[str, np.ndarray]:
    """The columns of `differential_expression` for classes or a continuous outcome, without the FDR."""
    fits, is_tested = _fit_features(values, design)
    variances, total_df = np.full((2, len(is_tested)), np.nan)
    if is_tested.any():
        df = fits.residual_df[is_tested]
        moderated = moderate_variances(fits.residual_squares[is_tested] / df, df, fits.means[is_tested])
        variances[is_tested], total_df[is_tested] = moderated
    unique_df, df_indices = np.unique(total_df, return_inverse=True)
    quantiles, count = special.stdtrit(unique_df, 0.975)[df_indices], design.outcome.shape[1]
    # Row k compares class k with the mean of the others; the first class has no coefficient.
    contrasts = np.ones((1, 1)) if count == 1 else (np.eye(count + 1) * (count + 1) - 1)[:, 1:] / count
    effects = np.where(is_tested, contrasts @ fits.coefficients.T, np.nan)
    errors = np.sqrt(np.einsum("ci,fij,cj->cf", contrasts, fits.covariances, contrasts) * variances)
    estimates = np.array([effects, effects - quantiles * errors, effects + quantiles * errors])
    largest, name = np.abs(effects).argmax(axis=0), outcome.wording.effect_column
    by_name, columns = {name: estimates[:, largest, np.arange(len(largest))]}, {}
    if count == 1:
        statistics = effects[0] / errors[0]
        p_values = 2 * special.stdtr(total_df, -np.abs(statistics))
    else:
        columns["class"] = np.where(is_tested, np.array(outcome.classes, dtype=object)[largest], np.nan)
        # The classes "low" and "high" would otherwise take the names of the first interval's columns.
        prefix = f"{name}_class" if {"low", "high"}.intersection(outcome.classes) else name
        by_name |= {f"{prefix}_{label}": estimates[:, code] for code, label in enumerate(outcome.classes)}
        statistics = fits.model_squares / count / variances
        p_values = special.fdtrc(count, total_df, statistics)
    for key, rows in by_name.items():
        columns |= dict(zip((key, f"{key}_low", f"{key}_high"), rows, strict=True))
    return columns | {"statistic": statistics, "p_value": p_values, "mean_expression": fits.means}


def _fit_features(values: np.ndarray, design: Design) -> tuple[_Fits, np.ndarray]:
    """Every feature's fit, and a mask of those that can be tested."""
    squares = np.einsum("ij,ij->j", values, values)
    fits, incomplete = _fit_complete(values, design, squares), np.flatnonzero(np.isnan(squares))
    step = max(1, CHUNK_SIZE // (len(values) * (design.nuisance.shape[1] + design.outcome.shape[1] + 1)))
    for start in range(0, len(incomplete), step):
        indices = incomplete[start : start + step]
        squares[indices] = np.nansum(values[:, indices] ** 2, axis=0)
        for target, result in zip(fits, _fit_incomplete(values[:, indices], design), strict=True):
            target[indices] = result
    # A feature that is constant after adjustment has only rounding error.
    return fits, (fits.residual_df > 0) & (fits.model_squares + fits.residual_squares > 1e-13 * squares)


def moderate_variances(
    variances: np.ndarray, df: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior variances and their degrees of freedom.

    The prior is a scaled inverse chi-squared distribution whose scale is a natural spline in the mean.
    It is fitted by the moments of the log variances.
    """
    floored = np.maximum(variances, 1e-5 * (np.median(variances) or 1.0))
    unique_df, df_indices, df_counts = np.unique(df, return_inverse=True, return_counts=True)
    logs = np.log(floored) - (special.digamma(unique_df / 2) - np.log(unique_df / 2))[df_indices]
    basis = _build_spline_basis(means)
    coefficients, _, rank, _ = np.linalg.lstsq(basis, logs)
    if len(logs) <= rank:
        return floored, df
    trend = basis @ coefficients
    sampling_variance = np.average(special.polygamma(1, unique_df / 2), weights=df_counts)
    excess_variance = np.sum((logs - trend) ** 2) / (len(logs) - rank) - sampling_variance
    if excess_variance <= 0:  # the prior has infinite degrees of freedom
        return np.exp(trend), np.full(len(df), df.sum())
    prior_df = 2 * _invert_trigamma(excess_variance)
    prior_variances = np.exp(trend + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    posterior = (prior_df * prior_variances + df * variances) / (prior_df + df)
    return posterior, np.minimum(prior_df + df, df.sum())


def _build_spline_basis(values: np.ndarray) -> np.ndarray:
    """A natural cubic spline with an intercept and up to four knots at quantiles, as truncated powers."""
    knot_count = 1 + np.searchsorted([3, 6, 30], len(values), side="right")
    scaled = (values - values.min()) / (np.ptp(values) or 1.0)
    knots = np.unique(np.quantile(scaled, np.linspace(0, 1, knot_count)))
    excess = np.maximum(scaled - knots[:-1, None], 0)  # 0 for the last knot, which is the maximum
    powers = excess * excess * excess / (1 - knots[:-1, None])
    return np.vstack([np.ones(len(values)), scaled * (len(knots) > 1), powers[:-1] - powers[-1:]]).T


def _invert_trigamma(value: float) -> float:
    """Newton's method on 1 / trigamma, which is nearly linear."""
    root = 0.5 + 1 / value
    for _ in range(50):
        trigamma = special.polygamma(1, root)
        step = trigamma * (1 - trigamma / value) / special.polygamma(2, root)
        root += step
        if abs(step) < 1e-10 * root:
            break
    return float(root)


def _fit_complete(values: np.ndarray, design: Design, squares: np.ndarray) -> _Fits:
    """Fit all features with one decomposition. A feature with a missing value gets NaN."""
    outcome = center_blocks(design.outcome, np.arange(len(values)), design.blocks)
    basis, triangle = np.linalg.qr(outcome - design.nuisance @ (design.nuisance.T @ outcome))
    projections = np.hstack([basis, design.nuisance]).T @ values
    block_sums = build_indicators(design.blocks) @ values
    block_squares = np.einsum("b,bf,bf->f", 1 / np.bincount(design.blocks), block_sums, block_sums)
    inverse, outcome_projections = np.linalg.inv(triangle), projections[: outcome.shape[1]]
    return _Fits(
        (inverse @ outcome_projections).T,
        np.tile(inverse @ inverse.T, (len(squares), 1, 1)),
        (outcome_projections**2).sum(axis=0),
        np.maximum(squares - block_squares - (projections**2).sum(axis=0), 0),
        np.full(len(squares), float(len(values) - len(block_sums) - len(projections))),
        block_sums.sum(axis=0) / len(values),
    )


def _fit_incomplete(values: np.ndarray, design: Design) -> _Fits:
    """Fit each feature to its observed rows, by sweeping its own cross-product matrix."""
    is_observed, indicators = ~np.isnan(values), build_indicators(design.blocks)
    nuisance_count, block_sizes = design.nuisance.shape[1], indicators @ is_observed
    shared = np.hstack([design.nuisance, design.outcome - design.outcome.mean(axis=0)])
    columns = np.dstack([shared[:, None] * is_observed[..., None], np.nan_to_num(values)])
    block_sums = (indicators @ columns.reshape(len(values), -1)).reshape(-1, *columns.shape[1:])
    columns -= (block_sums / np.maximum(block_sizes, 1)[..., None])[design.blocks] * is_observed[..., None]
    products = columns.transpose(1, 2, 0) @ columns.transpose(1, 0, 2)
    residual_df = is_observed.sum(axis=0) - (block_sizes > 0).sum(axis=0)
    for index, scale in enumerate((shared**2).sum(axis=0)):
        if index == nuisance_count:
            null_squares = products[:, -1, -1].copy()
        row = products[:, index].copy()
        is_independent = row[:, index] > 1e-9 * scale
        # A dependent nuisance column is skipped, and a dependent outcome column is not estimable.
        inverse = 1 / np.where(is_independent, row[:, index], np.inf if index < nuisance_count else np.nan)
        products -= row[:, :, None] * (row * inverse[:, None])[:, None]
        products[:, index] = products[:, :, index] = row * inverse[:, None]
        products[:, index, index] = -inverse
        residual_df -= is_independent
    outcome, residual_squares = slice(nuisance_count, -1), np.maximum(products[:, -1, -1], 0)
    with np.errstate(invalid="ignore"):
        means = block_sums[..., -1].sum(axis=0) / is_observed.sum(axis=0)
    model_squares = np.maximum(null_squares - residual_squares, 0)
    covariances = -products[:, outcome, outcome]
    return _Fits(products[:, outcome, -1], covariances, model_squares, residual_squares, residual_df, means)

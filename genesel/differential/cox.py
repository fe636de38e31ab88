"""A Cox model for each feature, with covariates, strata and Efron's method for tied times."""

import math
from functools import partial

import numpy as np
from scipy import special

from genesel._utils.arrays import get_row_blocks
from genesel._utils.jit import kernel
from genesel._utils.parallel import run_tasks
from genesel.differential.linear import Design

MAX_ITERATIONS = 40
MAX_STANDARDIZED_EFFECT = 15.0  # a larger log hazard ratio per SD means that the likelihood has no maximum


def compute_cox_statistics(values: np.ndarray, design: Design, jobs: int | None) -> dict[str, np.ndarray]:
    """The columns of `differential_expression` for survival, without the FDR."""
    blocks = get_row_blocks(values.T)
    task = partial(_compute_block, values, design)
    results = run_tasks(task, blocks, jobs=jobs, value_count=values.size, label="Cox models")
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


def _compute_block(values: np.ndarray, design: Design, columns: slice) -> dict[str, np.ndarray]:
    time, event = design.outcome.T
    order = np.lexsort((-time, design.blocks))
    features = np.ascontiguousarray(values[order, columns].T)
    with np.errstate(invalid="ignore"):
        counts = np.count_nonzero(~np.isnan(features), axis=1)
        means = np.nansum(features, axis=1) / counts
        features -= means[:, None]
        scales = np.sqrt(np.nansum(features**2, axis=1) / counts)
    scales[~(scales > 1e-9 * np.abs(means))] = np.nan
    features /= scales[:, None]
    inputs = np.column_stack([design.nuisance[order] * np.sqrt(len(order)), np.zeros(len(order))])
    effects, variances = np.full((2, len(features)), np.nan)
    _fit_features(features, inputs, time[order], event[order] > 0, design.blocks[order], effects, variances)
    effects[~((np.abs(effects) < MAX_STANDARDIZED_EFFECT) & (variances > 0) & (variances < 1e4))] = np.nan
    effects, errors = effects / scales, np.sqrt(np.abs(variances)) / scales
    margins = special.ndtri(0.975) * errors
    with np.errstate(over="ignore"):
        return {
            "hazard_ratio": np.exp(effects),
            "hazard_ratio_low": np.exp(effects - margins),
            "hazard_ratio_high": np.exp(effects + margins),
            "statistic": effects / errors,
            "p_value": 2 * special.ndtr(-np.abs(effects / errors)),
            "mean_expression": means,
        }


@kernel
def _fit_features(
    features: np.ndarray,
    inputs: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    strata: np.ndarray,
    effects: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Newton's method with step halving. Each feature in turn fills the last column of `inputs`."""
    size = inputs.shape[1]
    weights, step, system = np.zeros(size), np.zeros(size), np.zeros((size, size + 1))
    for feature in range(len(features)):
        for row in range(len(inputs)):
            inputs[row, size - 1] = features[feature, row]
        weights[:] = 0.0
        best = -np.inf
        for _ in range(MAX_ITERATIONS):
            likelihood = _compute_derivatives(inputs, time, event, strata, weights, system)
            if not likelihood >= best - 1e-9:
                for i in range(size):
                    step[i] /= 2
                    weights[i] -= step[i]
                continue
            _eliminate(system)
            for i in range(size):
                step[i] = system[i, size] / system[i, i]
                weights[i] += step[i]
            if abs(step[size - 1]) < 1e-5 and likelihood - best < 1e-3:
                effects[feature], variances[feature] = weights[size - 1], 1 / system[size - 1, size - 1]
                break
            best = likelihood


@kernel
def _compute_derivatives(
    inputs: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    strata: np.ndarray,
    weights: np.ndarray,
    system: np.ndarray,
) -> float:
    """Return the log partial likelihood, and fill `system` with the information matrix and the gradient.

    Rows are sorted by stratum and descending time. A row whose last input is NaN is skipped.
    """
    row_count, size = inputs.shape
    # Risk-weighted products of (inputs, 1), over the risk set and over the events of the current time.
    at_risk, tied = np.zeros((size + 1, size + 1)), np.zeros((size + 1, size + 1))
    vector, means = np.ones(size + 1), np.zeros(size)
    system[:] = 0.0
    likelihood, tied_count = 0.0, 0
    for row in range(row_count):
        if row and strata[row] != strata[row - 1]:
            at_risk[:] = 0.0
        if not np.isnan(inputs[row, size - 1]):
            score = 0.0
            for i in range(size):
                vector[i] = inputs[row, i]
                score += weights[i] * vector[i]
                system[i, size] += event[row] * vector[i]
            risk = np.exp(score)
            for i in range(size + 1):
                for j in range(i + 1):
                    at_risk[i, j] += risk * vector[i] * vector[j]
                    tied[i, j] += event[row] * risk * vector[i] * vector[j]
            likelihood += event[row] * score
            tied_count += event[row]
        is_last = row == row_count - 1 or time[row + 1] != time[row] or strata[row + 1] != strata[row]
        if is_last and tied_count:
            likelihood -= _add_events(at_risk, tied, tied_count, means, system)
            tied[:] = 0.0
            tied_count = 0
    for i in range(size):
        system[i, i] += 1e-9  # keeps a covariate solvable that is constant in the observed rows
        for j in range(i):
            system[j, i] = system[i, j]
    return likelihood


@kernel
def _add_events(
    at_risk: np.ndarray, tied: np.ndarray, count: int, means: np.ndarray, system: np.ndarray
) -> float:
    """Add the risk sets of `count` tied events to `system`, and return the log of their product."""
    size, log_product = len(means), 0.0
    for rank in range(count):
        fraction = rank / count
        total = at_risk[size, size] - fraction * tied[size, size]
        log_product += math.log(total) if total > 0 else math.inf
        for i in range(size):
            means[i] = (at_risk[size, i] - fraction * tied[size, i]) / total
            system[i, size] -= means[i]
            for j in range(i + 1):
                system[i, j] += (at_risk[i, j] - fraction * tied[i, j]) / total - means[i] * means[j]
    return log_product


@kernel
def _eliminate(system: np.ndarray) -> None:
    """Gauss-Jordan elimination, which leaves a diagonal matrix beside the last column."""
    for pivot in range(len(system)):
        for i in range(len(system)):
            ratio = system[i, pivot] / system[pivot, pivot] * (i != pivot)
            for j in range(pivot, len(system) + 1):
                system[i, j] -= ratio * system[pivot, j]

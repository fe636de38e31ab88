"""An exact linear SVM on the Gram matrix, and recursive feature elimination with warm starts.

The dual is solved by an active-set method. `beta` is alpha * y, and `residual` is y - decision value.
The basis is a set of samples held on the margin, and `inverse` inverts their equations
[[0, 1], [1, gram[basis, basis]]]; `basis[0]` is their number, so that basis and inverse share indices.
Each step solves those equations exactly, so the run time does not depend on the scale of the values.
"""

from typing import NamedTuple

import numpy as np

from genesel._utils.errors import InputError
from genesel._utils.jit import fastmath_kernel

CURVATURE_TOLERANCE = 1e-12  # curvature below this fraction of the Gram matrix's scale is treated as 0
MAX_NEWTON_STEPS = 50
SVM_COST = 1.0  # of the papers' classifier
INITIAL_SAMPLE_COUNT = 400
MAX_SAMPLES = 20_000  # a Gram matrix of 3.2 GB


def check_sample_count(count: int) -> None:
    if count > MAX_SAMPLES:
        raise InputError(f"The SVM takes at most {MAX_SAMPLES:,} training samples, not {count:,}.")


class Dual(NamedTuple):
    gram: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    beta: np.ndarray
    residual: np.ndarray
    basis: np.ndarray
    inverse: np.ndarray
    step: np.ndarray  # work space: the change of the intercept and of the basis
    rhs: np.ndarray  # work space: the right-hand side of the basis's equations
    effect: np.ndarray  # work space: the step's change of each decision value


@fastmath_kernel
def fit_dual(
    gram: np.ndarray, labels: np.ndarray, cost: float, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """Solve from a feasible `start` (zeros will do). Returns alpha * y and the intercept."""
    dual = _create_dual(gram, labels, cost, start)
    _solve_dual(dual)
    beta = dual.beta
    beta[np.abs(beta) < 1e-12 * np.abs(beta).max()] = 0.0
    # The intercept is fixed by the samples on the margin, or else is the middle of its range, as in LIBSVM.
    offsets = dual.y - gram @ beta
    slack = 1e-12 * np.abs(beta).max()
    return beta, (offsets[beta < dual.high - slack].max() + offsets[beta > dual.low + slack].min()) / 2


def fit_squared_hinge(
    gram: np.ndarray, labels: np.ndarray, cost: float, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """The SVM with squared hinge loss, by a damped Newton method that needs no compilation.

    Returns alpha * y and the intercept. The first support set is the nonzero entries of `start`, or all.
    """
    y = 2.0 * labels - 1.0
    support = start != 0 if start.any() else np.ones(len(y), dtype=bool)
    beta, intercept, objective = np.zeros(len(y)), 0.0, np.inf
    for _ in range(MAX_NEWTON_STEPS):
        system = gram[support][:, support]
        system.flat[:: len(system) + 1] += max(0.5 / cost, 1e-12 * system.trace())
        toward_y, toward_one = np.linalg.solve(system, np.array([y[support], np.ones(len(system))]).T).T
        next_beta, next_intercept = np.zeros(len(y)), toward_y.sum() / toward_one.sum()
        next_beta[support] = toward_y - next_intercept * toward_one
        for halving_count in range(30):
            decisions = gram @ next_beta
            losses = np.maximum(1 - y * (decisions + next_intercept), 0.0)
            if halving_count == 0 and np.array_equal(losses > 0, support):
                return next_beta, next_intercept
            if (next_objective := next_beta @ decisions / 2 + cost * losses @ losses) < objective:
                break
            next_beta, next_intercept = (beta + next_beta) / 2, (intercept + next_intercept) / 2
        else:
            break  # no descent within the floating-point precision
        beta, intercept, objective = next_beta, next_intercept, next_objective
        support = losses > 0 if losses.any() else support
    return beta, intercept


@fastmath_kernel
def eliminate_features(genes: np.ndarray, labels: np.ndarray, cost: float) -> np.ndarray:
    """SVM-RFE, one gene for each step, on centred genes x samples. Returns the genes, best first.

    Each step costs O(support vectors x samples), and with many genes every sample is a support vector.
    A weight moves by at most |gene| * |change of beta|, so most steps scan a shortlist only.
    """
    count, n = genes.shape
    norms = np.array([np.sqrt(_dot(genes, g, genes[g])) for g in range(count)])
    dual = _create_dual(genes.T @ genes, labels, cost, np.zeros(n))
    order, remaining = np.empty(count, np.int64), np.arange(count)
    weights, reference_beta = np.zeros(count), np.zeros(n)  # |weights| at that beta; -1 once removed
    shortlist, radius, inner_bound, outer_bound = remaining[:0], 0.0, 0.0, 0.0
    exact_trace = np.trace(dual.gram)
    for remaining_count in range(count, 0, -1):
        tolerance = 10 * _solve_dual(dual)
        distance = np.sqrt(np.sum((dual.beta - reference_beta) ** 2))
        smallest = -1
        if distance < radius:
            # No weight outside the shortlist is below the line from `inner_bound` to `outer_bound`.
            min_weight = inner_bound + (outer_bound - inner_bound) * distance / radius
            smallest = _find_smallest_weight(
                genes, norms, dual.beta, shortlist, weights, distance, min_weight, tolerance
            )
        if smallest < 0:
            remaining = remaining[weights[remaining] >= 0]
            reference_beta = dual.beta.copy()
            for g in remaining:
                weights[g] = abs(_dot(genes, g, reference_beta))
            smallest = _find_smallest_weight(
                genes, norms, reference_beta, remaining, weights, 0.0, np.inf, tolerance
            )
            radius = max(1.5 * distance, 1e-300)
            shortlist, inner_bound, outer_bound = _build_shortlist(remaining, weights, norms, radius, n)
        order[remaining_count - 1], weights[smallest] = smallest, -1.0
        if remaining_count > 1:
            _remove_gene(dual, genes[smallest])
            if np.trace(dual.gram) < exact_trace / 8:  # cancellation has reduced the precision
                rest = genes[remaining[weights[remaining] >= 0]]
                dual = _create_dual(rest.T @ rest, labels, cost, dual.beta)
                exact_trace = np.trace(dual.gram)
    return order


@fastmath_kernel
def _dot(rows: np.ndarray, row: int | np.integer, vector: np.ndarray) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += rows[row, i] * vector[i]
    return total


@fastmath_kernel
def _find_smallest_weight(
    genes: np.ndarray,
    norms: np.ndarray,
    beta: np.ndarray,
    candidates: np.ndarray,
    weights: np.ndarray,
    distance: float,
    min_weight: float,
    tolerance: float,
) -> int:
    """The candidate with the smallest weight up to `min_weight` (the last among ties), or -1."""
    smallest = -1
    for g in candidates:
        if weights[g] >= 0 and (weights[g] - norms[g] * distance - min_weight) * norms[g] <= tolerance:
            weight = abs(_dot(genes, g, beta)) if distance > 0 else weights[g]
            if weight * norms[g] <= tolerance:
                weight = 0.0
            if weight <= min_weight * (1 + 1e-11):
                smallest, min_weight = g, weight
    return smallest


@fastmath_kernel
def _build_shortlist(
    remaining: np.ndarray, weights: np.ndarray, norms: np.ndarray, radius: float, samples: int
) -> tuple[np.ndarray, float, float]:
    """The genes whose weights could be smallest within `radius`, and the others' bounds at 0 and there."""
    size = int(10 * np.sqrt(len(remaining))) + 2 * samples  # a scan then costs about one step's algebra
    if size >= len(remaining):
        return remaining, 1e300, 1e300
    now = weights[remaining]
    bounds = now - radius * norms[remaining]
    outer_bound = np.partition(bounds, size)[size]
    interior = bounds < outer_bound
    return remaining[interior], now[~interior].min() * (1 - 1e-9), outer_bound - abs(outer_bound) * 1e-9


@fastmath_kernel
def _remove_gene(dual: Dual, gene: np.ndarray) -> None:
    gram, basis, step, rhs, size = dual.gram, dual.basis, dual.step, dual.rhs, dual.basis[0]
    weight = 0.0
    for i in range(len(gene)):
        weight += gene[i] * dual.beta[i]
    for i in range(len(gene)):
        dual.residual[i] += weight * gene[i]
    _add_outer(gram, gene, -1.0, len(gene))
    rhs[0] = 0.0
    for a in range(1, size + 1):
        rhs[a] = gene[basis[a]]
    remainder = 1.0 - _apply_inverse(dual)
    if remainder > 1e-4:
        _add_outer(dual.inverse, step, 1 / remainder, size + 1)
    else:  # too few genes remain for the basis to be nonsingular
        _rebuild_basis(dual)


@fastmath_kernel
def _add_outer(matrix: np.ndarray, vector: np.ndarray, factor: float, size: int) -> None:
    for a in range(size):
        scaled = factor * vector[a]
        for b in range(size):
            matrix[a, b] += scaled * vector[b]


@fastmath_kernel
def _apply_inverse(dual: Dual) -> float:
    """step = inverse @ rhs. Returns rhs @ step."""
    inverse, step, rhs, size = dual.inverse, dual.step, dual.rhs, dual.basis[0] + 1
    product = 0.0
    for a in range(size):
        total = 0.0
        for b in range(size):
            total += inverse[a, b] * rhs[b]
        step[a] = total
        product += total * rhs[a]
    return product


@fastmath_kernel
def _create_dual(gram: np.ndarray, labels: np.ndarray, cost: float, start: np.ndarray) -> Dual:
    n, y = len(labels), 2.0 * labels - 1.0
    low, high = np.minimum(cost * y, 0.0), np.maximum(cost * y, 0.0)
    basis, inverse = np.zeros(n + 1, np.int64), np.empty((n + 1, n + 1))
    step, rhs, effect = np.empty(n + 1), np.empty(n + 1), np.empty(n)
    dual = Dual(gram, y, low, high, start.copy(), np.empty(n), basis, inverse, step, rhs, effect)
    _rebuild_basis(dual)
    return dual


@fastmath_kernel
def _rebuild_basis(dual: Dual) -> None:
    """Compute the residuals, the basis and its inverse from beta."""
    for i in range(len(dual.y)):
        dual.residual[i] = dual.y[i] - _dot(dual.gram, i, dual.beta)
    interior = np.flatnonzero((dual.beta > dual.low) & (dual.beta < dual.high))
    _start_basis(dual, interior[0] if len(interior) else 0)
    for sample in interior[1:]:
        curvature = _compute_direction(dual, sample)
        if curvature > 0:
            _add_to_basis(dual, sample, curvature)


@fastmath_kernel
def _start_basis(dual: Dual, sample: int) -> None:
    dual.basis[0], dual.basis[1] = 1, sample
    inverse = dual.inverse
    inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = -dual.gram[sample, sample], 1.0, 1.0, 0.0
    residual = dual.residual
    residual -= residual[sample]


@fastmath_kernel
def _solve_dual(dual: Dual) -> float:
    """Move to the optimum. Returns the tolerance that the residuals meet."""
    beta, residual, basis, rhs = dual.beta, dual.residual, dual.basis, dual.rhs
    scale = 0.0
    for i in range(len(beta)):
        scale += dual.gram[i, i] * abs(beta[i])
    tolerance, failure_count = 1e-10 + 1e-15 * scale, 0
    for iteration in range(1, 2000 * len(beta)):
        if iteration % (20 * len(beta)) == 0:  # cycling caused by rounding errors
            tolerance *= 2
            _rebuild_basis(dual)
        off_margin = 0.0
        for a in range(1, basis[0] + 1):
            rhs[a] = residual[basis[a]]
            off_margin = max(off_margin, abs(rhs[a]))
        if off_margin > tolerance:
            failure_count += 1
            if failure_count % 4 == 0:  # the inverse has drifted, or no closer fit can be represented
                tolerance *= 2
                _rebuild_basis(dual)
                continue
            rhs[0] = -beta.sum()
            _apply_inverse(dual)
            _compute_effect(dual)
            if _take_step(dual, 1.0, 1.0)[1]:
                failure_count -= 1
            continue
        worst, violation, failure_count = -1, tolerance, 0
        for i in range(len(beta)):
            if abs(residual[i]) > violation and beta[i] != (dual.high[i] if residual[i] > 0 else dual.low[i]):
                worst, violation = i, abs(residual[i])
        if worst < 0:
            return tolerance
        _pivot_sample(dual, worst)
    raise ArithmeticError("The SVM did not converge. Check that the features have comparable scales.")


@fastmath_kernel
def _pivot_sample(dual: Dual, sample: int) -> None:
    """Move one sample's beta, with the basis following, until it meets the margin or its bound."""
    sign = 1.0 if dual.residual[sample] > 0 else -1.0
    bound = dual.high[sample] if sign > 0 else dual.low[sample]
    while True:
        curvature = _compute_direction(dual, sample)
        to_bound = abs(bound - dual.beta[sample])
        to_margin = max(sign * dual.residual[sample], 0.0) / curvature if curvature > 0 else np.inf
        length, blocked = _take_step(dual, -sign, min(to_bound, to_margin), sample)
        dual.beta[sample] += sign * length
        if not blocked:
            if to_margin < to_bound:
                _add_to_basis(dual, sample, curvature)
            else:
                dual.beta[sample] = bound
            return
        if dual.basis[0] == 0:
            _start_basis(dual, sample)
            return


@fastmath_kernel
def _compute_direction(dual: Dual, sample: int) -> float:
    """Find the basis's step that compensates a unit change of a sample. Returns the curvature along it."""
    gram, basis, step, rhs, effect = dual.gram, dual.basis, dual.step, dual.rhs, dual.effect
    rhs[0] = 1.0
    for a in range(1, basis[0] + 1):
        rhs[a] = gram[sample, basis[a]]
    _apply_inverse(dual)
    _compute_effect(dual)
    for i in range(len(effect)):
        effect[i] -= gram[sample, i]
    curvature, scale = -effect[sample], gram[sample, sample]
    for a in range(1, basis[0] + 1):  # this term cancels the inverse's own error
        curvature += step[a] * effect[basis[a]]
        scale += step[a] ** 2 * gram[basis[a], basis[a]]
    return curvature if curvature > CURVATURE_TOLERANCE * scale else 0.0


@fastmath_kernel
def _compute_effect(dual: Dual) -> None:
    gram, basis, step, effect = dual.gram, dual.basis, dual.step, dual.effect
    effect[:] = step[0]
    for a in range(1, basis[0] + 1):
        row, amount = basis[a], step[a]
        for i in range(len(effect)):
            effect[i] += amount * gram[row, i]


@fastmath_kernel
def _take_step(dual: Dual, sign: float, length: float, entering: int = -1) -> tuple[float, bool]:
    """Take the step, or as much of it as the bounds allow; a sample that blocks it leaves the basis."""
    beta, basis, step, size = dual.beta, dual.basis, dual.step, dual.basis[0]
    blocker, stop = 0, 0.0
    for a in range(1, size + 1 if size > 1 or entering >= 0 else 0):
        rate = sign * step[a]
        bound = dual.high[basis[a]] if rate > 0 else dual.low[basis[a]]
        slack = abs(bound - beta[basis[a]])
        if slack < length * abs(rate) and (entering < 0 or abs(rate) > 1e-10):
            blocker, stop, length = a, bound, slack / abs(rate)
    for a in range(1, size + 1):
        i = basis[a]
        beta[i] = (
            stop if a == blocker else min(max(beta[i] + sign * length * step[a], dual.low[i]), dual.high[i])
        )
    for i in range(len(beta)):
        dual.residual[i] -= sign * length * dual.effect[i]
    if blocker:
        _remove_from_basis(dual, blocker)
    return length, blocker > 0


@fastmath_kernel
def _add_to_basis(dual: Dual, sample: int, curvature: float) -> None:
    index = dual.basis[0] = dual.basis[0] + 1
    dual.basis[index], dual.step[index] = sample, -1.0
    dual.inverse[index, : index + 1] = dual.inverse[: index + 1, index] = 0.0
    _add_outer(dual.inverse, dual.step, 1 / curvature, index + 1)


@fastmath_kernel
def _remove_from_basis(dual: Dual, index: int) -> None:
    inverse, last = dual.inverse, dual.basis[0]
    if last > 1:
        _add_outer(inverse, inverse[index, : last + 1].copy(), -1 / inverse[index, index], last + 1)
        for a in range(last + 1):  # move the last basis element to the free index
            inverse[index, a] = inverse[a, index] = inverse[last, a]
        inverse[index, index] = inverse[last, last]
    dual.basis[index], dual.basis[0] = dual.basis[last], last - 1


def fit_svm(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """A linear SVM with C=1 on unscaled genes. Returns weights and intercept."""
    check_sample_count(len(y))
    means = X.mean(axis=0)
    centered = X - means
    if len(y) < max(INITIAL_SAMPLE_COUNT, X.shape[1]) * 3:
        beta, intercept = fit_dual(centered @ centered.T, y, SVM_COST, np.zeros(len(y)))
        weights = beta @ centered
        return weights, intercept - means @ weights
    # Working-set method: solve for a subset, then add the samples that violate the margin.
    beta, working = np.zeros(len(y)), np.zeros(len(y), dtype=bool)
    added = np.r_[y.argmin(), y.argmax(), 0 : len(y) : len(y) // INITIAL_SAMPLE_COUNT]
    while len(added):
        working[added] = True
        part = centered[working]
        beta[working], intercept = fit_dual(part @ part.T, y[working], SVM_COST, beta[working])
        weights = beta @ centered
        added = np.flatnonzero(~working & ((2 * y - 1) * (centered @ weights + intercept) < 1))
    return weights, intercept - means @ weights

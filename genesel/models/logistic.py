"""Ridge logistic regression with balanced classes: binary and multinomial."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from genesel._utils.jit import fastmath_kernel
from genesel.models.solver import MAX_ITERATIONS, TOLERANCE, LinearModel, fit_penalized, minimize_loss

PENALTY = 10.0  # scikit-learn's alpha
MAX_COMPILED_COST = 1_000_000  # samples x inputs squared
ABSENT_CLASS_SCORE = -10.0  # of a class without training samples, which is never called


def fit_logistic(inputs: np.ndarray, y: np.ndarray, covariate_count: int = 0) -> LinearModel:
    """The log odds of class 1."""
    sizes = np.bincount(y, minlength=2)
    if not sizes.all():
        return LinearModel(np.zeros(inputs.shape[1]), ABSENT_CLASS_SCORE * (-1 if sizes[1] else 1))
    minimize = partial(_minimize_binary_loss, 1.0 - 2 * y, (len(y) / 2 / sizes)[y])
    return fit_penalized(inputs, minimize, PENALTY, covariate_count)


def _minimize_binary_loss(
    signs: np.ndarray, weights: np.ndarray, design: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """A small problem, as in each fold, is solved in one compiled call, and a large one through BLAS."""
    terms, size = np.zeros((3, len(signs))), len(penalties)
    if design.size * size <= MAX_COMPILED_COST:
        vectors, columns = np.zeros((2, size)), np.array(design.T, order="C")
        _run_newton(columns, signs, weights, penalties, terms, np.empty((size, size)), vectors)
        return vectors[0]

    def compute_loss(scores: np.ndarray) -> tuple[float, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        terms[0] = scores
        value = _compute_loss(signs, weights, terms)
        return value, terms[1], lambda design: design.T * terms[2] @ design

    return minimize_loss(compute_loss, design, penalties)


@fastmath_kernel
def _compute_loss(signs: np.ndarray, weights: np.ndarray, terms: np.ndarray) -> float:
    """The loss of the scores in `terms[0]`. Its first and second derivatives fill the other two rows."""
    value = 0.0
    for i in range(len(signs)):
        margin = signs[i] * terms[0, i]
        odds = math.exp(-margin if margin > 0 else margin)
        error = (1.0 if margin > 0 else odds) / (1.0 + odds)
        value += weights[i] * (math.log1p(odds) + (margin if margin > 0 else 0.0))
        terms[1, i], terms[2, i] = weights[i] * signs[i] * error, weights[i] * error * (1.0 - error)
    return value


@fastmath_kernel
def _run_newton(
    columns: np.ndarray,
    signs: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    terms: np.ndarray,
    factor: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """The iteration of `minimize_loss`, by Cholesky factorisation. `vectors[0]` receives the solution."""
    size, sample_count, best = len(penalties), len(signs), np.inf
    for _ in range(MAX_ITERATIONS):
        value = 0.0
        for j in range(size):
            coefficient = vectors[0, j]
            value += penalties[j] * coefficient * coefficient / 2
            for i in range(sample_count):
                terms[0, i] = coefficient * columns[j, i] + (terms[0, i] if j else 0.0)
        value += _compute_loss(signs, weights, terms)
        if value > best:  # the step overshot
            for j in range(size):
                vectors[1, j] /= 2
                vectors[0, j] += vectors[1, j]
            continue
        best = value
        if _take_newton_step(columns, penalties, terms, factor, vectors) < TOLERANCE:
            break


@fastmath_kernel
def _take_newton_step(
    columns: np.ndarray, penalties: np.ndarray, terms: np.ndarray, factor: np.ndarray, vectors: np.ndarray
) -> float:
    """Subtract the step, which stays in `vectors[1]`, from `vectors[0]`. Returns the Newton decrement."""
    (size, sample_count), decrement = columns.shape, 0.0
    for j in range(size):  # row j of the Hessian's factor, and of the forward substitution
        gradient = penalties[j] * vectors[0, j]
        for i in range(sample_count):
            gradient += terms[1, i] * columns[j, i]
            terms[0, i] = terms[2, i] * columns[j, i]
        for k in range(j + 1):
            entry = penalties[j] if k == j else 0.0
            for i in range(sample_count):
                entry += terms[0, i] * columns[k, i]
            for m in range(k):
                entry -= factor[j, m] * factor[k, m]
            factor[j, k] = entry * factor[k, k] if k < j else 1 / math.sqrt(entry)  # an inverse diagonal
            gradient -= factor[j, k] * vectors[1, k] if k < j else 0.0
        vectors[1, j] = gradient * factor[j, j]
        decrement += vectors[1, j] * vectors[1, j]
    for j in range(size - 1, -1, -1):
        vectors[1, j] *= factor[j, j]
        vectors[0, j] -= vectors[1, j]
        for k in range(j):
            vectors[1, k] -= factor[j, k] * vectors[1, j]
    return decrement


def fit_multinomial(
    inputs: np.ndarray, y: np.ndarray, class_count: int, covariate_count: int = 0
) -> LinearModel:
    """One score for each class; their softmax is the probability."""
    sizes = np.bincount(y, minlength=class_count)
    present = np.flatnonzero(sizes)
    weights, indicators = len(y) / len(present) / sizes[y], present[:, None] == y
    targets, roots, diagonal = indicators * weights, np.sqrt(weights), np.arange(len(present))

    def compute_loss(scores: np.ndarray) -> tuple[float, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        scores = scores - scores.max(axis=0)
        probabilities = np.exp(scores)
        totals = probabilities.sum(axis=0)
        probabilities /= totals

        def compute_hessian(design: np.ndarray) -> np.ndarray:
            weighted = np.multiply(design.T, roots, order="C")
            products = (probabilities[:, None] * weighted).reshape(-1, len(y))
            hessian = -(products @ products.T)
            block_shape = (len(present), len(weighted))
            blocks = (products @ weighted.T).reshape(*block_shape, -1)
            hessian.reshape(block_shape * 2)[diagonal, :, diagonal] += blocks
            return hessian

        value = weights @ np.log(totals) - np.vdot(targets, scores)
        return value, probabilities * weights - targets, compute_hessian

    minimize = partial(minimize_loss, compute_loss, shape=(len(present),))
    model = fit_penalized(inputs, minimize, PENALTY, covariate_count)
    coefficients = np.zeros((inputs.shape[1], class_count))
    intercepts = np.full(class_count, ABSENT_CLASS_SCORE)
    coefficients[:, present], intercepts[present] = model.weights, model.intercept
    return LinearModel(coefficients, intercepts)

"""Ridge fits on standardised inputs: of least squares in closed form, and of any smooth convex loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genesel._utils.arrays import center_blocks

# Scores to the loss, its gradient by score, and a function from the design matrix to the Hessian by weight.
type Loss = Callable[[np.ndarray], tuple[float, np.ndarray, Callable[[np.ndarray], np.ndarray]]]
# The design matrix and its columns' penalties to the weights.
type Minimizer = Callable[[np.ndarray, np.ndarray], np.ndarray]
COVARIATE_PENALTY = 0.1  # keeps weights finite under separation or collinearity
INTERCEPT_PENALTY = 1e-8  # identifies the intercepts that a loss does not depend on
MAX_NEWTON_PARAMETERS = 800
MIN_REMOVED_COLUMNS = 40  # fewer do not justify an eigendecomposition
MAX_ITERATIONS = 200
TOLERANCE = 1e-7  # of the Newton decrement; the last step squares the error once more
# In units of the gene count. Genes that were selected on these samples bias the leave-one-out error
# toward small penalties, so the grid has a floor.
PENALTY_GRID = np.geomspace(0.25, 1024, 13)


@dataclass(frozen=True)
class LinearModel:
    """Weights on unscaled inputs: a vector, or inputs x classes for a multinomial model."""

    weights: np.ndarray
    intercept: float | np.ndarray

    def compute_scores(self, inputs: np.ndarray) -> np.ndarray:
        """The linear predictor of each row. Unlike BLAS, einsum rounds a row the same in any batch."""
        return np.einsum("ij,j...->i...", np.ascontiguousarray(inputs), self.weights) + self.intercept


def standardize_columns(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The standardised columns, their means, and 1 / SD (0 for a constant column)."""
    means = inputs.sum(axis=0, dtype=float) / len(inputs)
    centered = inputs - means
    deviations = np.sqrt(np.einsum("ij,ij->j", centered, centered) / len(inputs))
    scales = 1 / np.where(deviations > 1e-12 * np.abs(means), deviations, np.inf)
    centered *= scales
    return centered, means, scales


def project_on_samples(genes: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Principal components if the genes far outnumber the samples, and a map back to gene weights.

    Ridge weights lie in the span of the samples, so the solution is the same.
    """
    if genes.shape[1] < len(genes) + MIN_REMOVED_COLUMNS:
        return genes, lambda weights: weights
    eigenvalues, vectors = np.linalg.eigh(genes @ genes.T)
    is_spanned = eigenvalues > 1e-10 * eigenvalues[-1]
    vectors, lengths = vectors[:, is_spanned], np.sqrt(eigenvalues[is_spanned])
    return vectors * lengths, lambda weights: weights / lengths @ vectors.T @ genes


def fit_penalized(
    inputs: np.ndarray, minimize: Minimizer, penalty: float, covariate_count: int = 0
) -> LinearModel:
    """Minimise a loss + penalty x |standardised gene weights|^2 / 2."""
    scaled, means, scales = standardize_columns(inputs)
    gene_count = inputs.shape[1] - covariate_count
    components, to_gene_weights = project_on_samples(scaled[:, :gene_count])
    rank = components.shape[1]
    design = np.concatenate([components, scaled[:, gene_count:], np.ones((len(inputs), 1))], axis=1)
    penalties = np.array(
        [penalty] * rank + [COVARIATE_PENALTY] * covariate_count + [INTERCEPT_PENALTY], float
    )
    solution = minimize(design, penalties)
    weights = (
        np.concatenate([to_gene_weights(solution[..., :rank]), solution[..., rank:-1]], axis=-1) * scales
    )
    return LinearModel(weights.T, solution[..., -1] - weights @ means)


def minimize_loss(
    loss: Loss, design: np.ndarray, penalties: np.ndarray, shape: tuple[int, ...] = ()
) -> np.ndarray:
    """The penalised weights, `shape` x columns, by Newton's method, or by L-BFGS if they are many."""
    weights = step = np.zeros((*shape, design.shape[1]))
    if weights.size > MAX_NEWTON_PARAMETERS:
        return _minimize_by_lbfgs(loss, design, penalties, weights)
    penalty_hessian, best = np.diag((weights + penalties).ravel()), np.inf
    for _ in range(MAX_ITERATIONS):
        value, score_gradient, compute_hessian = loss(weights @ design.T)
        shrinkage = penalties * weights
        value += np.vdot(shrinkage, weights) / 2
        if value <= best:
            gradient, best = (score_gradient @ design + shrinkage).ravel(), value
            step = np.linalg.solve(compute_hessian(design) + penalty_hessian, gradient).reshape(step.shape)
            weights = weights - step
            if np.vdot(step, gradient) < TOLERANCE:
                break
        else:  # the step overshot
            step = step / 2
            weights = weights + step
    return weights


def _minimize_by_lbfgs(
    loss: Loss, design: np.ndarray, penalties: np.ndarray, start: np.ndarray
) -> np.ndarray:
    from scipy.optimize import minimize

    preconditioner = (np.einsum("ij,ij->j", design, design) / 20 + penalties) ** -0.5

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = parameters.reshape(start.shape) * preconditioner
        value, score_gradient, _ = loss(weights @ design.T)
        gradient = (score_gradient @ design + penalties * weights) * preconditioner
        return value + np.vdot(penalties * weights, weights) / 2, gradient.ravel()

    result = minimize(compute_objective, start.ravel(), jac=True, method="L-BFGS-B", tol=1e-12)
    return result.x.reshape(start.shape) * preconditioner


def fit_ridge(inputs: np.ndarray, y: np.ndarray, covariate_count: int = 0) -> LinearModel:
    """Regress the covariates out, then solve for every penalty with one singular value decomposition."""
    scaled, means, scales = standardize_columns(inputs)
    gene_count = inputs.shape[1] - covariate_count
    genes, fixed = scaled[:, :gene_count], np.column_stack([scaled[:, gene_count:], np.ones(len(y))])
    fixed_penalties = np.diag([COVARIATE_PENALTY] * covariate_count + [INTERCEPT_PENALTY])
    projection = np.linalg.solve(fixed.T @ fixed + fixed_penalties, fixed.T)
    centered = y - y.mean()
    residuals = centered - fixed @ (projection @ centered)
    reduced, to_gene_weights = project_on_samples(genes - fixed @ (projection @ genes))
    left, singular, right = np.linalg.svd(reduced, full_matrices=False)
    components = residuals @ left
    denominators = singular**2 + max(gene_count, 1) * PENALTY_GRID[:, None]
    shrinkage = singular**2 / denominators
    leverages = shrinkage @ left.T**2 + np.einsum("ij,ji->i", fixed, projection)
    errors = (residuals - shrinkage * components @ left.T) / np.maximum(1 - leverages, 1e-8)
    best = (errors**2).sum(axis=1).argmin()
    gene_weights = to_gene_weights(singular * components / denominators[best] @ right)
    fixed_weights = projection @ (centered - genes @ gene_weights)
    weights = np.concatenate([gene_weights, fixed_weights[:-1]]) * scales
    return LinearModel(weights, y.mean() + fixed_weights[-1] - means @ weights)


def regress_out(
    values: np.ndarray, design: np.ndarray | None, blocks: np.ndarray | None = None
) -> np.ndarray:
    """Each column's least-squares residuals on `design`, of any rank, and an intercept for each block."""
    rows = np.arange(len(values))
    residuals = values - values.mean(axis=0) if blocks is None else center_blocks(values, rows, blocks)
    if design is not None and design.size:
        scaled = standardize_columns(design if blocks is None else center_blocks(design, rows, blocks))[0]
        residuals -= scaled @ np.linalg.lstsq(scaled, residuals, rcond=1e-9)[0]
    return residuals

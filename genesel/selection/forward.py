"""The multivariate step of `stable`: forward selection, and the criterion that decides when to use it."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from genesel._utils.arrays import compute_ratio
from genesel.selection.statistics import compute_median, partition_squares
from genesel.selection.training import NO_FEATURES, Ranking, TrainingData, find_first_maximum

POOL_SIZE = 1000
MAX_SHRINKAGE = 0.5  # in median standard deviations
CORRELATION_WEIGHT = 0.5  # the factor by which correlations are shrunk
TESTED_STEPS = 15
MIN_FIRST_DEVIANCE = 1.2  # in penalties of one step; permuted outcomes rarely reach it
MAX_FAILED_STEPS = 2  # the test ends this many steps after the last significant one
SAMPLES_PER_STEP = 5  # limits the tested steps in a small study
MIN_REPLACEMENT_MARGIN = 2.5  # in penalties of one step
MIN_R2_GAIN = 0.1


def select_forward(data: TrainingData, panel: np.ndarray, shrinkage: float, depth: int) -> np.ndarray:
    """The genes to put before the univariate `panel`: none, the significant steps, or `depth` steps.

    A step is significant by the extended BIC: it must lower the deviance by 2 log(number of genes), which is
    about what the best of that many random genes does. The significant steps are used if they fit the
    residuals better than the summed `panel`, and replace it if they fit much better.
    """
    degrees = data.degrees_of_freedom
    penalty, step_count = 2 * np.log(data.usable.sum()), min(TESTED_STEPS, degrees // SAMPLES_PER_STEP)
    target = compute_ratio(data.residuals[0], np.linalg.norm(data.residuals[0]))
    if step_count < 2 or len(panel) < 2:
        return NO_FEATURES
    columns = data.columns(panel[:TESTED_STEPS])
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    correlations = columns @ target
    if degrees * _compute_deviance(np.abs(correlations).max()) < MIN_FIRST_DEVIANCE * penalty:
        return NO_FEATURES  # no clear marker; this exit keeps permutations fast
    summed = np.sign(correlations) @ columns
    panel_deviance = _compute_deviance(summed @ target / np.linalg.norm(summed))
    path = _generate_path(data, target, min(shrinkage, MAX_SHRINKAGE))
    genes, deviances = _test_steps(data, islice(path, step_count), target, penalty)
    count = int(np.argmax(deviances - penalty * np.arange(1, len(genes) + 1))) + 1
    margin = (deviances[count - 1] - degrees * panel_deviance) / penalty
    if count < 2 or margin <= 0:
        return NO_FEATURES
    r2_gain = np.exp(-panel_deviance) - np.exp(-deviances[count - 1] / degrees)
    if margin > MIN_REPLACEMENT_MARGIN and r2_gain > MIN_R2_GAIN:
        return np.append(genes, np.fromiter(islice(path, max(depth - len(genes), 0)), np.int64))
    return genes[:count]


def _test_steps(
    data: TrainingData, path: Iterator[int], target: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """The first genes of `path`, and the cumulative decrease in deviance of their fit to `target`."""
    genes, deviances, basis = list[int](), [0.0], np.empty((0, len(target)))
    residual, best_count = target.copy(), 0
    for gene in path:
        axis = data.columns(np.array([gene]))[0] - data.totals[0][gene]
        axis -= (basis @ axis) @ basis
        deviance = 0.0
        if (square := axis @ axis) > 1e-10 * data.totals[1][gene] and residual @ residual > 1e-10:
            axis /= np.sqrt(square)
            deviance = _compute_deviance(axis @ residual / np.sqrt(residual @ residual))
            residual -= (axis @ residual) * axis
            basis = np.concatenate([basis, axis[None]])
        deviances.append(deviances[-1] + deviance * (data.degrees_of_freedom - len(genes)))
        genes.append(gene)
        if deviances[-1] - deviances[best_count] > penalty * (len(genes) - best_count):
            best_count = len(genes)
        if len(genes) >= best_count + MAX_FAILED_STEPS:
            break
    return np.array(genes, dtype=np.int64), np.array(deviances[1:])


def _compute_deviance(correlation: float) -> float:
    """The decrease in deviance for each degree of freedom."""
    return -float(np.log(max(1 - correlation**2, 1e-10)))


def compute_unit_noise(data: TrainingData, genes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Samples x genes: the residuals of each gene on the unit vector `target`, scaled to norm 1."""
    noise = data.take_values(genes)
    noise -= data.totals[0][genes]
    noise -= target[:, None] * (target @ noise)
    squares = np.einsum("ig,ig->g", noise, noise)
    noise *= compute_ratio(1.0 * (squares > 1e-12 * data.totals[1][genes]), np.sqrt(squares))
    return noise


def _generate_path(data: TrainingData, target: np.ndarray, shrinkage: float) -> Iterator[int]:
    """Yield the gene that most increases the Mahalanobis distance (a pivoted Cholesky factorisation)."""
    explained, unexplained, _ = partition_squares(data)
    errors = np.sqrt(unexplained)
    errors += max(shrinkage, 1e-6) * compute_median(errors[data.usable]) + 1e-9 * np.sqrt(explained)
    scores = compute_ratio(np.sqrt(explained), errors)
    pool = Ranking(data, scores, (scores,)).top(min(POOL_SIZE, int(data.usable.sum())))
    # Gathering in memory order is faster. A gene's dot product with any noise equals that of its own noise.
    order = np.argsort(pool)
    values, inverse = data.take_values(pool[order]), np.argsort(order)
    scales = CORRELATION_WEIGHT * compute_ratio(1.0 * (unexplained[pool] > 0), np.sqrt(unexplained[pool]))
    effects, variances = scores[pool] * np.sign(data.cross_products[0, pool]), np.ones(len(pool))
    factor, selected = np.empty((0, len(pool))), list[int]()
    for _ in pool:
        gains = effects**2 / variances
        gains[selected] = -np.inf
        selected.append(best := find_first_maximum(gains))
        yield int(pool[best])
        deviation = np.sqrt(variances[best])
        noise = compute_unit_noise(data, pool[best : best + 1], target)[:, 0]
        row = ((noise @ values)[inverse] * scales - factor[:, best] @ factor) / deviation
        row[selected] = 0.0
        effects -= row * (effects[best] / deviation)
        variances -= row**2
        factor = np.concatenate([factor, row[None]])

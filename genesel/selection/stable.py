"""The default selector: a t score with learnt shrinkage, and a greedy panel from its shortlist."""

import numpy as np

from genesel._utils.arrays import compute_ratio, make_read_only
from genesel._utils.jit import kernel, vector_range
from genesel.selection import forward
from genesel.selection.moments import Moments, compute_class_moments
from genesel.selection.statistics import compute_median, partition_squares
from genesel.selection.training import (
    NO_FEATURES,
    TIE_TOLERANCE,
    Ranker,
    Ranking,
    TrainingData,
    find_first_maximum,
)

SHORTLIST_SIZE = 100
PAIR_SHORTLIST_SIZE = 30
MAX_NULL_T = 4.0  # about the largest t among thousands of genes without a signal
PERCENTILE_RANGE = (0.55, 0.75)  # the shrinkage grows from 0 to its maximum over these variance percentiles
MODERATE_PERCENTILE_RANGE = (0.4, 0.6)  # beyond two classes, a moderate shrinkage grows over these
MARKER_COUNT_RANGE = (50, 100)  # of genes beyond MAX_NULL_T; the minimum shrinkage grows to 1 over these
MIN_VARIANCE_RATIO = 1.5  # of the quartiles; with less, the genes were standardised and have no fold change
MAX_SHRINKAGE = 10.0  # in median standard errors
WINSOR_LIMIT = 1.5  # in root mean square distances from the midpoint of the class means
CORRELATION_WEIGHT = 0.07  # shrinks the correlations; more gained little accuracy and cost replicability
POOLING_SAMPLES = 40  # a class of this size gets half of its own variance, and half of the pooled one


class StableRanker(Ranker):
    """Genes that predict well and replicate in other samples, for every outcome.

    A t statistic predicts well but its lists vary; fold change replicates but can predict badly. The score,
    |effect| / (standard error + shrinkage x median standard error), lies between them. The shrinkage is near
    0 unless the best genes are many or the more variable ones, so genes must share a unit.

    The best 100 are then ordered greedily, for a high summed score over its summed noise; several classes
    favour the pairs that are least separated so far, and survival keeps the score's order. Except with
    several classes, forward selection adds genes that cancel noise, where the extended BIC supports that.
    Such genes replicate less. A longer list begins with the shorter one. A fitted selector has `shrinkage_`,
    and `n_multivariate_` from forward selection.
    """

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        if not data.usable.any():
            scores = np.zeros(len(data.usable))
            return Ranking(data, scores, (scores,), details={"shrinkage": 0.0, "n_multivariate": 0})
        depth = min(depth, SHORTLIST_SIZE)
        rank = _rank_two_classes if data.is_binary else _rank_by_residuals
        ranking, shrinkage = rank(data, max(depth, forward.TESTED_STEPS))
        leading = NO_FEATURES
        if len(data.residuals) == 1:
            leading = forward.select_forward(data, ranking.head, shrinkage, depth)
        if len(leading):
            ranking.head = np.concatenate([leading, ranking.head[~np.isin(ranking.head, leading)]])
        ranking.required = leading
        ranking.details = {"shrinkage": shrinkage, "n_multivariate": min(len(leading), depth)}
        return ranking


def _rank_two_classes(data: TrainingData, depth: int) -> tuple[Ranking, float]:
    moments = data.moments
    effects = np.abs(moments.difference)
    errors, squares = _compute_errors(moments, 0.0)
    percentile = _compute_variance_percentile(data, effects, errors, squares)
    ramp = float(np.interp(percentile, PERCENTILE_RANGE, (0, 1)))
    # Without shrinkage, a small class's own variance is too noisy to divide by.
    pooling = float((1 - ramp) * POOLING_SAMPLES / (POOLING_SAMPLES + moments.sizes.min()))
    errors = _compute_errors(moments, pooling)[0] if pooling else errors
    shrinkage = max(MAX_SHRINKAGE * ramp**2, _compute_min_shrinkage(data, effects, errors))
    offset = shrinkage * compute_median(errors[data.usable]) if shrinkage else 0.0
    scores = compute_ratio(effects, errors + offset)
    shortlist = _get_shortlist(data, scores, effects)
    values = _winsorize_features(data, shortlist)
    clipped = compute_class_moments(make_read_only(values), np.arange(len(values)), data.y)
    clipped_scores = compute_ratio(clipped.difference, _compute_errors(clipped, pooling)[0] + offset)
    head = shortlist[_select_greedily(clipped_scores, values - clipped.means[data.y], depth)]
    return Ranking(data, scores, (scores, effects), head=head), shrinkage


def _compute_min_shrinkage(data: TrainingData, effects: np.ndarray, errors: np.ndarray) -> float:
    """Among many sure markers, shrinkage costs no accuracy, and decides more consistently than t does."""
    marker_count = np.count_nonzero((effects > MAX_NULL_T * errors) & data.usable)
    if marker_count <= MARKER_COUNT_RANGE[0]:
        return 0.0
    lower, upper = np.quantile(data.totals[1][data.usable], [0.25, 0.75])
    return float(np.interp(marker_count, MARKER_COUNT_RANGE, (0, upper > MIN_VARIANCE_RATIO * lower)))


def _rank_by_residuals(data: TrainingData, depth: int) -> tuple[Ranking, float]:
    explained, unexplained, rank = partition_squares(data)
    effects, variances = np.sqrt(explained), unexplained / max(data.degrees_of_freedom - rank, 1)
    errors = np.sqrt(variances)
    squares = unexplained + np.minimum(explained, (MAX_NULL_T**2 + rank - 1) * variances)
    percentile = _compute_variance_percentile(data, effects, errors, squares)
    ramp = float(np.interp(percentile, PERCENTILE_RANGE, (0, 1)))
    moderate_ramp = float(np.interp(percentile, MODERATE_PERCENTILE_RANGE, (0, 1)))
    shrinkage = max(moderate_ramp, MAX_SHRINKAGE * ramp**2)
    kind = data.outcome.kind
    if kind != "continuous":  # more would discard the markers of similar classes, and weak ones
        shrinkage = 0.5 + 1.5 * moderate_ramp
    offset = shrinkage * compute_median(errors[data.usable])
    scores = compute_ratio(effects, errors + offset)
    shortlist = _get_shortlist(data, scores, effects)
    if kind == "multiclass":
        head = _separate_class_pairs(data, shortlist, errors + offset, depth)
    elif kind == "survival":  # the signal is weak, so uncorrelated genes are mostly chance findings
        head = shortlist
    else:
        target = compute_ratio(data.residuals[0], np.linalg.norm(data.residuals[0]))
        noise = forward.compute_unit_noise(data, shortlist, target)
        noise *= np.sign(data.cross_products[0, shortlist])
        head = shortlist[_select_greedily(scores[shortlist], noise, depth)]
    return Ranking(data, scores, (scores, effects), head=head), shrinkage


def _separate_class_pairs(
    data: TrainingData, shortlist: np.ndarray, scales: np.ndarray, depth: int
) -> np.ndarray:
    """Add genes so as to maximise the product over class pairs of 1 + the pair's summed squared effects."""
    sizes = np.bincount(data.y, minlength=len(data.residuals))
    scales = scales + 1e-6 * np.sqrt(data.totals[1] / len(data.rows))  # keeps the effects finite
    effects = compute_ratio(data.cross_products[sizes > 0] / sizes[sizes > 0, None], scales)
    effects *= data.usable
    is_candidate, cutoff_index = np.zeros(len(scales), dtype=bool), -min(PAIR_SHORTLIST_SIZE, len(scales))
    is_candidate[shortlist] = True
    for code in range(1, len(effects)):
        contrasts = np.abs(effects[:code] - effects[code])
        cutoffs = np.partition(contrasts, cutoff_index)[:, cutoff_index, None]
        is_candidate |= (contrasts > cutoffs * (1 - TIE_TOLERANCE)).any(axis=0)
    genes = data.sort_by_id(np.flatnonzero(is_candidate))
    first, second = np.triu_indices(len(effects), 1)
    separations = (effects[:, genes][first] - effects[:, genes][second]) ** 2
    totals, selected = np.ones((len(first), 1)), list[int]()
    for _ in range(min(depth, len(genes))):
        objectives = np.log(totals + separations).sum(axis=0)
        objectives[selected] = -np.inf
        selected.append(find_first_maximum(objectives))
        totals += separations[:, selected[-1], None]
    return genes[selected]


def _get_shortlist(data: TrainingData, scores: np.ndarray, effects: np.ndarray) -> np.ndarray:
    best = Ranking(data, scores, (scores, effects)).top(SHORTLIST_SIZE)
    return best[data.usable[best]]


def _compute_variance_percentile(
    data: TrainingData, effects: np.ndarray, errors: np.ndarray, squares: np.ndarray
) -> float:
    """The mean percentile of `squares` among the genes with the best t: 0.5 if variance is uninformative."""
    best = squares[_get_shortlist(data, compute_ratio(effects, errors), effects)]
    ordered = np.sort(squares[data.usable])
    ranks = ordered.searchsorted(best * (1 - TIE_TOLERANCE))
    ranks += ordered.searchsorted(best * (1 + TIE_TOLERANCE), "right")
    weights = 1 / (5 + np.arange(len(best)))
    return float(ranks @ weights / (2 * len(ordered) * weights.sum()))


def _compute_errors(moments: Moments, pooling: float) -> tuple[np.ndarray, np.ndarray]:
    """Standard errors, from Welch's (`pooling` 0) to Student's (1), and sums of squares over both classes.

    A sum within the classes would be small for any gene that has a high t by chance, and the total sum
    would be large for any true marker. So the class difference counts only up to `MAX_NULL_T`.
    """
    sizes, _, variances, difference = moments
    degrees = max(sizes.sum() - 2.0, 1.0)
    weights = (1 - pooling) / sizes + pooling * (sizes - 1) * (1 / sizes).sum() / degrees
    errors, squares = np.empty((2, len(difference)))
    _fill_errors(sizes, variances, difference, weights, MAX_NULL_T**2 / degrees, errors, squares)
    return errors, squares


@kernel
def _fill_errors(
    sizes: np.ndarray,
    variances: np.ndarray,
    difference: np.ndarray,
    weights: np.ndarray,
    max_ratio: float,
    errors: np.ndarray,
    squares: np.ndarray,
) -> None:
    n0, n1, w0, w1 = sizes[0] * 1.0, sizes[1] * 1.0, weights[0], weights[1]
    for g in vector_range(len(errors)):
        errors[g] = np.sqrt(w0 * variances[0, g] + w1 * variances[1, g])
        within = (n0 - 1) * variances[0, g] + (n1 - 1) * variances[1, g]
        between = difference[g] * difference[g] * (n0 * n1 / (n0 + n1))
        squares[g] = within + np.minimum(between, within * max_ratio)


def _winsorize_features(data: TrainingData, genes: np.ndarray) -> np.ndarray:
    """Samples x genes: clipped distances from the classes' midpoint, signed to rise with the class."""
    values = data.take_values(genes)
    values -= data.moments.means[:, genes].sum(axis=0) / 2
    limits = WINSOR_LIMIT * np.sqrt(np.einsum("ig,ig->g", values, values) / len(data.rows))
    values *= np.sign(data.moments.difference[genes])
    return np.maximum(np.minimum(values, limits, out=values), -limits, out=values)


def _select_greedily(scores: np.ndarray, noise: np.ndarray, depth: int) -> np.ndarray:
    """Add genes so as to maximise the panel's summed score over the SD of its summed noise.

    `noise` is samples x genes. Among ties the first wins, so genes with infinite scores keep their order.
    """
    norms = np.sqrt(np.einsum("ig,ig->g", noise, noise))
    selected = np.empty(min(depth, len(scores)), dtype=np.int64)
    increments, products = np.ones(len(scores)), np.zeros(len(scores))
    scales = compute_ratio(1.0 * (norms > 0), norms)
    _fill_selection(scores, np.ascontiguousarray(noise), scales, increments, products, selected)
    return selected


@kernel
def _fill_selection(
    scores: np.ndarray,
    noise: np.ndarray,
    scales: np.ndarray,
    increments: np.ndarray,
    products: np.ndarray,
    selected: np.ndarray,
) -> None:
    """`increments` holds what each gene would add to the variance of the summed noise; NaN once selected."""
    signal = variance = 0.0
    for step in range(len(selected)):
        best, best_objective = -1, 0.0
        for g in range(len(scores)):
            objective = (signal + scores[g]) / np.sqrt(variance + increments[g])
            if objective == objective and (best < 0 or objective > best_objective * (1 + TIE_TOLERANCE)):
                best, best_objective = g, objective
        signal, variance = signal + scores[best], variance + increments[best]
        selected[step], increments[best] = best, np.nan
        for i in range(len(noise)):
            weight = 2 * CORRELATION_WEIGHT * scales[best] * noise[i, best]
            for g in vector_range(len(scores)):
                products[g] += weight * noise[i, g]
        for g in vector_range(len(scores)):
            increments[g] += products[g] * scales[g]
            products[g] = 0.0

"""Baseline methods: the lasso, mRMR, an inexpensive SVM-RFE, random genes and all genes."""

import math
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from genesel._utils.arrays import compute_ratio
from genesel._utils.errors import check_integer, check_positive
from genesel._utils.jit import kernel
from genesel.models.svm import check_sample_count, fit_squared_hinge
from genesel.selection.statistics import compute_f_statistic, compute_univariate_statistic, partition_squares
from genesel.selection.training import TIE_TOLERANCE, BinaryRanker, Ranker, Ranking, TrainingData

MIN_REDUNDANCY = 0.001  # prevents a chance correlation near 0 from dominating the quotient
RETAINED_FRACTION = 0.75  # of the genes, in each step of `SteppedRFERanker`


class MRMRRanker(BinaryRanker):
    """Minimum redundancy, maximum relevance: the F statistic over the mean |correlation| with selected genes.

    The first `n_genes` are selected greedily; the rest follow by F, which is also the score.

    References
    ----------
    Ding and Peng (2005), Journal of Bioinformatics and Computational Biology 3:185.
    """

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        genes, scores = StandardizedView(data), compute_f_statistic(data)
        relevance = np.where(data.usable, scores, -np.inf)
        redundancy, selected = np.zeros(len(scores)), list[int]()
        for _ in range(min(depth, data.usable.sum())):
            if selected:
                redundancy += np.abs(genes.correlate(genes.get_column(selected[-1]))).clip(MIN_REDUNDANCY)
            selected.append(genes.find_maximum(relevance / redundancy if selected else relevance))
            relevance[selected[-1]] = -np.inf
        return Ranking(data, scores, (scores,), head=np.array(selected, dtype=np.int64))


@dataclass(kw_only=True, eq=False, repr=False)
class SteppedRFERanker(BinaryRanker):
    """SVM-RFE on the genes with the best t, removing a quarter in each step. The loss is the squared hinge.

    Parameters
    ----------
    shortlist : int
        The number of genes that enter the elimination. The rest follow by t, which is also the score.
    C : float
        The SVM's cost of errors.
    """

    shortlist: int = 500
    C: float = 1.0

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        check_integer("shortlist", self.shortlist, 1)
        check_positive("C", self.C)
        check_sample_count(len(data.rows))
        scores = compute_univariate_statistic(data)
        ranking = Ranking(data, scores, (scores,))
        genes = ranking.top(min(self.shortlist, int(data.usable.sum()))).copy()
        columns = data.columns(genes) - data.totals[0][genes, None]
        count, beta = len(genes), np.zeros(len(data.rows))
        while count > 1:
            beta, _ = fit_squared_hinge(columns.T @ columns, data.y, self.C, beta)
            # Single precision, so that rounding errors do not order identical genes.
            order = np.argsort(-np.abs(columns @ beta).astype(np.float32), kind="stable")
            genes[:count] = genes[order]
            count = int(RETAINED_FRACTION * count)
            columns = columns[order[:count]]
        ranking.head = genes
        return ranking


@dataclass(kw_only=True, eq=False, repr=False)
class RandomGenesRanker(Ranker):
    """Genes drawn at random: the performance of a list of this size without selection.

    Parameters
    ----------
    random_state : int, optional
        By default 0, or a seed for each fold inside `evaluate`.
    """

    random_state: int | None = None

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        rng = np.random.default_rng(data.seed if self.random_state is None else self.random_state)
        draws = rng.random(len(data.tiebreak))[data.tiebreak]
        return Ranking(data, draws, (draws,))


class AllGenesRanker(Ranker):
    """No selection: every usable feature is retained, whatever `n_genes`, in the order of `univariate`."""

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        scores = compute_univariate_statistic(data)
        return Ranking(data, scores, (scores,), size=max(1, int(data.usable.sum())))


class StandardizedView:
    """The genes as if centred and scaled to unit norm."""

    def __init__(self, data: TrainingData) -> None:
        self.data = data
        norms = np.sqrt(data.totals[1])
        self.scales = np.divide(1.0, norms, out=np.zeros(len(norms)), where=data.usable)

    def get_column(self, gene: int) -> np.ndarray:
        values = self.data.columns(np.array([gene]))[0]
        return (values - values.sum() / len(values)) * self.scales[gene]

    def correlate(self, centered: np.ndarray) -> np.ndarray:
        return self.data.project(centered) * self.scales

    def find_maximum(self, values: np.ndarray) -> int:
        """The gene with the largest value; among ties, the first by id."""
        maximum = float(values.max())
        tied = np.flatnonzero(values >= maximum * (1 - math.copysign(TIE_TOLERANCE, maximum)))
        return int(tied[self.data.tiebreak[tied].argmin()])


class LassoRanker(Ranker):
    """The active set of the lasso path when it first has `n_genes` genes, in the order of their entry.

    The path is that of least squares on the null model's residuals with standardised genes, followed exactly
    (LARS). With several classes, the paths of each class against the rest are interleaved. A path ends below
    the number of samples; the other genes follow by their multiple correlation with the residuals, which is
    also the score.

    References
    ----------
    Efron, Hastie, Johnstone and Tibshirani (2004), Annals of Statistics 32:407.
    """

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        genes, scores = StandardizedView(data), compute_ratio(partition_squares(data)[0], data.totals[1])
        length, previous_count = math.ceil(depth / len(data.residuals)), -1
        while True:
            paths = [_follow_path(genes, row * genes.scales, length) for row in data.cross_products]
            head = [gene for gene in dict.fromkeys(chain(*zip_longest(*paths))) if gene is not None]
            if len(head) >= depth or len(head) <= previous_count or max(map(len, paths)) < length:
                return Ranking(data, np.sqrt(scores), (scores,), head=np.array(head, dtype=np.int64))
            length, previous_count = length + math.ceil((depth - len(head)) / len(paths)), len(head)


def _follow_path(genes: StandardizedView, correlations: np.ndarray, depth: int) -> list[int]:
    """`penalty` equals every active gene's absolute correlation with the current residual."""
    sample_count = len(genes.data.rows)
    penalty = initial_penalty = float(np.abs(correlations).max())
    entering: int | None = genes.find_maximum(np.abs(correlations))
    active: list[int] = []
    columns, coefficients = np.empty((0, sample_count)), np.empty(0)
    excluded, entry_steps = ~genes.data.usable, np.empty(len(correlations))
    while penalty > 1e-9 * initial_penalty:
        if entering is not None:
            active.append(entering)
            excluded[entering] = True
            columns = np.concatenate([columns, genes.get_column(entering)[None]])
            coefficients = np.concatenate([coefficients, [0.0]])
            if len(active) >= min(depth, sample_count - 1):
                break
        direction = np.linalg.solve(columns @ columns.T, np.sign(correlations[active]))
        slopes = genes.correlate(direction @ columns)
        _compute_entry_steps(correlations, slopes, penalty, excluded, entry_steps)
        exit_steps = [
            -c / d if c * d < 0 else np.inf
            for c, d in zip(coefficients.tolist(), direction.tolist(), strict=True)
        ]
        step = min(float(entry_steps.min()), *exit_steps, penalty)
        correlations -= step * slopes
        penalty, coefficients = penalty - step, coefficients + step * direction
        if step in exit_steps:
            leaving, entering = exit_steps.index(step), None
            excluded[active.pop(leaving)] = False
            columns, coefficients = np.delete(columns, leaving, axis=0), np.delete(coefficients, leaving)
        else:
            entering = genes.find_maximum(-entry_steps)
    return active


@kernel
def _compute_entry_steps(
    correlations: np.ndarray, slopes: np.ndarray, penalty: float, excluded: np.ndarray, steps: np.ndarray
) -> None:
    """The decrease of the penalty at which each gene enters. A duplicate of an active gene never does."""
    for g in range(len(steps)):
        up = (penalty - correlations[g]) / (1 - slopes[g]) if slopes[g] < 1 - 1e-7 else np.inf
        down = (penalty + correlations[g]) / (1 + slopes[g]) if slopes[g] > 1e-7 - 1 else np.inf
        step = up if up < down else down
        steps[g] = np.inf if excluded[g] else step if step > 0 else 0.0

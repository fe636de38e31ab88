"""Scores from how the classes overlap when a gene's values are sorted, and RFGS, which votes on one."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from genesel._utils.errors import InputError, check_integer
from genesel._utils.jit import kernel
from genesel.selection.training import BinaryRanker, Ranking, TrainingData

BLOCK_VALUES = 32_768  # genes are sorted in blocks that fit the processor's cache


class Overlap(NamedTuple):
    """For each gene, the measures from one pass over its sorted values."""

    errors: np.ndarray  # the minimum error count of any threshold
    swaps: np.ndarray  # pairs whose positive sample is the lower; a tie counts half
    penalty: np.ndarray  # WEPO
    impurity: np.ndarray  # the weighted Gini impurity left by the best split


def compute_overlap(data: TrainingData) -> Overlap:
    """The four measures, computed once for each training set."""

    def compute() -> Overlap:
        genes = data.matrix.shape[1]
        classes = [data.subset(np.flatnonzero(data.y == label)) for label in (0, 1)]
        measures = np.empty((4, genes))
        step = max(64, BLOCK_VALUES // len(data.rows))
        for start in range(0, genes, step):
            negative, positive = (
                part.columns(np.arange(start, min(start + step, genes))) for part in classes
            )
            negative.sort()
            positive.sort()
            measures[:, start : start + step] = _measure_overlap(negative, positive)
        return Overlap(*measures)

    return data.get_cached("overlap", compute)


def count_two_sided_swaps(data: TrainingData) -> np.ndarray:
    swaps = compute_overlap(data).swaps
    return np.minimum(swaps, data.moments.sizes.prod() - swaps)


class TNoMRanker(BinaryRanker):
    """Threshold number of misclassifications: the minimum error count of any cut between distinct values.

    Ties are broken by MDMR.

    References
    ----------
    Chen, Tsau and Lin (2010), BMC Genomics 11:274.
    """

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        errors = compute_overlap(data).errors
        return Ranking(data, errors, (-errors, -count_two_sided_swaps(data)))


@dataclass(kw_only=True, eq=False, repr=False)
class MDMRRanker(BinaryRanker):
    """Minimum distance to modal ranking: the minimum number of adjacent swaps that separates the classes.

    Parameters
    ----------
    direction : {"both", "up", "down"}
        Select genes that are higher ("up") or lower in the positive class, or either.
    """

    direction: Literal["both", "up", "down"] = "both"

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        if self.direction == "both":
            swaps = count_two_sided_swaps(data)
        elif self.direction == "up":
            swaps = compute_overlap(data).swaps
        elif self.direction == "down":
            swaps = data.moments.sizes.prod() - compute_overlap(data).swaps
        else:
            raise InputError(f"direction must be 'both', 'up' or 'down', not {self.direction!r}.")
        return Ranking(data, swaps, (-swaps,))


class WEPORanker(BinaryRanker):
    """Weighted punishment on overlap: the distances of misordered pairs, in mean absolute deviations."""

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        penalty = compute_overlap(data).penalty
        return Ranking(data, penalty, (-penalty,))


@kernel
def _measure_overlap(negative: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Merge each gene's two sorted classes, and measure every cut between neighbouring values."""
    genes, n0, n1 = len(negative), negative.shape[1], positive.shape[1]
    values, positives = _merge_sorted(negative, positive)
    n = n0 + n1
    errors, impurity = np.full(genes, float(min(n0, n1))), np.full(genes, n0 * n1 / n)
    up, down, swaps, total = np.zeros(genes), np.zeros(genes), np.zeros(genes), values[0].copy()
    passed0, passed1 = np.zeros(genes), np.zeros(genes)  # each class's samples below the last cut
    for size in range(1, n):
        lower, upper, counts = values[size - 1], values[size], positives[size - 1]
        per_lower, per_upper = 1 / size, 1 / (n - size)
        for g in range(genes):
            below1, distance = counts[g], upper[g] - lower[g]
            below0 = size - below1
            above0, above1 = n0 - below0, n1 - below1
            total[g] += upper[g]
            # This interval lies between the two values of every pair with one sample on each side of it.
            up[g] += distance * below1 * above0
            down[g] += distance * below0 * above1
            if distance > 0:
                errors[g] = min(errors[g], below1 + above0, below0 + above1)
                impurity[g] = min(impurity[g], below0 * below1 * per_lower + above0 * above1 * per_upper)
                swaps[g] += (below0 - passed0[g]) * (below1 + passed1[g]) / 2
                passed0[g], passed1[g] = below0, below1
    swaps += (n0 - passed0) * (n1 + passed1) / 2
    mean, deviation = total / n, np.zeros(genes)
    for size in range(n):
        for g in range(genes):
            deviation[g] += abs(values[size, g] - mean[g])
    # A constant gene gets an upper bound: pairs are at most n deviations apart.
    penalty = np.where(values[-1] > values[0], np.minimum(up, down) * n / deviation, float(n0 * n1 * n))
    return np.stack((errors, swaps, penalty, 2 * impurity / n))


@kernel
def _merge_sorted(negative: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted values (index x gene), and how many positives lie at or before each index.

    Genes are interleaved and the loop is branch-free, because each comparison is unpredictable.
    """
    genes, n0, n1 = len(negative), negative.shape[1], positive.shape[1]
    values, positives = np.empty((n0 + n1, genes)), np.empty((n0 + n1, genes))
    consumed = np.zeros(genes, np.int64)
    for first in range(0, genes, 64):
        for index in range(n0 + n1):
            for gene in range(first, min(first + 64, genes)):
                g = np.uint64(gene)
                j = consumed[g]
                i = index - j
                a, b = negative[g, np.uint64(min(i, n0 - 1))], positive[g, np.uint64(min(j, n1 - 1))]
                a, b = (a if i < n0 else np.inf), (b if j < n1 else np.inf)
                j += b < a
                consumed[g], positives[index, g], values[index, g] = j, j, min(a, b)
    return values, positives


@dataclass(kw_only=True, eq=False, repr=False)
class RFGSRanker(BinaryRanker):
    """Partition the genes into random groups, grow a tree on each, and count how often a gene is the root.

    A root is the gene with its group's best single split (Gini), so no tree needs to be grown.
    Equal votes are ordered by that split. A fitted selector has them as `votes_`.

    Parameters
    ----------
    groups : int
        Groups in each cycle; fewer if a group would have fewer than two genes.
    cycles : int
    random_state : int, optional
        By default 0, or a seed for each fold inside `evaluate`.

    References
    ----------
    Chen, Tsau and Lin (2010), BMC Genomics 11:274.
    """

    groups: int = 1000
    cycles: int = 100
    random_state: int | None = None

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        check_integer("groups", self.groups, 1)
        check_integer("cycles", self.cycles, 1)
        impurity = compute_overlap(data).impurity
        by_split = Ranking(data, impurity, (-impurity,)).top(len(impurity))[: data.usable.sum()]
        split_ranks = np.empty(len(impurity), dtype=np.int64)
        split_ranks[by_split] = np.arange(len(by_split))
        ranks = split_ranks[data.sort_by_id(by_split)]
        groups = max(1, min(self.groups, len(ranks) // 2))
        rng = np.random.default_rng(data.seed if self.random_state is None else self.random_state)
        votes = np.zeros(len(impurity), dtype=np.int64)
        for _ in range(self.cycles if len(ranks) else 0):
            votes[by_split[find_roots(ranks, rng.random(len(ranks)), groups)]] += 1
        return Ranking(data, votes, (votes, -impurity), details={"votes": votes})


@kernel
def find_roots(ranks: np.ndarray, draws: np.ndarray, groups: int) -> np.ndarray:
    """Shuffle `ranks` in place, assign element i to group i % groups, and return each group's minimum."""
    for i in range(1, len(ranks)):
        j = np.uint64(draws[i] * (i + 1))
        ranks[i], ranks[j] = ranks[j], ranks[i]
    minima = ranks[:groups].copy()
    for start in range(groups, len(ranks), groups):
        block = ranks[start : start + groups]
        for group in range(len(block)):
            minima[group] = min(minima[group], block[group])
    return minima

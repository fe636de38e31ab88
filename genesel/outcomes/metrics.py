"""What the metrics of all outcomes share: concordance, 95% intervals and paired differences."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from genesel._utils.errors import InputError, format_items
from genesel._utils.jit import kernel


class Predictions(NamedTuple):
    """One method's predictions, one entry for each tested sample of each fold of each repeat."""

    indices: np.ndarray  # of the samples
    folds: np.ndarray  # ascending from 0; predictions of one fold come from one model
    scores: np.ndarray  # the linear predictor: a vector, or predictions x classes
    calls: np.ndarray  # the result of `Outcome.make_calls`, or a scikit-learn classifier's own calls

    def take(self, mask: np.ndarray) -> Predictions:
        """Some consecutive folds, or a part of one."""
        part = Predictions(*(values[mask] for values in self))
        return part._replace(folds=part.folds - part.folds[0])


class SampleStructure(NamedTuple):
    """The dependence between samples, as integer codes from 0 for each sample of the outcome."""

    groups: np.ndarray  # subjects: the independent units of an interval
    strata: np.ndarray | None = None  # batches or cohorts: differences between them must not count as signal


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def format_interval(self) -> str:
        low = "below -10" if self.low < -10 else f"{self.low:z.2f}"  # R² has no lower bound
        return f"{low} to {self.high:z.2f}"

    def __str__(self) -> str:
        return "" if np.isnan(self.value) else f"{self.value:z.2f} ({self.format_interval()})"


Z = 1.959964
# Factors on the variance of a cross-validated estimate, toward worse and toward better performance. Folds
# share training samples, and each fold's model has fewer than the final one. The values are empirical;
# the tests check the coverage by simulation.
VARIANCE_FACTORS = {
    "balanced_accuracy": (1.0, 4.0),
    "hazard_ratio": (1.5, 2.0),
    "spearman": (1.5, 3.0),
} | dict.fromkeys(["auc", "c_index", "time_auc", "r2", "rmse"], (2.0, 4.0))
RATE_VARIANCE_FACTORS = (1.5, 4.0)
DIFFERENCE_VARIANCE_FACTORS = {"r2": 2.5}  # R2 differs more between refits than any test error shows
METRIC_NAMES = {
    "auc": "AUC",
    "c_index": "C-index",
    "n_genes": "number of genes",
    "r2": "R²",
    "rmse": "RMSE",
    "spearman": "Spearman correlation",
    "time_auc": "time-dependent AUC",
}
UNDEFINED = Estimate(np.nan, np.nan, np.nan)


class Statistic(NamedTuple):
    """A metric, and each prediction's first-order contribution to its error. Those sum to 0."""

    value: float
    influence: np.ndarray


def take_codes(codes: np.ndarray | None, predictions: Predictions) -> np.ndarray:
    """Each prediction's code; all 0 without codes."""
    return np.zeros(len(predictions.indices), dtype=int) if codes is None else codes[predictions.indices]


def compute_effective_size(weights: np.ndarray, groups: np.ndarray) -> float:
    """Kish's number of independent subjects behind a weighted mean, if a subject's predictions all agree."""
    totals = np.bincount(groups, weights)
    return float(totals.sum() ** 2 / (totals @ totals)) if totals.any() else 0.0


def count_subjects(weights: np.ndarray, predictions: Predictions, structure: SampleStructure) -> float:
    """The effective size of a weighted mean, less the share that estimating each stratum's level takes."""
    indices, strata = predictions.indices, structure.strata
    size = compute_effective_size(weights, structure.groups[indices])
    if strata is None or not size:
        return size
    stratum_sizes = np.bincount(strata[np.unique(indices)])[strata[indices]]
    return size * float(np.average(1 - 1 / stratum_sizes, weights=weights))


def compute_concordance(
    predictions: Predictions, order: np.ndarray, weights: np.ndarray, structure: SampleStructure
) -> Statistic:
    """How often a prediction scores above those of higher `order`: the AUC, or Harrell's C.

    A pair has the weight of its first member. Pairs lie within a stratum. They come from one model and two
    subjects, unless that leaves too few, as under leave-one-out.
    """
    strata, folds = take_codes(structure.strata, predictions), predictions.folds
    groups, scores = structure.groups[predictions.indices], predictions.scores
    fold_strata = folds * (strata.max() + 1) + strata
    for blocks, units in ((fold_strata, groups), (strata, groups), (strata, predictions.indices)):
        rows = np.argsort(blocks, kind="stable")
        starts, ends = (np.searchsorted(blocks[rows], blocks[rows], side) for side in ("left", "right"))
        wins, totals = np.zeros((2, len(rows)))
        columns = (column[rows].astype(float) for column in (order, weights, scores, units))
        _count_pairs(starts, ends, *columns, wins, totals)  # type: ignore[call-arg]
        if np.count_nonzero(totals) > len(rows) / 4:
            break
    if not totals.any():
        return Statistic(np.nan, totals)
    # Folds count equally; strata count by their information (van Elteren).
    divisors = np.bincount(starts, totals)[starts] if structure.strata is None else ends - starts
    wins, totals = (counts / np.where(divisors > 0, divisors, 1) for counts in (wins, totals))
    value, influence = wins.sum() / totals.sum(), np.empty(len(rows))
    influence[rows] = 2 * (wins - value * totals) / totals.sum()
    return Statistic(float(value), influence)


@kernel
def _count_pairs(
    starts: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    units: np.ndarray,
    wins: np.ndarray,
    totals: np.ndarray,
) -> None:
    for i in range(len(starts)):
        if weights[i] > 0:
            for j in range(starts[i], ends[i]):
                total = weights[i] * ((order[j] > order[i]) & (units[j] != units[i]))
                win = total * ((scores[i] > scores[j]) + 0.5 * (scores[i] == scores[j]))
                wins[i] += win
                wins[j] += win
                totals[i] += total
                totals[j] += total


def compute_wilson_interval(rate: float, size: float) -> tuple[float, float]:
    """Wilson's interval for a rate among `size` independent cases."""
    center = (rate + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half_width = Z * np.sqrt(rate * (1 - rate) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return float(np.clip(center - half_width, 0, rate)), float(np.clip(center + half_width, rate, 1))


def _get_variance_factors(metric: str, *, cross_validated: bool) -> tuple[float, float]:
    family = "auc" if metric.startswith("auc_") else metric
    return VARIANCE_FACTORS.get(family, RATE_VARIANCE_FACTORS) if cross_validated else (1.0, 1.0)


def estimate_rate(rate: float, size: float, metric: str = "", *, cross_validated: bool) -> Estimate:
    """A rate among `size` subjects. Repeats do not narrow the interval."""
    if np.isnan(rate) or not size > 0:
        return UNDEFINED
    rate = float(np.clip(rate, 0, 1))
    worse, better = _get_variance_factors(metric, cross_validated=cross_validated)
    return Estimate(
        rate, compute_wilson_interval(rate, size / worse)[0], compute_wilson_interval(rate, size / better)[1]
    )


def estimate_rates(
    names: Iterable[str], rates: Iterable[tuple[float, float]], *, cross_validated: bool
) -> dict[str, Estimate]:
    """`estimate_rate` for each pair of a rate and its size."""
    pairs = zip(names, rates, strict=True)
    return {name: estimate_rate(*rate, name, cross_validated=cross_validated) for name, rate in pairs}


def estimate_normal(
    metric: str,
    value: float,
    variance: float,
    size: float,
    transform: Callable[..., np.ndarray],
    *,
    cross_validated: bool,
) -> Estimate:
    """A t interval for a `value` of which more is better, mapped through a monotone `transform`."""
    worse, better = np.sqrt(_get_variance_factors(metric, cross_validated=cross_validated))
    half_width = compute_t_quantile(size) * np.sqrt(variance)
    center, *bounds = transform(value + half_width * np.array([0, -worse, better])).tolist()
    return Estimate(center, *sorted(bounds))


def compute_t_quantile(size: float) -> float:
    """The factor of a 95% interval for a mean of `size` values."""
    from scipy.special import stdtrit

    return float(stdtrit(max(size - 1, 1), 0.975))


def compute_subject_variance(influence: np.ndarray, groups: np.ndarray) -> float:
    """The cluster-robust variance of a statistic."""
    subject_count = len(np.unique(groups))
    return float(np.sum(np.bincount(groups, influence) ** 2) * subject_count / max(subject_count - 1, 1))


def estimate_paired_difference(
    metrics: Mapping[str, Callable[[Predictions, SampleStructure], Statistic]],
    metric: str,
    first: Predictions,
    second: Predictions,
    structure: SampleStructure,
) -> Estimate:
    """The variance is the larger of that over subjects and that over folds (Nadeau and Bengio 2003)."""
    if metric not in metrics:
        raise InputError(f"measure must be one of {format_items(map(repr, metrics))}, not {metric!r}.")
    minuend, subtrahend = (metrics[metric](predictions, structure) for predictions in (first, second))
    value, influence = minuend.value - subtrahend.value, minuend.influence - subtrahend.influence
    groups, sizes = structure.groups[first.indices], np.bincount(first.folds)
    variance = compute_subject_variance(influence, groups)
    if len(sizes) > 1:
        fold_values = np.bincount(first.folds, influence) * len(influence) / sizes
        overlap = np.mean(sizes / (len(structure.groups) - sizes))
        variance = max(variance, fold_values.var(ddof=1) * (1 / len(sizes) + overlap))
        variance *= DIFFERENCE_VARIANCE_FACTORS.get(metric, 1.0)
    half_width = compute_t_quantile(len(np.unique(groups))) * float(np.sqrt(variance))
    return Estimate(value, value - half_width, value + half_width)


def format_metric(column: str, *, capital: bool = False) -> str:
    """A column's name within a sentence or, with `capital`, as a heading."""
    prefix, _, class_name = column.partition("_")
    name = METRIC_NAMES.get(column, column.replace("_", " "))
    if class_name and prefix in ("auc", "recall"):
        name = f"{format_metric(prefix)} of {class_name}"
    return name[:1].upper() + name[1:] if capital else name

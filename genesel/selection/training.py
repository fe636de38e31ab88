"""The interface of selection: a `Ranker` turns `TrainingData` into a `Ranking`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from genesel._utils.arrays import compute_ratio
from genesel._utils.errors import InputError
from genesel._utils.jit import kernel, vector_range
from genesel.outcomes.base import Outcome, OutcomeKind
from genesel.selection.moments import GroupMoments, Moments, compute_class_moments

type Similarity = Callable[[np.ndarray], np.ndarray]
type OutcomeKinds = tuple[OutcomeKind, ...]

ALL_OUTCOMES: OutcomeKinds = ("binary", "multiclass", "survival", "continuous")
NO_FEATURES = np.empty(0, dtype=np.int64)
TIE_TOLERANCE = 1e-9  # relative differences below this may come from rounding alone


@dataclass
class TrainingData:
    """Some rows of a matrix with their outcome. The matrix is shared between folds, not copied.

    Attributes
    ----------
    matrix : array, all samples x features
        C-ordered floats without missing values. Only `rows` may be read, and only those of `materialized`.
    rows : array
        The indices of the training samples.
    outcome : Outcome
        Of the training samples.
    tiebreak : array
        Each feature's index among the sorted feature ids.
    allowed : bool array, optional
        The features that passed the recipe's filter.
    similarity : callable, optional
        Feature indices -> their square matrix of GO similarities, NaN where not annotated.
    seed : int
        For the methods that draw random numbers.
    design : array, training samples x columns, optional
        The covariates that the values are adjusted for.
    blocks : array, optional
        The training samples' batches or pairs, within which `matrix` has been centred.
    groups : array, optional
        The training samples' subject codes.
    """

    matrix: np.ndarray
    rows: np.ndarray
    outcome: Outcome
    tiebreak: np.ndarray
    allowed: np.ndarray | None = None
    similarity: Similarity | None = None
    seed: int = 0
    design: np.ndarray | None = None
    blocks: np.ndarray | None = None
    groups: np.ndarray | None = None
    _cache: dict[Hashable, object] = field(default_factory=dict, init=False, repr=False)

    def get_cached[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Memoise an intermediate result that several methods share."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(Result, self._cache[key])

    def get_arguments(self, **changes: object) -> dict[str, Any]:
        """The arguments of `TrainingData` that give this object, with `changes`."""
        return {item.name: getattr(self, item.name) for item in fields(TrainingData) if item.init} | changes

    @property
    def materialized(self) -> TrainingData:
        """The same data, with every adjustment applied to `matrix` itself."""
        return self

    def subset(self, indices: np.ndarray) -> TrainingData:
        """The same data, with only some of the training samples."""
        parts = {name: getattr(self, name) for name in ("rows", "design", "blocks", "groups")}
        parts = {name: values[indices] for name, values in parts.items() if values is not None}
        return replace(self.materialized, outcome=self.outcome.take(indices), **parts)

    @property
    def y(self) -> np.ndarray:
        """The class indices; 0 and 1 for a binary outcome."""
        return self.outcome.codes

    @property
    def is_binary(self) -> bool:
        """Two classes have a fast path through `moments`."""
        return self.outcome.kind == "binary"

    @property
    def is_adjusted(self) -> bool:
        return self.design is not None or self.blocks is not None

    @cached_property
    def degrees_of_freedom(self) -> int:
        """Of the null model's residuals. The columns of `design` are linearly independent."""
        block_count = 1 if self.blocks is None else len(np.unique(self.blocks))
        return len(self.rows) - block_count - (0 if self.design is None else self.design.shape[1])

    @cached_property
    def moments(self) -> Moments:
        """The class means and variances of a binary outcome."""
        if not self.is_binary:
            raise InputError(f"This method takes two classes, not a {self.outcome.kind} outcome.")
        return compute_class_moments(self.matrix, self.rows, self.y)

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean and its sum of squares about that mean, whatever the outcome."""
        if not self.is_binary:
            group_moments = GroupMoments(self.matrix, [self.rows])
            return group_moments.means[0], group_moments.squares[0]
        sizes, means, variances, difference = self.moments
        between = difference**2 * (sizes.prod() / sizes.sum())
        return sizes / sizes.sum() @ means, (sizes - 1.0) @ variances + between

    @cached_property
    def usable(self) -> np.ndarray:
        """The features that vary and passed the filter. All others rank last."""
        if self.is_binary:
            _, _, variances, difference = self.moments
            varies = (variances[0] > 0) | (variances[1] > 0) | (difference != 0)
        else:
            varies = self.totals[1] > 0
        return varies if self.allowed is None else varies & self.allowed

    @cached_property
    def residuals(self) -> np.ndarray:
        """Components x samples: the centred residuals of the null model with `design` and `blocks`."""
        residuals = self.outcome.compute_residuals(self.design, self.blocks)
        return np.ascontiguousarray((residuals - residuals.mean(axis=0)).T)

    @cached_property
    def cross_products(self) -> np.ndarray:
        """Components x features: each feature's dot product with `residuals`."""
        if self.is_binary and self.blocks is None:  # saves a pass over the matrix
            return self.moments.difference[None] * (self.moments.sizes.prod() / len(self.rows))
        return self.project(self.residuals)

    def compute_effects(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's largest projection on a unit component of `residuals`, and its index."""
        projections = compute_ratio(
            self.cross_products, np.linalg.norm(self.residuals, axis=1, keepdims=True)
        )
        components = np.abs(projections).argmax(axis=0)
        return np.take_along_axis(projections, components[None], axis=0)[0], components

    def columns(self, features: np.ndarray) -> np.ndarray:
        """The transpose of `take_values`, C-ordered."""
        return np.ascontiguousarray(self.take_values(features).T)

    def take_values(self, features: np.ndarray) -> np.ndarray:
        """A copy of some features' training values, samples x features."""
        values = np.empty((len(self.rows), len(features)))
        _gather_values(self.matrix, _to_indices(self.rows), _to_indices(features), values)
        return values

    def project(self, weights: np.ndarray) -> np.ndarray:
        """Each feature's weighted sum over the training samples, for one vector of weights or several."""
        stacked = np.array(weights, dtype=np.float64, order="C", ndmin=2)
        sums = np.zeros((len(stacked), self.matrix.shape[1]))
        _project_rows(self.matrix, _to_indices(self.rows), stacked, sums)
        return sums if weights.ndim == 2 else sums[0]

    def compute_gram(self) -> np.ndarray:
        """The samples' dot products over the usable features, each centred."""
        gram, means = np.zeros((len(self.rows), len(self.rows))), self.totals[0]
        for start in range(0, len(means), 1024):
            genes = slice(start, start + 1024)
            block = self.materialized.matrix[self.rows, genes]
            block -= means[genes]
            block[:, ~self.usable[genes]] = 0.0
            gram += block @ block.T
        return gram

    def sort_by_id(self, features: np.ndarray) -> np.ndarray:
        """Features in the order of their ids, for steps whose result could depend on the order."""
        return features[np.argsort(self.tiebreak[features])]


@dataclass
class Ranking:
    """An order of all features: `head` first, then the rest by `keys`, then by feature id.

    Attributes
    ----------
    data : TrainingData
    scores : array
        The method's own measure, as users see it.
    keys : tuple of arrays
        Larger is better; each key breaks the ties of the previous one.
    head : array
        Features that the method put in order itself.
    required : array
        Features that a panel keeps whatever their own effects: included ones, and those that cancel noise.
    limit : int, optional
        The maximum number of features that the method returns.
    size : int, optional
        The length of the list, if the method fixes it.
    details : dict
        Further results; a fitted selector has each entry as an attribute.
    """

    data: TrainingData
    scores: np.ndarray
    keys: tuple[np.ndarray, ...]
    head: np.ndarray = field(default_factory=lambda: NO_FEATURES)
    limit: int | None = None
    size: int | None = None
    required: np.ndarray = field(default_factory=lambda: NO_FEATURES)
    details: dict[str, object] = field(default_factory=dict)

    def count(self, requested: int) -> int:
        """The actual length of a list of `requested` features."""
        return min(requested, self.limit or len(self.scores)) if self.size is None else self.size

    def top(self, count: int) -> np.ndarray:
        """The best `count` features in order, without sorting the others."""
        if count <= len(self.head):
            return self.head[:count]
        eligible = self.data.usable.copy()
        eligible[self.head] = False
        values, missing_count = self.keys[0][eligible], count - len(self.head)
        if missing_count <= len(values):
            cutoff = float(np.partition(values, -missing_count)[-missing_count])
            # The margin admits every value that rounds to the cutoff.
            eligible &= self.keys[0] >= cutoff * (1 - TIE_TOLERANCE * np.sign(cutoff))
        else:
            eligible[:] = True
            eligible[self.head] = False
        candidates = np.flatnonzero(eligible)
        keys = [-_round_mantissa(key[candidates]) for key in reversed(self.keys)]
        keys[-1][~self.data.usable[candidates]] = np.inf
        order = np.lexsort([self.data.tiebreak[candidates], *keys])
        return np.concatenate([self.head, candidates[order[:missing_count]]])


@dataclass(kw_only=True, eq=False, repr=False)
class Ranker:
    """A selection method and its parameters, independent of scikit-learn. A subclass implements `rank`."""

    outcome_kinds: ClassVar[OutcomeKinds] = ALL_OUTCOMES
    n_genes: int = 15

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        """Order the features. At most `depth` of them will be used as a gene list."""
        raise NotImplementedError

    def build_similarity(self, names: np.ndarray | None) -> Similarity | None:
        """The GO similarity of these features, for a method that uses one."""
        return None

    def check_outcome(self, outcome: Outcome, label: str) -> None:
        """Raise `InputError` if the method does not support this kind of outcome."""
        if outcome.kind not in self.outcome_kinds:
            raise InputError(
                f"{label} takes two classes, not {outcome.wording.task}. "
                "Only binary classification is supported by this method: "
                "choose stable, univariate, lasso or random, or two classes with `positive=`."
            )


@dataclass(kw_only=True, eq=False, repr=False)
class BinaryRanker(Ranker):
    """A method that is defined for two classes only."""

    outcome_kinds: ClassVar[OutcomeKinds] = ("binary",)


def compute_id_ranks(ids: np.ndarray) -> np.ndarray:
    """Each id's index among the sorted ids."""
    ranks = np.empty(len(ids), dtype=np.int64)
    ranks[sorted(range(len(ids)), key=ids.tolist().__getitem__)] = np.arange(len(ids))
    return ranks


def find_first_maximum(values: np.ndarray) -> int:
    """The first index whose value equals the maximum within `TIE_TOLERANCE`."""
    maximum = float(values[values.argmax()])
    return int((values >= maximum * (1 - TIE_TOLERANCE if maximum > 0 else 1 + TIE_TOLERANCE)).argmax())


def _to_indices(values: np.ndarray) -> np.ndarray:
    """A writable, contiguous int64 copy, so that a kernel has one signature."""
    return np.array(values, dtype=np.int64)


def _round_mantissa(values: np.ndarray) -> np.ndarray:
    """Round to 32 binary digits, so that the order of the samples cannot decide a tie."""
    bits = np.ascontiguousarray(values, dtype=np.float64).view(np.int64)
    return ((bits + (1 << 19)) & -(1 << 20)).view(np.float64)


@kernel
def _gather_values(matrix: np.ndarray, rows: np.ndarray, features: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for j in vector_range(len(features)):
            values[i, j] = matrix[row, features[j]]


@kernel
def _project_rows(matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for i in range(0, len(rows), 4):
        # Unrolled by four samples. An index past the end repeats sample i with a weight of 0.
        has_b, has_c, has_d = i + 1 < len(rows), i + 2 < len(rows), i + 3 < len(rows)
        a, b, c, d = rows[i], rows[i + has_b], rows[i + 2 * has_c], rows[i + 3 * has_d]
        for k in range(len(weights)):
            p, q = weights[k, i], weights[k, i + has_b] * has_b
            r, s = weights[k, i + 2 * has_c] * has_c, weights[k, i + 3 * has_d] * has_d
            for j in vector_range(matrix.shape[1]):
                sums[k, j] += (p * matrix[a, j] + q * matrix[b, j]) + (r * matrix[c, j] + s * matrix[d, j])

"""The scikit-learn interface that all selectors share."""

import warnings
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from genesel._utils.arrays import make_read_only
from genesel._utils.errors import InputError, check_integer, format_items
from genesel.outcomes import Continuous, Outcome
from genesel.outcomes.classification import make_classes
from genesel.outcomes.labels import is_measurement
from genesel.outcomes.survival import convert_structured_array
from genesel.selection import baselines, overlap, stable, stages, statistics
from genesel.selection.training import Ranker, TrainingData, compute_id_ranks

if TYPE_CHECKING:
    from matplotlib.figure import Figure


RANKERS = (
    *(stable.StableRanker, statistics.UnivariateRanker, stages.StagesRanker, stages.SVSTRanker),
    *(overlap.TNoMRanker, overlap.MDMRRanker, overlap.WEPORanker, overlap.RFGSRanker, baselines.LassoRanker),
    *(
        baselines.MRMRRanker,
        baselines.SteppedRFERanker,
        baselines.RandomGenesRanker,
        baselines.AllGenesRanker,
    ),
)


class Selector(Ranker, SelectorMixin, BaseEstimator):
    """Base class of the gene selectors. A subclass implements `rank`.

    Attributes
    ----------
    scores_ : array
        The method's measure for each feature.
    ranking_ : array
        One rank for each feature; 1 is the best.
    direction_ : array
        1 where a feature is higher in the positive class, or rises with the hazard or the value; -1 where it
        is lower. With several classes, the sign in the class that deviates most.
    n_genes_ : int
        The number of selected features: `n_genes`, or fewer if the method returns fewer.
    """

    def fit(self, X: ArrayLike | pd.DataFrame, y: ArrayLike | pd.Series | Outcome) -> Self:
        """Rank the features of a samples x features matrix.

        `y` holds class labels or continuous values, or is a `Survival`, a `Continuous` or scikit-survival's
        array. It is paired with `X` by position, as in the other steps of a pipeline.
        """
        check_integer("n_genes", self.n_genes, 1)
        columns = X.columns if isinstance(X, pd.DataFrame) else None
        names = None if columns is None or columns.inferred_type != "string" else columns.to_numpy(object)
        matrix, outcome = self._validate_input(X, y, has_names=names is not None)
        self.check_outcome(outcome, type(self).__name__)
        if names is not None:
            self.feature_names_in_ = names
        feature_count = matrix.shape[1]
        self._feature_labels = np.arange(feature_count) if columns is None else np.asarray(columns)
        tiebreak = np.arange(feature_count) if names is None else compute_id_ranks(names)
        data = TrainingData(make_read_only(matrix), np.arange(len(matrix)), outcome, tiebreak)
        data.similarity = self.build_similarity(names)
        ranking = self.rank(data, min(self.n_genes, feature_count))
        self.scores_ = ranking.scores
        self.ranking_ = np.empty(feature_count, dtype=int)
        self.ranking_[ranking.top(feature_count)] = np.arange(1, feature_count + 1)
        self.direction_ = np.where(data.usable, np.sign(data.compute_effects()[0]), 0).astype(int)
        self.n_genes_ = ranking.count(self.n_genes)
        for name, value in ranking.details.items():
            setattr(self, f"{name}_", value)
        if getattr(self, "prune", None) == "go" and not ranking.details["n_annotated"]:
            warnings.warn(stages.NO_ANNOTATION, stacklevel=2)
        return self

    def table(self) -> pd.DataFrame:
        """The selected features, best first, with their rank, score and direction."""
        check_is_fitted(self)
        columns = {"rank": self.ranking_, "score": self.scores_, "direction": self.direction_}
        index = pd.Index(self._feature_labels, name="feature")
        return pd.DataFrame(columns, index).nsmallest(self.n_genes_, "rank")

    def replacements(self) -> pd.DataFrame:
        """For each gene that pruning removed: the retained gene that replaced it, and both similarities."""
        check_is_fitted(self, "pruning_")
        return vars(self)["pruning_"].tabulate(self._feature_labels)

    def plot(self) -> Figure:
        """Draw the scores of the selected features."""
        from genesel.reporting.figures.results import plot_gene_scores

        return plot_gene_scores(self.table())

    def _validate_input(self, X: object, y: object, *, has_names: bool) -> tuple[np.ndarray, Outcome]:
        y = convert_structured_array(y)
        ids = y.index if isinstance(y, pd.Series) else getattr(y, "sample_ids", None)
        if isinstance(X, pd.DataFrame) and ids is not None and not ids.equals(X.index):
            raise InputError(
                f"X has the samples {format_items(X.index, 3)}, but y has {format_items(ids, 3)}. Pass "
                "y.loc[X.index] to pair them by id, or y.to_numpy() to pair them by position."
            )
        # scikit-learn inspects a frame column by column, which takes longer than most scores.
        X, labels = np.asarray(X) if has_names else X, np.arange(len(y)) if isinstance(y, Outcome) else y
        matrix, values = validate_data(self, X, labels, dtype=np.float64, order="C", ensure_min_samples=2)
        if isinstance(y, Outcome):
            return matrix, y
        classes, codes = np.unique(values, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"y must vary, but has only 1 class: {format_items(classes)}.")
        is_measured = values.dtype.kind in "fiu" and is_measurement(np.bincount(codes))
        if len(classes) > 2 and (
            type_of_target(values, "y", raise_unknown=True) == "continuous" or is_measured
        ):
            return matrix, Continuous(values)
        self.classes_ = classes
        return matrix, make_classes(codes, list(map(str, classes)))

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        if hasattr(self, "ranking_"):
            return {"text/plain": repr(self), "text/html": self.table().to_html(max_rows=30)}
        return super()._repr_mimebundle_(**options)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.ranking_ <= self.n_genes_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class="multiclass" in self.outcome_kinds)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def make_selector_class(ranker: type[Ranker]) -> type[Selector]:
    """The scikit-learn selector of a ranker, under the ranker's name without its suffix."""
    name = ranker.__name__.removesuffix("Ranker")
    return type(name, (ranker, Selector), {"__doc__": ranker.__doc__, "__module__": __name__})


# pickle finds each class by its name in this module.
ESTIMATORS: dict[type[Ranker], type[Selector]] = {ranker: make_selector_class(ranker) for ranker in RANKERS}
globals().update({estimator.__name__: estimator for estimator in ESTIMATORS.values()})

"""The pipeline and its fitted form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from genesel._utils.arrays import compute_means, make_stratified_folds
from genesel._utils.errors import InputError
from genesel.methods import GeneCounts, GOSource, Method, MethodsLike, resolve_methods
from genesel.models.solver import LinearModel
from genesel.models.svm import fit_svm
from genesel.outcomes import Predictions
from genesel.pipeline.preprocessor import FittedPreprocessor, Preprocessor, Target
from genesel.selection.support import find_supported
from genesel.selection.training import Ranking, TrainingData
from genesel.study import Study

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

AUTO_COUNTS = (1, 2, 3, 5, 8, 10, 15, 20, 30, 50, 100)
INNER_FOLD_COUNT = 5


type Classifier = Literal["logistic", "svm"] | BaseEstimator
type FoldPrediction = tuple[np.ndarray, np.ndarray]  # the scores and the calls of one fold's test samples


@dataclass
class FittedPipeline:
    """All that one method learnt from the training samples. The model is fitted on first use.

    Attributes
    ----------
    features : array
        The indices of the selected features, best first.
    ranking : Ranking
        Of all features, on the data that they were selected from.
    """

    label: str
    features: np.ndarray
    ranking: Ranking
    preprocessing: FittedPreprocessor
    rows: np.ndarray
    target: Target
    classifier: Classifier

    @cached_property
    def inputs(self) -> np.ndarray:
        """All samples x the selected features and then the covariates, with NaN where a value is missing."""
        return np.hstack([self.preprocessing.transform(self.features), self.target.covariates])

    @cached_property
    def fill_values(self) -> np.ndarray:
        """What replaces a missing input: the mean over the outcome's strata, which favours none of them."""
        values, strata = self.inputs[self.rows], self.target.outcome.strata[self.rows]
        parts = [values[strata == stratum] for stratum in np.unique(strata)]
        return compute_means(
            np.array([np.where(np.isnan(p).all(axis=0), np.nan, compute_means(p)) for p in parts])
        )

    @cached_property
    def filled_inputs(self) -> np.ndarray:
        is_missing = np.isnan(self.inputs)
        return np.where(is_missing, self.fill_values, self.inputs) if is_missing.any() else self.inputs

    @cached_property
    def model(self) -> LinearModel:
        """The outcome's ridge model, or the papers' SVM."""
        inputs, outcome = self.filled_inputs[self.rows], self.target.outcome.take(self.rows)
        if self.classifier == "svm" and inputs.shape[1]:
            return LinearModel(*fit_svm(inputs, outcome.codes))
        if (cohorts := self.preprocessing.preprocessor.cohorts) is not None:
            return outcome.fit_across_cohorts(inputs, self.target.covariates.shape[1], cohorts[self.rows])
        return outcome.fit_model(inputs, self.target.covariates.shape[1])

    def predict(self, indices: np.ndarray) -> FoldPrediction:
        """The scores and calls of some of the study's samples."""
        inputs = self.filled_inputs[indices]
        if isinstance(self.classifier, str) or not inputs.shape[1]:
            scores = self.model.compute_scores(inputs)
            return scores, self.target.outcome.make_calls(scores)
        from sklearn.base import clone

        estimator = clone(self.classifier).fit(
            self.filled_inputs[self.rows], self.target.outcome.codes[self.rows]
        )
        calls = estimator.predict(inputs)
        if hasattr(estimator, "decision_function"):
            return estimator.decision_function(inputs), calls
        has_probabilities = hasattr(estimator, "predict_proba")
        scores = (
            estimator.predict_proba(inputs) if has_probabilities else np.eye(len(estimator.classes_))[calls]
        )
        return scores[:, 1] if scores.shape[1] == 2 else scores, calls

    def compute_gene_scores(self, indices: np.ndarray) -> np.ndarray | None:
        """The genes' part of some samples' scores, from the training mean. None without covariates."""
        if not self.target.covariates.shape[1] or self.classifier != "logistic":
            return None
        values = self.filled_inputs[:, : len(self.features)]
        return (values[indices] - values[self.rows].mean(axis=0)) @ self.model.weights[: len(self.features)]


@dataclass
class Pipeline:
    """Preprocessing, selection methods and a model, ready to be fitted on any samples of one study."""

    preprocessor: Preprocessor
    methods: list[Method]
    classifier: Classifier = "logistic"

    @classmethod
    def build(
        cls,
        study: Study,
        methods: MethodsLike,
        n_genes: GeneCounts,
        classifier: Classifier = "logistic",
        *,
        go: Mapping[str, object] | None = None,
        grouped: bool = True,
        as_panel: bool = False,
    ) -> Self:
        """Validate the arguments of `evaluate`, and prepare the study."""
        if not isinstance(study, Study):
            raise InputError(
                f"study must be a Study, not a {type(study).__name__}. Make one with gs.Study(X, y)."
            )
        _check_classifier(classifier, study)
        resolved = resolve_methods(study, methods, n_genes, go)
        source = GOSource.of(study.features, go) if study.recipe.impute == "fuzzy-go" else None
        preprocessor = Preprocessor(study, grouped=grouped, go=source, as_panel=as_panel)
        return cls(preprocessor, resolved, classifier)

    @property
    def notes(self) -> list[str]:
        """What a reader of the results must know, such as the GO release."""
        return list(dict.fromkeys(note for method in self.methods for note in method.notes))

    @property
    def is_single(self) -> bool:
        """Whether `fit` returns one result."""
        return sum(len(method.asked) for method in self.methods) == 1

    def run_tasks[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], jobs: int | None, label: str
    ) -> list[Result]:
        """Run a `task` that fits this pipeline on each item, in parallel."""
        from genesel._utils.parallel import run_tasks  # a single fit, as in `select`, does without it

        can_fork = isinstance(self.classifier, str) and all(method.is_builtin for method in self.methods)
        return run_tasks(
            task, items, jobs=jobs, value_count=self.preprocessor.X.size, label=label, can_fork=can_fork
        )

    def fit(
        self,
        train_indices: np.ndarray | None = None,
        seed: int = 0,
        *,
        target: Target | None = None,
        preprocessing: FittedPreprocessor | None = None,
    ) -> list[FittedPipeline]:
        """One result for each method and gene count. One ranking serves all counts of a method.

        Parameters
        ----------
        train_indices : array, optional
            By default all samples.
        seed : int
        target : Target, optional
            A permutation of the study's own.
        preprocessing : FittedPreprocessor, optional
            The label-free steps, if they are shared with other fits.
        """
        rows = self.preprocessor.order if train_indices is None else train_indices
        target = self.preprocessor.target if target is None else target
        preprocessing = preprocessing or self.preprocessor.fit(rows, target.outcome.take(rows))
        return self.fit_prepared(preprocessing.make_training_data(rows, target, seed), target, preprocessing)

    def fit_prepared(
        self, data: TrainingData, target: Target, preprocessing: FittedPreprocessor
    ) -> list[FittedPipeline]:
        """The selection of `fit`, on the training data that `preprocessing` made."""
        chosen_counts, fitted = self._choose_counts(data, target, preprocessing), []
        for method in self.methods:
            counts = (chosen_counts[method.label],) if method.counts == "auto" else method.counts
            ranking = method.rank(data, min(max(counts), data.matrix.shape[1]))
            top = self.preprocessor.list_features(ranking, max(counts))
            top = top[find_supported(ranking, top)] if method.prunes else top
            for count in counts:
                features = top[: ranking.count(count)].copy()
                fitted.append(
                    FittedPipeline(
                        method.label, features, ranking, preprocessing, data.rows, target, self.classifier
                    )
                )
        return fitted

    def _choose_counts(
        self, data: TrainingData, target: Target, preprocessing: FittedPreprocessor
    ) -> dict[str, int]:
        """For each "auto" method, the smallest count with the best primary metric in an inner loop."""
        methods = [method for method in self.methods if method.counts == "auto"]
        if not methods:
            return {}
        counts = tuple(sorted({min(count, int(data.usable.sum()) or 1) for count in AUTO_COUNTS}))
        inner = replace(self, methods=[method._replace(counts=counts) for method in methods])
        groups, strata = self.preprocessor.structure
        rng, tests, results = np.random.default_rng(data.seed), [], []
        for train, test in make_stratified_folds(
            data.outcome.strata, groups[data.rows], INNER_FOLD_COUNT, rng
        ):
            if len(train) and np.ptp(data.outcome.codes[train]):
                fitted = inner.fit(data.rows[train], data.seed, target=target, preprocessing=preprocessing)
                tests.append(data.rows[test])
                results.append([pipeline.predict(tests[-1]) for pipeline in fitted])
        statistics = np.zeros(len(methods) * len(counts))
        for index, folds in enumerate(zip(*results, strict=True)):
            statistics[index] = target.outcome.compute_statistic(pool_predictions(tests, folds), strata)
        best = np.nan_to_num(statistics).round(12).reshape(len(methods), -1).argmax(axis=1)
        return {method.label: counts[index] for method, index in zip(methods, best, strict=True)}


def pool_predictions(tests: Sequence[np.ndarray], results: Sequence[FoldPrediction]) -> Predictions:
    """Join the folds' test indices with their scores and calls."""
    folds = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
    return Predictions(np.concatenate(tests), folds, *map(np.concatenate, zip(*results, strict=True)))


def _check_classifier(classifier: Classifier, study: Study) -> None:
    if isinstance(classifier, str):
        is_valid = classifier == "logistic" or (classifier == "svm" and len(study.classes) == 2)
    else:
        from sklearn.base import is_classifier

        is_valid = hasattr(classifier, "fit") and is_classifier(classifier) and bool(study.classes)
    if not is_valid:
        raise InputError(
            "classifier must be 'logistic' (the outcome's ridge model), 'svm' (for two classes) or a "
            f"scikit-learn classifier (for classes), not {classifier!r}."
        )

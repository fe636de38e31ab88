"""Cross-validation, with everything that learns from the data inside the training fold, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from html import escape
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.arrays import Split
from genesel._utils.errors import InputError, check_integer
from genesel.methods import GeneCounts, MethodsLike, fix_features
from genesel.outcomes import Estimate, Predictions
from genesel.outcomes.metrics import UNDEFINED, Z
from genesel.pipeline.fitting import Classifier, FoldPrediction, Pipeline, pool_predictions
from genesel.pipeline.splits import SplitPlan, Splitter
from genesel.selection.training import NO_FEATURES
from genesel.study import Study
from genesel.validation.clinical import IntendedUse
from genesel.validation.performance import Performance, tabulate_terms

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type MethodKey = str | tuple[str, int]  # a label, with the gene count if several were run

COVARIATES_ALONE = "covariates alone"


class FoldResult(NamedTuple):
    """One method's features and predictions in one fold."""

    features: np.ndarray
    prediction: FoldPrediction
    gene_scores: np.ndarray | None  # the genes' part of the scores, in a model with covariates


class Evaluation:
    """The result of `evaluate`.

    Attributes
    ----------
    summary : DataFrame
        One row for each method and gene count. `n_genes` is the mean number used, and `asked` the requested
        one. Each metric has its 95% interval in `<metric>_low` and `<metric>_high`.
    metrics : list of str
        The outcome's primary metric first.
    splits : list of (train, test)
        Sample indices.
    structure : SampleStructure
    notes : list of str
        What a reader must know, such as the GO release.
    """

    def __init__(
        self, study: Study, pipeline: Pipeline, splits: list[Split], results: list[list[FoldResult]]
    ) -> None:
        self.study, self.splits, self.notes = study, splits, pipeline.notes
        self.structure = pipeline.preprocessor.structure
        if pipeline.preprocessor.recipe != study.recipe:
            self.notes.append(
                f"A panel cannot use the study's preprocessing. It uses: {pipeline.preprocessor.recipe}."
            )
        keys = [(method.label, count) for method in pipeline.methods for count in method.asked]
        self._keys = pd.DataFrame(keys, columns=["method", "asked"])
        by_key, tests = list(zip(*results, strict=True)), [test for _, test in splits]
        self._features = [[fold.features for fold in folds] for folds in by_key]
        self._gene_scores = [[fold.gene_scores for fold in folds] for folds in by_key]
        self._preprocessor = pipeline.preprocessor
        self._predictions = [pool_predictions(tests, [fold.prediction for fold in folds]) for folds in by_key]
        self.summary = self._summarize()
        self.metrics = [name for name in self.summary if f"{name}_low" in self.summary]

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Each sample's linear predictor (`score`) and call in each split that tested it."""
        indices, folds, *_ = self._predictions[0]
        truth = pd.DataFrame(self.study.y).iloc[indices].reset_index(drop=True)
        tested = pd.DataFrame(
            {"split": folds, "repeat": self._get_repeats(), "sample": self.study.X.index[indices]}
        )
        table = self._keys.merge(
            tested.join(truth if truth.shape[1] > 1 else truth.set_axis(["y"], axis=1)), how="cross"
        )
        scores = np.concatenate([predictions.scores for predictions in self._predictions])
        names = ["score"] if scores.ndim == 1 else [f"score_{name}" for name in self.study.classes]
        table[names] = scores.reshape(len(table), -1)
        return table.assign(call=np.concatenate([predictions.calls for predictions in self._predictions]))

    @cached_property
    def frequencies(self) -> pd.DataFrame:
        """The share of folds that selected each feature, for the features that any fold selected."""
        tables = []
        for (method, asked), lists in zip(self._keys.itertuples(index=False), self._features, strict=True):
            features, counts = np.unique(np.concatenate(lists), return_counts=True)
            table = pd.DataFrame(
                {"method": method, "asked": asked, "feature": self.study.X.columns[features]}
            )
            table["frequency"] = counts / len(self.splits)
            tables.append(table.sort_values(["frequency", "feature"], ascending=[False, True]))
        return pd.concat(tables, ignore_index=True)

    def get_predictions(self, method: MethodKey) -> Predictions:
        """One method's out-of-fold predictions as arrays."""
        return self._predictions[self._find_row(method)]

    def get_estimate(self, metric: str) -> Estimate:
        """The first method's estimate."""
        return Estimate(*self.summary.loc[0, [metric, f"{metric}_low", f"{metric}_high"]])

    def assess(self, method: MethodKey, use: IntendedUse) -> Performance:
        """One method's calibrated performance, beside that of the covariates alone if they were evaluated."""
        outcome, source, row = self.study.outcome, self._preprocessor, self._find_row(method)
        predictions, calibration = use.calibrate(outcome, self._predictions[row], self.structure)
        performance = Performance(outcome, predictions, self.structure, calibration)
        if method != COVARIATES_ALONE and COVARIATES_ALONE in set(self._keys["method"]):
            performance.baseline = self.assess(COVARIATES_ALONE, use)
        parts = [scores for scores in self._gene_scores[row] if scores is not None]
        gene_scores = average_scores(
            predictions._replace(scores=np.concatenate(parts)) if parts else predictions, len(outcome)
        )
        performance.terms = tabulate_terms(gene_scores, source.covariates, source.target.covariates)
        return performance

    def _find_row(self, method: MethodKey) -> int:
        label, asked = method if isinstance(method, tuple) else (method, None)
        rows = self._keys[self._keys["method"] == label]
        rows = rows[rows["asked"] == asked] if len(rows) > 1 else rows
        if len(rows) != 1:
            raise InputError(f"{method!r} is not one of the results. Pass (method, gene count).")
        return rows.index[0]

    def ranges(self) -> pd.DataFrame:
        """The lowest and the highest accuracy of any repeat; without classes, of the primary metric."""
        outcome, repeats = self.study.outcome, self._get_repeats()

        def compute_metric(predictions: Predictions, repeat: int) -> float:
            part = predictions.take(repeats == repeat)
            if "accuracy" in self.metrics:
                return np.mean(part.calls == outcome.codes[part.indices])
            return outcome.compute_statistic(part, self.structure.strata)

        values = np.array(
            [[compute_metric(p, repeat) for repeat in np.unique(repeats)] for p in self._predictions]
        )
        return self._keys.assign(lowest=values.min(axis=1), highest=values.max(axis=1))

    def compare(self, method: MethodKey, baseline: MethodKey, measure: str | None = None) -> pd.Series:
        """The paired difference in the primary metric, or in "accuracy", with its 95% interval."""
        outcome, pair = self.study.outcome, (self.get_predictions(method), self.get_predictions(baseline))
        difference = outcome.estimate_difference(*pair, self.structure, measure or outcome.primary_metric)
        return pd.Series(difference, ["difference", "low", "high"])

    def plot(self, measure: str | None = None) -> Figure:
        """Draw a metric, by default the primary one, with its intervals."""
        from genesel.reporting.figures.results import plot_curves, plot_estimates

        measure = measure or self.metrics[0]
        chance = self.study.outcome.chance_levels.get(measure)
        if self.summary["method"].is_unique:
            return plot_estimates(self.summary, measure, chance=chance)
        return plot_curves(self.summary, "n_genes", measure, chance=chance)

    def __repr__(self) -> str:
        table = self.summary[["method", "n_genes", *self.metrics]].round(3).to_string(index=False)
        return "\n".join([table, *self.notes])

    def _repr_html_(self) -> str:
        table = format_intervals(self.summary, ["method", "n_genes"], self.metrics).to_html(index=False)
        return table + "".join(f"<p>{escape(note)}</p>" for note in self.notes)

    def _get_repeats(self) -> np.ndarray:
        """For each prediction, how often its sample had been tested before."""
        indices = self._predictions[0].indices
        return pd.Series(indices).groupby(indices).cumcount().to_numpy()

    def _summarize(self) -> pd.DataFrame:
        outcome, rows = self.study.outcome, []
        folds_per_repeat = len(self.splits) * len(outcome) / len(self._predictions[0].indices)
        for predictions, lists in zip(self._predictions, self._features, strict=True):
            estimates = outcome.estimate_metrics(predictions, self.structure)
            rows.append(
                flatten_estimates(estimates | {"stability": _estimate_stability(lists, folds_per_repeat)})
            )
        summary = pd.DataFrame(rows)
        sizes = np.array([np.mean([*map(len, lists)]) for lists in self._features])
        summary.insert(0, "n_genes", sizes if np.any(sizes % 1) else sizes.astype(int))
        return pd.concat([self._keys["method"], summary, self._keys["asked"]], axis=1)


def flatten_estimates(estimates: dict[str, Estimate]) -> dict[str, float]:
    """A row of a summary: the values, and then each `<metric>_low` and `<metric>_high`."""
    bounds = {f"{name}_{end}": getattr(e, end) for name, e in estimates.items() for end in ("low", "high")}
    return {name: estimate.value for name, estimate in estimates.items()} | bounds


def format_intervals(summary: pd.DataFrame, keys: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """The `keys` columns, and each metric as text such as `0.93 (0.86 to 0.99)`."""
    columns = {
        name: [
            str(Estimate(*row))
            for row in summary[[name, f"{name}_low", f"{name}_high"]].to_numpy(dtype=float)
        ]
        for name in metrics
    }
    return summary[list(keys)].assign(**columns)


def compute_overlaps(lists: Sequence[np.ndarray]) -> np.ndarray:
    """For each pair of feature lists, the number that they share over their mean length."""
    sizes = np.array([len(features) for features in lists])
    features, columns = np.unique(np.concatenate(lists), return_inverse=True)
    members = np.zeros((len(lists), len(features)), dtype=np.float32)
    members[np.repeat(np.arange(len(lists)), sizes), columns] = 1
    return 2.0 * (members @ members.T).astype(float) / np.maximum(np.add.outer(sizes, sizes), 1)


def _estimate_stability(lists: list[np.ndarray], folds_per_repeat: float) -> Estimate:
    """The mean overlap over pairs of folds, with a jackknife interval that counts only one repeat's folds."""
    if len(lists) < 2:
        return UNDEFINED
    overlaps = compute_overlaps(lists)
    fold_means = (overlaps.sum(axis=1) - overlaps.diagonal()) / (len(lists) - 1)
    mean, half_width = fold_means.mean(), Z * 2 * fold_means.std(ddof=1) / np.sqrt(folds_per_repeat)
    return Estimate(mean, max(mean - half_width, 0.0), min(mean + half_width, 1.0))


def average_scores(predictions: Predictions, sample_count: int) -> np.ndarray:
    """Each sample's mean linear predictor over the folds that tested it."""
    sums = np.zeros((sample_count, *predictions.scores.shape[1:]))
    np.add.at(sums, predictions.indices, predictions.scores)
    return (sums.T / np.maximum(np.bincount(predictions.indices, minlength=sample_count), 1)).T


def add_covariate_model(pipeline: Pipeline) -> Pipeline:
    """The pipeline with a last method that selects no gene, if there are covariates."""
    methods = [fix_features(COVARIATES_ALONE, NO_FEATURES)] if pipeline.preprocessor.covariates else []
    return replace(pipeline, methods=pipeline.methods + methods)


def evaluate(
    study: Study,
    methods: MethodsLike = "stable",
    n_genes: GeneCounts = 15,
    *,
    folds: int | Splitter = 5,
    repeats: int = 10,
    classifier: Classifier = "logistic",
    seed: int = 0,
    grouped: bool = True,
    as_panel: bool = False,
    select_on_all_samples: bool = False,
    go: Mapping[str, object] | None = None,
    jobs: int | None = None,
) -> Evaluation:
    """Estimate how well each method's genes predict the outcome of new subjects.

    Parameters
    ----------
    study : Study
    methods : str, selector, or a list or dict of them
        Names, `methods.variant`s, or scikit-learn selectors, which keep their own gene count.
        A dict's keys label the results. All methods get the same splits.
    n_genes : int, list of int or "auto"
        "auto" chooses the count in an inner loop.
    folds : int or splitter
        A number gives stratified folds of whole subjects, or one fold for each cohort of a combined
        study. Cohorts and a splitter are used once, without repeats.
    repeats : int
    classifier : "logistic", "svm" or a scikit-learn classifier
        "logistic" stands for each outcome's ridge model.
    seed : int
    grouped : bool
        False ignores the subjects. Duplicated samples still stay together.
    as_panel : bool
        Evaluate what `Panel.fit` saves: one feature for each gene, normalised by reference genes.
    select_on_all_samples : bool
        Choose the genes before the samples are split. **The result is biased**; this is only to show that.
    go : dict, optional
        Options of `go_similarity`, for the methods that use it.
    jobs : int, optional
        By default all cores, or the cluster of an open `distributed.Client`.

    Examples
    --------
    >>> import genesel as gs
    >>> result = evaluate(gs.load("leukemia38"), ["snr", "svst"], n_genes=[10, 25], repeats=2)
    >>> result.summary[["method", "n_genes"]].values.tolist()
    [['snr', 10], ['snr', 25], ['svst', 10], ['svst', 25]]
    """
    check_integer("seed", seed, 0)
    pipeline = Pipeline.build(study, methods, n_genes, classifier, go=go, grouped=grouped, as_panel=as_panel)
    return cross_validate(
        study, pipeline, folds, repeats, seed, jobs, select_on_all_samples=select_on_all_samples
    )


def cross_validate(
    study: Study,
    pipeline: Pipeline,
    folds: int | Splitter,
    repeats: int,
    seed: int,
    jobs: int | None,
    *,
    select_on_all_samples: bool = False,
) -> Evaluation:
    """`evaluate` for a pipeline that is already built."""
    check_integer("repeats", repeats, 1)
    source, fitted_in_folds = pipeline.preprocessor, pipeline
    items = SplitPlan(source, folds).make_splits(study.outcome, repeats, np.random.default_rng(seed))
    if select_on_all_samples:
        fixed = [fix_features(fitted.label, fitted.features) for fitted in pipeline.fit(seed=seed)]
        fitted_in_folds = replace(pipeline, methods=fixed)
    task = partial(_run_fold, fitted_in_folds)
    results = pipeline.run_tasks(task, items, jobs, "Cross-validation")
    evaluation = Evaluation(study, pipeline, [split for split, _ in items], results)
    if select_on_all_samples:
        evaluation.notes.insert(
            0, "Genes were selected on all samples, so these estimates are biased upward."
        )
    return evaluation


def _run_fold(pipeline: Pipeline, item: tuple[Split, int]) -> list[FoldResult]:
    (train, test), seed = item
    return [
        FoldResult(fitted.features, fitted.predict(test), fitted.compute_gene_scores(test))
        for fitted in pipeline.fit(train, seed)
    ]

"""The permutation test: selection, model and folds are repeated with permuted outcomes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from genesel._utils.arrays import Split, center_blocks, compute_basis, fill_missing, remove_components
from genesel._utils.errors import InputError, check_integer
from genesel.methods import GeneCounts, MethodLike
from genesel.outcomes import Outcome, Predictions
from genesel.pipeline.fitting import Classifier, Pipeline, pool_predictions
from genesel.pipeline.preprocessor import Preprocessor, Target
from genesel.pipeline.splits import Permuter, SplitPlan, Splitter
from genesel.selection.adjusted import share_passes
from genesel.selection.training import TrainingData
from genesel.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUND_STAGES = (1, 2, 5)  # a permutation near the observed statistic advances through these numbers of rounds
MAX_OBSERVED_ROUNDS = 50
NEAR_STANDARD_ERRORS = 2.0
MAX_REFINED_P = 0.3  # a larger p-value is not worth more rounds
MAX_SMALL_DESIGN_SUBJECTS, SMALL_DESIGN_DRAWS = 12, 1000
MIN_SAMPLES_PER_FOLD = 12  # with fewer, pooling the folds' moments costs more than computing them again
SAMPLES_PER_ROUND = 200  # the moments of a round of five folds then take a tenth of the matrix's memory
MAX_ROUNDS_PER_PASS = 5


@dataclass(frozen=True)
class PermutationTest:
    """The primary metric with the real outcome (`observed`) and with each permutation (`null`).

    `lowest_p` is about the best that the design allows: some permutations only repeat or mirror the outcome.
    `rounds` is the number of rounds of folds that `observed` averages.
    """

    p_value: float
    observed: float
    lowest_p: float
    null: np.ndarray = field(repr=False)
    metric: str = "balanced_accuracy"
    rounds: int = 1

    def plot(self) -> Figure:
        """Draw the null distribution and the observed statistic."""
        from genesel.reporting.figures.performance import plot_null

        return plot_null(self)


def permutation_test(
    study: Study,
    method: MethodLike = "stable",
    n_genes: GeneCounts = 15,
    *,
    folds: int | Splitter = 5,
    permutations: int = 999,
    repeats: int | None = None,
    classifier: Classifier = "logistic",
    seed: int = 0,
    grouped: bool = True,
    as_panel: bool = False,
    go: Mapping[str, object] | None = None,
    jobs: int | None = None,
) -> PermutationTest:
    """Test whether the cross-validated primary metric exceeds what permuted outcomes reach.

    Each permutation gets new folds, and repeats every step that uses the outcome. Permutations respect
    subjects and batches. Covariates move with the outcome, so the test is of what the genes add to them.

    `repeats` is the number of rounds of folds that each statistic averages. By default the real outcome gets
    five and a permutation one; where they come close, up to 50 and five. The other parameters are those of
    `evaluate`.

    Examples
    --------
    >>> import genesel as gs
    >>> permutation_test(gs.load("leukemia38"), "t-test", permutations=99).p_value
    0.01
    """
    pipeline = Pipeline.build(study, method, n_genes, classifier, go=go, grouped=grouped, as_panel=as_panel)
    return run_permutations(pipeline, folds, permutations, seed, jobs, repeats)


def run_permutations(
    pipeline: Pipeline,
    folds: int | Splitter,
    permutations: int,
    seed: int,
    jobs: int | None,
    repeats: int | None = None,
) -> PermutationTest:
    """`permutation_test` for a pipeline that is already built."""
    check_integer("permutations", permutations, 1)
    check_integer("repeats", 1 if repeats is None else repeats, 1)
    check_integer("seed", seed, 0)
    if not pipeline.is_single:
        raise InputError("A permutation test takes one method, and one gene count or 'auto'.")
    runner, outcome = _RoundRunner(pipeline, folds, seed), pipeline.preprocessor.target.outcome
    stages = (1,) if runner.plan.fold_count is None else (repeats,) if repeats else ROUND_STAGES
    max_rounds = max(stages[-1], min(permutations // 4, MAX_OBSERVED_ROUNDS))
    # A permutation that only repeats or mirrors the outcome has the observed statistic.
    is_trivial = np.array([runner.is_trivial(run) for run in range(permutations + 1)])
    rounds: list[list[float]] = [[] for _ in is_trivial]

    pending = np.flatnonzero(~is_trivial)
    for stage, count in enumerate(stages):
        observed_count = max_rounds if stage and len(pending) else stages[-1]
        runner.extend_rounds(rounds, dict.fromkeys(pending.tolist(), count) | {0: observed_count}, jobs)
        statistics = np.array([np.mean(values or rounds[0]) for values in rounds])
        p_value = float(np.mean(~(statistics < statistics[0] - 1e-12)))  # NaN counts against a signal
        margin = NEAR_STANDARD_ERRORS * np.std(rounds[0]) * np.sqrt(1 / count - 1 / stages[-1])
        pending = pending[
            (np.abs(statistics[pending] - statistics[0]) <= margin) & (p_value <= MAX_REFINED_P)
        ]
    lowest_p = float(is_trivial.mean())
    if p_value < 0.1 and pipeline.preprocessor.structure.groups.max() < MAX_SMALL_DESIGN_SUBJECTS:
        # Few draws can miss the trivial permutations that bound a small design's p-value.
        lowest_p = float(np.mean([runner.is_trivial(run) for run in range(1, SMALL_DESIGN_DRAWS + 1)]))
    return PermutationTest(
        max(p_value, lowest_p),
        float(statistics[0]),
        lowest_p,
        statistics[1:],
        outcome.primary_metric,
        len(rounds[0]),
    )


def permute_outcome(study: Study, seed: int = 0, *, grouped: bool = True) -> Study:
    """The study with its outcome and covariates permuted as in the permutation test."""
    indices = Permuter(Preprocessor(study, grouped=grouped)).draw_indices(np.random.default_rng(seed))
    covariates = study.covariates.iloc[indices].set_axis(study.X.index)
    return study.replace(outcome=study.outcome.take(indices), covariates=covariates)


class _Round(NamedTuple):
    run: int  # the permutation; 0 is the real outcome, with the splits of `evaluate`
    number: int


class _RoundRunner:
    """Computes the statistics of rounds of folds.

    The label-free preprocessing is learnt once, from all samples. It is the same under every permutation, so
    the test keeps its level.
    """

    def __init__(self, pipeline: Pipeline, folds: int | Splitter, seed: int) -> None:
        self.pipeline, self.seed = pipeline, seed
        self.source = source = pipeline.preprocessor
        self.plan, self.permuter = SplitPlan(source, folds), Permuter(source)
        self.preprocessing = fitted = source.fit_without_outcome()
        if source.covariates:  # the genes' residuals on them are exchangeable if the genes add nothing
            rows = np.arange(len(source.order))
            basis = compute_basis(fill_missing(source.target.covariates), source.blocks)
            ranked = remove_components(fitted.ranked, rows, basis)
            self.preprocessing = replace(fitted, ranked=ranked, basis=basis)

    def is_trivial(self, run: int) -> bool:
        codes = self.source.target.outcome.codes
        matches = codes[self._draw_indices(run)[0]] == codes
        return bool(matches.all() or (codes.max() == 1 and not matches.any()))

    def extend_rounds(self, rounds: list[list[float]], counts: dict[int, int], jobs: int | None) -> None:
        """Give each run in `counts` that many statistics in `rounds`."""
        items = [
            _Round(run, index) for run, count in counts.items() for index in range(len(rounds[run]), count)
        ]
        size = int(np.clip(len(self.source.order) // SAMPLES_PER_ROUND, 1, MAX_ROUNDS_PER_PASS))
        batches = list(batched(items, size, strict=False))
        results = self.pipeline.run_tasks(self, batches, jobs, "Permutations")
        for item, statistic in zip(items, chain(*results), strict=True):
            rounds[item.run].append(statistic)

    def __call__(self, rounds: Sequence[_Round]) -> list[float]:
        plans = [self._plan_round(*item) for item in rounds]
        splits = [(target, *split, seed) for target, items in plans for split, seed in items]
        count, statistics = self.plan.fold_count, []
        folds: Iterator[TrainingData] = (
            self.preprocessing.make_training_data(train, target, seed) for target, train, _, seed in splits
        )
        if count and len(self.source.order) >= MIN_SAMPLES_PER_FOLD * count:
            folds = share_passes(
                list(folds), [(test, target.outcome) for target, _, test, _ in splits], count
            )
        for target, items in plans:
            results = [
                self.pipeline.fit_prepared(next(folds), target, self.preprocessing)[0].predict(test)
                for (_, test), _ in items
            ]
            predictions = pool_predictions([test for (_, test), _ in items], results)
            statistics.append(self._compute_statistic(target.outcome, predictions))
        return statistics

    def _draw_indices(self, run: int) -> tuple[np.ndarray, np.random.Generator]:
        rng = np.random.default_rng([self.seed, run] if run else self.seed)
        return self.permuter.draw_indices(rng) if run else np.arange(len(self.source.order)), rng

    def _plan_round(self, run: int, number: int) -> tuple[Target, list[tuple[Split, int]]]:
        indices, rng = self._draw_indices(run)
        target = self.source.target.take(indices)
        return target, self.plan.make_splits(target.outcome, number + 1, rng)[
            number * (self.plan.fold_count or 0) :
        ]

    def _compute_statistic(self, outcome: Outcome, predictions: Predictions) -> float:
        blocks = self.source.blocks
        if blocks is not None and self.source.is_paired:  # each sample is judged against its subject's others
            rows = np.arange(len(predictions.indices))
            scores = center_blocks(predictions.scores, rows, blocks[predictions.indices])
            predictions = predictions._replace(scores=scores, calls=outcome.make_calls(scores))
        return outcome.compute_statistic(predictions, blocks)

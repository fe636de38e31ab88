"""Compare a fixed signature with random ones of the same size and expression level."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched

import numpy as np

from genesel._utils.arrays import Split
from genesel._utils.errors import check_integer
from genesel._utils.parallel import run_tasks
from genesel.methods import fix_features
from genesel.pipeline.fitting import Pipeline, pool_predictions
from genesel.pipeline.preprocessor import FittedPreprocessor
from genesel.pipeline.splits import SplitPlan

LEVEL_BIN_COUNT = 20
MIN_BIN_SIZE_PER_GENE = 5
SIGNATURES_PER_TASK = 50


@dataclass(frozen=True)
class RandomSignatureTest:
    """The primary metric of a signature (`observed`) and of each random one (`null`), on the same folds."""

    observed: float
    null: np.ndarray = field(repr=False)
    metric: str

    @property
    def rank(self) -> int:
        """1 plus the number of random signatures that do at least as well."""
        return 1 + int(np.sum(~(self.null < self.observed - 1e-12)))

    @property
    def p_value(self) -> float:
        return self.rank / (len(self.null) + 1)


def draw_matched_signatures(
    levels: np.ndarray, signature: np.ndarray, pool: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` rows of feature indices, each from `pool` and from its signature gene's bin of `levels`."""
    pool = np.concatenate([pool, np.setdiff1d(signature, pool)])
    bin_count = int(np.clip(len(pool) // (MIN_BIN_SIZE_PER_GENE * len(signature)), 1, LEVEL_BIN_COUNT))
    draws = np.empty((count, len(signature)), dtype=np.int64)
    for members in np.array_split(pool[np.argsort(levels[pool], kind="stable")], bin_count):
        if len(columns := np.flatnonzero(np.isin(signature, members))):
            draws[:, columns] = [rng.choice(members, len(columns), replace=False) for _ in range(count)]
    return draws


def compare_with_random_signatures(
    pipeline: Pipeline, signature: np.ndarray, folds: int, count: int, seed: int, jobs: int | None
) -> RandomSignatureTest:
    """Cross-validate `signature` and `count` matched random signatures on the first round of folds."""
    check_integer("random_signatures", count, 1)
    source = pipeline.preprocessor
    fitted = source.fit_without_outcome()
    pool = np.flatnonzero(fitted.allowed)
    pool, rng = pool[np.argsort(source.id_ranks[pool])], np.random.default_rng([seed, 1])
    draws = draw_matched_signatures(fitted.values.mean(axis=0), signature, pool, count, rng)
    statistics = evaluate_signatures(pipeline, [signature, *draws], folds, 1, seed, jobs)
    return RandomSignatureTest(float(statistics[0]), statistics[1:], source.target.outcome.primary_metric)


def evaluate_signatures(
    pipeline: Pipeline,
    signatures: Sequence[np.ndarray],
    folds: int,
    repeats: int,
    seed: int,
    jobs: int | None,
) -> np.ndarray:
    """The primary metric of each fixed list of feature indices, with its model refitted in each fold."""
    source, rng = pipeline.preprocessor, np.random.default_rng(seed)
    splits = [split for split, _ in SplitPlan(source, folds).make_splits(source.target.outcome, repeats, rng)]
    task = partial(_compute_statistics, pipeline, source.fit_without_outcome(), splits)
    batches = list(batched(signatures, SIGNATURES_PER_TASK, strict=False))
    return np.concatenate(run_tasks(task, batches, jobs=jobs, value_count=0, label="Signatures"))


def _compute_statistics(
    pipeline: Pipeline,
    preprocessing: FittedPreprocessor,
    splits: list[Split],
    signatures: Sequence[np.ndarray],
) -> list[float]:
    pipeline = replace(pipeline, methods=[fix_features("random", features) for features in signatures])
    source, tests = pipeline.preprocessor, [test for _, test in splits]
    results = [
        [fitted.predict(test) for fitted in pipeline.fit(train, preprocessing=preprocessing)]
        for train, test in splits
    ]
    return [
        source.target.outcome.compute_statistic(pool_predictions(tests, folds), source.structure.strata)
        for folds in zip(*results, strict=True)
    ]

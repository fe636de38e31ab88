"""Split-half replicability: whether other subjects would give the same genes."""

from functools import partial

import numpy as np
import pandas as pd

from genesel._utils.arrays import make_stratified_folds
from genesel._utils.errors import check_integer
from genesel.methods import MethodsLike
from genesel.pipeline.fitting import Pipeline
from genesel.pipeline.splits import Permuter
from genesel.study import Study
from genesel.validation.evaluation import compute_overlaps


def replicability(
    study: Study,
    methods: MethodsLike = "stable",
    n_genes: int = 15,
    *,
    repeats: int = 20,
    seed: int = 0,
    as_panel: bool = False,
    jobs: int | None = None,
) -> pd.Series:
    """Each method's overlap of the lists from two halves of the subjects, less that under permutation.

    Unlike stability, it cannot be raised by ignoring the outcome.
    """
    check_integer("n_genes", n_genes, 1)
    return compute_replicability(
        Pipeline.build(study, methods, n_genes, as_panel=as_panel), repeats, seed, jobs
    )


def compute_replicability(pipeline: Pipeline, repeats: int, seed: int, jobs: int | None) -> pd.Series:
    """`replicability` for a pipeline that is already built."""
    check_integer("repeats", repeats, 1)
    source = pipeline.preprocessor
    source.target.outcome.check_groups(source.structure.groups)
    task = partial(_compute_split_half_overlaps, pipeline, Permuter(source), seed)
    overlaps = np.array(pipeline.run_tasks(task, range(2 * repeats), jobs, "Replicability"))
    labels = pd.Index([method.label for method in pipeline.methods], name="method")
    return pd.Series((overlaps[::2] - overlaps[1::2]).mean(axis=0), labels, name="replicability")


def _compute_split_half_overlaps(pipeline: Pipeline, permuter: Permuter, seed: int, run: int) -> list[float]:
    """Even runs have the real outcome."""
    source, rng = pipeline.preprocessor, np.random.default_rng([seed, run])
    target = source.target.take(permuter.draw_indices(rng)) if run % 2 else source.target
    first, second = (
        [fitted.features for fitted in pipeline.fit(half, int(rng.integers(2**32)), target=target)]
        for half in make_stratified_folds(target.outcome.strata, source.structure.groups, 2, rng)[0]
    )
    return [compute_overlaps(pair)[0, 1] for pair in zip(first, second, strict=True)]

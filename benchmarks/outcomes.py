"""Selection and fit for each outcome against R's glmnet and survival. Skipped without Rscript."""

import shutil
from collections.abc import Iterator
from functools import partial

import numpy as np

import genesel as gs
from benchmarks.differential import time_in_r
from benchmarks.harness import Row, compare, load_study
from genesel._utils.arrays import make_read_only
from genesel.methods import METHODS
from genesel.outcomes import Outcome, Survival
from genesel.selection.training import TrainingData

COHORTS = ("srbct", "scanb", "lymphoma-chop", "scanb-survival", "riboflavin", "liver-toxicity")
SIMULATIONS = ("20 x 500", "100 x 20,000", "5,000 x 2,000")
COX_FEATURE_COUNT = 200
# `y` holds the times of a survival outcome, negated where censored.
GLMNET_ARGUMENTS = {
    "multiclass": "factor(y), 'multinomial', type.multinomial = 'grouped', dfmax = 20",
    "survival": "Surv(abs(y), y > 0), 'cox', dfmax = 15",
    "continuous": "y, dfmax = 15",
}


def cases() -> Iterator[Row]:
    if not shutil.which("Rscript"):
        return
    for name, X, outcome in _generate_inputs():
        y, gene_count = _encode_outcome(outcome), 20 if outcome.classes else 15
        # Only the first of the timed runs transposes the matrix, and the fastest run counts.
        path = f"{{if (!exists('z')) z <<- t(x); glmnet::glmnet(z, {GLMNET_ARGUMENTS[outcome.kind]})}}"
        fit = partial(_select_and_fit, X, outcome, gene_count)
        yield compare(
            f"stable and fit, {outcome.kind}", name, fit, {"glmnet": partial(time_in_r, path, X, y)}
        )
        if outcome.kind == "survival":
            loop = "apply(x, 1, function(gene) coxph(Surv(abs(y), y > 0) ~ gene))"
            timer = partial(time_in_r, loop, X[:, :COX_FEATURE_COUNT], y, X.shape[1] / COX_FEATURE_COUNT)
            yield compare(
                "Cox scores", name, partial(_select_genes, "univariate", X, outcome, 15), {"coxph*": timer}
            )
    study = load_study("lymphoma-chop")
    search = "glmnet::cv.glmnet(t(x), Surv(abs(y), y > 0), family = 'cox')"
    timer = partial(time_in_r, search, study.X.to_numpy(), _encode_outcome(study.outcome))
    yield compare(
        "analyze, survival", "lymphoma-chop", partial(gs.analyze, study, jobs=1), {"cv.glmnet": timer}
    )


def _generate_inputs() -> Iterator[tuple[str, np.ndarray, Outcome]]:
    for name in COHORTS:
        study = load_study(name)
        yield name, make_read_only(np.ascontiguousarray(study.X)), study.outcome
    for name in SIMULATIONS:
        X, rng = make_read_only(np.ascontiguousarray(load_study(name).X)), np.random.default_rng(0)
        signal = X[:, :10].sum(axis=1) / X[:, :10].sum(axis=1).std()
        values = signal + rng.normal(0, 0.5, len(X))
        yield name, X, gs.Study(X[:, :2], values.argsort().argsort() * 4 // len(X)).outcome
        yield name, X, gs.Survival(rng.exponential(np.exp(-signal)), rng.random(len(X)) < 0.7)
        yield name, X, gs.Continuous(values)


def _encode_outcome(outcome: Outcome) -> np.ndarray:
    if isinstance(outcome, Survival):  # glmnet rejects a time of 0
        return (outcome.time + 1e-3) * np.where(outcome.event, 1, -1)
    return outcome.codes if outcome.classes else outcome.compute_residuals()[:, 0]


def _select_genes(method: str, X: np.ndarray, outcome: Outcome, gene_count: int) -> np.ndarray:
    data = TrainingData(X, np.arange(len(X)), outcome, np.arange(X.shape[1]))
    return METHODS[method]().rank(data, gene_count).top(gene_count)


def _select_and_fit(X: np.ndarray, outcome: Outcome, gene_count: int) -> None:
    outcome.fit_model(X[:, _select_genes("stable", X, outcome, gene_count)])

"""Simulations through `gs.evaluate`: intervals cover the final model's performance on fresh samples."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import OUTCOME_KINDS, mark_exhaustive

import genesel as gs
from genesel.methods import fix_features
from genesel.outcomes import Predictions
from genesel.pipeline.fitting import Pipeline, pool_predictions
from genesel.validation.evaluation import cross_validate

pytestmark = pytest.mark.slow

SAMPLE_COUNTS = {
    "small": 20,
    "rare": 60,
    "pairs": 40,
    "batches": 60,
    "plain": 60,
    "noise": 40,
    "covariate": 60,
}
POPULATION_SIZE, GENE_COUNT, PANEL_SIZE = 2000, 200, 10
RUN_COUNT = 25  # for each of three effect sizes


def build_pipeline(study):
    """The default method and, with covariates, the model without genes."""
    pipeline = Pipeline.build(study, "stable", PANEL_SIZE)
    controls = [fix_features("covariates", np.arange(0))] if study.covariates.shape[1] else []
    return replace(pipeline, methods=pipeline.methods + controls)


@cache
def make_population(kind, design, effect):
    """Ten genes follow the latent outcome, and all genes share three nuisance factors."""
    rng, indices = np.random.default_rng(0), np.arange(POPULATION_SIZE)
    groups = indices // 2 if design == "pairs" else indices
    latent = rng.normal(size=POPULATION_SIZE)[groups]
    if design == "pairs" and kind == "binary":  # each subject is in both classes
        latent = np.abs(latent) * (-1) ** indices
    X = rng.normal(size=(POPULATION_SIZE, GENE_COUNT))
    X += rng.normal(size=(POPULATION_SIZE, 3)) @ rng.normal(0, 0.3, (3, GENE_COUNT))
    X[:, :10] += effect * latent[:, None] * (-1) ** np.arange(10)
    options = {"groups": groups if design == "pairs" else "none", "batches": "none"}
    if design == "pairs":
        X += rng.normal(size=X.shape)[groups]
    elif design == "batches":  # about 80% of a batch is in one class
        options["batches"] = batches = (latent + rng.normal(0, 0.7, POPULATION_SIZE) > 0).astype(int)
        X += rng.normal(size=(2, GENE_COUNT))[batches]
    elif design == "covariate":
        options["covariates"] = pd.DataFrame({"age": latent + rng.normal(size=POPULATION_SIZE)})
        X[:, 10:20] += options["covariates"].to_numpy()
    is_rare = design == "rare"
    time = np.exp(-1.5 * latent + rng.normal(0, 0.7, POPULATION_SIZE)[groups])
    censoring = rng.exponential(0.18 if is_rare else 4, POPULATION_SIZE)[groups]
    outcomes = {
        "binary": latent > (1.04 if is_rare else 0),
        "multiclass": np.digitize(latent, [-0.2, 1.04] if is_rare else [-0.43, 0.43]),
        "survival": gs.Survival(np.minimum(time, censoring), time < censoring),
        "continuous": gs.Continuous(np.exp(latent / 2) if is_rare else latent),  # skewed
    }
    study = gs.Study(X, outcomes[kind], **options)
    return study, groups, build_pipeline(study)


def draw_subjects(outcome, groups, sample_count, rng):
    """A mask of whole subjects, with enough of each class or enough events to be a valid study."""
    subjects = np.unique(groups)
    while True:
        mask = np.isin(
            groups, rng.choice(subjects, sample_count * len(subjects) // len(groups), replace=False)
        )
        sizes = np.bincount(outcome.strata[mask], minlength=outcome.strata.max() + 1)
        has_events = outcome.kind != "survival" or len(set(groups[mask & outcome.event])) >= 5
        if has_events and (not outcome.classes or sizes.min() >= 3):
            return mask


def simulate(kind, design, effect, seed, repeats=3):
    """A random sample's evaluation, and its final models' predictions for the rest of the population."""
    population, groups, pipeline = make_population(kind, design, effect)
    rng = np.random.default_rng([seed, round(100 * effect)])
    mask = draw_subjects(population.outcome, groups, SAMPLE_COUNTS[design], rng)
    study, fresh = population[mask], np.flatnonzero(~mask)
    if design == "covariate":
        evaluation = cross_validate(study, build_pipeline(study), 5, repeats, seed, 1)
    else:
        evaluation = gs.evaluate(study, n_genes=PANEL_SIZE, repeats=repeats, seed=seed, jobs=1)
    models = pipeline.fit(np.flatnonzero(mask))
    return evaluation, *(pool_predictions([fresh], [model.predict(fresh)]) for model in models)


@pytest.mark.parametrize("design", ["small", *mark_exhaustive("rare", "pairs", "batches")])
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_intervals_cover(kind, design):
    """Both those of cross-validation, and those of an external cohort of the same size."""
    rows = []
    for effect in (0, 0.45, 0.9):
        population, groups, pipeline = make_population(kind, design, effect)
        outcome, structure = population.outcome, pipeline.preprocessor.structure
        for seed in range(RUN_COUNT):
            evaluation, fresh = simulate(kind, design, effect, seed)
            truths = outcome.estimate_metrics(fresh, structure, cross_validated=False)
            for name, truth in truths.items():
                low, high = (evaluation.summary.at[0, f"{name}_{end}"] for end in ("low", "high"))
                rows.append((name, "folds", low <= truth.value <= high, high - low))
            rng, fresh_outcome = (
                np.random.default_rng([seed, round(100 * effect), 1]),
                outcome.take(fresh.indices),
            )
            for _ in range(3):
                mask = draw_subjects(fresh_outcome, groups[fresh.indices], SAMPLE_COUNTS[design], rng)
                cohort = Predictions(*(values[mask] for values in fresh))
                for name, (value, low, high) in outcome.estimate_metrics(
                    cohort, structure, cross_validated=False
                ).items():
                    if not np.isnan(value):
                        rows.append((name, "external", low <= truths[name].value <= high, high - low))
    table = pd.DataFrame(rows, columns=["metric", "source", "covered", "width"])
    summary = table.groupby(["metric", "source"]).agg({"covered": "mean", "width": "median"})
    print(kind, design, summary.unstack().round(2), sep="\n")
    assert summary["covered"].min() >= 0.9
    assert summary.loc[(outcome.primary_metric, "folds"), "width"] < (1.6 if kind == "continuous" else 0.6)


@pytest.mark.parametrize("kind", [OUTCOME_KINDS[0], *mark_exhaustive(*OUTCOME_KINDS[1:])])
def test_the_interval_of_added_value_covers(kind):
    """With effect 0, the genes only mirror the covariate."""
    for effect in (0, 0.45, 0.9):
        compute_statistic, rows = make_population(kind, "covariate", effect)[0].outcome.compute_statistic, []
        for seed in range(40):
            evaluation, both, covariates = simulate(kind, "covariate", effect, seed)
            _, low, high = evaluation.compare("stable", "covariates")
            truth = compute_statistic(both) - compute_statistic(covariates)
            rows.append((low > truth, high < truth, high - low))
        too_high, too_low, width = np.mean(rows, axis=0)
        print(kind, effect, too_high, too_low, round(width, 2))
        assert too_high + too_low <= 0.1


def test_the_auc_interval_includes_chance_on_noise():
    summary = pd.concat(simulate("binary", "noise", 0, seed, repeats=10)[0].summary for seed in range(200))
    excluded_count = ((summary["auc_low"] > 0.5) | (summary["auc_high"] < 0.5)).sum()
    print(excluded_count, "of 200 exclude 0.5")
    assert excluded_count <= 10


def test_a_confounded_batch_does_not_inflate_the_estimates():
    summary = pd.concat(simulate("binary", "batches", 0, seed)[0].summary for seed in range(40))
    assert summary[["balanced_accuracy", "accuracy", "auc"]].mean().tolist() == pytest.approx(
        [0.5] * 3, abs=0.04
    )


def calibrate_fresh_samples(kind, design, effect):
    outcome, frames = make_population(kind, design, effect)[0].outcome, []
    for seed in range(40):
        evaluation, fresh = simulate(kind, design, effect, seed)
        calibration = evaluation.study.outcome.fit_calibration(
            evaluation.get_predictions("stable"), evaluation.structure
        )
        frames.append(
            calibration.apply(fresh.scores).assign(truth=outcome.to_frame().to_numpy()[fresh.indices, 0])
        )
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize("kind", ["binary", *mark_exhaustive("multiclass")])
def test_probabilities_are_calibrated_on_a_weak_signal(kind):
    table = pd.concat(calibrate_fresh_samples(kind, "plain", effect) for effect in (0, 0.3, 0.45, 0.7))
    confidence = np.maximum(table["score"], 1 - table["score"]) if kind == "binary" else table["score"]
    is_correct = table["call"] == table["truth"]
    print(
        is_correct.groupby(confidence.round(1).to_numpy()).agg(["mean", "size"]),
        is_correct[confidence > 0.9].mean(),
    )
    assert is_correct[confidence > 0.9].mean() > 0.88
    assert confidence.mean() == pytest.approx(is_correct.mean(), abs=0.05)


@pytest.mark.parametrize("design", ["small", "rare"])
def test_prediction_intervals_cover(design):
    table = calibrate_fresh_samples("continuous", design, 0.45)
    coverage = table["truth"].between(table["low"], table["high"]).mean()
    print(coverage)
    assert 0.93 < coverage < 0.99

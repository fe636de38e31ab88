"""What every outcome type guarantees: degenerate fits, strata, calibration and memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from scipy.special import expit

import genesel as gs
from genesel.outcomes import Binary, Multiclass, Predictions, SampleStructure
from genesel.outcomes.calibration import AnyCalibration, BinaryCalibration
from genesel.outcomes.labels import encode_labels

OUTCOMES = {
    "binary": lambda latent: encode_labels(pd.Series(latent > 0)),
    "multiclass": lambda latent: encode_labels(pd.Series(np.digitize(latent, [-0.6, 0.6]))),
    "survival": lambda latent: gs.Survival(np.exp(-latent), np.arange(len(latent)) % 4 > 0),
    "continuous": gs.Continuous,
}
for_each_outcome = pytest.mark.parametrize("make_outcome", OUTCOMES.values(), ids=OUTCOMES)


def make_predictions(outcome, inputs, fold_count=1):
    indices, scores = np.arange(len(outcome)), outcome.fit_model(inputs).compute_scores(inputs)
    return Predictions(indices, indices * fold_count // len(indices), scores, outcome.make_calls(scores))


@for_each_outcome
@pytest.mark.parametrize("gene_count", [0, 5, 100])
def test_separating_and_collinear_covariates_give_a_finite_model(make_outcome, gene_count):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=40)
    inputs = np.column_stack([rng.normal(size=(40, gene_count)), latent, 2 * latent, np.ones(40)])
    outcome, indices = make_outcome(latent), np.arange(40)
    scores = outcome.fit_model(inputs, 3).compute_scores(inputs)
    assert np.abs(scores).max() < 200
    assert (
        outcome.compute_statistic(Predictions(indices, 0 * indices, scores, outcome.make_calls(scores))) > 0.9
    )


@for_each_outcome
def test_a_model_without_inputs_is_at_chance(make_outcome):
    outcome = make_outcome(np.random.default_rng(0).normal(size=40))
    predictions = make_predictions(outcome, np.empty((40, 0)))
    estimate = outcome.estimate_metrics(predictions, SampleStructure(np.arange(40)))[outcome.primary_metric]
    assert estimate.value == pytest.approx(outcome.chance_levels[outcome.primary_metric])


def test_a_class_without_training_samples_is_never_called():
    inputs, y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 2
    assert set(make_predictions(Multiclass(2 * y, tuple("abc")), inputs).calls) == {0, 2}
    assert set(make_predictions(Binary(0 * y), inputs).calls) == {0}


def test_half_of_the_training_samples_are_high_risk():
    inputs = np.random.default_rng(0).lognormal(size=(40, 3))
    assert make_predictions(OUTCOMES["survival"](inputs[:, 0]), inputs).calls.sum() == 20


@for_each_outcome
def test_residuals_are_orthogonal_to_a_rank_deficient_design(make_outcome):
    rng = np.random.default_rng(0)
    design = np.column_stack([np.eye(30)[np.arange(60) // 2], np.ones(60), rng.normal(size=60) * 1e6])
    residuals = make_outcome(rng.normal(size=60)).compute_residuals(design)
    assert design.T @ residuals / np.abs(design).max(axis=0)[:, None] == pytest.approx(0, abs=1e-8)
    assert residuals.std() > 0.05


@for_each_outcome
def test_residuals_are_orthogonal_to_blocks_and_covariates(make_outcome):
    rng = np.random.default_rng(0)
    blocks, design = rng.integers(0, 20, 60), rng.normal(size=(60, 2))
    residuals = make_outcome(rng.normal(size=60)).compute_residuals(design, blocks)
    assert np.hstack([np.eye(20)[blocks], design]).T @ residuals == pytest.approx(0, abs=1e-8)
    assert residuals.std() > 0.05


@for_each_outcome
@pytest.mark.parametrize("stratum_count", [3, 100])
def test_differences_between_strata_are_not_signal(make_outcome, stratum_count):
    rng, strata = np.random.default_rng(0), np.arange(200) % stratum_count
    levels = np.linspace(-1.5, 1.5, stratum_count)[strata]
    outcome = make_outcome(levels + rng.normal(0, 0.7, 200))
    predictions, structure = (
        make_predictions(outcome, levels[:, None], 5),
        SampleStructure(np.arange(200), strata),
    )
    chance = outcome.chance_levels[outcome.primary_metric]
    assert outcome.compute_statistic(predictions) > chance + 0.15
    assert outcome.compute_statistic(predictions, strata) == pytest.approx(chance)
    for name, estimate in outcome.estimate_metrics(predictions, structure).items():
        if "auc" in name or name in (outcome.primary_metric, "spearman"):
            assert estimate.value == pytest.approx(outcome.chance_levels[name]), name
    assert outcome.kind == "continuous" or outcome.fit_calibration(predictions, structure).slope < 0.05


@for_each_outcome
@pytest.mark.parametrize("fold_count", [5, 60])
def test_repeats_do_not_narrow_intervals(make_outcome, fold_count):
    rng, structure = np.random.default_rng(0), SampleStructure(np.arange(60))
    inputs = rng.normal(size=(60, 1))
    outcome = make_outcome(inputs[:, 0] + rng.normal(size=60))
    once = make_predictions(outcome, inputs, fold_count)
    twice = Predictions(*(np.concatenate([part, part]) for part in once))
    twice = twice._replace(folds=np.r_[once.folds, once.folds + fold_count])
    repeated = outcome.estimate_metrics(twice, structure)
    for name, estimate in outcome.estimate_metrics(once, structure).items():
        assert estimate.low < estimate.value < estimate.high
        assert repeated[name] == pytest.approx(estimate, rel=1e-3), name


@for_each_outcome
def test_the_difference_of_a_better_method_is_positive(make_outcome):
    rng, structure = np.random.default_rng(0), SampleStructure(np.arange(200))
    inputs = rng.normal(size=(200, 2))
    outcome = make_outcome(inputs[:, 0] + rng.normal(0, 0.5, 200))
    first, second = (make_predictions(outcome, inputs[:, [column]], 5) for column in (0, 1))
    difference = outcome.estimate_difference(first, second, structure, outcome.primary_metric)
    assert difference.value == pytest.approx(
        outcome.compute_statistic(first) - outcome.compute_statistic(second)
    )
    assert 0 < difference.low < difference.value < difference.high
    with pytest.raises(gs.InputError, match=outcome.primary_metric):
        outcome.estimate_difference(first, second, structure, "unknown")


@for_each_outcome
def test_metrics_of_5000_samples_take_little_memory(make_outcome):
    inputs = np.random.default_rng(0).normal(size=(5000, 1))
    outcome = make_outcome(inputs[:, 0])
    predictions, structure = make_predictions(outcome, inputs), SampleStructure(np.arange(5000))
    expected = outcome.estimate_metrics(predictions, structure)  # compiles and imports
    tracemalloc.start()
    assert outcome.estimate_metrics(predictions, structure) == expected
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6


@for_each_outcome
def test_calibration_survives_json_and_keeps_the_calls(make_outcome):
    latent = np.random.default_rng(0).normal(size=40)
    outcome = make_outcome(latent)
    predictions = make_predictions(outcome, latent[:, None])
    calibration, adapter = (
        outcome.fit_calibration(predictions, SampleStructure(np.arange(40))),
        TypeAdapter(AnyCalibration),
    )
    assert adapter.validate_json(adapter.dump_json(calibration)) == calibration
    frame = calibration.apply(predictions.scores)
    assert np.isfinite(frame["score"]).all()
    if outcome.kind != "continuous":
        names = outcome.classes or ("low risk", "high risk")
        assert frame["call"].tolist() == [names[code] for code in predictions.calls]


def test_binary_calibration_is_logistic_and_finite_under_separation():
    scores = np.linspace(-3, 3, 20)
    assert BinaryCalibration(("a", "b")).apply(scores)["score"].to_numpy() == pytest.approx(expit(scores))
    outcome = Binary((scores > 0).astype(int))
    calibration = outcome.fit_calibration(
        Predictions(np.arange(20), np.zeros(20, int), np.sign(scores), outcome.codes),
        SampleStructure(np.arange(20)),
    )
    assert 0.85 < calibration.apply(np.ones(1))["score"][0] < 0.99


@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_calibration_recovers_the_true_slope(kind):
    rng, indices = np.random.default_rng(0), np.arange(4000)
    scores = rng.normal(size=4000)
    noise = rng.logistic(size=4000) if kind == "binary" else rng.gumbel(size=4000)
    outcome = OUTCOMES[kind](0.7 * scores + noise)
    if kind == "survival":
        outcome = gs.Survival(outcome.time, np.ones(4000))
    calibration = outcome.fit_calibration(
        Predictions(indices, 0 * indices, scores, scores > 0), SampleStructure(indices)
    )
    assert calibration.slope == pytest.approx(0.7, abs=0.07)

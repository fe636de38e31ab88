"""The permutation test: its level, its power, and the permutations that it draws."""

import numpy as np
import pandas as pd
import pytest
from helpers import OUTCOME_KINDS, make_study, mark_exhaustive

import genesel as gs
from genesel.analysis import assess_signal
from genesel.pipeline.preprocessor import Preprocessor
from genesel.pipeline.splits import Permuter
from genesel.simulation import simulate, simulate_outcome
from genesel.validation import permutation
from genesel.validation.permutation import permute_outcome

QUICK = {"folds": 3, "permutations": 19, "jobs": 1}


def make_design(design, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    X, y, groups, batches = rng.normal(size=(24, 40)), np.arange(24) % 2, "none", "none"
    if design in ("paired", "replicates"):
        groups = np.arange(24) // 2
        y = y if design == "paired" else groups % 2
        X += 1.5 * rng.normal(size=(12, 40))[groups]
    if design == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    if design == "batches":
        batches = y ^ (np.arange(24) >= 18)
        X += 1.5 * rng.normal(size=(2, 40))[batches]
    if design == "pairs across batches":
        groups = np.arange(24) // 2
        batches = y ^ (groups >= 8)
        X += 1.5 * rng.normal(size=(12, 40))[groups] + 1.5 * rng.normal(size=(2, 40))[batches]
    X[:, :5] += shift * y[:, None]
    return gs.Study(X, y, groups, batches=batches)


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    ["pairs across batches", *mark_exhaustive("plain", "paired", "replicates", "missing", "batches")],
)
def test_level_and_power_in_each_design(design):
    def run_tests(run_count, shift):
        studies = (make_design(design, seed, shift) for seed in range(run_count))
        return [
            gs.permutation_test(study, "stable", 5, seed=seed, **QUICK) for seed, study in enumerate(studies)
        ]

    null_tests = run_tests(200, 0.0)
    assert np.mean([test.p_value <= 0.05 for test in null_tests]) <= 0.07
    if "batches" not in design:
        assert np.mean([test.observed for test in null_tests]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([test.p_value <= 0.05 for test in run_tests(30, 4.0)]) >= 0.8


@pytest.mark.slow
@pytest.mark.parametrize("covariate_effect", [None, 1.0], ids=["genes", "added value"])
@pytest.mark.parametrize("kind", [OUTCOME_KINDS[-1], *mark_exhaustive(*OUTCOME_KINDS[:-1])])
def test_level_and_power_for_each_outcome(kind, covariate_effect):
    def compute_rejection_rate(run_count, effect, sample_count):
        studies = (
            make_study(kind, seed, effect, sample_count, 30, covariate_effect) for seed in range(run_count)
        )
        tests = (
            gs.permutation_test(study, "stable", 5, seed=seed, **QUICK) for seed, study in enumerate(studies)
        )
        return np.mean([test.p_value <= 0.05 for test in tests])

    # An exact test exceeds 7% of 200 runs with a probability of 8%, so 1,000 runs then decide.
    assert compute_rejection_rate(200, 0.0, 48) <= 0.07 or compute_rejection_rate(1000, 0.0, 48) <= 0.06
    assert compute_rejection_rate(20, 1.5, 90) >= 0.8


@pytest.mark.slow
def test_classes_sequenced_to_very_different_depths_give_no_signal():
    def is_rejected(seed):
        rng, y = np.random.default_rng(seed), np.arange(60) % 2
        counts = rng.poisson(np.outer(1 + 9 * y, rng.lognormal(2, 2, 2000)) * rng.gamma(10, 0.1, (60, 2000)))
        study = gs.Study(counts, y, recipe=gs.Recipe.suited_to(counts))
        return assess_signal(study, permutations=19, seed=seed, jobs=1).signal

    assert np.mean([is_rejected(seed) for seed in range(40)]) <= 0.1


@pytest.mark.slow
def test_default_rounds_make_a_borderline_p_value_steadier_across_seeds(planted):
    def compute_spread(study, repeats):
        tests = [
            gs.permutation_test(study, permutations=199, repeats=repeats, seed=s, jobs=1) for s in range(6)
        ]
        return np.std([(test.observed, np.log(test.p_value)) for test in tests], axis=0)

    study = gs.Study(*planted(60, 300, 15, 0.5, seed=3))
    statistic_ratio, p_ratio = compute_spread(study, None) / compute_spread(study, 1)
    assert statistic_ratio < 0.3
    assert p_ratio < 0.8  # the sampling error of 199 permutations remains


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_observed_statistic_is_that_of_evaluate(kind):
    study = make_study(kind, effect=0.6)
    test = gs.permutation_test(study, "univariate", 5, repeats=2, seed=3, permutations=9)
    expected = gs.evaluate(study, "univariate", 5, repeats=2, seed=3).summary[test.metric][0]
    assert test.observed == pytest.approx(expected, abs=0.01 if kind == "continuous" else 1e-12)
    assert test.p_value == (1 + np.sum(test.null >= test.observed)) / 10


def test_outcomes_move_within_mixed_subjects_between_pure_ones_and_stay_in_their_batch():
    groups = np.array([0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 6])
    y = np.array([0, 1, 0, 1, 0, 0, 1, 1, 1, 1, 0])
    batches = np.array([0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1])
    rng = np.random.default_rng(0)
    permuter = Permuter(Preprocessor(gs.Study(rng.normal(size=(11, 20)), y, groups, batches=batches)))
    indices = np.array([permuter.draw_indices(rng) for _ in range(400)])
    draws = y[indices]
    assert np.all(batches[indices] == batches)
    assert np.all(draws[:, [0, 2]] + draws[:, [1, 3]] == 1)
    assert np.all(draws[:, [4, 6]] == draws[:, [5, 7]])
    assert np.all(draws[:, 4] + draws[:, 6] == 1)
    assert np.all(draws[:, 8:].sum(axis=1) == 2)
    assert len(np.unique(draws, axis=0)) == 2 * 2 * 2 * 3


def test_time_event_and_covariates_move_together():
    study = make_study("survival", covariate_effect=1.0)
    before, after = (s.y.join(s.covariates).to_numpy(float).tolist() for s in (study, permute_outcome(study)))
    assert after != before
    assert sorted(after) == sorted(before)


@pytest.mark.parametrize("seed", range(8))
def test_three_against_three_cannot_be_significant(seed, planted):
    test = gs.permutation_test(gs.Study(*planted(6, shift=20)), seed=seed, **QUICK)
    assert test.p_value >= test.lowest_p >= 0.07


@pytest.mark.parametrize("kind", ["binary", "multiclass", "survival", "continuous"])
@pytest.mark.parametrize("is_adjusted", [False, True])
def test_shared_passes_change_no_statistic_of_any_outcome(kind, is_adjusted, monkeypatch):
    rng = np.random.default_rng(1)
    latent, X = rng.normal(size=410), rng.normal(8, 1, (410, 200))
    X[:, :10] += 0.3 * latent[:, None]
    outcome = simulate_outcome(kind, latent, rng)
    design = {
        "covariates": pd.DataFrame({"age": latent + rng.normal(size=410)}),
        "batches": np.arange(410) % 3,
    }
    study = gs.Study(X, outcome.codes if outcome.classes else outcome, **design if is_adjusted else {})
    shared = gs.permutation_test(study, permutations=5, repeats=1, jobs=1)
    monkeypatch.setattr(permutation, "MIN_SAMPLES_PER_FOLD", np.inf)
    separate = gs.permutation_test(study, permutations=5, repeats=1, jobs=1)
    np.testing.assert_allclose([shared.observed, *shared.null], [separate.observed, *separate.null])


@pytest.mark.parametrize(("sample_count", "repeats"), [(70, 1), (90, 3), (450, 1)])
def test_shared_moments_give_the_statistics_of_separate_ones(sample_count, repeats, monkeypatch):
    study = gs.Study(*simulate(sample_count, 300, seed=sample_count), np.arange(sample_count) // 3)
    shared = gs.permutation_test(study, permutations=10, repeats=repeats, jobs=1)
    monkeypatch.setattr(permutation, "MIN_SAMPLES_PER_FOLD", np.inf)
    separate = gs.permutation_test(study, permutations=10, repeats=repeats, jobs=1)
    np.testing.assert_array_equal(shared.null, separate.null)

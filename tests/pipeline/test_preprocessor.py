"""What a fold learns before selection, and that it learns it from the training samples alone."""

import numpy as np
import pandas as pd
import pytest
from helpers import OUTCOME_KINDS, make_study
from scipy.stats import ttest_rel

import genesel as gs
from genesel.pipeline.fitting import Pipeline
from genesel.ranking import ranked_genes


def test_a_fold_keeps_only_genes_that_are_both_expressed_and_variable():
    counts, y = np.random.default_rng(0).poisson(100, (12, 30)), np.arange(12) % 2
    counts[:, 0], counts[:, 1] = np.arange(12) == 0, 100
    (fitted,) = Pipeline.build(gs.Study(counts, y, recipe=gs.Recipe("counts")), "snr", 5).fit()
    assert fitted.ranking.data.usable.tolist() == [False, False] + [True] * 28


def test_pairs_are_ranked_as_by_a_paired_t_test():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = rng.normal(0, 0.3, (40, 300)) + (rng.normal(size=(20, 300)) * rng.lognormal(size=300)).repeat(
        2, axis=0
    )
    X[:, :15] += 0.4 * y[:, None]
    expected = np.argsort(-np.abs(ttest_rel(X[1::2], X[::2]).statistic))[:15]
    table = ranked_genes(gs.Study(X, y, np.arange(40) // 2), "t-test", 15)
    assert table.index.tolist() == [f"x{index:03}" for index in expected]
    assert table["difference"].tolist() == pytest.approx((X[1::2] - X[::2]).mean(axis=0)[expected])


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_genes_are_ranked_by_what_they_add_to_the_covariates(kind):
    study = make_study(kind, effect=1.0, sample_count=200, covariate_effect=2.0)
    unadjusted = gs.Study(study.raw, study.outcome)
    assert sorted(ranked_genes(study, "univariate", 5).index) == [f"x{index:02}" for index in range(5)]
    assert ranked_genes(unadjusted, "univariate", 5).index.min() >= "x05"


def test_effects_are_the_coefficients_of_a_linear_model_with_batch_and_covariate():
    batches = np.arange(48) % 3
    study = make_study("binary", effect=1.0, covariate_effect=1.0, batches=batches)
    table = ranked_genes(study, "t-test", 5)
    design = np.column_stack([study.y, np.eye(3)[batches], study.covariates])
    coefficients, squares, *_ = np.linalg.lstsq(design, study.X[table.index])
    assert table["difference"].tolist() == pytest.approx(coefficients[0])
    assert table["effect_size"].tolist() == pytest.approx(coefficients[0] / np.sqrt(squares / (48 - 5)))


@pytest.mark.parametrize("as_panel", [False, True])
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_a_fit_ignores_the_test_samples_values_outcomes_and_covariates(kind, as_panel):
    study, train = make_study(kind, effect=1.0, covariate_effect=1.0), np.arange(36)
    X, age = study.raw.mask(np.random.default_rng(0).random((48, 40)) < 0.05), study.covariates.copy()
    age.iloc[[3, 36]] = np.nan

    def predict_first_test_sample(X, outcome, age):
        changed = gs.Study(X, outcome, batches=np.arange(48) % 2, covariates=age)
        return Pipeline.build(changed, "stable", "auto", as_panel=as_panel).fit(train)[0].predict([36])[0]

    expected, is_other = predict_first_test_sample(X, study.outcome, age), X.index > 36
    X.loc[is_other] *= -3
    age.loc[is_other] += 50
    permuted = study.outcome.take(np.r_[train, np.arange(47, 35, -1)])
    assert predict_first_test_sample(X, permuted, age) == pytest.approx(expected)


def test_cohorts_are_left_out_one_at_a_time():
    cohorts = pd.Series(np.repeat(list("cab"), 16))
    result = gs.evaluate(make_study("binary", effect=1.0, cohorts=cohorts), n_genes=5)
    assert [set(cohorts[test]) for _, test in result.splits] == [{"a"}, {"b"}, {"c"}]
    assert all(len(train) == 32 for train, _ in result.splits)

"""Selection for multiclass, survival and continuous outcomes, and with covariates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif, r_regression
from sklearn.linear_model import lars_path
from sklearn.preprocessing import scale

import genesel as gs
from genesel._utils.arrays import make_read_only
from genesel.methods import METHODS
from genesel.outcomes import Binary, Multiclass
from genesel.selection.training import ALL_OUTCOMES, TrainingData

GENERAL_METHODS = ["stable", "univariate", "lasso"]


def make_outcome(kind, signal, rng):
    if kind == "survival":
        return gs.Survival(rng.exponential(np.exp(-2 * signal)), rng.random(len(signal)) < 0.8)
    values = signal + rng.normal(0, 0.3, len(signal))
    if kind == "continuous":
        return gs.Continuous(values)
    if kind == "binary":
        return Binary((values > np.median(values)).astype(int))
    return Multiclass(values.argsort().argsort() * 3 // len(values), ("a", "b", "c"))


def simulate_markers(kind, sample_count=90, seed=0):
    """The first four of 200 genes measure the signal, with alternating signs."""
    rng = np.random.default_rng(seed)
    signal, X = rng.normal(size=sample_count), rng.normal(8, 1, (sample_count, 200))
    X[:, :4] += 1.5 * np.outer(signal, [1, -1, 1, -1])
    return pd.DataFrame(X).add_prefix("g"), make_outcome(kind, signal, rng)


def make_adjusted_data(X, outcome, design):
    regressors = np.column_stack([np.ones(len(X)), design])
    adjusted = X - regressors @ np.linalg.lstsq(regressors, X)[0]
    return TrainingData(
        make_read_only(adjusted), np.arange(len(X)), outcome, np.arange(X.shape[1]), design=design
    )


def test_cox_score_equals_coxph_with_tied_times():
    table = pd.read_csv(Path(__file__).parent / "oracles" / "cox_scores.tsv", sep="\t")
    samples, expected = table.iloc[:-1], table.iloc[-1, 2:]
    outcome = gs.Survival(samples["time"], samples["event"].astype(int))
    fitted = gs.selector("univariate").fit(samples[expected.index], outcome)
    np.testing.assert_allclose(fitted.scores_, expected, rtol=1e-9)
    assert fitted.direction_[0] == 1


def test_univariate_equals_the_f_statistic_and_the_correlation():
    X, classes = simulate_markers("multiclass")
    fitted = gs.selector("univariate").fit(X, np.array(classes.classes)[classes.codes])
    np.testing.assert_allclose(fitted.scores_, f_classif(X, classes.codes)[0], rtol=1e-7)
    assert fitted.classes_.tolist() == ["a", "b", "c"]
    X, outcome = simulate_markers("continuous")
    fitted = gs.selector("univariate").fit(X, outcome.values)
    np.testing.assert_allclose(fitted.scores_ * fitted.direction_, r_regression(X, outcome.values), atol=1e-9)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_univariate_with_a_design_equals_the_partial_f_test(kind):
    X, outcome = simulate_markers(kind)
    design, X = X.to_numpy()[:, :2], X.to_numpy()[:, 2:]
    reduced = np.column_stack([np.ones(90), design])
    full = np.column_stack([reduced, pd.get_dummies(outcome.codes, drop_first=True)])
    reduced_error, full_error = (np.linalg.lstsq(columns, X)[1] for columns in (reduced, full))
    expected = (reduced_error / full_error - 1) * (90 - full.shape[1]) / (full.shape[1] - 3)
    scores = METHODS["univariate"]().rank(make_adjusted_data(X, outcome, design), 5).scores
    np.testing.assert_allclose(scores ** (2 if kind == "binary" else 1), expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["survival", "continuous"])
def test_lasso_has_the_active_set_of_scikit_learns_path_on_the_residuals(kind):
    X, outcome = simulate_markers(kind)
    path = lars_path(scale(X), outcome.compute_residuals()[:, 0], method="lasso", max_iter=40)[2].T
    active = np.abs(path[1:] + path[:-1]) > 1e-12
    expected = active[active.sum(axis=1) == 12][0]
    assert gs.selector("lasso", 12).fit(X, outcome).get_support().tolist() == expected.tolist()


@pytest.mark.parametrize("kind", ALL_OUTCOMES)
@pytest.mark.parametrize("name", GENERAL_METHODS)
def test_finds_the_markers_whatever_the_order_of_samples_and_genes(name, kind):
    X, outcome = simulate_markers(kind)
    X = X.assign(copy=X["g150"], constant=0.1)
    fitted, order = gs.selector(name, 8).fit(X, outcome), np.random.default_rng(1).permutation(90)
    assert len({"g0", "g1", "g2", "g3"} & set(fitted.table().index)) >= 3
    assert fitted.ranking_[-1] == 202
    permuted = gs.selector(name, 8).fit(X.iloc[order, ::-1], outcome.take(order))
    assert permuted.ranking_[::-1].tolist() == fitted.ranking_.tolist()


@pytest.mark.parametrize("kind", ALL_OUTCOMES)
@pytest.mark.parametrize("name", GENERAL_METHODS)
def test_genes_are_ranked_by_what_they_add_to_the_design(name, kind):
    rng = np.random.default_rng(0)
    X, covariate = rng.normal(size=(200, 100)), rng.normal(size=200)
    X[:, 1:11] = covariate[:, None] + 0.3 * X[:, 1:11]
    outcome = make_outcome(kind, covariate + 0.5 * X[:, 0], rng)
    assert gs.selector("univariate", 1).fit(X, outcome).table().index[0] in range(1, 11)
    assert METHODS[name]().rank(make_adjusted_data(X, outcome, covariate[:, None]), 3).top(1).tolist() == [0]


@pytest.mark.parametrize("name", ["stable", "lasso"])
def test_every_class_gets_markers_where_the_f_statistic_serves_one(name):
    y, X = np.arange(120) % 4, np.random.default_rng(0).normal(size=(120, 500))
    X[:, :30] += 6 * (y == 0)[:, None]
    for code in (1, 2, 3):
        X[:, 30 * code : 30 * code + 5] += 2 * (y == code)[:, None]
    assert set(gs.selector("univariate", 12).fit(X, y).table().index // 30) == {0}
    assert set(gs.selector(name, 12).fit(X, y).table().index // 30) >= {0, 1, 2, 3}


@pytest.mark.parametrize("kind", ALL_OUTCOMES)
@pytest.mark.parametrize("name", GENERAL_METHODS)
@pytest.mark.parametrize("gene_count", [0, 1, 2, 40])
def test_small_inputs_with_a_gene_equal_to_the_outcome(name, kind, gene_count):
    X, outcome = simulate_markers(kind, 12)
    X = X.iloc[:, 4 : 4 + gene_count].assign(exact=outcome.compute_residuals()[:, 0], constant=0.1)
    with np.errstate(all="raise"):
        fitted = gs.selector(name, 15).fit(X, outcome)
    assert sorted(fitted.ranking_) == list(range(1, gene_count + 3))
    assert not np.isnan(fitted.scores_).any()
    assert fitted.ranking_[-2] <= 3 and fitted.ranking_[-1] == gene_count + 2


def test_an_outcome_in_another_order_is_refused():
    X, outcome = simulate_markers("continuous")
    with pytest.raises(gs.InputError, match=r"y\.loc\[X\.index\]"):
        gs.selector("univariate").fit(X, gs.Continuous(pd.Series(outcome.values, X.index)[::-1]))

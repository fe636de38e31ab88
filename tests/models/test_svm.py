"""The SVM solver, SVM-RFE and pruning."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE
from sklearn.svm import SVC, LinearSVC

import genesel as gs
from genesel.models.svm import fit_dual, fit_squared_hinge, fit_svm

KINDS = [
    "wide",
    "tall",
    "inseparable",
    "identical columns",
    "identical samples",
    "intensities",
    "tall intensities",
    "integers",
    "imbalanced",
]


def make_hard_case(kind, seed):
    rng = np.random.default_rng(seed)
    samples, genes = {
        "tall": (120, 12),
        "inseparable": (60, 3),
        "tall intensities": (80, 8),
        "integers": (40, 10),
        "imbalanced": (60, 6),
    }.get(kind, (30, 80))
    y = (np.arange(samples) % (8 if kind == "imbalanced" else 2) == 0).astype(int)
    X = rng.normal(size=(samples, genes)) + 0.4 * y[:, None] * (kind != "inseparable")
    if kind == "identical columns":
        X[:, 40:] = X[:, :40]
    if kind == "identical samples":
        X[15:] = X[:15]  # with opposite labels
    if "intensities" in kind:
        X = np.exp(X + rng.uniform(2, 8, genes))
    return (X.round() if kind == "integers" else X), y


def compute_duality_gap(X, y, beta, intercept):
    weights = beta @ X
    primal = weights @ weights / 2 + np.maximum(0, 1 - (2 * y - 1) * (X @ weights + intercept)).sum()
    return (primal - np.abs(beta).sum() + weights @ weights / 2) / max(primal, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_solution_is_optimal(kind):
    for seed in range(25):
        X, y = make_hard_case(kind, seed)
        X = X - X.mean(axis=0)
        beta, intercept = fit_dual(X @ X.T, y, 1.0, np.zeros(len(y)))
        assert abs(beta.sum()) < 1e-7
        assert np.all((beta * (2 * y - 1) >= 0) & (np.abs(beta) <= 1))
        assert abs(compute_duality_gap(X, y, beta, intercept)) < 1e-5


@pytest.mark.parametrize("kind", KINDS)
def test_squared_hinge_solution_meets_the_optimality_conditions(kind):
    for seed in range(10):
        X, y = make_hard_case(kind, seed)
        X, signs = X - X.mean(axis=0), 2 * y - 1
        beta, intercept = fit_squared_hinge(X @ X.T, y, 1.0, np.zeros(len(y)))
        losses = np.maximum(0, 1 - signs * (X @ (beta @ X) + intercept))
        assert abs(beta.sum()) < 1e-6
        np.testing.assert_allclose(beta, 2 * signs * losses, atol=1e-3)


def test_stepped_rfe_equals_elimination_with_liblinear(planted):
    X, y = planted(shift=1)
    genes = gs.selector("t-test", 60).fit(X, y).table().index
    while len(genes) > 13:  # 60, 45, 33, 24, 18, 13
        svm = LinearSVC(tol=1e-10, dual=False, intercept_scaling=1e3).fit(X[genes], y)
        genes = genes[np.argsort(-np.abs(svm.coef_[0]))[: int(0.75 * len(genes))]]
    assert set(gs.selector("svm-rfe-stepped", 13, shortlist=60).fit(X, y).table().index) == set(genes)


def test_classifier_on_many_samples_equals_libsvm(planted):
    X, y = (part.to_numpy() for part in planted(1500, 8, shift=1))
    weights, intercept = fit_svm(X, y)
    assert X @ weights + intercept == pytest.approx(
        SVC(kernel="linear", tol=1e-8).fit(X, y).decision_function(X), abs=1e-3
    )


@pytest.mark.parametrize("kind", KINDS)
def test_each_step_of_rfe_removes_a_smallest_weight(kind):
    for seed in range(4):
        X, y = make_hard_case(kind, seed)
        X = X - X.mean(axis=0)
        order = np.argsort(gs.selector("svm-rfe").fit(X, y).ranking_)
        for count in range(2, len(order) + 1):
            rest = X[:, order[:count]]
            weights = np.abs(fit_dual(rest @ rest.T, y, 1.0, np.zeros(len(y)))[0] @ rest)
            assert weights[-1] <= weights.min() * (1 + 1e-4) + 1e-8


@pytest.mark.parametrize(("samples", "genes"), [(30, 600), (100, 25)])
def test_rfe_gives_scikit_learns_converged_ranking(samples, genes, planted):
    X, y = planted(samples, genes, shift=1)
    expected = RFE(SVC(kernel="linear", tol=1e-8), n_features_to_select=1).fit(X, y).ranking_
    assert np.mean(gs.selector("svm-rfe").fit(X, y).ranking_ == expected) >= 0.99


@pytest.mark.parametrize("step", [20, 0.25])
def test_rfe_with_larger_steps(step, planted):
    X, y = planted(shift=1)
    count = 20 if step == 20 else 50
    expected = RFE(SVC(kernel="linear", tol=1e-8), n_features_to_select=count, step=step).fit(X, y).support_
    assert gs.selector("svm-rfe", count, step=step).fit(X, y).get_support().tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(12))
def test_pruning_leaves_no_similar_pair_and_removes_nothing_else(seed):
    rng = np.random.default_rng(seed)
    y, threshold, absolute = np.arange(20) % 2, rng.uniform(0.3, 0.9), seed % 3 == 0
    X = pd.DataFrame(
        rng.normal(size=(20, 3)) @ rng.normal(size=(3, 60)) + rng.normal(0, 0.4, (20, 60))
    ).add_prefix("g")
    go = rng.uniform(0.3, 1, (60, 60))
    go = np.minimum(go, go.T)
    go[:10] = go[:, :10] = np.nan
    name, r = ("fisher-rg", "fisher-r")[seed % 2], X.corr().abs() if absolute else X.corr()
    similarity = ((r + go) / 2).fillna(r) if name == "fisher-rg" else r
    options = {
        "threshold": threshold,
        "absolute": absolute,
        "similarity": lambda names: lambda genes: go[np.ix_(genes, genes)],
    }
    fitted = gs.selector(name, 60, **options).fit(X, y)
    retained, removed, score = (
        fitted.get_feature_names_out(),
        fitted.replacements(),
        pd.Series(fitted.scores_, X.columns),
    )
    assert sorted([*retained, *removed["removed"]]) == sorted(X.columns)
    assert np.triu(similarity.loc[retained, retained], 1).max() < threshold
    assert len(removed)
    for gene, better, correlation, _ in removed.itertuples(index=False):
        assert better in retained
        assert score[better] > score[gene]
        assert similarity.loc[gene, better] >= threshold
        assert correlation == pytest.approx(r.loc[gene, better])


def test_go_protects_a_correlated_gene_with_another_function():
    rng = np.random.default_rng(0)
    y = np.arange(30) % 2
    X = pd.DataFrame(
        (y + rng.normal(0, 0.3, 30))[:, None] + rng.normal(0, 0.01, (30, 3)), columns=["HBA1", "HBA2", "CDK4"]
    )
    assert [gs.selector(name).fit(X, y).n_genes_ for name in ("fisher-r", "fisher-rg")] == [1, 2]
    assert gs.evaluate(gs.Study(X, y), ["fisher-r", "fisher-rg"], 3, repeats=1).summary[
        "n_genes"
    ].tolist() == [1, 2]


def test_go_without_annotations_warns(planted):
    with pytest.warns(UserWarning, match="No feature has a GO annotation"):
        gs.selector("fisher-rg").fit(*planted())
    assert "No feature has a GO annotation" in repr(gs.evaluate(gs.Study(*planted()), "fisher-rg", repeats=1))


def test_too_many_samples_for_a_gram_matrix_raise_an_input_error():
    with pytest.raises(gs.InputError, match="at most 20,000 training samples"):
        gs.selector("svst").fit(np.arange(20_002.0)[:, None], np.arange(20_002) % 2)

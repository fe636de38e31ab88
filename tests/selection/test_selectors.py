"""What every named method must satisfy, and the baseline methods against their references."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif
from sklearn.linear_model import lars_path
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import genesel as gs
from genesel.imputation import FuzzyGOImputer
from genesel.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:No feature has a GO annotation")
every_method = pytest.mark.parametrize("name", METHODS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator", [*(gs.selector(name, 2) for name in METHODS), FuzzyGOImputer()], ids=[*METHODS, "imputer"]
)
def test_passes_scikit_learns_checks(estimator):
    assert [
        check["check_name"]
        for check in check_estimator(estimator, on_fail=None)
        if check["status"] == "failed"
    ] == []


@every_method
@pytest.mark.parametrize("tied", [False, True])
def test_order_of_samples_and_genes_changes_no_ranking(name, tied, planted):
    X, y = planted(samples=24, genes=120, shift=1)
    X = (X.round() if tied else X).assign(copy=lambda frame: frame["g00002"], constant=0.3)
    permuted = X.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    first, second = (
        pd.Series(gs.selector(name, 10).fit(part, y[part.index]).ranking_, part.columns)
        for part in (X, permuted)
    )
    assert first.to_dict() == second.to_dict()
    assert sorted(first) == list(range(1, 123))


@every_method
def test_constant_gene_ranks_last_with_a_finite_score(name, planted):
    X, y = planted(genes=30)
    fitted = gs.selector(name, 5).fit(X.assign(a_constant=0.1), y)
    assert fitted.ranking_[-1] == 31
    assert np.isfinite(fitted.scores_).all()


@every_method
def test_all_genes_constant(name):
    assert sorted(gs.selector(name, 2).fit(np.ones((6, 4)), [0, 1] * 3).ranking_) == [1, 2, 3, 4]


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"random", "all-genes"}))
def test_finds_planted_markers_inside_a_pipeline(name, planted):
    X, y = planted(samples=80, markers=3, shift=2.2)
    pipeline = make_pipeline(gs.selector(name, 3), SVC(kernel="linear")).fit(
        X, y.map({0: "normal", 1: "tumour"})
    )
    assert len({"g00000", "g00001", "g00002"} & set(pipeline[0].get_feature_names_out())) >= 2


@pytest.mark.parametrize("seed", range(3))
def test_mrmr_equals_a_literal_version(seed, planted):
    X, y = planted(shift=1, seed=seed)
    f, r = f_classif(X, y)[0], np.maximum(np.abs(np.corrcoef(X.T)), 0.001)
    selected = [int(f.argmax())]
    while len(selected) < 12:
        selected.append(
            max(set(range(200)) - set(selected), key=lambda gene: f[gene] / r[gene, selected].mean())
        )
    assert np.argsort(gs.selector("mrmr", 12).fit(X, y).ranking_)[:12].tolist() == selected


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [5, 34])
def test_lasso_has_the_active_set_of_scikit_learns_path(seed, count, planted):
    X, y = planted(shift=1, seed=seed)
    path = lars_path(((X - X.mean()) / X.std()).to_numpy(), (y - y.mean()).to_numpy(), method="lasso")[2].T
    between_knots = np.abs(path[1:] + path[:-1]) > 1e-12
    expected = between_knots[between_knots.sum(axis=1) == count][0]
    assert gs.selector("lasso", count).fit(X, y).get_support().tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: gs.selector("t_test"), "Choose from: snr, t-test"),
        (lambda X, y: gs.selector("snr", threshold=1), "has no option threshold"),
        (lambda X, y: gs.selector("snr", 0).fit(X, y), "n_genes must be"),
        (lambda X, y: gs.selector("svst", C=-1).fit(X, y), "C must be"),
        (lambda X, y: gs.selector("snr").fit(X, np.arange(40) % 3), "3 class"),
        (lambda X, y: gs.selector("snr").fit(X, y.reset_index(drop=True)), "X has the samples s000"),
    ],
)
def test_invalid_input_raises_an_input_error(call, message, planted):
    with pytest.raises(gs.InputError, match=message):
        call(*planted())

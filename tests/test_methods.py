"""The registry of named methods."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, f_regression

import genesel as gs
from genesel.methods import CHEN, METHODS, MOHAMMADI, get_baselines, resolve_methods, variant
from genesel.selection.base import Selector
from genesel.selection.scores import Score
from genesel.selection.training import Ranking


def compute_fold_change(data):
    return abs(data.moments.difference)


class FirstGenes(Selector):
    def rank(self, data, depth):
        scores = -data.tiebreak.astype(float)
        return Ranking(data, scores, (scores,))


def test_named_methods_run_without_importing_scikit_learn():
    script = """
import sys, numpy as np, genesel as gs
X = np.random.default_rng(0).normal(size=(30, 40))
names = ["stable", "univariate", "t-test", "lasso", "mrmr", "svm-rfe-stepped", "random"]
assert len(gs.evaluate(gs.Study(X, np.arange(30) % 2), names, 3, repeats=1, jobs=1).summary) == 7
print("sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("name", sorted({*CHEN, *MOHAMMADI, "mrmr"} - {"all-genes"}))
def test_two_class_methods_reject_other_outcomes(name, planted):
    X = planted()[0]
    with pytest.raises(gs.InputError, match=rf"{name} takes two classes, not 3 classes.*`positive=`"):
        resolve_methods(gs.Study(X, np.arange(40) % 3), name, 5)
    with pytest.raises(gs.InputError, match="takes two classes, not the continuous outcome"):
        gs.selector(name).fit(X, np.linspace(0, 1, 40))


def test_baselines_depend_on_the_outcome_and_the_sample_count():
    assert list(get_baselines("binary", 100)) == ["univariate", "mrmr", "lasso", "svm-rfe-stepped"]
    assert list(get_baselines("binary", 5000)) == ["univariate", "mrmr", "lasso"]
    assert list(get_baselines("survival", 100)) == ["univariate", "lasso"]


def test_user_defined_methods_and_variants_are_resolved_and_picklable(planted):
    methods = [
        partial(Score, statistic=compute_fold_change),
        FirstGenes(n_genes=3),
        variant("mdmr", direction="up"),
        SelectKBest(k=4),
    ]
    study = gs.Study(*planted())
    resolved = pickle.loads(pickle.dumps(resolve_methods(study, methods, 5)))
    assert [method.has_own_count for method in resolved] == [False, True, False, True]
    assert resolved[2].label == "mdmr(direction='up')"
    summary = gs.evaluate(study, methods, 5, repeats=1, jobs=1).summary
    assert summary["n_genes"].tolist() == [5, 3, 5, 4]
    assert summary["balanced_accuracy"].min() > 0.85


def test_a_scikit_learn_selector_gets_the_residuals_of_a_continuous_outcome(planted):
    X = planted()[0]
    study = gs.Study(X, gs.Continuous(X["g00100"] + 0.2 * X["g00101"]))
    assert gs.evaluate(study, SelectKBest(f_regression, k=1), repeats=1, jobs=1).summary["r2"][0] > 0.8


@pytest.mark.parametrize("name", METHODS)
def test_the_estimator_has_the_parameters_of_its_ranker(name):
    assert variant(name, n_genes=7)().get_params(deep=False) == vars(METHODS[name](n_genes=7))

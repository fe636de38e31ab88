"""The single-gene scores, RFGS and SVST against independent oracles."""

import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import genesel as gs
from genesel.outcomes import Binary
from genesel.selection.overlap import compute_overlap, find_roots
from genesel.selection.training import TrainingData


def compute_tnom(a, b):
    cuts = [-np.inf, *np.unique(np.r_[a, b])]
    errors = [np.sum(a <= cut) + np.sum(b > cut) for cut in cuts]
    return min(min(errors), len(a) + len(b) - max(errors))


def compute_mdmr(a, b):
    u = stats.mannwhitneyu(a, b, method="asymptotic").statistic
    return min(u, len(a) * len(b) - u)


def compute_wepo(a, b):
    both = np.r_[a, b]
    distances = np.array([x - y for x, y in itertools.product(a, b)]) / np.abs(both - both.mean()).mean()
    return min(distances[distances > 0].sum(), -distances[distances < 0].sum())


ORACLES = {
    "snr": lambda a, b: abs(a.mean() - b.mean()) / (a.std(ddof=1) + b.std(ddof=1)),
    "t-test": lambda a, b: abs(stats.ttest_ind(a, b, equal_var=False).statistic),
    "lsd": lambda a, b: (a.mean() - b.mean()) ** 2 / (a.var(ddof=1) + b.var(ddof=1)),
    "tnom": compute_tnom,
    "mdmr": compute_mdmr,
    "wepo": compute_wepo,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ORACLES)
@pytest.mark.parametrize("seed", range(6))
def test_score_equals_its_oracle_with_and_without_ties(name, seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rng.integers(12, 30)) % (2 + seed % 2) == 0)
    X = np.hstack([rng.normal(1e3, 1, (len(y), 40)), rng.integers(0, 4, (len(y), 40))])
    fitted = gs.selector(name).fit(X, y)
    assert fitted.scores_ == pytest.approx([ORACLES[name](gene[y], gene[~y]) for gene in X.T], abs=1e-9)
    assert np.array_equal(fitted.direction_[:40], np.sign(X[y].mean(axis=0) - X[~y].mean(axis=0))[:40])
    best_first = fitted.scores_[np.argsort(fitted.ranking_)] * (1 if name in ("tnom", "mdmr", "wepo") else -1)
    assert np.all(np.diff(best_first) > -1e-8)


@pytest.mark.parametrize(("name", "score"), [("snr", 0), ("t-test", 0), ("lsd", 0), ("tnom", 3), ("mdmr", 6)])
def test_constant_gene_has_the_worst_score(name, score):
    assert gs.selector(name).fit(np.full((7, 1), 0.1), [0, 0, 0, 1, 1, 1, 1]).scores_[0] == score


@pytest.mark.parametrize("name", ORACLES)
def test_difference_without_spread_ranks_first(name, planted):
    X, y = planted(shift=1)
    assert gs.selector(name, 1).fit(X.assign(step=y * 0.1), y).get_feature_names_out().tolist() == ["step"]


def test_mdmr_in_one_direction(planted):
    X, y = planted(markers=2, shift=5)
    X["g00001"] *= -1
    found = [
        gs.selector("mdmr", 1, direction=direction).fit(X, y).get_feature_names_out()[0]
        for direction in ("up", "down")
    ]
    assert found == ["g00000", "g00001"]


def test_rfgs_roots_are_those_of_real_trees(planted):
    X, y = (part.to_numpy() for part in planted(samples=45, genes=300, shift=1))
    X = X.round(1)
    impurity = compute_overlap(TrainingData(X, np.arange(45), Binary(y), np.arange(300))).impurity
    by_split = np.argsort(impurity, kind="stable")
    ranks = np.argsort(by_split)
    found, unique = by_split[find_roots(ranks, np.random.default_rng(0).random(300), 41)], 0
    for group, root in enumerate(found):
        genes = by_split[ranks[group::41]]
        tree = DecisionTreeClassifier(max_depth=1, random_state=0).fit(X[:, genes], y).tree_
        assert impurity[root] == pytest.approx(tree.impurity[1:] @ tree.n_node_samples[1:] / 45)
        if np.isclose(impurity[genes], impurity[root]).sum() == 1:
            assert root == genes[tree.feature[0]]
            unique += 1
    assert unique > 30
    assert sorted(ranks) == list(range(300))


def test_rfgs_votes_follow_the_hypergeometric_distribution(planted):
    X, y = planted(samples=200, genes=20, markers=0)
    fitted = gs.selector("rfgs", groups=5, cycles=4000).fit(X, y)
    assert fitted.votes_.sum() == 5 * 4000
    # The gene of rank k wins if none of the k better ones is among its 3 group members.
    expected = stats.hypergeom.pmf(0, 19, np.arange(20), 3)
    assert np.sort(fitted.votes_)[::-1] / 4000 == pytest.approx(expected, abs=0.03)


def test_svst_is_snr_on_the_support_vectors(planted):
    X, y = planted(samples=60, genes=30)
    support = np.sort(SVC(kernel="linear", tol=1e-8).fit(X, y).support_)
    fitted = gs.selector("svst").fit(X, y)
    assert fitted.support_samples_.tolist() == support.tolist()
    retained, labels = X.to_numpy()[support], y.to_numpy()[support] == 1
    assert fitted.scores_ == pytest.approx(
        [ORACLES["snr"](gene[labels], gene[~labels]) for gene in retained.T]
    )


def test_svst_uses_the_whole_of_a_class_with_one_support_vector():
    X, y = [[0], [1], [4], [6]], [0, 0, 1, 1]
    assert gs.selector("svst").fit(X, y).scores_ == pytest.approx(gs.selector("snr").fit(X, y).scores_)

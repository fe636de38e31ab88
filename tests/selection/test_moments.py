"""Class moments that are pooled from groups of rows, and the permutation test that uses them."""

import numpy as np
import pytest

import genesel as gs
from genesel._utils.arrays import make_read_only
from genesel.ranking import select_genes
from genesel.selection import moments
from genesel.simulation import simulate
from genesel.validation import permutation


@pytest.mark.parametrize("seed", range(10))
def test_pooled_groups_have_numpys_moments(seed, monkeypatch):
    monkeypatch.setattr(moments, "CACHED_VALUES", 1)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 700)) + 10.0 ** rng.integers(0, 7, 700)
    X[1:, :50] = rng.normal(size=50)  # constant, but for a row that is in no group
    groups = [rng.choice(np.arange(1, 40), size, replace=False) for size in (0, 1, 30, 7, 0, 22)]
    class_groups = np.array([rng.permutation([0, 1, 2]), rng.permutation([3, 4, 5])])
    pooled = moments.GroupMoments(make_read_only(X), groups).moments(class_groups)
    for label, indices in enumerate(class_groups):
        values = X[np.concatenate([groups[n] for n in indices])]
        assert pooled.sizes[label] == len(values)
        np.testing.assert_allclose(pooled.means[label], values.mean(axis=0), rtol=1e-13)
        np.testing.assert_allclose(pooled.variances[label], values.var(axis=0, ddof=1), 1e-8, 1e-25)
    assert not pooled.variances[:, :50].any() and not pooled.difference[:50].any()


@pytest.mark.parametrize(("samples", "repeats"), [(70, 1), (90, 7), (450, 1)])
def test_shared_passes_give_the_permutations_of_separate_ones(samples, repeats, monkeypatch):
    X, y = simulate(samples, 300, seed=samples)
    study = gs.Study(X, y, np.arange(samples) // 3)
    shared = gs.permutation_test(study, permutations=20, repeats=repeats, jobs=1)
    monkeypatch.setattr(permutation, "MIN_SAMPLES_PER_FOLD", np.inf)
    separate = gs.permutation_test(study, permutations=20, repeats=repeats, jobs=1)
    np.testing.assert_array_equal(shared.null, separate.null)
    assert shared.observed == separate.observed


def test_a_fold_retains_only_expressed_and_varying_genes():
    counts, y = np.random.default_rng(0).poisson(100, (12, 30)), np.arange(12) % 2
    counts[:, 0], counts[:, 1] = np.arange(12) == 0, 100
    ranking = select_genes(gs.Study(counts, y, recipe=gs.Recipe("counts"))).fitted.ranking
    assert ranking.data.usable.tolist() == [False, False] + [True] * 28

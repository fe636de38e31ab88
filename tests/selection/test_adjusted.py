"""The implicit adjustment for covariates equals least-squares residuals."""

import numpy as np
import pytest
from helpers import OUTCOME_KINDS

from genesel._utils.arrays import compute_basis, make_read_only
from genesel.methods import METHODS, get_method_names
from genesel.selection.adjusted import AdjustedData
from genesel.selection.training import TrainingData
from genesel.simulation import simulate_outcome


def make_pair(kind, seed):
    """The implicitly adjusted data, and data whose matrix holds the residuals."""
    rng = np.random.default_rng(seed)
    latent, rows, X = rng.normal(size=70), rng.permutation(70)[:57], rng.normal(8, 1, (70, 300))
    covariates = rng.normal(size=(57, 1 + seed)) + latent[rows, None]
    X[:, :10] += latent[:, None]
    X[rows, 20], X[:, 21] = 3 * covariates[:, 0] + 1, 0.1
    outcome, basis = simulate_outcome(kind, latent, rng).take(rows), compute_basis(covariates)
    centered, residuals = covariates - covariates.mean(axis=0), X.copy()
    residuals[rows] -= centered @ np.linalg.lstsq(centered, X[rows])[0]
    residuals[:, 20:22] = residuals[rows, 20:22].mean(axis=0)
    data = TrainingData(make_read_only(X), rows, outcome, np.arange(300))
    expected = TrainingData(make_read_only(residuals), rows, outcome, np.arange(300), design=basis)
    return AdjustedData.from_data(data, basis), expected


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_statistics_are_those_of_the_residuals(kind, seed):
    actual, expected = make_pair(kind, seed)
    assert np.flatnonzero(~actual.usable).tolist() == [20, 21]
    np.testing.assert_allclose(actual.totals, expected.totals, atol=1e-9)
    np.testing.assert_allclose(actual.cross_products, expected.project(expected.residuals), atol=1e-9)
    np.testing.assert_allclose(actual.columns(np.arange(30)), expected.matrix[expected.rows, :30].T)
    if kind == "binary":
        for actual_part, expected_part in zip(actual.moments, expected.moments, strict=True):
            np.testing.assert_allclose(actual_part, expected_part, atol=1e-9)


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_every_method_selects_as_on_the_residuals(kind):
    for name in get_method_names(kind):
        if "-rg" not in name:  # these need GO
            actual, expected = (METHODS[name]().rank(data, 10).top(10) for data in make_pair(kind, 1))
            assert actual.tolist() == expected.tolist(), name

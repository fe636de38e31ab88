import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import genesel as gs
from genesel._utils.arrays import make_read_only
from genesel._utils.errors import InputError
from genesel.outcomes import Binary
from genesel.selection import forward
from genesel.selection.training import TrainingData
from genesel.simulation import simulate


def select_genes(X, y, n_genes=15):
    return list(gs.selector("stable", n_genes=n_genes).fit(X, y).table().index)


def compute_welch_t(X, y):
    return np.abs(stats.ttest_ind(X[y == 1], X[y == 0], equal_var=False).statistic)


def simulate_scaled_markers(scale, samples=80, seed=0, **options):
    X, y = simulate(samples, 2000, seed=seed, **options)
    X.iloc[:, :40] *= scale
    return X, y


def compute_standard_errors(X, y, pooling):
    differences = X[y == 1].mean(0) - X[y == 0].mean(0)
    own, pooled = (
        differences / stats.ttest_ind(X[y == 1], X[y == 0], equal_var=equal).statistic
        for equal in (False, True)
    )
    return np.sqrt((1 - pooling) * own**2 + pooling * pooled**2)


def select_reference_panel(X, y, offset, pooling, count):
    """The documented second step, with every candidate panel's merit computed from scratch."""

    def score(values):
        up, down = values[y == 1], values[y == 0]
        return (up.mean(0) - down.mean(0)) / (compute_standard_errors(values, y, pooling) + offset)

    shortlist = np.argsort(-np.abs(score(X)))[:100]
    values = X[:, shortlist] * np.sign(score(X))[shortlist]
    values -= (values[y == 1].mean(0) + values[y == 0].mean(0)) / 2
    limit = 1.5 * np.sqrt((values**2).mean(0))
    values = values.clip(-limit, limit)
    scores = score(values)
    for label in (0, 1):
        values[y == label] -= values[y == label].mean(0)
    covariance = 0.07 * np.corrcoef(values.T) + 0.93 * np.eye(100)
    selected = []
    for _ in range(count):
        panels = [[*selected, g] for g in range(100) if g not in selected]
        selected = max(panels, key=lambda p: scores[p].sum() / np.sqrt(covariance[np.ix_(p, p)].sum()))
    return shortlist[selected]


@pytest.mark.parametrize(("scale", "shrinkage"), [(0.3, 0), (10, 10)])
def test_shrinkage_follows_the_markers_variance_and_the_panel_matches_its_definition(
    scale, shrinkage, monkeypatch
):
    monkeypatch.setattr(forward, "MIN_FIRST_DEVIANCE", np.inf)  # disables the multivariate step
    X, y = (part.to_numpy() for part in simulate_scaled_markers(scale, shift=1.5, prevalence=0.3))
    fitted = gs.selector(
        "stable",
    ).fit(X, y)
    differences = np.abs(X[y == 1].mean(0) - X[y == 0].mean(0))
    pooling = 0 if shrinkage else 40 / (40 + y.sum())
    errors = compute_standard_errors(X, y, pooling)
    offset = shrinkage * np.median(errors)
    assert (fitted.shrinkage_, fitted.n_multivariate_) == (shrinkage, 0)
    np.testing.assert_allclose(fitted.scores_, differences / (errors + offset))
    assert list(fitted.table().index) == list(select_reference_panel(X, y, offset, pooling, 15))


@pytest.mark.parametrize("options", [{}, {"factor_strength": 0}, {"up_share": 1}, {"prevalence": 0.25}])
def test_predicts_fresh_samples_as_well_as_welch_t(options):
    gains = []
    for seed in range(8):
        X, y = (part.to_numpy() for part in simulate(380, 2000, seed=seed, **options))
        accuracies = []
        for genes in (select_genes(X[:80], y[:80]), np.argsort(-compute_welch_t(X[:80], y[:80]))[:15]):
            model = make_pipeline(StandardScaler(), LogisticRegression(alpha=10, class_weight="balanced"))
            calls = model.fit(X[:80, genes], y[:80]).predict(X[80:, genes])
            accuracies.append(balanced_accuracy_score(y[80:], calls))
        gains.append(accuracies[0] - accuracies[1])
    assert np.mean(gains) > -0.02


def test_lists_replicate_better_than_welch_t_where_variable_genes_carry_the_signal():
    stable_overlap = welch_overlap = 0
    for seed in range(5):
        X, y = simulate_scaled_markers(3, seed=seed, shift=1.5, factor_strength=0.5)
        halves = [(X[:40], y[:40]), (X[40:], y[40:])]
        stable_overlap += len(set.intersection(*(set(select_genes(*half)) for half in halves)))
        welch_overlap += len(
            set.intersection(*(set(np.argsort(-compute_welch_t(*half))[:15]) for half in halves))
        )
    assert stable_overlap >= 1.3 * welch_overlap > 0


@pytest.mark.parametrize("seed", range(12))
def test_order_units_and_class_names_do_not_matter(seed):
    X, y = simulate_scaled_markers(1 + seed % 3, samples=(6, 12, 40, 60)[seed % 4], seed=seed)
    if seed % 2:
        X = X.round()  # many exact ties
    X["copy"] = X.iloc[:, 0]
    expected = select_genes(X, y, 120)
    assert (
        select_genes(
            X.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2),
            y.sample(frac=1, random_state=1),
            120,
        )
        == expected
    )
    assert (
        select_genes(X * 1e-7, y, 120)
        == select_genes(X * 3e5, y, 120)
        == select_genes(X, 1 - y, 120)
        == expected
    )


@pytest.mark.parametrize(("markers", "scale_spread", "expected"), [(30, 0.6, 0), (300, 0.6, 1), (300, 0, 0)])
def test_many_markers_are_shrunk_unless_the_genes_are_standardised(markers, scale_spread, expected):
    X, y = simulate(120, 3000, markers=markers, shift=1.2, scale_spread=scale_spread, factor_strength=0)
    X = X if scale_spread else X / X.std()
    assert gs.selector("stable").fit(X, y).shrinkage_ == pytest.approx(expected, abs=0.2)


def test_a_longer_list_begins_with_the_shorter_one():
    X, y = simulate_scaled_markers(3)
    longest = select_genes(X, y, 150)
    assert len(set(longest)) == 150
    for count in (1, 2, 15, 99, 100, 101):
        assert select_genes(X, y, count) == longest[:count]


@pytest.mark.parametrize("genes", [1, 2, 3, 10])
@pytest.mark.parametrize("samples", [4, 5, 30])
def test_tiny_inputs_and_constant_genes(samples, genes):
    X, y = simulate(samples, genes, markers=1, shift=1000)
    X.insert(0, "constant", 0.1)
    assert np.isfinite(
        gs.selector(
            "stable",
        )
        .fit(X, y)
        .scores_
    ).all()
    order = select_genes(X, y)
    assert (order[0], order[-1], len(order)) == ("g00000", "constant", genes + 1)
    assert select_genes(X * 0, y) == sorted(X.columns)


def test_genes_without_noise_come_first_by_their_difference():
    X, y = simulate_scaled_markers(0.3)
    assert select_genes(X.assign(small=0.1 * y, large=-0.7 * y), y)[:2] == ["large", "small"]


def test_filtered_genes_and_other_samples_have_no_influence():
    X, y = (part.to_numpy() for part in simulate_scaled_markers(2))
    allowed, rows = np.arange(2000) % 2 == 0, np.arange(20, 80)
    data = TrainingData(
        make_read_only(np.ascontiguousarray(X)), rows, Binary(y[rows]), np.arange(2000), allowed
    )
    assert list(
        gs.selector(
            "stable",
        )
        .rank(data, 15)
        .top(15)
    ) == [2 * g for g in select_genes(X[rows][:, allowed], y[rows])]


def test_a_longer_simulation_begins_with_the_shorter_one():
    (X, y), (longer, labels) = simulate(30, 100, seed=3), simulate(90, 100, seed=3)
    np.testing.assert_allclose(longer[:30], X)
    assert labels[:30].equals(y)
    assert not np.allclose(simulate(30, 100, seed=4)[0], X)


def test_simulation_has_the_stated_shifts_scales_and_factors():
    X, y = simulate(4000, 400, markers=4, up_share=0.75, factor_strength=0, prevalence=0.25)
    noise = X[y == 0].std()
    assert y.sum() == 1000
    shifts = (X[y == 1].mean() - X[y == 0].mean()) / noise
    np.testing.assert_allclose(shifts, [0.9, 0.9, 0.9, -0.9] + [0] * 396, atol=0.16)
    assert np.log(noise).std() == pytest.approx(0.6, abs=0.06)
    strengths = np.linalg.eigvalsh(simulate(1000, 200, shift=0)[0].corr())
    assert (strengths > 5).sum() == 5


@pytest.mark.parametrize("options", [{"genes": 10}, {"prevalence": 1}, {"up_share": 2}])
def test_impossible_simulations_raise_an_input_error(options):
    with pytest.raises(InputError):
        simulate(**options)

"""The default panel's size, shrunken effects and substitutes."""

import numpy as np
import pytest
from helpers import OUTCOME_KINDS, make_study
from scipy.stats import norm

import genesel as gs
from genesel.differential import shrink_effects
from genesel.pipeline.fitting import Pipeline
from genesel.ranking import select_genes
from genesel.selection.support import estimate_shrinkage
from genesel.simulation import simulate

QUICK = {"permutations": 19, "repeats": 1, "jobs": 1}


def test_the_posterior_equals_that_of_the_true_prior():
    rng, grid = np.random.default_rng(0), np.array([2.0, 3, 4, 6])
    z_scores = np.abs(rng.normal(size=100_000) * np.where(rng.random(100_000) < 0.05, 3, 1))
    share = 0.05 * norm.pdf(grid, 0, 3) / (0.05 * norm.pdf(grid, 0, 3) + 0.95 * norm.pdf(grid))
    factors, probabilities = estimate_shrinkage(grid, z_scores)
    assert factors == pytest.approx(share * 8 / 9, abs=0.06)
    assert probabilities[2:] == pytest.approx((share * norm.cdf(grid * (8 / 9) ** 0.5))[2:], abs=0.03)


def fit_panels(markers, shift, run_count):
    """For the default and for 15 genes: the mean numbers of markers and of others, and the accuracy."""
    results = []
    for seed in range(run_count):
        X, y = simulate(260, 5000, markers=markers, shift=shift, factor_strength=0, seed=1000 + seed)
        study = gs.Study(X, y, "none", batches="none")
        for fitted in (Pipeline.build(study, "stable", count).fit(np.arange(60))[0] for count in (None, 15)):
            accuracy = np.mean(fitted.predict(np.arange(60, 260))[1] == y[60:])
            results.append((np.sum(fitted.features < markers), np.sum(fitted.features >= markers), accuracy))
    return np.mean(results[::2], axis=0), np.mean(results[1::2], axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(("markers", "shift"), [(3, 1.3), (4, 1.5)])
def test_a_few_markers_are_not_padded_with_noise(markers, shift):
    (kept, noise, accuracy), padded = fit_panels(markers, shift, 50)
    assert kept >= 0.8 * markers
    assert noise <= 1.5
    assert accuracy >= padded[2] + 0.06


def test_a_weak_signal_in_many_genes_keeps_many():
    assert fit_panels(200, 0.5, 5)[0][:2].sum() > 13


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_a_default_panel_is_never_empty_and_a_count_is_exact(kind):
    for effect in (0, 2):
        study = make_study(kind, effect=effect, sample_count=90, gene_count=1000)
        assert 1 <= len(gs.Panel.fit(study).genes) <= (9 if effect else 15)
        assert (
            len(gs.Panel.fit(study, n_genes=15).genes) == len(gs.Panel.fit(study, "univariate").genes) == 15
        )


def test_included_genes_and_genes_that_cancel_noise_stay():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X, shared = rng.normal(size=(200, 300)), rng.normal(0, 3, 200)
    X[:, 0] += shared + 4 * y
    X[:, 1] += shared
    selection = select_genes(gs.Study(X, y), n_genes=None, include=["x250"])
    assert {"x000", "x001", "x250"} <= set(selection.table().index)


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_shrunken_effects_of_selected_genes_are_nearer_to_those_in_new_samples(kind):
    errors = []
    for seed in range(4):
        study = make_study(kind, seed, effect=0.7, sample_count=460, gene_count=1000)
        column, convert = study.outcome.wording.effect_column, np.log if kind == "survival" else np.abs
        first, second = (gs.differential_expression(part) for part in (study[:60], study[60:]))
        table = shrink_effects(first, column).nsmallest(15, "p_value")
        errors.append(
            [
                np.mean((convert(table[name]) - convert(second[column])) ** 2)
                for name in (column, "shrunken_effect")
            ]
        )
    observed, shrunken = np.mean(errors, axis=0)
    assert shrunken < 0.6 * observed


def test_the_verdict_names_the_leading_genes_and_counts_the_supported_ones():
    analysis = gs.analyze(make_study("binary", effect=2.0, gene_count=500), n_genes=10, **QUICK)
    genes = analysis.genes()
    assert set(genes.index[genes["sign_probability"] >= 0.99]) == {f"x00{n}" for n in range(5)}
    assert (
        f"leading genes are {', '.join(genes.index[:3])}; 5 of the 10 genes are well supported"
        in analysis.verdict
    )


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_the_best_substitute_is_another_marker_and_costs_less_than_noise(kind):
    analysis = gs.analyze(make_study(kind, effect=2.0, sample_count=90), n_genes=1, **QUICK)
    table = analysis.find_substitutes(6)
    assert set(table["feature"]) == set(analysis.panel.genes.index)
    assert set(table["substitute"][:4]) | set(table["feature"]) == {f"x0{n}" for n in range(5)}
    assert table["change"][:4].min() > table["change"][4:].max() + 0.05

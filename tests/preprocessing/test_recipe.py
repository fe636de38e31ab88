"""Transforms and per-sample normalisation."""

import numpy as np
import pytest
from scipy.stats import ttest_ind, zscore
from simulated_designs import make_assay_counts

import genesel as gs
from genesel.preprocessing.transforms import infer_transform

Y = np.arange(60) % 2


def compute_effect_sizes(values):
    return ttest_ind(values[Y == 1], values[Y == 0], nan_policy="omit").statistic * 2 / np.sqrt(len(Y))


def test_transform_suits_the_values_and_never_logs_twice():
    rng = np.random.default_rng(0)
    intensities = rng.lognormal(5, 2, (10, 600))
    is_undetected = rng.random((10, 600)) < 0.2
    estimated_counts = rng.poisson(np.geomspace(0.1, 5000, 900), (10, 900)) * np.tile([0.37, 1], 450)
    expected = {
        "intensities": [intensities, intensities.round() - 30, intensities[:, :40]],
        "counts": [
            rng.poisson(intensities / 10),
            rng.poisson(np.minimum(intensities / 200, 20)),
            rng.poisson(intensities * 50) * (np.arange(600) > 100),
            estimated_counts,
        ],
        "proteins": [np.where(is_undetected, 0, intensities.round(2) * 1e4), (intensities * 1e5).round()],
        "ct": [np.where(is_undetected, 40, rng.normal(27, 3, (10, 600)).round(2))],
        "none": [np.log2(intensities), zscore(np.log(intensities)), rng.normal(25, 3, (10, 1200)).round(1)],
        "asinh": [intensities[:, :20]],
    }
    for transform, matrices in expected.items():
        for values in matrices:
            recipe = gs.Recipe.suited_to(values)
            assert recipe.transform == transform
            assert infer_transform(recipe.apply(values)) == "none"


@pytest.mark.parametrize("feature_count", [48, 384])
@pytest.mark.parametrize(("noise_slope", "expected"), [(0.04, "ct"), (0, "none"), (-0.04, "none")])
def test_ct_values_without_undetected_ones_are_told_from_log_intensities(
    feature_count, noise_slope, expected
):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        means = rng.uniform(17, 33, feature_count)
        deviations = (0.5 + noise_slope * (means - 25)) * rng.lognormal(0, 0.25, feature_count)
        values = rng.normal(means, deviations, (40, feature_count)) + rng.normal(0, 0.5, (40, 1))
        assert infer_transform(values) == expected


@pytest.mark.parametrize("undetected", [np.nan, 0, 23])
def test_a_detection_limit_does_not_make_log_intensities_ct_values(undetected):
    rng = np.random.default_rng(0)
    values = rng.normal(rng.normal(24, 2, 400), 1, (40, 400))
    assert infer_transform(np.where(values < 23, undetected, values)) == "none"


def test_recipes_equal_their_formulas():
    raw = np.random.default_rng(0).lognormal(5, 2, (10, 600))
    log10 = gs.Recipe("log10", standardise=True)
    assert log10.apply(raw) == pytest.approx(zscore(np.log10(raw), axis=1, ddof=1))
    medians = np.median(raw, axis=1, keepdims=True)
    assert gs.Recipe("intensities").apply(raw) == pytest.approx(np.arcsinh(raw / medians))
    counts = gs.Recipe("counts")
    assert counts.apply(raw * np.arange(1, 11)[:, None]) == pytest.approx(counts.apply(raw))
    assert gs.Recipe("ct").apply(np.array([[25.0, 40, 45]])).tolist() == [[15, 0, 0]]
    np.testing.assert_array_equal(gs.Recipe("proteins").apply(np.array([[8.0, 0]])), [[3, np.nan]])


@pytest.mark.parametrize("gene_count", [60, 3000])
def test_log_values_lose_a_sample_shift_but_keep_one_sided_markers(gene_count):
    rng, marker_count = np.random.default_rng(0), gene_count // 3
    values = rng.normal(8, 1, gene_count) + rng.normal(0, 0.5, (60, gene_count))
    values[Y == 1, :marker_count] += 1.5
    shifted = values + rng.normal(0.3 * Y, 0.5)[:, None]
    normalised = gs.Recipe.suited_to(shifted).apply(shifted)
    differences = normalised[Y == 1].mean(axis=0) - normalised[Y == 0].mean(axis=0)
    assert differences[:marker_count].mean() == pytest.approx(1.5, abs=0.1)
    assert differences[marker_count:].mean() == pytest.approx(0, abs=0.1)


def test_values_stay_as_given_on_request_and_with_few_features():
    values = np.random.default_rng(0).normal(8, 1, (60, 100))
    assert not gs.Recipe.suited_to(values, "none").changes_values
    assert not gs.Recipe.suited_to(values[:, :12]).changes_values
    np.testing.assert_array_equal(gs.Study(values, Y).X, values)


def test_a_fitted_recipe_treats_each_sample_alone_and_checks_the_feature_count():
    counts = make_assay_counts(8)
    recipe = gs.Recipe.suited_to(counts)
    assert recipe.apply(counts[:1]) == pytest.approx(recipe.apply(counts)[:1])
    reordered = gs.Recipe.suited_to(counts[::-1, ::-1]).apply(counts[:, ::-1])
    assert reordered[:, ::-1] == pytest.approx(recipe.apply(counts))
    with pytest.raises(gs.InputError, match="fitted to 30 features, but the matrix has 20"):
        recipe.apply(counts[:, :20])


@pytest.mark.parametrize("changed_count", [8, 15])
def test_size_factors_ignore_the_genes_that_change(changed_count):
    for seed in range(5):
        counts = make_assay_counts(changed_count, seed=seed)
        effects = compute_effect_sizes(gs.Recipe.suited_to(counts).apply(counts))
        assert abs(effects[changed_count:].mean()) < 0.3
        assert effects[:changed_count].min() > 2


def test_housekeeping_genes_identify_a_change_in_most_genes():
    counts = make_assay_counts(12, gene_count=15)
    study = gs.Study(counts, Y, recipe=gs.Recipe.suited_to(counts, housekeeping=[12, 13, 14]))
    assert compute_effect_sizes(study.X.to_numpy())[:12].min() > 2
    assert "3 housekeeping genes" in repr(study)
    assert "relative" not in repr(study)
    counts[:, 12] = 0
    with pytest.raises(gs.InputError, match="housekeeping"):
        gs.Recipe.suited_to(counts, housekeeping=[12])


def test_failed_reactions_are_missing_and_absent_genes_are_not():
    rng = np.random.default_rng(0)
    ct = np.where(rng.random((60, 40)) < 0.1, 40, rng.normal(26, 0.5, (60, 40)))
    ct[Y == 0, 0] = 40
    study = gs.Study(ct, Y, recipe=gs.Recipe.suited_to(ct))
    assert (study.X.iloc[Y == 0, 0] == 0).all()
    assert np.mean(study.X.isna().to_numpy()[:, 1:] == (ct[:, 1:] == 40)) > 0.99


@pytest.mark.parametrize(("sign", "expected"), [(1, "none"), (-1, "ct")])
def test_the_side_of_the_missing_values_tells_intensities_from_ct_values(sign, expected):
    deviations = np.random.default_rng(0).normal(np.linspace(-4, 4, 60), 1, (40, 60))
    assert (
        gs.Recipe.suited_to(np.where(deviations < -2, np.nan, 26 + sign * deviations)).transform == expected
    )

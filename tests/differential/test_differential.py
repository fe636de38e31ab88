"""Per-feature statistics against R's results (make_reference.R), planted effects and null simulations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genesel as gs
from genesel.differential.log_values import compute_tmm_factors

TEST_COLUMNS = ["statistic", "p_value", "fdr"]


def read_reference(name):
    return pd.read_csv(Path(__file__).parent / "reference" / f"{name}.csv.xz").copy()


def run_test(X, y, groups="none", batches="none", **options):
    return gs.differential_expression(gs.Study(X, y, groups, batches=batches, **options))


@pytest.mark.parametrize(
    ("name", "groups", "batches", "covariates"),
    [
        ("unpaired", None, None, []),
        ("paired", "pair", None, []),
        ("covariates", None, "batch", ["age", "sex"]),
        ("paired_batches", "pair", "batch", []),
        ("replicates", "subject", None, []),
        ("continuous", None, None, ["age"]),
        ("incomplete_covariates", None, "batch", ["age", "sex"]),
        ("incomplete_paired", "pair", None, []),
    ],
)
def test_results_equal_limma_trend(name, groups, batches, covariates):
    samples = read_reference("samples")
    table = run_test(
        read_reference("incomplete" if "incomplete" in name else "values"),
        gs.Continuous(samples["dose"]) if name == "continuous" else samples["class"],
        samples.get(groups, "none"),
        samples.get(batches, "none"),
        covariates=samples[covariates],
    )
    effect = "slope" if name == "continuous" else "log2_fold_change"
    columns = [effect, f"{effect}_low", f"{effect}_high", *TEST_COLUMNS]
    np.testing.assert_allclose(table[columns], read_reference(name), rtol=1e-5, atol=1e-12)


def test_cohorts_are_adjusted_like_batches():
    samples = read_reference("samples")
    options = {"cohorts": samples["batch"], "covariates": samples[["age", "sex"]]}
    table = run_test(read_reference("values"), samples["class"], **options)
    np.testing.assert_allclose(table["p_value"], read_reference("covariates")["P.Value"], rtol=1e-5)


@pytest.mark.parametrize("classes", [("a", "b", "c"), ("low", "medium", "high")])
def test_multiclass_results_equal_limma(classes):
    samples, expected = read_reference("samples"), read_reference("multiclass").to_numpy()
    labels = np.array(classes)[samples["subtype"]]
    table = run_test(read_reference("incomplete"), labels, covariates=samples[["age"]], classes=classes)
    prefix = "log2_fold_change_class_" if "low" in classes else "log2_fold_change_"
    np.testing.assert_allclose(table[[prefix + name for name in classes]], expected[:, 2:], rtol=1e-5)
    # limma approximates the F statistic of an incomplete feature, so only the complete ones are compared.
    np.testing.assert_allclose(table[["statistic", "p_value"]][::2], expected[::2, :2], rtol=1e-5)
    assert table["class"].tolist() == [classes[k] for k in np.abs(expected[:, 2:]).argmax(axis=1)]
    assert (
        table["log2_fold_change"].between(table["log2_fold_change_low"], table["log2_fold_change_high"]).all()
    )


@pytest.mark.parametrize("block_size", [500, 1_000_000])
def test_hazard_ratios_equal_coxph(block_size, monkeypatch):
    monkeypatch.setattr("genesel._utils.arrays.BLOCK_SIZE", block_size)
    samples = read_reference("samples")
    outcome = gs.Survival(samples["time"], samples["event"])
    values = read_reference("incomplete").iloc[:, :60].assign(constant=1.0)
    table = run_test(values, outcome, batches=samples["batch"], covariates=samples[["age", "sex"]])
    columns = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high", "statistic", "p_value"]
    np.testing.assert_allclose(table[columns][:60], read_reference("cox"), rtol=1e-3)
    assert table.loc["constant", columns].isna().all()


def test_counts_agree_with_edger_and_limma():
    counts, expected = read_reference("counts"), read_reference("counts_limma").set_index("gene")
    factors = compute_tmm_factors(counts.to_numpy(dtype=float)[:, expected.index])
    np.testing.assert_allclose(factors, read_reference("tmm")["norm.factors"], rtol=2e-3)
    for recipe in (None, gs.Recipe.suited_to(counts)):
        table = run_test(counts, [0, 1] * 6, recipe=recipe).reset_index(drop=True)
        top = table["p_value"].nsmallest(100).index
        assert top.isin(expected["P.Value"].nsmallest(100).index).sum() >= 95
        assert (table["log2_fold_change"] - expected["logFC"]).abs().max() < 0.03
        assert table.loc[(counts.sum() < 10).to_numpy(), TEST_COLUMNS].isna().all(axis=None)


@pytest.mark.parametrize("kind", ["intensities", "zeros", "proteins", "ct", "log10", "targeted counts"])
def test_fourfold_change_is_two_on_every_scale(kind):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 15)
    logs = rng.uniform(5, 14, 100 if kind in ("ct", "targeted counts") else 800) + np.zeros((30, 1))
    logs[:, :3] = np.array([8, 10, 12]) + 2 * y[:, None]
    logs += rng.normal(0, 0.1, logs.shape) + rng.normal(0, 0.5, (30, 1)) + 0.5 * y[:, None]
    is_missing = (rng.random(logs.shape) < 0.05) & (np.arange(logs.shape[1]) >= 3)
    values, recipe = {
        "intensities": (2**logs, "auto"),
        "zeros": (np.where(is_missing, 0, 2**logs), "intensities"),
        "proteins": (np.where(is_missing, 0, 2 ** (logs + 12)), "auto"),
        "ct": (np.where(is_missing, 40, 36 - logs), "auto"),
        "log10": (2**logs, gs.Recipe("log10", standardise=True)),
        "targeted counts": (rng.poisson(2**logs), "auto"),
    }[kind]
    recipe = gs.Recipe.suited_to(values, recipe) if isinstance(recipe, str) else recipe
    table = run_test(values, y, recipe=recipe)
    np.testing.assert_allclose(table["log2_fold_change"][:3], 2, atol=0.15)


def test_combined_cohorts_give_fold_changes_on_the_original_scales():
    rng, y = np.random.default_rng(0), np.tile([0, 1], 10)
    logs = rng.uniform(5, 12, 600) + rng.normal(0, 0.1, (2, 20, 600))
    logs[:, :, 0] = 9 + 3 * y + rng.normal(0, 0.1, (2, 20))
    columns = [f"feature_{index}" for index in range(600)]
    counts = pd.DataFrame(rng.poisson(2 ** logs[1]), columns=columns)
    counts[["feature_1", "feature_99"]] = 0  # filtered in this cohort; the second sorts last
    studies = {
        "array": gs.Study(pd.DataFrame(logs[0], columns=columns), y),
        "counts": gs.Study(counts, y, recipe=gs.Recipe.suited_to(counts)),
    }
    effects = gs.differential_expression(gs.combine(studies))["log2_fold_change"]
    assert effects[columns[:3]].tolist() == pytest.approx([3, 0, 0], abs=0.15)


def simulate_null(design, rng):
    """200 features without an effect of the outcome, but with the dependence or confounder of the design."""
    n, y, options = 24, np.tile([0, 1], 12), {}
    noise = rng.normal(size=(n, 200))
    if design == "counts":
        means = np.exp(rng.normal(5, 1, 600)) * (1 + y[:, None])
        return rng.negative_binomial(10, 10 / (10 + means)), y, options
    subjects = {
        "pairs": np.arange(n) // 2,
        "replicates": np.arange(n) % 8,
        "replicated pairs": np.arange(n) // 4,
        "few pairs": np.maximum(np.arange(n), 1),
        "survival replicates": np.arange(n * 4) // 2,
    }.get(design)
    if subjects is not None:
        options["groups"], noise = subjects, rng.normal(size=(len(subjects), 200))
        cells = 2 * subjects + np.resize(y, len(subjects)) * (design == "replicated pairs")
        noise += rng.normal(size=(100, 200))[subjects] + rng.normal(size=(100, 200))[cells]
    if design in ("batches", "covariate"):
        confounder = np.where(np.arange(n) < 6, 1 - y, y)
        noise += np.outer(confounder, rng.normal(size=200))
        options = {"batches": confounder} if design == "batches" else {"covariates": pd.DataFrame(confounder)}
    if design == "missing":
        noise[rng.random(noise.shape) < 0.3] = np.nan
    if design == "multiclass":
        y = np.arange(n) % 3
    if design == "survival replicates":
        y = gs.Survival(rng.exponential(size=48)[subjects], (rng.random(48) < 0.8)[subjects])
    return rng.uniform(4, 12, 200) + noise * np.sqrt(2 / rng.chisquare(8, 200)), y, options


@pytest.mark.parametrize(
    "design",
    [
        "unpaired",
        "pairs",
        "replicates",
        "replicated pairs",
        "few pairs",
        "batches",
        "covariate",
        "missing",
        "counts",
        "multiclass",
        "survival replicates",
    ],
)
def test_null_simulations_keep_the_error_rates(design):
    rng, tables = np.random.default_rng(0), []
    for _ in range(60):
        X, y, options = simulate_null(design, rng)
        tables.append(run_test(X, y, **options))
    assert 0.04 <= np.mean([(table["p_value"] < 0.05).mean() for table in tables]) <= 0.06
    # Without any effect, the FDR is the probability of any discovery. 8 of 60 exceeds 5% at p < 0.01.
    assert sum(table["fdr"].min() < 0.05 for table in tables) <= 8


def test_untestable_features_get_nan_and_do_not_affect_the_others():
    values, y = read_reference("values"), read_reference("samples")["class"]
    extended = values.assign(constant=7.3, empty=np.nan, one_class=values["V1"].where(y == 0))
    table = run_test(extended, y)
    assert table[["log2_fold_change", *TEST_COLUMNS]][-3:].isna().all(axis=None)
    pd.testing.assert_frame_equal(table[:-3], run_test(values, y))


def test_single_feature_gets_the_ordinary_t_test():
    values, y = read_reference("values")[["V1"]], read_reference("samples")["class"]
    expected = stats.ttest_ind(values["V1"][y == 1], values["V1"][y == 0])
    assert run_test(values, y).loc["V1", "p_value"] == pytest.approx(expected.pvalue)


def test_outcome_that_equals_a_covariate_is_rejected():
    samples = read_reference("samples")
    with pytest.raises(gs.InputError, match="confounded"):
        run_test(read_reference("values"), samples["class"], covariates=samples[["class"]])


@pytest.mark.slow
@pytest.mark.real_data
def test_y_chromosome_genes_lead_the_comparison_of_sexes():
    study = gs.load("sex-pickrell")
    table = gs.differential_expression(study).set_axis(study.features["symbol"]).nsmallest(5, "p_value")
    assert {"RPS4Y1", "EIF1AY"} <= set(table.index)
    assert table.loc["RPS4Y1", "log2_fold_change"] > 4

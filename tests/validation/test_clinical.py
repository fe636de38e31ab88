"""Operating points, absolute risks, net benefit and added value."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import OUTCOME_KINDS, make_study, mark_exhaustive
from scipy.special import expit, logit
from scipy.stats import CensoredData, binom, ecdf

import genesel as gs
from genesel.outcomes import Binary, Predictions, SampleStructure
from genesel.outcomes.calibration import BinaryCalibration, SurvivalCalibration
from genesel.simulation import simulate
from genesel.validation.clinical import IntendedUse, compute_cox_table
from genesel.validation.performance import Performance

ORACLES = Path(__file__).parents[1] / "outcomes/oracles"
DATA = pd.read_table(ORACLES / "inputs.tsv")
EXPECTED = {
    name: np.array(values.replace("NA", "nan").split(), dtype=float)
    for name, values in (line.split("\t") for line in (ORACLES / "expected.tsv").read_text().splitlines())
}
SURVIVAL, RISK, ROWS = (
    gs.Survival(DATA["time"], DATA["event"], horizon=5),
    DATA["risk"].to_numpy(),
    np.arange(len(DATA)),
)


def assess(outcome, calibration):
    return Performance(
        outcome, Predictions(ROWS, 0 * ROWS, RISK, (RISK > 0).astype(int)), SampleStructure(ROWS), calibration
    )


@pytest.mark.parametrize("name", ["cox_table", "cox_table_stratified"])
def test_the_cox_table_and_its_test_of_proportional_hazards_equal_survival(name):
    table = compute_cox_table(
        SURVIVAL, DATA[["x1", "x2", "x5"]], DATA["stratum"].to_numpy() if "strat" in name else None
    )
    assert table.to_numpy().T.ravel() == pytest.approx(EXPECTED[name], rel=1e-4)


def test_baseline_survival_and_risks_equal_survival():
    slope, times = EXPECTED["risk_slope"][0], np.array([2.0, 5, 10])
    for repeats in (1, 3):
        hazards = SURVIVAL.compute_baseline_hazard(
            np.tile(ROWS, repeats), np.tile(slope * RISK, repeats), times
        )
        assert np.exp(-hazards) == pytest.approx(EXPECTED["baseline_survival"], rel=1e-5)
    risks = SurvivalCalibration((), slope, 5, tuple(times), tuple(hazards)).apply(RISK[:10])["risk"]
    assert risks.to_numpy() == pytest.approx(EXPECTED["risks_by_5"], rel=1e-5)


def test_net_benefit_equals_the_counts_of_true_and_false_positives():
    y = (DATA["class"] == 2).to_numpy()
    curve = assess(Binary(y.astype(int)), BinaryCalibration(("0", "1"), 0.8)).decision_curve
    for threshold, row in curve.iterrows():
        for name, is_treated in (
            ("Panel", expit(0.8 * RISK + logit(y.mean())) >= threshold),
            ("Treat all", ROWS >= 0),
        ):
            expected = np.mean(is_treated & y) - np.mean(is_treated & ~y) * threshold / (1 - threshold)
            assert row[name] == pytest.approx(expected, abs=1e-4)


def test_net_benefit_with_censoring_uses_the_treated_patients_kaplan_meier_risk():
    calibration = SurvivalCalibration((), 1.0, 5, (0, 10), (0, 1))
    risks = calibration.apply(RISK)["risk"].to_numpy()
    for threshold, value in assess(SURVIVAL, calibration).decision_curve["Panel"][:0.8].items():
        treated = DATA[risks >= threshold]
        rate = ecdf(CensoredData.right_censored(treated["time"], treated["event"] == 0)).cdf.evaluate(5)
        assert value == pytest.approx(
            len(treated) / len(DATA) * (rate - (1 - rate) * threshold / (1 - threshold)), abs=1e-4
        )


@pytest.mark.parametrize("name", ["sensitivity", "specificity"])
def test_a_cutoff_is_stored_used_and_reported(name, tmp_path):
    X, y = simulate(520, 200, markers=6, shift=0.9)
    analysis = gs.analyze(
        gs.Study(X[:120], y[:120]), **{name: 0.95}, prevalence=0.1, permutations=19, repeats=2, jobs=1
    )
    assert [analysis.summary[name].iloc[0], analysis.panel.about[name]] == pytest.approx([0.95] * 2, abs=0.04)
    assert f"cut-off for a {name} of 0.95" in analysis.verdict
    analysis.panel.save(tmp_path / "panel.json")
    panel = gs.Panel.load(tmp_path / "panel.json")
    summary = panel.validate(gs.Study(X[120:], y[120:]), random_panels=0).summary
    calls, members = panel.predict(X[120:])["call"], y[120:] == (name == "sensitivity")
    assert np.mean(calls[members] == str(int(name == "sensitivity"))) == pytest.approx(
        summary[name]["frozen"], abs=0.03
    )
    assert (
        summary[name]["frozen"]
        > gs.Panel.fit(analysis.study)
        .validate(gs.Study(X[120:], y[120:]), random_panels=0)
        .summary[name]["frozen"]
    )
    assert analysis.performance.predictive_values["Prevalence"][0] == "10%"
    balanced = panel.model_copy(
        update={"calibration": BinaryCalibration(panel.classes, panel.calibration.slope)}
    )
    assert logit(panel.predict(X)["score"].to_numpy()) == pytest.approx(
        logit(balanced.predict(X)["score"].to_numpy()) + logit(0.1)
    )


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("binary", {"sensitivity": 0.99}, "at least 99 subjects.*there are 24"),
        ("binary", {"sensitivity": 95}, "between 0 and 1"),
        ("binary", {"sensitivity": 0.9, "specificity": 0.9}, "not both"),
        ("survival", {"prevalence": 0.1}, "two classes"),
        ("binary", {"horizon": 5}, "needs a survival outcome"),
        ("survival", {"horizon": 1e6}, "must lie between"),
    ],
)
def test_a_use_that_the_study_cannot_support_is_refused(kind, options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.Panel.fit(make_study(kind), **options)


@pytest.mark.slow
def test_the_target_sensitivity_holds_on_new_samples_and_its_interval_covers():
    rates, covered = [], []
    for seed in range(60):
        X, y = simulate(920, 200, markers=10, shift=0.8, seed=seed)
        study, use = gs.Study(X[:120], y[:120], "none", batches="none"), IntendedUse(0.9)
        calls = gs.Panel.fit(study, sensitivity=0.9).predict(X[120:][y[120:] == 1])["call"]
        rates.append(np.mean(calls[calls != ""] == "1"))
        evaluation = gs.evaluate(study, n_genes=None, as_panel=True, repeats=4, jobs=1)
        _, low, high = evaluation.assess("stable", use).estimates["sensitivity"]
        covered.append(low <= rates[-1] <= high)
    assert np.mean(rates) >= 0.89
    assert np.mean(covered) >= 0.92


def simulate_prognosis(seed, count, gene_effect, kind="survival"):
    """A study, and each patient's true risk by time 60."""
    rng = np.random.default_rng(seed)
    X, (latent, age) = rng.normal(8, 1, (count, 300)), rng.normal(size=(2, count))
    X[:, :10] += latent[:, None]
    hazards = np.exp(gene_effect * latent + 0.7 * age) / 60
    times, ends = rng.exponential(1 / hazards), rng.uniform(20, 200, count)
    outcome = {
        "survival": gs.Survival(np.minimum(times, ends), times <= ends),
        "continuous": gs.Continuous(np.log(times)),
        "binary": (times < 40).astype(int),
        "multiclass": np.digitize(times, [25, 80]),
    }[kind]
    frame = pd.DataFrame(X).add_prefix("g").add_prefix(f"s{seed}x", axis=0)
    covariates = pd.DataFrame({"age": 60 + 10 * age}, frame.index)
    return gs.Study(frame, outcome, "none", batches="none", covariates=covariates), -np.expm1(-60 * hazards)


def test_predicted_risks_are_near_the_true_ones(tmp_path):
    errors = []
    for seed in range(5):
        study, risks = simulate_prognosis(seed, 600, 0.7)
        gs.Panel.fit(study[:300], horizon=60).save(tmp_path / "panel.json")
        panel = gs.Panel.load(tmp_path / "panel.json")
        errors.append(np.nanmean(np.abs(panel.predict(study[300:])["risk"] - risks[300:])))
    assert np.mean(errors) < 0.08
    assert (panel.predict(study, horizon=12)["risk"] < panel.predict(study)["risk"]).mean() > 0.95
    with pytest.raises(gs.InputError, match="beyond the follow-up"):
        panel.predict(study, horizon=900)


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_validation_leads_with_what_the_genes_add(kind, tmp_path):
    study, _ = simulate_prognosis(0, 700, 1.5, kind)
    gs.Panel.fit(study[:200]).save(tmp_path / "panel.json")
    validation = gs.Panel.load(tmp_path / "panel.json").validate(study[200:], random_panels=0)
    gain, performance, metric = (
        validation.added_value,
        validation.performances["frozen"],
        validation.metrics[0],
    )
    assert 0 < gain.low < gain.difference < gain.high
    assert gain.difference == pytest.approx(
        validation.summary[metric]["frozen"] - performance.baseline.estimates[metric].value
    )
    assert validation.verdict.startswith("The genes improve on the covariates")
    assert ("Covariates alone" in performance.decision_curve) == (kind in ("binary", "survival"))
    if kind == "survival":
        assert (
            performance.cox_table.loc["age", "low"]
            < np.exp(0.07)
            < performance.cox_table.loc["age", "high"] * 1.02
        )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["survival", *mark_exhaustive("binary", "multiclass", "continuous")])
def test_genes_that_add_nothing_rarely_have_an_interval_without_zero(kind):
    studies = (simulate_prognosis(seed, 400, 0, kind)[0] for seed in range(60))
    gains = [
        gs.Panel.fit(study[:200]).validate(study[200:], random_panels=0).added_value for study in studies
    ]
    assert sum(gain.low > 0 or gain.high < 0 for gain in gains) <= binom.ppf(0.9, 60, 0.07)

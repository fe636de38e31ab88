"""Inputs and settings that invite a wrong result or a wrong statement."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import make_study
from notebook_tools import run_cells, write_plan
from scipy.stats import binomtest

import genesel as gs
from genesel._utils.resources import get_bundled_path
from genesel.datasets import DATASETS
from genesel.outcomes import Estimate
from genesel.runner.plan import read_plan
from genesel.simulation import simulate

QUICK = {"permutations": 19, "repeats": 1, "jobs": 1}


@pytest.mark.parametrize("kind", ["whole years", "structured array"])
def test_a_selector_recognises_continuous_and_survival_outcomes(kind):
    rng = np.random.default_rng(0)
    latent, X = rng.normal(size=100), rng.normal(size=(100, 2000))
    X[:, :10] += 0.8 * latent[:, None]
    if kind == "whole years":
        y = (60 + 12 * latent).round().astype(int)
        outcome = gs.Continuous(y)
    else:
        y = np.rec.fromarrays([rng.random(100) < 0.8, np.exp(-latent)], names="Status,Days")
        outcome = gs.Survival(y["Days"], y["Status"])
        assert gs.Study(X, y).outcome.describe() == outcome.describe()
    selector = gs.selector("stable", 10).fit(X, y)
    np.testing.assert_array_equal(selector.ranking_, gs.selector("stable", 10).fit(X, outcome).ranking_)
    assert selector.get_support()[:10].sum() >= 9


def test_a_selector_refuses_labels_that_pair_differently_by_index_and_by_position():
    X, y = (part.reset_index(drop=True) for part in simulate(20, 50))
    order = np.random.default_rng(0).permutation(20)
    with pytest.raises(gs.InputError, match="by position"):
        gs.selector().fit(X.iloc[order], y.iloc[order].reset_index(drop=True))


@pytest.mark.real_data
@pytest.mark.parametrize("dataset", ["lymphoma-chop", "marfan"])
def test_the_fdr_holds_for_a_log_normal_outcome_on_a_real_matrix(dataset):
    X, rng, count = gs.load(dataset).X, np.random.default_rng(0), 0
    for _ in range(100):
        outcome = gs.Continuous(rng.lognormal(size=30))
        study = gs.Study(X.iloc[rng.permutation(len(X))[:30]], outcome, "none", batches="none")
        count += (gs.differential_expression(study)["fdr"] < 0.05).any()
    assert binomtest(count, 100, 0.05, "greater").pvalue > 0.05


@pytest.mark.parametrize("convert", [np.asarray, pd.Categorical, lambda codes: codes.astype(str)])
def test_a_category_gives_the_same_result_as_integers_and_as_letters(convert):
    rng, codes = np.random.default_rng(0), np.arange(60) % 3 + 1
    X = rng.normal(size=(60, 40)) + 2 * np.outer(codes == 2, np.arange(40) < 5)
    y = gs.Continuous(2.0 * (codes == 2) + rng.normal(size=60))
    expected, actual = (
        gs.evaluate(gs.Study(X, y, covariates=pd.DataFrame({"site": values})), n_genes=3, repeats=1).summary
        for values in (np.array([*" ABC"])[codes], convert(codes))
    )
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("change", ["z-scores with the same ids", "noise with other ids"])
def test_training_samples_never_validate_their_panel(change):
    X, y = simulate(60, 2000, markers=0, factor_strength=0)
    panel = gs.Panel.fit(gs.Study(X, y), n_genes=15)
    if change == "z-scores with the same ids":
        X = (X - X.mean()) / X.std()
    else:
        X = (X + np.random.default_rng(0).normal(0, 0.05, X.shape)).add_prefix("new", axis=0)
    verdict = panel.validate(gs.Study(X, y.to_numpy()), random_panels=0).verdict
    assert verdict.startswith("This cohort is not independent") and "better than chance" not in verdict


@pytest.fixture
def clinical(tmp_path):
    """A panel with a numeric and a categorical covariate, and the files that it was trained on."""
    study = make_study("survival", effect=1, sample_count=80, covariate_effect=1)
    X = study.X.rename("S{}".format)
    sheet = pd.concat([study.y, study.covariates.round(1)], axis=1).set_axis(X.index).astype(object)
    sheet["stage"] = ["early", "late"] * 40
    sheet.loc["S1", "age"], sheet.loc["S2", "stage"] = "NA", "[Not Available]"
    X.to_csv(tmp_path / "expr.csv")
    sheet.to_csv(tmp_path / "samples.csv")
    options = {"time": "time", "event": "event", "covariates": ["age", "stage"]}
    return (
        gs.Panel.fit(gs.read(tmp_path / "expr.csv", tmp_path / "samples.csv", **options), n_genes=3),
        X,
        sheet,
    )


def test_predict_takes_the_sheet_that_the_panel_was_trained_on(clinical, tmp_path):
    calls = clinical[0].predict(tmp_path / "expr.csv", covariates=tmp_path / "samples.csv")["call"]
    assert (calls != "").mean() > 0.9 and calls["S1"] and calls["S2"]


@pytest.mark.parametrize(
    ("column", "value"), [("age", 22_000), ("age", 999), ("age", "old"), ("stage", "other")]
)
def test_a_covariate_value_unlike_training_withholds_that_sample(clinical, column, value):
    panel, X, sheet = clinical
    expected = panel.predict(X, covariates=sheet)
    sheet.loc["S5", column] = value
    result = panel.predict(X, covariates=sheet)
    assert result.loc["S5", "call"] == "" and f"covariate {column}" in result.loc["S5", "note"]
    pd.testing.assert_frame_equal(result.drop("S5"), expected.drop("S5"))


def test_ct_values_get_no_call_from_a_panel_of_log_values():
    X, y = simulate(80, 40, markers=10, shift=1.5, scale_spread=0, factor_strength=0)
    panel = gs.Panel.fit(gs.Study(X + 8, y, recipe=gs.Recipe.suited_to(X + 8)), n_genes=4)
    assert (panel.predict(X + 10)["call"] != "").mean() > 0.9
    assert (panel.predict(32 - X)["call"] == "").all()


@pytest.mark.real_data
def test_a_file_of_another_tissue_gets_no_calls():
    panel = gs.Panel.fit(gs.load("lung-gordon"), n_genes=15)
    assert (panel.predict(gs.load("prostate"))["call"] == "").all()


def test_the_prefix_of_an_event_wins_over_its_words():
    outcome = gs.Survival(range(1, 9), ["1:Alive with disease"] * 5 + ["0:Deceased"] * 3)
    assert outcome.event.tolist() == [True] * 5 + [False] * 3


def test_a_cohorts_offset_does_not_harm_training():
    def estimate(offset):
        parts = [make_study("continuous", seed, effect=1.5, sample_count=40) for seed in range(3)]
        parts[0] = gs.Study(parts[0].X, gs.Continuous(parts[0].y + offset))
        return gs.evaluate(gs.combine(parts), n_genes=5).summary["r2"].item()

    assert estimate(8) == pytest.approx(estimate(0), abs=0.02)


def test_the_cohorts_mix_of_classes_does_not_harm_training():
    differences = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        labels = [np.arange(size) < count for size, count in ((40, 4), (40, 4), (40, 36), (1000, 500))]
        *matrices, new = (
            pd.DataFrame(rng.normal(size=(len(y), 60)) + np.outer(y, np.arange(60) < 6)) for y in labels
        )
        combined = gs.combine([gs.Study(X, y) for X, y in zip(matrices, labels, strict=False)])
        pooled = gs.Study(np.vstack(matrices), np.hstack(labels[:3]), cohorts=np.arange(120) // 40)
        first, second = (
            gs.Panel.fit(study, n_genes=6).predict(X)["score"]
            for study, X in ((combined, new), (pooled, new.to_numpy()))
        )
        differences.append(np.mean((first > 0.5) == labels[3]) - np.mean((second > 0.5) == labels[3]))
    assert np.mean(differences) > -0.02


def test_a_signatures_condition_travels_with_its_panel(tmp_path):
    study = make_study("binary", effect=2)
    gs.analyze(study, genes=["x00", "x01"], random_signatures=19, **QUICK).panel.save(tmp_path / "panel.json")
    assert "too high" in json.loads((tmp_path / "panel.json").read_text())["about"]["condition"]
    assert "too high" in gs.Panel.load(tmp_path / "panel.json").predict(study).attrs["notes"][-1]


def test_only_a_papers_notebook_gets_a_notice(tmp_path):
    own = write_plan(tmp_path / "plan.yml", {"notebook": "analyze", "datasets": ["colon"]})
    jobs = read_plan(own) + read_plan(get_bundled_path("notebooks/demo.yml"))
    notices = {job.experiment: job.notice for job in jobs if job.notice}
    assert "analyze" not in notices and "annotation" not in notices
    assert notices["mohammadi-threshold"] == "Not the paper's parameters: repeats = 2 instead of 10."


def test_random_lists_have_the_size_of_an_automatic_panel():
    analysis = gs.analyze(make_study("binary", effect=3), n_genes="auto", **QUICK)
    assert analysis.summary.loc["random", "n_genes"] == len(analysis.panel.genes)


def test_a_validation_page_names_the_panels_positive_class(tmp_path, monkeypatch):
    X, y = simulate(60, 50, markers=10, shift=2)
    labels = y.map({0: "normal", 1: "tumour"})
    gs.Panel.fit(gs.Study(X[:30], labels, classes=["tumour", "normal"]), n_genes=3).save(
        tmp_path / "panel.json"
    )
    X[30:].assign(status=labels).to_csv(tmp_path / "new.csv")
    outputs = []
    monkeypatch.setattr(
        "genesel.reporting.report.display", lambda data, **_: outputs.append(data.get("text/html", ""))
    )
    run_cells(
        "external",
        panel=tmp_path / "panel.json",
        expression=tmp_path / "new.csv",
        label="status",
        random_panels=0,
    )
    text = " ".join(outputs)
    assert (
        "normal (15, positive)" in text
        and "ROC curve of normal" in text
        and "taken as the positive" not in text
    )


def test_numbers_are_written_so_that_they_can_be_read():
    assert str(Estimate(-2.0, -4415214.0, 0.3)) == "-2.00 (below -10 to 0.30)"
    assert "a panel of 1 gene has" in gs.analyze(make_study("binary", effect=2), n_genes=1, **QUICK).verdict


@pytest.mark.real_data
def test_a_data_set_has_its_own_disease():
    variables = run_cells("relevance", dataset="lymphoma-shipp", methods=["snr"])
    assert variables["disease"] == DATASETS["lymphoma-shipp"].disease == "lymphoma"
    assert DATASETS["srbct"].disease == "sarcoma"

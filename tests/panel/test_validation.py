"""A frozen panel on an independent cohort."""

import numpy as np
import pytest
from helpers import OUTCOME_KINDS
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, r2_score, roc_auc_score

import genesel as gs


@pytest.fixture(scope="module")
def panel(simulate_cohort):
    return gs.Panel.fit(simulate_cohort(), n_genes=10)


def rebuild_study(study, raw=None, labels=None, **options):
    raw = study.raw if raw is None else raw
    labels = study.outcome.to_frame()["class"].to_numpy() if labels is None else labels
    return gs.Study(raw, labels, "none", batches="none", **options)


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_recentering_recovers_the_estimate_on_another_platform(kind, simulate_cohort):
    training = simulate_cohort(kind)
    panel, metric = gs.Panel.fit(training, n_genes=10), training.outcome.primary_metric
    same, other = (panel.validate(simulate_cohort(kind, 200, seed=1, platform=p)) for p in (0, 1))
    expected_columns = set(gs.evaluate(training, repeats=1, jobs=1).summary) - {"method", "n_genes", "asked"}
    assert {name for name in expected_columns if "stability" not in name} <= set(same.summary)
    assert same.summary.index.tolist() == ["frozen", "recentered"]
    assert same.summary.loc["frozen", f"{metric}_low"] > training.outcome.chance_levels[metric] + 0.05
    assert other.summary.loc["recentered", metric] == pytest.approx(
        same.summary.loc["frozen", metric], abs=0.1
    )
    assert same.summary.loc["frozen", "withheld"] <= 6 < 100 < other.summary.loc["frozen", "withheld"]
    assert same.training_samples == []


@pytest.mark.parametrize("crossed_count", [0, 10])
def test_the_verdict_opens_with_a_batch_that_it_cannot_control_for(panel, simulate_cohort, crossed_count):
    study = simulate_cohort(seed=1)
    plates = (study.y ^ (np.arange(len(study.y)) < crossed_count)).to_frame("plate")
    verdict = panel.validate(gs.Study(study.raw, study.outcome, "none", samples=plates)).verdict
    assert verdict.startswith("This cohort's outcome is confounded with plate") == (not crossed_count)
    assert ("within batches" in verdict) == bool(crossed_count)


def test_a_panel_without_the_model_of_its_covariates_says_that_they_count(simulate_cohort):
    training, cohort = (
        rebuild_study(study, covariates=study.raw.iloc[:, -1].rename("age"))
        for study in (simulate_cohort(), simulate_cohort(seed=1))
    )
    panel = gs.Panel.fit(training, n_genes=5).model_copy(update={"covariate_model": None})  # as in version 2
    assert "The model includes age" in panel.validate(cohort).verdict


def test_estimates_equal_scikit_learns(panel, simulate_cohort):
    study = simulate_cohort(seed=1, effect=0.4)
    result, scores = panel.validate(study), panel.predict(study)["score"]
    assert result.summary.loc["frozen", "auc"] == pytest.approx(roc_auc_score(study.y, scores))
    assert result.summary.loc["frozen", "balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(study.y, scores > 0.5)
    )
    weights = 1 / np.bincount(study.y)[study.y]
    assert result.calibration.loc["frozen", "brier"] == pytest.approx(
        brier_score_loss(study.y, scores, sample_weight=weights)
    )
    assert result.predictions["recentered_score"].equals(panel.predict(study, recenter=True)["score"])


def test_calibration_of_values_and_of_hazards(simulate_cohort):
    study = simulate_cohort("continuous", 400, seed=1)
    panel = gs.Panel.fit(simulate_cohort("continuous", 150), n_genes=10)
    result = panel.validate(study)
    scores = result.results["frozen"].scores
    assert result.summary.loc["frozen", "r2"] == pytest.approx(r2_score(study.y, scores))
    assert result.calibration.loc["frozen", "slope"] == pytest.approx(
        np.polyfit(scores, study.y, 1)[0], abs=0.01
    )
    assert 0.9 < result.calibration.loc["frozen", "coverage"] < 0.99
    panel = gs.Panel.fit(simulate_cohort("survival", 150), n_genes=10)
    slopes = panel.validate(simulate_cohort("survival", 400, seed=1)).calibration["slope"]
    assert slopes.tolist() == pytest.approx([1, 1], abs=0.3)


def test_unlogged_cohort_is_withheld_frozen_and_scored_recentered(panel, simulate_cohort):
    study = simulate_cohort(seed=1)
    summary = panel.validate(rebuild_study(study, 2**study.raw)).summary
    assert summary.loc["frozen", "withheld"] == 80
    assert summary.loc["recentered", "balanced_accuracy"] > 0.85


def test_labels_play_no_part_in_the_scores(panel, simulate_cohort):
    study = simulate_cohort(seed=1)
    labels = np.where(np.arange(80) < 10, "normal", "tumour")
    columns = ["score", "recentered_score"]
    first, second = (
        panel.validate(rebuild_study(study, labels=y)).predictions[columns] for y in (None, labels)
    )
    assert first.equals(second)


def test_classes_are_matched_by_name(panel, simulate_cohort):
    study = simulate_cohort(seed=1)
    expected = panel.validate(rebuild_study(study)).summary
    assert panel.validate(rebuild_study(study, classes=("tumour", "normal"))).summary.equals(expected)
    renamed = rebuild_study(study, labels=np.array(["Normal", "cancer"])[study.y])
    assert panel.validate(renamed, classes={"cancer": "tumour"}).summary.equals(expected)
    with pytest.raises(gs.InputError, match="classes cancer are not among normal, tumour"):
        panel.validate(renamed)
    with pytest.raises(gs.InputError, match="A binary outcome is needed"):
        panel.validate(simulate_cohort("survival"))


def test_cohort_may_lack_a_class(simulate_cohort):
    panel, study = gs.Panel.fit(simulate_cohort("multiclass")), simulate_cohort("multiclass", seed=1)
    frozen = panel.validate(study[study.y != 0]).summary.loc["frozen"]
    assert np.isnan(frozen["recall_a"])
    assert frozen["recall_c"] == panel.validate(study).summary.loc["frozen", "recall_c"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda raw: raw.round(2),
        lambda raw: raw.round(1),
        lambda raw: (2**raw).round(),
        lambda raw: raw.iloc[:, ::-1] + 1,
    ],
)
def test_copies_of_training_samples_are_found_and_left_out(convert, panel, simulate_cohort):
    training, study = simulate_cohort(), simulate_cohort(seed=1)
    raw = study.raw.copy()
    raw.iloc[:15] = training.raw.iloc[:15].to_numpy()
    mixed = rebuild_study(study, convert(raw))
    result = panel.validate(mixed)
    assert result.training_samples == study.X.index[:15].tolist()
    expected = panel.validate(mixed[15:]).summary
    assert result.summary.loc["frozen"].equals(expected.loc["frozen"])
    assert result.summary.loc["recentered", "auc"] == pytest.approx(
        expected.loc["recentered", "auc"], abs=0.005
    )


def test_training_cohort_gives_no_estimate(panel, simulate_cohort):
    result = panel.validate(simulate_cohort())
    assert result.summary["auc"].isna().all()
    assert result.verdict.startswith("This cohort cannot validate the panel. 80 of 80")
    assert result.random_panels is None


def test_cohort_with_only_panel_genes_has_only_the_recentered_row(panel, simulate_cohort):
    study = simulate_cohort(seed=1)
    result = panel.validate(rebuild_study(study, study.raw[panel.genes.index[:-1]]))
    assert result.summary["auc"].isna().tolist() == [True, False]
    assert result.missing_genes == [panel.genes.index[-1]]
    assert "80 samples could not be compared" in result.notes[0]
    assert "There is no frozen result" in result.notes[1]


def test_panel_outranks_random_genes_only_where_its_genes_carry_the_signal(panel, simulate_cohort):
    study = simulate_cohort(seed=1)
    assert panel.validate(study, random_panels=39).random_panels.rank == 1
    moved = rebuild_study(study, study.raw.set_axis(np.roll(study.raw.columns, 50), axis=1))
    assert panel.validate(moved, random_panels=39).random_panels.p_value > 0.05


@pytest.mark.real_data
@pytest.mark.slow
def test_chop_panel_transfers_to_rchop():
    summary = gs.Panel.fit(gs.load("lymphoma-chop")).validate(gs.load("lymphoma-rchop")).summary
    assert (summary["c_index"] >= 0.65).all()
    assert (summary["c_index_low"] > 0.55).all()

"""Several cohorts in one study, and its panel."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import genesel as gs
from genesel.cohorts import estimate_by_cohort, estimate_gene_effects
from genesel.datasets import DATASETS


@pytest.fixture(scope="module")
def cohorts(simulate_cohort):
    return {
        name: simulate_cohort("binary", 60 - 10 * seed, seed=seed, platform=seed)
        for seed, name in enumerate("abc")
    }


def get_labels(study):
    return study.outcome.to_frame()["class"].to_numpy()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "survival", "continuous"])
def test_each_cohort_is_left_out_and_predicted(kind, simulate_cohort):
    study = gs.combine([simulate_cohort(kind, 60, seed=seed, platform=seed) for seed in range(3)])
    evaluation, metric = gs.evaluate(study, n_genes=10, jobs=1), study.outcome.primary_metric
    assert [study.cohorts.iloc[test].nunique() for _, test in evaluation.splits] == [1, 1, 1]
    table = estimate_by_cohort(evaluation, "stable")
    assert table["samples"].tolist() == [60] * 3
    assert (table[f"{metric}_low"] > study.outcome.chance_levels[metric]).all()
    effects = estimate_gene_effects(study, ["g000"])
    assert (effects["effect_low"] * effects["effect_high"] > 0).tolist() == [True] * 3


def test_cohort_estimates_and_gene_effects_equal_their_oracles(cohorts):
    study = gs.combine(cohorts)
    evaluation = gs.evaluate(study, "random", 30, jobs=1)
    rows = evaluation.predictions[evaluation.predictions["sample"].isin(cohorts["b"].X.index)]
    table = estimate_by_cohort(evaluation, "random").set_index("cohort")
    assert table.loc["b", "auc"] == pytest.approx(roc_auc_score(rows["y"], rows["score"]))
    effect = estimate_gene_effects(study, ["g001"]).set_index("cohort").loc["b"]
    expected = stats.pearsonr(cohorts["b"].X["g001"], cohorts["b"].y)
    assert effect["effect"] == pytest.approx(expected.statistic)
    assert [effect["effect_low"], effect["effect_high"]] == pytest.approx(
        expected.confidence_interval(), abs=0.01
    )


def test_held_out_labels_play_no_part(cohorts):
    labels = np.where(np.arange(40) < 4, "normal", "tumour")
    relabeled = cohorts | {"c": gs.Study(cohorts["c"].raw, labels, recipe=cohorts["c"].recipe)}
    first, second = (
        gs.evaluate(gs.combine(c), as_panel=True, jobs=1).predictions for c in (cohorts, relabeled)
    )
    assert first["score"][-40:].tolist() == second["score"][-40:].tolist()


def test_studies_are_joined_by_gene_and_by_class_name(cohorts):
    first, second = cohorts["a"], cohorts["b"]
    symbols, gene_ids = ["TP53", "MYC", "EGFR", "KRAS"], ["1956", "7157", "4609", "672"]
    first = gs.Study(first.raw.iloc[:, :4].set_axis(symbols, axis=1), get_labels(first))
    raw = (2 ** second.raw.iloc[:, :4]).set_axis(gene_ids, axis=1).set_axis(first.X.index[:50])
    labels = np.array(["Normal", "Tumor"])[second.y]
    study = gs.combine({"a": first, "b": gs.Study(raw, labels, classes=("Tumor", "Normal"))})
    assert study.X.columns.tolist() == study.features["symbol"].tolist() == ["EGFR", "MYC", "TP53"]
    assert study.X.index[60] == f"b:{first.X.index[0]}"
    assert study.y[60:].tolist() == second.y.tolist()
    assert study.X["TP53"][60:].to_numpy() == pytest.approx(stats.zscore(np.arcsinh(raw["7157"].to_numpy())))


def test_subjects_batches_and_covariates_are_kept(cohorts):
    def annotate(study):
        rows = np.arange(len(study.X))
        covariates = pd.DataFrame({"age": rows}, study.X.index)
        return gs.Study(study.raw, get_labels(study), rows // 2, batches=rows % 2, covariates=covariates)

    study = gs.combine({"a": annotate(cohorts["a"]), "b": annotate(cohorts["b"])})
    assert (study.groups.nunique(), study.batches.nunique()) == (55, 4)
    assert study.covariates["age"].tolist() == [*range(60), *range(50)]
    with pytest.raises(gs.InputError, match="covariates age"):
        gs.combine([annotate(cohorts["a"]), cohorts["b"]])


def test_copies_in_two_cohorts_are_never_trained_and_tested_on(cohorts):
    raw = cohorts["b"].raw.copy()
    raw.iloc[:3] = cohorts["a"].raw.iloc[5:8].round(2).to_numpy()
    study = gs.combine(cohorts | {"b": gs.Study(raw, get_labels(cohorts["b"]), "none")})
    assert study.notes[-1].startswith("Samples in two cohorts")
    train, _ = gs.evaluate(study, jobs=1).splits[1]
    assert set(range(60)) - set(train) == {5, 6, 7}


def test_incompatible_studies_are_refused(cohorts, simulate_cohort):
    first, second = cohorts["a"], cohorts["b"]
    cases = {
        "two or more": [first],
        "same class names": [first, gs.Study(second.raw, np.array(["normal", "adenoma"])[second.y])],
        "A binary outcome is needed": [first, simulate_cohort("survival")],
        "share 0 genes": [first, gs.Study(second.raw.add_prefix("other"), get_labels(second))],
    }
    for message, studies in cases.items():
        with pytest.raises(gs.InputError, match=message):
            gs.combine(studies)


def test_panel_is_frozen_on_the_largest_cohort_and_recentered_on_others(cohorts, simulate_cohort, tmp_path):
    study = gs.combine(cohorts)
    gs.Panel.fit(study, n_genes=10).save(tmp_path / "panel.json")
    panel = gs.Panel.load(tmp_path / "panel.json")
    assert panel.about["scale_of_cohort"] == "a"
    same, other = (simulate_cohort("binary", 100, seed=9, platform=platform) for platform in (0, 9))
    assert (panel.predict(same)["call"] == get_labels(same)).mean() > 0.85
    assert (panel.predict(other)["call"] == "").mean() > 0.8
    assert panel.validate(other).summary.loc["recentered", "balanced_accuracy"] > 0.85
    assert (panel.predict(study)["call"] == get_labels(study)).mean() > 0.85
    assert len(panel.validate(cohorts["c"]).training_samples) == 40
    assert gs.Panel.fit(study[study.cohorts != "a"]).about["scale_of_cohort"] == "b"


@pytest.mark.real_data
@pytest.mark.slow
@pytest.mark.parametrize(("disease", "accuracy", "auc"), [("prostate", 0.86, 0.92), ("glioma", 0.75, 0.81)])
def test_real_cohorts_are_predicted_from_the_others(disease, accuracy, auc):
    names = [name for name in DATASETS if name.startswith(f"{disease}-") and name != "prostate-welsh"]
    summary = gs.evaluate(gs.combine({name: gs.load(name) for name in names}), jobs=1).summary.iloc[0]
    assert summary["balanced_accuracy"] >= accuracy
    assert summary["auc"] >= auc

"""A panel on another assay, after a few labelled samples."""

import numpy as np
import pandas as pd
import pytest
from helpers import OUTCOME_KINDS, run_genesel

import genesel as gs
from genesel.knowledge.snapshot import load_expressed_genes
from genesel.preprocessing.references import fit_references
from genesel.ranking import select_genes


def measure_again(study, features, scale, seed=0):
    """The values of another assay, with a shift for each gene and for each sample."""
    rng, logs = np.random.default_rng(seed), study.raw[list(features)]
    logs = (
        logs
        + rng.normal(0, 2, logs.shape[1])
        + rng.normal(0, 1, (len(logs), 1))
        + rng.normal(0, 0.2, logs.shape)
    )
    return {"ct": 34 - logs, "counts": (2 ** (logs + 3)).round(), "none": 0.5 * logs}[scale]


def pick_samples(study, count=3):
    """The first samples of each class; of another outcome, the first twelve."""
    codes = study.outcome.codes
    return (
        np.sort(np.concatenate([np.flatnonzero(codes == code)[:count] for code in set(codes)]))
        if study.classes
        else np.arange(12)
    )


def make_assay(study, values, transform):
    recipe = gs.Recipe.suited_to(values, transform)
    return gs.Study(values, study.outcome, "none", batches="none", covariates=study.covariates, recipe=recipe)


@pytest.mark.parametrize("scale", ["ct", "counts", "none"])
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_a_recalibrated_panel_does_as_well_on_another_assay(simulate_cohort, kind, scale, tmp_path):
    losses, metric = [], None
    for seed in range(4):
        panel, cohort = (
            gs.Panel.fit(simulate_cohort(kind, 120, seed=seed)),
            simulate_cohort(kind, 200, seed=seed + 50),
        )
        values = measure_again(cohort, panel.genes.index.union(panel.references.index), scale, seed)
        assay, rows, metric = (
            make_assay(cohort, values, scale),
            pick_samples(cohort),
            cohort.outcome.primary_metric,
        )
        panel.recalibrate(assay[rows]).save(tmp_path / "new.json")
        new = gs.Panel.load(tmp_path / "new.json")
        columns = list(panel.calibration.weight_columns)
        assert np.ptp((new.genes[columns] / panel.genes[columns]).to_numpy()) < 1e-9
        validation = new.validate(assay, random_panels=0)
        assert validation.recalibration_samples == list(values.index[rows])
        assert "not independent" not in validation.verdict
        assert validation.summary["withheld"]["frozen"] < 20
        losses.append(
            panel.validate(cohort, random_panels=0).summary[metric]["frozen"]
            - validation.summary[metric]["frozen"]
        )
    assert np.mean(losses) < (0.05 if kind != "continuous" else 0.1)
    pd.testing.assert_frame_equal(new.predict(values.iloc[[77]]), new.predict(values).iloc[[77]])


@pytest.fixture(scope="module")
def transfer(simulate_cohort):
    panel, cohort = (
        gs.Panel.fit(simulate_cohort(effect=1.5), n_genes=10, sensitivity=0.9),
        simulate_cohort(seed=1, effect=1.5),
    )
    return (
        panel,
        cohort,
        measure_again(cohort, panel.genes.index.union(panel.references.index), "ct"),
        pick_samples(cohort),
    )


@pytest.mark.parametrize("absent", ["two genes", "the references"])
def test_some_genes_may_be_absent(transfer, absent):
    panel, cohort, values, rows = transfer
    values = values.drop(columns=panel.genes.index[:2] if absent == "two genes" else panel.references.index)
    new = panel.recalibrate(make_assay(cohort, values, "ct")[rows])
    assert np.mean(new.predict(values)["call"] == np.array(cohort.classes)[cohort.y]) > 0.8
    assert (panel.genes.index[0] in new.about["recalibration"].partition("Absent")[2]) == (
        absent == "two genes"
    )


def test_renamed_recalibration_samples_are_recognised_by_their_values(transfer):
    panel, cohort, values, rows = transfer
    new = panel.recalibrate(make_assay(cohort, values, "ct")[rows])
    renamed = gs.Study(values.add_prefix("other ", axis=0), cohort.outcome, recipe=gs.Recipe("ct"))
    assert new.validate(renamed, random_panels=0).recalibration_samples == list(renamed.X.index[rows])


def test_swapped_labels_a_missing_class_and_too_few_genes_are_refused(transfer, simulate_cohort):
    panel, cohort, values, rows = transfer
    assay = make_assay(cohort, values, "ct")[rows]
    with pytest.raises(gs.InputError, match="do not separate"):
        panel.recalibrate(assay, classes={"tumour": "normal", "normal": "tumour"})
    with pytest.raises(gs.InputError, match="lack most of the panel"):
        panel.recalibrate(make_assay(cohort, values.drop(columns=panel.genes.index[1:]), "ct")[rows])
    three = simulate_cohort("multiclass")
    with pytest.raises(gs.InputError, match="has none of c"):
        gs.Panel.fit(three).recalibrate(three[three.y < 2])


def test_a_withheld_file_and_a_missing_frozen_result_say_what_to_do(transfer):
    panel, cohort, values, _ = transfer
    result = panel.predict(values)
    assert result["note"].str.contains("recalibrate").all()
    assert "`genesel recalibrate`" in " ".join(result.attrs["notes"])
    verdict = panel.validate(make_assay(cohort, values[panel.genes.index], "ct"), random_panels=0).verdict
    assert "There is no frozen result. The samples lack" in verdict


def test_the_command_writes_a_new_panel_and_never_replaces_a_file(transfer, tmp_path):
    panel, cohort, values, rows = transfer
    panel.save(tmp_path / "panel.json")
    table = values.iloc[rows].rename_axis(index="Sample", columns="Target").stack().to_frame("Cq")
    table.join(cohort.outcome.to_frame().set_axis(values.index.rename("Sample"))).to_csv(tmp_path / "run.csv")
    arguments = ["recalibrate", "panel.json", "run.csv", "--label", "class", "--out"]
    assert "Recalibrated on 6 samples of run.csv" in run_genesel(*arguments, "new.json", cwd=tmp_path).stdout
    assert (
        gs.Panel.load(tmp_path / "new.json").predict(tmp_path / "run.csv")["call"].tolist()
        == cohort.outcome.to_frame()["class"][rows].tolist()
    )
    assert "panel.json exists" in run_genesel(*arguments, "panel.json", cwd=tmp_path).stderr


@pytest.mark.slow
@pytest.mark.real_data
def test_another_laboratory_is_called_and_another_tissue_is_still_withheld():
    other = gs.load("prostate-welsh")
    new = gs.Panel.fit(gs.load("prostate")).recalibrate(other[pick_samples(other)])
    assert np.mean(new.predict(other)["call"] == np.array(other.classes)[other.y]) > 0.85
    for name in ("lung-gordon", "leukemia-armstrong"):
        assert (new.predict(gs.load(name))["call"] == "").all()


def test_a_real_qpcr_assay_goes_from_its_file_to_calls(formats):
    study = gs.read(formats / "qpcr_long.txt", label="Group", housekeeping="GAPDH")
    calls = gs.Panel.fit(study).predict(formats / "qpcr_long.txt")["call"]
    assert np.mean(calls == np.array(study.classes)[study.y]) > 0.75


def test_references_are_few_expressed_distinct_and_unrelated_to_the_outcome():
    study = gs.load("leukemia38")
    analysis = gs.analyze(study, permutations=19, repeats=1, jobs=1)
    references, assay = analysis.panel.references, analysis.assay
    assert len(references) == 5
    assert set(references["gene"]) <= load_expressed_genes()
    assert (analysis.statistics["p_value"][references.index] > 0.02).all()
    assert assay["gene"].is_unique
    assert assay["feature"].tolist() == [*analysis.panel.genes.index, *references.index]
    assert (assay["note"] != "").tolist() == (assay["entrez"] == "").tolist()
    candidates = study.X.columns[::7]
    restricted = select_genes(study, as_panel=True, candidates=candidates).fitted.preprocessing.references
    assert set(study.X.columns[list(restricted.indices)]) <= set(candidates)


def test_a_panel_without_references_still_lists_some_for_an_assay(planted):
    analysis = gs.analyze(gs.Study(*planted(60, 2000, 20, 1)), permutations=19, repeats=1, jobs=1)
    assert analysis.panel.references.empty
    assert sum(analysis.assay["role"] == "reference") >= 5


@pytest.mark.parametrize(("sample_count", "is_precise"), [(36, False), (44, True)])
def test_few_samples_must_show_more_precise_references(sample_count, is_precise):
    targets, noise = (
        np.tile([1.0, -1], sample_count // 2),
        np.tile([1.0, 1, -1, -1], sample_count // 4) / 2**0.5,
    )
    raw = np.tile((targets + noise)[:, None], 5)
    assert fit_references(gs.Recipe(), np.arange(5), raw, targets, np.ones(5), 0)[1] == is_precise

"""Applying a panel to new samples."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit

import genesel as gs
from genesel.knowledge import snapshot
from genesel.panel.training import extract_fields
from genesel.pipeline.fitting import Pipeline
from genesel.simulation import simulate
from genesel.validation.performance import Performance

SYMBOLS = snapshot.load_genes()["symbol"].tolist()[:1500]


@pytest.fixture(scope="module", params=["intensities", "counts", "none"])
def case(request):
    """A panel from 60 samples, and 200 fresh ones with their labels."""
    X, y = simulate(260, 1500, shift=2, seed=1)
    rng = np.random.default_rng(0)
    logs = (X - X.mean()) / 2 + rng.normal(6, 1.5, 1500) + rng.normal(0, 0.3, (260, 1))
    raw = {"intensities": np.exp(logs), "counts": np.exp(logs).round(), "none": logs}[request.param].set_axis(
        SYMBOLS, axis=1
    )
    recipe = gs.Recipe.suited_to(raw.to_numpy())
    assert recipe.transform == request.param
    return (
        gs.Panel.fit(gs.Study(raw[:60], y[:60], recipe=recipe, classes=("normal", "tumour"))),
        raw[60:],
        y[60:],
        raw,
        y,
        recipe,
    )


def test_fresh_samples_get_the_right_calls(case):
    panel, new, y, *_ = case
    assert (panel.predict(new)["call"] == y.map({0: "normal", 1: "tumour"})).mean() > 0.95


@pytest.mark.parametrize("kind", ["binary", "multiclass", "survival", "continuous"])
def test_saved_panel_scores_as_a_fold_does(kind, simulate_cohort, tmp_path):
    study = simulate_cohort(kind, 100, has_covariates=True)
    raw = study.raw.mask(np.random.default_rng(0).random(study.raw.shape) < 0.01)
    covariates = study.covariates.assign(age=study.covariates["age"].mask(np.arange(100) % 19 == 0))
    study = gs.Study(raw, study.outcome, "none", covariates=covariates, recipe=study.recipe)
    fitted = Pipeline.build(study, "stable", 15, as_panel=True).fit(np.arange(70))[0]
    calibration = gs.Panel.fit(study).calibration
    gs.Panel(**extract_fields(study, fitted, Performance(None, None, None, calibration), None)).save(
        tmp_path / "panel.json"
    )
    result = gs.Panel.load(tmp_path / "panel.json").predict(study[70:])
    expected = calibration.apply(fitted.predict(np.arange(70, 100))[0])
    is_called = (result["note"] == "").to_numpy()
    assert is_called.mean() > 0.8
    assert result["score"][is_called].tolist() == pytest.approx(expected["score"][is_called].tolist())
    assert "Missing covariate values" in result.attrs["notes"][-1]


@pytest.mark.parametrize("transform", ["ct", "proteins"])
def test_ct_values_and_proteins_score_as_in_a_fold(transform, simulate_cohort):
    source = simulate_cohort(sample_count=100)
    is_undetected = np.random.default_rng(0).random(source.raw.shape) < 0.03
    raw = (
        (34 - source.raw).mask(is_undetected, 40)
        if transform == "ct"
        else (2 ** (source.raw + 12)).mask(is_undetected, 0)
    )
    study = gs.Study(raw, source.outcome, "none", recipe=gs.Recipe.suited_to(raw))
    evaluation = gs.evaluate(study, folds=PredefinedSplit([-1] * 70 + [0] * 30), as_panel=True, jobs=1)
    panel = gs.Panel.fit(study[:70], n_genes=15)
    result, expected = (
        panel.predict(raw[70:]),
        panel.calibration.apply(evaluation.get_predictions("stable").scores),
    )
    assert panel.transform == transform
    assert result["score"].tolist() == pytest.approx(expected["score"].tolist())
    assert (result["call"] != "").mean() > 0.85


def test_covariates_come_from_a_study_the_matrix_or_a_sheet(simulate_cohort, tmp_path):
    study = simulate_cohort("survival", has_covariates=True)
    panel, raw, covariates = gs.Panel.fit(study), study.raw, study.covariates
    covariates[::-1].to_csv(tmp_path / "sheet.csv", index_label="sample")
    raw.join(covariates).to_csv(tmp_path / "joined.csv", index_label="sample")
    results = [
        *(panel.predict(source) for source in (raw.join(covariates), tmp_path / "joined.csv")),
        *(panel.predict(raw, covariates=sheet) for sheet in (covariates[::-1], tmp_path / "sheet.csv")),
    ]
    for result in results:
        assert result["score"].tolist() == pytest.approx(panel.predict(study)["score"].tolist())
    with pytest.raises(gs.InputError, match="covariates age, stage are missing"):
        panel.predict(raw)
    with pytest.raises(gs.InputError, match=f"lacks the samples {raw.index[0]}"):
        panel.predict(raw, covariates=covariates[1:])


def test_covariates_come_from_an_anndata(simulate_cohort):
    study = simulate_cohort("survival", has_covariates=True)
    features = pd.DataFrame(index=study.raw.columns)
    annotated = pytest.importorskip("anndata").AnnData(study.raw.to_numpy(), study.covariates, features)
    panel = gs.Panel.fit(study)
    assert panel.predict(annotated)["score"].tolist() == pytest.approx(panel.predict(study)["score"].tolist())


def test_result_depends_on_other_samples_only_when_recentered(case):
    panel, new, *_ = case
    pd.testing.assert_frame_equal(panel.predict(new[:1]), panel.predict(new)[:1], check_exact=True)
    few, many = (panel.predict(samples, recenter=True) for samples in (new[:10], new))
    assert (few["score"] != many["score"][:10]).all()
    assert "assumes a mix" in many.attrs["notes"][-1]
    with pytest.raises(gs.InputError, match="at least 6 samples"):
        panel.predict(new[:1], recenter=True)


def test_saved_panel_gives_the_same_results(case, tmp_path):
    panel, new, *_ = case
    panel.save(tmp_path / "panel.json")
    pd.testing.assert_frame_equal(gs.Panel.load(tmp_path / "panel.json").predict(new), panel.predict(new))


def test_a_sample_alone_with_only_the_panels_genes_gets_the_same_result(case, tmp_path):
    panel, new, *_ = case
    required = panel.genes.index.union(panel.references.index)
    assert len(required) <= 25
    new[required][:1].T.to_csv(tmp_path / "one.csv")
    alone, together = panel.predict(tmp_path / "one.csv").iloc[0], panel.predict(new).iloc[0]
    assert (alone["score"], alone["call"]) == (pytest.approx(together["score"]), together["call"])


def test_a_brighter_array_gets_the_same_scores(case):
    panel, new, *_ = case
    brighter = new + 3 if panel.transform == "none" else new * 12
    assert panel.predict(brighter)["score"].to_numpy() == pytest.approx(
        panel.predict(new)["score"].to_numpy()
    )


def test_features_of_another_platform_are_matched_by_gene(case):
    panel, new, *_ = case
    result = panel.predict(new.set_axis(snapshot.load_genes().index[:1500].astype(str), axis=1))
    assert result["score"].tolist() == panel.predict(new)["score"].tolist()
    assert "Matched by gene" in result.attrs["notes"][0]


def test_missing_genes_are_named_and_refused_when_they_matter(case):
    panel, new, *_ = case
    result, complete = panel.predict(new.drop(columns=panel.genes.index[-1])), panel.predict(new)
    assert result.attrs["notes"] == [f"Missing panel genes: {panel.genes.index[-1]}."]
    assert (result["call"] == complete["call"]).mean() > 0.95
    with pytest.raises(gs.InputError, match=f"Missing panel genes: {panel.genes.index[0]}"):
        panel.predict(new.drop(columns=panel.genes.index[:9]))
    with pytest.raises(gs.InputError, match=f"Missing reference genes.*{panel.references.index[0]}"):
        panel.predict(new[panel.genes.index])


def test_another_tissue_another_scale_and_empty_samples_get_no_call(case):
    panel, new, *_ = case
    other_tissue = new.set_axis(np.random.default_rng(0).permutation(new.columns), axis=1)
    other_scale = np.exp(new) if panel.transform == "none" else np.log2(new + 1)
    for samples in (other_tissue, other_scale):
        assert panel.predict(samples)["note"].str.startswith("unlike the training samples").all()
        assert (panel.predict(samples)["call"] == "").all()
    assert (panel.predict(new.assign(**dict.fromkeys(panel.genes.index, np.nan)))["call"] == "").all()


def test_references_are_left_out_where_they_would_only_add_noise(planted):
    assert gs.Panel.fit(gs.Study(*planted(60, 2000, 20, 1))).references.empty


def test_two_probes_of_one_gene_count_once(planted):
    X, y = planted(markers=6, shift=3)
    panel = gs.Panel.fit(gs.Study(X.set_axis(["TP53", "TP53", "p53", *X.columns[3:]], axis=1), y), n_genes=10)
    assert len(panel.genes) == 10
    assert (panel.genes["gene"] == "TP53").sum() == 1


def test_bare_arrays_must_have_the_training_width_and_an_empty_sample_stops_no_other(planted):
    X, y = (part.to_numpy(copy=True) for part in planted(shift=4))
    panel = gs.Panel.fit(gs.Study(X, y), n_genes=5)
    with pytest.raises(gs.InputError, match="all the training features"):
        panel.predict(X[:, 1:])
    X[0] = np.nan
    assert panel.predict(X[:3])["call"].tolist() == ["", "1", "0"]


def test_a_failed_assay_gets_no_call(case):
    panel, new, *_ = case
    assert (panel.predict(new.assign(**dict.fromkeys(panel.genes.index, 0.0)))["call"] == "").all()


def test_a_shifted_sample_gets_no_call_from_a_panel_without_references(planted):
    X, y = planted(260, genes=40, markers=15, shift=1.3)
    panel = gs.Panel.fit(gs.Study(X[:60], y[:60]))
    assert panel.references.empty
    assert (panel.predict(X[60:])["call"] != "").mean() > 0.95
    assert (panel.predict(X[60:] + 1.3)["call"] == "").mean() > 0.95


def test_depth_is_no_signal_in_a_small_targeted_assay():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    counts = rng.poisson(np.outer(1 + y, rng.lognormal(6, 1, 50)) * rng.gamma(10, 0.1, (200, 50)))
    study = gs.Study(counts, y, recipe=gs.Recipe.suited_to(counts))
    assert gs.evaluate(study, as_panel=True).summary["balanced_accuracy"][0] < 0.6


def test_a_frame_with_genes_in_rows_gives_the_same_result(case):
    panel, new, *_ = case
    pd.testing.assert_frame_equal(panel.predict(new.T), panel.predict(new))


@pytest.mark.parametrize("version", ["", ".12"])
def test_ensembl_ids_match_in_any_version(version):
    X, y = simulate(40, 200, shift=2, seed=1)
    ids = pd.Index([f"ENSMUSG{n:011}" for n in range(200)])
    panel = gs.Panel.fit(gs.Study(old := X.set_axis(ids + ".4", axis=1), y))
    pd.testing.assert_frame_equal(panel.predict(X.set_axis(ids + version, axis=1)), panel.predict(old))


def test_another_platforms_probe_numbers_are_not_taken_for_the_same_probes(tmp_path):
    X, y = simulate(40, 200, shift=2, seed=1)
    table = X.rename(index="s{}".format).T.assign(symbol=SYMBOLS[:200])
    for name, rows in {"old.csv": table, "new.csv": table[::-1]}.items():
        rows.set_axis(range(1, 201)).to_csv(tmp_path / name, index_label="ID_REF")
    panel = gs.Panel.fit(gs.read(tmp_path / "old.csv", y.rename(index="s{}".format)))
    old, new = (panel.predict(tmp_path / name)["score"] for name in ("old.csv", "new.csv"))
    pd.testing.assert_series_equal(new, old)


def test_a_frames_gene_annotations_are_not_predicted_as_samples(simulate_cohort):
    study = simulate_cohort()
    panel = gs.Panel.fit(study, n_genes=5)
    table = study.raw.T.assign(Length=900, Entrez_Gene_Id=range(1, 201))
    pd.testing.assert_frame_equal(panel.predict(table), panel.predict(study.raw), check_index_type=False)

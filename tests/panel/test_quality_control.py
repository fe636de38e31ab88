"""Wrong calls are prevented or withheld, and honest samples keep theirs."""

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel.ranking import ranked_genes


def simulate_logs(gene_count, seed, *, effect=1.0, sample_count=360, marker_count=15, noise=1.0):
    """All markers rise, so that a shift of a sample looks like the positive class."""
    rng, y = np.random.default_rng(seed), np.arange(sample_count) % 2
    logs = rng.normal(8, 1, gene_count) + rng.normal(0, noise, (sample_count, gene_count))
    logs[:, :marker_count] += effect * y[:, None]
    return pd.DataFrame(logs).add_prefix("g").rename(index="s{}".format), y


def make_study(raw, y, **options):
    return gs.Study(raw, y, "none", batches="none", recipe=gs.Recipe.suited_to(raw, **options))


def get_wrong_share(result, y):
    return np.mean(result["call"] == (1 - y).astype(str))


@pytest.mark.parametrize("gene_count", [60, 1000])
def test_references_absorb_a_shift_of_the_panels_own_genes(gene_count):
    raw, y = simulate_logs(gene_count, 0)
    panel = gs.Panel.fit(make_study(raw[:60], y[:60]))
    new = raw[60:][panel.genes.index.union(panel.references.index)]
    honest, shifted = panel.predict(new), panel.predict(new + 0.5)
    assert shifted["score"].to_numpy() == pytest.approx(honest["score"].to_numpy())
    assert (honest["call"] != "").mean() >= 0.93
    assert "Not checked for: lost tissue genes" in honest.attrs["notes"][0] or gene_count == 1000
    assert "another tissue's genes" in honest.attrs["notes"][0]


def test_panel_without_references_withholds_where_it_cannot_check_for_a_shift():
    raw, y = simulate_logs(1000, 0)
    panel = gs.Panel.fit(gs.Study(raw[:60], y[:60]))
    assert panel.references.empty
    assert panel.predict(raw[60:]).attrs["notes"] == []
    assert (panel.predict(raw[60:])["call"] != "").mean() >= 0.93
    result = panel.predict(raw[60:][panel.genes.index] + 0.5)
    assert (result["call"] == "").all()
    assert "a shift of all genes" in result.attrs["notes"][0]


def test_loading_of_a_small_unlogged_assay_changes_no_score():
    logs, y = simulate_logs(40, 1, effect=0.6, marker_count=10, noise=0.5)
    panel = gs.Panel.fit(make_study(np.exp(logs[:60]), y[:60]), n_genes=10)
    honest, loaded = (panel.predict(factor * np.exp(logs[60:])) for factor in (1, 1.5))
    assert loaded["score"].to_numpy() == pytest.approx(honest["score"].to_numpy())
    assert get_wrong_share(loaded, y[60:]) < 0.12


@pytest.mark.parametrize("decimals", [3, 0])
def test_counts_panel_withholds_tpm(decimals):
    logs, y = simulate_logs(1000, 2, noise=0.4)
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(np.exp(logs - 3)), logs.index, logs.columns)
    panel = gs.Panel.fit(make_study(counts[:60], y[:60]))
    rates = counts[60:] / rng.lognormal(0, 0.7, 1000)
    assert (panel.predict(counts[60:])["call"] != "").mean() >= 0.93
    tpm = (1e6 * rates.div(rates.sum(axis=1), axis=0)).round(decimals)
    assert (panel.predict(tpm)["call"] == "").mean() > 0.97


def test_tissue_that_only_gains_genes_is_withheld():
    raw, y = simulate_logs(1000, 3, noise=0.5)
    panel = gs.Panel.fit(make_study(raw[:60], y[:60]))
    other = raw[60:].copy()
    other[raw.iloc[:, 15:].mean().nsmallest(40).index] += 4
    assert panel.predict(other)["note"].str.contains("hardly express").mean() > 0.95


def test_references_of_a_targeted_assay_are_unchanged_genes():
    logs, y = simulate_logs(30, 4, effect=np.log(3), sample_count=60, noise=0.3)
    counts = pd.DataFrame(np.random.default_rng(0).poisson(np.exp(logs)), logs.index, logs.columns)
    study = make_study(counts, y)
    panel = gs.Panel.fit(study)
    assert set(panel.references.index) <= set(logs.columns[15:])
    assert (
        set(panel.genes.index) == set(ranked_genes(study, "stable", 15).index[:15]) == set(logs.columns[:15])
    )
    ranked = study.X[panel.genes.index].groupby(y).mean().to_numpy()
    assert panel.centroids == pytest.approx(ranked, abs=0.05)
    named = gs.Panel.fit(make_study(counts, y, housekeeping=[20, 21, 22]))
    assert sorted(named.references.index) == ["g20", "g21", "g22"]


def test_shift_of_a_whole_class_gives_a_panel_no_signal():
    raw, y = simulate_logs(60, 5, effect=0, sample_count=120)
    summary = gs.evaluate(make_study(raw + 0.5 * y[:, None], y), as_panel=True, repeats=2, jobs=1).summary
    assert summary["balanced_accuracy_low"].item() < 0.5


@pytest.mark.slow
def test_confident_scores_on_a_weak_signal_are_right():
    correct, confidences = [], []
    for seed in range(40):
        raw, y = simulate_logs(1000, seed, effect=0.55 + 0.01 * seed, marker_count=10)
        scores = gs.Panel.fit(make_study(raw[:60], y[:60])).predict(raw[60:])["score"].to_numpy()
        correct.append((scores > 0.5) == y[60:])
        confidences.append(np.maximum(scores, 1 - scores))
    correct, confidences = np.concatenate(correct), np.concatenate(confidences)
    assert np.sum(confidences > 0.9) > 50
    assert correct[confidences > 0.9].mean() >= 0.9
    assert correct.mean() - 0.1 < confidences.mean() < correct.mean() + 0.02


@pytest.mark.real_data
@pytest.mark.slow
@pytest.mark.parametrize(
    ("training", "same_tissue", "other_tissue"),
    [("prostate", "prostate-welsh", "lung-gordon"), ("leukemia", "leukemia-armstrong", "prostate")],
)
def test_other_tissue_is_withheld_and_another_laboratory_is_not(training, same_tissue, other_tissue):
    study = gs.load(training)
    panel, folds = gs.Panel.fit(study), np.arange(len(study.X)) % 4
    assert (panel.predict(gs.load(same_tissue))["call"] != "").mean() >= 0.85
    assert (panel.predict(gs.load(other_tissue))["call"] == "").mean() >= 0.8
    honest = [gs.Panel.fit(study[folds != fold]).predict(study.raw[folds == fold]) for fold in range(4)]
    assert (pd.concat(honest)["call"] != "").mean() >= 0.93

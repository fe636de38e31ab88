"""Ordinary study designs give the right verdict and the right genes when read without any option."""

import numpy as np
import pandas as pd
import pytest
import simulated_designs as designs
from scipy.stats import binom, ttest_rel
from simulated_designs import add_block_effect, make_tables, make_values, read_tables

import genesel as gs
from genesel.analysis import assess_signal
from genesel.ranking import ranked_genes
from genesel.simulation import simulate_outcome

Y = np.arange(60) % 2
NULL_RUNS, POWER_RUNS = 12, 4
TESTABLE_DESIGNS = [
    designs.simulate_subject_column,
    designs.simulate_irregular_subject_column,
    designs.simulate_subject_in_id,
    designs.simulate_single_cells,
    designs.simulate_batch,
    designs.simulate_hidden_sex,
    designs.simulate_age,
    designs.simulate_class_shift,
    designs.simulate_detection_limit,
    designs.simulate_depth,
    designs.simulate_pairs,
    designs.simulate_cell_lines,
    designs.simulate_independent_samples,
]


@pytest.fixture
def analyze(tmp_path):
    def analyze_design(simulate, effect, seed=0):
        study = read_tables(simulate(np.random.default_rng(seed), effect), tmp_path)
        return gs.analyze(study, permutations=39, jobs=1)

    return analyze_design


def count_signals(simulate, effect, run_count, directory):
    studies = (read_tables(simulate(np.random.default_rng(s), effect), directory) for s in range(run_count))
    return sum(assess_signal(study, permutations=39 if effect else 19, jobs=1).signal for study in studies)


def compute_differences(study):
    return (study.X[study.y == 1].mean() - study.X[study.y == 0].mean()).to_numpy()


def count_markers(study, marker_count):
    return (
        study.X.columns[:marker_count]
        .isin(ranked_genes(study, n_genes=marker_count).index[:marker_count])
        .sum()
    )


@pytest.mark.slow
def test_at_most_five_percent_of_all_null_designs_give_a_signal(tmp_path):
    counts = [count_signals(simulate, 0, NULL_RUNS, tmp_path) for simulate in TESTABLE_DESIGNS]
    for kind in ("multiclass", "survival", "continuous"):
        generators = map(np.random.default_rng, range(NULL_RUNS))
        studies = (
            gs.Study(make_values(rng, Y), simulate_outcome(kind, rng.normal(size=60), rng))
            for rng in generators
        )
        counts.append(sum(assess_signal(study, permutations=19, jobs=1).signal for study in studies))
    assert binom.sf(sum(counts) - 1, len(counts) * NULL_RUNS, 0.05) > 0.05
    assert max(counts) <= binom.ppf(0.999, NULL_RUNS, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("simulate", TESTABLE_DESIGNS)
def test_a_clear_effect_is_found(simulate, tmp_path):
    assert count_signals(simulate, 1.5, POWER_RUNS, tmp_path) >= POWER_RUNS - 1


@pytest.mark.slow
def test_the_verdict_says_that_four_donors_are_too_few(analyze):
    analysis = analyze(designs.simulate_four_donors, 0)
    assert not analysis.signal
    assert "4 independent subjects" in analysis.verdict


@pytest.mark.slow
def test_the_verdict_opens_with_a_completely_confounded_batch(analyze):
    analysis = analyze(designs.simulate_confounded_batch, 0)
    assert not analysis.signal
    assert f"confounded with {analysis.study.samples.columns[0]}" in analysis.verdict.split(". ")[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("simulate", "name"),
    [(designs.simulate_hidden_sex, "sex"), (designs.simulate_detection_limit, "detection rate")],
)
def test_the_verdict_says_whether_the_signal_holds_at_a_fixed_confounder(simulate, name, analyze):
    confounded, real = analyze(simulate, 0), analyze(simulate, 1.5)
    assert (confounded.signal, real.signal) == (False, True)
    assert name in confounded.verdict.split(". ")[0]
    assert name in real.verdict


@pytest.mark.slow
def test_a_shift_of_a_whole_class_is_reported(analyze):
    analysis = analyze(designs.simulate_class_shift, 0)
    assert not analysis.signal
    assert "overall expression level" in analysis.verdict


@pytest.mark.slow
def test_a_subtype_and_a_stage_do_not_hide_a_signal(tmp_path):
    rng = np.random.default_rng(0)
    subtypes = np.where(Y, np.arange(60) // 20 + 1, 0)
    values = add_block_effect(rng, make_values(rng, Y, 1.5), subtypes, 0.5)
    columns = {
        "form": np.array(["none", "x", "y", "z"])[subtypes],
        "stage": np.where(Y, np.arange(60) % 3, np.nan),
    }
    assert assess_signal(
        read_tables(make_tables(values, Y, **columns), tmp_path), permutations=39, jobs=1
    ).signal


def test_markers_are_found_despite_a_shift_of_a_whole_class(tmp_path):
    rng, counts = np.random.default_rng(0), []
    for _ in range(4):
        values = make_values(rng, Y, gene_count=1000, noise=0.5) + 0.3 * Y[:, None]
        values[:, :15] += np.outer(Y, np.repeat([-0.6, 0.6], [10, 5]))
        counts.append(count_markers(read_tables(make_tables(values, Y), tmp_path), 15))
    assert np.mean(counts) >= 12.5
    assert read_tables(make_tables(values, Y), tmp_path, transform="none").X.to_numpy() == pytest.approx(
        values, abs=1e-4
    )


def test_pairs_recover_as_many_markers_as_a_paired_t_test(tmp_path):
    rng, counts, expected = np.random.default_rng(0), [], []
    for _ in range(5):
        values, sheet = designs.simulate_pairs(rng, 0.4)
        counts.append(count_markers(read_tables((values, sheet), tmp_path), 10))
        expected.append(np.sum(np.argsort(ttest_rel(values[::2], values[1::2]).pvalue)[:10] < 10))
    assert np.mean(counts) >= np.mean(expected) - 1


@pytest.mark.parametrize("changed_count", [8, 15])
def test_unchanged_genes_of_a_targeted_assay_have_no_effect(changed_count, tmp_path):
    study = read_tables(make_tables(designs.make_assay_counts(changed_count), Y), tmp_path)
    effects = compute_differences(study)
    assert effects[changed_count:].mean() == pytest.approx(0, abs=0.15)
    assert effects[:changed_count].mean() == pytest.approx(np.log(3), abs=0.2)


def test_changes_in_a_signature_alone_are_called_relative(tmp_path):
    tables = make_tables(designs.make_assay_counts(12, gene_count=14), Y)
    assert "Changes are relative" in repr(read_tables((tables[0].iloc[:, :12], tables[1]), tmp_path))
    study = read_tables(tables, tmp_path, housekeeping=["g0012", "g0013"])
    assert "relative" not in repr(study)
    assert compute_differences(study)[:12].min() > 0.7


@pytest.mark.parametrize("undetected", [0, 40, 999, "Undetermined"])
def test_protein_and_ct_markers_are_found_with_their_direction(undetected, tmp_path):
    rng = np.random.default_rng(0)
    logs = make_values(rng, Y, noise=0.5) + rng.normal(0, 0.4, (60, 1))
    logs[:, :5] += 1.5 * Y[:, None]
    values, sheet = make_tables((2 ** (logs + 15)).round(-2) if undetected == 0 else (34 - logs).round(2), Y)
    values = values.astype(object).mask(rng.random(values.shape) < 0.15, undetected)
    study = read_tables((values, sheet), tmp_path)
    assert study.recipe.transform == ("proteins" if undetected == 0 else "ct")
    assert count_markers(study, 5) == 5
    assert compute_differences(study)[:5].min() > 1


@pytest.mark.parametrize("undetected_share", [0.0005, 0.05, 0.3])
@pytest.mark.parametrize(("gene_count", "offset"), [(12, 34), (96, 21)])
def test_a_ct_of_999_gives_the_same_results_as_one_of_40(gene_count, offset, undetected_share, tmp_path):
    rng = np.random.default_rng(0)
    logs = make_values(rng, Y, gene_count=gene_count, noise=0.5) + rng.normal(0, 0.4, (60, 1))
    logs[:, :5] += 1.5 * Y[:, None]
    values, sheet = make_tables((offset - logs).round(2), Y)
    is_undetected = rng.random(values.shape) < undetected_share
    is_undetected[7, 8] = True
    expected = read_tables((values.mask(is_undetected, 40), sheet), tmp_path, transform="ct")
    study = read_tables((values.mask(is_undetected, 999), sheet), tmp_path)
    pd.testing.assert_frame_equal(study.X, expected.X)
    assert study.duplicates == expected.duplicates
    pd.testing.assert_frame_equal(gs.differential_expression(study), gs.differential_expression(expected))
    panel, expected_panel = gs.Panel.fit(study, n_genes=3), gs.Panel.fit(expected, n_genes=3)
    pd.testing.assert_frame_equal(panel.predict(study.raw), expected_panel.predict(expected.raw))
    pd.testing.assert_frame_equal(expected_panel.predict(study.raw), panel.predict(expected.raw))


@pytest.mark.parametrize("undetected", [0, np.nan])
def test_a_protein_that_one_class_lacks_is_a_marker(undetected, tmp_path):
    rng = np.random.default_rng(0)
    logs = make_values(rng, Y, noise=0.5)
    logs[:, 0] = np.where(Y, rng.normal(9, 0.5, 60), 0)
    values, sheet = make_tables((2 ** (logs + 15)).round(-2), Y)
    values = values.mask((rng.random(values.shape) < 0.1) | (logs < 6), undetected)
    study = read_tables((values, sheet), tmp_path)
    assert study.recipe.dropout_indices[0] == 0
    assert len(study.recipe.dropout_indices) < 10
    gs.Panel.fit(study, n_genes=1).save(tmp_path / "panel.json")
    panel = gs.Panel.load(tmp_path / "panel.json")
    assert panel.genes.index.tolist() == [values.columns[0]]
    is_called = panel.predict(values)["call"] == study.classes[1]
    assert is_called.tolist() == (values.iloc[:, 0] > 0).tolist()


@pytest.mark.parametrize("classes", [("control", "case"), ("healthy", "cancer")])
def test_study_and_read_choose_the_same_positive_class(classes, tmp_path):
    values, sheet = make_tables(make_values(np.random.default_rng(0), Y), Y)
    sheet["status"] = np.array(classes)[Y]
    assert (
        gs.Study(values, sheet["status"]).classes == read_tables((values, sheet), tmp_path).classes == classes
    )


def test_a_ranking_and_a_panel_of_a_file_agree(tmp_path):
    logs = make_values(np.random.default_rng(0), Y, 1.0, gene_count=600)
    study = read_tables(make_tables(np.exp(logs), Y), tmp_path)
    pd.testing.assert_index_equal(gs.Panel.fit(study, n_genes=15).genes.index, ranked_genes(study).index[:15])


def test_replicates_of_cell_lines_are_related_samples_and_not_duplicates(tmp_path):
    for seed in range(5):
        study = read_tables(designs.simulate_cell_lines(np.random.default_rng(seed), 0), tmp_path)
        assert (study.groups.nunique(), study.duplicates) == (4, [])
        assert "related samples" in study.describe()["Subjects"]

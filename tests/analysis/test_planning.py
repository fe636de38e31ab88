"""The learning curve, its extrapolation, and the size of a confirming study."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genesel as gs
from genesel.analysis.planning import compute_learning_curve, estimate_confirmation_sizes, extrapolate_curve
from genesel.cohorts import split_subjects
from genesel.simulation import simulate


@pytest.fixture(scope="module")
def analysis():
    return gs.analyze(gs.Study(*simulate(80, 500, shift=0.8, factor_strength=0)), permutations=39, jobs=1)


def test_the_curve_rises_to_the_estimate_of_the_analysis(analysis):
    curve = compute_learning_curve(analysis, 3)
    assert curve["samples"].tolist() == [16, 22, 32, 44, 64]
    assert curve["value"].iloc[0] + 0.05 < curve["value"].iloc[-1]
    assert curve["value"].iloc[-1] == pytest.approx(analysis.summary["balanced_accuracy"].iloc[0], abs=0.05)


def test_an_inverse_law_is_continued_and_a_falling_curve_is_not():
    counts = np.array([10.0, 20, 40])
    curve = pd.DataFrame({"samples": counts, "value": 0.9 - 2 / counts, "low": 0.7, "high": 0.9})
    assert extrapolate_curve(curve, [80, 1e9])["value"].tolist() == pytest.approx([0.875, 0.9])
    assert extrapolate_curve(curve.assign(value=[0.8, 0.8, 0.75]), [80]).iloc[0].tolist() == [
        80,
        0.75,
        0.7,
        0.9,
    ]


def test_a_genes_size_gives_the_power_by_the_noncentral_t_distribution(analysis):
    genes, study = analysis.genes(), analysis.study
    sizes = estimate_confirmation_sizes(analysis)["samples"]
    deviations = np.sqrt(study.X[genes.index].groupby(study.y).var().mean())
    counts, effects = sizes[genes.index], genes["shrunken_effect"].abs() / deviations
    powers = stats.nct.sf(
        stats.t.isf(0.025 / len(genes), counts - 2), counts - 2, effects * np.sqrt(counts) / 2
    )
    assert 0.78 < powers.min() <= powers.max() < 0.92
    assert sizes.iloc[0] < sizes.iloc[1]
    accuracy, count = analysis.summary["balanced_accuracy"].iloc[0], int(sizes.iloc[0])
    assert stats.binom.sf(stats.binom.isf(0.025, count, 0.5), count, accuracy) > 0.75


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize("name", ["asthma", "lymphoma-rchop"])
def test_half_of_a_cohort_predicts_the_result_of_all_of_it(name):
    study = gs.load(name)
    half, whole = (gs.analyze(part, permutations=19, jobs=1) for part in (split_subjects(study)[0], study))
    forecast = extrapolate_curve(compute_learning_curve(half), [0.8 * len(study.X)]).iloc[0]
    assert forecast["low"] <= whole.summary[study.outcome.primary_metric].iloc[0] <= forecast["high"]

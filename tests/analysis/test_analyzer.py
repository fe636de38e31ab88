"""The whole analysis: its decision, its words and its panel agree."""

import numpy as np
import pandas as pd
import pytest
from helpers import OUTCOME_KINDS, make_study

import genesel as gs

QUICK = {"n_genes": 5, "permutations": 39, "repeats": 2, "jobs": 1}


@pytest.mark.parametrize("effect", [0.0, 1.5])
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_decision_words_and_panel_agree(kind, effect):
    study = make_study(kind, seed=1, effect=effect, sample_count=60)
    analysis, metric = gs.analyze(study, **QUICK), study.outcome.primary_metric
    assert analysis.signal is analysis.panel.about["signal"] is (effect > 0)
    assert analysis.verdict.startswith("There is a signal" if effect else "No signal was detected")
    assert f"{analysis.summary[metric]['stable']:z.2f}" in analysis.verdict
    assert analysis.panel.about[metric] == pytest.approx(analysis.summary[metric]["stable"], abs=1e-4)
    assert {"univariate", "lasso", "random", "best single gene"} < set(analysis.summary.index)
    assert analysis.added_value is None
    if effect:
        assert sorted(analysis.genes().index) == [f"x{index:02}" for index in range(5)]
        scores = analysis.samples["score"], analysis.panel.predict(study.raw)["score"]
        assert np.abs(scores[0] - scores[1]).median() < 0.5 * scores[1].std()


@pytest.mark.parametrize("effect", [0.0, 2.0])
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_genes_add_to_a_covariate_only_if_they_do_more_than_mirror_it(kind, effect):
    study = make_study(kind, seed=2, effect=effect, sample_count=120, covariate_effect=1.0)
    analysis = gs.analyze(study, **QUICK)
    values, gain = analysis.summary[study.outcome.primary_metric], analysis.added_value
    assert gain.difference == pytest.approx(values["stable"] - values["covariates alone"])
    assert values["genes alone"] > study.outcome.chance_levels[values.name] + 0.1
    assert analysis.signal == (gain.p_value <= 0.05) == (effect > 0)
    assert ("information beyond age" if effect else "No signal was detected beyond age") in analysis.verdict


def test_auto_describes_the_procedure_and_applies_to_the_baseline_methods():
    analysis = gs.analyze(
        make_study("binary", effect=1.0, gene_count=20), **QUICK | {"n_genes": "auto", "permutations": 19}
    )
    assert (
        f"inner loop (on average {analysis.summary['n_genes']['stable']:.0f} in the folds" in analysis.verdict
    )
    assert set(analysis.summary["asked"][["stable", "univariate", "lasso"]]) == {"auto"}
    assert analysis.summary["asked"]["random"] == len(analysis.panel.genes)


def test_a_signature_is_tested_as_given_beside_our_own_selection():
    study = make_study("binary", effect=1.5, gene_count=300)
    analysis = gs.analyze(study, genes=["x001", "x002", "x200", "NOSUCH"], random_signatures=99, **QUICK)
    assert analysis.panel.genes.index.tolist() == ["x001", "x002", "x200"]
    assert analysis.summary["n_genes"][["signature", "stable"]].tolist() == [3, 3]
    assert analysis.random_signatures.p_value <= 0.05
    assert "Was the signature chosen on the samples" in analysis.verdict
    assert any("NOSUCH" in note for note in analysis.selection.notes)


def test_size_curve_finds_the_number_of_markers():
    curve = gs.analyze(make_study("continuous", effect=1.0, sample_count=150), **QUICK).size_curve
    assert curve[["method", "n_genes"]].iloc[-1].tolist() == ["all genes", 40]
    assert curve["n_genes"][curve["is_sufficient"]].min() == 5


def analyze_with_annotation(name, values, y, gene_shifts):
    X = np.random.default_rng(0).normal(size=(80, 60)) + gene_shifts
    return gs.analyze(gs.Study(X, y, samples=pd.DataFrame({name: values})), **QUICK)


@pytest.mark.parametrize("is_real", [False, True])
def test_verdict_opens_with_a_confounder_unless_the_signal_holds_within_it(is_real):
    y = np.arange(80) % 2
    is_male = y ^ (np.arange(80) >= 64)
    shifts = 4 * np.outer(is_male, np.arange(60) < 3) + 2 * is_real * np.outer(y, np.arange(60) > 54)
    analysis = analyze_with_annotation("sex", np.where(is_male, "M", "F"), y, shifts)
    assert analysis.permutation.p_value <= 0.05
    assert analysis.signal is analysis.panel.about["signal"] is is_real
    expected = "but the signal holds" if is_real else "The outcome is confounded with sex"
    assert expected in analysis.verdict


@pytest.mark.parametrize("name", ["stage", "psa"])
def test_a_consequence_of_the_outcome_is_not_adjusted_away(name):
    y, rng = np.arange(80) % 2, np.random.default_rng(1)
    values = {"stage": np.where(y, rng.choice(["I", "II"], 80), None), "psa": 8 * y + rng.normal(size=80)}
    assert analyze_with_annotation(name, values[name], y, 2 * np.outer(y, np.arange(60) < 5)).signal


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_correlate_of_the_same_biology_does_not_hide_the_signal(seed):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=80)
    shifts = 1.2 * np.outer(latent, np.arange(60) < 8)
    assert analyze_with_annotation("q", latent + rng.normal(size=80), latent > 0, shifts).signal


@pytest.mark.parametrize("is_numeric", [True, False])
def test_an_annotation_of_unknown_meaning_is_named_and_never_vetoes(is_numeric):
    rng = np.random.default_rng(0)
    X, cause = rng.normal(size=(60, 40)), rng.normal(size=60)
    cause = cause if is_numeric else np.sign(cause)
    X[:, :10] += 1.5 * cause[:, None]
    annotation = pd.DataFrame({"q": cause if is_numeric else np.where(cause > 0, "yes", "no")})
    study = gs.Study(X, cause + 0.5 * rng.normal(size=60) > 0, samples=annotation)
    analysis = gs.analyze(study, n_genes=5, permutations=19, jobs=1)
    assert analysis.signal
    assert "and not controlled for: q" in analysis.verdict

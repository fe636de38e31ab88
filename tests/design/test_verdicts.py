"""What may rule out a signal, in simulated sheets and in real studies."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulated_designs import make_tables, make_values

import genesel as gs
from genesel.analysis import assess_signal, signal
from genesel.design.factors import list_factors

N = np.arange(60)
Y = N // 30
STUDIES = Path(os.environ.get("GENESEL_MIRROR", "")) / "studies"
EXPECTED = (
    pd.read_csv(STUDIES / "expected.tsv", sep="\t", dtype=str).fillna("")
    if STUDIES.is_dir()
    else pd.DataFrame()
)


def assess(effect=2.0, status=None, **columns):
    values, sheet = make_tables(make_values(np.random.default_rng(0), Y, effect, 300), Y, **columns)
    study = gs.read(values, sheet if status is None else sheet.assign(status=status), label="status")
    assessment = assess_signal(study, permutations=39, jobs=1)
    return study, assessment, assessment.confounders.query("explains_signal")["annotation"].tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"T": np.where(Y, 2 + N % 3, N % 2)},
        {"age": np.where(Y, 50 + N % 17, np.nan)},
        {"status": Y, "sex": np.where(Y, "M", "F")},
        {"submission_date": np.where(Y, "Apr 26 2010", "Jun 02 2010")},
        {"G": np.where(Y, 1 + N % 3, np.nan)},
        {"batch": N % 16},
    ],
    ids=lambda columns: [*columns][-1],
)
def test_a_column_that_is_no_cause_leaves_the_signal_and_the_subjects(columns):
    study, assessment, _ = assess(**columns)
    assert (assessment.signal, study.groups) == (True, None)


@pytest.mark.parametrize(
    "columns",
    [
        {"batch": np.where(Y, N % 9, 9)},
        {"batch": N // 20},
        {"ffpe": Y},
        {"ffpe": np.where(Y, "yes", "no")},
        {"preservation": np.where(Y, "FFPE", "frozen")},
        {"sex": np.where(Y, "M", "F")},
    ],
)
def test_a_technical_column_without_overlap_is_a_confounder(columns):
    study, assessment, explaining = assess(**columns)
    assert (assessment.signal, explaining, study.groups) == (False, list(columns), None)


@pytest.mark.parametrize(
    "columns",
    [{"title": [f"patient {n % 30:03}, {'cancer' if n >= 30 else 'normal'}" for n in N]}, {"Block": N % 30}],
)
def test_pairs_need_no_correlation_if_a_title_or_a_column_makes_them(columns):
    study, assessment, _ = assess(**columns)
    assert (assessment.signal, study.groups.nunique()) == (True, 30)


@pytest.mark.parametrize(("p_value", "is_signal"), [(0.05, True), (0.051, False)])
def test_the_significance_level_is_five_percent(monkeypatch, p_value, is_signal):
    test = signal.PermutationTest(p_value, 0.9, 0.001, np.zeros(19))
    monkeypatch.setattr(signal, "run_permutations", lambda *_: test)
    assert assess()[1].signal == is_signal


@pytest.mark.parametrize(
    ("dependence_p", "partial_p", "is_signal"),
    [(0.01, 0.9e-5, True), (0.01, 1.1e-5, False), (0.019, 1, False), (0.021, 1, True)],
)
def test_a_weak_association_with_age_vetoes_only_if_the_scores_measure_age(
    monkeypatch, dependence_p, partial_p, is_signal
):
    monkeypatch.setattr(signal, "_test_scores", lambda *_: (dependence_p, partial_p))
    monkeypatch.setattr(signal, "_run_controlled_test", lambda *_: 0.5)
    _, assessment, _ = assess(age=N % 30 + 5.5 * Y)
    assert 0.005 < assessment.confounders.set_index("annotation")["p_value"]["age"] < 0.05
    assert assessment.signal == is_signal


def test_a_systematic_association_vetoes_if_the_controlled_test_fails(monkeypatch):
    monkeypatch.setattr(signal, "_test_scores", lambda *_: (1.0, 1.0))
    monkeypatch.setattr(signal, "_run_controlled_test", lambda *_: 0.5)
    _, assessment, explaining = assess(age=N % 30 + 7.5 * Y)
    assert 0.001 < assessment.confounders.set_index("annotation")["p_value"]["age"] < 0.005
    assert explaining == ["age"]


def test_the_verdict_names_the_positive_class_first():
    assert "For case against control," in gs.analyze(assess()[0], permutations=19, repeats=1, jobs=1).verdict


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize("row", list(EXPECTED.itertuples()), ids=lambda row: row.study)
def test_a_real_study_gets_its_design_and_verdict_under_any_headings(row):
    options = dict(pair.split("=") for pair in row.outcome.split())
    path, sheet = (
        STUDIES / f"{row.study}.csv.xz",
        pd.read_csv(STUDIES / f"{row.study}_samples.csv", dtype=str, index_col=0),
    )
    study = gs.read(path, sheet, **options)
    assert str(len(study.X) if study.groups is None else study.groups.nunique()) in row.subjects.split()
    batches = study.inferred.get("batches", "")
    assert batches.startswith(
        tuple(f"'{name}" for name in (row.required_batch or row.allowed_batch).split("|") if name)
    ) or not (batches or row.required_batch)
    has_signal = assess_signal(study, permutations=59).signal
    assert row.signal == "either" or has_signal == (row.signal == "yes")
    kept = {factor.name for factor in list_factors(study.samples) if factor.is_technical} | set(
        options.values()
    )
    renamed = sheet.rename(columns={name: f"V{n}" for n, name in enumerate(sheet) if name not in kept})
    assert assess_signal(gs.read(path, renamed, **options), permutations=59).signal == has_signal

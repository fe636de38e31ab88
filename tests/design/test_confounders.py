"""Confounders, and the studies that control for them."""

import numpy as np
import pandas as pd
import pytest
import simulated_designs as designs
from scipy.stats import chi2_contingency, mannwhitneyu, ttest_ind

import genesel as gs
from genesel.design.confounders import infer_sex

Y = np.arange(2).repeat(30)


def make_study(outcome=None, groups="none", **columns):
    values, sheet = designs.make_tables(designs.make_values(np.random.default_rng(0), Y), Y, **columns)
    labels = sheet.pop("status")
    return gs.Study(values, labels if outcome is None else outcome, groups, samples=sheet)


def get_confounder(study, name):
    return next(confounder for confounder in study.confounders if confounder.name.startswith(name))


def test_p_values_equal_the_chi_square_and_rank_tests():
    rng = np.random.default_rng(0)
    grade, age = rng.integers(3, size=60) + (rng.random(60) < 0.5 * Y), rng.normal(50 + 4 * Y, 9)
    study = make_study(grade=grade, age=age)
    expected = chi2_contingency(pd.crosstab(grade, Y))
    assert get_confounder(study, "grade").p_value == pytest.approx(expected.pvalue, rel=0.15)
    assert get_confounder(study, "grade").strength == pytest.approx(np.sqrt(expected.statistic / 60))
    expected = mannwhitneyu(age[:30], age[30:], use_continuity=False)
    assert get_confounder(study, "age").p_value == pytest.approx(expected.pvalue)


def test_a_subject_counts_once():
    subjects = np.arange(60) // 3
    ages = np.random.default_rng(0).normal(50, 9, 20)
    expected = mannwhitneyu(ages[:10], ages[10:], use_continuity=False, method="asymptotic").pvalue
    assert get_confounder(make_study(None, subjects, age=ages[subjects]), "age").p_value == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("name", "values", "expected_role"),
    [
        ("psa", np.arange(60) + 0.5, "other"),
        ("v5", np.where(Y, "K1", "K2"), "other"),
        ("grade", np.arange(60) // 21, "other"),
        ("submission_date", np.where(Y, "Apr 26 2010", "Jun 02 2010"), "other"),
        ("cohort", np.where(Y, "cases", "controls"), "consequence"),
        ("sex", np.where(Y, "M", "F"), "demographic"),
        ("date", np.where(Y, "2010-04-26", "2010-06-02"), "technical"),
        ("batch", Y, "technical"),
        ("batch", np.where(Y, "b_case", "b_control"), "technical"),
        ("target_plate", np.where(Y, "P1", "P2"), "technical"),
        ("sample_type", np.where(Y, "FFPE", "fresh frozen"), "technical"),
        ("library type", np.where(Y, "polyA", "total"), "technical"),
        ("percent.mt", np.arange(60) / 7, "technical"),
    ],
)
def test_roles(name, values, expected_role):
    study = make_study(**{name: values})
    confounder = get_confounder(study, name)
    assert (confounder.role, confounder.is_associated) == (expected_role, True)
    assert (study.control_for(confounder) is study) == (expected_role == "consequence")


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d %Y"])
def test_dates_that_never_repeat_are_a_measurement(date_format):
    dates = pd.date_range("2020-01-01", periods=60, freq="3D").strftime(date_format)
    study = make_study(scanned=dates)
    confounder = get_confounder(study, "scanned")
    assert confounder.values.tolist() == list(range(0, 180, 3))
    assert (confounder.role, study.control_for(confounder)) == ("technical", None)


@pytest.mark.parametrize("spell", [str, str.capitalize], ids=["human", "mouse"])
def test_sex_is_inferred_only_where_the_samples_split_in_two(spell):
    values, sheet = designs.simulate_hidden_sex(np.random.default_rng(0), 0)
    expected = np.where(np.where(np.arange(60) % 30 < 6, 1 - Y, Y), "male", "female")
    values = values.rename(columns=spell)
    study = gs.Study(values, sheet["status"])
    sex = get_confounder(study, "sex")
    assert (sex.values.tolist(), sex.role, sex.is_associated) == (expected.tolist(), "demographic", True)
    assert study.control_for(sex).batches.nunique() == 2
    assert get_confounder(gs.Study(values, expected), "sex").role == "consequence"
    assert not any("sex" in confounder.name for confounder in study[expected == "male"].confounders)


@pytest.mark.parametrize(
    ("simulate", "name"),
    [
        (designs.simulate_class_shift, "overall expression level"),
        (designs.simulate_detection_limit, "detection rate"),
        (designs.simulate_depth, "sequencing depth"),
    ],
)
@pytest.mark.filterwarnings("ignore:Precision loss")  # of features that are constant after censoring
def test_equalising_keeps_the_markers_and_removes_the_rest(simulate, name):
    for seed in range(4):
        values, sheet = simulate(np.random.default_rng(seed), 1.5)
        study = gs.Study(values, sheet["status"], recipe=gs.Recipe.suited_to(values))
        confounder = get_confounder(study, name)
        assert confounder.strength > 0.6
        X, y = study.control_for(confounder).X.to_numpy(), study.y.to_numpy()
        t = np.abs(np.nan_to_num(ttest_ind(X[y == 0], X[y == 1], nan_policy="omit").statistic))
        assert np.median(t[: designs.MARKER_COUNT]) > 3
        assert np.mean(t[designs.MARKER_COUNT :] > 2) < 0.15


def test_strata_are_crossed_with_the_batches():
    study = make_study(plate=np.arange(60) % 2, age=np.random.default_rng(0).normal(50 + 5 * Y, 9))
    strata = study.control_for(get_confounder(study, "age")).batches
    assert study.batches.groupby(strata).nunique().max() == 1
    assert study.samples["age"].groupby(strata).std().median() < 2


@pytest.mark.parametrize(("separation", "is_inferred"), [(3.6, False), (4.4, True)])
def test_sex_needs_a_separation_of_four_standard_deviations(separation, is_inferred):
    noise = np.tile(np.linspace(-1, 1, 30), 2)
    values = (noise / noise.std(ddof=2) + separation * Y)[:, None]
    assert (infer_sex(values, ["RPS4Y1"]) is not None) == is_inferred

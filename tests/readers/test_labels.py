"""Outcomes, covariates and batches from the samples' annotations."""

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel import InputError

MONTHS = [3.5, 20, 7, 41.25, 12, 9, 30, 2, 18, 55, 26, 14]


@pytest.mark.parametrize(
    "missing", ["[Not Available]", "[Discrepancy]", "Unknown", "not reported", "--", "n.a."]
)
def test_missing_labels_are_not_a_class(logs, sheet, missing):
    sheet.iloc[[0, 6, 7], 0] = missing
    for study in (gs.read(logs, sheet), gs.read(logs, sheet, positive="case")):
        assert (study.classes, study.y.tolist()) == (("control", "case"), [1] * 5 + [0] * 4)
        assert "S01, S07, S08" in " ".join(study.notes)


def test_healthy_donors_are_the_negative_class(logs, sheet):
    assert gs.read(logs, sheet.replace({"case": "COVID", "control": "HD"})).classes == ("HD", "COVID")


@pytest.mark.parametrize(
    ("dead", "alive", "options"), [("1:DECEASED", "0:LIVING", {}), (True, False, {}), (2, 1, {"positive": 2})]
)
def test_survival_with_decimal_commas_and_a_missing_time(save, logs, sheet, dead, alive, options):
    sheet = sheet.assign(months=[*MONTHS[:11], np.nan], state=[dead, dead, dead, alive] * 3)
    labels = save(sheet, "samples.csv", sep=";", decimal=",")
    study = gs.read(logs, labels, time="months", event="State", **options)
    assert study.outcome.time.tolist() == MONTHS[:11]
    assert study.outcome.event.tolist() == ([True, True, True, False] * 3)[:11]
    assert "without 'months' or 'state': S12" in " ".join(study.notes)


def test_an_outcome_or_covariate_among_the_values_is_not_a_feature(save, logs):
    study = gs.read(save(logs.assign(IC50=MONTHS)), continuous="ic50", covariates="ESR1")
    assert (study.y.tolist(), list(study.X)) == (MONTHS, list(logs.drop(columns="ESR1")))
    np.testing.assert_array_equal(study.covariates["ESR1"], logs["ESR1"])


def test_covariates_are_numbers_or_categories_with_missing_values(logs, sheet):
    sheet = sheet.assign(age=["[Not Available]", *map(str, MONTHS[1:])], er=["+", "-", "-", "NA"] * 3)
    covariates = gs.read(logs, sheet, covariates=["age", "er"]).covariates
    np.testing.assert_array_equal(covariates["age"], [np.nan, *MONTHS[1:]])
    assert covariates["er"].fillna("missing").tolist() == ["+", "-", "-", "missing"] * 3


def test_several_batch_columns_and_none(logs, sheet):
    sheet = sheet.assign(
        plate=list("aabb") * 3, day=list("xy") * 6, patient=[f"P{n // 2}" for n in range(12)]
    )
    assert gs.read(logs, sheet, label="status", batch=["plate", "day"]).batches.nunique() == 4
    assert gs.read(logs, sheet, label="status").groups.nunique() == 6
    study = gs.read(logs, sheet, label="status", group="none", batch="none")
    assert (study.groups, study.batches) == (None, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "months"}, "12 distinct values.*`continuous=`"),
        ({"label": "subtype"}, r"too rare: c\b.*`positive=`"),
        ({"time": "months"}, "both `time=` and `event=`"),
        ({"label": "status", "continuous": "months"}, "Got `label=` and `continuous=`"),
        ({"continuous": "status"}, r"must hold numbers.*'case' \(sample S01\)"),
        ({"continuous": "months", "positive": "case"}, "need `label=`"),
        ({"time": "months", "event": "coded"}, "`positive="),
        ({"label": "status", "covariates": ["status"]}, "holds the outcome"),
        ({"label": "status", "covariates": ["age"]}, r"'old' \(sample S12\)"),
        ({"label": "status", "covariates": ["stage"]}, "`covariates='stage'` is not among"),
    ],
)
def test_errors_name_the_argument(logs, sheet, options, message):
    columns = {"subtype": ["a", "b"] * 5 + ["c"] * 2, "age": [*range(60, 71), "old"], "coded": [1, 2] * 6}
    with pytest.raises(InputError, match=message):
        gs.read(logs, pd.DataFrame(columns, sheet.index).assign(months=MONTHS, **sheet), **options)

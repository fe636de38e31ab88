"""Sheets as portals export them, and the scales that a file names."""

import gzip

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel import InputError

PATIENTS = pd.Index([f"TCGA-ZZ-{1000 + n}" for n in range(40)], name="submitter_id")
IS_DEAD, DAYS = np.arange(40) % 2 == 0, 100.0 + 37 * np.arange(40)
SHEET = pd.DataFrame({"status": np.where(IS_DEAD, "Dead", "Alive"), "days": DAYS}, PATIENTS)
X = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (40, 50)), PATIENTS + "-01").add_prefix("g")
SURVIVAL = {"time": "days", "event": "status"}
EXPORTS = {
    "uuid first": lambda: SHEET.reset_index().set_axis([f"{n * 7919:08x}-4000" for n in range(40)]).to_csv(),
    "a row for each treatment": lambda: pd.concat(
        [SHEET.assign(drug="a"), SHEET.assign(drug="b", days="'--")]
    ).to_csv(),
    "vials": lambda: SHEET.set_axis(PATIENTS + "-01A").to_csv(),
    "transposed": lambda: SHEET.set_axis(PATIENTS.str.lower()).T.to_csv(sep="\t"),
    "ids in a middle row": lambda: (
        SHEET.assign(barcode=PATIENTS.str.lower()).set_axis(["b1"] * 40).T.to_csv(sep="\t")
    ),
    "another id": lambda: SHEET.assign(OTHER_PATIENT_ID=["", "x"] * 20).rename_axis("PATIENT_ID").to_csv(),
    "units": lambda: SHEET.assign(days=[f"{day} days" for day in DAYS]).to_csv(),
}


def assert_is_complete(study):
    assert (study.outcome.time.tolist(), study.outcome.event.tolist()) == (DAYS.tolist(), IS_DEAD.tolist())


@pytest.mark.parametrize("export", EXPORTS)
def test_a_portals_sheet_gives_every_patient_their_survival(save, export):
    assert_is_complete(gs.read(X, save(EXPORTS[export](), "clinical.txt"), **SURVIVAL))


def test_two_time_columns_in_either_order_and_one_alone():
    sheet = SHEET.assign(
        death=np.where(IS_DEAD, DAYS, np.nan),
        contact=np.where(np.arange(40) % 8, DAYS - 50 * IS_DEAD, np.nan),
    )
    for names in (["death", "contact"], ["contact", "death"]):
        assert_is_complete(gs.read(X, sheet, time=names, event="status"))
    with pytest.raises(InputError, match=r"20 of 20 censored.*`time=`.*'contact'"):
        gs.read(X, sheet.drop(columns="days"), time="death", event="status")


def test_an_event_column_that_is_empty_for_the_censored_is_refused():
    with pytest.raises(InputError, match="Fill in 0"):
        gs.read(X, SHEET.assign(status=np.where(IS_DEAD, "1", "")), **SURVIVAL)


def test_several_values_mean_an_event_and_none_is_proposed():
    sheet = SHEET.assign(status=np.where(IS_DEAD, 1 + np.arange(40) // 20, 0))
    with pytest.raises(InputError, match=r"holds 0 \(20\), 1 \(10\), 2 \(10\).*`positive=`"):
        gs.read(X, sheet, **SURVIVAL)
    assert_is_complete(gs.read(X, sheet, **SURVIVAL, positive=[1, 2]))
    assert gs.read(X, sheet, label="status", positive=[1, 2]).classes == ("0", "1 + 2")


def test_normal_tissues_do_not_get_their_patients_outcome():
    values = pd.concat([X, X[:9].set_axis(PATIENTS[:9] + "-11") + 1])
    assert_is_complete(study := gs.read(values, SHEET, **SURVIVAL))
    assert "Normal tissues" in repr(study)
    assert len(gs.read(values, SHEET, label="status").X) == 40


def test_unmatched_ids_on_both_sides_name_the_option():
    sheet = SHEET.rename(index=lambda name: name.replace("1039", "2039"))
    with pytest.raises(InputError, match="`shared_samples=True` to use the 39"):
        gs.read(X, sheet, **SURVIVAL)
    assert len(gs.read(X, sheet, **SURVIVAL, shared_samples=True).X) == 39


def test_keep_selects_samples_from_python_a_command_and_a_dataset_file(save):
    sheet = SHEET.assign(stage=["I", "II", "III", "IV", "V"] * 8)
    paths = save(X), save(sheet, "samples.csv")
    keys = "version: 1\npath: expr.csv\nlabels: samples.csv\nlabel: status\nkeep: {stage: [I, II]}"
    studies = [
        gs.read(*paths, label="status", keep=keep)
        for keep in ({"stage": ["i", "II"]}, ["stage=I", "stage=II"])
    ]
    for study in (*studies, gs.load(save(keys, "data.yml"))):
        assert list(study.X.index) == list(X.index[np.arange(40) % 5 < 2])
    with pytest.raises(InputError, match=r"`keep='VI'`.*I \(8\)"):
        gs.read(*paths, label="status", keep="stage=VI")


def test_columns_are_typed_once():
    columns = {
        "age": [">89", *(f"{40 + n} years" for n in range(39))],
        "tube": [f"{n:03}" for n in range(40)],
    }
    sheet = SHEET.assign(**columns, seen=20170201 + np.arange(40) % 28)
    samples = gs.read(X, sheet, **SURVIVAL).samples
    assert (samples["age"].iloc[:2].tolist(), samples["tube"].iloc[7], samples["seen"].iloc[0].year) == (
        [89, 40],
        "007",
        2017,
    )
    with pytest.raises(InputError, match="holds dates"):
        gs.read(X, sheet, time="seen", event="status")


@pytest.mark.parametrize("missing", ["[Not Applicable]", "not reported", "."])
def test_samples_without_a_patient_are_not_one_subject(missing):
    sheet = SHEET.assign(patient=[missing] * 10 + [f"P{n // 2}" for n in range(30)]).set_axis(range(40))
    for options in ({}, {"group": "patient"}):
        assert gs.read(X.set_axis(range(40)), sheet, label="status", **options).groups.nunique() == 25


def test_an_unlabelled_control_may_repeat(logs, sheet):
    values = pd.concat([logs, logs[:2].set_axis(["CONTROL"] * 2)])
    panel = gs.Panel.fit(gs.read(values, sheet), n_genes=3)
    assert len(panel.predict(values.reset_index())) == 14


@pytest.mark.parametrize("form", ["clinical: days: {}\0clinical: status: {}", "age: 5; days: {}; status: {}"])
def test_geo_characteristics_with_several_keys(save, form):
    cells = zip(*(form.format(day, status).split("\0") for status, day in SHEET.to_numpy()), strict=True)
    lines = [["!Sample_geo_accession", *X.index], *(["!Sample_characteristics_ch1", *row] for row in cells)]
    assert_is_complete(gs.read(X, save("\n".join(map("\t".join, lines)), "series.txt"), **SURVIVAL))


def test_an_adat_file_is_refused_by_its_name(save):
    with pytest.raises(InputError, match="ADAT"):
        gs.read(save("^HEADER\n!Version\t1.2\n", "run.adat"))


def get_effect(study):
    return gs.differential_expression(study)["log2_fold_change"].iloc[0]


@pytest.fixture
def raised(logs):
    """The first gene is higher in the cases, by exactly 2."""
    return logs.assign(TP53=np.tile(logs["TP53"][:6], 2) + 2 * (np.arange(12) < 6))


def test_ct_values_get_the_right_sign_or_a_question(save, raised, sheet):
    for heading, values in (("Ct", 33 - raised), ("dCt", 12 - raised), ("ΔCq", 12 - raised)):
        assert get_effect(gs.read(save(values.T, index_label=heading), sheet)) == pytest.approx(2, abs=0.3)
    with pytest.raises(InputError, match="`transform='ct'` or `transform='logs'`"):
        gs.read(33 - raised, sheet)
    with pytest.raises(InputError, match="`transform='delta-ct'`"):
        gs.read(save(12 - raised, "delta_ct.csv"), sheet)


def test_a_ct_of_40_in_single_cells_is_no_failed_reaction():
    rng, y = np.random.default_rng(0), np.arange(120) // 60
    is_detected = rng.random((120, 40)) < np.c_[np.where(y, 0.9, 0.1), np.full((120, 39), 0.5)]
    values = pd.DataFrame(np.where(is_detected, rng.normal(15, 1, (120, 40)), 40)).add_prefix("g")
    assert gs.differential_expression(gs.read(values, pd.Series(y)))["p_value"].idxmin() == "g0"


def test_natural_logs_and_betas_give_log2_effects(raised, sheet):
    assert get_effect(gs.read(1 / (1 + 2 ** (8 - raised)), sheet)) == pytest.approx(2)
    data = pytest.importorskip("anndata").AnnData(raised * np.log(2), uns={"log1p": {"base": None}})
    assert get_effect(gs.read(data, sheet)) == pytest.approx(get_effect(gs.read(raised, sheet)))


def test_a_compressed_sparse_table_is_refused_before_it_is_in_memory(save, monkeypatch):
    monkeypatch.setattr("genesel.readers.source.MAX_VALUES", 1_000_000)
    monkeypatch.setattr("genesel.readers.source.MAX_BYTES", 5_000_000)
    with pytest.raises(InputError, match="limit of 1,000,000 values"):
        gs.read(save(gzip.compress((b"g" + b",0" * 1000 + b"\n") * 20_000), "expr.csv.gz"))

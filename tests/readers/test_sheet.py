"""Sample sheets: the join, and the columns that a sheet selects."""

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel import InputError
from genesel.readers import read_matrix

EXPECTED_Y = [1] * 6 + [0] * 6


def test_a_sheet_with_a_subset_selects_it_and_names_the_rest(save, logs, sheet):
    study = gs.read(save(logs.T), sheet[1:-1])
    np.testing.assert_array_equal(study.raw, logs[1:-1])
    assert "left out: S01, S12." in " ".join(study.notes)


def test_numbers_in_another_column_do_not_select_numbered_samples(save, logs, sheet):
    path = save(pd.concat([logs, logs + 1]).set_axis(range(1, 25)).T)
    with pytest.raises(InputError, match="The labels lack"):
        gs.read(path, sheet.assign(tube=range(1, 13)), label="status")


@pytest.mark.parametrize(
    ("measure", "others"),
    [
        ("LFQ intensity {}", ["Peptides {}", "Intensity {}", "iBAQ {}"]),
        ("{}.AVG_Signal", ["{}.Detection Pval", "{}.BEAD_STDERR"]),
        ("{}", ["Detection Pval"]),
        ("{}_counts", []),
        ("{}_Ct", ["{}_SD"]),
    ],
)
def test_one_value_column_is_selected_for_each_sample(save, logs, sheet, measure, others):
    parts = [(logs * (n + 2)).rename(index=form.format) for n, form in enumerate(others)]
    table = pd.concat([*parts, logs.rename(index=measure.format)]).T.assign(Score=1.5, Unique="2;1")
    study = gs.read(save(table, sep="\t"), sheet[::-1])
    np.testing.assert_array_equal(study.raw, logs)
    assert (list(study.raw.index), study.y.tolist()) == (list(logs.index), EXPECTED_Y)
    assert "Score" in " ".join(study.notes)


def test_equally_plausible_measures_are_listed_and_layer_selects_one(save, logs, sheet):
    path = save(pd.concat([logs.add_suffix("_TPM", axis=0), (logs / 2).add_suffix("_FPKM", axis=0)]).T)
    with pytest.raises(InputError, match=r"'TPM', 'FPKM'.*`layer="):
        gs.read(path, sheet)
    np.testing.assert_array_equal(gs.read(path, sheet, layer="fpkm").raw, logs / 2)
    pd.testing.assert_frame_equal(read_matrix(path, layer="TPM").values, logs, check_index_type=False)
    with pytest.raises(InputError, match="no layer or measure for `layer='counts'`"):
        read_matrix(path, layer="counts")


def test_a_second_header_row_of_measures(save, logs, counts, sheet):
    measures = {"read_count": counts, "per_million": logs, "flag": logs.map(lambda _: "N")}
    table = pd.concat(measures).swaplevel().sort_index(level=0, sort_remaining=False).T
    lines = [["REF", *table.columns.get_level_values(0)], ["gene", *table.columns.get_level_values(1)]]
    path = save("".join(",".join(line) + "\n" for line in lines) + table.to_csv(header=False))
    with pytest.raises(InputError, match="'read_count', 'per_million'"):
        gs.read(path, sheet)
    np.testing.assert_array_equal(gs.read(path, sheet, layer="read_count").raw, counts)


def test_ids_inside_names_that_differ_otherwise(save, logs, sheet):
    table = logs.set_axis([f"GSM{100 + n}_{name}.CEL.gz" for n, name in enumerate(logs.index)])
    assert gs.read(save(table.T), sheet[::-1]).y.tolist() == EXPECTED_Y


def test_an_unmatched_id_behind_a_prefix_is_an_error(save, logs, sheet):
    with pytest.raises(InputError, match=r"LFQ S03\. Their own unmatched ids are T03"):
        gs.read(save(logs.add_prefix("LFQ ", axis=0).T), sheet.rename(index={"S03": "T03"}))


def test_a_row_for_each_lane_must_agree_only_on_what_is_used(logs, sheet):
    lanes = pd.concat([sheet.assign(lane=lane, fastq=sheet.index + lane) for lane in "1234"])
    assert gs.read(logs, lanes, label="status").y.tolist() == EXPECTED_Y
    with pytest.raises(InputError, match="disagree on 'lane' for the samples S01"):
        gs.read(logs, lanes, label="status", batch="lane")


@pytest.mark.parametrize(
    "suffixes", [("-01", "-02"), ("-01A-11R-A1-07", "-06A-11R-B2-07"), ("_rep1", "_rep2")]
)
def test_a_row_for_each_patient_is_joined_on_the_start_of_the_id(save, logs, suffixes):
    patients = [f"TCGA-AA-10{n}0" for n in range(6)]
    table = logs.set_axis([patient + suffix for patient in patients for suffix in suffixes])
    study = gs.read(save(table.T), pd.Series(["case"] * 3 + ["control"] * 3, patients))
    assert (list(study.X.index), study.y.tolist()) == (list(table.index), EXPECTED_Y)
    assert pd.factorize(study.groups)[0].tolist() == np.repeat(range(6), 2).tolist()


def test_barcodes_of_one_patient_are_grouped(logs, sheet):
    ids = [f"TCGA-AA-100{n // 2}-{'01'[n % 2]}1" for n in range(12)]
    assert gs.read(logs.set_axis(ids), sheet.set_axis(ids)).groups.nunique() == 6


@pytest.mark.parametrize(
    "comments", ["#Id\tClass\n#Id.\tClass.\n#STRING\tSTRING\n#1\t1\n", "#Id\tClass\n", "#"]
)
def test_comment_lines_above_a_header_or_a_header_that_starts_with_a_hash(save, logs, sheet, comments):
    labels = save(comments + sheet.to_csv(sep="\t"), "clinical.txt")
    assert gs.read(logs, labels, label="status").y.tolist() == EXPECTED_Y


@pytest.mark.parametrize("by_title", [False, True])
def test_a_series_matrix_gives_labels_and_species(save, counts, sheet, by_title):
    accessions = [f"GSM{n}" for n in range(12)]
    rows = {
        "title": sheet.index,
        "geo_accession": accessions,
        "organism_ch1": ["Mus musculus"] * 12,
        "characteristics_ch1": "status: " + sheet["status"],
    }
    lines = ["\t".join([f"!Sample_{key}", *(f'"{cell}"' for cell in cells)]) for key, cells in rows.items()]
    labels = save("\n".join([*lines, "!series_matrix_table_begin", "!series_matrix_table_end"]), "series.txt")
    table = counts.iloc[:, :4].set_axis(["22059", "11461", "17869", "14433"], axis=1)
    study = gs.read(table if by_title else table.set_axis(accessions), labels, label="status")
    assert study.y.tolist() == EXPECTED_Y
    assert study.features["symbol"].iloc[0] == "Trp53"


@pytest.mark.filterwarnings("error")
def test_a_wide_sheet_gives_no_warning(logs, sheet):
    wide = pd.concat([sheet, pd.DataFrame("x", sheet.index, range(130)).add_prefix("field")], axis=1)
    assert gs.read(logs, wide, label="status").samples.shape == (12, 130)


@pytest.mark.parametrize(
    ("matrix_id", "sheet_id"),
    [
        ("{n:03}", "{n}"),
        ("P_{n:02}", "p-{n}"),
        ("Sample{n}", "Sample {n}"),
        ("S{n}", "reads/S{n}_R1.fastq.gz"),
        ("TCGA-AA-10{n:02}-01", "TCGA-AA-10{n:02}-01A"),
        ("S{n}_S{reverse}_L001", "S{n}"),
        ("[{reverse}] S{n}.raw.PG.Quantity", "S{n}"),
    ],
)
def test_ids_that_are_spelled_differently_are_joined(save, logs, sheet, matrix_id, sheet_id):
    ids, keys = ([form.format(n=n, reverse=13 - n) for n in range(1, 13)] for form in (matrix_id, sheet_id))
    labels = sheet.set_axis(pd.Index(keys, name="sample"))[::-1]
    assert gs.read(save(logs.set_axis(ids).T), labels).y.tolist() == EXPECTED_Y


def test_similar_names_do_not_compete_with_ids_that_match_as_typed(logs, sheet):
    ids, wells = [f"A{n:02}" for n in range(1, 13)], [f"A-{n}" for n in range(1, 11)]
    labels = pd.DataFrame({"tube": ids, "status": sheet["status"].tolist()})[:1:-1].set_axis(wells)
    assert gs.read(logs.set_axis(ids), labels, label="status").y.tolist() == EXPECTED_Y[2:]


def test_the_rows_that_contain_one_id_must_agree_on_what_is_used(logs, sheet):
    labels = pd.concat([sheet.assign(vial=code).add_suffix(f"-01{code}", axis=0) for code in "AB"])
    assert gs.read(logs, labels, label="status").y.tolist() == EXPECTED_Y
    with pytest.raises(InputError, match="disagree on 'vial'"):
        gs.read(logs, labels, label="vial")


def test_numbered_columns_of_several_measures(save, logs, counts, sheet):
    parts = {"NrOfPrecursorsIdentified": counts, "Quantity": logs}
    table = pd.concat(
        part.set_axis([f"[{n + 1}] {name}.PG.{measure}" for n, name in enumerate(logs.index)])
        for measure, part in parts.items()
    )
    np.testing.assert_array_equal(gs.read(save(table.T), sheet).raw, logs)


def test_a_sheet_with_a_column_for_each_sample(save, logs, sheet):
    labels = save(sheet.assign(age=range(40, 52))[::-1].T, "samples.csv")
    assert gs.read(save(logs.T), labels, label="status").y.tolist() == EXPECTED_Y

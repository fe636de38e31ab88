"""The rule that separates features from other rows and columns of numbers."""

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel import InputError
from genesel.knowledge import snapshot
from genesel.readers import read_matrix

ORIENTATIONS = pytest.mark.parametrize("transposed", [False, True])
RNG = np.random.default_rng(1)
CLINICAL = {
    "PSA": RNG.uniform(4, 11, 12),
    "tumor_size": RNG.uniform(5, 10, 12),
    "Gleason": RNG.integers(6, 10, 12),
    "BMI": RNG.uniform(20, 30, 12),
    "response_code": [3] * 6 + [4] * 6,
    "lymph nodes positive": RNG.integers(0, 9, 12),
    "chemotherapy": RNG.integers(0, 2, 12),
    "OS_MONTHS": RNG.uniform(5, 10, 12),
    "Ki67_percent": RNG.uniform(5, 10, 12),
    "Hemoglobin (g/dL)": RNG.uniform(9, 14, 12),
    "Unnamed: 0": np.arange(12),
}
NAMINGS = {
    "symbols": lambda names: list(names),
    "lower case": lambda names: [name.lower() for name in names],
    "mouse": lambda names: [name.capitalize() for name in names],
    "ensembl": lambda names: [f"ENSG{n:011}.1" for n in range(len(names))],
    "probes": lambda names: [f"ILMN_{1650000 + 7 * n}" for n in range(len(names))],
}


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("position", [0, 30])
@pytest.mark.parametrize("kind", ["logs", "counts"])
def test_clinical_values_at_either_end_become_annotations(request, save, naming, position, kind):
    genes = request.getfixturevalue(kind)
    genes.columns = NAMINGS[naming](genes.columns)
    clinical = pd.DataFrame(CLINICAL, genes.index)
    table = pd.concat([genes.iloc[:, :position], clinical, genes.iloc[:, position:]], axis=1)
    matrix = read_matrix(save(table))
    assert list(matrix.values) == list(genes)
    assert set(matrix.samples) == set(clinical)
    assert all(name in " ".join(matrix.notes) for name in clinical)


@pytest.mark.parametrize("name", ["TMB", "WBC", "ER", "HER2", "Platelets", "n_visits", "X", "CA125", "HbA1c"])
def test_a_single_clinical_column_is_found_by_its_values(save, logs, name):
    values = np.arange(12) % 3 if name in ("ER", "HER2") else np.arange(12) % 5 * 20.5 + 200
    assert list(read_matrix(save(logs.assign(**{name: values}))).values) == list(logs)


def test_row_numbers_of_a_table_saved_twice_are_not_a_signal(save, logs, sheet):
    table = pd.concat([sheet, logs], axis=1).reset_index()
    study = gs.read(save(pd.read_csv(save(table))), label="status")
    assert (list(study.X), list(study.X.index)) == (list(logs), list(logs.index))


def test_a_mixed_clinical_column_is_an_annotation_but_a_mixed_gene_is_an_error(save, logs):
    cells = ["0"] * 10 + ["A12B", "0"]
    matrix = read_matrix(save(logs.assign(tp53_mut=cells)))
    assert (list(matrix.values), matrix.samples["tp53_mut"].tolist()) == (list(logs), cells)
    for cells in (["7.5"] * 11 + ["failed"], ["failed"] * 9 + ["7.5"] * 3):
        with pytest.raises(InputError, match=r"'failed'.*'MYC'"):
            read_matrix(save(logs.assign(MYC=cells)))


@pytest.mark.parametrize("extension", ["csv", "gct", "parquet", "frame", "h5ad"])
@pytest.mark.parametrize(
    "rows", [["__no_feature", "__ambiguous"], ["no_feature", "ambiguous"], ["N_unmapped", "N_noFeature"]]
)
def test_summary_rows_are_left_out_in_every_format(tmp_path, save, counts, sheet, extension, rows):
    table = counts.assign(**dict.fromkeys(rows, np.repeat([50_000, 90_000], 6)))
    source = tmp_path / f"expr.{extension}"
    match extension:
        case "csv":
            save(table.T)
        case "gct":
            body = table.T.assign(Description="na").set_index("Description", append=True)
            save("#1.2\n32\t12\n" + body.to_csv(sep="\t"), source.name)
        case "parquet":
            table.T.to_parquet(source)
        case "frame":
            source = table
        case "h5ad":
            pytest.importorskip("anndata").AnnData(table).write_h5ad(source)
    np.testing.assert_array_equal(gs.read(source, sheet).raw, counts)


@ORIENTATIONS
@pytest.mark.parametrize(
    "name",
    ["PVALB", "STAT4", "OS9", "REST", "ZZNEW1", "QXZ", "C1orf9999", "IL8", "2-Sep", "=1+1", "<b>x</b>"],
)
def test_genes_and_new_symbols_at_an_edge_are_kept(save, logs, sheet, transposed, name):
    table = pd.concat([logs["MYC"].rename(name) + 0.5, logs, logs["JUN"].rename(name) - 0.5], axis=1)
    assert gs.read(save(table.T if transposed else table), sheet).feature_names == list(table)


@pytest.mark.slow
@ORIENTATIONS
@pytest.mark.parametrize("species", ["human", "mouse"])
def test_no_gene_of_the_snapshot_is_dropped(save, transposed, species):
    symbols = snapshot.load_genes(species)["symbol"].drop_duplicates().tolist()
    values = np.random.default_rng(0).normal(8, 1, (6, len(symbols))).round(2)
    table = pd.DataFrame(values, list("ABCDEF"), symbols).add_prefix("sample_", axis=0)
    assert list(read_matrix(save(table.T if transposed else table)).values) == symbols


def test_an_official_symbol_is_kept_whatever_its_values(save, logs, sheet):
    table = logs.assign(XIST=[1] * 6 + [0] * 6, ALB=logs["MYC"] * 100)
    assert list(gs.read(save(table), sheet).X) == list(table)


def test_low_counts_that_follow_the_class_are_genes(save, counts, sheet):
    counts["FOS"] = [1] * 6 + [0] * 6
    for names in (counts.columns, [f"feature{n}" for n in range(30)]):
        assert gs.read(save(counts.set_axis(names, axis=1).T), sheet).X.shape[1] == 30


def test_a_recoded_label_with_the_name_of_a_feature_is_left_out(save, logs, sheet):
    table = logs.assign(code=[2] * 6 + [1] * 6).set_axis([f"V{n}" for n in range(31)], axis=1)
    study = gs.read(save(table), sheet)
    assert list(study.X) == list(table)[:30]
    assert "only repeat the class: V30" in " ".join(study.notes)


def test_features_of_no_one_kind_are_kept(save, logs):
    names = ["glucose", "citric acid", "L-Alanine", "ATP", "urea", "total cholesterol", "PC 34:1", "lactate"]
    table = logs.iloc[:, :8].set_axis(names, axis=1)
    assert (
        list(
            read_matrix(save(table.assign(age=np.arange(12) % 5 + 50)), orientation="genes-in-columns").values
        )
        == names
    )


def test_an_annotation_file_or_a_known_feature_overrides_the_rule(save, logs):
    path = save(logs.assign(tdTomato=logs["MYC"] + 1))
    assert "tdTomato" not in read_matrix(path).values
    assert "tdTomato" in read_matrix(path, known_features=["tdTomato"]).values
    assert "tdTomato" in read_matrix(path, annotation=save("id,symbol\ntdTomato,tdT\n", "genes.csv")).values


def test_code_classes_name_the_controls_and_the_housekeeping_genes(save, counts, sheet):
    table = counts.assign(POS_A=9000, NEG_B=3).T.rename_axis("Name").reset_index()
    table.insert(0, "CodeClass", ["Endogenous"] * 27 + ["Housekeeping"] * 3 + ["Positive", "Negative"])
    table.insert(2, "Accession", [f"NM_9000{n:02}.1" for n in range(32)])
    study = gs.read(save(table, index=False), sheet)
    assert list(study.X) == list(counts)
    np.testing.assert_allclose(study.X, gs.read(counts, sheet, housekeeping=["CCND1", "bcl2", "BAX"]).X)
    assert not np.allclose(study.X, gs.read(counts, sheet).X)
    with pytest.raises(InputError, match="`housekeeping='HPRT1'` is not among the features"):
        gs.read(counts, sheet, housekeeping="HPRT1")


def test_spike_in_names_are_not_genes(save, counts, sheet):
    table = pd.concat([counts[["MYC", "JUN"]].set_axis(["POS_A(128)", "NEG_A(0)"], axis=1), counts], axis=1)
    assert gs.read(save(table.T), sheet).features["symbol"].tolist() == list(counts)


@pytest.mark.parametrize("naming", ["symbols", "mouse", "ensembl"])
@pytest.mark.parametrize(
    "name", ["T", "pN", "HER2", "5yr_surv", "% tumor", "Patient's age", "Age>60", "Relapsed?", "METASTASES"]
)
def test_a_single_coded_column_beside_counts_is_an_annotation(counts, naming, name):
    counts.columns = NAMINGS[naming](counts.columns)
    assert list(read_matrix(counts.assign(**{name: np.arange(12) % 3})).values) == list(counts)


def test_only_known_controls_are_dropped_from_the_middle(logs):
    inserted = logs.iloc[:, :4].set_axis(["NTproBNP", "PSA", "POS_A(128)", "some protein"], axis=1)
    matrix = read_matrix(pd.concat([logs.iloc[:, :15], inserted, logs.iloc[:, 15:]], axis=1))
    assert set(matrix.values) == {*logs, "NTproBNP", "PSA", "some protein"}
    assert "lie among them: PSA." in " ".join(matrix.notes)


def test_laboratory_values_that_adjoin_annotations_are_no_genes(logs):
    clinical = pd.DataFrame({"age": logs["MYC"] * 7, "CRP": logs["JUN"], "ALB": logs["FOS"] * 5})
    matrix = read_matrix(pd.concat([clinical, logs], axis=1))
    assert (list(matrix.values), list(matrix.samples)) == (list(logs), list(clinical))


def test_a_measurement_on_another_scale_beside_metabolites_is_an_annotation(logs):
    table = (2**logs).set_axis([f"{name.lower()}ic acid" for name in logs], axis=1)
    change = pd.Series(np.linspace(-6, 6, 12), logs.index, name="Lean mass change")
    assert list(read_matrix(pd.concat([change, table], axis=1)).values) == list(table)


def test_lipids_and_numbered_peaks_get_no_gene(logs, sheet):
    lipids = [f"{kind}({length}:1)" for kind in ("PC", "PE", "SM") for length in range(30, 40)]
    for names in (lipids, [f"peak|{n}" for n in range(1, 31)]):
        assert not gs.read(logs.set_axis(names, axis=1), sheet).features["symbol"].any()


def test_maxquant_flags_and_orientation_need_no_sheet(save, counts):
    flags = {"Reverse": ["+"] + [""] * 7, "Potential contaminant": ["", "+"] + [""] * 6}
    parts = [counts.iloc[:, :8].add_prefix(f"{name} ", axis=0).T for name in ("Intensity", "LFQ intensity")]
    matrix = read_matrix(save(pd.concat(parts, axis=1).assign(**flags).rename_axis("Protein IDs"), sep="\t"))
    assert (list(matrix.values.index), list(matrix.values)) == (list(counts.index), list(counts)[2:8])


def test_a_second_header_row_of_an_rcc_workbook_is_no_gene(save, counts, sheet):
    rows = [["Code Class", "Name", "Accession", *range(1, 13)]]
    rows += [["Endogenous", name, f"NM_9000{n:02}", *counts[name]] for n, name in enumerate(counts)]
    table = pd.DataFrame(rows, columns=["File name", "", "", *counts.index])
    assert list(gs.read(save(table, index=False), sheet).X) == list(counts)


@pytest.mark.parametrize("naming", ["symbols", "ensembl"])
@pytest.mark.parametrize(
    "names",
    [
        ["5S_rRNA", "Y_RNA", "Metazoa_SRP", "snoU13", "hsa-mir-1253", "let-7a"],
        [f"Homo_sapiens_newGene_{n}" for n in range(15)],
        ["ATMG00010", "bP-21264C1.2"],
    ],
)
def test_features_of_a_second_kind_are_kept(logs, naming, names):
    logs.columns = NAMINGS[naming](logs.columns)
    table = pd.concat([logs, logs.iloc[:, : len(names)].set_axis(names, axis=1) + 0.5], axis=1)
    assert list(read_matrix(table).values) == list(table)


def test_protein_names_and_aliases_beside_a_dropped_name_are_kept(logs):
    table = logs.assign(**dict.fromkeys(["IFN-gamma", "MICB_MICA", "STK15", "some marker"], logs["MYC"]))
    assert list(read_matrix(table).values) == [*logs, "IFN-gamma", "MICB_MICA", "STK15"]


def test_integers_are_typical_among_estimated_counts(counts):
    table = counts + np.where(np.arange(30) % 4, 0.25, 0)
    assert "ZZNEW1" in read_matrix(table.assign(ZZNEW1=counts["MYC"])).values


@pytest.mark.parametrize("species", ["fruit fly", "yeast", "zebrafish"])
def test_symbols_of_other_species_are_kept_among_a_majority_of_ids(species):
    symbols = snapshot.load_table("other_symbols").query("species == @species")["symbol"].tolist()[::4]
    names = sorted({*symbols, *(f"LOC{100_000 + n}" for n in range(len(symbols) + 500))})
    table = pd.DataFrame(RNG.poisson(50, (6, len(names))), columns=names)
    assert list(read_matrix(table.assign(__no_feature=9000)).values) == names


@ORIENTATIONS
def test_spike_ins_and_decoys_are_left_out_by_name(save, counts, sheet, transposed):
    names = ["ERCC-00002", "SIRV101", "CON__P02769", "REV__Q99999"]
    table = counts.assign(**dict.fromkeys([*names, "ERCC1"], counts["MYC"])).sort_index(axis=1)
    study = gs.read(save(table.T if transposed else table), sheet)
    assert set(study.X) == {*counts, "ERCC1"}
    assert all(name in " ".join(study.notes) for name in names)


@pytest.mark.parametrize(
    ("kind", "form", "scale"),
    [
        ("counts", "subtype_{}", 1),
        ("logs", "bp_week{}", 100),
        ("logs", "PEER{}", 0.1),
    ],
)
def test_a_short_series_of_clinical_values_is_not_a_second_kind(request, kind, form, scale):
    genes = request.getfixturevalue(kind)
    table = genes.assign(**{form.format(n): (np.arange(12) % 6 == n) * scale for n in range(6)})
    assert list(read_matrix(table).values) == list(genes)


@pytest.mark.parametrize("placeholder", ["0", "N/A", "<NA>"])
def test_a_placeholder_in_the_gene_column_does_not_make_a_summary_row_a_feature(save, counts, placeholder):
    table = counts.assign(__no_feature=90_000).T.assign(symbol=[*counts, placeholder])
    assert list(read_matrix(save(table)).values) == list(counts)


def test_the_extremes_of_a_matrix_that_is_sorted_by_level_are_kept(logs):
    table = logs.assign(QXZ=logs["MYC"] + 200, ZZNEW1=logs["JUN"] + 300, H99999a=logs["FOS"] + 400)
    table = table[table.mean().sort_values().index]
    assert list(read_matrix(table).values) == list(table)


def test_accessions_are_kept_whatever_their_scale(logs):
    table = logs.assign(H99999a=logs["FOS"] + 400, T99998=logs["MYC"] + 300)
    assert list(read_matrix(table).values) == list(table)

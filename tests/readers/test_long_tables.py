"""Instrument exports with a row for each well, and directories with a file for each sample."""

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel import InputError
from genesel.readers import read_matrix


@pytest.fixture
def ct(logs):
    return 35 - logs


def make_wells(values):
    """Two technical replicates of each value, 0.1 to either side."""
    wells = values.rename_axis(columns="gene").stack().rename("value").reset_index()
    wells = pd.concat([wells.assign(value=(wells["value"] + shift).round(2)) for shift in (-0.1, 0.1)])
    return wells.assign(well=[f"W{n}" for n in range(len(wells))], quality=np.arange(len(wells)) % 7 / 7)


def format_wells(wells, columns, **options):
    return pd.DataFrame({name: wells.get(source, source) for name, source in columns.items()}).to_csv(
        index=False, **options
    )


EXPORTS = {
    "CFX": lambda wells: format_wells(
        wells,
        {
            "": "",
            "Well": "well",
            "Fluor": "SYBR",
            "Target": "gene",
            "Sample": "sample",
            "Cq": "value",
            "Cq Mean": "quality",
        },
    ),
    "QuantStudio": lambda wells: (
        "* Block Type = 384-Well Block\n* Chemistry = TAQMAN\n\n[Results]\n"
        + format_wells(
            wells,
            {
                "Well": "well",
                "Omit": "false",
                "Sample Name": "sample",
                "Target Name": "gene",
                "CT": "value",
                "Ct SD": "quality",
            },
            sep="\t",
        )
        + "\nAnalysis Type\tSingleplex\n"
    ),
    "BioMark": lambda wells: (
        "Chip Run "
        "Info,run.bml,1131052010,96.96,ROX\n\nChamber,Sample,FAM-MGB,Ct,Ct\nID,Name,Name,Value,Quality\n"
        + wells[["well", "sample", "gene", "value", "quality"]].to_csv(index=False, header=False)
    ),
    "OpenArray": lambda wells: format_wells(
        wells,
        {
            "Barcode": "XYZ12",
            "Sample Name": "sample",
            "Target Name": "gene",
            "Crt": "value",
            "Amp Score": "quality",
        },
        sep=";",
        decimal=",",
    ),
}


@pytest.mark.parametrize("order", ["sample", "gene"])
@pytest.mark.parametrize("export", EXPORTS)
def test_a_qpcr_export_gives_the_wide_table_and_its_calls(save, ct, sheet, export, order):
    path = save(EXPORTS[export](make_wells(ct).sort_values(order, kind="stable")), "run.txt")
    study = gs.read(path, sheet)
    np.testing.assert_allclose(study.raw.loc[ct.index, ct.columns], ct)
    assert study.recipe.transform == "ct"
    panel = gs.Panel.fit(study, n_genes=3)
    pd.testing.assert_frame_equal(panel.predict(path), panel.predict(study.raw))


def test_wells_without_amplification_omitted_wells_and_absent_ones(save, ct):
    wells = make_wells(ct).astype({"value": object}).assign(omit="false").reset_index(drop=True)
    wells.loc[[0, 1, ct.size + 1], "value"] = "Undetermined"
    wells.loc[2, ["value", "omit"]] = 5, "true"
    values = read_matrix(
        save(wells.drop([3, ct.size + 3]).rename(columns={"value": "Ct"}), index=False)
    ).values
    expected = [ct.iloc[0, 0] + 0.1, 40, ct.iloc[0, 2] + 0.1, np.nan]
    np.testing.assert_allclose(values.loc["S01", ct.columns[:4]], expected)


def test_olink_keeps_assays_of_one_protein_apart_and_reads_the_plates(logs, sheet):
    table = logs.rename_axis(index="SampleID", columns="Assay").stack().rename("NPX").reset_index()
    table = table.assign(OlinkID=np.tile([f"OID{n:05}" for n in range(30)], 12), LOD=table["NPX"] / 9)
    table = table.assign(PlateID=np.repeat(["a", "b"] * 6, 30), Assay=table["Assay"].replace("BAX", "IL6"))
    study = gs.read(table, sheet)
    np.testing.assert_allclose(study.raw, logs)
    assert (study.X.columns[-1], study.batches.nunique()) == ("IL6#2", 2)


def test_competing_measures_are_listed_and_predict_reads_the_chosen_one(save, logs, counts, sheet):
    table = pd.DataFrame({"tpm": logs.stack(), "fpkm": counts.stack()}).rename_axis(["sample", "gene"])
    path = save(table.join(sheet))
    with pytest.raises(InputError, match=r"'tpm', 'fpkm'.*`layer="):
        gs.read(path, label="status")
    panel = gs.Panel.fit(gs.read(path, label="status", layer="tpm"), n_genes=3)
    pd.testing.assert_series_equal(panel.predict(path)["score"], panel.predict(logs)["score"])


def test_text_in_a_long_table_is_named(save, ct):
    wells = make_wells(ct).astype({"value": object})
    wells.iloc[0, 2] = "bubble"
    with pytest.raises(InputError, match="'bubble' in row 'S01, TP53'"):
        read_matrix(save(wells, index=False))


def test_wide_tables_with_repeated_genes_or_patients_are_not_pivoted(save, logs):
    probes = (
        logs.T.assign(gene=np.repeat(logs.columns[:10], 3))
        .set_axis([f"p{n:04}" for n in range(30)])
        .rename_axis("id")
    )
    assert read_matrix(save(probes)).values.shape == logs.shape
    paired = logs.assign(patient=np.arange(12) // 2, target=[0, 1] * 6).reset_index(drop=True)
    assert read_matrix(save(paired, index=False)).values.shape == logs.shape


COUNT_FILES = {
    "{}.counts": lambda c: c.to_csv(sep="\t", header=False) + "__no_feature\t900\n",
    "{}ReadsPerGene.out.tab": lambda c: (
        "N_unmapped\t9\t9\t9\n" + pd.concat([c, c // 2, c // 3], axis=1).to_csv(sep="\t", header=False)
    ),
    "{}/quant.sf": lambda c: (
        pd.DataFrame({"Length": 900, "TPM": c / 7, "NumReads": c}).rename_axis("Name").to_csv(sep="\t")
    ),
    "{}/x.star_gene_counts.tsv": lambda c: (
        "# gene-model: GENCODE v36\n"
        + pd.DataFrame({"unstranded": c, "tpm_unstranded": c / 7}).rename_axis("gene_id").to_csv(sep="\t")
    ),
}


@pytest.mark.parametrize("form", COUNT_FILES)
def test_a_directory_of_count_files(tmp_path, save, counts, sheet, form):
    for name, column in counts.iterrows():
        (path := tmp_path / form.format(name)).parent.mkdir(exist_ok=True)
        path.write_text(COUNT_FILES[form](column))
    study = gs.read(tmp_path, save(sheet, "samples.csv"))
    np.testing.assert_array_equal(study.raw.loc[counts.index, counts.columns], counts)
    panel = gs.Panel.fit(study, n_genes=3)
    assert panel.predict(path)["score"].tolist() == pytest.approx(
        panel.predict(tmp_path)["score"].tolist()[-1:]
    )
    path.write_text(COUNT_FILES[form](column[:-1]))
    with pytest.raises(InputError, match="same rows"):
        gs.read(tmp_path, sheet)


def test_spellings_are_unified_and_a_label_must_be_constant_within_a_sample(save, ct, sheet):
    wells = make_wells(ct).join(sheet, on="sample").reset_index(drop=True)
    wells.loc[0, ["gene", "status"]] = "tp53 ", "Case"
    assert gs.read(save(wells, index=False), label="status", transform="ct").X.shape == ct.shape
    wells.loc[0, "status"] = "control"
    with pytest.raises(InputError, match="'status' differs between the rows of one 'sample'"):
        gs.read(save(wells, index=False), label="status")

"""Encodings, archives, in-memory sources and details of each format."""

import bz2
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import read_cells

import genesel as gs
from genesel import InputError
from genesel.readers import read_matrix, source


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Hôpital", "5 µg", "größer", "\N{EN DASH}", "€", "naïve é"])
def test_encodings(save, logs, encoding, text):
    table = pd.concat([logs.T] * 40).assign(note=["x"] * 1199 + [text])  # beyond any sample of the start
    path = save(table.to_csv(sep="\t").encode(encoding))
    np.testing.assert_array_equal(read_matrix(path).values, table.iloc[:, :-1].T)
    assert read_cells(path)["note"].iloc[-1] == text


@pytest.mark.parametrize("text", ["TGFβ_1", "\N{MINUS SIGN}", "肿瘤", "≥65", "Ã"])
def test_valid_utf8_is_never_read_as_another_encoding(save, text):
    assert read_cells(save(f"id,a\n1,{text}\n")).loc[0, "a"] == text


@pytest.mark.parametrize("name", ["e.csv.zip", "e.zip", "e.csv.bz2", "e.csv.xz", "e.parquet", "text.xls"])
def test_containers(tmp_path, save, logs, sheet, name):
    path, text = tmp_path / name, logs.T.rename_axis("gene").to_csv()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("data/e.csv", text)
            archive.writestr("__MACOSX/data/._e.csv", "x")
    elif path.suffix == ".parquet":
        logs.T.rename_axis("gene").reset_index().to_parquet(path)
    else:
        save({".bz2": bz2.compress, ".xz": lzma.compress, ".xls": bytes}[path.suffix](text.encode()), name)
    np.testing.assert_array_equal(gs.read(path, sheet).raw, logs)
    if path.suffix != ".xls":
        with pytest.raises(InputError, match=name):
            read_matrix(save(path.read_bytes()[:-30], name))


def test_archives_with_several_files_or_too_many_bytes_are_rejected(tmp_path, save, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "")
        archive.writestr("b.csv", "")
    with pytest.raises(InputError, match=r"one file.*a\.csv, b\.csv"):
        read_matrix(tmp_path / "a.zip")
    monkeypatch.setattr(source, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read_matrix(save(bz2.compress(b"a,1\n" * 1000), "a.csv.bz2"))


def test_error_cells_are_read_as_in_a_csv(tmp_path, logs):
    logs.T.to_excel(path := tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(path)
    book.active["B2"] = "#N/A"
    book.save(path)
    assert np.isnan(read_matrix(path).values.loc["S01", "TP53"])
    book.active["C3"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(InputError, match="'#DIV/0!' in row 'BRCA1', column 'S02'"):
        read_matrix(path)


@pytest.mark.parametrize("transposed", [False, True])
def test_undetermined_is_below_detection(save, logs, sheet, transposed):
    table = (logs + 18).astype(object)
    table.iloc[:8, 0] = "Undetermined"
    study = gs.read(save(table.T if transposed else table), sheet)
    assert (study.recipe.transform, study.raw["TP53"].tolist()[:8]) == ("ct", [40] * 8)
    assert study.X["TP53"][:8].max() < study.X["TP53"][8:].min()


def test_protein_intensities_have_zeros_as_missing_values(save, sheet):
    rng = np.random.default_rng(0)
    values = (np.exp(rng.normal(17, 1.5, 150) + rng.normal(0, 0.4, (12, 150))) / 1000).round() * 1000
    values[rng.random(values.shape) < 0.15] = 0
    study = gs.read(save(pd.DataFrame(values, sheet.index).add_prefix("Q9Z").T), sheet)
    np.testing.assert_array_equal(study.X.isna(), values == 0)


def test_samples_named_like_coordinates_are_samples(save, logs):
    table = logs.rename(index={"S01": "P1_start", "S02": "P1_end"})
    matrix = read_matrix(save(table.T.assign(gene_start=7, gene_length=9)), known_features=["TP53"])
    assert list(matrix.values.index) == list(table.index)


@pytest.mark.parametrize("columns", [["status", "gene"], ["tube", "what"], ["what", "tube"]])
def test_a_long_table_with_unknown_headings_is_refused(save, counts, sheet, columns):
    table = counts.rename_axis(columns="gene").stack().rename("count").reset_index().join(sheet, on="sample")
    table = table.assign(tube=table["sample"], what=table["gene"])
    with pytest.raises(InputError, match="long table"):
        gs.read(save(table[[*columns, "count"]], index=False), sheet)


def test_the_id_column_is_the_unique_one_that_resolves_or_the_one_named(save, logs):
    table = logs.T.rename_axis("target gene").reset_index()
    table.insert(0, "lot", [f"L{n}" for n in range(30)])
    table.insert(0, "seqnames", np.repeat(["chr1", "chr2", "chrX"], 10))
    path = save(table, index=False)
    assert list(read_matrix(path).values) == list(logs)
    matrix = read_matrix(path, id_column="LOT")
    assert (matrix.values.columns[0], matrix.features()["symbol"][0]) == ("L0", "TP53")
    with pytest.raises(InputError, match="`id_column='probe'` is not a column"):
        read_matrix(path, id_column="probe")


def test_a_gene_without_a_symbol_is_named_by_its_id(save):
    matrix = read_matrix(
        save("Hugo_Symbol,Entrez_Gene_Id,a,b\nMYC,4609,1,2\n,7157,3,4\nJUN,3725,5,6\n,,7,8\n")
    )
    assert matrix.features()["symbol"].tolist() == ["MYC", "TP53", "JUN"]


def test_orientation_overrides_the_inference(save, logs):
    path = save(logs.iloc[:, :3].rename_axis(None))
    assert read_matrix(path).values.shape == (3, 12)
    assert read_matrix(path, orientation="genes-in-columns").values.shape == (12, 3)
    with pytest.raises(InputError, match="genes-in-rows, genes-in-columns"):
        read_matrix(path, orientation="rows")


@pytest.mark.parametrize("layout", ["indexed", "id column", "transposed", "nullable", "no ids"])
def test_dataframes(logs, sheet, layout):
    table = logs.assign(status=sheet["status"], age=np.arange(12) % 5 + 50)
    table = {
        "indexed": table,
        "id column": table.reset_index(),
        "transposed": table.T,
        "nullable": table.convert_dtypes(),
        "no ids": table.reset_index(drop=True),
    }[layout]
    original = table.copy()
    study = gs.read(table, label="status")
    np.testing.assert_array_equal(study.raw, logs)
    assert (study.y.sum(), study.samples["age"].iloc[1]) == (6, 51)
    pd.testing.assert_frame_equal(table, original)


@pytest.mark.parametrize("from_file", [False, True])
def test_anndata_layers_are_named_and_selectable(tmp_path, logs, counts, sheet, from_file):
    data = pytest.importorskip("anndata").AnnData(logs.to_numpy(), sheet, pd.DataFrame(index=logs.columns))
    data.raw = data.copy()
    data = data[:, :20].copy()
    data.layers["counts"], data.X = counts.iloc[:, :20].to_numpy(), data.X - data.X.mean(axis=0)
    if from_file:
        data.write_h5ad(data := tmp_path / "a.h5ad")
    assert "also hold raw, counts" in " ".join(gs.read(data, label="status").notes)
    np.testing.assert_array_equal(gs.read(data, label="status", layer="counts").raw, counts.iloc[:, :20])
    np.testing.assert_array_equal(read_matrix(data, layer="raw").values, logs)
    with pytest.raises(InputError, match="Choose from: X, raw, counts"):
        read_matrix(data, layer="tpm")


def test_series_matrix_cells_may_hold_carriage_returns_and_quotes(save, logs, sheet):
    table = logs.set_axis([f"GSM{n}" for n in range(12)])
    cells = [f'"status: {status}"' for status in sheet["status"]]
    cells[2] = '"status: case\r"'
    lines = [
        "\t".join(["!Sample_geo_accession", *table.index]),
        "\t".join(["!Sample_title", '"disk of 5""', '"two\rlines"', *['"x"'] * 10]),
        "\t".join(["!Sample_characteristics_ch1", *cells]),
        "!series_matrix_table_begin\n" + table.T.to_csv(sep="\t") + "!series_matrix_table_end\n",
    ]
    study = gs.read(save("\n".join(lines), "series.txt"), label="status", group="none", batch="none")
    assert study.y.tolist() == [1] * 6 + [0] * 6
    assert study.samples["title"].tolist()[:3] == ['disk of 5"', "two lines", "x"]


def test_a_full_gds_file_has_an_annotation_block_and_an_organism(save):
    content = (
        "^DATASET = GDS1\n!dataset_platform_organism = Mus musculus\n^Annotation\n!Annotation_date = 2016\n"
        "^DATASET = GDS1\n!dataset_table_begin\nID_REF\tIDENTIFIER\tGSM1\tGSM2\tGene symbol\n"
        "1\tMup1\t1.5\t2.5\tMup1\n2\tActb\t3.5\t4.5\tActb\n!dataset_table_end\n"
    )
    features = read_matrix(save(content, "GDS1_full.soft")).features()
    assert (features["symbol"].tolist(), set(features["species"])) == (["Mup1", "Actb"], {"mouse"})


def test_mouse_ids_never_get_human_genes(save, logs, sheet):
    names = [f"ENSMUSG9{n:010}|{name}" for n, name in enumerate(["Mup1", *logs.columns[1:].str.capitalize()])]
    assert gs.read(save(logs.set_axis(names, axis=1).T), sheet).features["symbol"].iloc[0] == "Mup1"
    assert set(gs.read(logs, sheet, species="yeast").features["entrez"]) == {""}


def test_gene_assignment_gives_the_genes(save):
    annotation = save(
        "ID\tgene_assignment\n8012257\tNM_000546 // TP53 // tumor protein // 17p13.1 // 7157 /// "
        "ENST01 // TP53 // tumor protein // 17p13.1 // 7157\n7892501\t---\n",
        "genes.txt",
    )
    matrix = read_matrix(save("ID_REF,a,b\n8012257,1,2\n7892501,3,4\n"), annotation=annotation)
    assert matrix.features()["symbol"].tolist() == ["TP53", ""]


def test_gct_metadata_of_minus_666_is_missing(save):
    path = save("#1.3\n1\t3\t0\t1\nid\ta\tb\tc\npatient\t-666\tP1\t-666\nTP53\t1\t2\t3\n", "a.gct")
    assert read_matrix(path).samples["patient"].tolist() == ["", "P1", ""]


def test_arff_escapes(save):
    content = (
        "@relation r\n@attribute 'ALAS1 5\\'UTR' numeric\n@attribute MYC numeric\n@attribute note string\n"
        "@data\n1.5,2.5,'Crohn\\'s, active'\n3.5,4.5,'none'\n"
    )
    matrix = read_matrix(save(content, "a.arff"))
    assert list(matrix.values) == ["ALAS1 5'UTR", "MYC"]
    assert matrix.samples["note"].tolist() == ["Crohn's, active", "none"]


def test_a_file_with_too_many_values_is_refused_from_its_head(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.write(b"1," * 600_000)
        file.truncate(2_000_000_000)  # a sparse file
    with pytest.raises(InputError, match="limit of 500,000,000 values"):
        read_matrix(tmp_path / "a.csv")

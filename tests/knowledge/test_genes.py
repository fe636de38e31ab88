import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel._utils.resources import get_bundled_path
from genesel.datasets import _resolve_described
from genesel.knowledge import snapshot
from genesel.knowledge.genes import is_gene, resolve
from genesel.knowledge.matching import PLATFORMS, guess_platform, load_probe_symbols


def test_the_snapshot_is_small_and_dated():
    assert sum(file.stat().st_size for file in get_bundled_path("data/snapshot").iterdir()) < 5_000_000
    assert "2026-01-23" in snapshot.get_release()


@pytest.mark.parametrize(
    ("name", "symbol", "matched_by"),
    [
        ("TP53", "TP53", "symbol"),
        (" tp53 ", "TP53", "symbol"),
        ("ROR1", "ROR1", "symbol"),  # also an alias of RORA
        ("HLA.DRA", "HLA-DRA", "symbol"),
        ("TP53|7157", "TP53", "symbol"),
        ("TP53 (7157)", "TP53", "symbol"),
        ("Macmarcks", "MARCKSL1", "alias"),
        ("7157", "TP53", "entrez"),
        ("7157.0", "TP53", "entrez"),
        ("ENSG00000141510.16", "TP53", "ensembl"),
        ("NM_000546.6", "TP53", "accession"),
        ("X95735_at", "ZYX", "accession"),
        ("X95735a", "ZYX", "accession"),
        ("MT-CO1", "MT-CO1", "symbol"),
        ("7157_at", "TP53", "entrez"),
        ("ENSG00000141510_at", "TP53", "ensembl"),
        ("1000_at", "", "unknown"),  # an HG-U95 probe, not Entrez gene 1000
        ("POS_A(128)", "", "unknown"),
        ("NEG_B (2)", "", "unknown"),
        ("ZYX(2)", "ZYX", "symbol"),
        ("SEPT2 (4735)", "SEPTIN2", "entrez"),
        ("x95735", "", "unknown"),
        ("SEPT2", "", "ambiguous"),
        ("2-Sep", "", "unknown"),
        ("2-Mar", "", "unknown"),
        ("NA", "", "unknown"),
        ("9" * 30, "", "unknown"),
        ("", "", "unknown"),
    ],
)
def test_resolve_matches_each_identifier_type(name, symbol, matched_by):
    row = resolve([name]).iloc[0]
    assert (row["name"], row["symbol"], row["matched_by"]) == (name, symbol, matched_by)


def test_several_genes_give_the_most_published_and_ambiguity_gives_none():
    table = resolve(["SNORA48 /// EIF4A1", "SEPT2"])
    assert table["symbol"].tolist() == ["EIF4A1", ""]
    assert table["other_genes"].tolist() == ["SNORA48", "SEPTIN2, SEPTIN6"]


def test_ids_and_symbols_give_the_same_genes_in_any_order():
    genes = snapshot.load_genes().drop_duplicates("symbol", keep=False).sample(500, random_state=0)
    rows = np.random.default_rng(0).integers(500, size=800)
    for names in (genes.index[rows], genes["symbol"].iloc[rows]):
        assert resolve(names)["entrez"].tolist() == [str(gene) for gene in genes.index[rows]]


@pytest.mark.parametrize("template", ["{}", "F{}", "X1{:04}", "g{}"])
@pytest.mark.parametrize("count", [20, 2000])
def test_numbered_features_are_not_genes(template, count):
    assert set(resolve(template.format(number + 1) for number in range(count))["symbol"]) == {""}


def test_annotation_has_priority_and_other_text_is_kept():
    annotation = pd.Series({"a": "7157", "MYC": "CDK2; CDK20", "c": "dpp-like", "d": "---", "ZYX": np.nan})
    table = resolve(["a", "MYC", "c", "d", "ZYX"], annotation=annotation)
    assert table["symbol"].tolist() == ["TP53", "CDK2", "dpp-like", "", "ZYX"]
    assert table["matched_by"].tolist() == ["annotation", "annotation", "as given", "unknown", "symbol"]


def test_mouse_symbols_do_not_become_human_genes():
    mouse = ["Trp53", "Actb", "Gapdh", "Cd4", "Myc", "Sox2", "C3"]
    for table in (resolve(mouse), resolve("abcdefg", annotation=dict(zip("abcdefg", mouse, strict=True)))):
        assert table["symbol"].tolist() == mouse
        assert table["entrez"][:2].tolist() == ["22059", "11461"]


def test_a_description_gives_a_gene_only_by_a_leading_symbol():
    descriptions = ["CST3 Cystatin C", "CD9 antigen", "GB DEF = Integrin", "Max protein", "MYC Oncogene"]
    table = _resolve_described(["a_at", "b_at", "c_at", "d_at", "X95735_at"], descriptions)
    assert table["symbol"].tolist() == ["CST3", "", "", "", "ZYX"]


def test_missing_platform_table_gives_accessions_and_a_note(monkeypatch, tmp_path):
    monkeypatch.delenv("GENESEL_MIRROR", raising=False)
    monkeypatch.setenv("GENESEL_CACHE", str(tmp_path))
    table = resolve(["X95735_at", "HG1612-HT1612_at"], platform="GPL80", notes=(notes := []))
    assert table["symbol"].tolist() == ["ZYX", ""]
    assert "GPL80" in notes[0]
    with pytest.raises(gs.InputError, match="GPL8300"):
        resolve(["a"], platform="GPL1")


def test_probes_of_other_arrays_get_no_platform():
    by_entrez = [f"{gene}_at" for gene in snapshot.load_genes().index[:5000]]
    mouse = [f"{number}_at" for number in range(1415670, 1415700)]
    assert [guess_platform(names) for names in (by_entrez, mouse, [])] == [None] * 3


@pytest.mark.real_data
@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_platform_is_detected_from_its_probes(platform):
    assert guess_platform(list(load_probe_symbols(platform))) == platform


@pytest.mark.real_data
def test_ambiguous_alias_excludes_genes_listed_under_another_symbol():
    assert resolve(["M63154_at"], platform="GPL80")["symbol"][0] == "CBLIF"  # GIF, also an alias of MIF


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("dataset", "min_coverage", "name", "symbol"),
    [
        ("leukemia", 0.9, "X95735_at", "ZYX"),
        ("prostate", 0.95, "37639_at", "HPN"),
        ("colon", 0.64, "M63391", "DES"),
    ],
)
def test_coverage_of_the_papers_data(dataset, min_coverage, name, symbol):
    features = gs.load(dataset).features
    assert (features["entrez"] != "").mean() >= min_coverage
    assert features.loc[name, "symbol"] == symbol


def test_mitochondrial_genes_have_current_records():
    assert resolve(["MT-CO1", "MT-CO2"])["entrez"].tolist() == ["4512", "4513"]


def test_every_accession_and_alias_key_is_found_across_row_groups():
    for name in ("accessions", "aliases"):
        table = snapshot.load_table(name)
        keys = {*table["key"][2**15 - 1 :: 2**15], table["key"].iloc[0], table["key"].iloc[-1], "~"}
        expected = set(table[table["key"].isin(keys)].itertuples(index=False, name=None))
        assert set(snapshot.query_keys(name, keys)) == expected


def test_filtered_row_numbers_are_not_entrez_ids():
    numbers = np.random.default_rng(0).choice(np.arange(10, 2000), 900, replace=False)
    assert not resolve(numbers)["symbol"].any()


def test_is_gene_accepts_every_bundled_symbol_and_no_clinical_heading():
    for species in ("human", "mouse", "rat"):
        assert is_gene(snapshot.load_genes(species)["symbol"]).all()
    assert not is_gene(["age", "Sex", "PSA", "tumor size", "__no_feature", "p-value", "", "NEG_A(1)"]).any()
    assert is_gene(["PSA", "tp53"], aliases=True).all()

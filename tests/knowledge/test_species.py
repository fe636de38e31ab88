import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel.biology.annotation import annotate, describe_sources
from genesel.biology.enrichment import compute_enrichment, enrich
from genesel.biology.interactions import interactions
from genesel.biology.relevance import relevance
from genesel.knowledge import snapshot
from genesel.knowledge.genes import resolve
from genesel.knowledge.identifiers import get_species

MOUSE_CELL_CYCLE = ["Cdk1", "Ccnb1", "Plk1", "Aurka", "Bub1", "Cdc20", "Mad2l1", "Trp53"]
HUMAN_CELL_CYCLE = ["CDK1", "CCNB1", "PLK1", "AURKA", "BUB1", "CDC20", "MAD2L1", "TP53"]
YEAST = ["ACT1", "PGK1", "TDH3", "CDC28", "ENO1", "RAD53"]


@pytest.mark.parametrize(
    ("names", "species", "symbols"),
    [
        (["Actb"], "mouse", ["Actb"]),
        (["ENSMUSG00000059552.13", "ENSMUSG00000029580"], "mouse", ["Trp53", "Actb"]),
        (["ENSMUSG99999999991|Mup1", "ENSMUSG99999999992_Ear2"], "mouse", ["Mup1", "Ear2"]),
        (["22059", "11461"], "mouse", ["Trp53", "Actb"]),
        (["22059_at", "11461_at"], "mouse", ["Trp53", "Actb"]),
        (["Tp53", "Actb", "RT1-Ba"], "rat", ["Tp53", "Actb", "RT1-Ba"]),
        (YEAST, "yeast", YEAST),
        (["ENSSSCG00000017950|TP53", "ENSSSCG00000000694"], "pig", ["TP53", ""]),
        (["tp53", "actb1", "actb2", "myca", "sox2"], "zebrafish", ["tp53", "actb1", "actb2", "myca", "sox2"]),
        (["tp53", "myc", "sox2", "zyx"], "human", ["TP53", "MYC", "SOX2", "ZYX"]),
    ],
)
def test_species_is_inferred_from_the_ids(names, species, symbols):
    features = resolve(names, notes=(notes := []))
    assert (get_species(features), features["symbol"].tolist()) == (species, symbols)
    is_human = pd.to_numeric(features["entrez"], errors="coerce").isin(snapshot.load_genes().index)
    assert is_human.tolist() == [species == "human"] * len(names)
    assert [species in note for note in notes] == [True] * (species != "human")


@pytest.mark.parametrize("species", ["human", "mouse", "rat"])
def test_large_tables_of_symbols_or_entrez_ids_resolve_to_their_own_species(species):
    genes = snapshot.load_genes(species).drop_duplicates("symbol", keep=False).sample(5000, random_state=0)
    for names in (genes["symbol"], genes.index):
        features = resolve(names)
        assert get_species(features) == species
        assert (features["entrez"].astype(int) == genes.index).mean() > 0.999


@pytest.mark.parametrize("species", ["Mus musculus", 10090, "Sus scrofa", "Ovis aries"])
def test_given_species_prevents_human_genes(species):
    features = resolve(
        ["7157", "NM_000546", "1000_at", "ENSG00000141510"], species=species, platform="GPL8300"
    )
    assert not features["entrez"].any()


def test_mouse_features_of_a_xenograft_get_no_human_gene():
    human = snapshot.load_genes()["symbol"][:30].tolist()
    features = resolve([*human, *MOUSE_CELL_CYCLE])
    assert features["symbol"].tolist() == human + [""] * len(MOUSE_CELL_CYCLE)
    ids = ["ENSG00000141510|TP53", "ENSG00000075624|ACTB", "ENSMUSG00000078683|Mup1"]
    assert resolve(ids)["symbol"].tolist() == ["TP53", "ACTB", ""]


def test_mouse_results_equal_those_of_the_human_orthologs():
    background = snapshot.load_genes("mouse").query("human_ortholog != ''").sample(400, random_state=0)
    mouse = compute_enrichment(MOUSE_CELL_CYCLE, [*MOUSE_CELL_CYCLE, *background["symbol"]])
    human = compute_enrichment(HUMAN_CELL_CYCLE, [*HUMAN_CELL_CYCLE, *background["human_ortholog"]])
    pd.testing.assert_frame_equal(mouse.terms, human.terms)
    assert mouse.terms["fdr"][0] < 0.001
    assert "human orthologs" in mouse.describe_finding()
    assert "ortholog" not in human.describe_finding()
    table = annotate(MOUSE_CELL_CYCLE)
    assert table["processes"].tolist() == annotate(HUMAN_CELL_CYCLE)["processes"].tolist()
    assert "human orthologs of the mouse genes" in describe_sources(table)
    np.testing.assert_array_equal(gs.go_similarity(MOUSE_CELL_CYCLE), gs.go_similarity(HUMAN_CELL_CYCLE))


def test_human_evidence_and_networks_apply_to_mouse_genes():
    counts = relevance({"list": MOUSE_CELL_CYCLE[-2:]}, MOUSE_CELL_CYCLE, ["TP53", "CDK1"])
    assert counts.loc["list", "known_genes"] == "TP53"
    for edge in (["TP53", "CDK1"], ["Trp53", "Cdk1"]):
        assert len(interactions(MOUSE_CELL_CYCLE, pd.DataFrame([edge]), draws=9).direct) == 1


def test_mouse_symbols_match_their_own_gene2go_file(tmp_path):
    terms = ["GO:0006915"] * 3 + ["GO:0007155"] * 5
    rows = zip(resolve(MOUSE_CELL_CYCLE)["entrez"], terms, strict=True)
    path = tmp_path / "gene2go"
    path.write_text("".join(f"10090\t{gene}\t{term}\tIDA\t-\tx\t-\tProcess\n" for gene, term in rows))
    table = enrich(MOUSE_CELL_CYCLE[:3], MOUSE_CELL_CYCLE, annotations=path).set_index("term")
    assert table.loc["GO:0006915", ["p_value", "genes"]].tolist() == [
        pytest.approx(1 / 56),
        "Ccnb1, Cdk1, Plk1",
    ]
    assert annotate(["Cdk1"], annotations=path).loc[0, ["processes", "source"]].tolist() == [
        "apoptotic process",
        "gene2go",
    ]


@pytest.mark.parametrize(("names", "species"), [(YEAST, "yeast"), (HUMAN_CELL_CYCLE, "pig")])
def test_annotation_of_other_species_is_reported_as_unavailable(names, species):
    features = resolve(names, species=species)
    assert f"unavailable for {species}" in compute_enrichment(features[:4], features).describe_finding()
    for table in (annotate(features), annotate(resolve(names), species=species)):
        assert f"unavailable for {species}" in describe_sources(table)
        assert not table["processes"].any()
    assert gs.go_similarity(names, species=species).isna().all(axis=None)
    with pytest.raises(gs.InputError, match="unavailable"):
        enrich(features[:4], features)
    with pytest.raises(gs.InputError, match="unavailable"):
        relevance({"list": features}, features, resolve(["PGK1", "TP53"]))


def test_default_background_is_the_genome():
    result = compute_enrichment(HUMAN_CELL_CYCLE)
    assert result.background_size > 15_000
    assert "against the genome" in result.describe_finding()

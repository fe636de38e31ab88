from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import mark_exhaustive
from scipy import stats

from genesel import InputError
from genesel.biology.annotation import annotate
from genesel.biology.enrichment import enrich
from genesel.biology.interactions import Network, interactions
from genesel.biology.lists import get_publication_counts, read_edges, read_genes
from genesel.biology.relevance import cancermine, get_evidence, match_cancers, relevance
from genesel.knowledge import snapshot
from genesel.knowledge.genes import resolve
from genesel.knowledge.matching import load_probe_symbols
from genesel.papers import read_published
from genesel.reporting.figures import biology as biology_plots


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nZYX\nMPO\nCD33",
        "\ufeffGene\r\nTP53 \r\n\r\nZYX\r\nMPO\r\nCD33\r\n",
        "My known genes\n# from a review\nsymbol\nTP53\nZYX\nMPO\nCD33\n",
        "TP53, ZYX, MPO, CD33\n",
        "TP53 ZYX MPO CD33\n",
        "TP53,ZYX,MPO\nCD33\n",
        "rank;symbol;score\n1;TP53;2,5\n2;ZYX;2\n3;MPO;1\n4;CD33;1\n",
        '"","x"\n"1","TP53"\n"2","ZYX"\n"3","MPO"\n"4","CD33"\n',
        "entrez\n7157\n7791\n4353\n945\n",
    ],
)
def test_read_genes_accepts_common_layouts(tmp_path, text):
    (path := tmp_path / "genes.txt").write_bytes(text.encode())
    assert resolve(read_genes(path))["symbol"].tolist() == ["TP53", "ZYX", "MPO", "CD33"]


@pytest.mark.parametrize(
    "text",
    [
        "ZYX\tNEDD9\nNEDD9\tTCF3\nTP53\tMDM2\n",
        "Exported today;\n\nfrom;to\nzyx;NEDD9\nNEDD9;TCF3\np53;MDM2\n",
        "7791 4739 900\n4739 6929 410\n7157 4193 999\n",
        "ZYX pp NEDD9\nNEDD9 pp TCF3\nTP53 pp MDM2\n",
        "#node1\tnode2\tscore\nZYX\tNEDD9\t0.9\nNEDD9\tTCF3\t0.4\nTP53\tMDM2\t1\n",
        "stringId_A,stringId_B,preferredName_A,preferredName_B,ncbiTaxonId\n"
        "9606.A,9606.B,ZYX,NEDD9,9606\n9606.B,9606.C,NEDD9,TCF3,9606\n9606.D,9606.E,TP53,MDM2,9606\n",
        ",source,target\n0,7791,4739\n1,4739,6929\n2,7157,4193\n",
    ],
)
def test_read_edges_accepts_common_layouts(tmp_path, text):
    (path := tmp_path / "edges.txt").write_text(text)
    assert read_edges(path).to_numpy().tolist() == [["ZYX", "NEDD9"], ["NEDD9", "TCF3"], ["TP53", "MDM2"]]


@pytest.mark.parametrize(
    ("reader", "content", "cause"),
    [
        (read_genes, b"", "empty"),
        (read_genes, b"gene\n", "no gene names"),
        (read_genes, b"rank,score\n1,0.5\n2,0.4\n3,0.3\n", "no gene names"),
        (read_edges, b"TP53\nZYX\n", "two columns"),
        (read_edges, b"protein1 protein2\n9606.ENSP00000000233 9606.ENSP00000356607\n", "gene names"),
    ],
)
def test_invalid_list_error_names_the_cause(tmp_path, reader, content, cause):
    (path := tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        reader(path)


def test_read_genes_accepts_utf16(tmp_path):
    (path := tmp_path / "genes.txt").write_text("TP53\nZYX\n", encoding="utf-16")
    assert read_genes(path) == ["TP53", "ZYX"]


def test_annotation_keeps_every_row():
    table = annotate(["MPO", "x1", "4353"])
    assert "peroxidase activity" in table["functions"][0]
    assert table["url"].str[-4:].tolist() == ["4353", "", "4353"]
    assert annotate([]).empty


def test_relevance_is_hypergeometric_among_equally_published_genes():
    genes = snapshot.load_genes().query("publications == 30")["symbol"].tolist()[:60]
    listed = [*genes[:4], *genes[20:26], genes[0], "TP53"]  # a repeat, and a gene that was not measured
    row = relevance({"a": listed}, genes, genes[:12]).loc["a"]
    assert row[["genes", "known", "expected"]].tolist() == pytest.approx([10, 4, 2])
    assert row["p_value"] == pytest.approx(stats.hypergeom.sf(3, 60, 12, 10))
    with pytest.raises(InputError, match="known genes"):
        relevance({"a": listed}, genes, ["TP53"])


def test_evidence_links_escape_user_text():
    table = get_evidence({"a": ["TP53", "ZYX"], "b": ["p53"]}, ["TP53", "MYC"], 'x"&y')
    assert table[["symbol", "chosen_by"]].to_numpy().tolist() == [["TP53", "a, b"]]
    assert table["url"][0].endswith("term=%22TP53%22+AND+%22x+%26y%22")


@pytest.mark.parametrize("seed", range(3))
def test_interactions_equal_networkx(seed):
    graph = nx.relabel_nodes(nx.barabasi_albert_graph(80, 3, seed), lambda node: f"node_{node}")
    edges = [*graph.edges, *((b, a) for a, b in graph.edges), ("node_0", "node_0")]
    genes = np.random.default_rng(seed).choice(list(graph), 12, replace=False).tolist()
    table = pd.DataFrame({"symbol": [*genes, genes[0], "absent", ""]})
    found = interactions(table, pd.DataFrame(edges), draws=50)
    bridges = {(a, c, b) for a, b in combinations(genes, 2) for c in nx.common_neighbors(graph, a, b)}
    weighted = sum(score for *_, score in nx.resource_allocation_index(graph, list(combinations(genes, 2))))
    direct = graph.subgraph(genes).number_of_edges()
    assert set(map(tuple, found.bridges.to_numpy()[:, :3])) == bridges
    assert found.genes["partners"].tolist() == [*(graph.degree[gene] for gene in genes), 0]
    assert len(found.direct) == direct
    assert found.test["observed"].tolist() == pytest.approx(
        [direct, len({b[::2] for b in bridges}), weighted]
    )


def test_random_lists_are_uniform_within_a_stratum():
    ring = pd.DataFrame([(f"node_{n}", f"node_{(n + 1) % 21}") for n in range(21)])
    test = interactions(pd.DataFrame({"symbol": ["node_0", "node_1"]}), ring, draws=20_000).test
    assert test.loc["direct edges", ["expected", "p_value"]].tolist() == pytest.approx([0.1, 0.1], abs=0.01)


def test_figures_name_their_genes_and_accept_empty_results():
    edges = pd.DataFrame([("ZYX", "NEDD9"), ("NEDD9", "TCF3"), ("TP53", "MDM2")])
    figure = biology_plots.plot_network(interactions(["ZYX", "TCF3", "TP53", "MDM2", "MPO"], edges, draws=9))
    assert {text.get_text() for text in figure.axes[0].texts} == set(edges.to_numpy().ravel())
    assert "MPO" in figure.get_supxlabel()
    nothing = interactions(["x1"], edges, draws=9)
    assert nothing.p_value == 1
    assert not biology_plots.plot_network(nothing).axes[0].texts
    assert not biology_plots.plot_enrichment(enrich([], [])).axes[0].get_yticklabels()


@pytest.fixture(scope="module")
def measured():
    features = resolve(load_probe_symbols("GPL80"), platform="GPL80")
    return features[features["symbol"] != ""].drop_duplicates("symbol")


def draw_random_lists(measured, weights, size=25, count=500):
    rng = np.random.default_rng(0)
    return [measured.sample(size, weights=weights * 1.0, random_state=rng) for _ in range(count)]


def is_top_decile(values):
    return values >= np.quantile(values, 0.9)


@pytest.mark.slow
@pytest.mark.real_data
def test_relevance_is_calibrated_and_finds_a_planted_signal(measured):
    known, publication_counts = cancermine("Leukaemia"), get_publication_counts(measured["symbol"])
    assert "acute myeloid leukemia" in match_cancers("Leukaemia")

    def compute_rejection_rate(lists):
        return (relevance(dict(enumerate(lists)), measured, known)["p_value"] <= 0.05).mean()

    null_lists = draw_random_lists(measured, publication_counts >= 0)
    assert compute_rejection_rate(null_lists) <= 0.07
    assert compute_rejection_rate(draw_random_lists(measured, is_top_decile(publication_counts))) <= 0.07
    planted = draw_random_lists(measured, measured["symbol"].isin(known["symbol"]).to_numpy(), 12, 100)
    assert (
        compute_rejection_rate(pd.concat([a, b[:13]]) for a, b in zip(planted, null_lists, strict=False))
        >= 0.8
    )
    with pytest.raises(InputError, match="leukemia"):
        cancermine("lukemia")


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize("source", ["hetio", *mark_exhaustive("menche")])
def test_interactions_are_calibrated_and_find_a_planted_complex(measured, source):
    network = Network(source)
    degrees = network.degrees.reindex(measured["symbol"], fill_value=0).to_numpy()

    def compute_rejection_rate(lists):
        results = (
            interactions(genes, network, measured=measured, draws=199, seed=n)
            for n, genes in enumerate(lists)
        )
        return np.mean([found.p_value <= 0.05 for found in results])

    null_lists = draw_random_lists(measured, degrees >= 0)
    assert compute_rejection_rate(null_lists) <= 0.07
    assert compute_rejection_rate(draw_random_lists(measured, is_top_decile(degrees))) <= 0.07
    assert (
        compute_rejection_rate(
            draw_random_lists(measured, is_top_decile(get_publication_counts(measured["symbol"])))
        )
        <= 0.07
    )
    non_hubs = measured["symbol"][(degrees > 0) & (degrees < 200)]
    graph = (
        nx.Graph((a, b) for a in non_hubs for b in sorted(network.get_partners(a))).subgraph(non_hubs).copy()
    )
    complexes = sorted({tuple(sorted(clique)[:5]) for clique in nx.find_cliques(graph) if len(clique) >= 5})
    chosen = np.random.default_rng(0).choice(complexes, 100)
    assert (
        compute_rejection_rate([*a, *b["symbol"][:20]] for a, b in zip(chosen, null_lists, strict=False))
        >= 0.8
    )


@pytest.mark.real_data
def test_chens_bridges():
    table9 = read_published("chen_table9")
    found = interactions(table9["gene1"], "menche", draws=9)
    assert ["ZYX", "NEDD9", "TCF3"] in found.bridges.to_numpy()[:, :3].tolist()


def test_string_dataframe_is_joined_on_gene_names():
    table = pd.DataFrame(
        {
            "stringId_A": ["9606.ENSP00000269305", "9606.ENSP00000324422"],
            "stringId_B": ["9606.ENSP00000258149", "9606.ENSP00000368759"],
            "preferredName_A": ["TP53", "ZYX"],
            "preferredName_B": ["MDM2", "NEDD9"],
            "ncbiTaxonId": [9606, 9606],
            "score": [0.999, 0.5],
        }
    )
    assert Network(table).get_partners("TP53") == {"MDM2"}
    with pytest.raises(InputError, match="gene names"):
        Network(table[["stringId_A", "stringId_B", "score"]])


@pytest.mark.parametrize(
    ("disease", "expected"),
    [
        ("ALL", {"acute lymphoblastic leukemia", "childhood acute lymphocytic leukemia"}),
        ("renal", {"kidney cancer", "renal cell carcinoma"}),
        ("Pancreas", {"pancreatic cancer", "pancreas lymphoma"}),
        ("pancreatic tumour", {"pancreatic cancer", "pancreas lymphoma"}),
        ("small cell lung cancer", {"lung small cell carcinoma"}),
        ("NSCLC", {"lung non-small cell carcinoma"}),
        ("Hodgkin lymphoma", {"Hodgkin's lymphoma"}),
        ("colon", {"colorectal cancer", "rectum cancer"}),
    ],
)
def test_cancers_match_by_word_and_synonym(monkeypatch, tmp_path, disease, expected):
    cancers = (
        "acute lymphoblastic leukemia, childhood acute lymphocytic leukemia, acute myeloid leukemia, "
        "lung small cell carcinoma, lung non-small cell carcinoma, kidney cancer, renal cell carcinoma, "
        "adrenal gland cancer, pancreatic cancer, pancreas lymphoma, Hodgkin's lymphoma, "
        "non-Hodgkin lymphoma, colorectal cancer, rectum cancer"
    )
    rows = pd.DataFrame({"cancer_normalized": cancers.split(", "), "citation_count": 1})
    rows.to_csv(tmp_path / "cancers.tsv", sep="\t")
    monkeypatch.setattr("genesel.biology.relevance.fetch", lambda name: tmp_path / "cancers.tsv")
    assert set(match_cancers(disease)) == expected
    assert len(match_cancers("cancer")) == len(rows)

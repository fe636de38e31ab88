"""The description and GO terms of each gene of a list."""

from itertools import chain

import numpy as np
import pandas as pd

from genesel._utils.errors import parse_flag
from genesel._utils.resources import PathLike
from genesel.biology.lists import GeneList, get_feature_table
from genesel.knowledge import snapshot
from genesel.knowledge.identifiers import BUNDLED_SPECIES, RODENTS, get_species, get_taxon
from genesel.knowledge.mygene import Hit, get_go_annotations, get_query_names, query_genes
from genesel.knowledge.ontology import load_annotations, match_annotated_genes

GO_COLUMNS = {"BP": "processes", "MF": "functions"}
MAX_TERMS = 3
ORTHOLOG_SOURCE = "snapshot, through the human ortholog"
FAILURE_PREFIX = "mygene failed: "


def annotate(
    genes: GeneList,
    *,
    mygene: bool = False,
    species: str | int | None = None,
    annotations: PathLike | None = None,
) -> pd.DataFrame:
    """Add each gene's GO processes and functions, its publication count and a link.

    Parameters
    ----------
    genes : feature table, list of names, or path
        Features without a gene keep their rows.
    mygene : bool
        Send the genes to mygene.info for current names, summaries and GO terms. Genes without a reply keep
        the offline annotation.
    species : str or int, optional
        By default, that of the feature table or the names.
    annotations : path, optional
        A GAF or gene2go file, to replace the snapshot's GO annotations.

    Returns
    -------
    DataFrame
        The feature table plus processes, functions, publications, source, url and, if mygene gave any,
        summary. `describe_sources` summarises the source column.
    """
    table = get_feature_table(genes, species, override=True).copy()
    species = get_species(table)
    go = load_annotations(annotations, get_taxon(species))
    codes, annotated_genes = pd.factorize(go.rows["gene"])
    indices = match_annotated_genes(table, annotated_genes, go.species)
    rows = go.rows.assign(gene=codes)[np.isin(codes, indices)].merge(snapshot.load_table("terms"), on="term")
    for column, terms in _select_terms(rows).items():
        table[column] = [terms.get(index, "") for index in indices]
    ids = pd.to_numeric(table["entrez"], errors="coerce")
    table["publications"] = ids.map(snapshot.load_genes()["publications"]).astype("Int64")
    source = go.source or (ORTHOLOG_SOURCE if species in RODENTS else "snapshot")
    is_annotated = (indices >= 0) | (table["publications"].notna().to_numpy() & (not go.source))
    table["source"] = [source if flag else "" for flag in is_annotated]
    if parse_flag("mygene", mygene):
        table = _merge_mygene(table, species)
    table["url"] = [f"https://www.ncbi.nlm.nih.gov/gene/{gene}" if gene else "" for gene in table["entrez"]]
    return table


def describe_sources(annotated: pd.DataFrame) -> str:
    """State where the annotations in a result of `annotate` come from, or that they are unavailable."""
    species = get_species(annotated)
    sources = {part for source in annotated["source"] for part in source.split("; ") if part}
    failures = sorted(source for source in sources if source.startswith(FAILURE_PREFIX))
    descriptions = {
        "snapshot": snapshot.get_release(),
        ORTHOLOG_SOURCE: f"{snapshot.get_release()}, through the human orthologs of the {species} genes",
    }
    parts = [descriptions.get(source, source) for source in sorted(sources.difference(failures))]
    missing = (
        "no gene has an annotation"
        if species in BUNDLED_SPECIES
        else f"annotation is unavailable for {species}"
    )
    return "; ".join((parts or [missing]) + failures)


def _select_terms(rows: pd.DataFrame) -> dict[str, dict[int, str]]:
    """By GO column and gene, the terms with the most evidence codes; among ties, the newest."""
    rows = rows[~rows["negated"] & (rows["evidence"] != "ND")]
    counts = rows.groupby(["branch", "gene", "term", "name"], as_index=False)["evidence"].nunique()
    selected = (
        counts.sort_values(["evidence", "term"], ascending=False).groupby(["branch", "gene"]).head(MAX_TERMS)
    )
    return {
        column: selected[selected["branch"] == branch].groupby("gene")["name"].agg("; ".join).to_dict()
        for branch, column in GO_COLUMNS.items()
    }


def _merge_mygene(table: pd.DataFrame, species: str) -> pd.DataFrame:
    queries = get_query_names(table)
    hits, failure = query_genes(queries, fields="symbol,name,entrezgene,summary,go", species=species)
    fields = {"symbol": "symbol", "description": "name", "entrez": "entrezgene", "summary": "summary"}
    records = table.to_dict("records")
    cleared = dict.fromkeys(GO_COLUMNS.values(), "") if species != "human" else {}  # the orthologs' terms
    unique_hits: dict[int, Hit] = {}
    for index, (record, query) in enumerate(zip(records, queries, strict=True)):
        found = hits.get(query, [])
        found = [hit for hit in found if "entrezgene" in hit] or found
        if query not in hits:
            record["source"] = f"{record['source']}; {FAILURE_PREFIX}{failure}".removeprefix("; ")
        elif len(found) > 1:
            record["other_genes"] = ", ".join(filter(None, dict.fromkeys(hit.get("symbol") for hit in found)))
        elif found:
            hit = unique_hits[index] = found[0]
            record |= {"source": "mygene.info"} | ({} if record["entrez"] else {"matched_by": "mygene"})
            record |= {column: str(hit.get(field)) for column, field in fields.items() if field in hit}
            record |= cleared
    for column, terms in _select_terms(get_go_annotations(unique_hits.items())).items():
        for index, text in terms.items():
            records[index][column] = text
    updated = pd.DataFrame(records, table.index).reindex(columns=pd.Index(chain(table, *records)).unique())
    return updated.assign(publications=table["publications"].array).fillna({"summary": ""})

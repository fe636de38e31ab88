"""The number of a list's genes that are known for a disease, against genes with as many publications."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from math import comb
from urllib.parse import quote_plus

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import fetch
from genesel.biology.lists import (
    GeneList,
    compute_strata,
    get_distinct_symbols,
    get_feature_table,
    get_publication_counts,
)
from genesel.knowledge.genes import resolve
from genesel.knowledge.identifiers import get_species

# Words in one group are equivalent, in a query and in CancerMine's names.
SYNONYM_GROUPS = (
    "leukemia leukaemia, lymphoblastic lymphocytic lymphoid, myeloid myelogenous, hodgkin hodgkins, "
    "colon colonic colorectal bowel, rectum rectal, lung pulmonary, pancreas pancreatic, kidney renal, "
    "liver hepatic hepatocellular, stomach gastric, ovary ovarian, cervix cervical, prostate prostatic, "
    "breast mammary, esophagus esophageal oesophagus oesophageal, uterus uterine, endometrium endometrial, "
    "testis testicular, larynx laryngeal, nasopharynx nasopharyngeal, skin cutaneous, adrenal adrenocortical"
)
SYNONYMS = {word: group.split()[0] for group in SYNONYM_GROUPS.split(", ") for word in group.split()}
GENERIC_WORDS = {"cancer", "tumor", "tumour", "neoplasm", "of", "the", "and", "s"}
ABBREVIATIONS = {
    "all": "acute lymphoblastic leukemia",
    "aml": "acute myeloid leukemia",
    "cll": "chronic lymphocytic leukemia",
    "cml": "chronic myeloid leukemia",
    "crc": "colorectal",
    "dlbcl": "diffuse large b cell lymphoma",
    "gbm": "glioblastoma",
    "hcc": "hepatocellular carcinoma",
    "hnscc": "head neck squamous cell carcinoma",
    "nsclc": "lung non-small cell",
    "pdac": "pancreatic ductal adenocarcinoma",
    "rcc": "renal cell carcinoma",
    "sclc": "lung small cell",
}
# CancerMine has no hierarchy, so these queries also take the subtypes that have another name.
SUBTYPES = {"colon": "rectum", "lung": "mesothelioma", "glioma": "glioblastoma"}


def match_cancers(disease: str) -> list[str]:
    """CancerMine's cancers whose names contain every word of `disease` or a synonym. "cancer" matches all."""
    cancers = _read_cancermine()["cancer_normalized"].unique().tolist()
    words = _split_words(" ".join(ABBREVIATIONS.get(word, word) for word in disease.lower().split()))
    queries = [words, *({subtype} for word, subtype in SUBTYPES.items() if words == {word})]
    matches = [
        name for name in cancers if disease.strip() and any(query <= _split_words(name) for query in queries)
    ]
    if not matches:
        suggestions = format_items(get_close_matches(disease.lower(), cancers, cutoff=0.5)) or "leukemia"
        raise InputError(f"CancerMine has no cancer named like {disease!r}. Try: {suggestions}.")
    return matches


def cancermine(disease: str) -> pd.DataFrame:
    """CancerMine's genes for the cancers that `match_cancers` gives, such as those of "leukemia".

    Returns
    -------
    DataFrame
        symbol, roles, cancers and citations, the most cited first.
    """
    rows = _read_cancermine()
    rows = rows[rows["cancer_normalized"].isin(match_cancers(disease))]
    rows["symbol"] = resolve(rows["gene_entrez_id"], species="human")["symbol"].to_numpy()
    return (
        rows[rows["symbol"] != ""]
        .groupby("symbol", as_index=False)
        .agg(
            roles=("role", lambda roles: ", ".join(dict.fromkeys(roles)).replace("_", " ").lower()),
            cancers=("cancer_normalized", lambda names: format_items(dict.fromkeys(names), 3)),
            citations=("citation_count", "sum"),
        )
        .sort_values("citations", ascending=False, kind="stable", ignore_index=True)
    )


def get_evidence(lists: Mapping[str, GeneList], known: GeneList, disease: str) -> pd.DataFrame:
    """The known genes that are in these lists, each with the lists' names and a PubMed search as `url`."""
    tables = {name: get_feature_table(genes) for name, genes in lists.items()}
    known = get_feature_table(known, *map(get_species, list(tables.values())[:1]))
    members = {name: set(get_distinct_symbols(genes, get_species(known))) for name, genes in tables.items()}
    table = known.drop_duplicates("symbol").filter(["symbol", "roles", "cancers", "citations"])
    table = table[table["symbol"].isin(set().union(*members.values()))].reset_index(drop=True)
    symbols = table["symbol"].tolist()
    table["chosen_by"] = [", ".join(name for name in members if gene in members[name]) for gene in symbols]
    searches = [" AND ".join(f'"{text.replace('"', " ")}"' for text in (gene, disease)) for gene in symbols]
    table["url"] = [f"https://pubmed.ncbi.nlm.nih.gov/?term={quote_plus(search)}" for search in searches]
    return table


def relevance(lists: Mapping[str, GeneList], measured: GeneList, known: GeneList) -> pd.DataFrame:
    """Count each list's known genes, against measured genes that have as many publications.

    The p-value is exact: the probability of at least as many known genes, if each gene of the list were
    replaced by a measured gene from the same stratum of publication counts, a factor of 1.2 wide.

    Parameters
    ----------
    lists : dict
        Gene lists by name. They, `measured` and `known` are feature tables, lists of names or paths.
    measured
        The background. Each gene counts once, and only if it is measured.
    known
        The disease's genes: `cancermine(disease)`, or the user's own. Human genes apply to mouse and rat
        through orthologs.

    Returns
    -------
    DataFrame
        By list: genes, known, expected, expected_unstratified, p_value and known_genes.
    """
    measured = get_feature_table(measured)
    species = get_species(measured)
    known = get_feature_table(known, species)
    target = "human" if "human" in (species, get_species(known)) else species
    background = pd.Index(get_distinct_symbols(measured, target), dtype=object)
    is_known = background.isin(get_distinct_symbols(known, target))
    if not is_known.any():
        raise InputError("None of the known genes is among the measured ones. Are both of one species?")
    strata = compute_strata(get_publication_counts(background, target), 1.2)
    sizes, known_sizes = np.bincount(strata), np.bincount(strata, is_known).astype(int)
    rows = {}
    for name, genes in lists.items():
        indices = background.get_indexer(get_distinct_symbols(get_feature_table(genes, species), target))
        indices = indices[indices >= 0]
        counts = np.bincount(strata[indices], minlength=len(sizes))
        null = np.ones(1)  # the convolution of each stratum's hypergeometric distribution
        for size, known_size, count in np.column_stack([sizes, known_sizes, counts])[counts > 0].tolist():
            weights = [comb(known_size, k) * comb(size - known_size, count - k) for k in range(count + 1)]
            total = sum(weights)
            null = np.convolve(null, [weight / total for weight in weights])
        known_genes = background[indices[is_known[indices]]]
        rows[name] = {
            "genes": len(indices),
            "known": len(known_genes),
            "expected": float(counts @ (known_sizes / sizes.clip(1))),
            "expected_unstratified": len(indices) * is_known.mean(),
            "p_value": min(null[len(known_genes) :].sum(), 1.0),
            "known_genes": ", ".join(known_genes),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("list")


def _read_cancermine() -> pd.DataFrame:
    rows = pd.read_csv(fetch("evidence/cancermine_collated.tsv"), sep="\t", na_filter=False)
    return rows.sort_values("citation_count", ascending=False, kind="stable")


def _split_words(name: str) -> set[str]:
    """Normalise a disease name. A negated word, as in "non-small", stays one word."""
    words = re.findall(r"(?:non-)?\w+", re.sub(r"\bnon ", "non-", name.lower()))
    return {SYNONYMS.get(word, word) for word in words} - GENERIC_WORDS

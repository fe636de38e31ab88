"""GO terms that are over-represented in a gene list, relative to a background."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd
from scipy import special

from genesel._utils.arrays import adjust_p_values
from genesel._utils.errors import InputError, parse_flag
from genesel.biology.lists import GeneList, get_feature_table, resolve_list
from genesel.knowledge.identifiers import BUNDLED_SPECIES, get_species
from genesel.knowledge.mygene import fetch_go_annotations
from genesel.knowledge.ontology import GOOptions, Ontology, load_ontology


@dataclass(frozen=True)
class Enrichment:
    """The result of a GO over-representation test.

    Attributes
    ----------
    terms : DataFrame
        By ascending p-value: term, name, in_list, in_background, expected, fold, p_value, fdr and genes.
    list_size, background_size : int
        The numbers of distinct annotated genes.
    tested_term_count : int
    background : str
        What the list is compared with: the measured genes or the genome.
    source : str
        The GO release and the annotations, and whether they apply through orthologs.
    is_available : bool
        False if the species has no annotations, so that nothing was tested.
    """

    terms: pd.DataFrame
    list_size: int
    background_size: int
    tested_term_count: int
    background: str
    source: str
    species: str
    is_available: bool
    min_genes: int

    def describe_method(self) -> str:
        """State what was compared, in one sentence."""
        if not self.is_available:
            return self.describe_finding()
        return (
            f"The test compares {self.list_size} annotated genes of the list with {self.background_size:,} "
            f"of {self.background}, over {self.tested_term_count:,} terms of {self.source}."
        )

    def describe_finding(self, subject: str = "the list") -> str:
        """State the result at an FDR of 5%, with its background, in one sentence."""
        if not self.is_available:
            return (
                f"GO annotation is unavailable for {self.species}, so enrichment was not tested. "
                "It needs a GAF or gene2go file of that species, or mygene."
            )
        if self.list_size < self.min_genes:
            return f"Too few genes of {subject} are annotated and in {self.background} to test GO terms."
        scope = f"{subject} against {self.background}"
        scope += " (through human orthologs)" * self.source.endswith("orthologs")
        if not (count := (self.terms["fdr"] < 0.05).sum()):
            return f"No GO term is enriched in {scope} at an FDR of 5%."
        top = self.terms.iloc[0]
        return (
            f"GO terms enriched in {scope} at an FDR of 5%: {count}, led by {top['name']} "
            f"({top['in_list']} genes, where {top['expected']:.1f} are expected)."
        )


def enrich(
    genes: GeneList,
    measured: GeneList | None = None,
    *,
    min_genes: int = 3,
    mygene: bool = False,
    **go_options: Unpack[GOOptions],
) -> pd.DataFrame:
    """The table of terms from `compute_enrichment`. Raises `InputError` if the species has no annotations."""
    result = compute_enrichment(genes, measured, min_genes=min_genes, mygene=mygene, **go_options)
    if not result.is_available:
        raise InputError(result.describe_finding())
    return result.terms


def compute_enrichment(
    genes: GeneList,
    measured: GeneList | None = None,
    *,
    min_genes: int = 3,
    mygene: bool = False,
    **go_options: Unpack[GOOptions],
) -> Enrichment:
    """Test GO terms for over-representation, by Fisher's one-sided test.

    Parameters
    ----------
    genes, measured : feature table, list of names, or path
        The list, and its background, by default the genome. Each gene counts once, and only if it is
        annotated and in the background.
    min_genes : int
        A term is reported if it has this many genes of the list. The Benjamini-Hochberg FDR counts every
        term with this many background genes, since the first filter depends on the result.
    mygene : bool
        Send the background to mygene.info, and use its annotations of that species.
    **go_options
        See `knowledge.ontology.load_ontology`.
    """
    features = None if measured is None else get_feature_table(measured)
    listed = resolve_list(genes, features)
    species = get_species(listed if features is None else features)
    if parse_flag("mygene", mygene):
        if features is None:
            raise InputError("`mygene=True` needs the background genes as `measured=`.")
        go_options["annotations"] = fetch_go_annotations(features)
    ontology = load_ontology(species=species, **go_options)
    uses_orthologs = ontology.species == "human" != species
    rows = np.arange(len(ontology.genes)) if features is None else ontology.get_rows(features)
    background = np.setdiff1d(rows, [-1])
    selected = np.intersect1d(ontology.get_rows(listed), background)
    terms, tested_count = _test_terms(ontology, selected, background, min_genes)
    return Enrichment(
        terms,
        len(selected),
        len(background),
        tested_count,
        "the genome" if features is None else "the measured genes",
        ontology.release + ", through human orthologs" * uses_orthologs,
        species,
        not uses_orthologs or species in BUNDLED_SPECIES,
        min_genes,
    )


def _test_terms(
    ontology: Ontology, selected: np.ndarray, background: np.ndarray, min_genes: int
) -> tuple[pd.DataFrame, int]:
    """The table of reported terms, and the number of testable terms."""
    in_background, in_list = (ontology.inherited[rows].sum(axis=0) for rows in (background, selected))
    is_testable = (in_background >= min_genes) & (in_background < len(background))
    reported = np.flatnonzero(is_testable & (in_list >= min_genes))
    table = ontology.terms.iloc[reported].rename(columns={"id": "term"})
    table = table.assign(in_list=in_list[reported], in_background=in_background[reported])
    table["expected"] = table["in_background"] * len(selected) / max(len(background), 1)
    table["fold"] = table["in_list"] / table["expected"]
    table["p_value"] = _compute_upper_tails(
        in_list[reported], in_background[reported], len(selected), len(background)
    )
    symbols = ontology.genes.to_numpy()[selected]
    members = ontology.inherited[selected][:, reported].T.tolil().rows
    table["genes"] = pd.array([", ".join(sorted(symbols[rows])) for rows in members], dtype=str)
    table = table.sort_values(["p_value", "term"], ignore_index=True)
    table.insert(7, "fdr", adjust_p_values(table["p_value"].to_numpy(), is_testable.sum()))
    return table, int(is_testable.sum())


def _compute_upper_tails(counts: np.ndarray, sizes: np.ndarray, drawn: int, total: int) -> np.ndarray:
    """The hypergeometric probabilities of drawing at least `counts` of a term's `sizes` genes."""

    def log_choose(n: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
        return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(np.maximum(n - k + 1, 0))

    levels, codes = np.unique(sizes, return_inverse=True)
    hits, levels = np.arange(drawn + 1), levels[:, None]
    masses = np.exp(
        log_choose(levels, hits) + log_choose(total - levels, drawn - hits) - log_choose(total, drawn)
    )
    return masses[:, ::-1].cumsum(axis=1)[codes, drawn - counts].clip(max=1)

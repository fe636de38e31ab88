"""Collections of gene sets, as a matrix of their members among a study's features."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from genesel._utils.errors import InputError
from genesel._utils.frames import unique_ids
from genesel._utils.resources import PathLike, fetch
from genesel.knowledge.genes import get_human_symbols, resolve
from genesel.knowledge.identifiers import RODENTS, get_species
from genesel.knowledge.ontology import load_ontology
from genesel.readers.source import Source
from genesel.readers.text import is_blank

type GeneSets = PathLike | Mapping[str, Iterable[str]]

REGISTERED = {
    "hallmark": ("hallmark-7.0.gmt", "MSigDB's hallmark collection 7.0 (Liberzon et al. 2015)"),
    "reactome": ("reactome.gmt", "Reactome"),
    "wikipathways": ("wikipathways-20201010.gmt", "WikiPathways of 2020-10-10"),
}
MAX_TERM_SIZE = 1000  # a GO term with more genes in the genome, such as "metabolic process", says little


class Collection(NamedTuple):
    """Gene sets with their source. A gene is represented by the first of its features."""

    names: list[str]
    members: sparse.csr_array  # sets x features
    source: str
    release: str = ""


def load_collection(sets: GeneSets, features: pd.DataFrame) -> Collection:
    """`sets` of `rank_gene_sets`, among these features."""
    if isinstance(sets, str) and sets.lower() == "go":
        return _load_go(features)
    lists, source = read_gene_sets(sets)
    codes, names = pd.factorize(np.array([*chain(*lists.values())], dtype=object))
    rows = np.repeat(np.arange(len(lists)), [len(genes) for genes in lists.values()])
    indices = _match_names(pd.Series(names, dtype=str).str.strip().str.removesuffix(".0"), features)
    columns = np.append(indices, -1)[codes]  # a missing name has the code -1
    pairs = rows[columns >= 0], columns[columns >= 0]
    members = sparse.csr_array((np.ones(len(pairs[0]), dtype=bool), pairs), (len(lists), len(features)))
    return Collection(list(lists), members, source)


def check_gene_sets(sets: GeneSets) -> None:
    """Raise `InputError` now if `sets` cannot be read."""
    if str(sets).lower() != "go":
        read_gene_sets(sets)


def read_gene_sets(sets: GeneSets) -> tuple[dict[str, list[str]], str]:
    """The genes by set, and their source, from a dict, a registered name or a GMT file."""
    if isinstance(sets, Mapping) and all(map(pd.api.types.is_list_like, sets.values())):
        return {str(name): list(genes) for name, genes in sets.items()}, "the given sets"
    if str(sets).lower() in REGISTERED:
        file_name, title = REGISTERED[str(sets).lower()]
        return _read_gmt(Source(fetch(f"gene_sets/{file_name}"))), title
    if not isinstance(sets, str | os.PathLike) or not Path(sets).suffix:
        raise InputError(
            f"Gene sets are go, {', '.join(REGISTERED)}, a GMT file, or a dict of lists of genes; "
            f"not {str(sets)[:60]!r}."
        )
    return _read_gmt(Source(sets)), Path(sets).name


def _read_gmt(source: Source) -> dict[str, list[str]]:
    lines = (line for line in source.read_lines() if not is_blank(line))
    rows = [[cell.strip().strip('"') for cell in line.split("\t")] for line in lines]  # Excel adds quotes
    if not any(len(row) > 2 for row in rows):
        raise InputError(
            f"{source.name} is not a GMT file: each line needs a name, a description and then the genes, "
            "separated by tabs."
        )
    names = unique_ids(re.sub(r"%WikiPathways_.*", "", row[0]) for row in rows)
    return dict(zip(names, ([*filter(None, row[2:])] for row in rows), strict=True))


def _load_go(features: pd.DataFrame) -> Collection:
    ontology = load_ontology()
    rows = ontology.get_rows(features)
    is_annotated = (rows >= 0) & ~pd.Series(rows).duplicated().to_numpy()
    is_specific = np.bincount(ontology.inherited.indices, minlength=len(ontology.terms)) <= MAX_TERM_SIZE
    members = sparse.diags_array(is_annotated, dtype=bool) @ ontology.inherited[rows]
    names = (ontology.terms["name"] + " (" + ontology.terms["id"] + ")")[is_specific].tolist()
    suffix = ", through human orthologs" if get_species(features) in RODENTS else ""
    source = f"Gene Ontology's biological processes{suffix}"
    return Collection(
        names,
        members.T.tocsr()[np.flatnonzero(is_specific)],
        source,
        f"Ashburner et al. 2000; {ontology.release}",
    )


def _match_names(names: pd.Series, features: pd.DataFrame) -> np.ndarray:
    """Each name's feature by symbol or id, or else by its current human gene; -1 if there is none."""

    def find_indices(keys: Iterable[str], texts: pd.Series) -> np.ndarray:
        numbered = list(enumerate(pd.Index(keys).tolist()))
        first = {key.upper(): index for index, key in reversed(numbered) if key}
        return np.array([first.get(text.upper(), -1) for text in texts.tolist()], dtype=int)

    indices = np.full(len(names), -1)
    for keys in (features["symbol"], features["name"], features.index, features["entrez"]):
        indices[indices < 0] = find_indices(keys, names[indices < 0])
        if (indices >= 0).all():
            return indices
    if (features["entrez"] != "").any():
        symbols = pd.Series(get_human_symbols(resolve(names[indices < 0])), dtype=str)
        indices[indices < 0] = find_indices(get_human_symbols(features), symbols)
    return indices

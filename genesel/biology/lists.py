"""Gene lists and edge lists: reading them, converting them to symbols, and stratifying genes by a count."""

import os
import re
from collections.abc import Iterable
from itertools import zip_longest

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError
from genesel._utils.resources import PathLike
from genesel.knowledge import snapshot
from genesel.knowledge.genes import get_current_symbols, get_human_symbols, resolve
from genesel.knowledge.identifiers import BUNDLED_SPECIES, RODENTS, get_species, normalize_species

type GeneList = pd.DataFrame | Iterable[str] | PathLike

HEADING = re.compile(
    r" |gene|symbol|name|entrez|ensembl|^(id|node|source|from|protein|hgnc|hugo|probe|x$|V1$)", re.I
)
PROTEIN_ID = r"ENS[A-Z]*P\d{11}"
SAMPLED_ROWS = 200


def get_feature_table(
    genes: GeneList, species: str | int | None = None, *, override: bool = False
) -> pd.DataFrame:
    """Convert a list of names or the path of a gene list to a feature table. A feature table is unchanged.

    Parameters
    ----------
    species : str or int, optional
        The expected species. Between human and another species, evidence in the names has priority.
    override : bool
        Apply `species` regardless of that evidence, and to a feature table too.
    """
    species = normalize_species(species) if species else None
    if isinstance(genes, pd.DataFrame):
        if not override or species in (None, get_species(genes)):
            return genes
        given = genes[genes["matched_by"].isin(["annotation", "as given"])].set_index("name")["symbol"]
        return genes.assign(**resolve(genes["name"], annotation=given, species=species).set_axis(genes.index))
    names = read_genes(genes) if isinstance(genes, str | os.PathLike) else list(genes)
    if species in BUNDLED_SPECIES and not override:
        features = resolve(names)
        inferred = get_species(features)
        if features["symbol"].any() and not {inferred, species} <= set(RODENTS):
            return features
    return resolve(names, species=species)


def resolve_list(
    genes: GeneList, background: pd.DataFrame | None = None, species: str | None = None
) -> pd.DataFrame:
    """The feature table of a list, in the given species, or else in that of its names and background."""
    if species or background is None:
        return get_feature_table(genes, species, override=True)
    return get_feature_table(genes, get_species(background))


def describe_orthologs(features: pd.DataFrame) -> str:
    """A sentence that says that human resources apply through orthologs, for mouse and rat."""
    species = get_species(features)
    return f"Human data apply to these {species} genes through their orthologs." * (species in RODENTS)


def get_distinct_symbols(genes: GeneList, target_species: str | None = None) -> list[str]:
    """The symbols of a gene list, each once, in order. With a human target, those of the human orthologs."""
    features = get_feature_table(genes)
    species = get_species(features)
    if target_species == "human" and species not in BUNDLED_SPECIES:
        raise InputError(f"Human annotations are unavailable for {species}. Use a file of that species.")
    symbols = get_human_symbols(features) if target_species == "human" else features["symbol"].tolist()
    return [symbol for symbol in dict.fromkeys(symbols) if symbol]


def read_genes(path: PathLike) -> list[str]:
    """The names in a file: one to a line, several to a line, or a table's column of genes."""
    cells = _read_cells(path)
    columns = _find_gene_columns(cells, 1)
    body = _drop_header(cells, columns[:1])
    is_wrapped = len(body) == len(cells) and (len(cells) == 1 or len(columns) == cells.shape[1])
    names = (body if is_wrapped and columns else body[columns[:1]]).to_numpy().ravel()
    if not (genes := [name for name in names if name]):
        raise InputError(f"{path} contains no gene names.")
    return genes


def read_edges(source: PathLike | pd.DataFrame, species: str | None = None) -> pd.DataFrame:
    """The first two columns of genes in a file or table, such as a STRING export, as current symbols."""
    if isinstance(source, pd.DataFrame):
        cells = source.astype(object).fillna("").map(str).set_axis(range(source.shape[1]), axis=1)
        name, columns = "The table", [0, 1] if cells.shape[1] == 2 else _find_gene_columns(cells, 2)[:2]
    else:
        cells = _read_cells(source)
        name, columns = str(source), _find_gene_columns(cells, 2)[:2]
        cells = _drop_header(cells, columns)
    edges = cells.loc[(cells[columns] != "").all(axis=1), columns]
    if len(columns) < 2 or edges.empty:
        raise InputError(f"{name} needs two columns of genes, with one interaction in each row.")
    if edges.iloc[-1].str.contains(PROTEIN_ID).any():
        raise InputError(f"{name} names proteins by Ensembl id. Export the network with gene names.")
    return convert_edges(edges, species)


def convert_edges(edges: pd.DataFrame, species: str | None = None) -> pd.DataFrame:
    """Convert two columns of names to current symbols."""
    codes, names = pd.factorize(edges.to_numpy().ravel())
    return pd.DataFrame(np.array(get_current_symbols(names, species), dtype=object)[codes].reshape(-1, 2))


def get_publication_counts(symbols: pd.Index, species: str = "human") -> np.ndarray:
    """The number of publications on each gene or its human ortholog; 0 if the snapshot lacks it."""
    if species not in BUNDLED_SPECIES:
        return np.zeros(len(symbols), dtype=int)
    counts = snapshot.load_genes(species).drop_duplicates("symbol").set_index("symbol")["publications"]
    return counts.reindex(symbols, fill_value=0).to_numpy()


def compute_strata(counts: np.ndarray, ratio: float) -> np.ndarray:
    """The index of each count's stratum, where each stratum is a factor of `ratio` wide."""
    return (np.log1p(counts) / np.log(ratio)).astype(int)


def _read_cells(path: PathLike) -> pd.DataFrame:
    """A file's cells, without comments or empty rows and columns."""
    from genesel.readers.source import Source
    from genesel.readers.text import find_separator, is_blank, split_line

    lines = [
        line for line in Source(path).read_lines() if not is_blank(line) and not line.startswith(("#", "```"))
    ]
    if not lines or "\0" in lines[0]:
        raise InputError(f"{path} is empty, or is not a text file.")
    separator = find_separator(lines[-SAMPLED_ROWS:])
    columns = zip_longest(*(split_line(line, separator) for line in lines), fillvalue="")
    cells = pd.DataFrame(dict(enumerate(columns)), dtype=object)
    return cells.loc[:, (cells != "").any()]


def _find_gene_columns(cells: pd.DataFrame, column_count: int) -> list[int]:
    """The columns of symbols, or else of any ids (which scores can match), or else of text."""
    kinds, text_columns, protein_columns = {}, [], []
    for column, values in cells.tail(SAMPLED_ROWS).items():
        if values.str.contains(PROTEIN_ID).any():
            protein_columns.append(column)
            continue
        numbers = pd.to_numeric(values, errors="coerce").dropna()
        if len(numbers) > 2 and (numbers.diff().dropna() == 1).all() and numbers.min() <= 1:
            continue  # row numbers
        kinds[column] = resolve(values[values != ""])["matched_by"]
        if len(numbers) < len(values) / 2 or cells.shape[1] == column_count:
            text_columns.append(column)
    official = ["symbol", "as given"]
    for accepted in (official, [*official, "alias", "ambiguous", "entrez", "ensembl", "accession"]):
        columns = [column for column, kind in kinds.items() if kind.isin(accepted).mean() >= 0.4]
        if len(columns) >= column_count:
            return columns
    return text_columns + protein_columns


def _drop_header(cells: pd.DataFrame, columns: list[int]) -> pd.DataFrame:
    """Drop titles and column names, which precede the first row that names a gene."""
    start = 0
    for number, row in enumerate(cells[columns].head(10).to_numpy().tolist(), 1):
        if resolve(row)["matched_by"].isin(["symbol", "entrez", "ensembl"]).any():
            break
        if any(HEADING.search(cell) for cell in row):
            start = number
    return cells.iloc[start:]

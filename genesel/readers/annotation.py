"""The gene that each feature measures, from a GPL file, a user's table or a matrix's own columns."""

import re
from itertools import takewhile
from pathlib import Path

import pandas as pd

from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import PathLike
from genesel.knowledge.matching import PLATFORMS
from genesel.readers.headings import normalize_heading
from genesel.readers.source import Source
from genesel.readers.text import find_header, parse_table, split_line

# Normalized headings of columns that name genes, best first.
_GENE_HEADINGS = (
    r"(?!unigene).*symbols?|hugo|hgnc",
    r"geneassignment",
    r".*entrez.*|(?!unigene).*geneids?",
    r"(external)?genes?(names?)?|featurename",
    r"ensembl.*",
)
_ACCESSION_HEADINGS = r"gbacc|genbank.*|refseq.*"
_NO_GENE = ["NA", "---", "-", "nan", "null", "--Control"]


def compute_gene_fraction(cells: list[str]) -> float:
    """Estimate the fraction of a column's cells that are official symbols or gene accessions."""
    cells = cells[:: 1 + len(cells) // 100]
    candidates = [cell for cell in cells if re.fullmatch(r"[A-Za-z][\w.-]{2,}", cell)]
    if 2 * len(set(candidates)) <= len(cells):
        return 0.0  # without loading the gene tables
    from genesel.knowledge.genes import is_gene

    return int(is_gene(candidates).sum()) / len(cells)


def find_gene_column(table: pd.DataFrame) -> pd.Series | None:
    """Each feature's gene from the best column that has one, by the table's index."""
    genes = None
    for pattern in (*_GENE_HEADINGS, _ACCESSION_HEADINGS):
        if pattern is _ACCESSION_HEADINGS and genes is not None:
            break
        for heading, column in table.items():
            if re.fullmatch(pattern, normalize_heading(heading)):
                if pattern == "geneassignment":
                    column = column.map(_parse_gene_assignment)
                column = column.mask(column.isin(_NO_GENE), "")
                genes = column if genes is None else genes.where(genes != "", column.to_numpy())
    if genes is None:  # any other heading, such as a GCT file's "Description"
        genes = next(
            (cells for _, cells in table.items() if compute_gene_fraction(cells.tolist()) > 0.5), None
        )
    return None if genes is None else genes[~genes.index.duplicated()]


def _parse_gene_assignment(cell: str) -> str:
    """Extract the symbols from Affymetrix's "accession // symbol // title // ... /// accession // ..."."""
    records = [record.split("//") for record in cell.split("///")]
    return " /// ".join(dict.fromkeys(fields[1].strip() for fields in records if len(fields) > 1))


def is_platform_name(annotation: PathLike) -> bool:
    """Whether `annotation` is a GEO platform accession and not a file."""
    return bool(re.fullmatch(r"GPL\d+", str(annotation).upper())) and not Path(annotation).exists()


def _read_platform_table(source: Source) -> pd.DataFrame:
    lines = source.read_lines()
    if (first_line := next(lines, "")).startswith("^"):
        if not any(line.startswith("!platform_table_begin") for line in lines):
            raise InputError(f"{source.name}: this SOFT file has no platform table.")
        body = takewhile(lambda line: not line.startswith("!platform_table_end"), lines)
        return parse_table(source.name, split_line(next(body, ""), "\t"), "\t", body)
    return parse_table(source.name, *find_header(source.name, lines.prepend(first_line)))


def read_annotation(
    annotation: PathLike, names: pd.Index, notes: list[str]
) -> tuple[str | None, pd.Series | None]:
    """Return a registered platform's name, or else the genes that a file gives for the feature names."""
    if is_platform_name(annotation):
        if (platform := str(annotation).upper()) not in PLATFORMS:
            raise InputError(
                f"{annotation} is not among the registered platforms ({format_items(PLATFORMS)}). "
                f"Download {annotation}.annot.gz from GEO and pass that file as `annotation=`."
            )
        return platform, None
    source = Source(annotation)
    table = _read_platform_table(source)
    match_counts = [cells.isin(names).sum() for _, cells in table.items()]
    if not any(match_counts):
        raise InputError(
            f"{source.name}: no column holds the matrix's feature ids ({format_items(names, 3)}). "
            "Is it another platform's?"
        )
    is_symbol = [bool(re.fullmatch(_GENE_HEADINGS[0], normalize_heading(name))) for name in table.columns]
    key = max(
        range(table.shape[1]), key=lambda n: (match_counts[n] > 0 and not is_symbol[n], match_counts[n])
    )
    if table.columns[key] in names and table.shape[1] == 2:  # the first row is data, not a header
        table = pd.DataFrame([list(table.columns), *table.to_numpy().tolist()], columns=["id", "symbol"])
    others = table.iloc[:, [n for n in range(table.shape[1]) if n != key]].set_axis(table.iloc[:, key])
    genes = find_gene_column(others)
    if genes is None and others.shape[1] == 1:
        genes = find_gene_column(others.set_axis(["symbol"], axis=1))
    if genes is None:
        raise InputError(
            f"{source.name}: no column names genes among {format_items(others.columns)}. "
            "Name one 'symbol' or 'entrez'."
        )
    if len(missing := names[~names.isin(genes.index)]):
        notes.append(f"{source.name} lacks {len(missing):,} features: {format_items(missing, 4)}.")
    return None, genes

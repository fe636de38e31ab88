"""Tables with a row for each sample and feature, as qPCR instruments and Olink export them."""

import csv
import io
import re
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from genesel._utils.columns import format_cells, unify_spellings
from genesel._utils.errors import InputError
from genesel._utils.frames import unique_ids
from genesel.preprocessing.transforms import CT_LIMIT, CT_MEASURE
from genesel.readers.annotation import compute_gene_fraction
from genesel.readers.grid import CellParser, build_number_error
from genesel.readers.headings import choose_measure, normalize_heading
from genesel.readers.matrix import Hints, Matrix
from genesel.readers.source import Lines, check_value_count
from genesel.readers.text import NUMBER, find_separator, split_line

HEAD_LINE_COUNT = 200  # an instrument writes its settings above the table
MAX_COLUMN_COUNT = 100
# For normalised headings, best first. BioMark names its assays after the dye.
_SAMPLE_HEADINGS = ("sample(id|name)?", "(patient|subject|cell|specimen)(id|name)?|barcode", "id|name")
_FEATURE_HEADING = re.compile(
    r"(target|assay|detector|gene|probe|feature|protein|analyte|mirna|olink|fammgb|evagreen)(id|name|symbol)?"
    r"|symbol|variable"
)


def _find_sample_column(header: list[str]) -> int | None:
    """The index of the samples' column, if the header also has one of features."""
    headings = list(map(normalize_heading, header[: MAX_COLUMN_COUNT + 1]))
    if len(header) > MAX_COLUMN_COUNT or not any(map(_FEATURE_HEADING.fullmatch, headings)):
        return None
    matches = (
        n for pattern in _SAMPLE_HEADINGS for n, text in enumerate(headings) if re.fullmatch(pattern, text)
    )
    return next(matches, None)


def _find_header(head: list[str], separator: str) -> tuple[int, list[str]]:
    """The index of the first line of data, and the headings in the one or two lines above it; else 0."""
    rows = [
        split_line(line.replace("\0", ""), separator) if line.count('"') % 2 == 0 else []
        for line in head[:60]
    ]
    is_double = [len(upper) == len(lower) and all(upper + lower) for upper, lower in pairwise(rows)]
    headers = [
        (n + 2, list(map("{} {}".format, *rows[n : n + 2], strict=False)))
        for n in np.flatnonzero(is_double).tolist()
    ]
    headers += [(n + 1, row) for n, row in enumerate(rows)]
    return next((pair for pair in headers if _find_sample_column(pair[1]) is not None), (0, []))


def read_long_text(file_name: str, lines: Lines, hints: Hints) -> tuple[Matrix | None, Lines]:
    """The pivoted table, or else None and the unread lines."""
    head = list(islice(lines, 3))
    if max(map(len, head), default=0) < 30 * MAX_COLUMN_COUNT:
        head += islice(lines, HEAD_LINE_COUNT)
    lines = lines.prepend("".join(head))
    if len(head) < 4 or not re.search(
        _FEATURE_HEADING, normalize_heading("".join(line[:300] for line in head[:60]))
    ):
        return None, lines
    separator = find_separator(head[-30:])
    start, header = _find_header(head, separator)

    def parse_rows(text: str) -> pd.DataFrame:
        columns = range(len(header))
        options = {
            "skiprows": start,
            "names": columns,
            "usecols": columns,
            "dtype": object,
            "na_filter": False,
        }
        return pd.read_csv(io.StringIO(text), sep=separator, **options).set_axis(unique_ids(header), axis=1)

    try:
        if not start or not _list_feature_columns(parse_rows("".join(head)), hints, is_complete=False):
            return None, lines
        text = "".join(lines.iter_blocks())
        return pivot_table(file_name, parse_rows(text), hints, separator), Lines(iter([text]))
    except pd.errors.ParserError, csv.Error:
        return None, lines


def _list_feature_columns(table: pd.DataFrame, hints: Hints, *, is_complete: bool = True) -> list[str]:
    """The columns that name features, unless the table has one row for each sample or for each gene."""
    header = list(map(str, table.columns))
    if (index := _find_sample_column(header)) is None or table.empty:
        return []
    columns = [
        n
        for n in header
        if _FEATURE_HEADING.fullmatch(normalize_heading(n)) and n.lower() not in hints.fields
    ]
    counts = [table[name].nunique() for name in columns]
    repeats = 2 * table.iloc[:, index].nunique() <= len(table)
    is_long = repeats if is_complete else repeats or 2 * min(counts, default=len(table)) <= len(table)
    has_gene_columns = is_long and compute_gene_fraction(header) > 0.4
    return columns if is_long and not has_gene_columns else []


def pivot_table(file_name: str, table: pd.DataFrame, hints: Hints, separator: str = ",") -> Matrix | None:
    """Average the technical replicates of each sample and feature. None if the table is not a long one."""
    if not (keys := _list_feature_columns(table := table.rename(columns=str), hints)):
        return None
    sample = table.columns[_find_sample_column(list(table.columns)) or 0]
    table = table.assign(**{name: _format_column(table[name]) for name in (sample, *keys)})
    feature = max(
        keys, key=lambda name: (compute_gene_fraction(list(set(table[name]))), table[name].nunique())
    )
    is_omitted = table.filter(regex="(?i)^omit(ted)?$").astype(str).isin(["true", "True", "TRUE"]).any(axis=1)
    table = table[(table[sample] != "") & (table[feature] != "") & ~is_omitted]
    rows, columns = (table.groupby(names, sort=False).ngroup().to_numpy() for names in (sample, keys))
    if table.empty or not columns.any():
        return None
    check_value_count(file_name, (rows.max() + 1) * (columns.max() + 1))
    samples, features = (_find_constant_columns(table, codes) for codes in (rows, columns))
    others = table.columns.difference([*samples, *features], sort=False)
    for name in filter(lambda name: name.lower() in hints.fields, others):
        raise InputError(f"{file_name}: {name!r} differs between the rows of one {sample!r}.")
    measure = choose_measure([name for name in others if _has_numbers(table[name])], hints.layer)
    values, is_text = CellParser(file_name, separator).parse_text(
        pa.array(_format_column(table[measure]), pa.string())
    )
    for _, row in table[is_text].head(1).iterrows():
        raise build_number_error(file_name, str(row[measure]), f"{row[sample]}, {row[feature]}", measure)
    is_ct = bool(re.fullmatch(CT_MEASURE, normalize_heading(measure)))
    matrix = Matrix.from_parts(
        _average_replicates(values, rows, columns, is_ct=is_ct),
        samples.pop(sample),
        features.pop(feature),
        [(name, cells) for name, cells in samples.items() if any(cells)],
        features.items(),
        [f"The long table was pivoted: {measure!r} by {sample!r} and {feature!r}, with replicates averaged."],
    )
    matrix.layer, matrix.unit, matrix.is_pivoted = measure, measure, True
    return matrix


def _format_column(cells: pd.Series) -> np.ndarray:
    """The cells as text, in one spelling for those that differ only in case or spacing."""
    codes, levels = pd.factorize(cells)
    texts = pd.Series([*format_cells(levels), ""], dtype=object)
    return (unify_spellings(texts) if len(texts) <= len(cells) / 2 else texts).to_numpy()[codes]


def _has_numbers(cells: pd.Series) -> bool:
    return any(map(NUMBER.fullmatch, format_cells(cells.iloc[:: 1 + len(cells) // 500])))


def _find_constant_columns(table: pd.DataFrame, codes: np.ndarray) -> dict[str, list[str]]:
    """The columns that have one value for each code, with those values."""
    first_rows = np.unique(codes, return_index=True)[1]
    levels = {
        name: pd.factorize(_format_column(cells) if cells.nunique() <= 2 * len(first_rows) else cells)[0]
        for name, cells in table.items()
    }
    names = [name for name, own in levels.items() if (own == own[first_rows][codes]).all()]
    return {name: format_cells(table[name].iloc[first_rows]) for name in names}


def _average_replicates(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, *, is_ct: bool
) -> np.ndarray:
    """A well without a Ct value did not amplify, and counts only if no replicate did."""
    shape = (rows.max() + 1, columns.max() + 1)
    cells, size = np.ravel_multi_index((rows, columns), shape), np.prod(shape)
    is_valid = values < CT_LIMIT if is_ct else ~np.isnan(values)
    counts = np.bincount(cells[is_valid], minlength=size)
    means = np.bincount(cells[is_valid], values[is_valid], size) / np.where(counts, counts, np.nan)
    if is_ct:
        means[cells[counts[cells] == 0]] = CT_LIMIT
    return means.reshape(shape)


def check_wide_format(matrix: Matrix, hints: Hints) -> Matrix:
    """Refuse a long table whose headings do not say which columns name the samples and the features."""
    columns = [
        cells
        for name, cells in matrix.samples.reset_index(allow_duplicates=True).items()
        if name.lower() not in hints.fields
    ]
    candidates = (
        [matrix.values.columns] if len(matrix.values) <= 3 else columns if matrix.values.shape[1] <= 3 else []
    )
    for names in candidates:
        is_named = names.name is None or _FEATURE_HEADING.fullmatch(normalize_heading(names.name))
        if 2 < names.nunique() <= len(names) / 3 and (
            is_named or compute_gene_fraction(list(set(names))) > 0.5
        ):
            raise InputError(
                "This seems to be a long table. To have it pivoted, name its columns sample, gene and value."
            )
    return matrix

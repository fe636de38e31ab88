"""GenePattern's and GSEA's formats: GCT and RES matrices, and CLS labels."""

import re
from itertools import compress, filterfalse, islice

import numpy as np

from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import PathLike
from genesel.readers.grid import Grid, read_grid
from genesel.readers.matrix import Fields, Matrix
from genesel.readers.source import Lines, Source
from genesel.readers.text import is_blank, split_line

_MISSING_METADATA = ("-666", "-666.0")  # cmapPy's marker in GCT 1.3


def read_gct(file_name: str, lines: Lines) -> Matrix:
    """Read GCT 1.2 or 1.3."""
    version, sizes, headings = [*islice(filterfalse(is_blank, lines), 3), "", "", ""][:3]
    counts = [int(count) for count in re.findall(r"\d+", sizes)]
    if not re.match(r'"?#1\.[23]', version) or len(counts) not in (2, 4):
        raise InputError(f"{file_name}: a GCT file starts with #1.2 or #1.3, then a line with its size.")
    feature_count, sample_count, feature_field_count, sample_field_count = [*counts, 1, 0][:4]
    separator = max("\t;,", key=headings.count)
    header, start = split_line(headings, separator), 1 + feature_field_count
    columns = [n for n in range(start, len(header)) if header[n]]
    _check_count(file_name, sample_count, len(columns), "samples")
    rows = [split_line(line, separator) + [""] * len(header) for line in islice(lines, sample_field_count)]
    grid = read_grid(file_name, lines.iter_blocks(), header, separator, range(start))
    values, names = _pop_named_rows(file_name, grid, 0, columns, feature_count)
    return Matrix.from_parts(
        values,
        [header[n] for n in columns],
        names,
        _clear_missing((cells[0], [cells[n] for n in columns]) for cells in rows),
        _clear_missing(
            (header[n], list(compress(grid.text_columns[n], grid.text_columns[0]))) for n in range(1, start)
        ),
        grid.notes,
    )


def read_res(file_name: str, lines: Lines) -> Matrix:
    """Read RES: a description and an id, then a value and a call for each sample."""
    header = split_line(next(lines), "\t")
    header += [""] * (len(header) % 2)
    count = next((line for line in islice(lines, 3) if line.strip().isdecimal()), None)
    if count is None or len(header) < 4:
        raise InputError(f"{file_name}: a RES file has a header, a line of descriptions, then the row count.")
    columns = [n for n in range(2, len(header), 2) if header[n]]
    calls = range(3, len(header), 2)
    grid = read_grid(file_name, lines.iter_blocks(), header, "\t", [1, 0], skipped_columns=calls)
    values, names = _pop_named_rows(file_name, grid, 1, columns, int(count))
    return Matrix.from_parts(values, [header[n] for n in columns], names)


def read_cls(path: PathLike) -> list[str]:
    """Read each sample's class name from a CLS file, in the order of its matrix."""
    source = Source(path)
    sizes, *lines = [*filterfalse(is_blank, source.read_lines())] or [""]
    if sizes.lower().startswith("#numeric"):
        raise InputError(
            f"{source.name}: this CLS file holds continuous values. "
            "Put them in a sample sheet, and name their column with `continuous=`."
        )
    counts = re.findall(r"\d+", sizes)
    if len(counts) != 3 or not lines:
        raise InputError(
            f"{source.name}: a CLS file has a line such as '38 2 1', one such as '# ALL AML', and the labels."
        )
    names = lines.pop(0).strip().removeprefix("#").split() if lines[0].lstrip().startswith("#") else []
    labels = " ".join(lines).split()
    _check_count(source.name, int(counts[0]), len(labels), "labels")
    distinct = list(dict.fromkeys(labels))
    if not names or {label.lower() for label in distinct} <= {name.lower() for name in names}:
        return labels
    _check_count(source.name, int(counts[1]), len(names), "class names")
    _check_count(source.name, len(names), len(distinct), "classes")
    if not all(label.isdecimal() for label in distinct):
        return labels
    if distinct != sorted(distinct, key=int):
        raise InputError(
            f"{source.name}: the labels first appear in the order {format_items(distinct)}, so tools "
            f"disagree on whether {distinct[0]} means {names[0]}. Replace the numbers with the "
            f"class names ({format_items(names)})."
        )
    return [names[distinct.index(label)] for label in labels]


def _clear_missing(fields: Fields) -> Fields:
    return [(name, ["" if cell in _MISSING_METADATA else cell for cell in cells]) for name, cells in fields]


def _pop_named_rows(
    file_name: str, grid: Grid, id_column: int, columns: list[int], declared_count: int
) -> tuple[np.ndarray, list[str]]:
    names = list(filter(None, grid.text_columns[id_column]))
    _check_count(file_name, declared_count, len(names), "rows")
    row_mask = np.array(grid.text_columns[id_column], object) != ""
    column_mask = np.isin(np.arange(grid.blocks[0].shape[1]), columns)
    return grid.pop_values(row_mask, column_mask, transposed=True), names


def _check_count(file_name: str, declared: int, actual: int, items: str) -> None:
    if declared != actual:
        raise InputError(
            f"{file_name}: it declares {declared:,} {items} but holds {actual:,}. Was it edited or truncated?"
        )

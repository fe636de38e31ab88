"""Plain tables, whose layout is inferred: the id column, the orientation, and which cells are values."""

import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Set
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from genesel._utils.columns import MISSING_VALUES, format_cells
from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel.design.factors import SUBJECT_HEADING
from genesel.readers import headings
from genesel.readers.annotation import compute_gene_fraction
from genesel.readers.features import is_feature_name
from genesel.readers.grid import Grid, build_number_error, find_names, match_pattern, read_grid
from genesel.readers.headings import normalize_heading
from genesel.readers.matrix import Hints, Matrix
from genesel.readers.source import Lines, split_blocks
from genesel.readers.text import NUMBER, find_header

_COUNT_HEADERS = {2: ["gene", "value"], 4: ["gene", "unstranded", "forward", "reverse"]}  # HTSeq and STAR
MAX_ROW_NUMBER = 100_000  # sparse numbers above this are ids, not row numbers that a filter has thinned


@dataclass
class _Axis:
    """A table's rows or columns: their names, a mask of those with numbers, and their text annotations."""

    heading: str
    names: list[str] | None
    mask: np.ndarray
    fields: list[tuple[str, list[str]]]

    def select(self, cells: list[str]) -> list[str]:
        return cells if self.mask.all() else list(compress(cells, self.mask.tolist()))

    def select_fields(self) -> list[tuple[str, list[str]]]:
        return [(name, selected) for name, cells in self.fields if any(selected := self.select(cells))]

    def compute_overlap(self, known: Set[str]) -> float:
        """The largest fraction that the known names share with these names, or with a field."""
        candidates = [self.names or [], *(cells for _, cells in self.fields)] if known else []
        shared_count = max((len(known & set(self.select(cells))) for cells in candidates), default=0)
        return shared_count / (len(known) + self.mask.sum())

    def contains_ids(self, ids: Set[str]) -> bool:
        """Whether several names contain one of `ids`, as "LFQ intensity S01" does."""
        ids = {name for name in ids if not NUMBER.fullmatch(name)}
        names = (self.names or [])[:300] if ids else []
        return sum(not ids.isdisjoint(re.split(r"[ ._]", name)) for name in names) > 5

    def has_field(self, names: Collection[str]) -> bool:
        return any(name.lower() in names for name, _ in self.select_fields())

    def find_corrupt_cells(
        self, reserved: Set[str], features: list[str], hints: Hints, *, is_samples: bool
    ) -> Iterator[tuple[str, int, str]]:
        """The field, index and text of each cell that made a feature or a sample look like an annotation."""
        for name, cells in self.fields:
            if name.lower() not in {*reserved, ""} and _is_corrupt(
                name, self.select(cells), is_samples, features, hints
            ):
                yield from (
                    (name, n, cell) for n, cell in enumerate(cells) if self.mask[n] and _is_text(cell)
                )


def read_plain_table(file_name: str, lines: Lines, hints: Hints) -> Matrix:
    """Read delimited text with genes in its rows or in its columns."""
    header, separator, body = find_header(file_name, lines)
    if _is_row_of_values(file_name, header, hints):
        if not hints.may_be_one_sample or len(header) not in _COUNT_HEADERS:
            raise InputError(
                f"{file_name}: the first row ({format_items(header, 4)}) holds values. Add a header above it."
            )
        header, body = _COUNT_HEADERS[len(header)], body.prepend(separator.join(header) + "\n")
    reserved = _get_reserved_names(header, hints)
    text_columns = [0, *find_names(header, reserved)]
    grid = read_grid(file_name, body.iter_blocks(), header, separator, text_columns, text_row_names=reserved)
    header, measure = _resolve_double_header(grid, header, hints.layer)
    return replace(_build_matrix(file_name, grid, header, reserved, hints), layer=measure)


def read_frame(name: str, frame: pd.DataFrame, hints: Hints) -> Matrix:
    """Read a DataFrame by the rules for a table in a file."""
    if frame.empty:
        raise InputError(f"{name}: the table is empty.")
    is_numeric = np.array([dtype.kind in "fiu" for dtype in frame.dtypes])
    others = frame.iloc[:200, ~is_numeric]
    is_mixed = (pd.to_numeric(pd.Series(others.to_numpy(object).ravel()), errors="coerce") % 1 > 0).any()
    if is_mixed or not is_numeric.any() or frame.index.nlevels + frame.columns.nlevels > 2:
        return read_plain_table(name, Lines(split_blocks(io.StringIO(frame.to_csv()))), hints)
    header = [str(frame.index.name or ""), *format_cells(frame.columns)]
    reserved = _get_reserved_names(header, hints)
    is_numeric[find_names(header[1:], reserved)] = False
    grid = Grid([np.full((len(frame), len(header)), np.nan)], {0: format_cells(frame.index)})
    grid.blocks[0][:, 1:][:, is_numeric] = frame.iloc[:, is_numeric].to_numpy(float, na_value=np.nan)
    grid.text_columns |= {n + 1: format_cells(frame.iloc[:, n]) for n in np.flatnonzero(~is_numeric).tolist()}
    for row in find_names(grid.text_columns[0], reserved):
        grid.text_rows[row] = [grid.text_columns[0][row], *format_cells(frame.iloc[row])]
        grid.blocks[0][row] = np.nan
    return _build_matrix(name, grid, header, reserved, hints)


def _get_reserved_names(header: list[str], hints: Hints) -> Set[str]:
    """The names, in lower case, of the rows and columns that are read as text."""
    described = {header[n].lower() for n in np.flatnonzero(match_pattern(header, headings.FEATURE_FIELDS))}
    requested = {*hints.fields, *([hints.id_column.lower()] if hints.id_column else [])}
    known = {name.lower() for name in hints.sample_ids}
    return ((headings.RESERVED_NAMES | described) - known) | requested


def _build_matrix(file_name: str, grid: Grid, header: list[str], reserved: Set[str], hints: Hints) -> Matrix:
    rows, columns, omitted = _find_axes(file_name, grid, header, reserved, hints)
    genes_in_rows = hints.orientation == "genes-in-rows"
    if hints.orientation == "auto":
        genes_in_rows = _score_orientation(columns, rows, hints) >= _score_orientation(rows, columns, hints)
    samples, features = (columns, rows) if genes_in_rows else (rows, columns)
    if features.names is None:
        raise InputError(
            f"{file_name}: the genes seem to be in rows, but no column names them. "
            "Pass `id_column=` or `orientation='genes-in-columns'`."
        )
    names = features.select(features.names)
    row_names = rows.names or [str(n + 1) for n in range(len(rows.mask))]
    for name, index, cell in rows.find_corrupt_cells(reserved, names, hints, is_samples=not genes_in_rows):
        raise build_number_error(file_name, cell, row_names[index], name)
    for name, index, cell in columns.find_corrupt_cells(reserved, names, hints, is_samples=genes_in_rows):
        raise build_number_error(file_name, cell, name, header[index])
    matrix = Matrix.from_parts(
        grid.pop_values(rows.mask, columns.mask, transposed=genes_in_rows),
        samples.names and samples.select(samples.names),
        names,
        samples.select_fields(),
        dict(features.select_fields()).items(),  # one of the columns that repeat for each sample
        grid.notes,
    )
    matrix.values.index.name = matrix.samples.index.name = samples.heading or "sample"
    matrix.has_genes_in_rows, matrix.unit = genes_in_rows, header[0]
    matrix.text_cells = [
        (header[column], row_names[row], text) if genes_in_rows else (row_names[row], header[column], text)
        for row, column, text in grid.text_cells
    ]
    if omitted:
        matrix.notes.append(make_sample_note("Rows and columns not read as measurements", omitted))
    return matrix


def _find_axes(
    file_name: str, grid: Grid, header: list[str], reserved: Set[str], hints: Hints
) -> tuple[_Axis, _Axis, list[str]]:
    """The rows, the columns, and the names of those without numbers that the caller did not ask for."""
    key = _find_id_column(file_name, grid, header, hints)
    if key != 0 and header[0].lower() not in {*reserved, ""}:
        _restore_first_column(grid)
    row_mask, column_mask = grid.find_numeric()
    if not row_mask.any():
        raise InputError(f"{file_name}: no numbers were found under the header {format_items(header, 4)}.")
    heading, ids = ("", []) if key is None else (header[key], grid.text_columns[key])
    row_mask[find_names(ids, reserved) if key else []] = False
    row_fields = [(header[n], cells) for n, cells in sorted(grid.text_columns.items()) if n != key]
    column_fields = [
        (cells[key or 0] or cells[0] or f"row {n + 2}", cells) for n, cells in grid.text_rows.items()
    ]
    omitted = dict.fromkeys([*compress(header, ~column_mask), *compress(ids, (~row_mask).tolist())])
    names = [name for name in omitted if name.lower() not in {"", heading.lower(), *hints.fields}]
    return (
        _Axis(heading, ids or None, row_mask, row_fields),
        _Axis("", header, column_mask, column_fields),
        names,
    )


def _is_text(cell: str) -> bool:
    return cell.lower() not in MISSING_VALUES and not NUMBER.fullmatch(cell)


def _is_corrupt(name: str, cells: list[str], is_per_sample: bool, features: list[str], hints: Hints) -> bool:
    """Whether a row or column that was read as text is a feature or a sample with invalid values."""
    counts = Counter(cells[:500])
    text_count = sum(count for cell, count in counts.items() if _is_text(cell))
    number_count = sum(count for cell, count in counts.items() if NUMBER.fullmatch(cell))
    if is_per_sample:
        return bool(text_count and number_count) and is_feature_name(name, features)
    if hints.sample_ids:
        return bool(text_count and number_count) and name in hints.sample_ids
    return 0 < text_count < number_count


def _is_row_of_values(file_name: str, header: list[str], hints: Hints) -> bool:
    if len(header) < 2:
        raise InputError(
            f"{file_name}: there is only one column. Separate them by commas, semicolons or tabs."
        )
    cells, known = set(header[1:50]), {*hints.sample_ids, *hints.features}
    if any(map(_is_text, cells)) or cells <= known or header[0].lower() in {*headings.RESERVED_NAMES, ""}:
        return False
    is_feature = header[0] in {*known, "N_unmapped"} or (hints.may_be_one_sample and len(header) == 2)
    has_fractions = any(NUMBER.fullmatch(cell) and not cell.isdecimal() for cell in cells)
    return is_feature or has_fractions or compute_gene_fraction(header[:1]) > 0


def _resolve_double_header(grid: Grid, header: list[str], layer: str | None) -> tuple[list[str], str | None]:
    """Resolve a header of two rows: sample ids, and groups or measures. Returns the ids and the measure."""
    columns = [n for n, name in enumerate(header) if name and n not in grid.text_columns]
    if 2 * len({header[n] for n in columns}) > len(columns):
        return header, None
    for row, cells in grid.text_rows.items():
        if row < 5 and len({cells[n] for n in columns} - {""}) == len(columns):
            grid.text_rows[row] = header
            return cells, None
    second = grid.text_rows.get(0)
    if second and len({(header[n], second[n]) for n in columns}) == len(columns):
        # Whichever row has fewer distinct cells holds the measures.
        measures, ids = sorted((second, header), key=lambda cells: len({cells[n] for n in columns}))
        return _select_measure_columns(grid, ids, {n: measures[n] for n in columns}, layer)
    return header, None


def _select_measure_columns(
    grid: Grid, ids: list[str], measures: dict[int, str], layer: str | None
) -> tuple[list[str], str]:
    measure = headings.choose_measure(dict.fromkeys(measures.values()), layer)
    others = {n: name for n, name in measures.items() if name != measure}
    for block in grid.blocks:
        block[:, list(others)] = np.nan
    grid.text_columns = {n: cells for n, cells in grid.text_columns.items() if ids.count(ids[n]) == 1}
    second = grid.text_rows.pop(0)
    grid.text_columns[0][0] = ""
    grid.notes.append(f"Of each sample's measures, {measure!r} was read.")
    return [
        second[0],
        *(ids[n] if measures.get(n) == measure else others.get(n, second[n]) for n in range(1, len(ids))),
    ], measure


def _find_id_column(file_name: str, grid: Grid, header: list[str], hints: Hints) -> int | None:
    """Find the column that names the rows, if there is one."""
    if hints.id_column is not None:
        if not (indices := find_names(header, {hints.id_column.lower()})):
            raise InputError(
                f"{file_name}: `id_column={hints.id_column!r}` is not a column: {format_items(header)}."
            )
        return indices[0]
    first = list(filter(None, grid.sample_column(0)))
    columns = {
        n: cells
        for n in sorted(grid.text_columns)
        if n and 2 * len(set(cells := grid.sample_column(n))) > len(first)
    }
    titled = next((n for n in columns if headings.IDS.fullmatch(normalize_heading(header[n]))), None)
    if not first:
        return next(iter(columns), None)
    if len(set(first)) < len(first) and header[0].lower() in headings.SAMPLE_FIELDS | hints.fields:
        return titled
    if any(map(_is_text, first)) or (columns and 2 * len(set(first)) < len(first)):
        return _choose_id_column({0: first} | columns, header[0], titled, hints)
    return _choose_beside_numbers(grid, header, {0: first} | columns, titled, hints)


def _choose_beside_numbers(
    grid: Grid, header: list[str], columns: dict[int, list[str]], titled: int | None, hints: Hints
) -> int | None:
    """A first column of numbers holds row numbers, ids or values."""
    first = columns.pop(0)
    if headings.is_row_number_heading(header[0]):
        subjects = [n for n in columns if re.search(SUBJECT_HEADING, header[n])]
        columns = {n: c for n, c in columns.items() if n not in subjects or len(set(c)) == len(c)}
        return _find_names_beside_numbers(first, len(grid.text_columns[0]), columns, titled, hints)
    is_counter = len(first) > 2 and first in ([str(n + start) for n in range(len(first))] for start in (0, 1))
    is_id = is_counter or any(re.match(r"0\d", cell) for cell in first) or hints.sample_ids >= set(first)
    return 0 if is_id or headings.NUMERIC_IDS.fullmatch(header[0]) else titled


def _choose_id_column(columns: dict[int, list[str]], heading: str, titled: int | None, hints: Hints) -> int:
    """Prefer the column with the sheet's sample ids, then a first column of ids, then unique genes."""
    first = columns[0]
    is_prose = re.search("descr|title", heading.lower()) or 2 * sum(" " in cell for cell in first) > len(
        first
    )
    is_first_suitable = not is_prose and 2 * len(set(first)) > len(first)
    listed = [n for n, cells in columns.items() if 2 * len(hints.sample_ids & set(cells)) > len(cells)]
    if listed or is_first_suitable or len(columns) == 1:
        return listed[0] if listed else 0
    unique = [n for n, cells in columns.items() if len(set(cells) - {""}) == len(cells)]
    if titled in unique:
        return titled
    return max(columns, key=lambda n: (compute_gene_fraction(columns[n]) > 0.5, n in unique, n == titled))


def _find_names_beside_numbers(
    numbers: list[str], row_count: int, columns: dict[int, list[str]], titled: int | None, hints: Hints
) -> int:
    """Find the column of names beside untitled numbers, or 0. R keeps row numbers through filters."""
    largest = max(map(int, numbers)) if all(map(str.isdecimal, numbers)) else np.inf
    is_dense = largest <= 10 * row_count
    for n in sorted(columns, key=lambda n: n != titled) if is_dense or largest <= MAX_ROW_NUMBER else ():
        cells = columns[n]
        if hints.sample_ids >= set(cells):
            return n
        names = {cell for cell in cells if " " not in cell and not NUMBER.fullmatch(cell)}
        # Sparse numbers may be Entrez ids, which only a complete column can replace.
        are_names = len(names) > 0.9 * len(cells) and (is_dense or names.isdisjoint(["", "NA"]))
        if are_names or (is_dense and n == titled):
            return 0 if hints.sample_ids >= set(numbers) else n
    return 0


def _restore_first_column(grid: Grid) -> None:
    """The first column was read as text in case it held ids. If it holds numbers, they are values."""
    cells = ["nan" if c.lower() in MISSING_VALUES else c.replace(",", ".") for c in grid.text_columns[0]]
    try:
        values = np.array(cells, float)
    except ValueError:
        return
    del grid.text_columns[0]
    for block in grid.blocks:
        block[:, 0], values = values[: len(block)], values[len(block) :]


def _score_orientation(samples: _Axis, features: _Axis, hints: Hints) -> tuple[float, ...]:
    """The evidence for an orientation, strongest first. The last is that genes outnumber samples."""
    return (
        samples.compute_overlap(hints.sample_ids),
        features.compute_overlap(hints.features),
        samples.contains_ids(hints.sample_ids),
        any(map(headings.MEASURE_AFFIX.search, (samples.names or [])[:300])),
        samples.mask.sum() == hints.sample_count,
        samples.has_field(hints.fields),
        features.names is not None,
        bool(re.search(headings.GENE_IDS, normalize_heading(features.heading))),
        samples.has_field(headings.SAMPLE_FIELDS),
        features.mask.sum(),
    )

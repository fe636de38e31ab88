"""The body of a large table, parsed in blocks of cells so that wide and tall tables cost the same."""

from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from genesel._utils.columns import MISSING_VALUES, NumberParser
from genesel._utils.errors import InputError
from genesel.preprocessing.transforms import CT_LIMIT
from genesel.readers.source import check_value_count
from genesel.readers.text import split_rows

_LINE_END = ord("\n")
_UNIT_SEPARATOR = "\x1f"
_UNDETECTED = r"(?i)^(undet(ermined|ected|\.)?|no ?c[tq])$"
_COMMA_TO_POINT = bytes.maketrans(b",.", b".x")  # a point then fails the plain parser
MAX_TEXT_CELLS = 1_000_000


@dataclass
class Cells:
    """A block's bytes, and where each cell starts and ends in them."""

    data: bytes
    bounds: np.ndarray  # rows x columns x (start, end)

    def view_strings(self, mask: np.ndarray | None = None) -> pa.Array:
        """An Arrow view of the bytes in which cells alternate with what lies between them."""
        valid = None
        if mask is not None:
            valid = pa.py_buffer(np.packbits(mask.astype("<u2").view(bool), bitorder="little"))
        buffers = [valid, pa.py_buffer(self.bounds), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.string(), self.bounds.size - 1, buffers)

    def take(self, indices: np.ndarray) -> pa.Array:
        """The cells at these flat indices, without padding."""
        return pc.utf8_trim_whitespace(self.view_strings().take(2 * indices))

    def take_text(self, indices: np.ndarray) -> list[str]:
        """The cells at these flat indices, as Python strings."""
        return self.take(indices).to_numpy(zero_copy_only=False).tolist()


def match_pattern(texts: Sequence[str] | pd.Index | pd.Series, pattern: str) -> np.ndarray:
    """A mask of the texts that contain a match of an RE2 pattern."""
    return np.asarray(pc.match_substring_regex(pa.array(texts, pa.string()), pattern))


def split_cells(file_name: str, text: str, header: list[str], separator: str, quote: str) -> Cells:
    """Split a regular block by its bytes. The csv module takes blank or uneven rows and unusual quotes."""
    if cells := _split_regular_block(text.encode(), len(header), separator, quote):
        return cells
    rows = (_pad_row(file_name, row, header) for row in split_rows(text.split("\n"), separator, quote))
    text = "".join(_UNIT_SEPARATOR.join(row) + "\n" for row in rows if row)
    if cells := _split_regular_block(text.encode(), len(header), _UNIT_SEPARATOR, ""):
        return cells
    raise InputError(f"{file_name}: it holds control characters, so it is not a text table.")


def _split_regular_block(data: bytes, width: int, separator: str, quote: str) -> Cells | None:
    codes = np.frombuffer(data, np.uint8)
    is_line_end = codes == _LINE_END
    ends = np.flatnonzero(is_line_end | (codes == ord(separator)))
    quotes = np.flatnonzero(codes == ord(quote)) if quote and quote.encode() in data else ends[:0]
    if len(quotes) % 2:
        return None
    opening, closing = np.searchsorted(ends, quotes).reshape(-1, 2).T
    if (opening < closing).any():  # separators inside quotes end no cell
        ends = ends[
            np.cumsum(np.bincount(np.r_[opening, closing], minlength=len(ends)))[: len(ends)] % 2 == 0
        ]
        opening = np.searchsorted(ends, quotes[::2])
    if len(ends) != np.count_nonzero(is_line_end) * width or not is_line_end[ends[width - 1 :: width]].all():
        return None
    bounds = np.zeros((len(ends), 2), np.int32)
    bounds[1:, 0], bounds[:, 1] = ends[:-1] + 1, ends
    bounds[opening] += (1, -1)
    if not np.array_equal(bounds[opening], quotes.reshape(-1, 2) + np.array([1, 0])):
        return None
    return Cells(data, bounds.reshape(-1, width, 2))


def _pad_row(file_name: str, row: list[str], header: list[str]) -> list[str]:
    """Fit a row to the header if no value can have shifted. A blank row or a comment gives no cells."""
    width = len(header)
    if len(row) == width:
        return row
    if not any(map(str.strip, row)) or row[0].startswith(("#", "%")):
        return []
    is_footer = not any(row[1:])
    if any(map(str.strip, row[width:])) or (any(header[len(row) :]) and not is_footer):
        raise InputError(
            f"{file_name}: the row {row[0][:40]!r} has {len(row)} cells, but the header has {width}. "
            "Is the file truncated, or does a cell hold the separator without quotes?"
        )
    return (row + [""] * width)[:width]


class CellParser(NumberParser):
    """Parses one file's blocks of cells."""

    has_missing = False
    undetected_count = 0

    def parse_plain_numbers(self, cells: Cells, mask: np.ndarray) -> np.ndarray | None:
        """Parse the cells in `mask`, with NaN elsewhere. Returns None unless all are plain or missing."""
        if self.decimal_mark is None and self.separator == ";" and b"." in cells.data:
            return None
        if self.has_missing:
            starts, ends = cells.bounds[..., 0], cells.bounds[..., 1]
            last_bytes = np.frombuffer(cells.data, np.uint8).take(ends - 1)
            text_mask = mask & ((last_bytes - ord("0") > 9) | (starts == ends))
            texts = cells.take(np.flatnonzero(text_mask)).unique().to_pylist()
            if any(text.lower() not in MISSING_VALUES for text in texts):
                return None
            mask = mask & ~text_mask
        if self.decimal_mark == ",":
            cells = Cells(cells.data.translate(_COMMA_TO_POINT), cells.bounds)
        try:
            numbers = cells.view_strings(mask).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        values = np.frombuffer(numbers.buffers()[1], float, len(numbers))[::2].reshape(mask.shape).copy()
        np.putmask(values, ~mask, np.nan)
        return None if self.decimal_mark is None and _may_have_thousands_points(values) else values

    def parse_text(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Also read a well without amplification as the Ct limit."""
        values, is_text = super().parse_text(cells)
        self.has_missing |= bool(np.any(np.isnan(values) & ~is_text))
        indices = np.flatnonzero(is_text)
        undetected = indices[np.asarray(pc.match_substring_regex(cells.take(indices), _UNDETECTED))]
        values[undetected], is_text[undetected] = CT_LIMIT, False
        self.undetected_count += len(undetected)
        return values, is_text


def _may_have_thousands_points(values: np.ndarray) -> bool:
    """Whether integers and fractions mix, all between 1 and 1000, as 950 and 1.068 do."""
    sizes = np.abs(values.ravel()[:: 1 + values.size // 1_000])
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    return bool(len(sizes) and sizes.min() >= 1 and sizes.max() < 1000 and 0.04 < np.mean(sizes % 1 == 0) < 1)


@dataclass
class Grid:
    """A table's cells: blocks of numbers, with NaN elsewhere, and the text by column, row and cell."""

    blocks: list[np.ndarray]
    text_columns: dict[int, list[str]]
    text_rows: dict[int, list[str]] = field(default_factory=dict)
    text_cells: list[tuple[int, int, str]] = field(default_factory=list)  # row, column, text
    notes: list[str] = field(default_factory=list)

    def find_numeric(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the rows, and of the columns, that hold a number."""
        masks = [np.isnan(block) for block in self.blocks]
        empty_rows = np.concatenate([mask.all(axis=1) for mask in masks])
        return ~empty_rows, ~np.all([mask.all(axis=0) for mask in masks], axis=0)

    def sample_column(self, column: int) -> list[str]:
        """The first cells of a text column, without those of footers and other rows that hold no number."""
        cells, mask = self.text_columns[column][:5000], list[bool]()
        for block in self.blocks:
            mask += (~np.isnan(block[: len(cells) - len(mask)]).all(axis=1)).tolist()
        return list(compress(cells, mask)) or [c for row, c in enumerate(cells) if row not in self.text_rows]

    def pop_values(self, row_mask: np.ndarray, column_mask: np.ndarray, *, transposed: bool) -> np.ndarray:
        """Move the selected rows and columns into one C-ordered array, releasing the blocks."""
        shape = int(row_mask.sum()), int(column_mask.sum())
        values = np.empty(shape[::-1] if transposed else shape)
        target = values.T if transposed else values
        read_count = write_count = 0
        while self.blocks:
            block = self.blocks.pop(0)
            rows = _convert_to_indexer(row_mask[read_count : read_count + len(block)])
            selected = block[rows][:, _convert_to_indexer(column_mask)]
            target[write_count : write_count + len(selected)] = selected
            read_count, write_count = read_count + len(block), write_count + len(selected)
        return values


def _convert_to_indexer(mask: np.ndarray) -> slice | np.ndarray:
    indices = np.flatnonzero(mask)
    is_contiguous = len(indices) and indices[-1] - indices[0] + 1 == len(indices)
    return slice(indices[0], indices[-1] + 1) if is_contiguous else indices


def read_grid(
    file_name: str,
    blocks: Iterator[str],
    header: list[str],
    separator: str,
    text_columns: Iterable[int],
    *,
    skipped_columns: Iterable[int] = (),
    text_row_names: Set[str] | None = None,
    quotes: str = '"',
) -> Grid:
    """Parse the rows below a header.

    Every cell outside `text_columns` and `skipped_columns` must be a number or missing. With
    `text_row_names` (first cells, in lower case) those rows, and any other text, are kept as text instead.
    """
    width = len(header)
    grid = Grid([], {column: [] for column in text_columns})
    parser = CellParser(file_name, separator)
    height = 0
    for text, quote in _join_quoted_blocks(blocks, quotes):
        cells = split_cells(file_name, text, header, separator, quote)
        if not (row_count := len(cells.bounds)):
            continue
        check_value_count(file_name, (height + row_count) * width)
        starts = np.arange(row_count) * width
        names = cells.take_text(starts)
        text_rows = find_names(names, text_row_names or ())
        mask = np.ones((row_count, width), bool)
        mask[:, [*grid.text_columns, *skipped_columns]] = mask[text_rows] = False
        if (values := parser.parse_plain_numbers(cells, mask)) is None:
            values, text_mask = np.full(mask.shape, np.nan), np.zeros(mask.shape, bool)
            values[mask], text_mask[mask] = parser.parse_text(cells.take(np.flatnonzero(mask)))
            if text_row_names is not None and text_mask.any():
                text_rows += _separate_text(grid, values, text_mask, height)
            indices = np.flatnonzero(text_mask)
            rows, columns = np.divmod(indices, width)
            grid.text_cells += zip(
                (height + rows).tolist(), columns.tolist(), cells.take_text(indices), strict=True
            )
            if len(grid.text_cells) > (0 if text_row_names is None else MAX_TEXT_CELLS):
                raise build_number_error(
                    file_name, cells.take_text(indices)[0], names[rows[0]], header[columns[0]]
                )
        for column, texts in grid.text_columns.items():
            texts += cells.take_text(starts + column) if column else names
        grid.text_rows |= {height + row: cells.take_text(starts[row] + np.arange(width)) for row in text_rows}
        grid.blocks.append(values)
        height += row_count
    if not height:
        raise InputError(f"{file_name}: the table has a header but no rows.")
    if count := parser.undetected_count:
        grid.notes.append(f"{count:,} undetermined values were read as Ct {CT_LIMIT}: below detection.")
    return grid


def _join_quoted_blocks(blocks: Iterator[str], quotes: str) -> Iterator[tuple[str, str]]:
    """Yield blocks that do not end inside a quoted cell, each with its quote character."""
    for text in blocks:
        quote = next((quote for quote in quotes if quote in text), "")
        if quote and np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord(quote)) % 2:
            text += next(filter(None, blocks), "")
        yield text, quote or '"'


def find_names(names: list[str], requested: Collection[str]) -> list[int]:
    """The indices of the names that, in lower case, are in `requested`."""
    if not requested or set(requested).isdisjoint(map(str.lower, names)):
        return []
    return [index for index, name in enumerate(names) if name.lower() in requested]


def build_number_error(file_name: str, cell: str, row: str, column: str) -> InputError:
    """The error for text among the values."""
    return InputError(
        f"{file_name}: {cell[:40]!r} in row {row[:40]!r}, column {column[:40]!r}, is not a number. "
        "Correct it, or leave the cell empty if the value is missing."
    )


def _separate_text(grid: Grid, values: np.ndarray, text_mask: np.ndarray, height: int) -> list[int]:
    """Register the columns that hold mostly text and return such rows. Both are cleared from the block."""
    number_mask = ~np.isnan(values)
    columns = np.flatnonzero(text_mask[number_mask.any(axis=1)].sum(axis=0) > number_mask.sum(axis=0))
    columns = columns[[all(np.isnan(block[:, column]).all() for block in grid.blocks) for column in columns]]
    grid.text_columns.update({int(column): [""] * height for column in columns})
    values[:, columns], text_mask[:, columns] = np.nan, False
    rows = np.flatnonzero(text_mask.sum(axis=1) > (~np.isnan(values)).sum(axis=1))
    values[rows], text_mask[rows] = np.nan, False
    return rows.tolist()

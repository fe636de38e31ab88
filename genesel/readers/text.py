"""Delimited text: separators, headers and small tables."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import pandas as pd

from genesel._utils.errors import InputError, format_items
from genesel.readers.source import Lines

NUMBER = re.compile(r"[+-]?[\d.,]*\d(e[+-]?\d+)?", re.IGNORECASE)


def is_blank(line: str) -> bool:
    """Whether a line holds only spaces and separators."""
    return not line.lstrip(' \t\n,;"\xa0')


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into cells, without padding."""
    if '"' in line or separator == " ":
        return [cell.strip() for cell in next(split_rows([line.replace("\n", " ")], separator))]
    return list(map(str.strip, line.split(separator)))


def split_rows(lines: Iterable[str], separator: str, quote: str = '"') -> Iterator[list[str]]:
    """Yield the cells of each row. A line break inside quotes becomes a space."""
    lines = (line.strip() if separator == " " else line.rstrip("\n") + " " for line in lines)
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    line_count = 0
    try:
        for row in reader:
            is_multiline = reader.line_num > line_count + 1
            if is_multiline and any(cell.count(separator) >= len(row) - 1 for cell in row):
                raise csv.Error(f"it includes the rows after {row[0][:40]!r}")
            line_count = reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(f"The table has a quote that is never closed: {error}.") from error


def find_separator(lines: list[str]) -> str:
    """Find the separator that most lines hold, most evenly. A space has the lowest priority."""
    unquoted = [re.sub(r'"[^"]*"', "x", line) if '"' in line else line for line in lines]
    unquoted = [line for line in unquoted if not line.startswith("#")] or unquoted

    def count_lines(separator: str) -> tuple[int, int]:
        counts = Counter(line.count(separator) for line in unquoted if separator in line)
        return counts.total(), max(counts.values(), default=0)

    best = max("\t;,|", key=count_lines)
    spaced_count = sum(" " in line.strip() for line in unquoted)
    return " " if 2 * count_lines(best)[0] < len(unquoted) and spaced_count > 0.8 * len(unquoted) else best


def _read_head(file_name: str, lines: Lines) -> list[str]:
    """Enough lines that are not blank to find the header."""
    head: list[str] = []
    size = 0
    for line in lines:
        if line.count('"') % 2 and re.search(r'[\t,;]"[^"]*$', line):
            line += next(lines, "")  # a line break inside a cell
        if not is_blank(line):
            head.append(line)
            size += 0 if line.startswith("#") else max(len(line), 1_500)
        if size > 60_000 and sum(len(other) > len(line) / 8 for other in head) > 2:
            break
    if not head:
        raise InputError(f"{file_name}: the file is empty.")
    if "\0" in head[0]:
        raise InputError(f'{file_name}: this is not a text file. Save it as "CSV UTF-8" or as .xlsx.')
    return head


def find_header(file_name: str, lines: Lines) -> tuple[list[str], str, Lines]:
    """Skip titles and comments. Returns the header, the separator and the lines that follow."""
    separator = find_separator(head := _read_head(file_name, lines))
    rows = [split_line(line, separator) for line in head]
    lengths = list(map(_count_cells, rows))
    body = [index for index, row in enumerate(rows) if not row[0].startswith("#")]
    widths = sorted([lengths[index] for index in body] or lengths)
    width = widths[len(widths) * 2 // 3]
    # A header may start with "#", unless the table has a header of its own below the comments.
    skips_comments = separator == " " or width == 1 or _has_plain_header(rows, body, lengths, width)
    for start, row in enumerate(rows):
        is_comment = start not in body and (lengths[start] < width or skips_comments)
        if not is_comment and lengths[start] >= _get_min_header_length(rows, start, width):
            lacks_corner = len(row) == width - 1 and start + 1 < len(rows)  # R's header of row names
            return [""] * lacks_corner + row, separator, lines.prepend("".join(head[start + 1 :]))
    raise InputError(f"{file_name}: the file holds only comments.")


def _count_cells(row: list[str]) -> int:
    return next((len(row) - n for n, cell in enumerate(reversed(row)) if cell), 0)


def _has_plain_header(rows: list[list[str]], body: list[int], lengths: list[int], width: int) -> bool:
    """Whether the first row below the comments is a header: several full rows of metadata precede it,
    or it alone has no digit in its first cell."""
    if len(body) < 3 or not body[0] or any(map(NUMBER.fullmatch, rows[body[0]])):
        return False
    first, *others = [bool(re.search(r"\d", rows[index][0])) for index in body]
    return sum(length >= width for length in lengths[: body[0]]) > 2 or (all(others) and not first)


def _get_min_header_length(rows: list[list[str]], start: int, width: int) -> int:
    """One cell above two columns is a title, unless numbers follow at once, or classes under one word."""
    if width != 2:
        return max(width - 1, 1)
    row, (first, *later) = rows[start], [cells[-1] for cells in rows[start + 1 :]] or [""]
    is_word = len(row) == 1 and " " not in row[0]
    return 1 if re.match(r"-?\d+([.,]|$)", first) or (is_word and first in later) else 2


def parse_table(
    file_name: str, first_row: list[str], separator: str, lines: Iterable[str], *, header: bool = True
) -> pd.DataFrame:
    """Parse the lines below `first_row` into a table of strings."""
    rows = [] if header else [first_row]
    for row in split_rows(lines, separator):
        cells = list(map(str.strip, row))
        if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if header and any(cells[len(first_row) :]):
            raise InputError(
                f"{file_name}: the row {format_items(cells, 4)} has {len(cells)} cells, but the header has "
                f"{len(first_row)}. Put quotes around cells that hold the separator."
            )
        rows.append(cells[: len(first_row)] if header else cells)
    width = max(map(len, [first_row, *rows]))
    rows = [row + [""] * (width - len(row)) for row in rows]
    table = pd.DataFrame(rows, columns=first_row if header else [""] * width, dtype=object)
    return table.loc[:, (table.columns != "") | (table.to_numpy() != "").any(axis=0)]

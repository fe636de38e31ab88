"""GEO's series matrix and GDS files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, filterfalse
from typing import NamedTuple

import numpy as np

from genesel._utils.errors import InputError, format_items
from genesel.knowledge.matching import PLATFORMS
from genesel.readers.grid import read_grid
from genesel.readers.matrix import Matrix
from genesel.readers.source import Lines
from genesel.readers.text import is_blank, split_line

_SAMPLE_FIELDS = ("characteristics", "title", "source_name", "description", "submission_date", "organism")


class Metadata(NamedTuple):
    """What precedes the table of values."""

    fields: dict[str, dict[str, str]]  # field -> sample -> value
    platform: str
    advice: str  # what to do if the table is empty


def is_series_matrix(first_line: str) -> bool:
    """Whether a file that starts with this line is a series matrix."""
    return first_line.lstrip('" ').lower().startswith(("!series_", "!sample_"))


def _read_entries(lines: Lines) -> dict[str, list[list[str]]]:
    """The cells of the lines before the table, by their key."""
    records: list[str] = []
    for line in lines:
        if line.lstrip('"').startswith("!series_matrix_table_begin"):
            break
        if line.lstrip('"').startswith("!") or not records:
            records.append(line.rstrip("\n"))
        else:  # a carriage return inside a cell
            records[-1] += " " + line.rstrip("\n")
    entries = defaultdict(list)
    for record in records:
        # GEO does not escape quotes inside a cell, so this is not CSV.
        key, *cells = (re.sub(r'^"(.*)"$', r"\1", cell.strip()).strip() for cell in record.split("\t"))
        entries[key].append(cells)
    return entries


def _parse_characteristics(cell: str) -> Iterator[tuple[str, str]]:
    """The keys and values of a cell such as "age: 61; stage: II" or "clinical: days: 913"."""
    for part in (
        re.split(r"[;,] *(?=[^:;,]+: )", cell) if ":" in cell.partition(";")[0].partition(",")[0] else [cell]
    ):
        key, colon, value = map(str.strip, part.partition(":"))
        yield (key, value) if colon else ("characteristics", part)
        if re.match(r"[^\W\d][^:]*: ", value):
            yield from _parse_characteristics(value)


def read_series_metadata(lines: Lines) -> Metadata:
    """Read the lines before the table. Characteristics are parsed by key, whichever line they are in."""
    entries = _read_entries(lines)
    ids, spellings = next(iter(entries["!Sample_geo_accession"]), []), dict[str, str]()
    fields: dict[str, dict[str, str]] = defaultdict(dict)
    for key, rows in entries.items():
        if not (name := key.removeprefix("!Sample_").removesuffix("_ch1")).startswith(_SAMPLE_FIELDS):
            continue
        has_keys, suffix = name.startswith("characteristics"), "_ch2" if name.endswith("_ch2") else ""
        for sample, cell in (pair for cells in rows for pair in zip(ids, cells, strict=False) if pair[1]):
            for field, value in (
                _parse_characteristics(cell) if has_keys else [(name.removesuffix(suffix), cell)]
            ):
                values = fields[spellings.setdefault((field + suffix).lower(), field + suffix)]
                values[sample] = "; ".join(filter(None, [values.get(sample), value]))
    files = format_items(chain(*entries["!Series_supplementary_file"]))
    advice = (
        f"The values are in the series' supplementary files: {files or 'see its page at GEO'}. "
        "Read that file, and pass this one as `labels=`."
    )
    return Metadata(fields, next(chain(*entries["!Sample_platform_id"]), ""), advice)


def read_series_matrix(file_name: str, lines: Lines) -> Matrix:
    """Read a series matrix."""
    return _read_values(file_name, lines, "!series_matrix_table_end", read_series_metadata(lines))


def read_gds(file_name: str, lines: Lines) -> Matrix:
    """Read a GDS file. Each type of subset becomes a sample annotation."""
    entities: list[dict[str, str]] = [{}]
    for line in lines:
        key, _, value = map(str.strip, line.partition("="))
        if key == "!dataset_table_begin":
            break
        if key in ("^SERIES", "^SAMPLE", "!platform_table_begin"):
            raise InputError(
                f"{file_name}: this SOFT file is not a GDS data set. Read a series from its series matrix "
                "file, and pass a platform's file as `annotation=`."
            )
        if key.startswith("^"):
            entities.append({})
        entities[-1][key] = value
    fields: dict[str, dict[str, str]] = defaultdict(dict)
    for subset in entities:
        for sample in filter(None, map(str.strip, subset.get("!subset_sample_id", "").split(","))):
            fields[subset.get("!subset_type", "subset")][sample] = subset.get("!subset_description", "")
    entries = {key: value for entity in entities for key, value in entity.items()}
    metadata = Metadata(fields, entries.get("!dataset_platform", ""), "Download it again.")
    matrix = _read_values(file_name, lines, "!dataset_table_end", metadata)
    matrix.species = entries.get("!dataset_platform_organism") or entries.get("!dataset_sample_organism")
    return matrix


def _iter_body(file_name: str, lines: Lines, end_marker: str, metadata: Metadata) -> Iterator[str]:
    is_empty = True
    for block in lines.iter_blocks():
        rows, marker, _ = block.partition(end_marker) if "!" in block else (block, "", "")
        is_empty &= is_blank(rows)
        if marker and is_empty:
            raise InputError(f"{file_name}: its table of values is empty. {metadata.advice}")
        yield rows[: rows.rfind("\n") + 1]
        if marker:
            return
    raise InputError(f"{file_name}: the file is truncated: {end_marker} is missing.")


def _read_values(file_name: str, lines: Lines, end_marker: str, metadata: Metadata) -> Matrix:
    header = split_line(next(filterfalse(is_blank, lines), ""), "\t")
    is_sample = np.array([name.startswith("GSM") for name in header])
    if is_sample[0] or not is_sample.any():
        raise InputError(f"{file_name}: it has no table of values with GSM ids. {metadata.advice}")
    grid = read_grid(
        file_name,
        _iter_body(file_name, lines, end_marker, metadata),
        header,
        "\t",
        np.flatnonzero(~is_sample).tolist(),
    )
    row_mask = np.array(grid.text_columns[0], object) != ""
    text = {header[n]: np.array(cells, object)[row_mask].tolist() for n, cells in grid.text_columns.items()}
    ids = [name for name in header if name.startswith("GSM")]
    matrix = Matrix.from_parts(
        grid.pop_values(row_mask, is_sample, transposed=True),
        ids,
        text.pop(header[0]),
        [(field, [values.get(sample, "") for sample in ids]) for field, values in metadata.fields.items()],
        [("gene" if name == "IDENTIFIER" else name, cells) for name, cells in text.items()],
        grid.notes,
    )
    matrix.platform = metadata.platform if metadata.platform in PLATFORMS else None
    return matrix

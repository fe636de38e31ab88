"""Tables as TSV and HTML, in which users' text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping
from html import escape
from numbers import Number

import numpy as np
import pandas as pd

# A spreadsheet would evaluate these. A signed number or a lone sign is harmless.
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?!(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?%?\Z|\Z))")


def escape_formula(text: str) -> str:
    """Return `text` on one line, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    text = text if text.isprintable() else re.sub(r"[\t\r\n]+", " ", text)
    return f"'{text}" if _FORMULA.match(text) else text


def to_tsv(frame: pd.DataFrame) -> str:
    """Format a table as TSV: four significant digits, missing values empty, the index only if named."""
    frame = _flatten_labels(frame)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(escape_formula, frame.columns))
    writer.writerows(zip(*(_format_tsv_column(column) for _, column in frame.items()), strict=True))
    return text.getvalue()


def export_tsv(frame: pd.DataFrame) -> list[bytes]:
    """The content of a table's file."""
    return [to_tsv(frame).encode()]


def to_html(frame: pd.DataFrame, links: Mapping[str, str]) -> str:
    """Format a table as HTML. `links` maps a column to the column of its URLs, which is not displayed."""
    frame = _flatten_labels(frame)
    header, columns = [], []
    for name, column in frame.items():
        if name in links.values() and name not in links:
            continue
        cells = [escape(cell) for cell in _format_column(column)]
        max_length = max(map(len, cells), default=0)
        if name in links:
            cells = [_format_link(cell, url) for cell, url in zip(cells, frame[links[name]], strict=True)]
        is_numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        css_class = "n" if is_numeric else "longer" if max_length > 150 else "long" if max_length > 30 else ""
        style = f' class="{css_class}"' if css_class else ""
        header.append(f"<th{style}>{escape(name.replace('_', ' ') if name.islower() else name)}</th>")
        columns.append([f"<td{style}>{cell}</td>" for cell in cells])
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
    return f"<table><thead><tr>{''.join(header)}</tr></thead><tbody>{body}</tbody></table>"


def _flatten_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """Move a named index into the columns, and make each column label one string."""
    has_named_index = any(name is not None and name not in frame.columns for name in frame.index.names)
    frame = frame.reset_index(drop=not has_named_index, allow_duplicates=True)
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame]
    return frame.set_axis(names, axis="columns")


def _format_tsv_column(column: pd.Series) -> Iterable[object]:
    if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "biuf":
        return map(_format_value, column.tolist())
    return map(_format_float, column.tolist()) if column.dtype.kind == "f" else column.tolist()


def _format_float(value: float) -> str:
    # Adding 0.0 turns -0.0 into 0.0.
    return "" if value != value else f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return escape_formula(value)
    if isinstance(value, float | np.floating):
        return _format_float(float(value))
    if value is None or value is pd.NA:
        return ""
    return str(value) if isinstance(value, Number) else escape_formula(str(value))


def _format_column(column: pd.Series) -> list[str]:
    """Format a column's cells with the same decimals; small numbers keep two digits."""
    values = column.tolist()
    floats = [abs(value) for value in values if isinstance(value, float) and math.isfinite(value)]
    max_value = max(floats, default=0)
    max_decimals = 3 if max_value < 10 else 2 if max_value <= 100 else 1
    # A column that is already rounded gets no trailing zeros, which would claim more precision.
    decimals = next(
        (n for n in range(max_decimals) if all(round(value, n) == value for value in floats)), max_decimals
    )

    return [_format_cell(value, decimals) for value in values]


def _format_cell(value: object, decimals: int) -> str:
    if pd.isna(value) is True:
        return ""
    if not isinstance(value, float):
        return ("no", "yes")[value] if isinstance(value, bool) else str(value)
    return f"{value:.2g}" if 0 < abs(value) < 10.0 ** (1 - decimals) else f"{value + 0.0:.{decimals}f}"


def _format_link(html: str, url: object) -> str:
    is_http = isinstance(url, str) and url.startswith(("https://", "http://"))
    return f'<a href="{escape(str(url))}">{html}</a>' if is_http and html else html

"""Cells as people type them, to typed columns: missing values, numbers, dates and categories."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from genesel._utils.errors import InputError, format_items

# In a matrix or a gene list. An annotation has more spellings, but may have the class "None".
MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none", "filtered", "?", "-", "--", "---", ".")
MISSING_ANNOTATION = re.compile(
    r"|#?n[/.]?a\.?|<na>|nan|null|\?|'?-+|\.|\[.*\]|unknown|missing"
    r"|not[ _](available|applicable|evaluated|reported|known|specified|performed)"
)
MAX_CATEGORIES = 8  # a column with more distinct numbers is a measurement
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}([{}]\d{{3}})+"
# A bound, a number and a unit, as in ">89" or "12.5 months".
_QUANTITY = re.compile(r"(?:[<>≤≥]=? ?)?([+\-\u2212]?[\d.,' ]*\d(?:e[+-]?\d+)?)\+? ?((?:[^\W\d_]|[%/])*)")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?/\d{2,4}|\d\d?[.-]\d\d?[.-]\d{4})([ t].*)?"
    r"|[a-z]{3} \d\d? \d{4}|\d\d?-[a-z]{3}-\d{2,4}|(19|20)\d\d(0\d|1[0-2])[0-3]\d"
)
_DAYS_BY_UNIT = {"day": 1, "week": 7, "month": 30.4375, "year": 365.25}


def normalize_text(text: str) -> str:
    """Remove differences of case, spacing, Unicode form and a final period, and write 1.0 as 1."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if text[-2:-1].isalpha():
        return text.removesuffix(".")
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


def format_cells(values: pd.Series | pd.Index) -> list[str]:
    """Convert values to text, with "" for a missing value and 1 for 1.0."""
    return [
        "" if is_missing else str(cell).removesuffix(".0" if isinstance(cell, float) else "").strip()
        for cell, is_missing in zip(values.tolist(), values.isna().tolist(), strict=True)
    ]


def find_missing(cells: pd.Series) -> pd.Series:
    """A mask of the cells that are empty or spell a missing value. Beside "+", "-" is a value."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna()
    texts = {cell: normalize_text(str(cell)) for cell in set(cells.tolist())}
    values = {"-"} if "+" in texts else set()
    missing = [
        cell for cell, text in texts.items() if MISSING_ANNOTATION.fullmatch(text) and text not in values
    ]
    return cells.isna() | cells.isin(missing)


def unify_spellings(cells: pd.Series) -> pd.Series:
    """Give cells that differ only in case or spacing their most frequent spelling."""
    counts = Counter(cells.tolist())
    spellings = {normalize_text(cell): cell for cell in sorted(counts, key=lambda cell: (counts[cell], cell))}
    mapping = {cell: unicodedata.normalize("NFC", spellings[normalize_text(cell)]) for cell in counts}
    return cells if list(mapping) == list(mapping.values()) else cells.map(mapping)


def parse_column(cells: pd.Series) -> pd.Series:
    """Floats, dates, or else categories in one spelling. A missing value is NaN, and nothing is refused."""
    if cells.dtype.kind in "fiu" and not cells.astype(float).min() > 1e7:  # 20170228 may be a date
        return cells.astype(float)
    if cells.dtype.kind in "mM":
        return cells if cells.dtype.kind == "M" else cells / pd.Timedelta(days=1)
    texts = pd.Series(format_cells(cells), cells.index, object, cells.name).mask(find_missing(cells))
    levels = {text: normalize_text(text) for text in set(texts.dropna())}
    if levels and all(map(_DATE.fullmatch, levels.values())):
        is_day_first = any(re.match(r"(1[3-9]|[23]\d)\D|\d\d?\.", level) for level in levels)
        return pd.to_datetime(texts, errors="coerce", format="mixed", dayfirst=is_day_first, utc=True)
    has_codes = isinstance(cells.dtype, pd.CategoricalDtype) or any(re.match(r"0\d", text) for text in levels)
    with suppress(InputError):
        if not has_codes and all(map(_QUANTITY.fullmatch, levels.values())):
            return parse_numbers(texts, "")
    return unify_spellings(texts.dropna()).reindex(texts.index)


def parse_numbers(cells: pd.Series, name: str, *, strict: bool = True) -> pd.Series:
    """Numbers in any notation, in the commonest unit. Other text is refused or, unless `strict`, infinite."""
    if cells.dtype.kind in "fium":
        return cells / pd.Timedelta(days=1) if cells.dtype.kind == "m" else cells.astype(float)
    is_missing = find_missing(cells).to_numpy()
    matches = [_QUANTITY.fullmatch(normalize_text(text)) for text in format_cells(cells)]
    numbers = pa.array([match[1] if match else "" for match in matches], pa.string())
    units = [match[2].removesuffix("s") if match else "" for match in matches]
    unit = max(sorted(set(units)), key=lambda unit: (unit != "", units.count(unit)))
    factors = {other: days / _DAYS_BY_UNIT.get(unit, np.nan) for other, days in _DAYS_BY_UNIT.items()}
    factors |= {"": 1, unit: 1 if 2 * units.count(unit) >= np.sum(~is_missing) or unit in factors else np.nan}
    values = NumberParser(name, ",").parse_text(numbers)[0] * [factors.get(unit, np.nan) for unit in units]
    is_invalid = np.isnan(values) & ~is_missing
    if strict and is_invalid.any():
        examples = format_items(
            f"{str(cell)!r} (sample {index})" for index, cell in cells[is_invalid].items()
        )
        raise InputError(
            f"{name} must hold numbers in one unit, not {examples}. Correct or clear these cells."
        )
    return pd.Series(np.where(is_invalid, np.inf, values), cells.index, name=cells.name)


class NumberParser:
    """Parses one file's or column's numbers. The first unambiguous ones determine the decimal mark."""

    def __init__(self, source_name: str, separator: str) -> None:
        self.source_name, self.separator = source_name, separator
        self.decimal_mark: str | None = None

    def parse_text(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Parse cells in any notation. Returns the values, and a mask of the cells that hold other text."""
        encoded = pc.dictionary_encode(cells)
        text = pc.replace_substring(pc.utf8_lower(encoded.dictionary), "\N{MINUS SIGN}", "-")
        is_missing = np.asarray(pc.is_in(text, pa.array(MISSING_VALUES)))
        self.decimal_mark = self.decimal_mark or self._detect_decimal_mark(text)
        marks = "' \xa0\u202f\u2019" + {",": ".", ".": ",", None: ""}[self.decimal_mark]
        is_grouped = pc.match_substring_regex(text, f"^{_GROUPED.format(marks)}([.,]\\d*)?$")
        if pc.any(is_grouped).as_py():
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, f"[{marks}]", ""), text)
        if self.decimal_mark == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "x"), ",", ".")
        is_number, codes = pc.match_substring_regex(text, _NUMBER), np.asarray(encoded.indices)
        values = np.asarray(pc.if_else(is_number, text, "nan").cast(pa.float64()))
        return values[codes], ~(np.asarray(is_number) | is_missing)[codes]

    def _detect_decimal_mark(self, text: pa.Array) -> str | None:
        def find_cells(pattern: str) -> list[str]:
            return text.filter(pc.match_substring_regex(text, f"^{pattern}$"))[:300].to_pylist()

        def count_decimals(cells: list[str], mark: str) -> int:
            return sum(not re.fullmatch(_GROUPED.format(mark), cell) for cell in cells)

        commas = find_cells(r"[+-]?[\d.' \x{a0}\x{202f}]*,\d+(e[+-]?\d+)?")
        points = find_cells(r"[+-]?[\d,' \x{a0}\x{202f}]*\.\d+(e[+-]?\d+)?")
        comma_votes = count_decimals(commas, ",") + len(find_cells(r"-?\d+(\.\d{3}){2,}"))
        point_votes = count_decimals(points, ".") + len(find_cells(r"-?\d+(,\d{3}){2,}"))
        if comma_votes or point_votes:
            return "," if comma_votes > point_votes else "."
        # Only forms such as 1,234 or 1.234 remain. Beside integers, the mark may group thousands.
        marked = commas or points
        may_be_grouped = commas or len(points) >= {";": 1, ",": 10}.get(self.separator, 3)
        if may_be_grouped and len(find_cells(r"-?[1-9]\d{0,2}")) > len(marked) / 20:
            raise InputError(
                f"{self.source_name}: {marked[0]} may have a decimal mark or a thousands separator. "
                "Save the numbers with decimal points and without thousands separators."
            )
        return "," if commas else None

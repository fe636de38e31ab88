"""Each sample's subject, from the annotation or the pattern that the user names."""

import re
from typing import Literal

import pandas as pd

from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel.readers.labels import find_missing_cells


def extract_groups(
    cells: pd.Series, pattern: str | None, strata: pd.Series, notes: list[str]
) -> pd.Series | Literal["none"] | None:
    """Extract the subjects from `cells`. If none repeats, returns None, so that `Study` infers them."""
    is_missing = find_missing_cells(cells)
    subjects = cells[~is_missing] if pattern is None else _apply_pattern(cells[~is_missing], pattern)
    if subjects.duplicated().any():
        if is_missing.any():
            notes.append(
                make_sample_note("Samples without a patient, each taken as its own", cells.index[is_missing])
            )
        return subjects.reindex(cells.index).where(~is_missing, "sample " + cells.index.to_series())
    if pattern is None and cells.name == cells.index.name:
        return "none"
    is_empty = cells == ""
    is_sparse = is_empty.mean() > 0.1 and is_empty.groupby(strata).nunique().max() > 1  # not just controls
    if len(subjects) and is_sparse:
        raise InputError(
            f"{cells.name!r} is empty for {format_items(cells.index[is_empty])}, and no value repeats. Does "
            "an empty cell mean the patient above it? Fill in every row, with NA for no patient. If all "
            "samples are independent, pass `group='none'`."
        )
    advice = "If only a part names the patient, capture it, as `group_pattern='(.+)[AB]$'` does for 03-212A."
    notes.append(
        make_sample_note(f"No two samples share a value of {cells.name!r}", sorted(subjects), 6, advice)
    )
    return None


def _apply_pattern(cells: pd.Series, pattern: str) -> pd.Series:
    try:
        matches = list(map(re.compile(pattern).search, cells))
    except re.error as error:
        raise InputError(f"`group_pattern={pattern!r}` is not a regular expression: {error}.") from error
    parts = pd.Series([m and m[min(1, m.re.groups)] for m in matches], cells.index, object, cells.name)
    if len(unmatched := cells[~parts.astype(bool)]):
        raise InputError(f"`group_pattern={pattern!r}` matches nothing in {format_items(unmatched)}.")
    return parts

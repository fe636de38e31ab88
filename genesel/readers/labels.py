"""From the samples' annotations to an outcome, subjects and batches."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from genesel._utils.columns import (
    MISSING_ANNOTATION,
    find_missing,
    normalize_text,
    unify_spellings,
)
from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel.design.factors import SUBJECT_HEADING
from genesel.outcomes.classification import MIN_CLASS_SIZE
from genesel.readers.headings import SAMPLE_FIELDS

# These are a class where they are one of two, or are named.
_AMBIGUOUS_LABELS = ("na", "null", "-")


def _format_counts(cells: pd.Series) -> str:
    counts = Counter(filter(None, cells.tolist()))
    return format_items(f"{name[:60]} ({count})" for name, count in counts.most_common())


def get_column(samples: pd.DataFrame, name: str, argument: str) -> pd.Series:
    """Get the annotation, or the sample ids, that `argument` names, in any case."""
    table = samples.reset_index(allow_duplicates=True).set_axis(samples.index)
    indices = [n for n, heading in enumerate(table) if heading == name]
    indices = indices or [
        n for n, heading in enumerate(table) if normalize_text(heading) == normalize_text(name)
    ]
    if not indices:
        raise InputError(
            f"`{argument}={name!r}` is not among the sample annotations: {format_items(table, 30)}."
        )
    first, *others = [table.iloc[:, n] for n in indices]
    if any(list(map(normalize_text, other)) != list(map(normalize_text, first)) for other in others):
        raise InputError(f"`{argument}={name!r}` names {len(indices)} annotations that disagree. Rename one.")
    return unify_spellings(first)


def find_label_column(
    sheet: pd.DataFrame, samples: pd.DataFrame, excluded: Collection[str], positive: str | None
) -> pd.Series:
    """Find the sheet's only column that can hold the classes, or raise an error that lists the candidates."""
    if sheet.shape[1] == 1:
        return unify_spellings(sheet.iloc[:, 0])
    columns = [
        cells
        for cells in _list_candidates(sheet)
        if (cells.nunique() > 1 or normalize_text(cells.name) in SAMPLE_FIELDS)
        and normalize_text(cells.name) not in excluded
        and not (re.match(SUBJECT_HEADING, cells.name) and cells.nunique() > 2)
        and (positive is None or normalize_text(positive) in set(map(normalize_text, cells)))
    ]
    if len(columns) == 1:
        return columns[0]
    others = "For another outcome, pass `time=` and `event=`, or `continuous=`."
    if not (
        columns := sorted(_list_candidates(samples), key=lambda cells: (cells.nunique() < 2, cells.nunique()))
    ):
        raise InputError(f"No classes were found. Pass a sample sheet or a CLS file as `labels=`. {others}")
    choices = "".join(f"\n  `label={cells.name!r}`: {_format_counts(cells)}" for cells in columns[:30])
    raise InputError(
        f"Name the annotation that holds the classes, or pass a sample sheet as `labels=`. {others}{choices}"
    )


def _list_candidates(samples: pd.DataFrame) -> list[pd.Series]:
    """The annotations in which enough samples share a value."""
    columns = [unify_spellings(cells) for _, cells in samples.items()]
    return [c for c in columns if max(Counter(filter(None, c)).values(), default=0) >= MIN_CLASS_SIZE]


def select_classes(
    labels: pd.Series, positive: str | None, negative: str | None, notes: list[str]
) -> tuple[pd.Series, tuple[str, str] | None]:
    """Return the labels of the samples that take part, and the two classes if the caller chose them."""
    names = {normalize_text(name): name for name in sorted(set(labels) - {""})}
    summary = f"{labels.name!r} holds {_format_counts(labels) or 'nothing'}."

    def get_class(name: str | None, argument: str) -> str | None:
        if name is not None and normalize_text(name) not in names:
            raise InputError(f"Unknown class `{argument}={name!r}`. {summary}")
        return None if name is None else names[normalize_text(name)]

    positive, negative = get_class(positive, "positive"), get_class(negative, "negative")
    # "-" beside "+", and "null" beside a wild type, are classes.
    meant = (positive, negative, "+" in names and "-", "wt" in names and names.get("null"))
    classes = [name for key, name in names.items() if not MISSING_ANNOTATION.fullmatch(key) or name in meant]
    if len(classes) < 2:
        classes += [name for key, name in names.items() if key in _AMBIGUOUS_LABELS and name not in classes]
    if len(classes) < 2 or (positive is not None and positive == negative):
        raise InputError(
            f"Two different classes are needed. {summary} Check `label=`, `positive=` and `negative=`."
        )
    mapping, sides = {name: name for name in classes}, None
    if positive is not None or negative is not None:
        rest = [name for name in classes if name not in (positive, negative)]
        rest_name = rest[0] if len(rest) == 1 else "rest"
        sides = (negative or rest_name, positive or rest_name)
        mapping = {name: name for name in (negative, positive) if name}
        if len(mapping) == 1:
            mapping |= dict.fromkeys(rest, rest_name)
            if len(rest) > 1:
                notes.append(f"The rest are {_format_counts(labels[labels.isin(rest)])}.")
    for name in sorted(set(labels.tolist()) - mapping.keys()):
        statement = f"Samples left out, labelled {name or 'with nothing'}"
        notes.append(make_sample_note(statement, labels.index[labels == name]))
    return labels.map(mapping).dropna(), sides


def drop_missing_outcomes(columns: Sequence[pd.Series], notes: list[str]) -> list[pd.Series]:
    """Drop the samples for which any of the outcome's columns is missing."""
    is_missing = np.any([find_missing(cells) for cells in columns], axis=0)
    names = " or ".join(repr(cells.name) for cells in columns)
    if is_missing.all():
        raise InputError(f"Every sample lacks {names}.")
    if is_missing.any():
        notes.append(make_sample_note(f"Samples left out, without {names}", columns[0].index[is_missing]))
    return [cells[~is_missing] for cells in columns]


def check_batch(cells: pd.Series) -> pd.Series:
    """Return a batch column, or raise `InputError` if a sample has no batch."""
    if len(empty := cells.index[cells == ""]):
        raise InputError(f"`batch={cells.name!r}` is empty for the samples {format_items(empty)}.")
    return cells


def extract_groups(
    cells: pd.Series, pattern: str | None, strata: pd.Series, notes: list[str]
) -> pd.Series | Literal["none"] | None:
    """Extract the subjects from `cells`. If none repeats, returns None, so that `Study` infers them."""
    is_missing = find_missing(cells)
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

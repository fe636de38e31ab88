"""From the samples' annotations to an outcome, subjects and batches."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from genesel._utils.columns import (
    find_missing,
    normalize_text,
    parse_column,
    unify_spellings,
)
from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel.design.factors import SUBJECT_HEADING
from genesel.outcomes.classification import MIN_CLASS_SIZE
from genesel.outcomes.survival import Survival, parse_events
from genesel.readers.headings import SAMPLE_FIELDS

# These are a class where they are one of two, or are named.
_AMBIGUOUS_LABELS = ("na", "null", "-")
MAX_LOSS_CHI_SQUARE = 15  # p = 0.0001, for a missing time against the event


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
    sheet: pd.DataFrame, samples: pd.DataFrame, excluded: Collection[str], positive: Sequence[str]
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
        and set(map(normalize_text, positive)) <= set(map(normalize_text, cells))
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
    labels: pd.Series, positive: Sequence[str], negative: str | None, notes: list[str]
) -> tuple[pd.Series, tuple[str, str] | None]:
    """Return the labels of the samples that take part, and the two classes if the caller chose them."""
    positives = [find_level(labels, name, "positive") for name in positive]
    negatives = [find_level(labels, name, "negative") for name in [negative] if name is not None]
    classes = _list_classes(labels, positives + negatives)
    if len(classes) < 2 or set(positives) & set(negatives):
        raise InputError(
            f"Two different classes are needed. {labels.name!r} holds {_format_counts(labels) or 'nothing'}. "
            "Words such as missing and unknown are no class, unless `positive=` or `negative=` names them. "
            "Check these and `label=`."
        )
    mapping, sides = dict(zip(classes, classes, strict=True)), None
    if positives or negatives:
        mapping, sides = _merge_classes(classes, negatives, positives)
        if "rest" in sides:
            notes.append(f"The rest are {_format_counts(labels[labels.map(mapping) == 'rest'])}.")
    for name in sorted(set(labels.tolist()) - mapping.keys()):
        statement = f"Samples left out, labelled {name}" if name else "Samples left out, without a label"
        notes.append(make_sample_note(statement, labels.index[labels == name]))
    return labels.map(mapping).dropna(), sides


def find_level(cells: pd.Series, name: str, argument: str) -> str:
    """The value of `cells` that `argument` names, in any spelling."""
    levels = {normalize_text(cell): cell for cell in set(cells) - {""}}
    if normalize_text(name) not in levels:
        raise InputError(
            f"Unknown value `{argument}={name!r}`. {cells.name!r} holds {_format_counts(cells)}."
        )
    return levels[normalize_text(name)]


def _list_classes(labels: pd.Series, named: list[str]) -> list[str]:
    """The labels that are not missing values. One such as NA is a class if it is named, or one of two."""
    names = sorted(set(labels) - {""})
    is_class = ~find_missing(pd.Series(names, dtype=object)).to_numpy()
    is_class |= [name in named or (name == "null" and "wt" in map(str.lower, names)) for name in names]
    if is_class.sum() < 2:
        is_class |= [normalize_text(name) in _AMBIGUOUS_LABELS for name in names]
    return list(compress(names, is_class))


def _merge_classes(classes: list[str], *chosen: list[str]) -> tuple[dict[str, str], tuple[str, str]]:
    """Each label's side, and the names of the negative and the positive side. One not chosen is the rest."""
    rest = [name for name in classes if name not in chosen[0] + chosen[1]]
    negative, positive = (" + ".join(side) or (rest[0] if len(rest) == 1 else "rest") for side in chosen)
    return dict.fromkeys(chosen[0] or rest, negative) | dict.fromkeys(chosen[1] or rest, positive), (
        negative,
        positive,
    )


def read_survival(
    times: list[pd.Series],
    events: pd.Series,
    positive: Sequence[str],
    samples: pd.DataFrame,
    notes: list[str],
) -> Survival:
    """Of several time columns, an event takes the one that the censored lack, and the censored the other."""
    has_time = ~np.all([find_missing(cells) for cells in times], axis=0)
    is_known = ~find_missing(events).to_numpy()
    is_event = np.zeros(len(events), dtype=bool)
    is_event[is_known] = parse_events(events[is_known], list(positive) or None)
    if np.sum(has_time & ~is_known) > MIN_CLASS_SIZE and not np.ptp(is_event[is_known].astype(int)):
        raise InputError(
            f"{events.name!r} has one value, and is otherwise empty. Fill in 0 for the censored."
        )
    _check_loss(has_time[is_known], is_event[is_known], times, samples[is_known])
    times = sorted(times, key=lambda cells: find_missing(cells)[~is_event].mean())
    table = pd.concat([cells.mask(find_missing(cells)) for cells in times], axis=1)
    merged = table.ffill(axis=1).iloc[:, -1].where(is_event, table.bfill(axis=1).iloc[:, 0])
    name = times[0].name if len(times) == 1 else "Time"
    time, _ = drop_missing_outcomes([merged.rename(name), events], notes)
    return Survival(time, pd.Series(is_event, events.index)[time.index])


def _check_loss(
    has_time: np.ndarray, is_event: np.ndarray, times: list[pd.Series], samples: pd.DataFrame
) -> None:
    """Refuse to drop the samples without a time if that follows the event, which would bias every result."""
    if has_time.all() or not has_time.any() or np.all(is_event == is_event[0]):
        return
    if len(is_event) * np.corrcoef(has_time, is_event)[0, 1] ** 2 > MAX_LOSS_CHI_SQUARE:
        numbers = pd.DataFrame({name: parse_column(cells) for name, cells in samples.items()}).select_dtypes(
            float
        )
        shares = numbers[~has_time].notna().mean()
        filled = (2 * shares - numbers[has_time].notna().mean())[shares > 0.8].nlargest(3).index.map(repr)
        raise InputError(
            f"{times[0].name!r} is missing for {np.sum(~has_time & is_event)} of {is_event.sum()} events and "
            f"{np.sum(~has_time & ~is_event)} of {np.sum(~is_event)} censored samples, so dropping them "
            "would bias the result. Add the column with their times to `time=`: perhaps "
            f"{format_items(filled) or 'one that the sheet lacks'}."
        )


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
    cells: pd.Series, pattern: str | None, notes: list[str]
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
    advice = "If only a part names the patient, capture it, as `group_pattern='(.+)[AB]$'` does for 03-212A."
    notes.append(
        make_sample_note(f"No two samples share a value of {cells.name!r}", sorted(subjects), 6, advice)
    )
    return None


def check_subject_column(cells: pd.Series, strata: pd.Series) -> None:
    """Refuse a subject column that may be filled only in each subject's first row, as in a merged cell."""
    is_empty, known = (cells == "").to_numpy(), cells[~find_missing(cells)]
    is_mixed = pd.Series(is_empty).groupby(strata.to_numpy()).nunique().max() > 1  # not just the controls
    if is_empty.mean() > 0.3 and is_mixed and known.is_unique:
        raise InputError(
            f"{cells.name!r} is empty for {format_items(cells.index[is_empty])}, and no value repeats. Does "
            "an empty cell mean the patient above it? Fill in every row, with NA for no patient. If all "
            "samples are independent, pass `group='none'`."
        )


def _apply_pattern(cells: pd.Series, pattern: str) -> pd.Series:
    try:
        matches = list(map(re.compile(pattern).search, cells))
    except re.error as error:
        raise InputError(f"`group_pattern={pattern!r}` is not a regular expression: {error}.") from error
    parts = pd.Series([m and m[min(1, m.re.groups)] for m in matches], cells.index, object, cells.name)
    if len(unmatched := cells[~parts.astype(bool)]):
        raise InputError(f"`group_pattern={pattern!r}` matches nothing in {format_items(unmatched)}.")
    return parts

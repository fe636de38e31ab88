"""Sample sheets, and their join to a matrix by sample id."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from itertools import chain, filterfalse
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from genesel._utils.columns import MISSING_ANNOTATION, format_cells, normalize_text
from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel._utils.resources import PathLike
from genesel.design.factors import SUBJECT_HEADING
from genesel.readers.geo import is_series_matrix, read_series_metadata
from genesel.readers.headings import (
    IDS,
    MEASURE_AFFIX,
    choose_measure,
    is_auxiliary_measure,
    is_row_number_heading,
    normalize_heading,
)
from genesel.readers.matrix import Matrix
from genesel.readers.source import Source
from genesel.readers.text import NUMBER, find_header, is_blank, parse_table

type Labels = PathLike | pd.Series | pd.DataFrame
type Columns = list[list[str]]  # a sheet's cells by column, with the first row, which may be data
type _AffixGroups = dict[
    tuple[str, str], dict[int, str]
]  # the keys by name index, for each prefix and suffix

_ALIGNMENT_FILE = re.compile(
    r"(?:.*[/\\])?(.+?)(?:[._]?(?:aligned|sorted).*)?\.(?:bam|sam|cram|cel)(?:\.gz)?"
)
_COLUMN_NUMBER = re.compile(r"^\[\d+\] ")  # as in "[3] S03.Quantity"
_TOKEN_START = re.compile(r"(?<![^\W_])[^\W_]")
_TOKEN_END = re.compile(r"[^\W_](?![^\W_])|\d(?=[a-z])")
# A suffix that numbers a subject's samples, such as "-01A" or "_rep2", as opposed to a measure's name.
_SAMPLE_SUFFIX = re.compile(r"[._]*([a-z]*\d.*|[a-z]{1,2}(\..*)?)?")


class JoinedSheet(NamedTuple):
    """A sheet's row for each sample of the matrix."""

    annotations: pd.DataFrame
    conflicts: dict[str, list[str]]  # for a column, the samples whose rows disagree on it
    subject_ids: Collection[str] = ()  # the sheet's ids, if each stands for several possible samples


class _IdMatch(NamedTuple):
    keys: dict[int, list[str]]  # the sheet's ids by sample index
    unmatched: list[str]  # matrix ids that could be samples
    measure: str = ""  # the prefix and suffix that the matched columns share
    is_by_subject: bool = False

    @classmethod
    def from_keys(cls, keys: dict[int, str], ids: list[str], *, is_by_subject: bool = False) -> Self:
        unmatched = [name for index, name in enumerate(ids) if index not in keys]
        return cls({index: [keys[index]] for index in sorted(keys)}, unmatched, "", is_by_subject)


def read_sheet(labels: Labels) -> Columns:
    """Read a sample sheet, or the metadata of a GEO series matrix, as text."""
    if not isinstance(labels, pd.Series | pd.DataFrame):
        source = Source(labels)
        if source.suffix == ".parquet":
            return read_sheet(source.read_parquet())
        lines = source.read_lines()
        first_line = next(filterfalse(is_blank, lines), "")
        lines = lines.prepend(first_line)
        if is_series_matrix(first_line):
            return read_sheet(pd.DataFrame(read_series_metadata(lines).fields).rename_axis("geo_accession"))
        table = parse_table(source.name, *find_header(source.name, lines), header=False)
        return _drop_group_headings(table.to_numpy().T.tolist())
    frame = labels.to_frame(labels.name or "class") if isinstance(labels, pd.Series) else labels
    return [
        [str(name), *format_cells(cells)] for name, cells in frame.reset_index(allow_duplicates=True).items()
    ]


def _drop_group_headings(columns: Columns) -> Columns:
    """Drop a first row that only groups the headings below it."""
    if len(columns[0]) < 3 or len({cells[0] for cells in columns}) == len(columns):
        return columns
    is_header = len({cells[1] for cells in columns}) == len(columns)
    is_header &= not any(cells[1] in cells[2:] for cells in columns)
    return [cells[1:] for cells in columns] if is_header else columns


def _list_id_columns(columns: Columns) -> list[int]:
    """The columns that are varied enough to hold ids: first those that say so, and numbers last."""
    counts = [len(set(cells)) for cells in columns]
    named = [_is_sample_heading(cells[0]) for cells in columns]
    varied = [n for n, count in enumerate(counts) if 2 * count > max(counts) or (count > 6 and named[n])]
    return sorted(varied, key=lambda n: (not named[n], all(map(NUMBER.fullmatch, columns[n][1:]))))


def list_possible_ids(columns: Columns) -> set[str]:
    """The cells that may be sample ids."""
    return {cell for n in _list_id_columns(columns) for cell in columns[n][1:]} - {""}


def join_sheet(
    columns: Columns, matrix: Matrix, layer: str | None, *, shared_samples: bool = False
) -> JoinedSheet:
    """Join a sheet to the matrix by sample id. Samples that the sheet does not list are dropped."""
    columns, key, match = _orient_sheet(columns, matrix.values.index.tolist(), layer)
    matched_keys, keys = set(chain(*match.keys.values())), columns[key]
    has_header = keys[0] not in matched_keys or keys.count(keys[0]) == 2 * keys.count(keys[-1])
    names = [cells[0] if cells[0] and has_header else f"column {n + 1}" for n, cells in enumerate(columns)]
    table = pd.DataFrame(np.array(columns, dtype=object).T[int(has_header) :], columns=names, dtype=object)
    is_filled = (table.to_numpy() != "").sum(axis=1) > 1  # a footer is not a sample, nor is a repeated header
    unused = [
        name
        for name in dict.fromkeys(table.iloc[is_filled, key])
        if name not in {"", keys[0]} and name not in matched_keys
    ]
    _check_match(match, keys, unused, is_first=key == 0, shared_samples=shared_samples)
    _select_samples(matrix, match, unused)
    table, conflicts = _merge_rows(table, key, list(match.keys.values()))
    if not match.is_by_subject:
        others = np.arange(len(names)) != key
        return JoinedSheet(table.loc[:, others].set_axis(matrix.values.index.rename(names[key])), conflicts)
    names[key] = names[key] if re.match(SUBJECT_HEADING, names[key]) else "patient id"
    table = table.set_axis(names, axis=1).set_axis(matrix.values.index.rename("sample"))
    return JoinedSheet(table, conflicts, matched_keys)


def _orient_sheet(columns: Columns, ids: list[str], layer: str | None) -> tuple[Columns, int, _IdMatch]:
    """The sheet with a row for each sample, its column of ids, and their match."""
    key, match = _find_key_column(columns, ids, layer)
    if len(match.keys) <= 2 < len(columns):
        rows = [list(row) for row in zip(*columns, strict=True)]
        row_key, row_match = _find_key_column(rows, ids, layer)
        if len(row_match.keys) > 2:
            return rows, row_key, row_match
    return columns, key, match


def _check_match(
    match: _IdMatch, keys: list[str], unused: list[str], *, is_first: bool, shared_samples: bool
) -> None:
    # Numbers in a column such as "grade" match numbered samples by accident.
    is_reliable = is_first or _is_sample_heading(keys[0]) or not all(map(NUMBER.fullmatch, keys[1:]))
    can_continue = bool(match.keys) and is_reliable
    if match.unmatched and (not can_continue or (unused and not shared_samples)):
        total = len(match.keys) + len(match.unmatched)
        message = (
            f"The labels lack {len(match.unmatched)} of the matrix's {total} samples: "
            f"{format_items(match.unmatched)}."
        )
        message += f" Their own unmatched ids are {format_items(unused)}." if unused else ""
        advice = (
            f"Correct the ids, or pass `shared_samples=True` to use the {len(match.keys)} shared samples."
        )
        raise InputError(f"{message} {advice if can_continue else 'Samples are joined by id.'}")


def _merge_rows(
    table: pd.DataFrame, key: int, keys: list[list[str]]
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """One row for each list of `keys`, and for each column the ids whose rows disagree."""
    cells, conflicts = table.to_numpy(), defaultdict(list)
    rows_by_key = table.groupby(cells[:, key]).indices
    row_lists = [np.concatenate([rows_by_key[name] for name in names]) for names in keys]
    merged = cells[[rows[0] for rows in row_lists]]
    for index, rows in enumerate(row_lists):
        for column in np.flatnonzero((cells[rows] != cells[rows[0]]).any(axis=0)) if len(rows) > 1 else ():
            distinct = {normalize_text(cell): cell for cell in cells[rows, column]}
            known = [cell for text, cell in distinct.items() if not MISSING_ANNOTATION.fullmatch(text)]
            merged[index, column] = "; ".join(known)
            if len(known) > 1:
                conflicts[table.columns[column]].append(keys[index][0])
    return pd.DataFrame(merged, columns=table.columns, dtype=object), conflicts


def _select_samples(matrix: Matrix, match: _IdMatch, unused: list[str]) -> None:
    ids = matrix.values.index.tolist()
    if omitted := dict.fromkeys(name for index, name in enumerate(ids) if index not in match.keys):
        matrix.notes.append(make_sample_note("Not in the labels, and so left out", omitted))
    if unused:
        matrix.notes.append(make_sample_note("Samples that have labels but are not in the matrix", unused))
    if respelled := [
        f"{key} as {ids[index]}" for index, (key, *_) in match.keys.items() if key != ids[index]
    ]:
        matrix.notes.append(
            make_sample_note("Sample ids in the labels were read as in the matrix", respelled, 3)
        )
    matrix.keep_samples(list(match.keys))
    if match.measure:
        matrix.rename_samples([keys[0] for keys in match.keys.values()])
        matrix.layer = match.measure


def select_measure(matrix: Matrix, layer: str | None) -> None:
    """Without a sheet, keep the columns whose names begin or end with `layer`, and remove that part."""
    affix = next(filter(None, map(MEASURE_AFFIX.search, matrix.values.index)), [""])
    if measure := layer or affix[0]:
        pattern = re.compile(rf"(?i)^{re.escape(measure)}[\W_]+|[\W_]+{re.escape(measure)}$")
        names = (_COLUMN_NUMBER.sub("", name) for name in matrix.values.index)
        if ids := {index: pattern.sub("", name) for index, name in enumerate(names) if pattern.search(name)}:
            matrix.keep_samples(list(ids))
            matrix.rename_samples(list(ids.values()))
            matrix.layer = measure


def _is_sample_heading(heading: str) -> bool:
    return normalize_heading(heading).startswith("sample")


def _find_key_column(columns: Columns, ids: list[str], layer: str | None) -> tuple[int, _IdMatch]:
    """Find the column whose cells equal the sample ids, or else lie inside them, or else contain them."""
    key, keys = _match_whole_ids(columns, ids)
    match = _IdMatch.from_keys(keys, ids)
    if not match.unmatched or (layer is None and 2 * len(keys) > min(len(ids), len(columns[key]))):
        return key, match
    candidates = [
        n
        for n in _list_id_columns(columns)
        if not is_row_number_heading(columns[n][0]) or not NUMBER.fullmatch(columns[n][-1])
    ]
    for n in candidates:
        if found := _match_affixed_ids(columns[n], ids, layer) or _match_contained_ids(columns[n], ids):
            return n, found
    return key if keys else next(iter(candidates), 0), match


def _match_whole_ids(columns: Columns, ids: list[str]) -> tuple[int, dict[int, str]]:
    """The column with most of the ids. Numeric ids also match row numbers and run orders, by accident."""
    normalizers: list[Callable] = [str, cache(_convert_to_r_name), cache(_strip_file_name)]
    matches = [_match_sample_ids(cells, ids, normalizers) for cells in columns]
    if (best_count := max(map(len, matches))) < min(len(ids), len(columns[0]) - 1):
        normalizers.append(cache(_split_tokens))
        loose = [_match_sample_ids(cells, ids, normalizers) for cells in columns]
        matches = loose if max(map(len, loose)) > best_count else matches
    likely = [n for n, keys in enumerate(matches) if 2 * len(keys) > min(len(ids), len(columns[n]))]
    named = [n for n in likely if _is_sample_heading(columns[n][0])]
    key = max(named or range(len(columns)), key=lambda n: len(matches[n]))
    if len(matches[key]) == len(ids):
        for other in named or likely:
            _check_key_columns(columns[key], columns[other], is_complete=len(matches[other]) == len(ids))
    return key, matches[key]


def _check_key_columns(chosen: list[str], other: list[str], *, is_complete: bool) -> None:
    may_be_ids = is_complete or (is_row_number_heading(chosen[0]) and len(set(other)) == len(other))
    if (
        may_be_ids
        and other is not chosen
        and [*map(_strip_file_name, chosen[1:])] != [*map(_strip_file_name, other[1:])]
    ):
        raise InputError(
            f"The labels' columns {chosen[0]!r} and {other[0]!r} could both hold the "
            "sample ids, and they disagree. Name the right one, and no other, 'sample'."
        )


def _match_sample_ids(keys: list[str], ids: list[str], normalizers: Iterable[Callable]) -> dict[int, str]:
    """Match ids exactly, and the remaining ones apart from case, punctuation, a path or leading zeros."""
    matches: dict[int, str] = {}
    for normalize in normalizers:
        free_keys = {*keys} - {*matches.values(), ""}
        free_ids = {index: normalize(name) for index, name in enumerate(ids) if index not in matches}
        spellings = {normalize(key): key for key in sorted(free_keys)} if free_ids else {}
        counts = Counter([*map(normalize, free_keys), *free_ids.values()]) if spellings else Counter()
        for index, name in free_ids.items():
            if name in spellings and (normalize is str or counts[name] == 2):
                matches[index] = spellings[name]
    return dict(sorted(matches.items()))


def _find_affixes(keys: list[str], names: list[str]) -> _AffixGroups:
    """Find the key inside each name."""
    spellings = {_replace_punctuation(key.lower()): key for key in keys if key}
    groups: _AffixGroups = defaultdict(dict)
    for index, name in enumerate(names):
        text = _replace_punctuation(name.lower())
        starts = [match.start() for match in _TOKEN_START.finditer(text)]
        ends = [match.end() for match in _TOKEN_END.finditer(text)]
        if spans := [(start, end) for start in starts for end in ends if text[start:end] in spellings]:
            start, end = max(spans, key=lambda span: (span[0] == 0, span[1] - span[0]))
            groups[_COLUMN_NUMBER.sub("", name[:start]), name[end:]][index] = spellings[text[start:end]]
    return groups


def _match_affixed_ids(keys: list[str], ids: list[str], layer: str | None) -> _IdMatch | None:
    """Match ids inside longer names: a measure's columns ("LFQ intensity S01") or a subject's samples."""
    is_heading = not re.search(r"\d", keys[0]) and IDS.fullmatch(normalize_heading(keys[0]))
    keys = keys[bool(is_heading) :]
    groups = _find_affixes(keys, ids)
    matches = {index: key for group in groups.values() for index, key in group.items()}
    key_count = len(set(matches.values()))
    if key_count < 2 or 2 * key_count < min(len(set(keys) - {""}) - 1, len(ids) / 10):
        return None
    if layer is None and _has_sample_suffixes(groups):
        return _IdMatch.from_keys(matches, ids, is_by_subject=True)
    if layer is None and key_count == len(matches) and len(groups) > 1:  # as in GSM123_S01.CEL
        return _IdMatch.from_keys(matches, ids)
    return _match_measure(groups, ids, layer)


def _has_sample_suffixes(groups: _AffixGroups) -> bool:
    prefixes, suffixes = map(set, zip(*groups, strict=True))
    texts = (_replace_punctuation(suffix.lower()) for suffix in suffixes)
    are_samples = all(_SAMPLE_SUFFIX.fullmatch(text) and not is_auxiliary_measure(text) for text in texts)
    return len(prefixes) == 1 and any(suffixes) and are_samples


def _match_measure(groups: _AffixGroups, ids: list[str], layer: str | None) -> _IdMatch:
    largest = max(map(len, groups.values()))
    affixes = {
        " ".join(filter(None, (part.strip(" ._-:") for part in pair))): pair
        for pair, group in groups.items()
        if 2 * len(group) > largest
    }
    measure = next(iter(affixes)) if len(affixes) == 1 and layer is None else choose_measure(affixes, layer)
    prefix, suffix = affixes[measure]
    match = _IdMatch.from_keys(groups[prefix, suffix], ids)
    pattern = re.compile(rf"(\[\d+\] )?{re.escape(prefix)}.*{re.escape(suffix)}")
    unmatched = list(filter(pattern.fullmatch, match.unmatched)) if measure else []
    return match._replace(unmatched=unmatched, measure=measure)


def _match_contained_ids(keys: list[str], ids: list[str]) -> _IdMatch | None:
    """Match each id to the longer keys that contain it, such as "S01_R1.fastq.gz" or a barcode's vials."""
    distinct, found = list(dict.fromkeys(keys)), defaultdict(list)
    for group in _find_affixes(ids, distinct).values():
        for index, name in group.items():
            found[name].append(distinct[index])
    if 2 * len(found) <= len(ids) or all(map(NUMBER.fullmatch, ids)):
        return None
    matches = {index: found[name] for index, name in enumerate(ids) if name in found}
    return _IdMatch(matches, [name for name in ids if name not in found])


def _split_tokens(sample: str) -> tuple[str, ...]:
    """The words and numbers of an id. Spreadsheets drop leading zeros."""
    return tuple(token.lstrip("0") for token in re.findall(r"\d+|[^\W\d_]+", _strip_file_name(sample)))


def _replace_punctuation(text: str) -> str:
    return re.sub(r"\W", ".", text)


def _convert_to_r_name(sample: str) -> str:
    return re.sub(r"^x(?=\d)", "", _replace_punctuation(normalize_text(sample)))


def _strip_file_name(sample: str) -> str:
    return _convert_to_r_name(
        file[1] if (file := _ALIGNMENT_FILE.fullmatch(normalize_text(sample))) else sample
    )


def annotate_samples(ids: pd.Index, labels: Labels) -> pd.DataFrame:
    """The sheet's row for each of `ids`, none of which may be absent."""
    if isinstance(labels, pd.DataFrame) and labels.index.is_unique and ids.isin(labels.index).all():
        return labels.loc[ids]
    rows = pd.DataFrame({"row": range(len(ids))}, ids.astype(str))
    matrix = Matrix(rows, rows[[]])
    annotations = join_sheet(read_sheet(labels), matrix, None, shared_samples=True).annotations
    if len(unlisted := ids.delete(matrix.values["row"])):
        raise InputError(f"The sheet of covariates lacks the samples {format_items(unlisted)}.")
    return annotations.set_axis(ids)

"""Sample sheets, and their join to a matrix by sample id."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.columns import format_cells, normalize_text
from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel._utils.resources import PathLike
from genesel.readers.geo import is_series_matrix, read_series_metadata
from genesel.readers.headings import (
    IDS,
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


class _IdMatch(NamedTuple):
    keys: dict[int, str]  # the sheet's id by sample index
    unmatched: list[str]  # matrix ids that could be samples
    measure: str = ""  # the prefix and suffix that the matched columns share
    is_by_subject: bool = False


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


def list_possible_ids(columns: Columns) -> set[str]:
    """The cells of the columns that are varied enough to hold sample ids."""
    most = max(len(set(cells)) for cells in columns)
    varied = [c for c in columns if 2 * len(set(c)) > most or (len(set(c)) > 6 and _is_sample_heading(c[0]))]
    return {cell for cells in varied for cell in cells[1:]} - {""}


def join_sheet(columns: Columns, matrix: Matrix, layer: str | None) -> JoinedSheet:
    """Join a sheet to the matrix by sample id. Samples that the sheet does not list are dropped."""
    ids = matrix.values.index.tolist()
    id_set = set(ids)
    if len(id_set & {cells[0] for cells in columns}) > max(2, *(len(id_set & set(c)) for c in columns)):
        columns = [list(row) for row in zip(*columns, strict=True)]  # a column for each sample
    key, match = _find_key_column(columns, ids, layer)
    matched_keys, keys = set(match.keys.values()), columns[key]
    has_header = keys[0] not in matched_keys or keys.count(keys[0]) == 2 * keys.count(keys[-1])
    names = [cells[0] if cells[0] and has_header else f"column {n + 1}" for n, cells in enumerate(columns)]
    rows_by_key = defaultdict(list)
    for row in list(zip(*columns, strict=True))[int(has_header) :]:
        rows_by_key[row[key]].append(row)
    known = {*matched_keys, "", keys[0]}  # a repeated header or a footer is not a sample
    unused = [
        name
        for name, rows in rows_by_key.items()
        if name not in known and any(row.count("") < len(row) - 1 for row in rows)
    ]
    # Numbers in a column such as "grade" match numbered samples by accident.
    is_reliable = key == 0 or _is_sample_heading(keys[0]) or not all(map(NUMBER.fullmatch, matched_keys))
    if match.unmatched and (unused or not matched_keys or not is_reliable):
        raise InputError(
            f"The labels lack {len(match.unmatched)} of the matrix's "
            f"{len(match.keys) + len(match.unmatched)} samples: {format_items(match.unmatched)}. "
            + (f"Their own unmatched ids are {format_items(unused)}. " if unused else "")
            + "Samples are joined by id. To leave one out, list it with an empty label."
        )
    _select_samples(matrix, match, unused)
    conflicts = defaultdict(list)
    table = np.empty((len(match.keys), len(columns)), object)
    for position, name in enumerate(match.keys.values()):
        table[position] = rows_by_key[name][0]
        for n, cells in enumerate(zip(*rows_by_key[name], strict=True)) if len(rows_by_key[name]) > 1 else ():
            distinct = {normalize_text(cell): cell for cell in cells if cell}
            table[position, n] = "; ".join(distinct.values())
            if len(distinct) > 1:
                conflicts[names[n]].append(name)
    index = matrix.values.index.rename("sample" if match.is_by_subject else names[key])
    if match.is_by_subject:
        names[key] = "patient id"
    kept = [n for n in range(len(columns)) if n != key or match.is_by_subject]
    return JoinedSheet(pd.DataFrame(table[:, kept], index, [names[n] for n in kept], dtype=object), conflicts)


def _select_samples(matrix: Matrix, match: _IdMatch, unused: list[str]) -> None:
    ids = matrix.values.index.tolist()
    if omitted := dict.fromkeys(name for index, name in enumerate(ids) if index not in match.keys):
        matrix.notes.append(make_sample_note("Not in the labels, and so left out", omitted))
    if unused:
        matrix.notes.append(make_sample_note("Samples that have labels but are not in the matrix", unused))
    if respelled := [f"{key} as {ids[index]}" for index, key in match.keys.items() if key != ids[index]]:
        matrix.notes.append(
            make_sample_note("Sample ids in the labels were read as in the matrix", respelled, 3)
        )
    matrix.keep_samples(list(match.keys))
    if match.measure:
        matrix.rename_samples(list(match.keys.values()))
        matrix.layer = match.measure


def select_measure(matrix: Matrix, layer: str) -> None:
    """Without a sheet, keep the columns whose names begin or end with `layer`, and remove that part."""
    pattern = re.compile(rf"(?i)^{re.escape(layer)}[\W_]+|[\W_]+{re.escape(layer)}$")
    ids = {
        index: pattern.sub("", name) for index, name in enumerate(matrix.values.index) if pattern.search(name)
    }
    if ids:
        matrix.keep_samples(list(ids))
        matrix.rename_samples(list(ids.values()))
        matrix.layer = layer


def _is_sample_heading(heading: str) -> bool:
    return normalize_heading(heading).startswith("sample")


def _find_key_column(columns: Columns, ids: list[str], layer: str | None) -> tuple[int, _IdMatch]:
    """Find the column with the sample ids. Numeric ids also match row numbers and run orders, by accident."""
    normalizers: list[Callable] = [str, cache(_convert_to_r_name), cache(_strip_file_name)]
    matches = [_match_sample_ids(cells, ids, normalizers) for cells in columns]
    if (most := max(map(len, matches))) < min(len(ids), len(columns[0]) - 1):
        normalizers.append(cache(_split_tokens))
        loose = [_match_sample_ids(cells, ids, normalizers) for cells in columns]
        matches = loose if max(map(len, loose)) > most else matches
    likely = [n for n, keys in enumerate(matches) if 2 * len(keys) > min(len(ids), len(columns[n]))]
    named = [n for n in likely if _is_sample_heading(columns[n][0])]
    key = max(named or range(len(columns)), key=lambda n: len(matches[n]))
    for other in (named or likely) if len(matches[key]) == len(ids) else ():
        is_unique = len(set(columns[other])) == len(columns[other])
        may_be_ids = len(matches[other]) == len(ids) or (is_row_number_heading(columns[key][0]) and is_unique)
        spellings = [list(map(normalizers[2], columns[n][1:])) for n in (key, other)]
        if may_be_ids and spellings[0] != spellings[1]:
            raise InputError(
                f"The labels' columns {columns[key][0]!r} and {columns[other][0]!r} could both hold the "
                "sample ids, and they disagree. Name the right one, and no other, 'sample'."
            )
    match = _IdMatch(matches[key], [name for index, name in enumerate(ids) if index not in matches[key]])
    if match.unmatched and (layer is not None or key not in likely):
        # Prefixes and suffixes are tried only on a column that is evidently one of ids.
        candidates = [n for n, cells in enumerate(columns) if _is_sample_heading(cells[0])]
        candidates += [n for n, cells in enumerate(columns) if not all(map(NUMBER.fullmatch, cells[1:]))][:1]
        for n in [*candidates, *([] if is_row_number_heading(columns[0][0]) else [0])]:
            if affixed := _match_affixed_ids(columns[n], ids, layer):
                return n, affixed
            if layer is None and not match.keys and (contained := _match_contained_ids(columns[n], ids)):
                return n, contained
        key = key if match.keys else next(iter(candidates), 0)
    return key, match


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


def _find_affixes(keys: list[str], names: list[str]) -> dict[tuple[str, str], dict[int, str]]:
    """Find the key inside each name. Returns the keys by name index, grouped by prefix and suffix."""
    spellings = {_replace_punctuation(key.lower()): key for key in keys if key}
    groups: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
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
    matches = dict(sorted(item for group in groups.values() for item in group.items()))
    key_count = len(set(matches.values()))
    if key_count < 2 or 2 * key_count < min(len(set(keys) - {""}) - 1, len(ids) / 10):
        return None
    unmatched = [name for index, name in enumerate(ids) if index not in matches]
    suffixes = {_replace_punctuation(suffix.lower()) for _, suffix in groups}
    is_one_prefix = len({prefix for prefix, _ in groups}) == 1
    are_samples = all(_SAMPLE_SUFFIX.fullmatch(text) and not is_auxiliary_measure(text) for text in suffixes)
    if layer is None and is_one_prefix and any(suffixes) and are_samples:
        return _IdMatch(matches, unmatched, is_by_subject=True)
    if layer is None and key_count == len(matches) and len(groups) > 1:  # as in GSM123_S01.CEL
        return _IdMatch(matches, unmatched)
    largest = max(map(len, groups.values()))
    affixes = {
        " ".join(filter(None, (part.strip(" ._-:") for part in pair))): pair
        for pair, group in groups.items()
        if 2 * len(group) > largest
    }
    measure = next(iter(affixes)) if len(affixes) == 1 and layer is None else choose_measure(affixes, layer)
    prefix, suffix = affixes[measure]
    unmatched = [
        name
        for name in unmatched
        if _COLUMN_NUMBER.sub("", name).startswith(prefix) and name.endswith(suffix)
    ]
    return _IdMatch(groups[prefix, suffix], unmatched, measure)


def _match_contained_ids(keys: list[str], ids: list[str]) -> _IdMatch | None:
    """Match each id to the one longer key that contains it, such as "S01_R1.fastq.gz"."""
    distinct = list(dict.fromkeys(keys))
    groups = _find_affixes(ids, distinct)
    pairs = [(name, distinct[index]) for group in groups.values() for index, name in group.items()]
    if len(pairs) != len(ids) or len(key_by_id := dict(pairs)) != len(ids) or all(map(NUMBER.fullmatch, ids)):
        return None
    return _IdMatch({index: key_by_id[name] for index, name in enumerate(ids)}, [])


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
    annotations = join_sheet(read_sheet(labels), matrix, None).annotations
    if len(unlisted := ids.delete(matrix.values["row"])):
        raise InputError(f"The sheet of covariates lacks the samples {format_items(unlisted)}.")
    return annotations.set_axis(ids)

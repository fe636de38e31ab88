"""Detect a source's format, parse it, and apply the rules that hold for all formats."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import filterfalse
from operator import attrgetter
from pathlib import Path
from typing import Protocol, cast, get_args, runtime_checkable

import numpy as np
import pandas as pd

from genesel._utils.columns import format_cells
from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import PathLike
from genesel.readers.annotation import find_gene_column, read_annotation
from genesel.readers.arff import read_arff
from genesel.readers.features import FeatureRule, drop_controls, is_symbol, list_clinical_names
from genesel.readers.genepattern import read_gct, read_res
from genesel.readers.geo import is_series_matrix, read_gds, read_series_matrix
from genesel.readers.grid import build_number_error, find_names, match_pattern
from genesel.readers.headings import PREFERRED_MEASURE, choose_measure, normalize_heading
from genesel.readers.long_tables import check_wide_format, pivot_table, read_long_text
from genesel.readers.matrix import Fields, Hints, Matrix, Orientation, build_frame
from genesel.readers.source import Source, check_value_count
from genesel.readers.table import read_frame, read_plain_table
from genesel.readers.text import is_blank


@runtime_checkable
class AnnDataLike(Protocol):
    """The attributes that identify an `anndata.AnnData`, so that its library need not be imported."""

    obs: pd.DataFrame
    var: pd.DataFrame
    layers: Mapping[str | None, object]
    uns: Mapping[str, Mapping]


def read_anndata(data: AnnDataLike, layer: str | None) -> Matrix:
    """Read an AnnData object."""

    def get_element(path: str) -> object:
        if path.startswith("layers/"):
            return data.layers[path.removeprefix("layers/")]
        return attrgetter(path.replace("/", "."))(data)

    layers = [name for name in data.layers if name is not None]
    has_raw = getattr(data, "raw", None) is not None
    is_natural_log = "log1p" in data.uns and not data.uns["log1p"].get("base")
    return _read_layer("AnnData", get_element, layers, layer, has_raw=has_raw, is_natural_log=is_natural_log)


def read_h5ad(source: Source, layer: str | None) -> Matrix:
    """Read one layer of an h5ad file, with `obs` and `var`."""
    try:
        import h5py
        from anndata.io import read_elem
    except ImportError as error:
        raise InputError(
            f"{source.name}: reading h5ad needs anndata. Install genesel with its `h5ad` extra."
        ) from error
    try:
        with h5py.File(io.BytesIO(source.read_bytes()) if source.opener else source.path) as file:
            layers = list(file.get("layers", ()))
            is_natural_log = "uns/log1p" in file and not cast(dict, read_elem(file["uns/log1p"])).get("base")
            flags = {"has_raw": "raw/X" in file, "is_natural_log": is_natural_log}
            return _read_layer(source.name, lambda path: read_elem(file[path]), layers, layer, **flags)
    except (OSError, KeyError, AttributeError) as error:
        raise InputError(f"{source.name}: this is not an h5ad file with X, obs and var ({error}).") from error


def _read_layer(
    name: str,
    get_element: Callable,
    layers: list[str],
    layer: str | None,
    *,
    has_raw: bool,
    is_natural_log: bool,
) -> Matrix:
    paths = {"X": "X"} | ({"raw": "raw/X"} if has_raw else {}) | {key: f"layers/{key}" for key in layers}
    if (path := paths.get(layer or "X")) is None:
        raise InputError(f"{name}: unknown `layer={layer!r}`. Choose from: {format_items(paths)}.")
    obs, var = get_element("obs"), get_element("raw/var" if path == "raw/X" else "var")
    check_value_count(name, len(obs) * len(var))
    if (stored := get_element(path)) is None:
        raise InputError(f"{name}: X is empty. Pass `layer=` with one of: {format_items(layers)}.")
    stored = stored.to_memory() if hasattr(stored, "to_memory") else stored  # a backed sparse matrix
    values = stored.toarray() if hasattr(stored, "toarray") else np.array(stored, float, order="C")
    values = np.ascontiguousarray(values, float)
    matrix = Matrix.from_parts(
        values, format_cells(obs.index), format_cells(var.index), _format_fields(obs), _format_fields(var)
    )
    matrix.layer, matrix.unit = layer, "log1p" if is_natural_log else ""
    if layer is None and len(paths) > 1:
        others = list(paths)[1:]
        matrix.notes.append(
            f"The values are those of X. The data also hold {format_items(others)}: "
            f"choose one as in `layer={others[-1]!r}`."
        )
    return matrix


def _format_fields(frame: pd.DataFrame) -> Fields:
    return [(str(name), format_cells(cells)) for name, cells in frame.items()]


type MatrixSource = PathLike | pd.DataFrame | AnnDataLike

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|mrz|okt|dez"
_DATE = (
    rf"(?i)^(\d\d?[-/. ]+({_MONTHS})([-/. ]+\d+)?|({_MONTHS})[-/ ]\d\d"
    r"|\d{4}-\d\d-\d\d( 00:00:00)?|\d\d?[/.]\d\d?[/.]\d{2,4})$"
)
_UNREADABLE = {
    ".adat": "SomaScan's ADAT files cannot be read. Save the table as CSV, for example with SomaDataIO.",
    ".cls": "a CLS file holds labels, not values. Pass it as `labels=`.",
} | dict.fromkeys((".rda", ".rdata", ".rds"), "R files cannot be read. Save the matrix with write.csv().")


def parse_source(source: MatrixSource, hints: Hints) -> Matrix:
    """Parse a source of any format. The result may still hold columns that are no samples or features."""
    if hints.orientation not in (choices := get_args(Orientation.__value__)):
        raise InputError(
            f"Unknown `orientation={hints.orientation!r}`. Choose from: {format_items(choices)}."
        )
    if isinstance(source, pd.DataFrame):
        return pivot_table(Matrix.name, source, hints) or check_wide_format(
            read_frame(Matrix.name, source, hints), hints
        )
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        return (
            _read_directory(path, hints) if path.is_dir() or "*" in path.name else _read_file(source, hints)
        )
    if isinstance(source, AnnDataLike):
        return _override_layout(read_anndata(source, hints.layer), "genes-in-columns", hints)
    raise InputError(
        f"The matrix must be a path, a DataFrame or an AnnData, not {type(source).__name__}. "
        "For an array, use Study."
    )


def _read_file(path: PathLike, hints: Hints) -> Matrix:
    """A table whose columns are measures, such as TPM and NumReads, is one sample, named after its file."""
    source = Source(path)
    matrix = replace(_parse_file(source, hints), name=source.name)
    if any(PREFERRED_MEASURE.fullmatch(normalize_heading(name)) for name in matrix.values.index[:8]):
        matrix.layer = matrix.unit = choose_measure(matrix.values.index, hints.layer)
        matrix.keep_samples([matrix.values.index.get_loc(matrix.layer)])
        matrix.rename_samples([source.name.partition(".")[0]])
    return matrix


def _read_directory(path: Path, hints: Hints) -> Matrix:
    """One file for each sample: those that a pattern names, or the largest set with the same ending."""
    directory, pattern = (path, "**/*") if path.is_dir() else (path.parent, f"**/{path.name}")
    groups = defaultdict(list)
    for file in sorted(directory.glob(pattern)):
        parts = file.relative_to(directory).parts
        if (
            file.is_file()
            and not any(part.startswith(".") for part in parts)
            and file.resolve() != hints.sheet_path
        ):
            groups[len(parts), file.name.partition(".")[2]].append(file)
    if not groups:
        raise InputError(f"{path}: no files were found.")
    files = groups[max(groups, key=lambda key: (len(groups[key]), -key[0], groups[key][0].stat().st_size))]
    file_hints = replace(hints, orientation="genes-in-rows", sample_ids=set(), may_be_one_sample=True)
    first = _read_file(files[0], file_hints)
    check_value_count(path.name, len(files) * first.values.shape[1])
    values = np.empty((len(files), first.values.shape[1]))
    for row, file in enumerate(files):
        part = _read_file(file, file_hints) if row else first
        if len(part.values) > 1 or part.text_cells or not part.values.columns.equals(first.values.columns):
            raise InputError(
                f"{file.name} must have one column of numbers, and the same rows as {files[0].name}. "
                f"Choose the files with a pattern, such as '{directory.name}/*.tsv'."
            )
        values[row] = part.values.to_numpy()[0]
    index = pd.Index(_name_files([file.relative_to(directory).parts[0] for file in files]), name="sample")
    note = f"{len(files)} files, such as {files[0].name}, were read as one sample each."
    frame = pd.DataFrame(values, index, first.values.columns, copy=False)
    return replace(first, values=frame, samples=frame[[]], name=directory.name, notes=[*first.notes, note])


def _name_files(names: list[str]) -> list[str]:
    """The names without the ending that all share, such as ".counts" or "ReadsPerGene.out.tab"."""
    endings = (names[0][start:] for start in range(len(names[0]) + 1))
    shared = next(ending for ending in endings if all(name.endswith(ending) for name in names))
    ending = re.search(r"([._-]|[A-Z][a-z]).*|$", shared)[0]  # type: ignore[index]
    return [name.removesuffix(ending) or name for name in names]


def _parse_file(source: Source, hints: Hints) -> Matrix:
    name = source.name
    if source.suffix in _UNREADABLE:
        raise InputError(f"{name}: {_UNREADABLE[source.suffix]}")
    if source.suffix == ".h5ad":
        return _override_layout(read_h5ad(source, hints.layer), "genes-in-columns", hints)
    if source.suffix == ".parquet":
        return parse_source(source.read_parquet(), hints)
    lines = source.read_lines()
    first_line = next(filterfalse(is_blank, lines), "")
    start, lines = first_line.lstrip('" ').lower(), lines.prepend(first_line)
    if source.suffix == ".arff" or start.startswith("@relation"):
        return _override_layout(read_arff(name, lines, hints.fields), "genes-in-columns", hints)
    if is_series_matrix(first_line):
        read_format = read_series_matrix
    elif start.startswith("^"):
        read_format = read_gds
    elif source.suffix == ".gct" or re.match(r'#1\.[23][\s,;"]*$', start):
        read_format = read_gct
    elif source.suffix == ".res" and start:
        read_format = read_res
    else:
        matrix, lines = read_long_text(name, lines, hints)
        return matrix or check_wide_format(read_plain_table(name, lines, hints), hints)
    return _override_layout(read_format(name, lines), "genes-in-rows", hints)


def _override_layout(matrix: Matrix, standard: Orientation, hints: Hints) -> Matrix:
    """Apply `orientation` and `id_column` to a format that has a standard layout."""
    if hints.orientation not in ("auto", standard):
        matrix.values = matrix.values.T
        matrix.samples, matrix.feature_annotations = matrix.feature_annotations, matrix.samples
    if hints.id_column is None:
        return matrix
    samples, features = matrix.samples, matrix.feature_annotations
    if hints.id_column in features:
        matrix.values.columns = features.index = pd.Index(features[hints.id_column].tolist())
    elif hints.id_column in samples:
        matrix.values.index = samples.index = pd.Index(samples.pop(hints.id_column).tolist(), name="sample")
    else:
        raise InputError(
            f"`id_column={hints.id_column!r}` is not among the columns {format_items([*features, *samples])}."
        )
    return matrix


def finalize_matrix(matrix: Matrix, hints: Hints, annotation: PathLike | None, species: str | None) -> Matrix:
    """Keep only the features, attach their genes, and validate their values."""
    if "" in (ids := matrix.values.index):
        raise InputError(f"{matrix.name}: sample number {list(ids).index('') + 1} has values but no id.")
    names, table = matrix.values.columns, matrix.feature_annotations
    # Such as a gene that has an Entrez id but no symbol.
    if "" in names and (genes := find_gene_column(table.reset_index(drop=True))) is not None:
        matrix.values.columns = table.index = names.where(names != "", genes.tolist())
    if annotation is None:
        matrix.genes = find_gene_column(table)
    else:
        matrix.platform, matrix.genes = read_annotation(annotation, matrix.values.columns, matrix.notes)
    matrix.species = species or matrix.species or find_species(matrix.samples)
    drop_controls(matrix, hints.features)
    unnamed = np.flatnonzero(matrix.values.columns == "")
    matrix.drop_features(unnamed, f"{len(unnamed):,} features were left out")
    _move_annotations(matrix, hints, is_user_annotation=annotation is not None)
    _check_features(matrix)
    return matrix


def _check_features(matrix: Matrix) -> None:
    names = matrix.values.columns
    for sample, feature, text in matrix.text_cells:
        if feature in names and sample in matrix.values.index:
            location = (feature, sample) if matrix.has_genes_in_rows else (sample, feature)
            raise build_number_error(matrix.name, text, *location)
    if len(infinite := names[np.isinf(matrix.values.to_numpy()).any(axis=0)]):
        raise InputError(f"{matrix.name}: infinite values (the log of 0?) in {format_items(infinite)}.")
    name_lists = [names] if matrix.genes is None else [names, matrix.genes]
    if dates := [name for texts in name_lists for name in texts[match_pattern(texts, _DATE)]]:
        matrix.notes.append(
            f"These gene names look like dates: {format_items(dates)}. Spreadsheets do that to symbols "
            "such as SEPT2. They are kept as typed, and no gene is guessed for them."
        )
    if clinical := list_clinical_names(names):
        matrix.notes.append(
            f"Kept as features, since they lie among them: {format_items(clinical)}. "
            "If they are clinical values, move them to a sample sheet."
        )


def find_species(samples: pd.DataFrame) -> str | None:
    """The species that a sample annotation gives for all samples, if any."""
    for column in find_names(list(samples.columns), {"organism", "species"}):
        if len(names := set(samples.iloc[:, column]) - {""}) == 1:
            return names.pop()
    return None


def _move_annotations(matrix: Matrix, hints: Hints, *, is_user_annotation: bool) -> None:
    """Turn the columns that are not features, and those in `hints.fields`, into sample annotations."""
    names = matrix.values.columns.tolist()
    indices = FeatureRule(names, matrix.values.to_numpy()).find_annotations(
        set(names) if matrix.is_pivoted else hints.features
    )
    if matrix.genes is not None:  # a gene given for a name confirms that it is a feature
        genes = {n: matrix.genes.get(names[n], "") for n in indices}
        indices = [
            n
            for n, gene in genes.items()
            if not (gene if is_user_annotation else gene != names[n] and is_symbol(gene, aliases=True))
        ]
    indices = sorted({*indices, *find_names(names, hints.fields)})
    fields = {names[n]: format_cells(matrix.values.iloc[:, n]) for n in indices}
    positions = {sample: position for position, sample in enumerate(matrix.values.index)}
    for sample, feature, text in matrix.text_cells:
        if feature in fields and sample in positions:
            fields[feature][positions[sample]] = text
    matrix.samples = build_frame([*matrix.samples.items(), *fields.items()], matrix.values.index)
    matrix.drop_features(indices, "These are not features, and were read as sample annotations")

"""Detect a source's format, parse it, and apply the rules that hold for all formats."""

import io
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import filterfalse
from operator import attrgetter
from typing import Protocol, get_args, runtime_checkable

import numpy as np
import pandas as pd

from genesel._utils.columns import format_cells
from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import PathLike
from genesel.readers.annotation import find_gene_column, read_annotation
from genesel.readers.arff import read_arff
from genesel.readers.features import find_enclosed_features, find_non_features
from genesel.readers.genepattern import read_gct, read_res
from genesel.readers.geo import is_series_matrix, read_gds, read_series_matrix
from genesel.readers.grid import build_number_error, find_names, match_pattern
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


def read_anndata(data: AnnDataLike, layer: str | None) -> Matrix:
    """Read an AnnData object."""

    def get_element(path: str) -> object:
        if path.startswith("layers/"):
            return data.layers[path.removeprefix("layers/")]
        return attrgetter(path.replace("/", "."))(data)

    layers = [name for name in data.layers if name is not None]
    has_raw = getattr(data, "raw", None) is not None
    return _read_layer("AnnData", get_element, layers, layer, has_raw=has_raw)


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
            has_raw = "raw/X" in file
            return _read_layer(
                source.name, lambda path: read_elem(file[path]), layers, layer, has_raw=has_raw
            )
    except (OSError, KeyError, AttributeError) as error:
        raise InputError(f"{source.name}: this is not an h5ad file with X, obs and var ({error}).") from error


def _read_layer(
    name: str, get_element: Callable, layers: list[str], layer: str | None, *, has_raw: bool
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
    matrix.layer = layer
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
# ERCC and SIRV spike-ins, negative control probes, and a protein search's decoys and contaminants.
_CONTROL_NAMES = r"^(g?ERCC[-_.]\d{5}|SIRV\d|NegControl|NegPr(ob|b)|BLANK_\d|(REV|CON)__)"
_CONTROL_CLASSES = r"(?i)^(positive|negative|spikein|ligation|binding|purification)$"


def parse_source(source: MatrixSource, hints: Hints) -> Matrix:
    """Parse a source of any format. The result may still hold columns that are no samples or features."""
    if hints.orientation not in (choices := get_args(Orientation.__value__)):
        raise InputError(
            f"Unknown `orientation={hints.orientation!r}`. Choose from: {format_items(choices)}."
        )
    if isinstance(source, pd.DataFrame):
        return read_frame(Matrix.name, source, hints)
    if isinstance(source, str | os.PathLike):
        file = Source(source)
        return replace(_parse_file(file, hints), name=file.name)
    if isinstance(source, AnnDataLike):
        return _override_layout(read_anndata(source, hints.layer), "genes-in-columns", hints)
    raise InputError(
        f"The matrix must be a path, a DataFrame or an AnnData, not {type(source).__name__}. "
        "For an array, use Study."
    )


def _parse_file(source: Source, hints: Hints) -> Matrix:
    name = source.name
    match source.suffix:
        case ".h5ad":
            return _override_layout(read_h5ad(source, hints.layer), "genes-in-columns", hints)
        case ".parquet":
            return read_frame(name, source.read_parquet(), hints)
        case ".rda" | ".rdata" | ".rds":
            raise InputError(f"{name}: R files cannot be read. Save the matrix with write.csv().")
        case ".cls":
            raise InputError(f"{name}: a CLS file holds labels, not values. Pass it as `labels=`.")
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
        return read_plain_table(name, lines, hints)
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
    """Validate the samples, keep only the features, and attach their genes."""
    ids = matrix.values.index
    if "" in ids:
        raise InputError(f"{matrix.name}: sample number {list(ids).index('') + 1} has values but no id.")
    if ids.has_duplicates:
        repeated = format_items(ids[ids.duplicated()].unique())
        raise InputError(f"{matrix.name}: sample ids must be unique. Repeated: {repeated}.")
    if "" in (names := matrix.values.columns):  # such as a gene that has an Entrez id but no symbol
        genes = find_gene_column(matrix.feature_annotations.reset_index(drop=True))
        if genes is not None:
            matrix.values.columns = matrix.feature_annotations.index = names.where(
                names != "", genes.tolist()
            )
    if annotation is None:
        matrix.genes = find_gene_column(matrix.feature_annotations)
    else:
        matrix.platform, matrix.genes = read_annotation(annotation, matrix.values.columns, matrix.notes)
    matrix.species = species or matrix.species or find_species(matrix.samples)
    _apply_code_classes(matrix)
    if not (is_control := match_pattern(names := matrix.values.columns, _CONTROL_NAMES)).all():
        controls = [n for n in np.flatnonzero(is_control).tolist() if names[n] not in hints.features]
        matrix.drop_features(controls, "Spike-ins, control probes and decoys were left out")
    if len(unnamed := np.flatnonzero(matrix.values.columns == "")):
        matrix.drop_features(unnamed, f"{len(unnamed):,} features were left out")
    _move_non_features(matrix, hints, is_user_annotation=annotation is not None)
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
    return matrix


def find_species(samples: pd.DataFrame) -> str | None:
    """The species that a sample annotation gives for all samples, if any."""
    for column in find_names(list(samples.columns), {"organism", "species"}):
        if len(names := set(samples.iloc[:, column]) - {""}) == 1:
            return names.pop()
    return None


def _apply_code_classes(matrix: Matrix) -> None:
    """Apply an annotation that marks endogenous, housekeeping and spike-in probes, as NanoString's does."""
    for _, cells in matrix.feature_annotations.items():
        if any(cell.lower().startswith("endogenous") for cell in cells.iloc[:: 1 + len(cells) // 20]):
            matrix.housekeeping = cells.index[match_pattern(cells, "(?i)^housekeep")].tolist()
            controls = np.flatnonzero(match_pattern(cells, _CONTROL_CLASSES))
            matrix.drop_features(controls, "Spike-in controls were left out")
            return


def _move_non_features(matrix: Matrix, hints: Hints, *, is_user_annotation: bool) -> None:
    """Turn the columns that are not features, and those in `hints.fields`, into sample annotations."""
    names = matrix.values.columns.tolist()
    indices = find_non_features(names, matrix.values.to_numpy(), hints.features)
    if indices and matrix.genes is not None:  # a gene given for a name confirms that it is a feature
        from genesel.knowledge.genes import is_gene

        genes = matrix.genes.reindex([names[n] for n in indices], fill_value=None).tolist()
        is_confirmed = [
            isinstance(gene, str) and (is_user_annotation or (is_resolved and gene != names[n]))
            for n, gene, is_resolved in zip(indices, genes, is_gene(genes, aliases=True), strict=True)
        ]
        indices = [n for n, confirmed in zip(indices, is_confirmed, strict=True) if not confirmed]
    if not (indices := sorted({*indices, *find_names(names, hints.fields)})):
        return
    if enclosed := find_enclosed_features(names, indices):
        matrix.notes.append(
            f"These were kept as genes, but stand among sample annotations: {format_items(enclosed)}. "
            "If they are clinical values, move them to a sample sheet."
        )
    fields = {names[n]: format_cells(matrix.values.iloc[:, n]) for n in indices}
    positions = {sample: position for position, sample in enumerate(matrix.values.index)}
    for sample, feature, text in matrix.text_cells:
        if feature in fields and sample in positions:
            fields[feature][positions[sample]] = text
    matrix.samples = build_frame([*matrix.samples.items(), *fields.items()], matrix.values.index)
    matrix.drop_features(indices, "These are not features, and were read as sample annotations")

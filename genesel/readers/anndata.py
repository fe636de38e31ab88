"""AnnData objects and their h5ad files."""

import io
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, format_items
from genesel.readers.matrix import Fields, Matrix
from genesel.readers.source import Source, check_value_count
from genesel.readers.text import format_cells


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

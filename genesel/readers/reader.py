"""The entry points: a matrix alone, or with its outcome as a Study."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, format_items
from genesel._utils.frames import unique_ids
from genesel.options import OUTCOME_OPTIONS, ReadOptions, document_options
from genesel.outcomes import Continuous, Outcome, Survival
from genesel.preprocessing.recipe import Recipe
from genesel.readers import labels as columns
from genesel.readers.dataset_file import is_dataset_file, resolve_options
from genesel.readers.features import find_label_copies
from genesel.readers.formats import MatrixSource, finalize_matrix, find_species, parse_source
from genesel.readers.genepattern import read_cls
from genesel.readers.labels import extract_groups
from genesel.readers.matrix import Hints, Matrix, build_frame
from genesel.readers.sheet import (
    JoinedSheet,
    Labels,
    join_sheet,
    list_possible_ids,
    read_sheet,
    select_measure,
)
from genesel.readers.source import Source
from genesel.study import Study


@document_options
def read(path: MatrixSource, labels: Labels | None = None, **options: Any) -> Study:
    """Read expression values and their outcome. The study's `notes` say what was assumed or left out.

    Parameters
    ----------
    path : path, DataFrame or AnnData
        CSV, TSV, Excel (`book.xlsx#Sheet2` names a sheet), Parquet, GEO series matrix or GDS, GCT, RES, ARFF
        or h5ad, compressed or not. Or a YAML dataset file, whose keys the other arguments override.
    **options
    """
    source, settings, steps = resolve_options(path, {"labels": labels, **options})
    matrix, sheet = _read_annotated_matrix(source, settings)
    samples = pd.concat([sheet.annotations, matrix.samples], axis=1).rename_axis(sheet.annotations.index.name)
    outcome, outcome_columns, classes = _read_outcome(settings, sheet, samples, matrix.notes)
    matrix.keep_samples(samples.index.get_indexer(outcome_columns[0].index))
    samples = samples.loc[matrix.values.index]
    outcome_names = [cells.name for cells in outcome_columns]
    strata = outcome_columns[-1] if settings.continuous is None else pd.Series("", samples.index)
    copies = find_label_copies(matrix.values, pd.factorize(strata)[0])
    matrix.drop_features(copies, "Left out, since they only repeat the class")

    def get_column(name: str, argument: str) -> pd.Series:
        cells = _get_consistent_column(sheet, samples, name, argument)
        if cells.name in outcome_names:
            raise InputError(f"{cells.name!r} holds the outcome, so it cannot also be `{argument}=`.")
        return cells

    groups, batches = settings.group, "none" if settings.batch else None
    if groups != "none" and (groups or settings.group_pattern):
        subjects = samples.index.to_series() if groups is None else get_column(groups, "group")
        groups = extract_groups(subjects, settings.group_pattern, strata, matrix.notes)
    if batch_columns := [columns.check_batch(get_column(n, "batch")) for n in settings.batch if n != "none"]:
        batches = pd.concat(batch_columns, axis=1).squeeze(axis="columns")
    others = samples.loc[:, ~samples.columns.isin(outcome_names)]
    has_gene_source = settings.mygene or matrix.is_annotated or matrix.species
    study = Study(
        matrix.values,
        outcome,
        groups,
        batches=batches,
        covariates=pd.DataFrame({name: get_column(name, "covariates") for name in settings.covariates}),
        features=matrix.features(mygene=settings.mygene) if has_gene_source else None,
        samples=others.mask(others == "").set_axis(unique_ids(others.columns), axis=1),
        classes=classes,
        recipe=replace(_build_recipe(matrix, settings), **steps),
        name=Path(str(path)).stem if is_dataset_file(path) else matrix.name,
        notes=matrix.notes,
        copy=False,
    )
    if classes is None and len(study.classes) == 2:
        choice = f"{study.classes[1]} in {outcome_names[0]!r} was taken as the positive class"
        study.notes.append(f"{choice}; `positive=` changes that.")
    return study


def read_matrix(
    path: MatrixSource, *, known_features: Collection[str] = (), fields: Collection[str] = (), **options: Any
) -> Matrix:
    """Read expression values that need no outcome, as a `Matrix` with `values`, `samples` and `features()`.

    Parameters
    ----------
    path : path, DataFrame or AnnData
        Anything that `read` takes. One sample, or a few genes, are enough. A dataset file's sample sheet
        selects the samples and annotates them.
    known_features, fields : collection of str
        The expected feature ids or symbols, which identify a table's orientation and are never omitted; and
        the expected sample annotations.
    **options
        `annotation`, `orientation`, `id_column`, `layer` and `species`, as in `read`.
    """
    source, settings, _ = resolve_options(path, options)
    settings.covariates += tuple(fields)
    matrix, sheet = _read_annotated_matrix(source, settings, known_features)
    own = [(name, cells) for name, cells in matrix.samples.items() if name not in sheet.annotations]
    matrix.samples = build_frame([*sheet.annotations.items(), *own], matrix.values.index)
    return matrix


def _read_annotated_matrix(
    source: MatrixSource, options: ReadOptions, known_features: Collection[str] = ()
) -> tuple[Matrix, JoinedSheet]:
    """Read the matrix, and what `options.labels` says about each of its samples."""
    features = set(map(str, known_features)) - {""}
    hints = Hints(
        options.orientation,
        options.id_column,
        options.layer,
        features=features,
        fields=options.list_columns(),
    )
    labels, classes, sheet_columns = options.labels, None, None
    if not isinstance(labels, str | os.PathLike | pd.Series | pd.DataFrame | None):
        raise InputError("`labels=` takes a file, or a pandas Series or DataFrame indexed by sample id.")
    if isinstance(labels, str | os.PathLike) and Source(labels).suffix == ".cls":
        hints.sample_count = len(classes := read_cls(labels))
    elif labels is not None:
        sheet_columns = read_sheet(labels)
        hints.sample_ids, hints.sample_count = list_possible_ids(sheet_columns), len(sheet_columns[0]) - 1
    matrix = parse_source(source, hints)
    layer = options.layer if matrix.layer is None else None  # unless the parser has used it
    if sheet_columns is not None:
        sheet = join_sheet(sheet_columns, matrix, layer)
    else:
        if layer is not None:
            select_measure(matrix, layer)
        if classes is not None and len(classes) != len(matrix.values):
            raise InputError(
                f"{matrix.name} has {len(matrix.values)} samples, but the CLS file has {len(classes)} labels."
            )
        sheet = JoinedSheet(build_frame([("class", classes)] if classes else [], matrix.values.index), {})
    if layer is not None and matrix.layer is None:
        raise InputError(f"{matrix.name} has no layer or measure for `layer={layer!r}`.")
    matrix.species = matrix.species or find_species(sheet.annotations)
    return finalize_matrix(matrix, hints, options.annotation, options.species), sheet


def _get_consistent_column(sheet: JoinedSheet, samples: pd.DataFrame, name: str, argument: str) -> pd.Series:
    """Get an annotation, preferring the sheet's. A sample's rows in the sheet must agree on it."""
    table = sheet.annotations.loc[samples.index] if name in sheet.annotations else samples
    cells = columns.get_column(table, name, argument)
    if conflicts := sheet.conflicts.get(cells.name):
        raise InputError(
            f"The labels have rows that disagree on {cells.name!r} for the samples {format_items(conflicts)}."
        )
    return cells


def _read_outcome(
    options: ReadOptions, sheet: JoinedSheet, samples: pd.DataFrame, notes: list[str]
) -> tuple[Outcome | pd.Series, list[pd.Series], tuple[str, str] | None]:
    """Return the outcome, its columns for the samples that have one, and the classes that the user chose."""
    names = {key: getattr(options, key) for key in OUTCOME_OPTIONS}
    names = {key: name for key, name in names.items() if name is not None}
    if list(names) not in ([], ["label"], ["time", "event"], ["continuous"]):
        given = " and ".join(f"`{key}={name!r}`" for key, name in names.items())
        raise InputError(f"Pass `label=`, or both `time=` and `event=`, or `continuous=`. Got {given}.")
    if not names:
        names["label"] = columns.find_label_column(
            sheet.annotations, samples, options.list_columns(), options.positive
        ).name
    cells = [_get_consistent_column(sheet, samples, name, key) for key, name in names.items()]
    if "label" in names:
        labels, classes = columns.select_classes(cells[0], options.positive, options.negative, notes)
        return labels, [labels], classes
    if options.negative is not None or (options.positive is not None and "continuous" in names):
        raise InputError("`positive=` and `negative=` choose classes, so they need `label=`.")
    cells = columns.drop_missing_outcomes(cells, notes)
    values = cells[0]
    outcome = Survival(values, cells[1], positive=options.positive) if "time" in names else Continuous(values)
    return outcome, cells, None


def _build_recipe(matrix: Matrix, options: ReadOptions) -> Recipe:
    """Choose the preprocessing from the values, with the housekeeping genes and a dataset file's steps."""
    names, indices = matrix.values.columns, list[int]()
    if requested := options.housekeeping:
        from genesel.knowledge.genes import get_current_symbols

        symbols = matrix.features()["symbol"].to_numpy(str)
        for gene, symbol in zip(requested, get_current_symbols(requested, matrix.species), strict=True):
            is_match = (names.str.upper() == gene.upper()) | (np.strings.upper(symbols) == symbol.upper())
            if not is_match.any():
                raise InputError(
                    f"`housekeeping={gene!r}` is not among the features: {format_items(names, 4)}."
                )
            indices += np.flatnonzero(is_match).tolist()
    elif matrix.housekeeping:
        indices = np.flatnonzero(names.isin(matrix.housekeeping)).tolist()
    return Recipe.suited_to(matrix.values.to_numpy(), options.transform, housekeeping=indices)

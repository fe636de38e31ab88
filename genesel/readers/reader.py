"""The entry points: a matrix alone, or with its outcome as a Study."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel._utils.frames import unique_ids
from genesel.design.factors import SUBJECT_HEADING, TCGA_PATIENT
from genesel.options import OUTCOME_OPTIONS, ReadOptions, document_options
from genesel.outcomes import Continuous, Outcome
from genesel.preprocessing.recipe import Recipe
from genesel.readers import labels as columns
from genesel.readers.dataset_file import is_dataset_file, resolve_options
from genesel.readers.features import FeatureRule
from genesel.readers.formats import MatrixSource, finalize_matrix, find_species, parse_source
from genesel.readers.genepattern import read_cls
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


@dataclass
class _Annotations:
    """The sheet's columns, and then the matrix's own."""

    table: pd.DataFrame
    sheet: JoinedSheet
    used_names: set[str] = field(default_factory=set)
    outcome_names: set[str] = field(default_factory=set)

    def get(self, name: str, argument: str) -> pd.Series:
        """The column that `argument` names, preferably the sheet's. A sample's rows must agree on it."""
        count = self.sheet.annotations.shape[1] if name in self.sheet.annotations else None
        cells = columns.get_column(self.table.iloc[:, :count], name, argument)
        if conflicts := self.sheet.conflicts.get(cells.name):
            raise InputError(
                f"The labels have rows that disagree on {cells.name!r} for the samples "
                f"{format_items(conflicts)}."
            )
        if cells.name in self.outcome_names:
            raise InputError(f"{cells.name!r} holds the outcome, so it cannot also be `{argument}=`.")
        self.used_names.add(cells.name)
        return cells


@document_options
def read(path: MatrixSource, labels: Labels | None = None, **options: Any) -> Study:
    """Read expression values and their outcome. The study's `notes` say what was assumed or left out.

    Parameters
    ----------
    path : path, DataFrame or AnnData
        CSV, TSV, Excel (`book.xlsx#Sheet2` names a sheet), Parquet, GEO series matrix or GDS, GCT, RES, ARFF
        or h5ad, compressed or not; a long table; or a directory with a file for each sample. Or a YAML
        dataset file, whose keys the other arguments override.
    **options
    """
    source, settings, steps = resolve_options(path, {"labels": labels, **options})
    matrix, samples = _read_annotated_matrix(source, settings)
    outcome, ids, classes = _read_outcome(settings, samples, matrix.notes)
    rows = matrix.values.index.get_indexer(ids)
    _check_unique_ids(matrix, rows)
    matrix.keep_samples(rows)
    strata = outcome if isinstance(outcome, pd.Series) else pd.Series(0, ids)
    copies = FeatureRule(matrix.values.columns.tolist(), matrix.values.to_numpy()).find_label_copies(
        pd.factorize(strata)[0]
    )
    matrix.drop_features(copies, "Left out, since they only repeat the class")
    samples.table, samples.outcome_names = samples.table.loc[ids], set(samples.used_names)
    batches = [columns.check_batch(samples.get(name, "batch")) for name in settings.batch if name != "none"]
    others = samples.table.loc[:, ~samples.table.columns.isin(samples.outcome_names)]
    has_gene_source = settings.mygene or matrix.is_annotated or matrix.species
    study = Study(
        matrix.values,
        outcome,
        _read_groups(settings, samples, strata, matrix.notes),
        batches=pd.concat(batches, axis=1) if batches else "none" if settings.batch else None,
        covariates=pd.DataFrame({name: samples.get(name, "covariates") for name in settings.covariates}),
        features=matrix.features(mygene=settings.mygene) if has_gene_source else None,
        samples=others.set_axis(unique_ids(others.columns), axis=1),
        classes=classes,
        recipe=replace(_build_recipe(matrix, settings), **steps),
        name=Path(str(path)).stem if is_dataset_file(path) else matrix.name,
        notes=matrix.notes,
        copy=False,
    )
    study.layer = matrix.layer
    if classes is None and len(study.classes) == 2:
        choice = f"{study.classes[1]} in {study.outcome.name!r} was taken as the positive class"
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
        `annotation`, `orientation`, `id_column`, `layer`, `species` and `transform`, as in `read`.
    """
    source, settings, _ = resolve_options(path, options)
    settings.covariates += tuple(fields)
    matrix, samples = _read_annotated_matrix(source, settings, known_features)
    if not known_features:  # a prediction for each of a repeated control does no harm
        _check_unique_ids(matrix, np.arange(len(matrix.values)))
    matrix.samples = samples.table.loc[:, ~samples.table.columns.duplicated()].set_axis(matrix.values.index)
    return matrix


def _read_annotated_matrix(
    source: MatrixSource, options: ReadOptions, known_features: Collection[str] = ()
) -> tuple[Matrix, _Annotations]:
    """Read the matrix, and what it and `options.labels` say about each sample that `options.keep` keeps."""
    features = set(map(str, known_features)) - {""}
    hints = Hints(options.orientation, options.id_column, options.layer, features=features)
    hints.fields, hints.may_be_one_sample = options.list_columns(), bool(features)
    matrix, sheet = _join_labels(source, options, hints)
    if options.layer is not None and matrix.layer is None:
        raise InputError(f"{matrix.name} has no layer or measure for `layer={options.layer!r}`.")
    matrix.species, matrix.transform = matrix.species or find_species(sheet.annotations), options.transform
    finalize_matrix(matrix, hints, options.annotation, options.species)
    matrix.repeated_ids = matrix.values.index[matrix.values.index.duplicated()].unique().tolist()
    matrix.values.index = pd.Index(unique_ids(matrix.values.index), name=matrix.values.index.name)
    index = matrix.values.index.rename(sheet.annotations.index.name)
    table = pd.concat([part.set_axis(index) for part in (sheet.annotations, matrix.samples)], axis=1)
    samples = _Annotations(table, sheet)
    for name, values in dict(options.keep).items():
        cells = samples.get(name, "keep")
        is_kept = cells.isin([columns.find_level(cells, value, "keep") for value in values]).to_numpy()
        matrix.notes.append(f"{np.sum(~is_kept)} samples were left out by their {cells.name!r}.")
        matrix.keep_samples(np.flatnonzero(is_kept))
        samples.table = samples.table[is_kept]
    samples.used_names.clear()
    return matrix, samples


def _join_labels(source: MatrixSource, options: ReadOptions, hints: Hints) -> tuple[Matrix, JoinedSheet]:
    labels, classes, sheet_columns = options.labels, [], []
    if not isinstance(labels, str | os.PathLike | pd.Series | pd.DataFrame | None):
        raise InputError("`labels=` takes a file, or a pandas Series or DataFrame indexed by sample id.")
    file = Source(labels) if isinstance(labels, str | os.PathLike) else None
    if file and file.suffix == ".cls":
        hints.sample_count = len(classes := read_cls(file.path))
    elif labels is not None:
        sheet_columns, hints.sheet_path = read_sheet(labels), file.path.resolve() if file else None
        hints.sample_ids, hints.sample_count = list_possible_ids(sheet_columns), len(sheet_columns[0]) - 1
    matrix = parse_source(source, hints)
    layer = options.layer if matrix.layer is None else None  # unless the parser has used it
    if sheet_columns:
        return matrix, join_sheet(sheet_columns, matrix, layer, shared_samples=options.shared_samples)
    select_measure(matrix, layer)
    if classes and len(classes) != len(matrix.values):
        raise InputError(
            f"{matrix.name} has {len(matrix.values)} samples, but the CLS file has {len(classes)} labels."
        )
    return matrix, JoinedSheet(build_frame([("class", classes)] if classes else [], matrix.values.index), {})


def _check_unique_ids(matrix: Matrix, rows: np.ndarray) -> None:
    """An id may repeat only among the samples that are not used, as a plate's control does."""
    if len(repeated := matrix.values.index[rows].intersection(matrix.repeated_ids)):
        raise InputError(f"{matrix.name}: sample ids must be unique. Repeated: {format_items(repeated)}.")


def _read_outcome(
    options: ReadOptions, samples: _Annotations, notes: list[str]
) -> tuple[Outcome | pd.Series, pd.Index, tuple[str, str] | None]:
    """Return the outcome, the samples that have one, and the classes that the user chose."""
    given = [key for key in OUTCOME_OPTIONS if getattr(options, key)]
    if given not in ([], ["label"], ["time", "event"], ["continuous"]):
        named = " and ".join(f"`{key}=`" for key in given)
        raise InputError(f"Pass `label=`, or both `time=` and `event=`, or `continuous=`. Got {named}.")
    _drop_normal_tissues(samples, notes, is_survival=bool(options.time))
    if given in ([], ["label"]):
        sheet, excluded = samples.sheet.annotations, options.list_columns()
        name = (
            options.label or columns.find_label_column(sheet, samples.table, excluded, options.positive).name
        )
        labels, classes = columns.select_classes(
            samples.get(name, "label"), options.positive, options.negative, notes
        )
        return labels, labels.index, classes
    if options.negative is not None or (options.positive and options.continuous):
        raise InputError("`positive=` and `negative=` choose classes, so they need `label=`.")
    if options.continuous:
        outcome: Outcome = Continuous(
            *columns.drop_missing_outcomes([samples.get(options.continuous, "continuous")], notes)
        )
    else:
        times = [samples.get(name, "time") for name in options.time]
        events = samples.get(str(options.event), "event")
        outcome = columns.read_survival(times, events, options.positive, samples.table, notes)
    return outcome, outcome.sample_ids, None


def _drop_normal_tissues(samples: _Annotations, notes: list[str], *, is_survival: bool) -> None:
    """A TCGA patient's outcome is that of the tumour. Barcodes mark normal tissue with 10 to 19."""
    is_by_patient = any(re.fullmatch(TCGA_PATIENT, key) for key in samples.sheet.subject_ids)
    is_normal = np.array([bool(re.match(rf"{TCGA_PATIENT}[-._]1\d", name)) for name in samples.table.index])
    if (is_survival or is_by_patient) and 0 < is_normal.sum() < len(is_normal):
        notes.append(
            make_sample_note(
                "Normal tissues, by their TCGA barcodes, were left out", samples.table.index[is_normal]
            )
        )
        samples.table = samples.table[~is_normal]


def _read_groups(
    options: ReadOptions, samples: _Annotations, strata: pd.Series, notes: list[str]
) -> pd.Series | str | None:
    """The subjects that the options name; None lets `Study` infer them."""
    if options.group == "none":
        return "none"
    named = [name for name in samples.table if re.match(SUBJECT_HEADING, name)]
    for name in [options.group] if options.group else named if len(named) == 1 else []:
        columns.check_subject_column(columns.get_column(samples.table, name, "group"), strata)
    if not (options.group or options.group_pattern):
        return None
    cells = samples.get(options.group, "group") if options.group else samples.table.index.to_series()
    return columns.extract_groups(cells, options.group_pattern, notes)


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
    return matrix.choose_recipe(indices)

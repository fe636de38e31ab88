"""The entry points: a matrix alone, or with its outcome as a Study."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, format_items
from genesel._utils.frames import unique_ids
from genesel.outcomes import Continuous, Outcome, Survival
from genesel.preprocessing.recipe import Recipe
from genesel.readers import labels as columns
from genesel.readers.features import find_label_copies
from genesel.readers.formats import MatrixSource, finalize_matrix, find_species, is_dataset_file, parse_source
from genesel.readers.genepattern import read_cls
from genesel.readers.groups import extract_groups
from genesel.readers.matrix import Hints, Matrix, Orientation, build_frame
from genesel.readers.sheet import (
    JoinedSheet,
    Labels,
    join_sheet,
    list_possible_ids,
    read_sheet,
    select_measure,
)
from genesel.readers.source import PathLike, Source
from genesel.study import Study

_OUTCOME_KEYS = ("label", "time", "event", "continuous")
_CLASS_KEYS = ("positive", "negative")


@dataclass
class _Options:
    """The arguments of `read`, and the keys that only a dataset file has."""

    path: MatrixSource
    labels: Labels | None = None
    label: str | None = None
    positive: str | None = None
    negative: str | None = None
    time: str | None = None
    event: str | None = None
    continuous: str | None = None
    covariates: Sequence[str] = ()
    group: str | None = None
    group_pattern: str | None = None
    batch: Sequence[str] = ()
    annotation: PathLike | None = None
    transform: str = "auto"
    mygene: bool = False
    orientation: Orientation = "auto"
    id_column: str | None = None
    layer: str | None = None
    species: str | None = None
    housekeeping: Sequence[str] = ()
    standardise: bool | None = None
    impute: str | None = None
    name: str | None = None

    @property
    def fields(self) -> set[str]:
        """The names, in lower case, of the sample annotations that the options refer to."""
        names = [
            self.label,
            self.time,
            self.event,
            self.continuous,
            self.group,
            *self.batch,
            *self.covariates,
        ]
        return {name.lower() for name in names if name not in (None, "none")}


def read(
    path: MatrixSource,
    labels: Labels | None = None,
    *,
    label: str | None = None,
    positive: str | None = None,
    negative: str | None = None,
    time: str | None = None,
    event: str | None = None,
    continuous: str | None = None,
    covariates: str | Sequence[str] | None = None,
    group: str | None = None,
    group_pattern: str | None = None,
    batch: str | Sequence[str] | None = None,
    annotation: PathLike | None = None,
    transform: str = "auto",
    mygene: bool = False,
    orientation: Orientation = "auto",
    id_column: str | None = None,
    layer: str | None = None,
    species: str | None = None,
    housekeeping: str | Sequence[str] | None = None,
) -> Study:
    """Read expression values and their outcome.

    Parameters
    ----------
    path : path, DataFrame or AnnData
        CSV, TSV, Excel (`book.xlsx#Sheet2` names a sheet), Parquet, GEO series matrix or GDS, GCT, RES, ARFF
        or h5ad, compressed or not. Or a YAML dataset file, whose keys the other arguments override.
    labels : path, Series or DataFrame, optional
        A sample sheet or GEO series matrix, joined by sample id, or a CLS file.
    label : str, optional
        The annotation that holds two or more classes, in the sheet or the matrix itself.
        It is not needed where a sheet has only one candidate.
    positive, negative : str, optional
        The classes to compare. One alone is compared with the rest. With `event`, `positive` is the event.
    time, event : str, optional
        The annotations of a survival outcome.
    continuous : str, optional
        The annotation of a continuous outcome.
    covariates : str or list of str, optional
        Clinical annotations. Genes are then ranked by what they add to them.
    group : str, optional
        The annotation that names each sample's patient. By default it is inferred; "none" turns that off.
    group_pattern : str, optional
        A regular expression whose first group captures the patient from `group`, or from the sample id.
    batch : str or list of str, optional
        The annotations that name each sample's batch. By default they are inferred; "none" turns that off.
    annotation : path or str, optional
        A GPL file, a table of feature ids and genes, or a registered platform's name.
    transform : {"auto", "none", "log10", "asinh", "intensities", "counts", "proteins", "ct"}
        By default it is chosen from the values.
    mygene : bool
        Whether to ask mygene.info about the features that have no gene offline.
    orientation : {"auto", "genes-in-rows", "genes-in-columns"}
    id_column : str, optional
        The column that names the rows.
    layer : str, optional
        An AnnData's layer or "raw", or the measure in a table with several columns for each sample.
    species : str, optional
        A common or scientific name. By default it is taken from the metadata or the ids.
    housekeeping : str or list of str, optional
        The reference genes by which each sample is normalised.

    Returns
    -------
    Study
        Its `notes` say what was assumed, left out or looks wrong.
    """
    options = _merge_options(**locals())
    matrix, sheet = _read_annotated_matrix(options)
    samples = pd.concat([sheet.annotations, matrix.samples], axis=1).rename_axis(sheet.annotations.index.name)
    outcome, outcome_columns, classes = _read_outcome(options, sheet, samples, matrix.notes)
    matrix.keep_samples(samples.index.get_indexer(outcome_columns[0].index))
    samples = samples.loc[matrix.values.index]
    outcome_names = [cells.name for cells in outcome_columns]
    strata = outcome_columns[-1] if options.continuous is None else pd.Series("", samples.index)
    copies = find_label_copies(matrix.values, pd.factorize(strata)[0])
    matrix.drop_features(copies, "Left out, since they only repeat the class")

    def get_column(name: str, argument: str) -> pd.Series:
        cells = _get_consistent_column(sheet, samples, name, argument)
        if cells.name in outcome_names:
            raise InputError(f"{cells.name!r} holds the outcome, so it cannot also be `{argument}=`.")
        return cells

    groups, batches = options.group, "none" if options.batch else None
    if groups != "none" and (groups or options.group_pattern):
        subjects = samples.index.to_series() if groups is None else get_column(groups, "group")
        groups = extract_groups(subjects, options.group_pattern, strata, matrix.notes)
    if batch_columns := [columns.check_batch(get_column(n, "batch")) for n in options.batch if n != "none"]:
        batches = pd.concat(batch_columns, axis=1).squeeze(axis="columns")
    parsed = {name: columns.parse_covariate(get_column(name, "covariates")) for name in options.covariates}
    others = samples.loc[:, ~samples.columns.isin(outcome_names)]
    has_gene_source = options.mygene or matrix.is_annotated or matrix.species
    study = Study(
        matrix.values,
        outcome,
        groups,
        batches=batches,
        covariates=pd.DataFrame(parsed) if parsed else None,
        features=matrix.features(mygene=options.mygene) if has_gene_source else None,
        samples=others.mask(others == "").set_axis(unique_ids(others.columns), axis=1),
        classes=classes,
        recipe=_build_recipe(matrix, options),
        name=options.name or matrix.name,
        notes=matrix.notes,
        copy=False,
    )
    if classes is None and len(study.classes) == 2:
        study.notes.append(
            f"{study.classes[1]} in {outcome_names[0]!r} was taken as the positive class; "
            "`positive=` changes that."
        )
    return study


def read_matrix(
    path: MatrixSource,
    *,
    annotation: PathLike | None = None,
    known_features: Collection[str] = (),
    orientation: Orientation = "auto",
    id_column: str | None = None,
    layer: str | None = None,
    species: str | None = None,
) -> Matrix:
    """Read expression values that need no outcome.

    Parameters
    ----------
    path : path, DataFrame or AnnData
        Anything that `read` takes. One sample, or a few genes, are enough. A dataset file's sample sheet
        selects the samples and annotates them.
    known_features : collection of str
        Feature ids or symbols that are expected. They identify a table's orientation, and are never omitted.
    annotation, orientation, id_column, layer, species
        As in `read`.

    Returns
    -------
    Matrix
        With `values`, `samples`, `notes` and `features()`.
    """
    options = _merge_options(
        path,
        annotation=annotation,
        orientation=orientation,
        id_column=id_column,
        layer=layer,
        species=species,
    )
    matrix, sheet = _read_annotated_matrix(options, known_features)
    if options.labels is not None:
        own = [(name, cells) for name, cells in matrix.samples.items() if name not in sheet.annotations]
        matrix.samples = build_frame([*sheet.annotations.items(), *own], matrix.values.index)
    return matrix


def _merge_options(path: MatrixSource, **arguments: object) -> _Options:
    """Combine the arguments that differ from their defaults with those of a dataset file."""
    defaults = {field.name: field.default for field in fields(_Options)}
    given: dict = {
        name: value
        for name, value in arguments.items()
        if value is not None and not (isinstance(value, str | bool) and value == defaults[name])
    }
    for name in given.keys() & {"covariates", "batch", "housekeeping"}:
        given[name] = [given[name]] if isinstance(given[name], str) else list(map(str, given[name]))
    for name in given.keys() & {*_OUTCOME_KEYS, *_CLASS_KEYS, "group"}:
        given[name] = str(given[name])
    if not is_dataset_file(path):
        return _Options(path, **given)
    from genesel.readers.dataset_file import read_dataset_file  # pydantic is slow to import

    stored = read_dataset_file(str(path))
    # The file's classes belong to its own outcome, and one of its two classes to the other.
    if any(stored.get(key) != given[key] for key in given.keys() & _OUTCOME_KEYS):
        stored = {key: value for key, value in stored.items() if key not in {*_OUTCOME_KEYS, *_CLASS_KEYS}}
    if given.keys() & _CLASS_KEYS:
        stored = {key: value for key, value in stored.items() if key not in _CLASS_KEYS}
    given = stored | {name: value for name, value in given.items() if not isinstance(value, list) or value}
    return _Options(given.pop("path"), name=Path(str(path)).stem, **given)


def _read_annotated_matrix(
    options: _Options, known_features: Collection[str] = ()
) -> tuple[Matrix, JoinedSheet]:
    """Read the matrix, and what `options.labels` says about each of its samples."""
    features = set(map(str, known_features)) - {""}
    hints = Hints(
        options.orientation, options.id_column, options.layer, features=features, fields=options.fields
    )
    labels, classes, sheet_columns = options.labels, None, None
    if not isinstance(labels, str | os.PathLike | pd.Series | pd.DataFrame | None):
        raise InputError("`labels=` takes a file, or a pandas Series or DataFrame indexed by sample id.")
    if isinstance(labels, str | os.PathLike) and Source(labels).suffix == ".cls":
        hints.sample_count = len(classes := read_cls(labels))
    elif labels is not None:
        sheet_columns = read_sheet(labels)
        hints.sample_ids, hints.sample_count = list_possible_ids(sheet_columns), len(sheet_columns[0]) - 1
    matrix = parse_source(options.path, hints)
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
    options: _Options, sheet: JoinedSheet, samples: pd.DataFrame, notes: list[str]
) -> tuple[Outcome | pd.Series, list[pd.Series], tuple[str, str] | None]:
    """Return the outcome, its columns for the samples that have one, and the classes that the user chose."""
    names = {key: getattr(options, key) for key in _OUTCOME_KEYS}
    names = {key: name for key, name in names.items() if name is not None}
    if list(names) not in ([], ["label"], ["time", "event"], ["continuous"]):
        given = " and ".join(f"`{key}={name!r}`" for key, name in names.items())
        raise InputError(f"Pass `label=`, or both `time=` and `event=`, or `continuous=`. Got {given}.")
    if not names:
        names["label"] = columns.find_label_column(
            sheet.annotations, samples, options.fields, options.positive
        ).name
    cells = [_get_consistent_column(sheet, samples, name, key) for key, name in names.items()]
    if "label" in names:
        labels, classes = columns.select_classes(cells[0], options.positive, options.negative, notes)
        return labels, [labels], classes
    if options.negative is not None or (options.positive is not None and "continuous" in names):
        raise InputError("`positive=` and `negative=` choose classes, so they need `label=`.")
    cells = columns.drop_missing_outcomes(cells, notes)
    values = columns.parse_numeric_column(cells[0])
    outcome = Survival(values, cells[1], positive=options.positive) if "time" in names else Continuous(values)
    return outcome, cells, None


def _build_recipe(matrix: Matrix, options: _Options) -> Recipe:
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
    recipe = Recipe.suited_to(matrix.values.to_numpy(), options.transform, housekeeping=indices)
    if options.standardise is not None:
        recipe = replace(recipe, standardise=options.standardise)
    return recipe if options.impute is None else replace(recipe, impute=options.impute)

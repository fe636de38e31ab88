"""Encode clinical covariates as numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_basis, fill_missing
from genesel._utils.columns import (
    MAX_CATEGORIES,
    find_missing,
    format_cells,
    normalize_text,
    parse_column,
    parse_numbers,
)
from genesel._utils.errors import InputError, format_items

MIN_SAMPLES_PER_COLUMN = 4
RANGE_MARGIN = (
    0.5  # of the training range; a new value further out has another unit, or is a code such as 999
)


@dataclass(frozen=True)
class Covariate:
    """How a clinical variable becomes numeric columns: as it is, or one for each level but the first."""

    name: str
    levels: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None  # of a number

    @property
    def terms(self) -> list[str]:
        """The names of the encoded columns."""
        return [f"{self.name}={level}" for level in self.levels[1:]] or [self.name]

    def encode(self, cells: pd.Series) -> np.ndarray:
        """Samples x terms: NaN where the value is missing, and infinity where training had none like it."""
        if not self.levels:
            numbers = parse_numbers(cells, f"The covariate {self.name!r}", strict=False).to_numpy()[:, None]
            low, high = self.limits or (-np.inf, np.inf)
            return np.where((numbers < low) | (numbers > high), np.inf, numbers)
        levels = pd.Index(list(map(normalize_text, self.levels)))
        codes = levels.get_indexer(list(map(normalize_text, format_cells(cells))))[:, None]
        unknown = np.where(find_missing(cells), np.nan, np.inf)[:, None]
        return np.where(codes < 0, unknown, codes == np.arange(1, len(levels)))


def parse_covariate(cells: pd.Series) -> pd.Series:
    """A covariate as numbers or categories. Among many different numbers, a word is a typing error."""
    column = parse_column(cells)
    if column.dtype.kind == "M":
        return (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    if column.dtype == object and not isinstance(cells.dtype, pd.CategoricalDtype):
        name = f"The covariate {cells.name!r}"
        if np.isfinite(parse_numbers(column, name, strict=False).unique()).sum() > MAX_CATEGORIES:
            return parse_numbers(column, name)
        return column
    return column.astype("category") if column.dtype == object else column


def infer_covariates(frame: pd.DataFrame) -> list[Covariate]:
    """The encoding of each parsed column. Raises `InputError` unless the terms are linearly independent."""
    covariates: list[Covariate] = []
    for name, column in frame.items():
        values = column.dropna().drop_duplicates()
        if len(values) < 2:
            raise InputError(f"The covariate {name!r} is constant or empty. Remove it from `covariates=`.")
        # A few distinct integers may be codes, whose effect need not be linear.
        is_few = 2 < len(values) <= min(MAX_CATEGORIES, len(frame) / MIN_SAMPLES_PER_COLUMN)
        if values.dtype == float and not (is_few and (values % 1 == 0).all()):
            margin = RANGE_MARGIN * np.ptp(values)
            covariates.append(Covariate(str(name), (), (values.min() - margin, values.max() + margin)))
        else:
            covariates.append(Covariate(str(name), tuple(sorted(format_cells(values), key=normalize_text))))
        columns = fill_missing(encode_covariates(covariates, frame))
        if columns.shape[1] * MIN_SAMPLES_PER_COLUMN > len(frame):
            raise InputError(
                f"With {name!r}, the covariates have {columns.shape[1]} parameters, too many for "
                f"{len(frame)} samples. Merge levels, or remove it from `covariates=`."
            )
        if compute_basis(columns).shape[1] < columns.shape[1]:
            others = format_items(repr(covariate.name) for covariate in covariates[:-1])
            raise InputError(
                f"The covariate {name!r} is collinear with {others}. Remove one from `covariates=`."
            )
    return covariates


def encode_covariates(covariates: Sequence[Covariate], frame: pd.DataFrame) -> np.ndarray:
    """Samples x the terms of all `covariates`."""
    frame = frame.rename(columns=str)
    if absent := [covariate.name for covariate in covariates if covariate.name not in frame]:
        raise InputError(
            f"The panel's covariates {format_items(absent)} are missing. Give them as sample annotations, "
            "or pass a sample sheet as `covariates=`."
        )
    columns = (covariate.encode(frame[covariate.name]) for covariate in covariates)
    return np.hstack([np.empty((len(frame), 0)), *columns])

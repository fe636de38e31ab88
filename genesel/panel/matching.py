"""Read new samples, and find a panel's features among theirs: by id, or else by gene."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel._utils.arrays import standardize_features
from genesel._utils.errors import InputError
from genesel._utils.frames import convert_matrix
from genesel._utils.resources import PathLike
from genesel.cohorts import MIN_COHORT_SIZE, check_cohort_size, collapse_probes, compute_log_matrix
from genesel.readers import read_matrix
from genesel.readers.headings import is_field_heading
from genesel.readers.matrix import Matrix
from genesel.study import Study

type Samples = PathLike | Study | ArrayLike


class Match(NamedTuple):
    """Samples x the requested features, NaN where missing, and how each feature was found."""

    values: np.ndarray
    is_by_gene: np.ndarray
    is_absent: np.ndarray


@dataclass
class NewSamples:
    """The raw values and the annotations of samples to predict."""

    matrix: Matrix
    study: Study | None = None

    @classmethod
    def read(
        cls,
        source: Samples,
        genes: pd.Series,
        covariates: Sequence[str],
        training_layer: str | None = None,
        **options: Any,
    ) -> Self:
        """`genes` holds the expected genes by feature id, and `options` those of `read_matrix`."""
        if isinstance(source, Study):
            return cls(
                Matrix(source.raw, source.covariates.combine_first(source.samples).loc[source.raw.index]),
                source,
            )
        known = {*genes.index, *genes} - {""}
        source = pd.DataFrame(source).T.infer_objects() if isinstance(source, pd.Series) else source
        if isinstance(source, np.ndarray):
            raw = convert_matrix(source)[0]
            return cls(Matrix(raw, raw[[]]))
        is_plain_frame = isinstance(source, pd.DataFrame) and not options
        if is_plain_frame and (matrix := _convert_frame(source, known, set(covariates) - known)):
            return cls(matrix)
        read = partial(read_matrix, source, known_features=known, fields=set(covariates) - known)
        if training_layer and not options.get("layer"):
            with suppress(InputError):  # the new file may hold only one measure
                return cls(read(**options | {"layer": training_layer}))
        return cls(read(**options))

    @cached_property
    def raw(self) -> pd.DataFrame:
        return self.study.raw if self.study else convert_matrix(self.matrix.values)[0]

    @cached_property
    def symbols(self) -> np.ndarray:
        return (self.study.features if self.study else self.matrix.features())["symbol"].to_numpy(
            dtype=object
        )

    def standardize(self, genes: pd.Series, is_reference: np.ndarray) -> Match:
        """Look up `genes` after these samples' own preprocessing, and standardise each within each cohort."""
        raw, study = self.raw.to_numpy(), self.study
        match = self.match(
            genes, self.matrix.choose_recipe().apply(raw) if study is None else compute_log_matrix(study)
        )
        cohorts = pd.Series(
            "a cohort" if study is None or study.cohorts is None else study.cohorts, self.raw.index
        )
        for name, rows in cohorts.groupby(cohorts).indices.items():
            check_cohort_size(name, len(rows))
            # A cohort that was all in training has no other samples to be standardised by.
            reference = is_reference[rows] | (is_reference[rows].sum() < MIN_COHORT_SIZE)
            match.values[rows] = standardize_features(match.values[rows], reference)
        return match

    def match(self, genes: pd.Series, values: np.ndarray | None = None, *, lowest: bool = False) -> Match:
        """Look up `genes`, by feature id, in the raw values or in `values`.

        Of several probes for a gene, each sample's highest value counts, or for Ct values its `lowest`.
        """
        values = self.raw.to_numpy() if values is None else values
        indices, names = _get_indices(self.raw.columns, genes.index), genes.to_numpy(dtype=object)
        # Platforms that number their probes use the same numbers for other genes.
        if (self.study or self.matrix.is_annotated) and genes.index.str.isdecimal().all():
            is_named = (indices >= 0) & (names != "") & (self.symbols[indices] != "")
            if 2 * (self.symbols[indices] != names)[is_named].sum() > is_named.sum():
                indices[:] = -1
        matched = np.where(indices < 0, np.nan, values.take(indices, axis=1))
        is_by_gene = (indices < 0) & (names != "")
        if is_by_gene.any():
            is_by_gene &= pd.Index(names).isin(self.symbols)
            matched[:, is_by_gene] = collapse_probes(values, self.symbols, names[is_by_gene], lowest=lowest)
        return Match(matched, is_by_gene, (indices < 0) & ~is_by_gene)


def _get_indices(given: pd.Index, requested: pd.Index) -> np.ndarray:
    """Each requested id's index, or -1. An Ensembl id matches in any version."""
    indices = given.get_indexer(requested)
    if (indices < 0).any() and requested.str.startswith("ENS").any():
        bare = [ids.str.replace(r"^(ENS[A-Z]*\d{11})\.\d+$", r"\1", regex=True) for ids in (given, requested)]
        first = pd.Series(range(len(given)), bare[0])[~bare[0].duplicated()]
        indices = np.where(indices < 0, first.reindex(bare[1], fill_value=-1), indices)
    return indices


def _convert_frame(frame: Any, known: set[str], covariates: set[str]) -> Matrix | None:
    """A numeric frame with `known` features on one axis needs no inference, and keeps its sample ids."""
    row_count, column_count = (axis.astype(str).isin(known).sum() for axis in frame.axes)
    if row_count > column_count and any(map(is_field_heading, (frame := frame.T).index.astype(str))):
        return None
    is_covariate = frame.columns.isin(covariates)
    values = frame.loc[:, ~is_covariate] if is_covariate.any() else frame
    is_usable = (row_count or column_count) and all(dtype.kind in "fiu" for dtype in set(values.dtypes))
    return Matrix(values.rename(columns=str), frame.loc[:, is_covariate]) if is_usable else None

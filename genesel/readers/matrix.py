"""What every format is read into: values, with the file's annotations of samples and features."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from genesel._utils.errors import format_items
from genesel._utils.frames import unique_ids
from genesel.knowledge.matching import guess_platform
from genesel.preprocessing.recipe import Recipe
from genesel.preprocessing.transforms import interpret_unit

type Fields = Iterable[tuple[str, Sequence[str]]]
type Orientation = Literal["auto", "genes-in-rows", "genes-in-columns"]


@dataclass
class Hints:
    """What the caller knows about a matrix's layout."""

    orientation: str = "auto"
    id_column: str | None = None
    layer: str | None = None
    sample_ids: Set[str] = frozenset()
    sample_count: int | None = None
    features: Set[str] = frozenset()
    fields: Set[str] = frozenset()  # the requested sample annotations, in lower case
    sheet_path: Path | None = None
    may_be_one_sample: bool = False  # a table of counts may then lack a header


@dataclass
class Matrix:
    """The contents of an expression file.

    Attributes
    ----------
    values : DataFrame
        Floats, samples x features. Names are as typed, and those of features may repeat.
    samples : DataFrame
        The file's sample annotations, as text.
    genes : Series or None
        Gene symbols or ids by feature name, from the file or the user's annotation.
    platform, species, layer : str or None
        As the file or the user names them.
    unit, transform : str
        What the file calls its values, such as Cq, and what the user does.
    notes : list of str
        What was omitted or looks wrong.
    feature_annotations : DataFrame
        The file's annotations of each feature, as text.
    housekeeping : list of str
        The features that the file marks as housekeeping genes.
    text_cells : list of (str, str, str)
        The sample, feature and text of each cell that is neither a number nor missing.
    repeated_ids : list of str
        The sample ids that the file has several times.
    has_genes_in_rows, is_pivoted : bool
        The layout of a plain table. A long one has only features.
    name : str
        The file's name.
    """

    values: pd.DataFrame
    samples: pd.DataFrame
    genes: pd.Series | None = None
    platform: str | None = None
    species: str | None = None
    layer: str | None = None
    unit: str = ""
    transform: str = "auto"
    notes: list[str] = field(default_factory=list)
    feature_annotations: pd.DataFrame = field(default_factory=pd.DataFrame)
    housekeeping: list[str] = field(default_factory=list)
    text_cells: list[tuple[str, str, str]] = field(default_factory=list)
    repeated_ids: list[str] = field(default_factory=list)
    has_genes_in_rows: bool = False
    is_pivoted: bool = False
    name: str = "matrix"

    @classmethod
    def from_parts(
        cls,
        values: np.ndarray,
        sample_ids: Sequence[str] | None,
        names: Sequence[str],
        sample_fields: Fields = (),
        feature_fields: Fields = (),
        notes: Iterable[str] = (),
    ) -> Self:
        """Assemble a matrix. Samples without ids are numbered from 1."""
        index = pd.Index(sample_ids or [str(n + 1) for n in range(len(values))], name="sample")
        columns = pd.Index(names)
        return cls(
            pd.DataFrame(values, index, columns, copy=False),
            build_frame(sample_fields, index),
            notes=list(notes),
            feature_annotations=build_frame(feature_fields, columns),
        )

    @property
    def is_annotated(self) -> bool:
        """Whether more than the feature names identifies their genes."""
        return self.genes is not None or self.platform is not None

    def keep_samples(self, indices: Sequence[int] | np.ndarray) -> None:
        """Drop the other samples."""
        if len(indices) < len(self.values):
            self.values, self.samples = self.values.iloc[indices], self.samples.iloc[indices]

    def rename_samples(self, ids: list[str]) -> None:
        """Replace the sample ids, in order."""
        mapping = dict(zip(self.values.index, ids, strict=True))
        self.text_cells = [(mapping[cell[0]], *cell[1:]) for cell in self.text_cells if cell[0] in mapping]
        self.values.index = self.samples.index = pd.Index(ids, name=self.values.index.name)

    def drop_features(self, indices: Sequence[int] | np.ndarray, reason: str) -> None:
        """Drop features, and name them in a note after `reason`."""
        if len(indices):
            names = dict.fromkeys(name or "(no name)" for name in self.values.columns[indices])
            self.notes.append(f"{reason}: {format_items(names, 60)}.")
            self.values = self.values.iloc[:, np.delete(np.arange(self.values.shape[1]), indices)]

    def choose_recipe(self, housekeeping: Sequence[int] = ()) -> Recipe:
        """The preprocessing for these values. `housekeeping` holds the indices of reference genes."""
        raw = self.values.to_numpy(dtype=float)
        transform = interpret_unit(self.unit, self.name, raw) if self.transform == "auto" else self.transform
        return Recipe.suited_to(raw, transform, housekeeping)

    def features(self, *, mygene: bool = False) -> pd.DataFrame:
        """The feature table: one row for each column of `values`, with its gene and how that was matched.

        With `mygene`, the service is asked about the features that have no gene offline.
        """
        from genesel.knowledge.genes import resolve

        names = self.values.columns
        platform = self.platform if self.is_annotated else guess_platform(names)
        return resolve(
            names,
            platform=platform,
            annotation=self.genes,
            species=self.species,
            mygene=mygene,
            notes=self.notes,
        )


def build_frame(fields: Fields, index: pd.Index) -> pd.DataFrame:
    """Join named columns of text into a frame whose column names are unique."""
    if not (fields := list(fields)):
        return pd.DataFrame(index=index)
    cells = np.array([list(cells) for _, cells in fields], object)
    return pd.DataFrame(cells.T, index, unique_ids(name for name, _ in fields), dtype=object)

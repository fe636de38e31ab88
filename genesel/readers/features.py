"""The one rule, for every format, that separates features from other rows or columns of numbers.

Sample annotations lie at the ends of a matrix. Nothing is dropped from its middle, except known controls.
"""

import re
from collections import Counter
from collections.abc import Collection
from functools import cache, cached_property

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_means
from genesel.design.factors import SUBJECT_HEADING
from genesel.readers.grid import match_pattern
from genesel.readers.headings import ROW_NUMBERS
from genesel.readers.matrix import Matrix

REFERENCE_COUNT = 200  # evenly spaced features that define the typical names and values
MIN_SERIES_LENGTH = 11  # names that differ only in their numbers
MAX_SKIPPED_COLUMNS = 3  # columns that may lie between two annotations

# Spike-ins, negative probes, a protein search's decoys and contaminants, and a read counter's summary rows.
_CONTROL_NAMES = (
    r"^(g?ERCC[-_.]\d{5}|SIRV\d|NegControl|NegPr(ob|b)|BLANK_\d|(REV|CON)__|(POS|NEG)_[A-H]\b|X?__[a-z]"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)$)"
)
_CONTROL_CLASSES = r"(?i)^(positive|negative|spikein|ligation|binding|purification)$"  # NanoString's
_CONTROL_FLAGS = r"(?i)reverse|(potential.)?contaminant|only.identified.by.site"  # MaxQuant's
_CLINICAL_WORDS = (
    "age|sex|gender|stage|grade|gleason|purity|status|batch|survival|os|pfs|dfs|rfs|dss|days|months|years"
    "|bmi|psa|tmb|ecog|rin|weight|height|dose|score|size|race|nodes|msi|futime|fustat"
)
_ANNOTATION_NAME = re.compile(
    rf"(?i)(\w*[ _.])?({_CLINICAL_WORDS})([ _.]\(?\w+\)?){{0,3}}|{ROW_NUMBERS}|(pc|sv|umap|tsne)_?\d\d?"
    rf"|id|total|sum|mean|median|sd|{SUBJECT_HEADING.removeprefix('(?i)')}"
)
_WORD = re.compile(r"[a-z]{4}|[A-Za-z]{7}|\w \w|\w_[a-z]{3}")  # a new symbol has none


def drop_controls(matrix: Matrix, protected: Collection[str]) -> None:
    """Drop the controls that a name, a code class or a flag marks, and note the housekeeping genes."""
    names, table = matrix.values.columns, matrix.feature_annotations
    is_control = match_pattern(names, _CONTROL_NAMES).copy()
    for heading, cells in table.items():
        if re.fullmatch(_CONTROL_FLAGS, heading):
            is_control |= cells.to_numpy() == "+"
        elif any(cell.lower().startswith("endogenous") for cell in cells.iloc[:: 1 + len(cells) // 20]):
            matrix.housekeeping = names[match_pattern(cells, "(?i)^housekeep")].tolist()
            is_control |= match_pattern(cells, _CONTROL_CLASSES)
    if not is_control.all():
        indices = [index for index in np.flatnonzero(is_control).tolist() if names[index] not in protected]
        matrix.drop_features(indices, "Spike-ins, controls, decoys and summary rows were left out")


@cache
def is_symbol(name: str, *, aliases: bool = False) -> bool:
    """Whether one name is a gene."""
    from genesel.knowledge.genes import is_gene

    return len(name) > 1 and bool(is_gene([name], aliases=aliases)[0])  # T is a mouse gene, and a stage


class FeatureRule:
    """The evidence on the columns of a samples x features matrix. The gene tables load only if needed."""

    def __init__(self, names: list[str], values: np.ndarray) -> None:
        self.names, self.values = names, values
        margin = min(len(names) // 4, REFERENCE_COUNT)
        self.reference = np.arange(margin, len(names) - margin, 1 + len(names) // REFERENCE_COUNT)
        block = values[:: 1 + len(values) // 100, self.reference]
        self.is_fractional = (block % 1 > 0).any(axis=0)[(np.abs(block) > 0).any(axis=0)]
        low, high = np.arcsinh([np.fmin.reduce(block, axis=None), np.fmax.reduce(block, axis=None)])
        self.limits = np.sinh([low - (high - low) / 4, high + (high - low) / 4])
        self.is_large = self.limits[1] > 50
        levels = compute_means(block).argsort()
        if len(levels) > 9 and abs(np.corrcoef(levels, range(len(levels)))[0, 1]) > 0.9:
            self.limits = np.array([-np.inf, np.inf])  # a matrix that is sorted by level ends in its extremes
        ends = [*range(margin), *range(len(names) - margin, len(names))]
        patterns = [re.sub(r"\d+", "0", names[index]) for index in [*self.reference, *ends]]
        counts = Counter(patterns + [pattern[-3:] for pattern in patterns if pattern[-3:-2] == "_"])
        self.id_patterns = {
            text for text, count in counts.items() if count >= min(MIN_SERIES_LENGTH, len(patterns) / 2)
        }

    def is_id(self, name: str) -> bool:
        """Whether a name has an accession's four digits, is one of a series, or ends like one (_at)."""
        pattern = re.sub(r"\d+", "0", name)
        return bool(re.search(r"\d{4}", name) or self.id_patterns.intersection([pattern, pattern[-3:]]))

    @cached_property
    def has_kind(self) -> bool:
        """Whether most names are ids or genes, as those of metabolites are not."""
        from genesel.knowledge.genes import is_gene

        others = [name for index in self.reference if not self.is_id(name := self.names[index])]
        return not others or 2 * np.sum(~is_gene(others, aliases=True)) < len(self.reference)

    def find_annotations(self, protected: Collection[str]) -> list[int]:
        """Walk inwards from both ends, as long as annotations follow each other."""
        found, indices = list[int](), range(len(self.names))
        for order in (indices, indices[::-1]):
            skipped, is_clinical = list[int](), False  # whether a clinical name has been passed
            for index in order:
                if self.names[index] not in protected and self._is_annotation(
                    index, is_clinical, not skipped
                ):
                    found += [*skipped, index] if is_clinical else [index]
                    skipped, is_clinical = (
                        [],
                        is_clinical or bool(_ANNOTATION_NAME.fullmatch(self.names[index])),
                    )
                elif len(skipped := [*skipped, index]) > MAX_SKIPPED_COLUMNS:
                    break
        found = sorted({index for index in found if self.names[index] not in protected})
        return found if len(found) < len(self.names) else []

    def _is_annotation(self, index: int, is_clinical: bool, is_adjacent: bool) -> bool:
        name, column = self.names[index], self.values[:, index]
        column = column[np.isfinite(column)]
        if len(column) > 4 and (np.diff(column) == 1).all():  # row numbers
            return True
        if self.is_id(name):
            return False
        if _ANNOTATION_NAME.fullmatch(name):
            return not is_symbol(name)
        if self._has_other_scale(column):  # so a laboratory's CRP is no gene, if it adjoins annotations
            return is_clinical or not is_symbol(name)
        is_word = is_adjacent and bool(_WORD.search(name)) and not is_symbol(name, aliases=True)
        return (is_word and self.has_kind) or (self._has_other_type(column) and not is_symbol(name))

    def _has_other_scale(self, column: np.ndarray) -> bool:
        """Whether many values lie far outside those of all features, or are fractions among counts."""
        if len(column) < 3 or len(self.reference) < 5:
            return False
        is_outside = (column < self.limits[0]) | (column > self.limits[1])
        return bool(
            is_outside.mean() > 0.25 or (not self.is_fractional.any() and np.mean(column % 1 > 0) > 0.5)
        )

    def _has_other_type(self, column: np.ndarray) -> bool:
        """Whether the values are integers among fractions, or the codes of a stage or a status."""
        if len(column) < 3 or not column.any() or (column % 1).any():
            return False
        return bool(self.is_fractional.mean() > 0.9 or (np.abs(column).max() < 5 and self.is_large))

    def find_label_copies(self, codes: np.ndarray) -> list[int]:
        """The features that are a recoded class label. A gene with low counts can be one by chance."""
        if not self.is_fractional.any():
            return []
        first_rows = np.unique(codes, return_index=True)[1][codes]
        indices = np.flatnonzero(~(self.values[:8] % 1 > 0).any(axis=0))
        values = self.values[:, indices]
        is_copy = ~(np.abs(values - values[first_rows]) > 0).any(axis=0) & (
            np.isnan(values).mean(axis=0) < 0.1
        )
        is_copy &= (np.fmax.reduce(values) > np.fmin.reduce(values)) & (np.fmax.reduce(values) <= 10)
        return [
            index for index in indices[is_copy].tolist() if not is_symbol(self.names[index], aliases=True)
        ]


def list_clinical_names(names: pd.Index) -> list[str]:
    """The feature names that are usually those of clinical variables."""
    return [name for name in names[match_pattern(names, f"(?i)^({_CLINICAL_WORDS})$")] if not is_symbol(name)]


def is_feature_name(name: str, names: list[str]) -> bool:
    """Whether `name` is certainly a feature of the same kind as `names`."""
    return FeatureRule(names, np.zeros((1, len(names)))).is_id(name) or is_symbol(name)

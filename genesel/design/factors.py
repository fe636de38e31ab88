"""Partitions of the samples by an annotation or by a part of their ids, and the evidence on each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from genesel._utils.arrays import center_blocks, compute_means
from genesel._utils.columns import format_cells
from genesel.outcomes import Outcome

SUBSET_SIZE = 256  # features, for any comparison of samples
# Batches are too few to compare within if they keep less than this share of the outcome's variance, and
# that is worth no more than this many samples.
MIN_WITHIN_SHARE, MIN_WITHIN_SAMPLES = 0.5, 24

_ID = r"[\W_]*(id|identifier|uuid|no|nr|num|number|code|barcode|name|submitter_id|#)([_.][xy1])?"
_PERSON = "patient|individual|subject|donor|participant"
_SUBJECT = f"{_PERSON}|person|animal|mouse|pair|cases?"
SUBJECT_HEADING = (
    rf"(?i)^((characteristics(_ch\d)?|factor.?value)?[\W_]*({_SUBJECT})({_ID})?"
    rf"|(\w+[ _.])?({_SUBJECT}){_ID}|(pt|pat|u?subj){_ID}|pid)[\W_]*(ch\d)?$"
)
# Whole words of a heading, or of every value.
TECHNICAL_WORDS = (
    r"\w*batch\w*|plate|run|lane|flow ?cell|sentrix|chip|slide|lot|kit|platform|instrument|scan(ner|ned)?"
    r"|operator|hyb\w*|seq|sequenc(ing|er)|extraction|library|chemistry|ffpe|frozen|preserv\w+|fixati\w+"
    r"|rin|rqn|dv|(pct|percent) (\w+ )?mi?to?|laboratory|institution|hospital$"
    r"|^(study|data ?set|cohort|lab|cent(er|re)|((study|source|tissue source) )?site)( id| name)?$"
)
GEO_DATES = "submission|update|release"  # of the record, not of the assay
TCGA_PATIENT = r"(?i)^(tcga[-._]\w\w[-._][^\W_]{4})"
NUMBERED_PERSON = rf"(?i)^((?:{_PERSON})[\W_]*[a-z]{{0,3}}\d+)"  # as in "patient 007, cancer"
# The first number, all up to it, all before the last separator or before final letters, and the last number.
ID_PARTS = (r"(\d+)", r"^(\D*\d+)", r"^(.*)[\W_]", r"^(.*\d)\D+$", r"(\d+)\D*$")


@dataclass(frozen=True, eq=False)
class Factor:
    """A partition of the samples into blocks, one for each distinct value."""

    name: str
    codes: np.ndarray  # index into `levels`; -1 for a missing value
    levels: list[str]  # sorted
    heading: str  # empty for a part of the ids
    numbers: np.ndarray | None  # each sample's value, or its date in days
    is_date: bool

    @classmethod
    def from_column(cls, name: str, column: pd.Series, heading: str = "") -> Self:
        """`column` is a result of `parse_column`."""
        codes, levels = pd.factorize(column, sort=True)
        numbers = column.to_numpy() if column.dtype == float else None
        if is_date := column.dtype.kind == "M":
            levels = levels.astype(str).str.replace(r"( 00:00:00)?\+00:00", "", regex=True)
            numbers = ((column - column.min()) / pd.Timedelta(days=1)).to_numpy()
        return cls(name, codes, format_cells(levels), heading, numbers, is_date)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))

    @cached_property
    def blocks(self) -> np.ndarray:
        """Codes from 0 in which each sample with a missing value is a block of its own."""
        return np.where(self.codes < 0, len(self.levels) + np.cumsum(self.codes < 0) - 1, self.codes)

    @cached_property
    def is_subject(self) -> bool:
        """Whether the heading says so, unlike that of "patient: 0, 1" or "donor: living, deceased"."""
        return bool(re.match(SUBJECT_HEADING, self.heading)) and (len(self.levels) > 3 or self.has_codes)

    @cached_property
    def is_technical(self) -> bool:
        """Whether the heading, or every value, says how the samples were assayed."""
        if self.may_be_assay_date and has_word(self.heading, "date"):
            return True
        is_named = has_word(self.heading, TECHNICAL_WORDS) and not self.is_subject
        return is_named or all(has_word(level, TECHNICAL_WORDS) for level in self.levels)

    @property
    def may_be_assay_date(self) -> bool:
        """Several samples share an assay date, unlike a date of diagnosis."""
        return self.is_date and self.sizes.mean() >= 3 and not has_word(self.heading, GEO_DATES)

    @property
    def has_codes(self) -> bool:
        """Whether the values only number or letter the blocks, like K1 and K2, and are not 0 and 1."""
        prefixes = {re.sub(r"\d[\d._-]*$|\b[A-Ha-h]$", "", level) for level in self.levels}
        return len(prefixes) == 1 and self.levels != ["0", "1"]

    @property
    def description(self) -> str:
        return repr(self.name) if self.heading else self.name

    def get_labels(self, missing: object = "unknown") -> np.ndarray:
        """Each sample's level."""
        return np.array([*self.levels, missing], dtype=object)[self.codes]


def has_word(text: str, pattern: str) -> bool:
    """Whether `pattern` matches whole words of `text`, in lower case and without digits."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)).lower()
    return bool(re.search(rf"\b({pattern})\b", words))


def list_factors(annotations: pd.DataFrame) -> list[Factor]:
    """A factor for each annotation with at least two values."""
    factors = (Factor.from_column(str(name), column, str(name)) for name, column in annotations.items())
    return [factor for factor in factors if len(factor.levels) > 1]


def extract_parts(ids: Sequence[str], source: str, patterns: Sequence[str] = ID_PARTS) -> Iterator[Factor]:
    """The distinct partitions by a part of `ids` that repeats.

    >>> [part.levels for part in extract_parts(["P1_a", "P1_b", "P2_a", "P2_b"], "ids")]
    [['1', '2'], ['P1', 'P2']]
    """
    seen = set()
    for pattern in patterns:
        parts = tuple(match and match[1] for match in map(re.compile(pattern).search, ids))
        if 1 < len(set(parts) - {None}) < len(parts) - parts.count(None) and parts not in seen:
            seen.add(parts)
            yield Factor.from_column(f"a part of {source}", pd.Series(parts, dtype=object))


def subsample_features(values: np.ndarray) -> np.ndarray:
    """The most variable of an even spread of features, centred. Any samples agree in unexpressed genes."""
    subset = values[:, :: max(1, values.shape[1] // (2 * SUBSET_SIZE))]
    subset = subset - compute_means(subset, axis=0)
    variances = np.einsum("ij,ij->j", subset, subset) / len(subset)
    if np.isnan(variances).any():
        variances = compute_means(subset**2, axis=0)
    return subset.take(np.argsort(-variances)[: min(SUBSET_SIZE, np.count_nonzero(variances))], axis=1)


def measure_agreement(vectors: np.ndarray, blocks: np.ndarray) -> float:
    """Mantel's z-score of the rows' summed dot products within blocks."""
    count, sizes = len(blocks), np.bincount(blocks).astype(float)
    vectors = vectors - vectors.mean(axis=0)
    squares, sums = np.sum(vectors**2, axis=1), np.zeros((len(sizes), vectors.shape[1]))
    np.add.at(sums, blocks, vectors)
    gram = vectors @ vectors.T if count < vectors.shape[1] else vectors.T @ vectors
    # For the blocks and for the products: the sum over pairs, that of its squares, and that of squared rows.
    total, square, rows = np.array(
        [
            [sizes @ (sizes - 1), -squares.sum()],
            [sizes @ (sizes - 1), np.sum(gram**2) - squares @ squares],
            [sizes @ (sizes - 1) ** 2, squares @ squares],
        ]
    )
    pairs, triples, quadruples = np.cumprod(np.maximum(count - np.arange(4.0), 1))[1:]
    mean = total.prod() / pairs
    variance = 2 * square.prod() / pairs + 4 * (rows - square).prod() / triples - mean**2
    variance += (total**2 - 4 * rows + 2 * square).prod() / quadruples
    return float((np.sum(sums**2) - squares.sum() - mean) / np.sqrt(variance)) if variance > 1e-9 else 0.0


def compute_within_share(values: np.ndarray, blocks: np.ndarray) -> float:
    """The share of the variance of centred `values` that lies within the blocks."""
    within = center_blocks(values, np.arange(len(blocks)), blocks)
    return float(np.sum(within**2) / max(np.sum(values**2), 1e-300))


def has_overlap(blocks: np.ndarray, outcome: Outcome) -> bool:
    """Whether enough samples lie in blocks with several outcomes to compare them there."""
    share = compute_within_share(outcome.compute_residuals(), blocks)
    return share >= MIN_WITHIN_SHARE or share * len(blocks) > MIN_WITHIN_SAMPLES


def join_labels(columns: Sequence[pd.Series | np.ndarray]) -> np.ndarray:
    """One label for each sample from several columns of labels."""
    return np.array([" / ".join(map(str, row)) for row in zip(*columns, strict=True)], dtype=object)


def combine_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes from 0 for the combinations of two sets of codes."""
    return np.unique((first + 1) * (second.max() + 2) + second + 1, return_inverse=True)[1]


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether each block of `inner` lies within one block of `outer`."""
    return bool(combine_codes(inner, outer).max() + 1 == len(np.unique(inner)))

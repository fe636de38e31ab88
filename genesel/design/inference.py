"""Infer the subjects and the batches from the annotations, the sample ids and the expression values."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_basis, standardize_features
from genesel.design.duplicates import merge_groups
from genesel.design.factors import (
    ID_PARTS,
    NUMBERED_PERSON,
    SUBSET_SIZE,
    TCGA_PATIENT,
    Factor,
    combine_codes,
    compute_within_share,
    extract_parts,
    has_overlap,
    has_word,
    is_nested,
    join_labels,
    list_factors,
    measure_agreement,
    subsample_features,
)
from genesel.outcomes import Outcome

MIN_Z = 2.6  # one-sided p = 0.005
MIN_Z_ALONE = 5.0  # for a correlation that the outcome's pattern does not support
MIN_SUBJECT_COUNT = 7  # with repeats; fewer blocks may be subtypes, conditions or hospitals
MAX_SUBJECT_SHARE = 0.2  # of the samples
MAX_PAIRED_SIZE = 4
MIN_CELL_COUNT = 10  # of a donor
MIN_CONSTANT_SHARE = 0.95  # of the pairs of samples within subjects, in a nested design
MIN_BATCH_SIZE = 4  # on average
MIN_BATCH_EFFECT = 0.07  # an unnamed batch explains this share of the variance of all features
MIN_RELATED_CORRELATION, MAX_CLUSTERED_SAMPLES = 0.8, 300
SPECIMEN_LETTER = r"^(.*\d)[ ._-]?[A-Za-z]$"  # as in 03-212A
SPECIMEN_WORDS = "cell ?line|orig ident"


class Inference(NamedTuple):
    """Each sample's subject or batch, and the evidence for it."""

    labels: np.ndarray
    reason: str


class DesignInference:
    """The candidate partitions of one study's samples, and the tests that decide between them."""

    def __init__(self, values: np.ndarray, outcome: Outcome, annotations: pd.DataFrame) -> None:
        self.values, self.outcome, self.ids = values, outcome, annotations.index
        self.columns = list_factors(annotations)
        self.texts = {"the sample ids": list(map(str, self.ids.tolist()))}
        for column in self.columns:
            if len(column.levels) > 0.9 * len(self.ids) and column.numbers is None:
                self.texts[repr(column.name)] = column.get_labels("").tolist()
        # A word that every id numbers, such as "run" in x_run12_b.
        words = set.intersection(*(set(re.findall(r"[A-Za-z]+(?=\d)", str(sample))) for sample in self.ids))
        parts = self._extract_parts(*ID_PARTS, *(rf"({word}\d+)" for word in sorted(words)))
        self.factors = [factor for factor in self.columns + parts if factor.sizes.max() > 1]

    def _extract_parts(self, *patterns: str) -> list[Factor]:
        return [part for name, texts in self.texts.items() for part in extract_parts(texts, name, patterns)]

    def _compute_residuals(self, values: np.ndarray) -> np.ndarray:
        """The features without the outcome's effect, each with the same variance."""
        values = np.nan_to_num(standardize_features(values))
        return standardize_features(values - self._basis @ (self._basis.T @ values))

    @cached_property
    def _basis(self) -> np.ndarray:
        return compute_basis(self.outcome.compute_residuals())

    @cached_property
    def _profiles(self) -> np.ndarray:
        """Rows whose dot products are the samples' correlations."""
        residuals = self._compute_residuals(subsample_features(self.values))
        return residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-9)

    def infer_subjects(self) -> Inference | None:
        """The subjects by a heading or a naming convention, or else by structure."""
        named = self._extract_parts(TCGA_PATIENT) or [factor for factor in self.factors if factor.is_subject]
        for column in filter(lambda column: column.is_subject and not named, self.columns):
            named += extract_parts(column.get_labels("").tolist(), column.description, [SPECIMEN_LETTER])
        if named := named or self._extract_parts(NUMBERED_PERSON):
            return self._make_subjects(max(named, key=lambda factor: factor.blocks.max()), "names subjects")
        candidates = [
            (self._test_structure(factor), factor) for factor in filter(self._may_be_subjects, self.factors)
        ]
        if found := [(evidence, factor) for evidence, factor in candidates if evidence]:
            (_, reason), factor = max(found, key=lambda candidate: candidate[0][0])
            return self._make_subjects(factor, reason)
        return self._cluster_related_samples()

    def _test_structure(self, factor: Factor) -> tuple[float, str] | None:
        """If the blocks are subjects: the strength of the evidence, and its description."""
        sizes, is_known = factor.sizes, factor.codes >= 0
        blocks, codes = factor.codes[is_known], self.outcome.codes[is_known]
        outcome_z = measure_agreement(self.outcome.compute_residuals()[is_known], blocks)
        # Residuals with one outcome correlate negatively by construction, which these columns cancel.
        profile_z = measure_agreement(np.hstack([self._profiles, self._basis])[is_known], blocks)
        cell_sizes, is_regular = np.bincount(combine_codes(blocks, codes)), not np.ptp(sizes)
        is_constant = cell_sizes @ (cell_sizes - 1) > MIN_CONSTANT_SHARE * sizes @ (sizes - 1)
        if is_constant and min(outcome_z, profile_z) > MIN_Z:
            return outcome_z, "has blocks of correlated samples with one outcome"
        # Ids such as case_1 and control_1 are regular without being pairs.
        is_paired = profile_z > MIN_Z or (is_regular and bool(factor.heading))
        if outcome_z < -MIN_Z and np.median(sizes) <= MAX_PAIRED_SIZE and is_paired:
            return -outcome_z, "pairs samples with different outcomes"
        # Ties of a measurement, such as age, are irregular.
        is_small = sizes @ sizes <= MAX_PAIRED_SIZE * sizes.sum() and (is_regular or factor.numbers is None)
        if (is_small and profile_z > MIN_Z_ALONE) or (
            has_word(factor.heading, SPECIMEN_WORDS) and profile_z > MIN_Z
        ):
            return 0.0, "has blocks of correlated samples"
        return None

    def _may_be_subjects(self, factor: Factor) -> bool:
        """Many blocks, none of them large; or a few cell lines, or donors of single cells."""
        sizes = factor.sizes
        if factor.is_technical or factor.is_date or len(sizes) < 3:
            return False
        if np.sum(sizes > 1) >= MIN_SUBJECT_COUNT and sizes.max() <= MAX_SUBJECT_SHARE * len(self.ids):
            return True
        has_barcodes = all(re.search("[ACGT]{12}", sample) for sample in self.texts["the sample ids"])
        is_donor_code = factor.has_codes and (not factor.heading or has_word(factor.heading, "sample"))
        has_cells = (has_barcodes or is_donor_code) and np.median(sizes) >= MIN_CELL_COUNT
        return bool(has_cells or has_word(factor.heading, SPECIMEN_WORDS))

    def _cluster_related_samples(self) -> Inference | None:
        """Small, tight clusters that span the outcomes, like cell lines that nothing names."""
        if len(self.ids) > MAX_CLUSTERED_SAMPLES or self._profiles.shape[1] < 30:
            return None
        is_related = self._profiles @ self._profiles.T > MIN_RELATED_CORRELATION
        codes = merge_groups(np.arange(len(self.ids)), list(zip(*np.nonzero(is_related), strict=True)))
        sizes, share = np.bincount(codes), compute_within_share(self.outcome.compute_residuals(), codes)
        if len(sizes) < 3 or sizes.max() > 2 * min(np.median(sizes), 6) or share < 0.8:
            return None
        labels = pd.Series(self.ids.astype(str)).groupby(codes).transform("min").to_numpy(dtype=object)
        return Inference(labels, "the expression values: related samples, far closer than all others")

    def _make_subjects(self, factor: Factor, evidence: str) -> Inference:
        labels, is_missing = factor.get_labels(), factor.codes < 0
        labels[is_missing] = [f"sample {sample}" for sample in self.ids[is_missing]]
        if is_missing.any():
            evidence += f"; each of the {is_missing.sum()} samples without a value is its own subject"
        return Inference(labels, f"{factor.description}, which {evidence}")

    def infer_batches(self, groups: np.ndarray | None) -> Inference | None:
        """Cross the technical factors, as far as outcomes can still be compared within the batches."""
        factors = [f for f in self.factors if groups is None or not is_nested(f.blocks, groups)]
        codes, used = np.zeros(len(self.ids), dtype=int), list[Factor]()
        for factor in sorted(filter(_may_be_batches, factors), key=lambda factor: len(factor.levels)):
            crossed = combine_codes(codes, factor.codes)
            max_count = len(codes) / (MIN_BATCH_SIZE if used else 2)
            if codes.max() < crossed.max() < max_count and has_overlap(crossed, self.outcome):
                codes = crossed
                used.append(factor)
        if not used:
            return self._infer_unnamed_batches(factors)
        names = " and ".join(factor.description for factor in used)
        return Inference(join_labels([factor.get_labels() for factor in used]), f"{names} (technical)")

    def _infer_unnamed_batches(self, factors: list[Factor]) -> Inference | None:
        """A column of a few codes that cut across the outcome, and that shift the features at large."""
        for factor in factors:
            is_few = len(factor.levels) < MIN_SUBJECT_COUNT and factor.sizes.min() >= MIN_BATCH_SIZE
            is_candidate = is_few and factor.heading and factor.has_codes and factor.codes.min() >= 0
            if not (is_candidate and has_overlap(factor.codes, self.outcome)):
                continue
            residuals = self._compute_residuals(
                self.values[:, :: max(1, self.values.shape[1] // SUBSET_SIZE)]
            )
            indicators = np.eye(len(factor.levels))[factor.codes]
            basis = compute_basis(indicators - self._basis @ (self._basis.T @ indicators))
            effect = np.sum((basis.T @ residuals) ** 2) / residuals.size - basis.shape[1] / len(self.ids)
            # Removing the outcome's effect has also removed the part of the batches' that coincides with it.
            effect /= compute_within_share(self.outcome.compute_residuals(), factor.codes)
            if effect > MIN_BATCH_EFFECT and measure_agreement(residuals, factor.codes) > MIN_Z_ALONE:
                reason = f"{factor.description}, whose codes explain {effect:.0%} of the variance"
                return Inference(factor.get_labels(), reason)
        return None


def _may_be_batches(factor: Factor) -> bool:
    has_fractions = factor.numbers is not None and not factor.is_date and np.any(factor.numbers % 1 > 0)
    return factor.may_be_assay_date or (factor.is_technical and not has_fractions)

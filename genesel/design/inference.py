"""Infer the subjects and the batches from the annotations, the sample ids and the expression values."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_block_means
from genesel._utils.errors import InputError, format_items
from genesel.design.duplicates import merge_groups
from genesel.design.factors import (
    Factor,
    combine_codes,
    compute_mixed_share,
    extract_stems,
    is_nested,
    join_labels,
    list_factors,
)
from genesel.design.similarity import Similarity, SimilarityTest, subsample_features
from genesel.outcomes import Outcome

SUBJECT_ALPHA = 0.005
BATCH_ALPHA = 1e-4
MAX_SMALL_BLOCK = 6  # samples; larger blocks may be subtypes or batches,
MIN_MANY_BLOCKS = 8  # unless there are this many of them
MIN_BATCH_SIZE = 4  # on average; smaller batches cost power, and are used only if they show in the values
MAX_REPLICATES = 4  # nested blocks up to this size cost so little that they are grouped without similarity
MAX_ID_COLUMNS = 3
MAX_CLUSTERED_SAMPLES, MIN_CLUSTERED_FEATURES, MIN_RELATED_CORRELATION = 300, 30, 0.8
TCGA_PATIENT = r"tcga[-._]\w\w[-._]\w{4}"


class Inference(NamedTuple):
    """Each sample's subject or batch, and the evidence for it."""

    labels: np.ndarray
    reason: str


class DesignInference:
    """The candidate partitions of one study's samples, and the tests that decide between them."""

    def __init__(self, values: np.ndarray, outcome: Outcome, annotations: pd.DataFrame) -> None:
        self.values, self.outcome, self.ids = values, outcome, annotations.index
        self.annotations, self.columns = annotations, list_factors(annotations)

    @cached_property
    def factors(self) -> list[Factor]:
        """The annotations with repeated values, then the parts of the ids and of id-like annotations."""
        ids = {"the sample ids": list(map(str, self.ids.tolist()))}
        for column in sorted(self.columns, key=lambda column: column.topic != "subject"):
            is_id = len(column.levels) > 0.9 * len(self.ids) and column.numbers is None
            if is_id and column.topic != "technical" and len(ids) <= MAX_ID_COLUMNS:
                ids[repr(column.name)] = column.get_labels("").tolist()
        stems = [stem for source, texts in ids.items() for stem in extract_stems(texts, source)]
        return [f for f in self.columns + stems if len(f.levels) > 1 and f.sizes.max() > 1]

    @cached_property
    def probe(self) -> np.ndarray:
        return np.nan_to_num(subsample_features(self.values))

    @cached_property
    def outcome_design(self) -> np.ndarray:
        return self.outcome.compute_residuals()

    @cached_property
    def test(self) -> SimilarityTest:
        return SimilarityTest(self.probe, self.outcome_design)

    def infer_related_samples(self) -> Inference | None:
        """Small, tight clusters that span the outcomes, like cell lines, where nothing names them."""
        if len(self.ids) > MAX_CLUSTERED_SAMPLES or self.probe.shape[1] < MIN_CLUSTERED_FEATURES:
            return None
        is_related = self.test.residuals @ self.test.residuals.T > MIN_RELATED_CORRELATION
        codes = merge_groups(np.arange(len(self.ids)), list(zip(*np.nonzero(is_related), strict=True)))
        sizes = np.bincount(codes)
        if len(sizes) < 3 or sizes.max() > min(2 * MAX_SMALL_BLOCK, 2 * np.median(sizes)):
            return None
        if compute_mixed_share(codes, self.outcome.codes) < 0.9 or self.test.dimension < len(sizes) / 2:
            return None
        labels = pd.Series(self.ids.astype(str)).groupby(codes).transform("min").to_numpy(dtype=object)
        return Inference(labels, "the expression values: related samples, far closer than all others")

    def infer_batches(self, groups: np.ndarray | None = None) -> Inference | None:
        """Combine the technical factors, as far as outcomes can still be compared within the batches."""
        codes = np.zeros(len(self.ids), dtype=int)
        used: list[Factor] = []
        for factor in sorted(self.factors, key=lambda factor: len(factor.levels)):
            if factor.topic != "technical" or (groups is not None and is_nested(factor.blocks, groups)):
                continue
            combined = combine_codes(codes, factor.codes)
            if combined.max() == codes.max() or factor.sizes.mean() < 2 or factor.has_fractions:
                continue
            is_fine = len(codes) < MIN_BATCH_SIZE * (combined.max() + 1) and combined.max() > 1
            # Many small batches are candidates for the subjects first.
            if is_fine and (used or (groups is None and combined.max() >= MIN_MANY_BLOCKS - 1)):
                continue
            if is_fine and (self.test.measure(combined).p_value > BATCH_ALPHA):
                continue
            if compute_mixed_share(combined, self.outcome.codes) > (0.5 if used else 0):
                codes = combined
                used.append(factor)
        if not used:
            return None
        names = " and ".join(map(_describe_factor, used))
        return Inference(join_labels([factor.get_labels() for factor in used]), f"{names} (technical)")

    def infer_unnamed_batches(self, groups: np.ndarray | None) -> Inference | None:
        """A few large blocks that cut across the outcome and differ in expression, under any heading."""
        results = [
            (self._measure_between(factor.codes + 1, groups), factor)
            for factor in self.factors
            if factor.topic == "unknown"
            and factor.sizes.mean() >= MIN_BATCH_SIZE
            and factor.sizes.sum() >= 0.9 * len(self.ids)
            and (factor.numbers is None or len(factor.levels) < MIN_MANY_BLOCKS)
            and compute_mixed_share(factor.codes, self.outcome.codes) > 0.5
            and not (groups is not None and is_nested(factor.blocks, groups))
            # A part of the ids that varies within subjects is a time point or a tissue.
            and (factor.heading or groups is None or is_nested(groups, factor.blocks))
        ]
        results = [result for result in results if result[0].p_value < BATCH_ALPHA]
        if not results:
            return None
        similarity, factor = max(results, key=lambda result: result[0].correlation)
        return Inference(factor.get_labels(), _describe_factor(factor, similarity))

    def infer_subjects(self, batches: np.ndarray | None) -> Inference | None:
        """The subjects by a patient-like heading or a TCGA barcode, or else by structure."""
        for factor in self.columns:
            self._check_filled(factor)
        named = [factor for factor in self.factors if factor.topic == "subject"]
        named = named or [factor for factor in self.factors if factor.matches(TCGA_PATIENT)]
        named = named or list(self._strip_specimen_letters())
        if named:
            factor = max(named, key=lambda factor: len(factor.levels))
            return self._make_subjects(factor, f"{_describe_factor(factor)}, which names subjects")
        candidates = [factor for factor in self.factors if self._may_be_subjects(factor, batches)]
        if not candidates:
            return None
        design = self.outcome_design
        if batches is not None:
            design = np.column_stack([design, np.eye(batches.max() + 1)[batches]])
        test, results = self.test if batches is None else SimilarityTest(self.probe, design), []
        for factor in candidates:
            similarity = test.measure(factor.blocks)
            numbers = factor.numbers if similarity.p_value < SUBJECT_ALPHA else None
            if numbers is not None and len(factor.levels) >= MIN_MANY_BLOCKS:  # a trend is no similarity
                trend = np.column_stack([design, np.nan_to_num(numbers - np.nanmean(numbers))])
                similarity = SimilarityTest(self.probe, trend).measure(factor.blocks)
            is_plausible = similarity.p_value < 0.1 or factor.sizes.max() <= MAX_REPLICATES
            if similarity.p_value < SUBJECT_ALPHA or (is_plausible and self._is_nested_by_design(factor)):
                results.append((similarity, factor))
        decided = [result for result in results if self._is_decidable(result[1])]
        if not decided:
            for _, factor in results:
                if is_nested(factor.blocks, self.outcome.codes):
                    raise _make_ambiguity_error(factor)
            return None
        # The partition that explains the most similar pairs; then any coarser one that adds to it.
        similarity, best = max(decided, key=lambda result: _score_evidence(*result))
        for coarser_similarity, factor in sorted(decided, key=lambda result: -len(result[1].levels)):
            is_coarser = factor.blocks.max() < best.blocks.max() and is_nested(best.blocks, factor.blocks)
            is_small = best.blocks.max() < MAX_SMALL_BLOCK * len(factor.levels)
            if is_coarser and is_small and self._measure_between(factor.blocks, best.blocks).p_value < 0.01:
                similarity, best = coarser_similarity, factor
        return self._make_subjects(best, _describe_factor(best, similarity))

    def _strip_specimen_letters(self) -> Iterator[Factor]:
        """The subjects of a subject column whose values end in a letter for the specimen, like 03-212A."""
        for column in self.columns:
            if column.topic == "subject" and column.matches(r".*\d[ ._-]?[a-z]"):
                stems = np.array([label[:-1].rstrip(" ._-") for label in column.get_labels("")])
                if (factor := Factor.from_values(f"a part of {column.name!r}", stems)).sizes.max() > 1:
                    yield factor

    def _may_be_subjects(self, factor: Factor, batches: np.ndarray | None) -> bool:
        """False for measurements, categories, experimental conditions and the batches."""
        codes, typical_size = self.outcome.codes, np.median(factor.sizes)
        is_small, is_many = typical_size <= MAX_SMALL_BLOCK, len(factor.levels) >= MIN_MANY_BLOCKS
        if len(factor.levels) < 3 or factor.has_fractions:
            return False
        if batches is not None and is_nested(batches, factor.blocks):
            return False
        if is_small and factor.sizes.max() > 5 * typical_size + 1:
            return False  # a category among single samples
        if typical_size == 1 and not factor.heading and not factor.matches(r".*\d.*"):
            return False  # words that a few ids share
        if factor.topic == "specimen" or (factor.topic == "unknown" and self._has_cell_barcodes):
            return True
        if factor.topic != "unknown":  # many small blocks outweigh the heading, as for "tumour_id"
            is_id = factor.has_id_values and (factor.numbers is None or factor.has_id_heading)
            is_cluster = is_many and is_small and (is_id or factor.topic == "technical")
            return is_cluster or self._is_nested_by_design(factor)
        if self.outcome.classes:
            first_indices = np.unique(combine_codes(factor.blocks, codes), return_index=True)[1]
            if np.bincount(codes[first_indices]).min() < 2:
                return False  # subtypes of one class
        cells = (combine_codes(f.codes, codes) for f in self.columns if f.topic == "biological")
        return is_many or not any(is_nested(c, factor.codes) and is_nested(factor.codes, c) for c in cells)

    @cached_property
    def _has_cell_barcodes(self) -> bool:
        return all(re.search("[ACGT]{12}", str(sample)) for sample in self.ids)

    def _is_decidable(self, factor: Factor) -> bool:
        """Whether similar blocks are subjects. A few large ones could be subtypes or batches instead."""
        is_small = np.median(factor.sizes) <= MAX_SMALL_BLOCK
        if is_small or len(factor.levels) >= MIN_MANY_BLOCKS or factor.topic == "specimen":
            return True
        is_mostly_nested = compute_mixed_share(factor.blocks, self.outcome.codes) < 0.5
        return is_mostly_nested and (factor.has_id_values or self._has_cell_barcodes)

    def _is_nested_by_design(self, factor: Factor) -> bool:
        """Whether many blocks each have one outcome, which neither chance nor tied measurements explain."""
        shares = np.bincount(self.outcome.codes) / len(self.ids)
        log_probability = np.log(np.sum(shares ** factor.sizes[:, None], axis=1) + 1e-300).sum()
        is_fine = len(factor.levels) >= MIN_MANY_BLOCKS and np.median(factor.sizes) > 1
        is_text = factor.numbers is None or (np.ptp(factor.sizes) == 0 and bool(self.outcome.classes))
        return is_fine and is_text and log_probability < -4 and is_nested(factor.blocks, self.outcome.codes)

    def _measure_between(self, blocks: np.ndarray, groups: np.ndarray | None) -> Similarity:
        """The similarity within blocks. Where the groups are nested in them, each group counts once."""
        blocks = np.unique(blocks, return_inverse=True)[1]
        if groups is None:
            return self.test.measure(blocks)
        if not is_nested(groups, blocks):
            centred = (values - compute_block_means(values, groups)[groups] for values in self._test_inputs)
            return SimilarityTest(*centred).measure(blocks)
        test = SimilarityTest(*(compute_block_means(values, groups) for values in self._test_inputs))
        return test.measure(blocks[np.unique(groups, return_index=True)[1]])

    @property
    def _test_inputs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.probe, self.outcome_design

    def _check_filled(self, factor: Factor) -> None:
        """Refuse a subject column that may be filled only in each subject's first row."""
        if factor.topic != "subject" or factor.sizes.max() > 1:
            return
        is_empty = self.annotations[factor.name].isna().to_numpy()
        is_one_class = compute_mixed_share(is_empty.astype(int), self.outcome.codes) == 0  # such as controls
        if is_empty.mean() > 0.1 and not is_one_class:
            raise InputError(
                f"{factor.name!r} is empty for {format_items(self.ids[is_empty])}, and no value repeats. "
                "Does an empty cell mean the patient above it? Then fill in every row, with NA for no "
                "patient. If all samples are independent, pass `group='none'`."
            )

    def _make_subjects(self, factor: Factor, reason: str) -> Inference:
        labels, is_missing = factor.get_labels(), factor.codes < 0
        labels[is_missing] = [f"sample {sample}" for sample in self.ids[is_missing]]
        if is_missing.any():
            reason += f"; each of the {is_missing.sum()} samples without a value is its own subject"
        return Inference(labels, reason)


def _score_evidence(similarity: Similarity, factor: Factor) -> float:
    return similarity.correlation * np.sqrt(factor.sizes @ (factor.sizes - 1))


def _describe_factor(factor: Factor, similarity: Similarity | None = None) -> str:
    text = repr(factor.name) if factor.heading else factor.name
    if similarity is None:
        return text
    if similarity.p_value >= SUBJECT_ALPHA:
        return f"{text}: samples that share a value always share their outcome"
    return (
        f"{text}: samples that share a value are alike (intraclass correlation {similarity.correlation:.2f})"
    )


def _make_ambiguity_error(factor: Factor) -> InputError:
    option = f"`group={factor.name!r}`" if factor.heading else "`group_pattern=` to capture that part"
    return InputError(
        f"Within each class, the samples form blocks of similar expression by {factor.name} "
        f"({format_items(factor.levels)}). If these are subjects, cell lines or batches, the samples are not "
        f"independent: pass {option}. If they are biological subtypes, pass `group='none'`."
    )

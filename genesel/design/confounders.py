"""Find what else, besides expression, is associated with the outcome."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_basis, compute_block_means, compute_means
from genesel._utils.columns import MAX_CATEGORIES
from genesel.design.factors import (
    BATCH_WORDS,
    DISEASE_WORDS,
    SEX_VALUES,
    Factor,
    combine_codes,
    extract_stems,
    is_nested,
    list_factors,
)
from genesel.outcomes import Outcome

type Role = Literal["technical", "demographic", "consequence", "other"]

ALPHA = 0.05
STRATUM_SIZE, MAX_STRATA = 6, 40  # subjects in each quantile bin of a measurement, and bins
Y_GENES = {"RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "UTY", "USP9Y", "ZFY", "EIF2S3Y"}
MIN_CONSEQUENCE_STRENGTH = 0.7  # of a subtype or grade; two equal classes then agree with it in 85%
PLACEHOLDER = r"0|no(ne|t .*)?|n\W?a\W?|normal|healthy|benign|control|neg(ative)?"
MIN_SEX_SEPARATION = 4  # in SDs; splitting one normal distribution gives 2.7


class Confounder(NamedTuple):
    """A property of the samples, and its association with the outcome.

    Attributes
    ----------
    name : str
    role : {"technical", "demographic", "consequence", "other"}
        A consequence or a recoding of the outcome is never adjusted for.
    strength : float
        From 0 to 1: Cramér's V for categories, and the correlation with their ranks for numbers.
    p_value : float
        A subject counts once for each outcome that it has.
    values : Series
        Floats for a measurement, otherwise categories.
    """

    name: str
    role: Role
    strength: float
    p_value: float
    values: pd.Series

    @property
    def is_associated(self) -> bool:
        return self.p_value < ALPHA


def find_confounders(
    annotations: pd.DataFrame,
    measures: Mapping[str, np.ndarray],
    outcome: Outcome,
    groups: np.ndarray,
    *,
    has_no_batches: bool = False,
) -> list[Confounder]:
    """Test each annotation and each technical measure against the outcome, the smallest p-value first."""
    confounders = []
    for name, measure in measures.items():
        values = pd.Series(measure, annotations.index, name=name)
        confounders.append(
            Confounder(name, "technical", *measure_association(values, outcome, groups), values)
        )
    stems = extract_stems(list(map(str, annotations.index)), "the sample ids")
    for factor in list_factors(annotations) + [stem for stem in stems if stem.topic == "technical"]:
        numbers = factor.numbers
        if numbers is None and outcome.kind != "survival":  # whose follow-up is computed from dates
            numbers = factor.parse_dates()
        is_measurement = len(factor.levels) > MAX_CATEGORIES and numbers is not None
        if is_measurement and factor.topic == "technical":
            is_measurement = factor.sizes.mean() < 3  # otherwise numbered batches
        is_grouping = is_nested(factor.blocks, groups) and is_nested(groups, factor.blocks)
        if factor.topic == "subject" or (is_grouping and not is_measurement):
            continue
        if is_measurement or 2 * len(factor.levels) <= len(np.unique(groups[factor.codes >= 0])):
            cells = numbers if is_measurement else factor.get_labels(None)
            values = pd.Series(cells, annotations.index, name=factor.name)
            strength, p_value = measure_association(values, outcome, groups)
            role = _assign_role(factor, outcome, strength, has_no_batches=has_no_batches)
            confounders.append(Confounder(factor.name, role, strength, p_value, values))
    return sorted(confounders, key=lambda confounder: confounder.p_value)


def measure_association(values: pd.Series, outcome: Outcome, groups: np.ndarray) -> tuple[float, float]:
    """The strength and the p-value of Pillai's trace, which for two classes is a chi-square or rank test."""
    from scipy.special import chdtrc

    if values.dtype == float:
        ranks = values.rank(pct=True)
        is_known = ranks.notna().to_numpy()
        if np.ptp(outcome.codes[is_known]):
            columns = ranks.to_numpy()[is_known, None]
        else:  # recorded for one class only
            columns, is_known = is_known[:, None].astype(float), np.ones_like(is_known)
    else:
        codes, is_known = pd.factorize(values, use_na_sentinel=False)[0], np.ones(len(values), dtype=bool)
        columns = np.eye(codes.max() + 1)[codes]
    units = combine_codes(groups[is_known], outcome.codes[is_known])
    means = (compute_block_means(side, units) for side in (columns, outcome.compute_residuals()[is_known]))
    first, second = map(compute_basis, means)
    if not (first.size and second.size):
        return 0.0, 1.0
    trace, ranks = np.sum((first.T @ second) ** 2), (first.shape[1], second.shape[1])
    return float(np.sqrt(trace / min(ranks))), float(chdtrc(np.prod(ranks), units.max() * trace))


def _assign_role(factor: Factor, outcome: Outcome, strength: float, *, has_no_batches: bool) -> Role:
    classes = [name.casefold() for name in outcome.classes]
    names_classes = any(
        level in classes or any(len(name) > 2 and name in level for name in classes)
        for level in map(str.casefold, factor.levels)
        if not level.isdigit()
    )
    is_sex_outcome = bool(classes) and all(re.fullmatch(SEX_VALUES, name) for name in classes)
    if factor.topic == "outcome" or (is_sex_outcome and factor.matches(SEX_VALUES)):
        return "consequence"
    is_recoding = _is_recoding(factor, outcome)
    if is_recoding and names_classes and not factor.has_heading_word(BATCH_WORDS):
        return "consequence"
    if factor.topic in ("technical", "demographic"):
        return factor.topic
    merges_classes = bool(classes) and factor.topic == "biological" and is_nested(outcome.codes, factor.codes)
    restates_outcome = strength >= MIN_CONSEQUENCE_STRENGTH and factor.has_heading_word(DISEASE_WORDS)
    if merges_classes or restates_outcome or _is_class_specific(factor, outcome):
        return "consequence"
    if not is_recoding:
        return "other"
    # A few unexplained codes that coincide with the classes may be batches.
    is_unexplained = factor.topic != "biological" and len(factor.levels) <= MAX_CATEGORIES
    is_code = bool(classes) and not factor.has_fractions
    return "technical" if is_unexplained and is_code and not has_no_batches else "consequence"


def _is_recoding(factor: Factor, outcome: Outcome) -> bool:
    """Whether the factor's values determine the class, or the order of an outcome without classes."""
    is_known = factor.codes >= 0
    codes, numbers = factor.codes[is_known], factor.numbers
    is_measurement = numbers is not None and len(factor.levels) > MAX_CATEGORIES
    if outcome.classes and not is_measurement:
        return is_nested(codes, outcome.codes[is_known])
    frame = outcome.to_frame()
    if outcome.classes:
        sequence = outcome.codes[is_known][np.argsort(numbers[is_known])]  # type: ignore[index]
    elif is_measurement:
        return bool(frame.rank().corrwith(pd.Series(numbers, frame.index).rank()).abs().max() > 0.98)
    elif any(is_nested(codes, pd.factorize(frame[name])[0][is_known]) for name in frame):
        return True
    else:
        sequence = codes[np.argsort(frame.iloc[:, 0].to_numpy()[is_known])]
    return bool(np.count_nonzero(np.diff(sequence)) < len(np.unique(sequence)))


def _is_class_specific(factor: Factor, outcome: Outcome) -> bool:
    """Whether the factor varies, but one class has only a placeholder for it, as normal tissue for stage."""
    for code in range(len(outcome.classes)):
        own, others = factor.codes[outcome.codes == code], factor.codes[outcome.codes != code]
        is_placeholder = not np.ptp(own) and (own[0] < 0 or np.mean(others == own[0]) < 0.2)
        if is_placeholder and own[0] >= 0 and factor.topic == "unknown":  # or the class's only laboratory
            is_placeholder = bool(re.fullmatch(PLACEHOLDER, factor.levels[own[0]], re.IGNORECASE))
        if is_placeholder and len(np.unique(others[others != own[0]])) > 1:
            return True
    return False


def infer_sex(values: np.ndarray, symbols: Sequence[str]) -> np.ndarray | None:
    """Each sample's sex from XIST and the Y genes, or None unless they split the samples in two."""
    signs = np.array([(symbol in Y_GENES) - (symbol == "XIST") for symbol in map(str.upper, symbols)])
    markers = values[:, signs != 0]
    if not markers.size:
        return None
    signs = signs[signs != 0]
    markers = np.nan_to_num(markers - compute_means(markers, axis=0)) * signs
    weights = markers.std(axis=0)  # probes that do not respond count little
    scores = markers @ weights
    ordered, sizes = np.sort(scores), np.arange(1, len(scores))
    split = np.argmax(np.cumsum(ordered)[:-1] ** 2 / (sizes * sizes[::-1]))
    is_male = scores > ordered[split]
    if min(is_male.sum(), (~is_male).sum()) < 2:
        return None

    def compute_separation(scores: np.ndarray) -> float:
        means = np.array([scores[~is_male].mean(), scores[is_male].mean()])
        return (means[1] - means[0]) / (np.std(scores - means[is_male.astype(int)], ddof=2) + 1e-12)

    # XIST alone also varies between female tumours, so any Y genes must agree.
    y_genes_agree = (signs < 0).all() or compute_separation(markers @ (weights * (signs > 0))) > 2
    is_bimodal = compute_separation(scores) > MIN_SEX_SEPARATION
    return np.where(is_male, "male", "female") if is_bimodal and y_genes_agree else None


def compute_strata(values: pd.Series, subject_count: int) -> np.ndarray:
    """Codes for the categories, or for quantile bins of a measurement. Missing values are one stratum."""
    if values.dtype == float:
        values = np.ceil(values.rank(pct=True) * np.clip(subject_count // STRATUM_SIZE, 2, MAX_STRATA))
    return pd.factorize(values, sort=True)[0] + 1

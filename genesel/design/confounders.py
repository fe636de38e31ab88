"""Find what else, besides expression, is associated with the outcome."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel._utils.arrays import compute_basis, compute_block_means, compute_means
from genesel._utils.columns import MAX_CATEGORIES
from genesel.design.factors import Factor, combine_codes, extract_parts, has_word, list_factors
from genesel.outcomes import Outcome

type Role = Literal["technical", "demographic", "consequence", "other"]

ALPHA = 0.05
STRATUM_SIZE, MAX_STRATA = 6, 40  # subjects in each quantile bin of a measurement, and bins
Y_GENES = {"RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "UTY", "USP9Y", "ZFY", "EIF2S3Y"}
DEMOGRAPHIC_WORDS = r"age|sex|gender|(fe)?male|^([mf]|(wo)?m[ae]n|young|old)$"
MIN_RECODING_STRENGTH = 0.8
MIN_SEX_SEPARATION = 4  # in SDs; splitting one normal distribution gives 2.7


class Confounder(NamedTuple):
    """A property of the samples, and its association with the outcome.

    Attributes
    ----------
    name : str
    role : {"technical", "demographic", "consequence", "other"}
        Only a technical or a demographic one can rule out a signal. A consequence restates the outcome.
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

    @property
    def needs_control(self) -> bool:
        return self.is_associated and self.role in ("technical", "demographic")


def find_confounders(
    annotations: pd.DataFrame, technical: Mapping[str, ArrayLike], outcome: Outcome, groups: np.ndarray
) -> list[Confounder]:
    """Test each annotation and each `technical` property against the outcome, the smallest p-value first."""
    confounders = []
    for name, measure in technical.items():
        values = pd.Series(measure, annotations.index, name=name)
        confounders.append(
            Confounder(name, "technical", *measure_association(values, outcome, groups), values)
        )
    parts = extract_parts(list(map(str, annotations.index)), "the sample ids")
    for factor in list_factors(annotations) + [part for part in parts if part.is_technical]:
        if (cells := _get_tested_values(factor, groups)) is not None:
            values = pd.Series(cells, annotations.index, name=factor.name)
            strength, p_value = measure_association(values, outcome, groups)
            role = _assign_role(factor, outcome, strength)
            confounders.append(Confounder(factor.name, role, strength, p_value, values))
    return sorted(confounders, key=lambda confounder: confounder.p_value)


def _get_tested_values(factor: Factor, groups: np.ndarray) -> np.ndarray | None:
    """A measurement's numbers, or else the categories. None for a column of ids."""
    is_batch = factor.is_technical and factor.sizes.mean() >= 3
    if factor.numbers is not None and len(factor.levels) > MAX_CATEGORIES and not is_batch:
        return None if factor.is_subject else factor.numbers
    is_id = 2 * len(factor.levels) > len(np.unique(groups[factor.codes >= 0]))
    return None if is_id or factor.is_subject else factor.get_labels(None)


def measure_association(values: pd.Series, outcome: Outcome, groups: np.ndarray) -> tuple[float, float]:
    """The strength and the p-value of Pillai's trace, on the rows that have a value.

    For two classes it is a chi-square test or a rank test.
    """
    from scipy.special import chdtrc

    is_known = values.notna().to_numpy()
    if values.dtype == float:
        columns = values[is_known].rank(pct=True).to_numpy()[:, None]
    else:
        columns = pd.get_dummies(values[is_known]).to_numpy(dtype=float)
    units = combine_codes(groups[is_known], outcome.codes[is_known])
    means = (
        compute_block_means(side, units) for side in (columns, outcome.compute_residuals()[is_known].round(9))
    )
    first, second = map(compute_basis, means)
    if not (first.size and second.size):
        return 0.0, 1.0
    trace, ranks = np.sum((first.T @ second) ** 2), (first.shape[1], second.shape[1])
    return float(np.sqrt(trace / min(ranks))), float(chdtrc(np.prod(ranks), units.max() * trace))


def _assign_role(factor: Factor, outcome: Outcome, strength: float) -> Role:
    """A technical or demographic column is a consequence if the outcome is what it records."""
    classes = [name.casefold() for name in outcome.classes if len(name) > 2 and not name.isdecimal()]
    if factor.is_technical:
        names_classes = any(name in " ".join(factor.levels).casefold() for name in classes)
        is_restated = names_classes and strength > MIN_RECODING_STRENGTH
        return "consequence" if is_restated and not has_word(factor.heading, "batch") else "technical"
    if not (_are_demographic([factor.heading]) or _are_demographic(factor.levels)):
        return "other"
    # Classes such as 0 and 1, and other outcomes, do not say what they stand for.
    is_outcome = _are_demographic(classes) and strength > MIN_RECODING_STRENGTH
    is_outcome |= _are_demographic([outcome.name]) and strength > 0.5
    return "consequence" if is_outcome else "demographic"


def _are_demographic(texts: Sequence[str]) -> bool:
    return all(has_word(text, DEMOGRAPHIC_WORDS) for text in texts)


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

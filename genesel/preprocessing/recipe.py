"""The preprocessing recipe: steps for each sample alone, and the settings of those that a fold learns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from genesel._utils.arrays import get_row_blocks
from genesel._utils.errors import InputError
from genesel.preprocessing.normalizer import Normalizer, fit_baseline
from genesel.preprocessing.transforms import (
    CT_LIMIT,
    TRANSFORMS,
    Transform,
    check_direction,
    find_dropouts,
    infer_transform,
)

IMPUTATIONS = {"mean": "training means", "fuzzy-go": "fuzzy clusters of genes, guided by GO"}


@dataclass(frozen=True)
class Recipe:
    """How raw values become the values that are analysed.

    Parameters
    ----------
    transform : str
        One of `TRANSFORMS`, applied to each sample alone.
    standardise : bool
        Whether each sample is then given mean 0 and SD 1 across its genes.
    impute : {"mean", "fuzzy-go"}
        How missing values are filled. It is learnt inside each training fold.
    baseline : Normalizer, optional
        The features that give each sample's size factor, as `suited_to` finds them. Without one,
        counts and intensities are scaled by all of a sample's values, and other values not at all.
    dropout_indices : tuple of int
        The features whose undetected values are not what the transform assumes: failed qPCR reactions, or
        proteins that are absent.
    dropout_value : float, optional
        The raw value that replaces those: the proteins' detection limit, or by default a missing value.
    """

    transform: str = "none"
    standardise: bool = False
    impute: str = "mean"
    baseline: Normalizer | None = None
    dropout_indices: tuple[int, ...] = field(default=(), repr=False)
    dropout_value: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for value, known in ((self.transform, TRANSFORMS), (self.impute, IMPUTATIONS)):
            if value not in known:
                raise InputError(f"Unknown preprocessing step {value!r}. Choose from: {', '.join(known)}.")

    @classmethod
    def suited_to(
        cls, values: ArrayLike, transform: str = "auto", housekeeping: Sequence[int] | None = None
    ) -> Recipe:
        """The recipe for a samples x features matrix. `housekeeping` holds the indices of reference genes."""
        raw = np.asarray(values, dtype=float)
        name = infer_transform(raw) if transform == "auto" else {"logs": "none"}.get(transform, transform)
        if transform == "auto" and name == "none":
            check_direction(raw)
        recipe = cls(name, False, "mean", None, *find_dropouts(raw, name))
        if housekeeping is not None and len(housekeeping):
            return recipe.fit_baseline(raw, np.unique(housekeeping))
        if transform == "none" or raw.shape[1] < recipe.scale.min_features:
            return cls("asinh") if transform == "auto" and recipe.scale.is_ratio_scale else recipe
        if raw.shape[1] >= recipe.scale.max_baseline_features:
            return replace(recipe, standardise=name == "intensities")
        return recipe.fit_baseline(raw)

    def fit_baseline(self, raw: np.ndarray, housekeeping: np.ndarray | None = None) -> Recipe:
        """This recipe with `housekeeping`, or else the stable features of `raw`, as its baseline."""
        if (baseline := fit_baseline(raw, self.transform, housekeeping)) is None:
            return self
        # The offsets are shifted so that the size factors keep the unit that they have without a baseline.
        offsets = np.array(baseline.offsets) - self.compute_log_size_factors(raw).mean()
        return replace(self, baseline=replace(baseline, offsets=tuple(offsets.tolist())))

    def make_portable(self, raw: np.ndarray) -> Recipe:
        """This recipe, unless it is the papers' z-score of raw values, which needs all genes."""
        if self.transform != "none" or not self.standardise:
            return self
        return replace(
            Recipe.suited_to(raw, "logs" if infer_transform(raw) == "none" else "auto"), impute=self.impute
        )

    def __str__(self) -> str:
        text = self.scale.description
        if self.baseline is not None:
            kind = "housekeeping genes" if self.baseline.is_housekeeping else "stable features"
            text = "log-scale values" if self.transform == "none" else text
            text += f"; each sample normalised by {len(self.baseline.indices)} {kind}"
        return f"{text}, then a z-score within each sample" if self.standardise else text

    @property
    def changes_values(self) -> bool:
        return self.transform != "none" or self.standardise or self.baseline is not None

    @property
    def scale(self) -> Transform:
        return TRANSFORMS[self.transform]

    @property
    def has_size_factors(self) -> bool:
        return self.scale.is_ratio_scale or self.baseline is not None

    def apply(self, raw: np.ndarray) -> np.ndarray:
        """Run the steps that need only the sample itself. Missing values stay missing."""
        if not self.changes_values:
            return raw
        values = np.empty(raw.shape)
        for rows in get_row_blocks(raw):
            block = self.replace_dropouts(raw[rows])
            block = self.scale.normalize(block, self.compute_log_size_factors(block))
            values[rows] = standardize_samples(block) if self.standardise else block
        return values

    def replace_dropouts(self, raw: np.ndarray) -> np.ndarray:
        """The raw values, with `dropout_value` for the undetected ones of `dropout_indices`."""
        if not self.dropout_indices:
            return raw
        is_dropout_feature = np.isin(np.arange(raw.shape[1]), self.dropout_indices)
        is_undetected = raw >= CT_LIMIT if self.transform == "ct" else ~(raw > 0)
        return np.where(is_dropout_feature & is_undetected, self.dropout_value or np.nan, raw)

    def compute_log_size_factors(self, raw: np.ndarray) -> np.ndarray:
        """Each sample's size factor, from all features, on the scale of `Transform.compute_logs`."""
        if self.transform == "counts" and np.nanmin(raw) < 0:
            raise InputError("`transform='counts'` cannot take negative values. Try 'intensities' or 'none'.")
        if self.transform == "log10" and np.nanmin(raw) <= 0:
            raise InputError("`transform='log10'` needs positive values. Try 'intensities'.")
        factors = np.full(len(raw), np.nan)
        if self.baseline is not None:
            if raw.shape[1] != self.baseline.feature_count:
                raise InputError(
                    f"The recipe was fitted to {self.baseline.feature_count} features, but the matrix has "
                    f"{raw.shape[1]}. Call Recipe.suited_to on this matrix."
                )
            factors = self.baseline.compute_factors(raw.take(self.baseline.indices, axis=1))
        for row in np.flatnonzero(np.isnan(factors)):
            factors[row] = (
                np.log(self._compute_own_size_factor(raw[row])) if self.scale.is_ratio_scale else 0.0
            )
        return factors

    def _compute_own_size_factor(self, sample: np.ndarray) -> float:
        magnitudes = np.abs(sample[~np.isnan(sample)])
        expressed = magnitudes[magnitudes > 0]
        if not len(expressed):
            return 1.0
        if self.transform == "intensities":
            return float(np.median(expressed))
        # Depth is the mean count, with the largest counts clipped so that they cannot shift all others.
        # Their number is fixed: a share of the detected genes would itself depend on the depth.
        clipped_count = min(max(len(magnitudes) // 200, 4), len(expressed) // 2) + 1
        limit = np.partition(expressed, -clipped_count)[-clipped_count]
        return 0.05 * float(np.minimum(expressed, limit).sum() / len(magnitudes))


def standardize_samples(values: np.ndarray) -> np.ndarray:
    """Give each row mean 0 and SD 1 (ddof=1) over its observed values."""
    mean, deviation = (np.nanmean, np.nanstd) if np.isnan(values).any() else (np.mean, np.std)
    spread = deviation(values, axis=1, ddof=1, keepdims=True)
    return (values - mean(values, axis=1, keepdims=True)) / np.where(spread > 0, spread, 1.0)

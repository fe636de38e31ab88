"""The steps before selection: filter, imputation, adjustment and, for a panel, reference genes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from genesel._utils.arrays import center_blocks, compute_basis, encode_levels, fill_missing, make_read_only
from genesel._utils.errors import InputError
from genesel._utils.frames import get_gene_names
from genesel.design.factors import compute_within_share
from genesel.methods import GOSource
from genesel.outcomes import Outcome, SampleStructure
from genesel.preprocessing.covariates import encode_covariates, infer_covariates
from genesel.preprocessing.filters import CountFilter, find_variable_features
from genesel.preprocessing.normalizer import Normalizer
from genesel.preprocessing.recipe import standardize_samples
from genesel.preprocessing.references import (
    MAX_POOL_SIZE,
    MIN_FEATURES_FOR_REFERENCES,
    NOISE_TOLERANCE,
    compute_target_factors,
    drop_associated,
    fit_references,
    list_reference_candidates,
    rank_reference_candidates,
)
from genesel.selection.adjusted import AdjustedData
from genesel.selection.training import Ranking, TrainingData, compute_id_ranks
from genesel.study import Study

MIN_PAIRED_SHARE = 0.8  # of the outcome's variance lies within subjects in a paired design


class Target(NamedTuple):
    """What a permutation moves: the outcome with its encoded covariates."""

    outcome: Outcome
    covariates: np.ndarray

    def take(self, indices: np.ndarray) -> Self:
        return type(self)(self.outcome.take(indices), self.covariates[indices])


class Preprocessor:
    """A study as the arrays that all of its folds share.

    With `as_panel`, the model gets what a panel can store: one feature for each gene, normalised by a few
    reference genes. Otherwise it gets the values that are ranked.

    Attributes
    ----------
    order : array
        The sample indices by id. Results follow it, so the order of the rows changes none of them.
    structure : SampleStructure
        The subjects, and the batches within cohorts.
    reference_ranks : array
        How well each feature suits as a reference gene, by what is known of it; 0 rules it out.
    blocks : array or None
        Genes are ranked within these: the subjects of a paired design, or else the strata.
    """

    def __init__(
        self, study: Study, *, grouped: bool = True, go: GOSource | None = None, as_panel: bool = False
    ) -> None:
        self.raw = make_read_only(study.raw.to_numpy())
        self.recipe = study.recipe.make_portable(self.raw) if as_panel else study.recipe
        values = study.X.to_numpy() if self.recipe == study.recipe else self.recipe.apply(self.raw)
        self.X = make_read_only(values) if self.recipe.changes_values else self.raw
        feature_ids = study.X.columns.to_numpy(dtype=object)
        self.id_ranks = compute_id_ranks(feature_ids)
        self.order = np.argsort(study.X.index.astype(str).to_numpy(dtype=object))
        self.covariates = infer_covariates(study.covariates)
        self.target = Target(study.outcome, encode_covariates(self.covariates, study.covariates))
        groups = np.empty(len(self.order), dtype=np.int64)
        groups[self.order] = pd.factorize(study.get_group_codes(grouped=grouped)[self.order])[0]
        self.cohorts = encode_levels(study.cohorts)
        self.structure = SampleStructure(groups, encode_levels(study.cohorts, study.batches))
        self.is_paired = compute_within_share(study.outcome.compute_residuals(), groups) >= MIN_PAIRED_SHARE
        self.blocks = groups if self.is_paired else self.structure.strata
        self.missing = np.nonzero(np.isnan(self.X)) if np.isnan(self.X.sum()) else None
        self._similarity = go(feature_ids) if go and self.missing is not None else None
        self._is_variable = find_variable_features(
            self.raw, self.order, np.ones(len(feature_ids), dtype=bool)
        )
        is_counts = self.recipe.transform == "counts"
        self._count_filter = CountFilter(self.raw, self.recipe, self.id_ranks) if is_counts else None
        self.as_panel, self.reference_ranks = as_panel, np.ones(len(feature_ids), dtype=int)
        if as_panel:
            has_gene = (study.features["symbol"] != "").to_numpy()
            self.gene_codes = pd.factorize(get_gene_names(study.features))[0]
            self.is_portable = has_gene | (has_gene.mean() <= 0.5)  # can be matched on another platform
            self.reference_ranks = self.is_portable * rank_reference_candidates(study.features)
            self.target_factors = compute_target_factors(self.recipe, self.raw)

    @property
    def fold_count(self) -> int:
        """The number of folds of an analysis."""
        return min(5, int(self.structure.groups.max()) + 1)

    def __setstate__(self, state: dict[str, np.ndarray]) -> None:
        vars(self).update(state, **{name: make_read_only(np.asarray(state[name])) for name in ("X", "raw")})

    def fit(self, rows: np.ndarray, outcome: Outcome) -> FittedPreprocessor:
        """Learn from `rows` alone. Of their `outcome`, only the size of the smallest stratum matters."""
        values, allowed = self.X, self._is_variable.copy()
        if self._count_filter:
            allowed &= self._count_filter.find_expressed(self.raw, rows, outcome.strata)
        allowed = find_variable_features(self.raw, rows, allowed)
        if self.missing is not None:
            values, observed_counts = self._impute(rows, self.missing)
            allowed &= 2 * observed_counts >= len(rows)
        if not allowed.any():
            raise InputError("No feature both varies between the samples and passes the filter.")
        return FittedPreprocessor(self, rows, outcome, values, self._center(values, rows), allowed)

    def fit_without_outcome(self) -> FittedPreprocessor:
        """Learn from all samples, in a way that no permutation of their outcomes would change."""
        return replace(self.fit(self.order, self.target.outcome.take(self.order)), uses_outcome=False)

    def list_features(self, ranking: Ranking, count: int) -> np.ndarray:
        """The best `count` features; for a panel, the best usable one of each of `count` genes."""
        if ranking.size is not None or not self.as_panel:
            return ranking.top(ranking.count(count))
        count, limit, depth = ranking.count(count), ranking.count(len(ranking.scores)), count
        while True:
            top = ranking.top(min(depth, limit))
            firsts = np.sort(np.unique(self.gene_codes[top], return_index=True)[1])
            if len(firsts) >= count or depth >= limit:
                return top[firsts[ranking.data.usable[top[firsts]] | (firsts == 0)][:count]]
            depth *= 3

    def _center(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`values` centred within blocks. Whole blocks, as pairs are, have the same result in every fold."""
        if self.blocks is None:
            return values
        if values is self.X and np.isin(self.blocks, self.blocks[rows]).sum() == len(rows):
            return self._centered
        return center_blocks(values, rows, self.blocks[rows])

    @cached_property
    def _centered(self) -> np.ndarray:
        assert self.blocks is not None
        return center_blocks(self.X, self.order, self.blocks[self.order])

    def _impute(self, rows: np.ndarray, missing: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The imputed matrix, and each feature's number of observed values in `rows`."""
        is_training = np.zeros(len(self.X), dtype=bool)
        is_training[rows] = True
        observed_counts = len(rows) - np.bincount(
            missing[1][is_training[missing[0]]], minlength=self.X.shape[1]
        )
        if self.recipe.impute == "fuzzy-go":
            from genesel.imputation import FuzzyGOImputer

            imputer = FuzzyGOImputer(similarity=self._similarity).fit(self.X[rows])
            imputed = np.ascontiguousarray(imputer.transform(self.X))
            return standardize_samples(imputed) if self.recipe.standardise else imputed, observed_counts
        imputed = self.X.copy()
        imputed[missing] = 0.0
        imputed[missing] = (is_training @ imputed / np.maximum(observed_counts, 1))[missing[1]]
        return imputed, observed_counts


@dataclass
class FittedPreprocessor:
    """The label-free steps as learnt from `rows`. It serves any subset of those rows, with any target."""

    preprocessor: Preprocessor
    rows: np.ndarray
    outcome: Outcome
    values: np.ndarray  # all samples, imputed
    ranked: np.ndarray  # `rows` of `values`, centred within blocks
    allowed: np.ndarray  # the features that passed the filter
    basis: np.ndarray | None = None  # the covariates that are projected out of the model's inputs too
    uses_outcome: bool = True  # to reject reference genes

    def make_training_data(self, rows: np.ndarray, target: Target, seed: int) -> TrainingData:
        """What a selector sees: `rows` without the effects of blocks and covariates."""
        source = self.preprocessor
        data = TrainingData(
            make_read_only(np.asarray(self.ranked)),
            rows,
            target.outcome.take(rows),
            source.id_ranks,
            self.allowed,
            seed=seed,
            blocks=None if source.blocks is None else source.blocks[rows],
            groups=source.structure.groups[rows],
        )
        if not target.covariates.shape[1]:
            return data
        basis = compute_basis(fill_missing(target.covariates, rows)[rows], data.blocks)
        return AdjustedData.from_data(data, basis)

    @cached_property
    def references(self) -> Normalizer:
        """A panel's reference genes, learnt when a model first needs them."""
        source = self.preprocessor
        if source.cohorts is not None and not source.recipe.changes_values:  # standardised by `combine`
            return Normalizer(source.recipe.transform)
        return self.choose_references(is_required=source.recipe.has_size_factors)

    def choose_references(self, *, is_required: bool) -> Normalizer:
        """Unless `is_required`, there are none if they would add more noise than they remove."""
        source = self.preprocessor
        data = TrainingData(
            make_read_only(self.values), self.rows, self.outcome, source.id_ranks, self.allowed
        )
        means, variances = data.totals[0], data.totals[1] / (len(self.rows) - 1)
        ranks, baseline = source.reference_ranks * data.usable, source.recipe.baseline
        if not ranks.any() or (not is_required and len(ranks) < MIN_FEATURES_FOR_REFERENCES):
            return Normalizer(source.recipe.transform)
        if baseline and baseline.is_housekeeping:
            pool = np.array(baseline.indices)
        else:
            pool = data.sort_by_id(list_reference_candidates(ranks, means, baseline))
            pool = pool[np.argsort(variances[pool], kind="stable")]
            pool = pool[np.sort(np.unique(source.gene_codes[pool], return_index=True)[1])][:MAX_POOL_SIZE]
            pool = (
                drop_associated(pool, data.take_values(pool), data.residuals) if self.uses_outcome else pool
            )
        tolerance = NOISE_TOLERANCE * np.quantile(variances[data.usable][:: 1 + len(ranks) // 2000], 0.9)
        values, targets = source.raw.take(pool, axis=1)[self.rows], source.target_factors[self.rows]
        references, is_precise = fit_references(
            source.recipe, pool, values, targets, variances[pool], tolerance
        )
        return references if is_precise or is_required else Normalizer(source.recipe.transform)

    @cached_property
    def log_size_factors(self) -> np.ndarray:
        return self.references.compute_factors(self.preprocessor.raw[:, list(self.references.indices)])

    def transform(self, features: np.ndarray) -> np.ndarray:
        """All samples x `features` on the model's scale. NaN is left for the model to fill."""
        if self.preprocessor.as_panel:
            values = self.references.apply(
                self.preprocessor.raw.take(features, axis=1), self.log_size_factors
            )
        else:
            values = self.values.take(features, axis=1)
        if self.basis is None:
            return values
        values = fill_missing(values)
        return values - self.basis @ (self.basis.T @ values)

"""Normalised log2 values. Unlike the pipeline's asinh and z-scores, their differences are fold changes."""

from dataclasses import replace

import numpy as np

from genesel._utils.arrays import compute_means
from genesel.cohorts import collapse_probes, get_gene_keys
from genesel.preprocessing.filters import CountFilter
from genesel.preprocessing.recipe import Recipe
from genesel.preprocessing.transforms import MAX_GRADE, infer_transform
from genesel.study import Study

PRIOR_COUNT = 2
MIN_TMM_FEATURES = 500  # a targeted assay can change in more features than TMM trims


def compute_log2_values(study: Study, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Samples x features of normalised log2 values, and those features' indices. `notes` gets the method."""
    if study.sources:
        return _join_cohort_values(study, notes), np.arange(study.X.shape[1])
    raw, recipe = study.raw.to_numpy(), study.recipe
    # Unlogged values have no fold changes as given. The maximum is a fast test that most logs pass.
    is_as_given = recipe.transform == "none" and recipe.baseline is None
    if is_as_given and np.fmax.reduce(raw, axis=None) > MAX_GRADE and infer_transform(raw) != "none":
        recipe = Recipe.suited_to(raw)
    if recipe.transform == "counts":
        return _compute_log_cpm(raw, recipe, study.outcome.strata, notes)
    if recipe.transform == "intensities":
        size_factors = np.exp(recipe.compute_log_size_factors(raw))
        values = _compute_generalized_log2(raw * (np.median(size_factors) / size_factors)[:, None])
    elif recipe.transform == "asinh":
        values = _compute_generalized_log2(raw) - recipe.compute_log_size_factors(raw)[:, None] / np.log(2)
    else:
        is_unchanged = recipe is study.recipe and not recipe.standardise
        values = study.X.to_numpy() if is_unchanged else replace(recipe, standardise=False).apply(raw)
        values = values * np.log2(10) if recipe.transform == "log10" else values
    if recipe.standardise and not recipe.scale.is_ratio_scale:  # the location part of each sample's z-score
        sample_means = compute_means(values.T)
        values = values - (sample_means - sample_means.mean())[:, None]
    return values, np.arange(raw.shape[1])


def compute_tmm_factors(counts: np.ndarray) -> np.ndarray:
    """Each sample's trimmed mean of M values, with a geometric mean of 1."""
    totals = np.maximum(np.nansum(counts, axis=1), 1)
    upper_quartiles = np.nanquantile(counts, 0.75, axis=1) / totals
    reference = int(np.abs(upper_quartiles - upper_quartiles.mean()).argmin())
    log_factors = np.zeros(len(counts))
    for row, sample in enumerate(counts):
        is_detected = (sample > 0) & (counts[reference] > 0)
        if not is_detected.any():
            continue
        pair, pair_totals = counts[[row, reference]][:, is_detected], totals[[row, reference], None]
        own_logs, reference_logs = np.log2(pair / pair_totals)
        ratios, abundances = own_logs - reference_logs, own_logs + reference_logs
        is_kept = _find_untrimmed(ratios, 0.3) & _find_untrimmed(abundances, 0.05)
        variances = (1 / pair - 1 / pair_totals).sum(axis=0)[is_kept]
        if len(variances) and variances.all():
            log_factors[row] = np.average(ratios[is_kept], weights=1 / variances)
    return 2 ** (log_factors - log_factors.mean())


def _join_cohort_values(study: Study, notes: list[str]) -> np.ndarray:
    """The log2 values of each source study, since the combined study's own values are z-scores."""
    values, genes = np.empty(study.X.shape), study.X.columns.to_numpy(dtype=object)
    for _, source, source_rows, rows in study.list_sources():
        tested_logs, indices = compute_log2_values(source, notes)
        logs = np.full((len(rows), source.X.shape[1]), np.nan)
        logs[:, indices] = tested_logs[source_rows]
        values[rows] = collapse_probes(logs, get_gene_keys(source), genes)
    return values


def _find_untrimmed(values: np.ndarray, fraction: float) -> np.ndarray:
    count, ordered = int(len(values) * fraction), np.sort(values)
    return (values >= ordered[count]) & (values <= ordered[-count - 1])


def _compute_log_cpm(
    counts: np.ndarray, recipe: Recipe, strata: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Log2 counts per million of the features that pass the pipeline's low-count filter."""
    count_filter = CountFilter(counts, recipe, np.arange(counts.shape[1]))
    indices = np.flatnonzero(count_filter.find_expressed(counts, np.arange(len(counts)), strata))
    counts = counts.take(indices, axis=1)
    totals = np.maximum(np.nansum(counts, axis=1), 1)
    notes.append("Counts were converted to log2 counts per million.")
    if len(indices) < MIN_TMM_FEATURES or (recipe.baseline and recipe.baseline.is_housekeeping):
        library_sizes = count_filter.depths * totals.mean() / count_filter.depths.mean()
    else:
        library_sizes = totals * compute_tmm_factors(counts)
        notes.append("Library sizes were normalised by TMM (Robinson and Oshlack 2010).")
    priors = PRIOR_COUNT * library_sizes / library_sizes.mean()
    values = np.log2((counts + priors[:, None]) * (1e6 / (library_sizes + 2 * priors))[:, None])
    values[:, np.fmax.reduce(counts) == np.fmin.reduce(counts)] = np.nan
    return values, indices


def _compute_generalized_log2(values: np.ndarray) -> np.ndarray:
    """log2, or if any value is not positive, log2((x + sqrt(x^2 + c^2)) / 2) with c at the noise level."""
    if not (values <= 0).any():
        return np.log2(values)
    positive, negative = values[values > 0], values[values < 0]
    noise = max(
        np.quantile(positive, 0.05) if len(positive) else 1.0,
        -2 * np.median(negative) if len(negative) else 0.0,
    )
    return np.arcsinh(values / noise) / np.log(2) + np.log2(noise / 2)

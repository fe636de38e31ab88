"""Extract from a fitted pipeline what a panel stores."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from genesel._utils.arrays import center_blocks, compute_basis, compute_means, fill_missing, get_row_blocks
from genesel.cohorts import collapse_probes, get_gene_keys
from genesel.design.duplicates import Fingerprints, hash_sample_ids
from genesel.models.solver import LinearModel
from genesel.outcomes.calibration import Calibration
from genesel.panel.quality_control import (
    MIN_CEILING_COUNT,
    SENTINEL_COUNT,
    Limits,
    QCMetrics,
    compute_distances,
)
from genesel.panel.schema import CovariateModel
from genesel.pipeline.fitting import FittedPipeline
from genesel.pipeline.preprocessor import FittedPreprocessor, Preprocessor
from genesel.study import Study
from genesel.validation.clinical import IntendedUse
from genesel.validation.performance import Performance

MIN_GENE_Z, MIN_GENE_SHARE = 2.0, 0.01  # with less evidence that they add anything, genes keep this share
MAX_CONTROL_SAMPLES = 200  # that the limits of quality control are learnt from
MAX_CEILING_COUNT = 25_000


def extract_fields(
    study: Study, fitted: FittedPipeline, performance: Performance, use: IntendedUse
) -> dict[str, Any]:
    """The fields of a `Panel`, from a pipeline that was built with `as_panel=True`."""
    calibration, covariate_model = performance.calibration, None
    if performance.baseline:
        calibration, covariate_model = _shrink_toward_covariates(
            fitted, performance, performance.baseline, use
        )
    rows, gene_count, source = fitted.rows, len(fitted.features), fitted.preprocessing.preprocessor
    inputs, model = fitted.filled_inputs[rows], fitted.model
    about = {"method": fitted.label, "training_samples": len(rows), "training_features": study.X.shape[1]}
    about |= {"layer": study.layer} if study.layer else {}
    parts = study.list_sources() or [("", study, rows, rows)]
    name, reference_cohort, reference_rows, _ = max(parts, key=lambda part: len(part[2]))
    preprocessing, features = fitted.preprocessing, fitted.features
    offsets, scales = np.zeros(inputs.shape[1]), np.ones(inputs.shape[1])
    # A combined study is standardised, which no single sample can be. Its panel gets the scale, the
    # reference genes and the quality control of its largest cohort.
    if study.sources:
        about["scale_of_cohort"], outcome = name, reference_cohort.outcome.take(reference_rows)
        preprocessing = Preprocessor(reference_cohort, as_panel=True).fit(reference_rows, outcome)
        keys, names = get_gene_keys(reference_cohort), study.X.columns[features].to_numpy(dtype=object)
        features = np.flatnonzero(pd.Index(keys).isin(names))
        collapsed = collapse_probes(preprocessing.transform(features)[reference_rows], keys[features], names)
        offsets[:gene_count] = compute_means(collapsed)
        deviations = np.sqrt(compute_means((collapsed - offsets[:gene_count]) ** 2))
        scales[:gene_count] = np.where(deviations > 1e-9, deviations, 1.0)
    terms = pd.DataFrame(
        model.weights.reshape(len(scales), -1) / scales[:, None], columns=calibration.weight_columns
    )
    intercept = model.intercept - (offsets @ terms.to_numpy()).squeeze()
    terms["fill"] = offsets + scales * fitted.fill_values
    values, columns = (offsets + scales * inputs)[:, :gene_count], calibration.centroid_columns
    groups = study.outcome.take(rows).group_by_score(model.compute_scores(inputs))
    centroids = np.array([compute_means(values[groups == code]) for code in range(len(columns))])
    deviations = np.sqrt(((values - centroids[groups]) ** 2).sum(axis=0) / max(len(rows) - len(columns), 1))
    cohorts = np.zeros_like(rows) if source.cohorts is None else source.cohorts[rows]
    genes = _get_names(study).iloc[fitted.features]
    genes = genes.join(terms[:gene_count].set_axis(genes.index)).assign(
        **dict(zip(columns, centroids, strict=True)),
        sd=deviations,
        center=values.mean(axis=0),
        scale=center_blocks(values, np.arange(len(rows)), cohorts).std(axis=0),
    )
    term_names = pd.Index(
        [term for covariate in source.covariates for term in covariate.terms], "str", name="term"
    )
    distances = compute_distances(values, centroids, deviations)
    return _extract_controls(reference_cohort, preprocessing, features, distances, deviations) | {
        "about": about,
        "calibration": calibration,
        "genes": genes,
        "intercept": np.asarray(intercept).tolist(),
        "covariates": source.covariates,
        "covariate_model": covariate_model,
        "covariate_terms": terms[gene_count:].set_axis(term_names),
        "fingerprints": [window for _, part, used, _ in parts for window in _make_fingerprints(part, used)],
        "id_hashes": " ".join(
            sorted(h for _, part, used, _ in parts for h in hash_sample_ids(part.X.index[used]))
        ),
    }


def _shrink_toward_covariates(
    fitted: FittedPipeline, performance: Performance, baseline: Performance, use: IntendedUse
) -> tuple[Calibration, CovariateModel]:
    """Move `fitted.model` toward the model without genes, unless the out-of-fold scores show that they add.

    Genes that are noise would otherwise make the panel worse than its covariates alone.
    """
    predictions = performance.predictions
    groups, strata = performance.structure
    outcome = performance.outcome
    gains = predictions.scores - baseline.predictions.scores
    residuals = outcome.compute_residuals(
        compute_basis(fill_missing(fitted.target.covariates), strata), strata
    )
    products = np.sum(residuals[predictions.indices] * gains.reshape(len(gains), -1), axis=1)
    totals = np.bincount(groups[predictions.indices], products)
    z_score = totals.sum() / (np.linalg.norm(totals) or 1)
    share = max(1 - (MIN_GENE_Z / max(z_score, MIN_GENE_Z)) ** 4, MIN_GENE_SHARE)
    model, alone = fitted.model, replace(fitted, features=fitted.features[:0]).model
    weights = share * model.weights
    weights[len(fitted.features) :] += (1 - share) * alone.weights
    fitted.model = LinearModel(weights, share * model.intercept + (1 - share) * alone.intercept)
    scores = baseline.predictions.scores + share * gains
    calibration = use.calibrate(
        outcome, predictions._replace(scores=scores, calls=outcome.make_calls(scores)), performance.structure
    )[1]
    stored: Any = baseline.calibration
    return calibration, CovariateModel(alone.weights.tolist(), np.asarray(alone.intercept).tolist(), stored)


def _extract_controls(
    study: Study,
    preprocessing: FittedPreprocessor,
    features: np.ndarray,
    distances: np.ndarray,
    deviations: np.ndarray,
) -> dict[str, Any]:
    """What normalises a new sample, and what it is compared with."""
    source, references, names = preprocessing.preprocessor, preprocessing.references, _get_names(study)
    rows = np.random.default_rng(0).permutation(preprocessing.rows)[:MAX_CONTROL_SAMPLES]
    factors, indices = preprocessing.log_size_factors[rows], list(references.indices)

    def normalize_features(columns: np.ndarray | slice) -> np.ndarray:
        return fill_missing(references.apply(source.raw[:, columns][rows], factors))

    blocks = get_row_blocks(source.raw.T)
    ranks = [round(share * (len(rows) - 1)) for share in (0.1, 0.5, 0.9)]
    low, median, high = np.hstack([np.sort(normalize_features(block), axis=0)[ranks] for block in blocks])

    candidates = np.setdiff1d(np.flatnonzero(preprocessing.allowed & source.is_portable), features)
    sentinels = candidates[np.argsort(-low[candidates], kind="stable")[:SENTINEL_COUNT]]
    # A gene's ceiling is that of its highest probe. Rounding it up hides the samples' own values.
    order = np.argsort(-high, kind="stable")
    order = order[source.is_portable[order] & (2 * np.isnan(source.raw)[rows].sum(axis=0) < len(rows))[order]]
    probes = order[np.sort(np.unique(source.gene_codes[order], return_index=True)[1])][:MAX_CEILING_COUNT]
    probes = np.sort(probes) if len(probes) >= MIN_CEILING_COUNT else probes[:0]
    floor = 0.0 if source.recipe.scale.is_ratio_scale else -np.inf
    ceilings = np.ceil(10 * np.maximum(high[probes], floor)) / 10
    typical = median[sentinels].round(2)
    metrics = QCMetrics.compute(
        distances,
        normalize_features(sentinels) - typical,
        normalize_features(probes) - ceilings,
        source.raw[np.ix_(rows, [*features, *indices])],
        factors,
    )
    return {
        "transform": references.transform,
        "references": names.iloc[indices].assign(offset=np.array(references.offsets)),
        "dropouts": names.index[list(source.recipe.dropout_indices)].tolist(),
        "dropout_value": source.recipe.dropout_value,
        "sentinels": names.iloc[sentinels].assign(typical=typical),
        "ceilings": names.iloc[probes].assign(ceiling=ceilings),
        "limits": Limits.fit(metrics, deviations, references.transform),
    }


def _make_fingerprints(study: Study, rows: np.ndarray) -> list[Fingerprints]:
    ids, genes = study.X.columns.to_numpy(dtype=object), study.features["symbol"].to_numpy(dtype=object)
    return Fingerprints.from_values(study.raw.to_numpy(), rows, ids, genes)


def _get_names(study: Study) -> pd.DataFrame:
    return study.features[["symbol"]].rename(columns={"symbol": "gene"})

"""Adapt a panel to another assay from a few labelled samples, borrowing the rest from its training data."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_means, fill_missing
from genesel._utils.errors import InputError, format_items
from genesel.design.duplicates import hash_sample_ids
from genesel.outcomes import Outcome
from genesel.panel import quality_control as qc
from genesel.panel.matching import NewSamples
from genesel.panel.schema import StoredPanel
from genesel.panel.scoring import Measurements, compute_gene_shares, normalize_samples
from genesel.preprocessing.covariates import encode_covariates
from genesel.preprocessing.references import MIN_FEATURES_FOR_REFERENCES, REFERENCE_COUNTS
from genesel.preprocessing.transforms import CT_LIMIT, TRANSFORMS, infer_transform
from genesel.study import Study

MIN_SAMPLE_COUNT = 6
MIN_PRESENT_SHARE = 1 / 3  # of the panel's weight
MIN_SEPARATION_Z = 0.7  # three samples of each class of a useful panel reach it 19 times in 20
PRIOR_SAMPLES = 6  # what the training data's pattern counts for, against the new samples' own
REFERENCE_LEVEL = 4.0  # the reference genes' mean on the asinh scale, if the panel has none
LIMIT_MARGIN = 1.4  # over the largest deviation of a recalibration sample from the others


def recalibrate_panel[PanelType: StoredPanel](
    original: PanelType, study: Study, classes: Mapping[str, str]
) -> PanelType:
    """See `Panel.recalibrate`."""
    outcome = study.outcome.align(original.calibration.kind, original.classes, classes)
    if absent := [name for code, name in enumerate(original.classes) if code not in outcome.codes]:
        raise InputError(
            f"Recalibration needs three samples of each class, but has none of {format_items(absent)}."
        )
    if len(outcome) < MIN_SAMPLE_COUNT:
        raise InputError(
            f"Recalibration needs at least {MIN_SAMPLE_COUNT} labelled samples, not {len(outcome)}."
        )
    new = NewSamples.read(study, original.list_features(), [])
    panel = _restrict_panel(original, new, study)
    measured = normalize_samples(panel, new)
    terms = encode_covariates(panel.covariates, new.matrix.samples)
    terms = np.where(np.isfinite(terms), terms, panel.covariate_terms["fill"].to_numpy())
    _transfer_model(panel, original, outcome, fill_missing(measured.values), terms)
    _transfer_limits(panel, measured)
    absent = original.genes.index.difference(panel.genes.index).tolist()
    panel.recalibration_hashes = [*hash_sample_ids(study.X.index), *hash_values(measured.raw)]
    panel.about = {
        key: value for key, value in original.about.items() if key not in ("layer", "training_features")
    }
    panel.about |= {"layer": study.layer} if study.layer else {}
    panel.about["recalibration"] = (
        f"Recalibrated on {len(outcome)} samples of {study.name}: {outcome.describe()}. "
        f"Reference genes: {format_items(panel.references.index) or 'none'}. Absent genes: "
        f"{format_items(absent) or 'none'}."
    )
    return panel


def hash_values(raw: np.ndarray) -> list[str]:
    """A hash of each sample's values of the panel's genes, to three significant digits."""
    return [hashlib.sha256(" ".join(map("{:.3g}".format, row)).encode()).hexdigest()[:12] for row in raw]


def _restrict_panel[PanelType: StoredPanel](original: PanelType, new: NewSamples, study: Study) -> PanelType:
    """A copy with the new assay's transform and reference genes, and only the features that it measures."""
    raw = study.raw.to_numpy()
    transform = study.recipe.make_portable(raw).transform
    if transform in ("none", "asinh") and TRANSFORMS[inferred := infer_transform(raw)].is_ratio_scale:
        transform = inferred

    def keep_measured(table: pd.DataFrame) -> pd.DataFrame:
        return table[np.isfinite(new.match(table["gene"]).values).mean(axis=0) >= 0.5].copy()

    tables = {name: keep_measured(getattr(original, name)) for name in ("genes", "sentinels", "ceilings")}
    panel = original.model_copy(
        update=tables | {"transform": transform, "dropouts": [], "dropout_value": None}
    )
    if original.genes.index.isin(panel.genes.index) @ compute_gene_shares(original) < MIN_PRESENT_SHARE:
        absent = original.genes.index.difference(panel.genes.index, sort=False)
        raise InputError(
            f"The samples lack most of the panel: {format_items(absent, 30)}. Give their genes with "
            "`annotation=`."
        )
    panel.references = _choose_references(original, panel, new, study)
    if transform == "ct":  # a reaction that always amplified here has failed if it does not
        features = panel.list_features()
        panel.dropouts = features.index[
            (new.match(features, lowest=True).values < CT_LIMIT - 7).all(axis=0)
        ].tolist()
    return panel


def _choose_references(
    original: StoredPanel, panel: StoredPanel, new: NewSamples, study: Study
) -> pd.DataFrame:
    """The named housekeeping genes, the panel's references, the assay's other genes, or the panel's own."""
    scale, baseline = TRANSFORMS[panel.transform], study.recipe.baseline
    genes = study.features["symbol"].rename("gene")
    others = genes[~genes.index.isin(panel.genes.index) & ~genes.isin(set(panel.genes["gene"]) - {""})]
    is_normalized = panel.transform in ("betas", "delta-ct") or (
        original.references.empty and panel.transform == "none" and len(genes) >= MIN_FEATURES_FOR_REFERENCES
    )
    is_two_sided = np.bincount(panel.centroids.argmax(axis=0)).max() <= 0.75 * len(panel.genes)
    choices = [
        (genes.iloc[list(baseline.indices) if baseline and baseline.is_housekeeping else []], None, 1),
        (original.references["gene"], None, 2),
        (others, REFERENCE_COUNTS[1], 1),
        (panel.genes["gene"][: len(panel.genes) * is_two_sided], None, 2),
    ]
    for candidates, max_count, min_count in [] if is_normalized else choices:
        logs = scale.compute_logs(new.match(candidates, lowest=panel.transform == "ct").values)
        columns = np.flatnonzero(np.isfinite(logs).all(axis=0))
        if len(columns) >= min_count:
            columns = _find_stable_columns(logs, columns, max_count) if max_count else columns
            offsets = logs[:, columns].mean(axis=0)
            is_same_scale = TRANSFORMS[original.transform].is_ratio_scale and len(original.references)
            level = original.references["offset"].mean() if is_same_scale else REFERENCE_LEVEL
            offsets += level - offsets.mean() if scale.is_ratio_scale else 0
            return candidates.iloc[columns].to_frame().assign(offset=offsets)
    return original.references[:0]


def _find_stable_columns(logs: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
    """Of the better-expressed columns, those that best keep their ratios to the others."""
    columns = columns[
        np.argsort(-logs[:, columns].mean(axis=0), kind="stable")[: max(len(columns) // 4, 3 * count)]
    ]
    deviations = logs[:, columns] - logs[:, columns].mean(axis=0)
    variances = (deviations - np.median(deviations, axis=1, keepdims=True)).var(axis=0)
    return columns[np.argsort(variances, kind="stable")[:count]]


def _transfer_model(
    panel: StoredPanel, original: StoredPanel, outcome: Outcome, values: np.ndarray, terms: np.ndarray
) -> None:
    """Rescale the genes' weights by one factor, and move the intercept and the centroids to the new assay."""
    genes, gene_count, count = panel.genes, len(panel.genes), len(values)
    weights, term_weights = np.split(panel.model.weights, [gene_count])
    memberships = outcome.get_centroid_weights()
    expected, is_grouped = memberships @ panel.centroids, bool(outcome.classes)
    group_means = memberships @ np.linalg.pinv(memberships) @ values
    degrees = count - np.linalg.matrix_rank(memberships)
    variances = np.sum((values - group_means) ** 2, axis=0) / degrees
    deviations = np.maximum(genes["sd" if is_grouped else "scale"].to_numpy(), 1e-9)
    unit = np.sqrt(np.mean(variances / deviations**2)) or 1.0  # the new assay's noise, in that of training
    scores = values @ weights
    separation = _measure_separation(scores, expected @ weights if is_grouped else None, outcome) or unit
    # The absent genes count at their training means, and the scores are no more confident than in training.
    absent = original.genes.drop(genes.index)
    shift = (
        absent["center"].to_numpy()
        @ original.model.weights[: len(original.genes)][original.genes.index.isin(absent.index)]
    )
    factor, center = min(separation / unit, 1) / unit, genes["center"].to_numpy()
    offsets = values.mean(axis=0) - separation * (expected.mean(axis=0) - center)  # the new assay's `center`
    intercept = panel.model.intercept + shift + center @ weights
    if is_grouped:  # the cut-off keeps its position between the classes
        intercept = intercept * factor * separation
    intercept = intercept - factor * offsets @ weights
    panel.calibration, correction = outcome.adapt_calibration(
        panel.calibration, factor * scores + terms @ term_weights + intercept, factor * separation
    )
    panel.intercept = np.asarray(intercept + correction).tolist()
    own_share = count / (count + PRIOR_SAMPLES)
    centroids = offsets + separation * (panel.centroids - center)
    if is_grouped:
        centroids += own_share * (np.linalg.pinv(memberships) @ values - centroids)
    variances = (
        own_share * variances * (genes["sd"].to_numpy() / deviations) ** 2
        + (1 - own_share) * (unit * genes["sd"].to_numpy()) ** 2
    )
    genes[list(panel.calibration.weight_columns)] *= factor
    genes[list(panel.calibration.centroid_columns)] = centroids.T
    genes["fill"] = offsets + separation * (genes["fill"] - center)
    genes["center"] = offsets
    genes["sd"] = np.sqrt(variances)
    genes["scale"] = np.hypot(
        genes["sd"],
        separation * np.sqrt(np.maximum(genes["scale"] ** 2 - original.genes["sd"][genes.index] ** 2, 0)),
    )


def _measure_separation(scores: np.ndarray, expected: np.ndarray | None, outcome: Outcome) -> float | None:
    """The slope of the scores on those expected for their classes. Raises `InputError` unless they rise."""
    target = outcome.compute_residuals() if expected is None else expected - expected.mean(axis=0)
    target, centered = target.ravel(), (scores - scores.mean(axis=0)).ravel()
    correlation = centered @ target / (np.linalg.norm(centered) * np.linalg.norm(target) or np.inf)
    if correlation * np.sqrt(len(scores) - 2) < MIN_SEPARATION_Z * np.sqrt(max(1 - correlation**2, 1e-9)):
        raise InputError(
            "The panel's genes do not separate these samples: their scores have a correlation of "
            f"{correlation:z.2f} with the outcome. Check the labels and `transform=`, or add samples. The "
            "panel may not work on this assay."
        )
    return None if expected is None else float(centered @ target / (target @ target))


def _transfer_limits(panel: StoredPanel, measured: Measurements) -> None:
    """Compare each sample with the others, and allow a margin beyond the largest deviation."""
    count = len(measured.values)
    typical, ordered = compute_means(measured.sentinels), np.sort(fill_missing(measured.others), axis=0)
    rank = round(0.9 * (count - 1) + 0.1)
    floor = 0.0 if TRANSFORMS[panel.transform].is_ratio_scale else -np.inf
    panel.sentinels["typical"] = typical.round(2)
    panel.ceilings["ceiling"] = np.ceil(10 * np.maximum(ordered[rank], floor)) / 10
    metrics = measured.compute_metrics(panel)
    held_out = qc.QCMetrics.compute(
        metrics.distance * (count + PRIOR_SAMPLES) / (count + PRIOR_SAMPLES - 3),
        (measured.sentinels - typical) * count / (count - 1),
        measured.others
        - np.maximum(np.where(measured.others >= ordered[rank], ordered[rank - 1], ordered[rank]), floor),
        np.hstack([measured.raw, measured.raw_references]),
        measured.factors,
    )
    margins = {
        name: LIMIT_MARGIN * getattr(held_out, name) for name in ("distance", "silenced", "shift", "excess")
    }
    limits = qc.Limits.fit(held_out._replace(**margins), panel.genes["sd"].to_numpy(), panel.transform)
    panel.limits = replace(limits, distance=max(limits.distance, LIMIT_MARGIN * panel.limits.distance))

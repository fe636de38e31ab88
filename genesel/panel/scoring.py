"""Score new samples with a panel, and withhold the calls of those that are unlike its training samples."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel.panel import quality_control as qc
from genesel.panel.matching import Match, NewSamples
from genesel.panel.schema import StoredPanel
from genesel.preprocessing.covariates import encode_covariates
from genesel.preprocessing.normalizer import Normalizer
from genesel.preprocessing.recipe import Recipe
from genesel.preprocessing.transforms import TRANSFORMS

MAX_MISSING_SHARE = 1 / 3  # of the panel's weight
# The limits withhold a few percent of similar samples. If far more fail, the others may pass only narrowly.
MIN_FILE_FAILURES, MIN_FILE_SHARE = 3, 1 / 3
RECENTERED = (
    "Recentring standardises each gene within the new cohort, without its labels. It assumes a mix of "
    "outcomes like that of the training samples, makes each result depend on the other samples, and cannot "
    "check the tissue or the scale."
)
RECALIBRATE = "for another assay, use recalibrate"
ADVICE = (
    "If they come from another laboratory or assay, `genesel recalibrate` (in Python, `panel.recalibrate`) "
    "adapts the panel to it, from three labelled samples of each class."
)
NO_SIGNAL = "No signal was detected when this panel was made, so its calls may be no better than chance."

type Failures = dict[str, np.ndarray]  # each reason to withhold a call, with a mask of its samples


class Prediction(NamedTuple):
    """The linear predictors, the table that users get, and notes on all samples."""

    scores: np.ndarray
    table: pd.DataFrame
    notes: list[str]
    terms: np.ndarray  # the encoded covariates, with training means for the missing values


class Measurements(NamedTuple):
    """New samples on a panel's scale: samples x its genes, sentinels and genes with a ceiling."""

    match: Match
    raw: np.ndarray
    raw_references: np.ndarray
    factors: np.ndarray
    values: np.ndarray
    sentinels: np.ndarray
    others: np.ndarray

    def compute_metrics(self, panel: StoredPanel) -> qc.QCMetrics:
        return qc.QCMetrics.compute(
            qc.compute_distances(self.values, panel.centroids, panel.genes["sd"].to_numpy()),
            self.sentinels - panel.sentinels["typical"].to_numpy(),
            self.others - panel.ceilings["ceiling"].to_numpy(),
            np.hstack([self.raw, self.raw_references]),
            self.factors,
        )


def normalize_samples(panel: StoredPanel, new: NewSamples) -> Measurements:
    """Find the panel's features, and normalise each sample by the reference genes, as a fold does."""
    features = panel.list_features()
    gene_count = len(panel.genes)
    is_ct = panel.transform in ("ct", "delta-ct")
    match = new.match(features, lowest=is_ct)
    dropouts = tuple(np.flatnonzero(features.index.isin(panel.dropouts) & ~match.is_absent).tolist())
    recipe = Recipe(panel.transform, dropout_indices=dropouts, dropout_value=panel.dropout_value)
    bounds = [gene_count, gene_count + len(panel.references)]
    raw, raw_references, raw_sentinels = np.split(recipe.replace_dropouts(match.values), bounds, axis=1)
    normalizer = Normalizer(panel.transform, offsets=tuple(panel.references["offset"]))
    factors = normalizer.compute_factors(raw_references)
    # Looking up all genes of a file is slow, and needless if its feature ids are the training ones.
    ceilings = panel.ceilings if match.is_by_gene.any() else panel.ceilings.assign(gene="")
    parts = raw, raw_sentinels, new.match(ceilings["gene"], lowest=is_ct).values
    return Measurements(
        match, raw, raw_references, factors, *(normalizer.apply(part, factors) for part in parts)
    )


def score_frozen(panel: StoredPanel, new: NewSamples) -> Prediction:
    """Score each sample on its own, and check it against the training samples."""
    if new.study and new.study.sources:
        raise InputError("A combined study is standardised already. Validate on each of its cohorts.")
    measured = normalize_samples(panel, new)
    match, raw, gene_count = measured.match, measured.raw, len(panel.genes)
    notes, metrics = _check_features(panel, match, len(panel.references)), measured.compute_metrics(panel)
    notes += panel.limits.list_skipped_checks(
        metrics, panel.transform, is_normalized=len(panel.references) > 0
    )
    detected_counts = np.isfinite(TRANSFORMS[panel.transform].compute_logs(measured.raw_references)).sum(
        axis=1
    )
    # If each class has genes of its own, no class has all of them at one value.
    is_two_sided = gene_count > 2 and len(np.unique(panel.centroids.argmax(axis=0))) > 1
    checks_shift = panel.references.empty and len(panel.sentinels) >= qc.MIN_SENTINELS_FOR_SHIFT
    by_gene_share = 0 if panel.is_recalibrated else match.is_by_gene[:gene_count].mean()
    outliers = panel.limits.get_qc_failures(
        metrics, panel.transform, by_gene_share, checks_shift=checks_shift
    )
    outlier_count = np.any(list(outliers.values()), axis=0).sum()
    if outlier_count >= MIN_FILE_SHARE * len(raw):
        outliers |= {
            f"much of this file is {qc.OUTLIER}": np.full(len(raw), outlier_count >= MIN_FILE_FAILURES)
        }
        outliers = {f"{reason} ({RECALIBRATE})": mask for reason, mask in outliers.items()}
        notes.append(f"{outlier_count} of {len(raw)} samples are {qc.OUTLIER}. {ADVICE}")
    failures = {
        "too few reference genes have a value": 2 * detected_counts < len(panel.references),
        "all panel genes have the same value": is_two_sided
        & (np.fmax.reduce(raw.T) == np.fmin.reduce(raw.T)),
    }
    return _score(panel, new, measured.values, metrics.distance, failures | outliers, notes)


def score_recentered(panel: StoredPanel, new: NewSamples, is_reference: np.ndarray) -> Prediction:
    """Score all samples, after giving each gene its training mean and SD in those of `is_reference`."""
    match = new.standardize(panel.genes["gene"], is_reference)
    values = panel.genes["center"].to_numpy() + panel.genes["scale"].to_numpy() * match.values
    distances = qc.compute_distances(values, panel.centroids, panel.genes["sd"].to_numpy())
    failures = {qc.OUTLIER: distances > panel.limits.distance * qc.CROSS_PLATFORM_FACTOR}
    return _score(panel, new, values, distances, failures, [*_check_features(panel, match, 0), RECENTERED])


def _score(
    panel: StoredPanel,
    new: NewSamples,
    values: np.ndarray,
    distances: np.ndarray,
    failures: Failures,
    notes: list[str],
) -> Prediction:
    terms = encode_covariates(panel.covariates, new.matrix.samples)
    is_missing = np.isnan(values)
    model = panel.model
    if (is_incomplete := np.isnan(terms).any(axis=1)).any():
        statement = "Missing covariate values were replaced by training means for the samples"
        notes.append(make_sample_note(statement, new.raw.index[is_incomplete]))
    names = np.array([covariate.name for covariate in panel.covariates for _ in covariate.terms])
    failures = {
        "too many panel genes have no value": is_missing @ compute_gene_shares(panel) > MAX_MISSING_SHARE,
        **{
            f"the covariate {name} has a value that training lacked: another unit, level or code?": np.isinf(
                terms[:, index]
            )
            for index, name in enumerate(names)
        },
        **failures,
    }
    terms = np.where(np.isfinite(terms), terms, panel.covariate_terms["fill"].to_numpy())
    scores, *alternatives = (
        model.compute_scores(np.hstack([np.where(is_missing, fill, values), terms]))
        for fill in (panel.genes["fill"].to_numpy(), *panel.centroids)
    )
    table = panel.calibration.apply(scores)
    if "call" in table:
        calls = np.array([panel.calibration.apply(other)["call"] for other in alternatives])
        failures["the missing genes could change the call"] = (calls != calls[0]).any(axis=0)
    reasons = np.select(list(failures.values()), list(failures), "")
    table.loc[reasons != "", ["risk"] if "risk" in table else [] if "call" in table else table.columns] = (
        np.nan
    )
    table.loc[reasons != "", table.columns == "call"] = ""
    table = table.assign(distance=distances, note=reasons).set_axis(new.raw.index.rename("sample"))
    caveat = panel.about.get("condition") if panel.about.get("signal", True) else NO_SIGNAL
    return Prediction(scores, table, [*notes, caveat] if caveat else notes, terms)


def compute_gene_shares(panel: StoredPanel) -> np.ndarray:
    """Each gene's share of the separation that the model finds between the centroids."""
    weights = panel.genes[list(panel.calibration.weight_columns)].abs().sum(axis=1).to_numpy()
    parts = weights * np.ptp(panel.centroids, axis=0)
    return parts / (parts.sum() or 1.0)


def _check_features(panel: StoredPanel, match: Match, reference_count: int) -> list[str]:
    """Refuse samples that lack too much of the panel. Otherwise, say how the features were found."""
    required = panel.list_features().iloc[: len(panel.genes) + reference_count]
    names = np.array([name if gene in ("", name) else f"{name} ({gene})" for name, gene in required.items()])
    is_absent, is_gene = match.is_absent[: len(names)], np.arange(len(names)) < len(panel.genes)
    masks = {
        "Missing panel genes": is_absent & is_gene,
        "Missing reference genes, which normalise each sample": is_absent & ~is_gene,
        "Matched by gene, not by feature id": match.is_by_gene[: len(names)],
    }
    notes = [f"{kind}: {format_items(names[mask], 40)}." for kind, mask in masks.items() if mask.any()]
    missing_share = is_absent[is_gene] @ compute_gene_shares(panel)
    if missing_share > MAX_MISSING_SHARE or 2 * is_absent[~is_gene].sum() > reference_count:
        hint = "If the features are probes of another platform, give their genes with `annotation=`."
        raise InputError(" ".join(["The samples lack too much of the panel.", *notes, hint, ADVICE]))
    return notes

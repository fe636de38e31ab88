"""Test a frozen panel on an independent cohort."""

from collections.abc import Mapping
from functools import cached_property
from html import escape
from typing import Any, Protocol

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, format_items, make_sample_note
from genesel.cohorts import get_gene_keys, match_classes
from genesel.design.factors import is_nested
from genesel.design.fingerprints import Fingerprints
from genesel.outcomes import Binary, Calibration, Estimate, Multiclass, Outcome, Predictions, SampleStructure
from genesel.outcomes.calibration import compute_softmax
from genesel.panel.matching import NewSamples, Prediction
from genesel.pipeline import Pipeline
from genesel.preprocessing.adjustment import Covariate, compute_observed_means
from genesel.study import Study
from genesel.validation.evaluation import flatten_estimates, format_intervals
from genesel.validation.signatures import RandomSignatureTest, compare_with_random_signatures

MAX_CONFOUNDER_P = 0.005
MIN_FEATURES_PER_GENE = 5  # fewer features do not give random panels that differ from the panel


class Scorer(Protocol):
    """What validation needs of a `Panel`."""

    genes: pd.DataFrame
    covariates: list[Covariate]
    calibration: Calibration
    about: dict[str, Any]
    fingerprints: list[Fingerprints]

    def read_samples(self, samples: Study) -> NewSamples: ...
    def encode_covariates(self, new: NewSamples) -> np.ndarray: ...
    def score_frozen(self, new: NewSamples, terms: np.ndarray) -> Prediction: ...
    def score_recentered(
        self, new: NewSamples, terms: np.ndarray, is_reference: np.ndarray
    ) -> Prediction: ...


class Validation:
    """The result of `Panel.validate`.

    Attributes
    ----------
    summary : DataFrame
        The rows "frozen" and "recentered", with the metric columns of `Evaluation.summary`. A sample whose
        call is `withheld` counts by its score; `among_calls` is the primary metric without these samples.
    calibration : DataFrame
        The same rows. `slope` is 1 for a calibrated score, and below 1 for an overconfident one. For classes,
        `confidence` is the mean probability of the call, to compare with the balanced accuracy, and `brier`
        the Brier score. For values, `bias` is the mean error, and `coverage` that of the 95% intervals.
    predictions : DataFrame
        Each sample's outcome, `in_training`, and the columns of `predict`, also as `recentered_<column>`.
    genes : DataFrame
        The panel's genes, and how each was `matched`: by "id", by "gene", or "missing".
    training_samples : list
        The ids of the samples that were also in training. Their subjects are left out of all estimates.
    unchecked_count : int
        The number of samples for which that could not be decided.
    outcome : Outcome
        The study's, with the panel's class codes.
    notes : list of str
    """

    def __init__(
        self, panel: Scorer, study: Study, classes: Mapping[str, str], random_count: int, seed: int
    ) -> None:
        self.panel, self.study, self._random_count, self._seed = panel, study, random_count, seed
        self.outcome = _align_outcome(study, panel.calibration, classes)
        new, groups = panel.read_samples(study), study.get_group_codes()
        terms, (is_copy, is_checked) = panel.encode_covariates(new), self._find_training_samples(new)
        self.unchecked_count = int((~is_checked).sum())
        self.training_samples = study.X.index[is_copy].tolist()
        self.is_independent = ~np.isin(groups, groups[is_copy])
        columns = [pd.factorize(column)[0] for column in (study.cohorts, study.batches) if column is not None]
        strata = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1] if columns else None
        self.structure, self.notes = SampleStructure(groups, strata), new.notes
        if is_copy.any():
            statement = "Samples that were also in training, whose subjects are left out of the estimates"
            self.notes.append(make_sample_note(statement, self.training_samples))

        self.results: dict[str, Prediction] = {}
        scorers = {
            "frozen": lambda: panel.score_frozen(new, terms),
            "recentered": lambda: panel.score_recentered(new, terms, self.is_independent),
        }
        for mode, score in scorers.items():
            try:
                self.results[mode] = score()
            except InputError as error:
                if mode == "recentered" and not self.results:
                    raise
                self.notes.append(f"There is no {mode} result. {error}")
        self.notes += dict.fromkeys(note for result in self.results.values() for note in result.notes)
        match = new.match(panel.genes["gene"])
        self.genes = panel.genes.assign(
            matched=np.select([match.is_absent, match.is_by_gene], ["missing", "gene"], "id")
        )
        table = self.outcome.to_frame().set_axis(study.X.index.rename("sample")).assign(in_training=is_copy)
        tables = [r.table.add_prefix("recentered_" * (mode != "frozen")) for mode, r in self.results.items()]
        self.predictions = pd.concat([table, *tables], axis=1)
        self.metrics, index = list(self.outcome.chance_levels), pd.Index(list(scorers), name="mode")
        self.summary = pd.DataFrame([self._summarize(mode) for mode in index], index)
        self.calibration = pd.DataFrame([self._assess_calibration(mode) for mode in index], index)

    @property
    def missing_genes(self) -> list[str]:
        """The feature ids of the panel genes that the cohort lacks."""
        return self.genes.index[self.genes["matched"] == "missing"].tolist()

    def get_predictions(self, mode: str, mask: np.ndarray | None = None) -> Predictions | None:
        """The independent samples' linear predictors. None if there is no result, or no varying outcome."""
        indices = np.flatnonzero(self.is_independent if mask is None else self.is_independent & mask)
        if mode not in self.results or len(np.unique(self.outcome.codes[indices])) < 2:
            return None
        scores = self.results[mode].scores[indices]
        return Predictions(indices, np.zeros_like(indices), scores, self.outcome.make_calls(scores))

    @cached_property
    def random_panels(self) -> RandomSignatureTest | None:
        """The rank of the panel's genes among random ones of the same expression level in this cohort.

        Random genes have no weights from the training data. So every gene set, the panel's too, gets its
        weights by cross-validation within this cohort, on the same folds. None if the cohort is too small.
        """
        study, genes = self.study, self.genes[self.genes["matched"] != "missing"]
        if not self._random_count or study.X.shape[1] < MIN_FEATURES_PER_GENE * len(genes):
            return None
        means = pd.Series(compute_observed_means(study.X.to_numpy()))
        highest_probes = means.groupby(get_gene_keys(study)).idxmax()
        signature = study.X.columns.get_indexer(genes.index)
        by_gene = highest_probes.reindex(genes["gene"].mask(genes["gene"] == ""), fill_value=-1).to_numpy()
        signature = np.where((genes["matched"] == "id") & (signature >= 0), signature, by_gene)
        try:
            study = study if self.is_independent.all() else study[self.is_independent]
            pipeline = Pipeline.build(study.replace(covariates=study.covariates.iloc[:, :0]), "random", 1)
            folds = min(5, int(pipeline.preprocessor.structure.groups.max()) + 1)
            return compare_with_random_signatures(
                pipeline, np.unique(signature[signature >= 0]), folds, self._random_count, self._seed, None
            )
        except InputError:
            return None

    @property
    def verdict(self) -> str:
        """The result in words."""
        metric, sentences = self.outcome.primary_metric, []
        name = {"balanced_accuracy": "balanced accuracy", "c_index": "C-index", "r2": "R²"}[metric]
        scope = " within batches" * (self.structure.strata is not None)
        for mode, row in self.summary.dropna(subset=metric).iterrows():
            is_better = row[f"{metric}_low"] > self.outcome.chance_levels[metric]
            sentences.append(
                f"{'Frozen' if mode == 'frozen' else 'Recentred'}, the panel "
                f"{'predicts' if is_better else 'is not shown to predict'} better than chance: its {name}"
                f"{scope} is {row[metric]:z.2f} (95% interval {row[f'{metric}_low']:z.2f} to "
                f"{row[f'{metric}_high']:z.2f}), and "
                f"{row['withheld']:.0f} of {row['samples']:.0f} calls are withheld."
            )
        if sentences and (covariates := format_items(covariate.name for covariate in self.panel.covariates)):
            sentences.append(f"The model includes {covariates}, so this does not show what the genes add.")
        if sentences and (names := self._list_confounders()):
            sentences.insert(0, f"This cohort's outcome is confounded with {format_items(names)}.")
            sentences.insert(1, "The estimates do not control for that, and can be biased.")
        if left_out := int((~self.is_independent).sum()):
            sentences.append(
                f"{left_out} of {len(self.outcome)} samples come from training subjects, and do not count."
            )
        if self.unchecked_count:
            sentences.append(
                f"{self.unchecked_count} samples could not be checked for being training samples."
            )
        if self.summary[metric].isna().all():
            sentences.insert(0, "This cohort cannot validate the panel.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.notes])

    def _repr_html_(self) -> str:
        table = format_intervals(self.summary.reset_index(), ["mode", "withheld"], self.metrics)
        return table.to_html(index=False) + "".join(
            f"<p>{escape(text)}</p>" for text in repr(self).split("\n")
        )

    def _list_confounders(self) -> list[str]:
        """The technical annotations that are associated with the outcome and vary within the strata."""
        strata = self.structure.strata
        return [
            confounder.name
            for confounder in self.study.confounders
            if confounder.role == "technical"
            and confounder.p_value < MAX_CONFOUNDER_P
            and confounder.name in self.study.samples
            and (strata is None or not is_nested(strata, pd.factorize(confounder.values)[0]))
        ]

    def _find_training_samples(self, new: NewSamples) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the copies of training samples, and of the samples for which that could be decided."""
        is_copy, is_checked = np.zeros((2, len(new.raw)), dtype=bool)
        for window in self.panel.fingerprints:
            matches = window.search(new.match(pd.Series(window.genes, pd.Index(window.features))).values)
            is_copy |= [bool(match) for match in matches]
            is_checked |= [match is not None for match in matches]
        if not is_checked.all():
            cause = "they lack or tie too many of its features" if self.panel.fingerprints else "it has none"
            new.notes.append(
                f"{(~is_checked).sum()} samples could not be compared with the panel's fingerprints of its "
                f"training samples: {cause}."
            )
        return is_copy, is_checked

    def _summarize(self, mode: str) -> dict[str, float]:
        if (predictions := self.get_predictions(mode)) is None:
            return flatten_estimates(dict.fromkeys(self.metrics, Estimate(np.nan, np.nan, np.nan))) | {
                "samples": 0,
                "withheld": 0,
                "among_calls": np.nan,
            }
        is_called = (self.results[mode].table["note"] == "").to_numpy()
        called = self.get_predictions(mode, is_called)
        estimates = self.outcome.estimate_metrics(predictions, self.structure, cross_validated=False)
        return flatten_estimates(estimates) | {
            "samples": len(predictions.indices),
            "withheld": int((~is_called)[predictions.indices].sum()),
            "among_calls": np.nan
            if called is None
            else self.outcome.compute_statistic(called, self.structure.strata),
        }

    def _assess_calibration(self, mode: str) -> dict[str, float]:
        if (predictions := self.get_predictions(mode)) is None:
            return {}
        calibration, outcome = self.panel.calibration, self.outcome.take(predictions.indices)
        scores, row = predictions.scores * getattr(calibration, "slope", 1.0), {}
        if scores.ndim == 1:  # the score is the only term, and as a covariate it is not penalised
            row["slope"] = outcome.fit_model(scores[:, None], 1).weights.item()
        if outcome.classes:
            probabilities = compute_softmax(scores if scores.ndim == 2 else scores[:, None] * [0, 1])
            errors = ((probabilities - np.eye(len(outcome.classes))[outcome.codes]) ** 2).sum(axis=1) / 2
            weights = 1 / np.bincount(outcome.codes)[outcome.codes]
            row["confidence"] = np.average(probabilities.max(axis=1), weights=weights)
            row["brier"] = np.average(errors, weights=weights)
        elif calibration.kind == "continuous":
            errors = scores - outcome.to_frame()["value"].to_numpy()
            row |= {"bias": errors.mean(), "coverage": np.mean(np.abs(errors) <= calibration.half_width)}
        return row


def _align_outcome(study: Study, calibration: Calibration, renamed: Mapping[str, str]) -> Outcome:
    """The study's outcome, with the panel's code for each class name."""
    classes = getattr(calibration, "classes", ())
    if bool(classes) != bool(study.classes) or (not classes and study.outcome.kind != calibration.kind):
        raise InputError(
            f"The panel predicts a {calibration.kind} outcome, but the cohort's is {study.outcome.kind}: "
            f"{study.outcome.describe()}."
        )
    if not classes:
        return study.outcome
    codes = match_classes([renamed.get(name, name) for name in study.classes], classes)
    if (codes < 0).any():
        raise InputError(
            f"The cohort's classes {format_items(np.array(study.classes)[codes < 0])} are not among the "
            f"panel's: {format_items(classes)}. Give them the panel's names, or leave those samples out."
        )
    return (Binary if len(classes) == 2 else Multiclass)(codes[study.outcome.codes], classes)

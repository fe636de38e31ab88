"""Test a frozen panel on an independent cohort."""

from collections.abc import Mapping
from functools import cached_property, partial
from html import escape

import numpy as np
import pandas as pd

from genesel._utils.arrays import compute_means, encode_levels
from genesel._utils.errors import InputError, make_sample_note
from genesel._utils.text import render_paragraphs
from genesel.cohorts import get_gene_keys
from genesel.design.duplicates import count_shared_ids, hash_sample_ids
from genesel.design.factors import is_nested
from genesel.outcomes import Predictions, SampleStructure, Survival
from genesel.outcomes.calibration import Calibration
from genesel.outcomes.metrics import UNDEFINED, format_metric
from genesel.panel.matching import NewSamples
from genesel.panel.recalibration import hash_values
from genesel.panel.schema import StoredPanel
from genesel.panel.scoring import Prediction, normalize_samples, score_frozen, score_recentered
from genesel.pipeline.fitting import Pipeline
from genesel.preprocessing.covariates import encode_covariates
from genesel.study import Study
from genesel.validation.evaluation import flatten_estimates, format_intervals
from genesel.validation.performance import AddedValue, Performance, tabulate_terms
from genesel.validation.signatures import RandomSignatureTest, compare_with_random_signatures

MODES = {"frozen": "", "recentered": "recentered_"}  # and the prefixes of their columns
MAX_CONFOUNDER_P = 0.005
MIN_FEATURES_PER_GENE = 5  # fewer features do not give random panels that differ from the panel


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
    recalibration_samples : list
        Those that the panel was recalibrated on. They are left out too.
    unchecked_count : int
        The number of samples for which that could not be decided.
    performances : dict
        The `Performance` of each row of `summary` that has a result.
    added_value : AddedValue or None
        With covariates: the primary metric of `main_mode` less that of the covariates alone.
    outcome : Outcome
        The study's, with the panel's class codes.
    notes : list of str
    """

    def __init__(
        self, panel: StoredPanel, study: Study, classes: Mapping[str, str], random_count: int, seed: int
    ) -> None:
        self.panel, self.study, self._random_count, self._seed = panel, study, random_count, seed
        self.outcome = study.outcome.align(panel.calibration.kind, panel.classes, classes)
        new, groups = NewSamples.read(study, panel.list_features(), []), study.get_group_codes()
        encode_covariates(panel.covariates, new.matrix.samples)  # refuses a cohort that lacks one
        self.structure = SampleStructure(groups, encode_levels(study.cohorts, study.batches))
        self.notes = list[str]()
        if (
            isinstance(self.outcome, Survival)
            and 0 < (vars(panel.calibration)["horizon"] or 0) < self.outcome.time.max()
        ):
            self.outcome = self.outcome.take(np.arange(len(groups)))
            self.outcome.horizon = vars(panel.calibration)["horizon"]
        is_copy = self._find_training_samples(new)
        is_used = is_copy | self._find_recalibration_samples(new)
        self.is_independent = ~np.isin(groups, groups[is_used])
        self.shared_id_count = count_shared_ids(set(panel.id_hashes.split()), study.X.index)
        self._score_samples(new)
        match = new.match(panel.genes["gene"])
        self.genes = panel.genes.assign(
            matched=np.select([match.is_absent, match.is_by_gene], ["missing", "gene"], "id")
        )
        table = self.outcome.to_frame().set_axis(study.X.index.rename("sample")).assign(in_training=is_used)
        tables = [result.table.add_prefix(MODES[mode]) for mode, result in self.results.items()]
        self.predictions = pd.concat([table, *tables], axis=1)
        self.metrics, index = list(self.outcome.chance_levels), pd.Index(list(MODES), name="mode")
        self.summary = pd.DataFrame(map(self._summarize, index), index)
        self.calibration = pd.DataFrame.from_dict(
            {
                mode: self.outcome.take(p.predictions.indices).assess_calibration(
                    p.calibration, p.predictions.scores
                )
                for mode, p in self.performances.items()
            },
            orient="index",
        ).reindex(index)

    def _score_samples(self, new: NewSamples) -> None:
        self.results: dict[str, Prediction] = {}
        self.failures: dict[str, str] = {}
        scorers = partial(score_frozen), partial(score_recentered, is_reference=self.is_independent)
        for mode, score in zip(MODES, scorers, strict=True):
            try:
                self.results[mode] = score(self.panel, new)
            except InputError as error:
                self.failures[mode] = str(error)
                self.notes.append(f"There is no {mode} result. {error}")
        if not self.results:
            raise InputError(self.failures["recentered"])
        self.notes += dict.fromkeys(note for result in self.results.values() for note in result.notes)
        performances = {mode: self._assess(mode, self.is_independent) for mode in self.results}
        self.performances = {mode: performance for mode, performance in performances.items() if performance}

    def _assess(self, mode: str, mask: np.ndarray) -> Performance | None:
        """The performance on some samples; None if their outcome does not vary."""
        indices, scores = np.flatnonzero(mask), self.results[mode].scores[mask]
        if len(np.unique(self.outcome.codes[indices])) < 2:
            return None
        panel, terms = self.panel, self.results[mode].terms
        performance = self._make_performance(indices, scores, panel.calibration)
        if model := panel.covariate_model:
            baseline_scores = terms[mask] @ np.array(model.weights) + model.intercept
            performance.baseline = self._make_performance(indices, baseline_scores, model.calibration)
        gene_scores = self.results[mode].scores - terms @ panel.model.weights[len(panel.genes) :]
        table = tabulate_terms(gene_scores, panel.covariates, terms)
        performance.terms = None if table is None else table[mask]
        return performance

    def _make_performance(
        self, indices: np.ndarray, scores: np.ndarray, calibration: Calibration
    ) -> Performance:
        calls = self.outcome.make_calls(scores - calibration.threshold)
        predictions = Predictions(indices, np.zeros_like(indices), scores, calls)
        return Performance(self.outcome, predictions, self.structure, calibration, cross_validated=False)

    @property
    def main_mode(self) -> str | None:
        """The frozen result, unless only the recentred one calls most samples."""
        shares = (self.summary["withheld"] / self.summary["samples"]).dropna()
        return next(iter([*shares.index[shares < 0.5], *shares.index]), None)

    @property
    def added_value(self) -> AddedValue | None:
        return self.performances[self.main_mode].added_value if self.main_mode else None

    def _summarize(self, mode: str) -> dict[str, float]:
        if mode not in self.performances:
            counts = {"samples": 0, "withheld": 0, "among_calls": np.nan}
            return flatten_estimates(dict.fromkeys(self.metrics, UNDEFINED)) | counts
        is_called = (self.results[mode].table["note"] == "").to_numpy()
        called = self._assess(mode, self.is_independent & is_called)
        return flatten_estimates(self.performances[mode].estimates) | {
            "samples": self.is_independent.sum(),
            "withheld": np.sum(self.is_independent & ~is_called),
            "among_calls": called.estimates[self.metrics[0]].value if called else np.nan,
        }

    @property
    def missing_genes(self) -> list[str]:
        """The feature ids of the panel genes that the cohort lacks."""
        return self.genes.index[self.genes["matched"] == "missing"].tolist()

    @cached_property
    def random_panels(self) -> RandomSignatureTest | None:
        """The rank of the panel's genes among random ones of the same expression level in this cohort.

        Random genes have no weights from the training data. So every gene set, the panel's too, gets its
        weights by cross-validation within this cohort, on the same folds. None if the cohort is too small.
        """
        study, genes = self.study, self.genes[self.genes["matched"] != "missing"]
        if not self._random_count or study.X.shape[1] < MIN_FEATURES_PER_GENE * len(genes):
            return None
        means = pd.Series(compute_means(study.X.to_numpy()))
        highest_probes = means.groupby(get_gene_keys(study)).idxmax()
        signature = study.X.columns.get_indexer(genes.index)
        by_gene = highest_probes.reindex(genes["gene"].mask(genes["gene"] == ""), fill_value=-1).to_numpy()
        signature = np.where((genes["matched"] == "id") & (signature >= 0), signature, by_gene)
        try:
            study = study if self.is_independent.all() else study[self.is_independent]
            pipeline = Pipeline.build(study.replace(covariates=study.covariates.iloc[:, :0]), "random", 1)
            folds = pipeline.preprocessor.fold_count
            return compare_with_random_signatures(
                pipeline, np.unique(signature[signature >= 0]), folds, self._random_count, self._seed, None
            )
        except InputError:
            return None

    @property
    def verdict(self) -> str:
        """The result in words."""
        metric = self.metrics[0]
        return " ".join(
            render_paragraphs("validation", validation=self, metric=metric, name=format_metric(metric))
        )

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.notes])

    def _repr_html_(self) -> str:
        table = format_intervals(self.summary.reset_index(), ["mode", "withheld"], self.metrics)
        return table.to_html(index=False) + "".join(
            f"<p>{escape(text)}</p>" for text in repr(self).split("\n")
        )

    @property
    def confounders(self) -> list[str]:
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

    def _find_training_samples(self, new: NewSamples) -> np.ndarray:
        """A mask of the copies of training samples."""
        is_copy, is_checked = np.zeros((2, len(new.raw)), dtype=bool)
        for window in self.panel.fingerprints:
            matches = window.search(new.match(pd.Series(window.genes, pd.Index(window.features))).values)
            is_copy |= [bool(match) for match in matches]
            is_checked |= [match is not None for match in matches]
        if not is_checked.all():
            cause = "they lack or tie too many of its features" if self.panel.fingerprints else "it has none"
            self.notes.append(
                f"{(~is_checked).sum()} samples could not be compared with the panel's fingerprints of its "
                f"training samples: {cause}."
            )
        self.unchecked_count = int(np.sum(~is_checked))
        self.training_samples = new.raw.index[is_copy].tolist()
        if is_copy.any():
            statement = "Samples that were also in training, whose subjects are left out of the estimates"
            self.notes.append(make_sample_note(statement, self.training_samples))
        return is_copy

    def _find_recalibration_samples(self, new: NewSamples) -> np.ndarray:
        """A mask of the samples with the id or the values of one that the panel was recalibrated on."""
        is_known, hashes = np.zeros(len(new.raw), dtype=bool), self.panel.recalibration_hashes
        if hashes:
            is_known |= np.isin(hash_values(normalize_samples(self.panel, new).raw), hashes)
            is_known |= np.isin(hash_sample_ids(new.raw.index) or "", hashes)
        self.recalibration_samples = new.raw.index[is_known].tolist()
        if is_known.any():
            self.notes.append(
                make_sample_note(
                    "Samples that the panel was recalibrated on, left out", self.recalibration_samples
                )
            )
        return is_known

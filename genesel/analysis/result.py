"""The result of an analysis."""

import platform
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genesel import __version__
from genesel._utils.errors import InputError, check_integer
from genesel._utils.frames import format_gene_labels, get_gene_names
from genesel._utils.text import render_paragraphs
from genesel.analysis.signal import SIGNIFICANCE, SignalAssessment
from genesel.analysis.substitutes import estimate_changes, list_substitutes, tabulate_assay
from genesel.differential import differential_expression, shrink_effects
from genesel.methods import resolve_methods
from genesel.outcomes.metrics import format_metric
from genesel.panel.model import Panel
from genesel.panel.training import extract_fields
from genesel.pipeline.fitting import AUTO_COUNTS, Pipeline
from genesel.preprocessing.recipe import Recipe
from genesel.ranking import GeneConstraints, Selection
from genesel.study import Study
from genesel.validation.clinical import IntendedUse
from genesel.validation.evaluation import COVARIATES_ALONE, Evaluation, cross_validate, flatten_estimates
from genesel.validation.performance import AddedValue
from genesel.validation.signatures import RandomSignatureTest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGNATURE_CONDITION = (
    "Was the signature chosen on the samples that trained this panel? "
    "If so, its results are too high, and no fold can undo that."
)
RANKING_COLUMNS = "rank symbol effect_size difference frequency in_panel matched_by description class"
MIN_DETECTION_COUNT = 4  # of samples with a value, and of samples without one
# Of the model that the panel sizes are compared with: samples squared x genes, and genes.
MAX_REFERENCE_COST, MAX_REFERENCE_GENES = 5e9, 60_000
MIN_SIGN_PROBABILITY = 0.99  # of a well-supported gene
SIZE_TOLERANCE = 0.02  # in the primary metric


@dataclass(repr=False)
class Analysis:
    """The result of `analyze`.

    Attributes
    ----------
    panel : Panel
    performance : Performance
        Of the panel's method, out-of-fold.
    selection : Selection
        The method on all samples; `selection.table(100)` continues past the panel.
    evaluation : Evaluation
        The method, the baseline methods, random genes and the best single gene, on the same splits.
    summary : DataFrame
        Its summary by method with the replicability, the panel's method first. Further rows are for the
        covariates alone and the genes alone, and for selection on all samples.
    assessment : SignalAssessment
    added_value : AddedValue or None
        With covariates.
    random_signatures : RandomSignatureTest or None
        With a fixed signature.
    """

    study: Study
    pipeline: Pipeline
    constraints: GeneConstraints
    selection: Selection
    evaluation: Evaluation
    summary: pd.DataFrame
    assessment: SignalAssessment
    random_signatures: RandomSignatureTest | None
    use: IntendedUse
    seed: int
    jobs: int | None

    def __post_init__(self) -> None:
        self.method, metrics = self.selection.fitted.label, [self.study.outcome.primary_metric]
        self.permutation, self.confounders = self.assessment.permutation, self.assessment.confounders
        self.performance, self.added_value = self.evaluation.assess(self.method, self.use), None
        if COVARIATES_ALONE in self.summary.index:
            difference = self.evaluation.compare(self.method, COVARIATES_ALONE)
            self.added_value = AddedValue(**difference, p_value=self.permutation.p_value)
        if self.use.target:
            rates = {name: self.performance.estimates[name] for name in ("sensitivity", "specificity")}
            self.summary.loc[self.method, [*flatten_estimates(rates)]] = [*flatten_estimates(rates).values()]
            metrics += rates
        self.panel = Panel(**extract_fields(self.study, self.selection.fitted, self.performance, self.use))
        estimates = pd.Series(flatten_estimates({name: self.performance.estimates[name] for name in metrics}))
        self.panel.about |= estimates.astype(float).dropna().round(4).to_dict()
        self.panel.about |= {"p_value": self.permutation.p_value, "signal": self.signal}
        if self.random_signatures:
            self.panel.about["condition"] = SIGNATURE_CONDITION

    @property
    def signal(self) -> bool:
        """Whether the genes predict the outcome beyond chance, any confounder, and the covariates."""
        return self.assessment.signal and (self.added_value is None or bool(self.added_value.difference > 0))

    @cached_property
    def paragraphs(self) -> list[str]:
        """The verdict: its answer in three sentences, and then the details."""
        genes = self.genes()
        supported_count = int(np.sum(genes["sign_probability"] >= MIN_SIGN_PROBABILITY))
        return self._render(
            "verdict",
            significance=SIGNIFICANCE,
            leading=get_gene_names(genes).tolist(),
            supported_count=supported_count,
        )

    @property
    def verdict(self) -> str:
        """The answer in words."""
        return " ".join(self.paragraphs)

    def write_methods(self, *further_methods: str) -> list[str]:
        """A paragraph for a manuscript, which ends with `further_methods`, and then its references."""
        libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy", "pandas", "Numba"))
        return self._render(
            "methods",
            further_methods=further_methods,
            reference_names=format_gene_labels(self.panel.references.rename(columns={"gene": "symbol"})),
            versions=f"genesel {__version__} (Python {platform.python_version()}, {libraries})",
        )

    def _render(self, template: str, **values: object) -> list[str]:
        metric = self.study.outcome.primary_metric
        return render_paragraphs(template, analysis=self, metric=metric, name=format_metric(metric), **values)

    def genes(self, row_count: int | None = None) -> pd.DataFrame:
        """The panel's features, and after them the next best up to `row_count`.

        `frequency` is the share of folds that selected each. Beside the observed effect, `shrunken_effect` is
        the one to expect in new samples, and `sign_probability` the probability that its direction is right.
        """
        frequencies, table = self.evaluation.frequencies, self.selection.table(row_count)
        own = frequencies[frequencies["method"] == self.method].set_index("feature")["frequency"]
        columns = [self.study.outcome.wording.effect_column, "shrunken_effect", "sign_probability", "fdr"]
        return table.join(self.statistics.reindex(columns=columns)).assign(
            frequency=own.reindex(table.index, fill_value=0.0),
            in_panel=table.index.isin(self.panel.genes.index),
        )

    def find_substitutes(self, count: int = 3) -> pd.DataFrame:
        """For each panel gene, `count` replacements and the `change` in the primary metric with each.

        The substitutes are the well-ranked genes that correlate most with it. Each changed list is
        cross-validated on the same folds as the panel's own, with the model refitted. All were chosen on
        these samples, the panel's genes most favourably, so a change overstates the cost somewhat.
        `change_if_dropped` is without a replacement.
        """
        check_integer("count", count, 1)
        table = list_substitutes(self.selection, count)
        return estimate_changes(table, self.selection, self.pipeline, self.seed, self.jobs)

    @property
    def assay(self) -> pd.DataFrame:
        """What to order: each target and reference gene, with its ids, direction and substitutes."""
        return tabulate_assay(self.selection)

    @property
    def samples(self) -> pd.DataFrame:
        """Each sample's outcome, and what `Panel.predict` makes of its mean out-of-fold linear predictor."""
        return self.performance.samples.set_axis(self.study.X.index.rename("sample"))

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """`differential_expression` with shrunken effects; NaN if the design allows no estimate."""
        effect = self.study.outcome.wording.effect_column
        return shrink_effects(_test_features(self.study, self.jobs), effect)

    @cached_property
    def gene_table(self) -> pd.DataFrame:
        """All features with their statistics: in the method's order, then the unranked ones by p-value."""
        table = self.genes(len(self.statistics)).filter(RANKING_COLUMNS.split())
        table = table.join(self.statistics.rename(columns={"class": "fold_change_class"}))
        is_usable = self.selection.fitted.ranking.data.usable[self.statistics.index.get_indexer(table.index)]
        is_ranked = table["in_panel"] | (is_usable & (self.random_signatures is None))
        order = np.argsort(table["p_value"].mask(is_ranked, -1).to_numpy(), kind="stable")
        return table.iloc[order].assign(rank=np.arange(1, len(table) + 1))

    @property
    def coefficients(self) -> pd.DataFrame:
        """The model's weights for genes and covariates, and its intercept; for several classes, of each."""
        fitted = self.selection.fitted
        terms = format_gene_labels(self.genes()) + list(self.panel.covariate_terms.index)
        weights = np.vstack([fitted.model.weights.reshape(len(terms), -1), np.ravel(fitted.model.intercept)])
        deviations = np.append(fitted.filled_inputs.std(axis=0, ddof=1), np.nan)[:, None]
        suffixes = [
            name.removeprefix("weight").replace("_", ": ", 1)
            for name in self.panel.calibration.weight_columns
        ]
        columns = [name + suffix for name in ("Coefficient", "Per SD") for suffix in suffixes]
        index = pd.Index([*terms, "(intercept)"], name="Term")
        return pd.DataFrame(np.hstack([weights, weights * deviations]), index, columns)

    @property
    def detection(self) -> pd.DataFrame:
        """The features whose missing values depend on the outcome, like a protein that one class lacks."""
        study, is_detected = self.study, self.study.X.notna()
        counts = is_detected.sum()
        indicators = is_detected.loc[
            :, np.minimum(counts, len(study.X) - counts) >= MIN_DETECTION_COUNT
        ].astype(float)
        if indicators.empty or study.cohorts is not None:
            return pd.DataFrame()
        statistics = _test_features(study.replace(raw=indicators, X=indicators, recipe=Recipe()), 1)
        significant = indicators[statistics.query("fdr < 0.05").sort_values("p_value").index]
        shares = significant.groupby(np.asarray(study.outcome.get_display_groups())).mean().T
        return shares.add_prefix("Detected: ").rename_axis("feature")

    @cached_property
    def size_curve(self) -> pd.DataFrame:
        """The summary of the method at several gene counts, and in the last row of a model with all genes.

        `is_sufficient` marks the counts within 0.02 of the best row. In a large study the last row has the
        best genes by univariate score that can be fitted quickly.
        """
        study, metric = self.study, self.study.outcome.primary_metric
        sample_count, feature_count = study.X.shape
        method = self.pipeline.methods[0]
        largest = len(self.selection.fitted.features) if method.has_own_count else feature_count
        counts = sorted(
            {min(count, largest) for count in (*AUTO_COUNTS, len(self.selection.fitted.features))}
        )
        reference_count = min(
            feature_count,
            MAX_REFERENCE_GENES,
            max(AUTO_COUNTS[-1], int(MAX_REFERENCE_COST / sample_count**2)),
        )
        label = "all genes" if reference_count == feature_count else f"best {reference_count:,} genes"
        methods = [
            method if method.has_own_count else method._replace(counts=tuple(counts), prunes=False),
            *resolve_methods(study, {label: "univariate"}, reference_count),
        ]
        folds = self.pipeline.preprocessor.fold_count
        repeats = int(np.clip(len(self.evaluation.splits) // folds, 1, 3))
        curve = cross_validate(
            study, replace(self.pipeline, methods=methods), folds, repeats, self.seed, self.jobs
        )
        return curve.summary.assign(
            is_sufficient=curve.summary[metric] >= curve.summary[metric].max() - SIZE_TOLERANCE
        )

    def plot(self) -> Figure:
        """Draw the method beside the baseline methods and the controls."""
        from genesel.reporting.figures.results import plot_estimates

        outcome = self.study.outcome
        measures = [outcome.primary_metric, "stability", "replicability"]
        return plot_estimates(self.summary.reset_index(), measures, chance=outcome.chance_levels[measures[0]])

    def __repr__(self) -> str:
        return self.verdict


def _test_features(study: Study, jobs: int | None) -> pd.DataFrame:
    try:
        return differential_expression(study, jobs=jobs)
    except InputError:
        return pd.DataFrame(
            np.nan, study.X.columns, [study.outcome.wording.effect_column, "statistic", "p_value", "fdr"]
        )

"""A fitted pipeline in the form that is saved and applied to new samples."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, check_integer, format_items, make_sample_note
from genesel._utils.resources import register_input_file, write_atomically
from genesel.cohorts import CombinedStudy
from genesel.design.fingerprints import Fingerprints
from genesel.methods import GeneCounts, MethodsLike
from genesel.models.linear import LinearModel
from genesel.outcomes import Calibration
from genesel.panel import storage
from genesel.panel.matching import Match, NewSamples, PathLike, Prediction, Samples
from genesel.panel.quality_control import (
    CROSS_PLATFORM_FACTOR,
    MIN_SENTINELS_FOR_SHIFT,
    OUTLIER,
    Limits,
    QCMetrics,
    compute_distances,
)
from genesel.panel.training import extract_attributes
from genesel.panel.validation import Validation
from genesel.pipeline import FittedPipeline, Pipeline
from genesel.preprocessing.adjustment import Covariate, encode_covariates
from genesel.preprocessing.recipe import Recipe
from genesel.preprocessing.references import References
from genesel.study import Study
from genesel.validation.cross_validation import cross_validate

MAX_MISSING_SHARE = 1 / 3  # of the panel's weight
RECENTERED = (
    "Recentring standardises each gene within the new cohort, without its labels. It assumes a mix of "
    "outcomes like that of the training samples, makes each result depend on the other samples, and cannot "
    "check the tissue or the scale."
)
NO_SIGNAL = "No signal was detected when this panel was made, so its calls may be no better than chance."


@dataclass(repr=False)
class Panel:
    """A few genes, the reference genes that normalise them, and a calibrated linear model.

    Attributes
    ----------
    genes : DataFrame
        By feature id: the gene, its weight (for each class, if there are more than two), the value that
        replaces a missing one, and its means and SDs in the training samples.
    references : DataFrame
        By feature id: the gene and its offset. There may be none.
    intercept : float, or one for each class
    transform : str
    calibration : Calibration
        Turns the linear predictor into the columns of `predict`.
    covariates : list of Covariate
    covariate_terms : DataFrame
        The weight and the fill value of each encoded covariate column.
    sentinels, ceilings : DataFrame
        For quality control: the training tissue's strongest genes, and each gene's 90th percentile.
    limits : Limits
    fingerprints : list of Fingerprints
        Salted hashes by which `validate` recognises the training samples.
    dropouts : list of str
        The features whose undetected values become `dropout_value`, or without one missing values.
    dropout_value : float or None
    about : dict
        How the panel was made and how well it did.

    Examples
    --------
    >>> import genesel as gs
    >>> study = gs.load("leukemia38")
    >>> panel = Panel.fit(study, n_genes=10)
    >>> panel.predict(study.raw.iloc[[0, -1]])["call"].tolist()
    ['ALL', 'AML']
    """

    genes: pd.DataFrame
    references: pd.DataFrame
    intercept: float | list[float]
    transform: str
    calibration: Calibration
    covariates: list[Covariate]
    covariate_terms: pd.DataFrame
    sentinels: pd.DataFrame
    ceilings: pd.DataFrame
    limits: Limits
    fingerprints: list[Fingerprints]
    dropouts: list[str]
    dropout_value: float | None
    about: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, study: Study, method: MethodsLike = "stable", n_genes: GeneCounts = 15, *, seed: int = 0
    ) -> Self:
        """Run on all samples what `evaluate(..., as_panel=True)` runs in each fold.

        A cross-validation calibrates the scores.
        """
        check_integer("seed", seed, 0)
        pipeline = Pipeline.build(study, method, n_genes, as_panel=True)
        if not pipeline.is_single:
            raise InputError("A panel takes one `method=` and one `n_genes=`.")
        fitted, structure = pipeline.fit(seed=seed)[0], pipeline.preprocessor.structure
        folds, repeats = min(5, structure.groups.max() + 1), np.clip(round(300 / len(study.outcome)), 1, 3)
        predictions = cross_validate(study, pipeline, folds, repeats, seed, 1).get_predictions(fitted.label)
        return cls.from_pipeline(study, fitted, study.outcome.fit_calibration(predictions, structure))

    @classmethod
    def from_pipeline(cls, study: Study, fitted: FittedPipeline, calibration: Calibration) -> Self:
        """The serialisable form of a pipeline that was built with `as_panel=True`."""
        return cls(calibration=calibration, **extract_attributes(study, fitted))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a panel that `save` or `genesel analyze` wrote, in any version."""
        file = register_input_file(path)
        try:
            return cls(**storage.parse_attributes(file.read_bytes()))
        except (KeyError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise InputError(f"{file} is not a panel that can be read: {reason}.") from error

    def save(self, path: PathLike) -> None:
        """Write the panel as plain JSON."""
        write_atomically(Path(path).expanduser().resolve(), storage.format_document(vars(self)).encode())

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names; of two, the negative and the positive one. Empty for other outcomes."""
        return getattr(self.calibration, "classes", ())

    @property
    def centroids(self) -> np.ndarray:
        """The genes' training means for each class, or for low and high scores."""
        return self.genes[storage.get_centroid_columns(self.classes)].to_numpy().T

    @property
    def model(self) -> LinearModel:
        """The model of the genes and then the covariate terms."""
        columns = storage.get_weight_columns(self.classes)
        weights = np.vstack([self.genes[columns], self.covariate_terms[columns]])
        weights = np.ascontiguousarray(weights if len(columns) > 1 else weights[:, 0])
        return LinearModel(weights, np.array(self.intercept))

    def predict(
        self,
        samples: Samples,
        *,
        covariates: PathLike | pd.DataFrame | None = None,
        recenter: bool = False,
        annotation: PathLike | None = None,
        orientation: str = "auto",
        id_column: str | None = None,
        layer: str | None = None,
        species: str | None = None,
    ) -> pd.DataFrame:
        """Score each sample on its own.

        Parameters
        ----------
        samples : path, Study, DataFrame, Series, AnnData or array
            Raw values, not preprocessed ones. Features are matched by id, or else by gene.
        covariates : path or DataFrame, optional
            A sample sheet with the panel's covariates. By default they come from the samples' annotations.
        recenter : bool
            Standardise each gene within these samples, as another platform requires. A sample's result then
            depends on the others. The result of `combine` is standardised already, and is always scored so.
        annotation, orientation, id_column, layer, species
            As in `read`.

        Returns
        -------
        DataFrame
            `score` is the calibrated probability of the positive class (or of the call, beside each class's
            own) if the classes were equally common; or the log relative hazard; or the predicted value, with
            its interval from `low` to `high`. `call` is empty where it is withheld, as is a predicted value,
            and `note` says why. `distance` is from the training samples, in their SDs. `.attrs["notes"]`
            names the features that were missing or matched by gene, and the checks that could not be run.
        """
        if isinstance(samples, np.ndarray | list | tuple):
            samples = np.atleast_2d(samples)
            if samples.shape[1] != self.about.get("training_features"):
                raise InputError(
                    "An array must have all the training features, in their order. Or pass a DataFrame."
                )
        layout = {"orientation": orientation, "id_column": id_column, "layer": layer, "species": species}
        new = self.read_samples(samples, annotation=annotation, **layout)
        terms = self.encode_covariates(new, covariates)
        if recenter or isinstance(samples, CombinedStudy):
            prediction = self.score_recentered(new, terms, np.ones(len(terms), dtype=bool))
        else:
            prediction = self.score_frozen(new, terms)
        prediction.table.attrs["notes"] = new.notes + prediction.notes
        return prediction.table

    def validate(
        self,
        study: Study,
        *,
        classes: Mapping[str, str] | None = None,
        random_panels: int = 1000,
        seed: int = 0,
    ) -> Validation:
        """Test the panel on an independent labelled cohort, frozen and recentred.

        Parameters
        ----------
        study : Study
            It may come from another platform, on another scale.
        classes : dict, optional
            The panel's name for each class that the study names differently.
        random_panels : int
            How many random gene sets the panel's genes are ranked among, when that rank is first read.
        seed : int
        """
        if not isinstance(study, Study):
            raise InputError(f"validate takes a Study, not a {type(study).__name__}. Read one with gs.read.")
        check_integer("random_panels", random_panels, 0)
        return Validation(self, study, classes or {}, random_panels, seed)

    def read_samples(self, samples: Samples, **options: object) -> NewSamples:
        names = [covariate.name for covariate in self.covariates]
        return NewSamples.read(samples, self._list_features(), names, **options)

    def encode_covariates(self, new: NewSamples, sheet: PathLike | pd.DataFrame | None = None) -> np.ndarray:
        """Samples x covariate terms. A missing value is filled as in a fold, with a note."""
        if not self.covariates:
            return np.empty((len(new.raw), 0))
        frame = new.read_covariates(sheet).rename(columns=str)
        if absent := [covariate.name for covariate in self.covariates if covariate.name not in frame]:
            raise InputError(
                f"The panel's covariates {format_items(absent)} are missing. Give them as sample "
                "annotations, or pass predict a sample sheet as its covariates."
            )
        terms = encode_covariates(self.covariates, frame)
        if (is_incomplete := np.isnan(terms).any(axis=1)).any():
            statement = "Missing covariate values were replaced by training means for the samples"
            new.notes.append(make_sample_note(statement, new.raw.index[is_incomplete]))
        return np.where(np.isnan(terms), self.covariate_terms["fill"].to_numpy(), terms)

    def score_frozen(self, new: NewSamples, terms: np.ndarray) -> Prediction:
        """Normalise and score each sample as a fold does, and check it against the training samples."""
        if isinstance(new.study, CombinedStudy):
            raise InputError("A combined study is standardised already. Validate on each of its cohorts.")
        features, gene_count = self._list_features(), len(self.genes)
        match = new.match(features, lowest=self.transform == "ct")
        notes = self._check_features(match, len(self.references))
        dropouts = np.flatnonzero(features.index.isin(self.dropouts) & ~match.is_absent)
        recipe = Recipe(self.transform, dropout_indices=tuple(dropouts), dropout_value=self.dropout_value)
        is_invalid = (match.values <= 0) & (self.transform == "log10")
        raw, raw_references, raw_sentinels = np.split(
            np.where(is_invalid, np.nan, recipe.replace_dropouts(match.values)),
            [gene_count, gene_count + len(self.references)],
            axis=1,
        )
        references = References(Recipe(self.transform), np.empty(0), self.references["offset"].to_numpy())
        factors = references.compute_log_size_factors(raw_references)
        values = references.recipe.compute_log_values(raw, factors)
        changes = (
            references.recipe.compute_log_values(raw_sentinels, factors)
            - self.sentinels["typical"].to_numpy()
        )
        distances = compute_distances(values, self.centroids, self.genes["sd"].to_numpy())
        # Looking up all genes of a file is slow, and needless if its feature ids are the training ones.
        ceilings = self.ceilings
        if not match.is_by_gene.any():
            ceilings = ceilings.assign(gene="")
        raw_others = new.match(ceilings["gene"], lowest=self.transform == "ct").values
        raw_others = np.where((raw_others <= 0) & (self.transform == "log10"), np.nan, raw_others)
        excesses = references.recipe.compute_log_values(raw_others, factors) - ceilings["ceiling"].to_numpy()
        metrics = QCMetrics.compute(distances, changes, excesses, np.hstack([raw, raw_references]))
        notes += self.limits.list_skipped_checks(
            metrics, self.transform, is_normalized=len(self.references) > 0
        )
        detected_counts = np.isfinite(references.recipe.compute_detected_logs(raw_references)).sum(axis=1)
        # If each class has genes of its own, no class has all of them at one value.
        is_two_sided = gene_count > 2 and len(np.unique(self.centroids.argmax(axis=0))) > 1
        failures = {
            "too few reference genes have a value": 2 * detected_counts < len(self.references),
            "all panel genes have the same value": is_two_sided
            & (np.fmax.reduce(raw, axis=1) == np.fmin.reduce(raw, axis=1)),
            **self.limits.get_qc_failures(
                metrics,
                self.transform,
                match.is_by_gene[:gene_count].mean(),
                checks_shift=self.references.empty and len(self.sentinels) >= MIN_SENTINELS_FOR_SHIFT,
            ),
        }

        return self._score(new, values, terms, distances, failures, notes)

    def score_recentered(self, new: NewSamples, terms: np.ndarray, is_reference: np.ndarray) -> Prediction:
        """Score all samples, after giving each gene its training mean and SD in those of `is_reference`."""
        match = new.standardize(self.genes["gene"], is_reference)
        values = self.genes["center"].to_numpy() + self.genes["scale"].to_numpy() * match.values
        distances = compute_distances(values, self.centroids, self.genes["sd"].to_numpy())
        failures = {OUTLIER: distances > self.limits.distance * CROSS_PLATFORM_FACTOR}
        return self._score(
            new, values, terms, distances, failures, [*self._check_features(match, 0), RECENTERED]
        )

    def _score(
        self,
        new: NewSamples,
        values: np.ndarray,
        terms: np.ndarray,
        distances: np.ndarray,
        failures: dict[str, np.ndarray],
        notes: list[str],
    ) -> Prediction:
        missing_mask, model = np.isnan(values), self.model
        inputs, *alternatives = (
            np.hstack([np.where(missing_mask, fill, values), terms])
            for fill in (self.genes["fill"].to_numpy(), *self.centroids)
        )
        scores = model.compute_scores(inputs)
        table = self.calibration.apply(scores)
        missing_shares = (missing_mask * self._compute_gene_shares()).sum(axis=1)
        failures = {"too many panel genes have no value": missing_shares > MAX_MISSING_SHARE} | failures
        if "call" in table:
            calls = np.array([self.calibration.apply(model.compute_scores(x))["call"] for x in alternatives])
            failures["the missing genes could change the call"] = (calls != calls[0]).any(axis=0)
        reasons = np.select(list(failures.values()), list(failures), "")
        if "call" in table:
            table.loc[reasons != "", "call"] = ""
        else:
            table.loc[reasons != ""] = np.nan
        table = table.assign(distance=distances, note=reasons).set_axis(new.raw.index.rename("sample"))
        return Prediction(scores, table, notes + [NO_SIGNAL] * (not self.about.get("signal", True)))

    def _list_features(self) -> pd.Series:
        return pd.concat([table["gene"] for table in (self.genes, self.references, self.sentinels)])

    def _compute_gene_shares(self) -> np.ndarray:
        """Each gene's share of the separation that the model finds between the centroids."""
        weights = self.genes[storage.get_weight_columns(self.classes)].abs().sum(axis=1).to_numpy()
        parts = weights * np.ptp(self.centroids, axis=0)
        return parts / (parts.sum() or 1.0)

    def _check_features(self, match: Match, reference_count: int) -> list[str]:
        """Refuse samples that lack too much of the panel. Otherwise, say how the features were found."""
        required = self._list_features().iloc[: len(self.genes) + reference_count]
        names = np.array(
            [name if gene in ("", name) else f"{name} ({gene})" for name, gene in required.items()]
        )
        is_absent, is_gene = match.is_absent[: len(names)], np.arange(len(names)) < len(self.genes)
        masks = {
            "Missing panel genes": is_absent & is_gene,
            "Missing reference genes, which normalise each sample": is_absent & ~is_gene,
            "Matched by gene, not by feature id": match.is_by_gene[: len(names)],
        }
        notes = [f"{kind}: {format_items(names[mask], 40)}." for kind, mask in masks.items() if mask.any()]
        missing_share = is_absent[is_gene] @ self._compute_gene_shares()
        if missing_share > MAX_MISSING_SHARE or 2 * is_absent[~is_gene].sum() > reference_count:
            hint = "If the features are probes of another platform, give their genes with `annotation=`."
            raise InputError(" ".join(["The samples lack too much of the panel.", *notes, hint]))
        return notes

    def __repr__(self) -> str:
        names = self.genes["gene"].mask(self.genes["gene"] == "", self.genes.index)
        return f"Panel for a {self.calibration.kind} outcome: {format_items(names, 30)}"

    def _repr_html_(self) -> str:
        tables = (self.genes, self.covariate_terms, self.references)
        return "".join(table.to_html(float_format="{:.3f}".format) for table in tables if len(table))

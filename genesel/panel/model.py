"""A fitted pipeline in the form that is saved and applied to new samples."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError

from genesel._utils.errors import (
    InputError,
    check_integer,
    format_items,
    format_validation_error,
)
from genesel._utils.resources import PathLike, register_input_file, write_atomically
from genesel.methods import GeneCounts, MethodsLike
from genesel.panel.matching import NewSamples, Samples
from genesel.panel.recalibration import recalibrate_panel
from genesel.panel.schema import StoredPanel
from genesel.panel.scoring import score_frozen, score_recentered
from genesel.panel.training import extract_fields
from genesel.panel.validation import Validation
from genesel.pipeline.fitting import Pipeline
from genesel.readers.sheet import annotate_samples
from genesel.study import Study
from genesel.validation.clinical import IntendedUse
from genesel.validation.evaluation import add_covariate_model, cross_validate


class Panel(StoredPanel):
    """A few genes, the reference genes that normalise them, and a calibrated linear model.

    Attributes
    ----------
    genes : DataFrame
        By feature id: the gene, its weight (for each class, if there are more than two), the value that
        replaces a missing one, and its means and SDs in the training samples.
    references : DataFrame
        By feature id: the gene and its offset. There may be none.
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

    @classmethod
    def fit(
        cls,
        study: Study,
        method: MethodsLike = "stable",
        n_genes: GeneCounts = None,
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        prevalence: float | None = None,
        horizon: float | None = None,
        seed: int = 0,
    ) -> Self:
        """Run on all samples what `evaluate(..., as_panel=True)` runs in each fold.

        A cross-validation calibrates the scores. The parameters are those of `analyze`.
        """
        check_integer("seed", seed, 0)
        pipeline = Pipeline.build(study, method, n_genes, as_panel=True)
        if not pipeline.is_single:
            raise InputError("A panel takes one `method=` and one `n_genes=`.")
        use = IntendedUse(sensitivity, specificity, prevalence, horizon)
        study, fitted = use.apply(study), pipeline.fit(seed=seed)[0]
        repeats = np.clip(round(300 / len(study.outcome)), 1, 3)
        evaluation = cross_validate(
            study, add_covariate_model(pipeline), pipeline.preprocessor.fold_count, repeats, seed, 1
        )
        return cls(**extract_fields(study, fitted, evaluation.assess(fitted.label, use), use))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a panel that `save` or `genesel analyze` wrote, in any version."""
        file = register_input_file(path)
        try:
            return cls.parse_document(file.read_bytes())
        except ValidationError as error:
            reason = format_validation_error(error, cls.model_fields)
        except (KeyError, ValueError) as error:
            reason = f"it lacks {error}." if isinstance(error, KeyError) else f"{error}."
        raise InputError(f"{file} is not a panel that can be read: {reason}")

    def save(self, path: PathLike) -> None:
        """Write the panel as plain JSON."""
        write_atomically(Path(path).expanduser().resolve(), self.format_document().encode())

    def predict(
        self,
        samples: Samples,
        *,
        covariates: PathLike | pd.DataFrame | None = None,
        recenter: bool = False,
        horizon: float | None = None,
        **options: Any,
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
        horizon : float, optional
            For survival, the time of `risk`; by default the panel's own.
        **options
            `annotation`, `orientation`, `id_column`, `layer`, `species` and (to recentre)
            `transform`, as in `read`.

        Returns
        -------
        DataFrame
            `score` is the calibrated probability of the positive class (or of the call, beside each class's
            own) at the panel's prevalence, by default with equally common classes; or the log relative
            hazard, beside the `risk` of an event by the horizon; or the predicted value, with its interval
            from `low` to `high`. `call` is empty where it is withheld, as is a predicted value, and `note`
            says why. `distance` is from the training samples, in their SDs. `.attrs["notes"]` names the
            features that were missing or matched by gene, and the checks that could not be run.
        """
        if isinstance(samples, np.ndarray | list | tuple):
            samples = np.atleast_2d(samples)
            if samples.shape[1] != self.about.get("training_features"):
                raise InputError(
                    "An array must have all the training features, in their order. Or pass a DataFrame."
                )
        if horizon is not None:
            self = self.model_copy(update={"calibration": self.calibration.set_horizon(horizon)})
        names = [covariate.name for covariate in self.covariates]
        new = NewSamples.read(samples, self.list_features(), names, self.about.get("layer"), **options)
        if covariates is not None:
            new.matrix.samples = annotate_samples(new.raw.index, covariates)
        if recenter or (new.study and new.study.sources):
            prediction = score_recentered(self, new, np.ones(len(new.raw), dtype=bool))
        else:
            prediction = score_frozen(self, new)
        prediction.table.attrs["notes"] = new.matrix.notes + prediction.notes
        return prediction.table

    def validate(  # type: ignore[override]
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

    def recalibrate(self, study: Study, *, classes: Mapping[str, str] | None = None) -> Self:
        """A new panel for another laboratory or assay, from a few of its labelled samples.

        The genes keep their relative weights. The scale, offsets, cut-off and quality limits are learnt anew.

        Parameters
        ----------
        study : Study
            At least three samples of each class, or six in all. It may hold only the panel's genes and some
            reference genes, on any scale. For survival, the samples should be of typical risk on average.
        classes : dict, optional
            The panel's name for each class that the study names differently.
        """
        if not isinstance(study, Study) or study.sources:
            raise InputError("recalibrate takes the Study of one assay. Read one with gs.read.")
        return recalibrate_panel(self, study, classes or {})

    def __repr__(self) -> str:
        names = self.genes["gene"].mask(self.genes["gene"] == "", self.genes.index)
        return f"Panel for a {self.calibration.kind} outcome: {format_items(names, 30)}"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        tables = (self.genes, self.covariate_terms, self.references)
        return "".join(table.to_html(float_format="{:.3f}".format) for table in tables if len(table))

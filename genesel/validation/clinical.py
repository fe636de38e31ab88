"""What a clinician asks of a model: a cut-off, net benefit, and hazard ratios beside the known factors."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from genesel._utils.arrays import compute_basis, fill_missing
from genesel._utils.errors import InputError, check_positive
from genesel.models.cox import CoxLoss
from genesel.models.solver import minimize_loss, standardize_columns
from genesel.outcomes import Outcome, Predictions, SampleStructure, Survival
from genesel.outcomes.calibration import BinaryCalibration, Calibration
from genesel.outcomes.metrics import Z
from genesel.outcomes.survival import compute_kaplan_meier
from genesel.study import Study


@dataclass(frozen=True)
class IntendedUse:
    """The arguments of `analyze` and `Panel.fit` that say how a panel is to be used."""

    sensitivity: float | None = None
    specificity: float | None = None
    prevalence: float | None = None
    horizon: float | None = None

    @property
    def target(self) -> tuple[int, float] | None:
        """The class whose recall is fixed, and that recall."""
        rate = self.sensitivity or self.specificity
        return (int(bool(self.sensitivity)), rate) if rate else None

    def apply(self, study: Study) -> Study:
        """The study with the horizon. Raises `InputError` if it cannot support this use."""
        shares = {
            name: value for name, value in vars(self).items() if value is not None and name != "horizon"
        }
        for name, value in shares.items():
            check_positive(name, value)
            if value >= 1 or len(study.classes) != 2:
                raise InputError(
                    f"`{name}=` takes a share between 0 and 1, and needs an outcome with two classes."
                )
        if self.sensitivity and self.specificity:
            raise InputError("One cut-off can fix `sensitivity=` or `specificity=`, but not both.")
        if self.target:
            _check_class_size(study, *self.target)
        if self.horizon is None:
            return study
        check_positive("horizon", self.horizon)
        if not isinstance(outcome := study.outcome.take(np.arange(len(study.X))), Survival):
            raise InputError("`horizon=` needs a survival outcome.")
        if not (first := outcome.time[outcome.event].min()) <= self.horizon < outcome.time.max():
            raise InputError(
                f"`horizon=` must lie between the first event, at {first:g}, and the last time, "
                f"{outcome.time.max():g}."
            )
        outcome.horizon = float(self.horizon)
        return study.replace(outcome=outcome)

    def calibrate(
        self, outcome: Outcome, predictions: Predictions, structure: SampleStructure
    ) -> tuple[Predictions, Calibration]:
        """The predictions, each called at a cut-off from the other folds, and the calibration."""
        calibration = outcome.fit_calibration(predictions, structure)
        if not isinstance(calibration, BinaryCalibration):
            return predictions, calibration
        calibration = replace(calibration, prevalence=self.prevalence)
        if not self.target:
            return predictions, calibration
        code, rate = self.target
        is_member, groups = outcome.codes[predictions.indices] == code, structure.groups[predictions.indices]

        def find_cutoff(is_used: np.ndarray) -> float:
            # A new sample falls below the k-th of n with the probability k / (n + 1).
            count = len(np.unique(groups[is_used]))
            share = max((1 - rate) * (count + 1) - 0.5, 0) / count
            return float(
                np.quantile(predictions.scores[is_used], share if code else 1 - share, method="hazen")
            )

        folds = range(predictions.folds.max() + 1)
        cutoffs = np.array(
            [find_cutoff(is_member & ~np.isin(groups, groups[predictions.folds == fold])) for fold in folds]
        )
        calls = (predictions.scores > cutoffs[predictions.folds]).astype(int)
        return predictions._replace(calls=calls), replace(calibration, threshold=find_cutoff(is_member))


def _check_class_size(study: Study, code: int, rate: float) -> None:
    count = len(np.unique(study.get_group_codes()[study.outcome.codes == code]))
    if count < (needed := int(np.ceil(rate / (1 - rate) - 1e-9))):
        raise InputError(
            f"A {('specificity', 'sensitivity')[code]} of {rate:g} needs at least {needed} subjects of the "
            f"class {study.classes[code]}, but there are {count}. They support at most "
            f"{np.floor(100 * count / (count + 1)) / 100:g}."
        )


def compute_cox_table(
    outcome: Survival, terms: pd.DataFrame, strata: np.ndarray | None = None
) -> pd.DataFrame:
    """One Cox model of all `terms`, with Grambsch and Therneau's test of proportional hazards."""
    design, _, scales = standardize_columns(fill_missing(terms.to_numpy(dtype=float)))
    if compute_basis(design, strata).shape[1] < design.shape[1]:  # a level that these samples lack
        return (
            compute_cox_table(outcome, terms.loc[:, scales > 0], strata)
            if not scales.all()
            else pd.DataFrame()
        )
    loss = CoxLoss(outcome.time, outcome.event, strata)
    design = design[loss.order]
    weights = minimize_loss(loss, design, np.full(design.shape[1], 1e-8))
    curve = compute_kaplan_meier(outcome.time, outcome.event)
    trend = np.r_[0, 1 - curve["survival"]][
        np.searchsorted(curve["time"], outcome.time[loss.order][loss.events])
    ]
    trend -= trend.mean()
    (_, _, plain), (_, gradient, mixed), (_, _, squared) = (
        loss(design @ weights, trend**power) for power in range(3)
    )
    covariance = np.linalg.pinv(plain(design))
    variances = np.diag(squared(design) - mixed(design) @ covariance @ mixed(design))
    errors = np.sqrt(np.diag(covariance))
    ratios = np.exp(((weights + Z * errors * np.array([[0], [-1], [1]])) * scales).clip(-700, 700))
    table = pd.DataFrame(ratios.T, pd.Index(terms.columns, name="term"), ["hazard_ratio", "low", "high"])
    return table.assign(
        p_value=2 * special.ndtr(-np.abs(weights / errors)),
        proportional_hazards_p=special.chdtrc(1, (gradient @ design) ** 2 / variances),
    )

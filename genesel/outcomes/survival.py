"""Right-censored survival times, with events as people write them."""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genesel._utils.columns import normalize_text
from genesel._utils.errors import InputError, check_positive, format_items
from genesel.models.cox import CoxLoss, compute_martingale_residuals, fit_cox
from genesel.models.solver import LinearModel, minimize_loss, regress_out
from genesel.outcomes import metrics
from genesel.outcomes.base import MetricFunctions, Outcome, Wording, convert_column, get_heading, parse_values
from genesel.outcomes.calibration import SurvivalCalibration, shrink_slope
from genesel.outcomes.metrics import Estimate, Predictions, SampleStructure, Statistic, Z

MIN_EVENT_COUNT = 5
BASELINE_POINT_COUNT = 101
_NEGATED = re.compile(
    r"\b(no|not|non|never|without) |^non?(relaps|recur|progress|event)|. (no|negative|absent)$|\w-$"
)
_EVENT = re.compile(
    r"^(1|y|yes|t|true|dod|uncensored)$|\b(dead|deceased|died|death|expired|event|fail(ed|ure))\b(?! free)"
    r"|\b(recur|relaps|progress|metasta)(?!\w* ?free)"
)
_CENSORED = re.compile(
    r"^(0|n|no|f|false|none|ned)$|\b(alive|living|censor|surviv|remission|lost|other)|free$"
)
_INVERTED_HEADING = re.compile(r"(?i)cens|alive|living|surviv(ed|or)|free$")


class Survival(Outcome):
    """Follow-up times, each ending in an event or censored.

    Parameters
    ----------
    time : sequence of numbers
        In any one unit. A Series is joined to a study's samples by its index.
    event : sequence
        Whether the event occurred: 1/0, booleans, or words such as Dead/Alive and 1:DECEASED/0:LIVING.
    positive : value or list of values, optional
        What means an event, where the coding is ambiguous, as 1/2 is.
    horizon : float, optional
        The time of the time-dependent AUC. By default, the median time of the events.
    name : str, optional
        The label of a figure's time axis. By default, the name of the Series `time`.

    Examples
    --------
    >>> Survival([3, 5, 8, 9, 12, 20], ["Dead"] * 5 + ["Alive"]).describe()
    '5 events and 1 censored, with times from 3 to 20'
    """

    kind, primary_metric, array_names = "survival", "c_index", ("time", "event")
    wording = Wording(
        "a time to event",
        "survival",
        "ridge Cox regression, with risk groups cut at the median training score",
        "log hazard",
        "hazard ratio for a doubling of expression",
        "hazard_ratio",
        "hazard_ratio",
    )

    def __init__(
        self,
        time: ArrayLike,
        event: ArrayLike,
        *,
        positive: object = None,
        horizon: float | None = None,
        name: str | None = None,
    ) -> None:
        times, events = convert_column(time, "time"), convert_column(event, "event")
        if len(times) != len(events):
            raise InputError(f"time has {len(times)} values, but event has {len(events)}.")
        indexes = [column.index for column in (time, event) if isinstance(column, pd.Series | pd.DataFrame)]
        if len(indexes) == 2 and not times.index.equals(events.index):
            if events.index.has_duplicates or set(times.index) != set(events.index):
                raise InputError("time and event must have the same sample ids, each once.")
            events = events.loc[times.index]
        self.sample_ids = indexes[0] if indexes else None
        self.name = name or get_heading(times, "Time")
        self.time, self.event = parse_values(times, "time"), parse_events(events, positive)
        if (self.time < 0).any():
            raise InputError(
                f"time is negative for the samples {format_items(times.index[self.time < 0])}. "
                "Correct or remove them: time counts from the start of follow-up."
            )
        if self.event.sum() < MIN_EVENT_COUNT:
            raise InputError(
                f"At least {MIN_EVENT_COUNT} events are needed, but {self.event.sum()} of {len(self)} "
                "samples have one. Check the event column, or name its event value with `positive=`."
            )
        if np.ptp(self.time) == 0:
            raise InputError(f"time is constant ({self.time[0]:g}). Use the event as a class, with `label=`.")
        if horizon is not None:
            check_positive("horizon", horizon)
        self.horizon = float(np.median(self.time[self.event]) if horizon is None else horizon)

    @property
    def codes(self) -> np.ndarray:
        """Ascending with time; an event precedes a censored time that equals it."""
        ranks = np.searchsorted(np.sort(self.time), self.time)
        return np.unique(2 * ranks + ~self.event, return_inverse=True)[1]

    @property
    def strata(self) -> np.ndarray:
        is_stratified = min(self.event.sum(), (~self.event).sum()) >= MIN_EVENT_COUNT
        return self.event.astype(int) * is_stratified

    @property
    def chance_levels(self) -> dict[str, float]:
        return {"c_index": 0.5, "time_auc": 0.5, "hazard_ratio": 1.0}

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"time": self.time, "event": self.event.astype(int)})

    def describe(self) -> str:
        return (
            f"{self.event.sum()} events and {(~self.event).sum()} censored, "
            f"with times from {self.time.min():.4g} to {self.time.max():.4g}"
        )

    def check_groups(self, groups: np.ndarray) -> None:
        if (count := len(np.unique(groups[self.event]))) < MIN_EVENT_COUNT:
            raise InputError(f"At least {MIN_EVENT_COUNT} subjects with an event are needed, not {count}.")

    def compute_residuals(
        self, design: np.ndarray | None = None, blocks: np.ndarray | None = None
    ) -> np.ndarray:
        residuals = compute_martingale_residuals(self.time, self.event, design, blocks)
        # The projection removes what the covariates' small penalty leaves.
        return regress_out(residuals[:, None], design, blocks)

    def fit_model(self, inputs: np.ndarray, covariate_count: int = 0) -> LinearModel:
        return fit_cox(inputs, self.time, self.event, covariate_count)

    def estimate_metrics(
        self, predictions: Predictions, structure: SampleStructure, *, cross_validated: bool = True
    ) -> dict[str, Estimate]:
        time, event = self.time[predictions.indices], self.event[predictions.indices]
        is_case, is_control = event & (time <= self.horizon), time > self.horizon
        case_weights = is_case / self._compute_follow_up_probabilities()[predictions.indices]
        event_count, case_count, control_count = (
            metrics.count_subjects(weights, predictions, structure)
            for weights in (event, case_weights, is_control)
        )
        time_auc = metrics.compute_concordance(predictions, is_control, case_weights, structure).value
        # These sizes give Wilson's interval the variance that each metric has at chance.
        rates = [
            (self._compute_c_index(predictions, structure).value, 2 * event_count),
            (time_auc, 3 * case_count * control_count / (case_count + control_count + 1)),
        ]
        estimates = metrics.estimate_rates(["c_index", "time_auc"], rates, cross_validated=cross_validated)
        log_ratio, information = self._fit_coefficient(predictions.calls, predictions, structure)
        estimates["hazard_ratio"] = metrics.estimate_normal(
            "hazard_ratio", log_ratio, 1 / information, np.inf, np.exp, cross_validated=cross_validated
        )
        return estimates

    def get_metric_functions(self) -> MetricFunctions:
        return {"c_index": self._compute_c_index}

    def get_display_groups(self) -> pd.Categorical:
        groups = pd.Categorical.from_codes(1 - self.event, ["event", "censored"])
        return groups.remove_unused_categories()

    def fit_calibration(self, predictions: Predictions, structure: SampleStructure) -> SurvivalCalibration:
        """The baseline is stored on a regular grid, which gives away no patient's time."""
        slope = shrink_slope(*self._fit_coefficient(predictions.scores, predictions, structure))
        times = np.union1d(
            np.linspace(0, self.time.max(), BASELINE_POINT_COUNT), min(self.horizon, self.time.max())
        )
        hazards = self.compute_baseline_hazard(predictions.indices, slope * predictions.scores, times)
        return SurvivalCalibration((), slope, self.horizon, tuple(times.tolist()), tuple(hazards.tolist()))

    def compute_baseline_hazard(
        self, indices: np.ndarray, scores: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """The cumulative hazard at a score of 0, averaged over the repeats in which `indices` occur."""
        repeats = pd.Series(indices).groupby(indices).cumcount().to_numpy()
        loss = CoxLoss(self.time[indices], self.event[indices], repeats)
        steps = 1 / loss.sum_risk_sets(np.exp(scores[loss.order])) / (repeats.max() + 1)
        return (self.time[indices][loss.order][loss.events] <= times[:, None]) @ steps

    def _compute_c_index(self, predictions: Predictions, structure: SampleStructure) -> Statistic:
        indices = predictions.indices
        return metrics.compute_concordance(predictions, self.codes[indices], self.event[indices], structure)

    def _compute_follow_up_probabilities(self) -> np.ndarray:
        """The probability of being uncensored just before each sample's time."""
        order = self.codes
        curve = compute_kaplan_meier(order, ~self.event)
        return np.r_[1.0, curve["survival"]][np.searchsorted(curve["time"], order)]

    def _fit_coefficient(
        self, values: np.ndarray, predictions: Predictions, structure: SampleStructure
    ) -> tuple[float, float]:
        """The Cox coefficient of one value for each prediction, and its information for distinct subjects."""
        indices, strata = predictions.indices, metrics.take_codes(structure.strata, predictions)
        repeats = pd.Series(indices).groupby(indices).cumcount().to_numpy()
        event = self.event[indices]
        loss = CoxLoss(self.time[indices], event, strata * (repeats.max() + 1) + repeats)
        spread = np.ptp(values.astype(float))
        design = values[loss.order, None] / (spread or 1)
        if loss(np.zeros(len(values)))[2](design).item() < 1e-8:
            return np.nan, np.nan
        # The second penalty applies if the values order the events perfectly, and the estimate diverges.
        for penalty in (1e-4, 0.25 * (repeats.max() + 1)):
            coefficient = minimize_loss(loss, design, np.array([penalty]))
            information = loss(design @ coefficient)[2](design).item() + penalty
            if information > 0.1 * (repeats.max() + 1):
                break
        independent_share = metrics.compute_effective_size(event, structure.groups[indices]) / event.sum()
        return coefficient.item() / spread, information * spread**2 * independent_share


def convert_structured_array(y: object) -> object:
    """scikit-survival's array of events and times as a `Survival`. Anything else is unchanged."""
    if isinstance(y, np.ndarray) and len(names := y.dtype.names or ()) == 2:
        event, time = sorted(names, key=lambda name: y.dtype[name].kind != "b")
        return Survival(y[time], y[event])
    return y


def compute_kaplan_meier(time: ArrayLike, event: ArrayLike) -> dict[str, np.ndarray]:
    """For each distinct time: the counts, and survival with Greenwood's 95% log-log interval."""
    times, ranks, sizes = np.unique(time, return_inverse=True, return_counts=True)
    events = np.bincount(ranks[np.asarray(event, dtype=bool)], minlength=len(times))
    at_risk = sizes[::-1].cumsum()[::-1]
    survival = np.cumprod(1 - events / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(np.cumsum(events / (at_risk * (at_risk - events)))) / -np.log(survival)
        low, high = survival ** np.exp(Z * errors), survival ** np.exp(-Z * errors)
    counts = {"time": times, "at_risk": at_risk, "events": events, "censored": sizes - events}
    return counts | {"survival": survival, "low": low, "high": high}


def estimate_risk(time: np.ndarray, event: np.ndarray, horizon: float) -> Estimate:
    """The Kaplan-Meier probability of an event by `horizon`."""
    curve = compute_kaplan_meier(time, event)
    index = np.searchsorted(curve["time"], horizon, side="right")
    return Estimate(*(1 - np.r_[1, curve[name]][index] for name in ("survival", "high", "low")))


def parse_events(column: pd.Series, positive: object = None) -> np.ndarray:
    """True for an event and False for a censored time. `positive` names the values that mean an event."""
    cells = column.map(str).map(normalize_text)
    counts = format_items(f"{cell} ({count})" for cell, count in column.astype(str).value_counts().items())
    if positive is not None:
        names = {normalize_text(str(value)) for value in pd.Series(positive, dtype=object)}
        for name in names - set(cells):
            raise InputError(f"`positive={name!r}` is not a value of the event column: {counts}.")
        return cells.isin(names).to_numpy()
    meanings = {cell: _interpret_event(cell) for cell in cells.unique()}
    if all(re.match("[01] ?:", cell) for cell in meanings):  # cBioPortal's prefix overrides the words
        meanings = {cell: cell[0] == "1" for cell in meanings}
    # In a column named "censored" or "alive", 1 or "yes" can mean either.
    is_inverted = bool(_INVERTED_HEADING.search(str(column.name))) and bool(
        meanings.keys() & {"1", "y", "yes", "t", "true"}
    )
    is_uninformative = len(meanings) > 1 and all(meanings.values())
    if None in meanings.values() or is_inverted or is_uninformative:
        raise InputError(
            f"The event column is ambiguous: it holds {counts}. Name each value that means an event "
            "with `positive=`; all others then count as censored."
        )
    return cells.map(meanings).to_numpy(bool)


def _interpret_event(cell: str) -> bool | None:
    if field := re.fullmatch(r"(\D+?) ?[:=] ?(.+)", cell):  # as in "relapse: no"
        return None if _CENSORED.search(field[1]) else _interpret_event(field[2])
    words = re.sub(r"^\d ?[:=] ?|(?<=\w)[-_](?=.)", " ", cell).strip()
    is_event, is_censored = bool(_EVENT.search(words)), bool(_CENSORED.search(words))
    if _NEGATED.search(words):
        return False if not is_censored else None
    return is_event if is_event != is_censored else None

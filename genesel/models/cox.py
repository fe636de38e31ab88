"""Cox regression with Efron's method for tied times."""

from collections.abc import Callable
from functools import partial

import numpy as np

from genesel.models.solver import LinearModel, fit_penalized, minimize_loss


class CoxLoss:
    """The negative log partial likelihood. It takes the samples' scores in the sequence `order`.

    Each event's risk set is a weighted sum of three suffixes of the sorted samples: from the first tied
    event, from after the last tied event, and (subtracted) from the end of the stratum.
    """

    def __init__(self, time: np.ndarray, event: np.ndarray, strata: np.ndarray | None = None) -> None:
        stride = 2 * len(time)
        keys = 2 * np.searchsorted(np.sort(time), time) + ~event + (0 if strata is None else stride * strata)
        self.order = np.argsort(keys, kind="stable")
        keys, self._event = keys[self.order], event[self.order].astype(float)
        self.events = positions = np.flatnonzero(self._event)
        event_keys = keys[positions]
        self._starts = np.searchsorted(
            keys, [event_keys, event_keys + 1, (event_keys // stride + 1) * stride]
        )
        fractions = (positions - self._starts[0]) / (self._starts[1] - self._starts[0])
        self._coefficients = np.array([1 - fractions, fractions, np.full(len(positions), -1.0)])

    def sum_risk_sets(self, risks: np.ndarray) -> np.ndarray:
        """For each of `events`, its risk set's summed risk: the inverse of its baseline hazard."""
        return (_sum_suffixes(risks)[self._starts] * self._coefficients).sum(axis=0)

    def __call__(
        self, scores: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> tuple[float, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The loss, its gradient and its Hessian. In the last two, `weights` multiply the events' terms."""
        scores = np.maximum(scores - scores.max(), -300.0)
        risks = np.exp(scores)
        totals = self.sum_risk_sets(risks)
        shares = self._coefficients / totals
        expected = (
            risks
            * np.bincount(self._starts.ravel(), (shares * weights).ravel(), len(risks) + 1)[:-1].cumsum()
        )
        observed = self._event.copy()
        observed[self.events] = weights

        def compute_hessian(design: np.ndarray) -> np.ndarray:
            means = np.einsum("se,sej->ej", shares, _sum_suffixes(risks[:, None] * design)[self._starts])
            return design.T * expected @ design - means.T * weights @ means

        return np.log(totals).sum() - self._event @ scores, expected - observed, compute_hessian


def _sum_suffixes(values: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    values[::-1].cumsum(axis=0, out=sums[-2::-1])
    return sums


def fit_cox(inputs: np.ndarray, time: np.ndarray, event: np.ndarray, covariate_count: int = 0) -> LinearModel:
    """The log hazard relative to the median training sample. The penalty is the number of events."""
    loss = CoxLoss(time, event)
    minimize, penalty = partial(minimize_loss, loss), max(event.sum(), 1)
    weights = fit_penalized(inputs[loss.order], minimize, penalty, covariate_count).weights
    scores = np.sort(LinearModel(weights, 0.0).compute_scores(inputs))
    return LinearModel(weights, -float(scores[len(scores) // 2] + scores[(len(scores) - 1) // 2]) / 2)


def compute_martingale_residuals(
    time: np.ndarray, event: np.ndarray, design: np.ndarray | None, strata: np.ndarray | None
) -> np.ndarray:
    """Observed minus expected events, under a stratified model with the columns of `design` alone."""
    loss, residuals = CoxLoss(time, event, strata), np.empty(len(time))
    scores = np.zeros(len(time))
    if design is not None and design.size:
        design = design[loss.order]
        model = fit_penalized(design, partial(minimize_loss, loss), 0.0, design.shape[1])
        scores = model.compute_scores(design)
    residuals[loss.order] = -loss(scores)[1]
    return residuals

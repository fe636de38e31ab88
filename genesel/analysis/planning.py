"""How many samples the next study needs: to train a better panel, and to confirm this one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from genesel._utils.arrays import Split, make_stratified_folds
from genesel._utils.errors import InputError, check_integer
from genesel._utils.frames import format_gene_labels
from genesel.outcomes.metrics import Z
from genesel.validation.evaluation import cross_validate

if TYPE_CHECKING:
    from genesel.analysis.result import Analysis

TRAINING_SHARES = (0.25, 0.35, 0.5, 0.7, 1.0)  # of each training fold's subjects
MIN_STRATUM_SIZE = 2  # subjects that each class keeps
# The error falls with a power of the sample count: the expected gain uses 1, and the upper limit this one.
SLOW_EXPONENT = 0.5


@dataclass(frozen=True)
class _Subsampler:
    """A splitter with the same test folds for any `share`, and nested parts of their training subjects."""

    share: float
    fold_count: int
    repeats: int
    seed: int

    def split(self, *arguments: np.ndarray) -> Iterator[Split]:
        (_, strata, groups), rng = arguments, np.random.default_rng(self.seed)
        for _ in range(self.repeats):
            for train, test in make_stratified_folds(strata, groups, self.fold_count, rng):
                kept = []
                for stratum in np.unique(strata[train]):
                    subjects = rng.permutation(np.unique(groups[train][strata[train] == stratum]))
                    kept += [*subjects[: max(round(self.share * len(subjects)), MIN_STRATUM_SIZE)]]
                yield train[np.isin(groups[train], kept)], test


def compute_learning_curve(analysis: Analysis, repeats: int = 5) -> pd.DataFrame:
    """The whole procedure's out-of-fold primary metric (`value`, `low`, `high`) by its training `samples`."""
    check_integer("repeats", repeats, 1)
    study, pipeline, rows = analysis.study, analysis.pipeline, []
    for share in TRAINING_SHARES:
        splitter = _Subsampler(share, pipeline.preprocessor.fold_count, repeats, analysis.seed)
        evaluation = cross_validate(study, pipeline, splitter, 1, analysis.seed, analysis.jobs)
        size = np.mean([len(train) for train, _ in evaluation.splits])
        rows.append((size, *evaluation.get_estimate(study.outcome.primary_metric)))
    return pd.DataFrame(rows, columns=["samples", "value", "low", "high"]).drop_duplicates("samples")


def extrapolate_curve(curve: pd.DataFrame, sample_counts: Sequence[float]) -> pd.DataFrame:
    """Continue a learning curve from its last point by an inverse power law.

    The interval runs from the last point's lower limit, as if more samples gave nothing, to its upper limit
    plus the gain of a curve that flattens slowly.
    """
    last, counts = curve.iloc[-1], np.asarray(sample_counts, dtype=float)

    def estimate_gains(exponent: float) -> np.ndarray:
        terms = curve["samples"] ** -exponent
        slope = np.polyfit(terms, curve["value"], 1, w=curve["samples"] ** 0.5)[0] if len(curve) > 1 else 0.0
        return min(slope, 0) * (counts**-exponent - terms.iloc[-1])

    values, highs = last["value"] + estimate_gains(1), last["high"] + estimate_gains(SLOW_EXPONENT)
    return pd.DataFrame(
        {"samples": counts, "value": values.clip(max=1), "low": last["low"], "high": highs.clip(max=1)}
    )


def estimate_confirmation_sizes(analysis: Analysis, power: float = 0.8) -> pd.DataFrame:
    """The `samples` of a study like this one that confirm the panel, and each gene, with this `power`.

    The panel must beat chance, or its covariates, in a two-sided test at 5%; one row assumes its estimate
    and one its lower limit. A gene has its shrunken effect, and the genes share the 5% by Bonferroni's rule.
    """
    if not 0.5 <= power < 1:
        raise InputError(f"`power=` takes a share from 0.5 to below 1, not {power!r}.")
    outcome, genes = analysis.study.outcome, analysis.genes()
    count, metric, z_power = len(outcome), outcome.primary_metric, special.ndtri(power)
    gain = analysis.added_value
    value, low, high = gain.estimate if gain else analysis.evaluation.get_estimate(metric)
    excesses = np.array([value, low]) - (0 if gain else outcome.chance_levels[metric])
    deviation = (high - low) / 2 / Z
    null_deviation = deviation if gain else np.nanstd(analysis.permutation.null)
    effects = genes[[outcome.wording.effect_column, "shrunken_effect"]]
    effects = np.log(effects) if outcome.wording.effect_column.endswith("ratio") else effects
    z_scores = (
        -special.ndtri(analysis.statistics["p_value"][genes.index] / 2)
        * effects.iloc[:, 1]
        / effects.iloc[:, 0]
    )
    z_level = -special.ndtri(0.025 / len(genes))
    with np.errstate(divide="ignore"):
        panel_sizes = count * ((Z * null_deviation + z_power * deviation) / excesses.clip(0)) ** 2
    # The last term is Guenther's correction for estimating the variance.
    gene_sizes = count * ((z_level + z_power) / z_scores) ** 2 + z_level**2 / 2
    names = ["The panel, at its estimate", "The panel, at its lower limit", *format_gene_labels(genes)]
    columns = {
        "assumed": [value, low, *genes["shrunken_effect"]],
        "samples": np.ceil([*panel_sizes, *gene_sizes]),
    }
    return pd.DataFrame(columns, pd.Index(names, name="to_confirm"))

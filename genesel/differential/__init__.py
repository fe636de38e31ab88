"""Per-feature statistics: an effect with its interval, a test and the FDR."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from genesel._utils.arrays import adjust_p_values
from genesel._utils.errors import InputError
from genesel.differential.cox import compute_cox_statistics
from genesel.differential.linear import build_design, compute_moderated_statistics
from genesel.differential.log_values import compute_log2_values
from genesel.outcomes.metrics import Z
from genesel.outcomes.survival import Survival
from genesel.selection.support import estimate_shrinkage
from genesel.study import Study

OUTLIER_P = 0.5  # half of all normal samples have a value this extreme


def differential_expression(study: Study, *, jobs: int | None = None) -> pd.DataFrame:
    """Test every feature for an association with the outcome.

    Classes and continuous outcomes get a linear model with empirical Bayes variances that follow a
    mean-variance trend. Survival gets a Cox model. Both adjust for the study's
    subjects, batches, cohorts and covariates. These statistics describe genes; they do not validate a panel.
    `jobs` is as in `evaluate`, and applies to the Cox models.

    Returns
    -------
    DataFrame
        By feature, in the study's order: the effect, its 95% interval (`_low`, `_high`), statistic, p_value,
        fdr (Benjamini-Hochberg) and mean_expression (log2). A feature that cannot be tested has NaN.

        - Two classes: `log2_fold_change` of the positive class, with a moderated t.
        - More classes: `log2_fold_change_<class>` against the mean of the other classes, with a moderated F.
          `log2_fold_change` is the largest in magnitude, and `class` names its class.
        - Continuous: `slope`, the log2 change for one unit of the outcome, with a moderated t. If the
          outcome has extreme values, the test uses its ranks.
        - Survival: `hazard_ratio` for a doubling of expression, with Wald's z.

    Examples
    --------
    >>> from genesel.datasets import load
    >>> differential_expression(load("leukemia38"))["p_value"].idxmin()
    'M27891_at'
    """
    if not isinstance(study, Study):
        raise InputError("differential_expression takes a Study, such as gs.read(...) or gs.Study(X, y).")
    values, indices = compute_log2_values(study, notes := list[str]())
    design = build_design(study)
    values = design.average_rows(values)
    if isinstance(study.outcome, Survival):
        columns = compute_cox_statistics(values, design, jobs)
    else:
        columns = compute_moderated_statistics(values, design, study.outcome)
    if "slope" in columns and _has_outliers(design.outcome[:, 0]):
        ranks = pd.DataFrame(design.outcome).rank().to_numpy()
        test = compute_moderated_statistics(values, replace(design, outcome=ranks), study.outcome)
        columns |= {name: test[name] for name in ("statistic", "p_value")}
        notes.append("The outcome had extreme values, so the tests used its ranks.")
    mean_expression = columns.pop("mean_expression")
    columns |= {"fdr": adjust_p_values(columns["p_value"]), "mean_expression": mean_expression}
    table = pd.DataFrame(columns)
    if len(indices) < study.X.shape[1]:
        table = table.set_axis(indices).reindex(range(study.X.shape[1]))
    table.attrs["notes"] = list(dict.fromkeys(notes))
    return table.set_axis(study.X.columns)


def shrink_effects(statistics: pd.DataFrame, effect_column: str) -> pd.DataFrame:
    """Add each feature's posterior mean effect, and the probability that its sign is right."""
    is_ratio = effect_column.endswith("ratio")
    effects = np.log(statistics[effect_column]) if is_ratio else statistics[effect_column]
    own = pooled = -special.ndtri(statistics["p_value"].to_numpy() / 2)
    if "class" in statistics:  # the effect is the largest of one for each class
        names = [name for name in statistics if f"{name}_low" in statistics and f"{name}_high" in statistics]
        scores = [
            Z * np.abs(statistics[name] / (statistics[f"{name}_high"] - statistics[name])) for name in names
        ]
        own, pooled = scores[0].to_numpy(), np.concatenate(scores[1:])
    factors, probabilities = estimate_shrinkage(own, pooled[~np.isnan(pooled)])
    shrunken = np.exp(factors * effects) if is_ratio else factors * effects
    return statistics.assign(shrunken_effect=shrunken, sign_probability=probabilities)


def _has_outliers(values: np.ndarray) -> bool:
    """An extreme outcome makes every gene significant that has an outlier in the same sample."""
    largest = np.abs(values - values.mean()).max() / values.std(ddof=1)
    return bool(2 * len(values) * special.ndtr(-largest) < OUTLIER_P)

"""Simulated expression data with known markers, for tests, comparisons and benchmarks."""

import numpy as np
import pandas as pd

from genesel._utils.arrays import get_row_blocks
from genesel._utils.errors import InputError
from genesel.outcomes import Continuous, Outcome, Survival
from genesel.outcomes.base import OutcomeKind
from genesel.outcomes.labels import encode_labels

FACTOR_COUNT = 5
LOADED_SHARE = 0.3  # of the genes, for each factor


def simulate(
    samples: int = 80,
    genes: int = 5000,
    *,
    markers: int = 40,
    shift: float = 0.9,
    up_share: float = 0.5,
    scale_spread: float = 0.6,
    factor_strength: float = 1.0,
    prevalence: float = 0.5,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.Series]:
    """Draw two overlapping classes of samples with correlated genes, on a log-like scale.

    The seed fixes the population, and a longer draw begins with the shorter one. So the later rows of a
    longer draw are fresh samples from the same population.

    Parameters
    ----------
    samples, genes : int
    markers : int
        How many genes differ between the classes. They are the first columns.
    shift : float
        A marker's class difference, in SDs of its own noise. 0 gives data without a signal.
    up_share : float
        The share of markers that are higher in the positive class.
    scale_spread : float
        The sigma of the genes' log-normal scales.
    factor_strength : float
        The SD of the loadings of five latent factors, in SDs of a gene's noise. Each loads on 30% of the
        genes. 0 gives independent genes.
    prevalence : float
        The share of positive samples, which are spread evenly over the rows.
    seed : int

    Returns
    -------
    X : DataFrame, samples x genes
    y : Series of 0 and 1

    Examples
    --------
    >>> X, y = simulate(20, 100)
    >>> X.shape, int(y.sum())
    ((20, 100), 10)
    """
    if not 0 <= markers <= genes:
        raise InputError(f"Cannot plant {markers} markers among {genes} genes.")
    if not (0 < prevalence < 1 and 0 <= up_share <= 1):
        raise InputError("The prevalence and the share of raised markers must lie between 0 and 1.")
    population, factor_draws, noise_draws = np.random.default_rng(seed).spawn(3)
    scales = population.lognormal(0.0, scale_spread, genes)
    loaded = population.random((FACTOR_COUNT, genes)) < LOADED_SHARE
    loadings = factor_strength * population.standard_normal((FACTOR_COUNT, genes)) * loaded
    shifts = np.where(np.arange(markers) < up_share * markers, shift, -shift)

    y = np.diff(np.floor(np.arange(samples + 1) * prevalence)).astype(int)
    factors = factor_draws.standard_normal((samples, FACTOR_COUNT))
    values = noise_draws.standard_normal((samples, genes))
    values[:, :markers] += np.outer(y, shifts)
    for rows in get_row_blocks(values):
        values[rows] += factors[rows] @ loadings
    values *= scales
    ids = [f"s{i:05}" for i in range(samples)]
    return pd.DataFrame(values, ids, [f"g{j:05}" for j in range(genes)], copy=False), pd.Series(y, ids)


def simulate_outcome(kind: OutcomeKind, latent: np.ndarray, rng: np.random.Generator) -> Outcome:
    """An outcome that rises with a standard normal `latent` value: its class, hazard or the value itself."""
    match kind:
        case "continuous":
            return Continuous(latent)
        case "survival":
            times, censoring = rng.exponential(np.exp(-1.5 * latent)), rng.exponential(3.0, len(latent))
            return Survival(np.minimum(times, censoring), times <= censoring)
    class_count = 2 if kind == "binary" else 3
    return encode_labels(pd.Series(latent.argsort().argsort() * class_count // len(latent)))

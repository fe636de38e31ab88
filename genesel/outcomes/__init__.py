"""Outcome types. Each provides its strata, residuals, model, metrics, calibration and wording."""

from genesel.outcomes.base import Outcome
from genesel.outcomes.classification import Binary, Multiclass
from genesel.outcomes.continuous import Continuous
from genesel.outcomes.metrics import Estimate, Predictions, SampleStructure
from genesel.outcomes.survival import Survival

__all__ = [
    "Binary",
    "Continuous",
    "Estimate",
    "Multiclass",
    "Outcome",
    "Predictions",
    "SampleStructure",
    "Survival",
]

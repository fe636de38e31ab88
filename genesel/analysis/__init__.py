"""The whole analysis of one study."""

from genesel.analysis.analyzer import analyze, assess_signal

__all__ = ["analyze", "assess_signal"]

"""Figure functions. Each returns a matplotlib figure in the shared theme."""

from genesel.reporting.figures.biology import plot_enrichment, plot_gene_sets, plot_network, plot_volcano
from genesel.reporting.figures.layout import create_axes
from genesel.reporting.figures.performance import (
    plot_calibration,
    plot_confusion_matrix,
    plot_decision_curve,
    plot_null,
    plot_predictions,
)
from genesel.reporting.figures.results import plot_curves, plot_estimates, plot_gene_scores, plot_matrix
from genesel.reporting.figures.samples import plot_distributions, plot_genes_by_class, plot_heat_map

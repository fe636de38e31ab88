"""The papers' methods that fit an SVM: Mohammadi's framework and SVST. A fold computes each stage once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from genesel._utils.errors import InputError, check_integer, check_positive
from genesel._utils.jit import kernel
from genesel.models.solver import standardize_columns
from genesel.models.svm import check_sample_count, eliminate_features, fit_dual
from genesel.selection.statistics import compute_fisher_score, compute_snr
from genesel.selection.training import BinaryRanker, Ranking, Similarity, TrainingData

NO_ANNOTATION = "No feature has a GO annotation, so genes were pruned by correlation alone."


class Pruning(NamedTuple):
    """The result of pruning a list of genes, best first. All arrays are in the order of that list."""

    genes: np.ndarray
    representative: np.ndarray  # the list index of the gene that replaces each; its own if it is retained
    correlation: np.ndarray  # with the representative
    go_similarity: np.ndarray  # with the representative; NaN where GO was not used or has no annotation

    @property
    def retained(self) -> np.ndarray:
        return self.representative == np.arange(len(self.genes))

    def tabulate(self, names: np.ndarray) -> pd.DataFrame:
        """Each removed gene with its representative."""
        listed = names[self.genes]
        table = pd.DataFrame({"removed": listed, "replaced_by": listed[self.representative]})
        table = table.assign(correlation=self.correlation, go_similarity=self.go_similarity)
        return table[~self.retained].reset_index(drop=True)


def compute_correlations(values: np.ndarray) -> np.ndarray:
    """Pearson's correlation between columns; 0 for a constant column."""
    scaled = standardize_columns(values)[0]
    return scaled.T @ scaled / len(values)


def prune_genes(
    genes: np.ndarray, correlation: np.ndarray, semantic: np.ndarray | None, threshold: float
) -> Pruning:
    """In rank order, retain a gene if its similarity to every retained gene is below the threshold.

    The similarity is the mean of correlation and GO similarity, or the correlation alone without annotation.
    """
    similarity = correlation
    if semantic is not None:
        similarity = np.where(np.isnan(semantic), correlation, (correlation + semantic) / 2)
    representative = _find_representatives(
        similarity, threshold - 1e-12
    )  # identical genes reach 1 despite rounding
    pairs = np.arange(len(genes)), representative
    go_similarity = np.full(len(genes), np.nan) if semantic is None else semantic[pairs]
    return Pruning(genes, representative, correlation[pairs], go_similarity)


@kernel
def _find_representatives(similarity: np.ndarray, threshold: float) -> np.ndarray:
    representative = np.arange(len(similarity))
    for gene in range(len(similarity)):
        for earlier in range(gene):
            if similarity[gene, earlier] >= threshold and representative[earlier] == earlier:
                representative[gene] = earlier
                break
    return representative


def run_svm_rfe(data: TrainingData, genes: np.ndarray, cost: float, step: float) -> np.ndarray:
    """Order genes, best first, by recursively removing those with the smallest weights in a linear SVM."""
    if not len(genes):
        return genes
    check_sample_count(len(data.y))
    genes = data.sort_by_id(genes)
    columns = data.columns(genes)
    columns -= columns.mean(axis=1, keepdims=True)
    if step == 1:
        return genes[eliminate_features(columns, data.y, cost)]
    step_size = int(step if step > 1 else max(1, step * len(genes)))
    removed, beta = [], np.zeros(len(data.y))
    while len(genes):
        beta, _ = fit_dual(columns.T @ columns, data.y, cost, beta)
        order = np.argsort(-np.abs(columns @ beta), kind="stable")
        removed.append(genes[order[-step_size:]])
        rest = np.sort(order[:-step_size])
        genes, columns = genes[rest], columns[rest]
    return np.concatenate(removed[::-1])


@dataclass(kw_only=True, eq=False, repr=False)
class StagesRanker(BinaryRanker):
    """Rank the genes, prune the best for redundancy, and order the remaining genes by SVM-RFE.

    The score is Fisher's criterion or, if SVM-RFE gives the final order, the elimination step.

    Parameters
    ----------
    first : {"fisher", "svm-rfe"}
        The first ranking.
    prune : {None, "correlation", "go"}
        "go" uses the mean of correlation and GO similarity.
    eliminate : bool
        Whether SVM-RFE orders the remaining genes.
    shortlist : int
        The number of top-ranked genes that enter the later stages.
    threshold : float
        The similarity at which the weaker gene is removed.
    absolute : bool
        Whether a negative correlation counts as redundancy too.
    C : float
        The SVM's cost of errors.
    step : int or float
        Genes removed in each step of SVM-RFE; below 1, a fraction of the initial genes.
    similarity : callable, optional
        Takes the feature names and returns a function from feature indices to their GO similarities.

    References
    ----------
    Mohammadi, Saraee and Salehi (2011), BMC Medical Genomics 4:12.
    """

    first: Literal["fisher", "svm-rfe"] = "fisher"
    prune: Literal["correlation", "go"] | None = None
    eliminate: bool = False
    shortlist: int = 500
    threshold: float = 0.8
    absolute: bool = False
    C: float = 1.0
    step: float = 1
    similarity: Callable[[np.ndarray], Similarity] | None = None

    def build_similarity(self, names: np.ndarray | None) -> Similarity | None:
        return (
            self.similarity(names) if self.prune == "go" and self.similarity and names is not None else None
        )

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        self._validate_parameters()
        scores = compute_fisher_score(data)
        ranking = Ranking(data, scores, (scores,))
        if self.first == "svm-rfe":
            ranking.head = self._run_rfe(data, np.flatnonzero(data.usable))
        if self.prune or self.eliminate:
            genes = ranking.top(min(self.shortlist, max(1, data.usable.sum())))
            retained = np.ones(len(genes), dtype=bool)
            if self.prune:
                pruning = ranking.details["pruning"] = self._prune_genes(data, genes)
                retained = pruning.retained
                ranking.details["n_annotated"] = int(np.isfinite(pruning.go_similarity).sum())
            remaining = self._run_rfe(data, genes[retained]) if self.eliminate else genes[retained]
            ranking.head = np.concatenate([remaining, genes[~retained], ranking.head[len(genes) :]])
            ranking.limit = len(remaining)
        if self.first == "svm-rfe" or self.eliminate:
            ranking.scores = np.zeros(len(scores))
            ranking.scores[ranking.head] = len(scores) - 1 - np.arange(len(ranking.head))
        return ranking

    def _validate_parameters(self) -> None:
        if self.first not in ("fisher", "svm-rfe") or self.prune not in (None, "correlation", "go"):
            raise InputError("first must be 'fisher' or 'svm-rfe', and prune None, 'correlation' or 'go'.")
        check_integer("shortlist", self.shortlist, 1)
        for name in ("threshold", "C", "step"):
            check_positive(name, getattr(self, name))

    def _run_rfe(self, data: TrainingData, genes: np.ndarray) -> np.ndarray:
        key = ("svm-rfe", genes.tobytes(), self.C, self.step)
        return data.get_cached(key, lambda: run_svm_rfe(data, genes, float(self.C), self.step))

    def _prune_genes(self, data: TrainingData, genes: np.ndarray) -> Pruning:
        correlation = data.get_cached(
            ("correlation", genes.tobytes()), lambda: compute_correlations(data.take_values(genes))
        )
        semantic = None
        if self.prune == "go" and (similarity := data.similarity):
            semantic = data.get_cached(("go", id(similarity), genes.tobytes()), lambda: similarity(genes))
        return prune_genes(
            genes, np.abs(correlation) if self.absolute else correlation, semantic, self.threshold
        )


@dataclass(kw_only=True, eq=False, repr=False)
class SVSTRanker(BinaryRanker):
    """Fit a linear SVM on all genes, then rank the genes by SNR on its support vectors alone.

    A class with fewer than two support vectors has no SD among them, so all of its samples are used.
    A fitted selector has the support vectors' indices in `support_samples_`, and `margins_`.

    Parameters
    ----------
    C : float
        The SVM's cost of errors.

    References
    ----------
    Chen, Tsau and Lin (2010), BMC Genomics 11:274.
    """

    C: float = 1.0

    def rank(self, data: TrainingData, depth: int) -> Ranking:
        check_positive("C", self.C)
        check_sample_count(len(data.y))
        gram = data.compute_gram()
        beta, intercept = fit_dual(gram, data.y, float(self.C), np.zeros(len(gram)))
        support = beta != 0
        too_few = np.bincount(data.y[support], minlength=2) < 2
        scores = compute_snr(data.subset(np.flatnonzero(support | too_few[data.y])))
        details = {"support_samples": np.flatnonzero(support), "margins": gram @ beta + intercept}
        return Ranking(data, scores, (scores,), details=details)

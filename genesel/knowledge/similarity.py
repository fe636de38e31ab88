"""GO similarity of genes: Lin, Resnik or Jiang between terms, combined by best-match average or maximum."""

import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from genesel._utils.errors import InputError
from genesel._utils.jit import kernel
from genesel.knowledge.genes import resolve
from genesel.knowledge.identifiers import RODENTS, get_species, normalize_species
from genesel.knowledge.ontology import GOOptions, Ontology, check_choices, load_ontology

type Measure = Literal["lin", "resnik", "jiang"]
type Combination = Literal["bma", "max"]
type IndexLists = tuple[np.ndarray, np.ndarray]  # the indptr and indices of a sparse matrix

MEASURES = ("lin", "resnik", "jiang")
COMBINATIONS = ("bma", "max")
MAX_GENES = 10_000  # a matrix of 800 MB
CACHE_CAPACITY = 3_000  # a cache of at most 81 MB
LANE_COUNT = 64  # terms that are compared with all others at once, in vector instructions


def go_similarity(
    genes: Iterable[object],
    *,
    measure: Measure = "lin",
    combine: Combination = "bma",
    species: str | None = None,
    **go_options: Unpack[GOOptions],
) -> pd.DataFrame:
    """The GO similarity of each pair of genes, from 0 to 1; NaN where either has no annotation.

    Parameters
    ----------
    genes : list of str
        Symbols, aliases or ids, at most 10,000.
    measure, combine, species, **go_options
        Those of `FeatureSimilarity`.

    Examples
    --------
    >>> similarity = go_similarity(["CDK4", "CDK6", "HBB"])
    >>> bool(similarity.loc["CDK4", "CDK6"] > similarity.loc["CDK4", "HBB"])
    True
    """
    names = [genes] if isinstance(genes, str) else list(genes)
    similarity = FeatureSimilarity(names, measure=measure, combine=combine, species=species, **go_options)
    matrix = pd.DataFrame(similarity(np.arange(len(names))), names, names, copy=False)
    matrix.attrs = {"release": similarity.release, **similarity.get_ontology().annotation_counts}
    return matrix


class FeatureSimilarity:
    """Called with feature indices, returns their square matrix of GO similarities.

    It can be pickled and shared between threads. Each process caches the pairs that it has computed.

    Parameters
    ----------
    genes : list of str
        One symbol or id for each feature; "" for none.
    measure : {"lin", "resnik", "jiang"}
        Resnik's is divided by the largest possible information content, and Jiang and Conrath's distance d
        becomes 1 / (1 + d), so that all run from 0 to 1.
    combine : {"bma", "max"}
        The mean of every term's best match in the other gene, or the best pair of terms.
    species : str, optional
        By default it is inferred from `genes`. Mouse and rat genes use their human orthologs' annotations.
    **go_options
        branch, relations, evidence, obo, annotations and taxon: see `ontology.load_ontology`.

    Attributes
    ----------
    annotated : bool array
    release : str
    """

    def __init__(
        self,
        genes: Iterable[object],
        *,
        measure: Measure = "lin",
        combine: Combination = "bma",
        species: str | None = None,
        **go_options: Unpack[GOOptions],
    ) -> None:
        check_choices("measure", [measure], MEASURES)
        check_choices("combination", [combine], COMBINATIONS)
        self.measure, self.combine, self.go_options = measure, combine, go_options
        features = resolve(genes, species=species or go_options.get("taxon"))
        self.species = normalize_species(species) if species else get_species(features)
        ontology = self.get_ontology()
        self.rows = ontology.get_rows(features)
        self.annotated = self.rows >= 0
        self.release = ontology.release + ", through human orthologs" * (
            ontology.species == "human" and self.species in RODENTS
        )

    def get_ontology(self) -> Ontology:
        """The ontology, from this process's cache."""
        return load_ontology(species=self.species, **self.go_options)

    def __call__(self, indices: ArrayLike) -> np.ndarray:
        rows = self.rows[np.asarray(indices, dtype=int)]
        if len(rows) > MAX_GENES:
            raise InputError(f"GO similarity takes at most {MAX_GENES:,} genes at once, not {len(rows):,}.")
        genes = np.unique(rows[rows >= 0])
        if not len(genes):
            return np.full((len(rows), len(rows)), np.nan)
        cache = _get_cache(self.get_ontology(), self.measure, self.combine)
        matrix = _take_submatrix(cache.get_matrix(genes), np.searchsorted(genes, rows))
        matrix[rows < 0] = matrix[:, rows < 0] = np.nan
        return matrix


class _SimilarityCache:
    """Computes similarities of annotated genes, and caches them until its table is full."""

    def __init__(self, ontology: Ontology, measure: str, combine: str) -> None:
        self.ontology, self.measure, self.use_maximum = ontology, MEASURES.index(measure), combine == "max"
        self.lock = threading.Lock()
        self.slots = np.full(len(ontology.genes), -1)
        self.values = np.zeros((CACHE_CAPACITY, CACHE_CAPACITY))
        self.is_cached = np.zeros(self.values.shape, dtype=bool)

    def get_matrix(self, genes: np.ndarray) -> np.ndarray:
        if len(genes) > len(self.values):
            return self._compute_block(genes, genes)
        with self.lock:
            slots = self._allocate_slots(genes)
            matrix, missing = _take_submatrix(self.values, slots), ~_take_submatrix(self.is_cached, slots)
        if not missing.any():
            return matrix
        # Compute whole rows: for each missing pair, the row of the gene with more missing pairs.
        missing_counts = missing.sum(axis=1)
        new = np.flatnonzero((missing & (missing_counts[:, None] >= missing_counts)).any(axis=1))
        if len(new) > len(genes) / 2:
            new = np.arange(len(genes))
        block = self._compute_block(genes[new], genes)
        matrix[new], matrix[:, new] = block, block.T
        with self.lock:
            _store_block(self.values, self.is_cached, self._allocate_slots(genes), new, block)
        return matrix

    def _allocate_slots(self, genes: np.ndarray) -> np.ndarray:
        used_count, new = self.slots.max() + 1, genes[self.slots[genes] < 0]
        if used_count + len(new) > len(self.values):
            self.slots[:], self.is_cached[:], used_count, new = -1, False, 0, genes
        self.slots[new] = used_count + np.arange(len(new))
        return self.slots[genes]

    def _compute_block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        forward = self._sum_best_matches(rows, columns)
        if self.use_maximum:
            return forward
        backward = forward if len(rows) == len(columns) else self._sum_best_matches(columns, rows)
        sizes = np.diff(self.ontology.direct.indptr)
        return (forward + backward.T) / (sizes[rows, None] + sizes[columns])

    def _sum_best_matches(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The sum (or maximum), over each row gene's terms, of their best matches in each column gene."""
        ontology = self.ontology
        term_genes = ontology.direct[rows].tocsc()
        terms = np.flatnonzero(np.diff(term_genes.indptr))
        # Only the column genes' terms and their ancestors can be common ancestors.
        nodes = np.flatnonzero(np.bincount(ontology.inherited[columns].indices))
        result = np.zeros((len(rows), len(columns)))
        _accumulate_best_matches(
            result,
            _get_index_lists(term_genes[:, terms]),
            _get_index_lists(ontology.ancestors[terms][:, nodes]),
            _get_index_lists(ontology.parents[nodes][:, nodes]),
            _get_index_lists(ontology.direct[columns][:, nodes]),
            ontology.information_content[terms],
            ontology.information_content[nodes],
            self.measure,
            np.log(max(len(ontology.genes), 2)),
            self.use_maximum,
        )
        return result


_get_cache = lru_cache(maxsize=2)(_SimilarityCache)


def _get_index_lists(matrix: sparse.csr_array | sparse.csc_array) -> IndexLists:
    return matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp)


@kernel
def _take_submatrix(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    result = np.empty((len(indices), len(indices)), matrix.dtype)
    for i, row in enumerate(indices):
        for j, column in enumerate(indices):
            result[i, j] = matrix[row, column]
    return result


@kernel
def _store_block(
    values: np.ndarray, is_cached: np.ndarray, slots: np.ndarray, new: np.ndarray, block: np.ndarray
) -> None:
    for i, row in enumerate(slots[new]):
        for j, column in enumerate(slots):
            values[row, column] = values[column, row] = block[i, j]
            is_cached[row, column] = is_cached[column, row] = True


@kernel
def _get_entries(lists: IndexLists, row: int) -> np.ndarray:
    starts, entries = lists
    return entries[starts[row] : starts[row + 1]]


@kernel
def _accumulate_maximum(target: np.ndarray, source: np.ndarray, rows: np.ndarray) -> None:
    """Set each lane of `target` to the maximum of itself and these rows of `source`."""
    for row in rows:
        other = source[row]
        for lane in range(len(target)):
            target[lane] = max(target[lane], other[lane])


@kernel
def _convert_to_similarity(
    values: np.ndarray, own: np.ndarray, other: float, measure: int, maximum: float
) -> None:
    """`values` holds each lane's common information with a node; `own` and `other` are the terms' own."""
    if measure == 0:
        for lane in range(len(values)):
            values[lane] = 2 * values[lane] / (own[lane] + other) if own[lane] + other > 0 else 1.0
    elif measure == 1:
        values /= maximum
    else:
        for lane in range(len(values)):
            values[lane] = 1 / (1 + (own[lane] + other - 2 * values[lane]))


@kernel
def _accumulate_best_matches(
    result: np.ndarray,
    term_genes: IndexLists,
    ancestors: IndexLists,
    parents: IndexLists,
    column_terms: IndexLists,
    term_information: np.ndarray,
    node_information: np.ndarray,
    measure: int,
    max_information: float,
    use_maximum: bool,
) -> None:
    common = np.empty((len(node_information), LANE_COUNT))
    lane_information, best = np.zeros(LANE_COUNT), np.empty(LANE_COUNT)
    matches = np.empty((LANE_COUNT, result.shape[1]))
    annotated_nodes = np.unique(column_terms[1])
    for first in range(0, len(term_information), LANE_COUNT):
        width = min(LANE_COUNT, len(term_information) - first)
        # The best ancestor that a node shares with a term is itself, or else the best of its parents'.
        common[:] = 0.0
        for lane in range(width):
            lane_information[lane] = term_information[first + lane]
            for node in _get_entries(ancestors, first + lane):
                common[node, lane] = node_information[node]
        for node in range(len(common)):
            _accumulate_maximum(common[node], common, _get_entries(parents, node))
        for node in annotated_nodes:
            _convert_to_similarity(
                common[node], lane_information, node_information[node], measure, max_information
            )
        for column in range(result.shape[1]):
            best[:] = 0.0
            _accumulate_maximum(best, common, _get_entries(column_terms, column))
            matches[:, column] = best
        for lane in range(width):
            for row in _get_entries(term_genes, first + lane):
                sums, lane_matches = result[row], matches[lane]
                for column in range(len(sums)):
                    total, match = sums[column], lane_matches[column]
                    sums[column] = max(total, match) if use_maximum else total + match
